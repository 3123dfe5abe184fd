// What the parts of the C emitter share.
#ifndef TW_CPU_EMITTER_H
#define TW_CPU_EMITTER_H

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

// Ops on scalars and vectors, and ops on arrays.
void tw_emit_arithmetic(tw_text *text, const tw_op *op);
void tw_emit_array_op(tw_text *text, const tw_op *op);

// The condition on which an op with the `stream` attribute passes the caches by.
const char *tw_c_is_streamed(tw_text *text, const tw_op *op);

#endif
