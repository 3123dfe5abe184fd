// How types, values and text are spelt, in C and in CUDA.
#ifndef TW_CODEGEN_NAMES_H
#define TW_CODEGEN_NAMES_H

#include "base/text.h"
#include "ir/ir.h"

const char *tw_c_type(tw_context *context, const tw_type *type);
// The value's variable, or a constant written out.
const char *tw_c_value(tw_context *context, const tw_value *value);
// A string literal in which any text stays text.
const char *tw_c_string(tw_context *context, const char *string);
// Starts the line that defines an op's result, up to and including the equals sign.
void tw_c_define(tw_text *text, const tw_op *op);

static inline const char *tw_c_operand(const tw_text *text, const tw_op *op, int index) {
    return tw_c_value(text->context, tw_operand(op, index));
}

#endif
