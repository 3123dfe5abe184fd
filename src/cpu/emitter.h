// What the parts of the C emitter share.
#ifndef TW_CPU_EMITTER_H
#define TW_CPU_EMITTER_H

#include "codegen/names.h"
#include "cpu/emit_idioms.h"

// Ops on scalars and vectors, and ops on arrays.
void tw_emit_arithmetic(tw_text *text, const tw_op *op, tw_idiom idiom);
void tw_emit_array_op(tw_text *text, const tw_op *op);

// The condition on which an op with the `stream` attribute passes the caches by.
const char *tw_c_is_streamed(tw_text *text, const tw_op *op);

#endif
