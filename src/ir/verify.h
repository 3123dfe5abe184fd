// The rules that IR obeys. Each check fails with TW_ERROR_PROGRAM or TW_ERROR_LIMIT.
#ifndef TW_IR_VERIFY_H
#define TW_IR_VERIFY_H

#include "ir/ir.h"

// The builder runs these on everything it makes.
void tw_check_type(tw_context *context, tw_location where, const tw_type *type);
void tw_check_op(tw_context *context, const tw_op *op);

// What only a finished function can show: that every value is in scope where it is used.
void tw_verify(const tw_function *function);

// The type in which a product of these elements accumulates: f32, f64, i32, or TW_NO_DTYPE.
tw_dtype tw_accumulator_dtype(tw_dtype element);

#endif
