// What the passes could not make fast, in words for the kernel's author.
#ifndef TW_PASSES_REMARKS_H
#define TW_PASSES_REMARKS_H

#include "passes/rewriter.h"

typedef struct tw_remarks {
    void (*add)(void *state, tw_location where, const char *text);
    void *state;
} tw_remarks;

// Of the op being rewritten. Does nothing unless the function asks for remarks.
void tw_remark(const tw_rewriter *r, const char *format, ...) TW_PRINTF(2);

// What the author calls an array of the old function.
const char *tw_array_name(const tw_rewriter *r, const tw_value *array);

#endif
