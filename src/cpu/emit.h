// Prints lowered IR as C.
#ifndef TW_CPU_EMIT_H
#define TW_CPU_EMIT_H

#include "base/text.h"
#include "ir/ir.h"

// The name of the tw_entry that tw_emit_c defines for a number.
const char *tw_entry_name(tw_context *context, int number);

// Appends a function from tw_lower_for_cpu to source that starts with a prelude. Functions with
// different numbers can share one file.
void tw_emit_c(tw_text *source, const tw_function *function, int number);

#endif
