#include "cpu/passes/factor.h"

#include "analysis/alias.h"
#include "ir/verify.h"
#include "passes/build.h"

// Follows the two axes through a reshape that only adds or drops axes of extent 1. An axis of
// extent 1 becomes any other such axis.
static bool trace_reshape(const tw_type *from, const tw_type *to, int axes[2]) {
    if (!tw_same_layout(from, to)) {
        return false;
    }
    int traced[2] = {-1, -1};
    for (int side = 0; side < 2; side++) {
        bool is_long = to->shape[axes[side]] > 1;
        int skip = is_long && to->shape[axes[1 - side]] > 1 && axes[1 - side] < axes[side];
        for (int axis = 0; axis < from->rank && traced[side] < 0; axis++) {
            if ((from->shape[axis] > 1) == is_long && (is_long || axis != traced[0]) &&
                skip-- == 0) {
                traced[side] = axis;
            }
        }
    }
    axes[0] = traced[0];
    axes[1] = traced[1];
    return traced[0] >= 0 && traced[1] >= 0;
}

const tw_value *tw_without_reshape(const tw_value *value) {
    bool only_unit_axes = tw_defined_by(value, TW_OP_RESHAPE) &&
                          tw_same_layout(&value->type, &tw_operand(value->op, 0)->type);
    return only_unit_axes ? tw_operand(value->op, 0) : value;
}

// A gemm widens exactly, and rounds at most once.
static bool trace_cast(tw_dtype from, tw_dtype to, tw_dtype *rounded) {
    if (tw_accumulator_dtype(from) != TW_F32 || tw_accumulator_dtype(to) != TW_F32) {
        return false;
    }
    if (to == TW_F32 || (to == TW_TF32 && from != TW_F32)) {
        return true;
    }
    bool is_first = *rounded == TW_NO_DTYPE;
    *rounded = to;
    return is_first;
}

bool tw_trace_factor(const tw_value *tile, tw_factor_source *source) {
    *source = (tw_factor_source){.axes = {0, 1}};
    for (; tile->op && tile->op->operands.count == 1; tile = tw_operand(tile->op, 0)) {
        const tw_op *op = tile->op;
        const tw_type *from = &tw_operand(op, 0)->type;
        if (op->opcode == TW_OP_PERMUTE) {
            source->axes[0] = tw_order_axis(op->attrs[TW_ATTR_ORDER], source->axes[0]);
            source->axes[1] = tw_order_axis(op->attrs[TW_ATTR_ORDER], source->axes[1]);
        } else if (!(op->opcode == TW_OP_RESHAPE &&
                     trace_reshape(from, &tile->type, source->axes)) &&
                   !(op->opcode == TW_OP_CAST && !op->attrs[TW_ATTR_ROUNDING] &&
                     trace_cast(from->dtype, tile->type.dtype, &source->rounded))) {
            return false;
        }
    }
    const tw_op *load = tw_defined_by(tile, TW_OP_LOAD);
    if (!load || !tw_is_zero(tw_last_operand(load)) ||
        tw_dtype_in(tile->type.dtype, TW_TINY_FLOATS) ||
        tw_dtype_in(source->rounded, TW_TINY_FLOATS)) {
        return false;
    }
    source->array = tw_operand(load, 0);
    for (int axis = 0; axis < tile->type.rank; axis++) {
        source->origin[axis] = tw_operand(load, 1 + axis);
    }
    return true;
}

// The plane of the array that holds the factor. It has no rows if it lies outside the array.
static tw_value *factor_matrix(tw_rewriter *r, const tw_factor_source *source) {
    tw_value *array = source->array;
    tw_value *offset = tw_index(r, 0);
    tw_value *inside = tw_truth(r, true);
    for (int axis = 0; axis < array->type.rank; axis++) {
        if (axis != source->axes[0] && axis != source->axes[1]) {
            offset = tw_advance(r, offset, source->origin[axis], array, axis);
            inside = tw_binary(r, TW_OP_AND, inside,
                               tw_in_range(r, source->origin[axis], tw_dim(r, array, axis)));
        }
    }
    tw_value *dims[2];
    tw_value *strides[2];
    for (int side = 0; side < 2; side++) {
        dims[side] = tw_dim(r, array, source->axes[side]);
        strides[side] = tw_stride(r, array, source->axes[side]);
    }
    dims[0] = tw_select(r, inside, dims[0], tw_index(r, 0));
    return tw_view_of(r, array, offset, 2, dims, strides);
}

void tw_emit_gemm(tw_rewriter *r, tw_value *c, const tw_op *product,
                  const tw_factor_source factors[2], tw_value *depth, bool accumulate,
                  const bool *written) {
    const tw_factor_source *a = &factors[0];
    const tw_factor_source *b = &factors[1];
    tw_value *a_matrix = factor_matrix(r, a);
    tw_value *b_matrix = factor_matrix(r, b);
    tw_emit(r, &(tw_op_spec){
                   TW_OP_GEMM,
                   TW_VALUES(c, a_matrix, b_matrix, a->origin[a->axes[0]], a->origin[a->axes[1]],
                             b->origin[b->axes[0]], b->origin[b->axes[1]], depth),
                   .attrs = {
                       [TW_ATTR_ACCUMULATE] = accumulate,
                       [TW_ATTR_TILING] = product->attrs[TW_ATTR_TILING],
                       [TW_ATTR_ROUND_A] = a->rounded,
                       [TW_ATTR_ROUND_B] = b->rounded,
                       [TW_ATTR_CONSTANT_A] = tw_is_constant_array(r->to, written, a->array),
                       [TW_ATTR_CONSTANT_B] = tw_is_constant_array(r->to, written, b->array),
                   }});
}
