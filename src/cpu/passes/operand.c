#include "cpu/passes/operand.h"

#include "analysis/alias.h"
#include "ir/verify.h"
#include "passes/build.h"
#include "passes/recompute.h"

const tw_value *tw_without_reshape(const tw_value *value) {
    bool only_unit_axes = tw_defined_by(value, TW_OP_RESHAPE) &&
                          tw_same_layout(&value->type, &tw_operand(value->op, 0)->type);
    return only_unit_axes ? tw_operand(value->op, 0) : value;
}

// Rows or columns of extent 1 become any spare axis of that extent.
static bool trace_rearrangement(const tw_op *op, int axes[TW_GEMM_AXES]) {
    const tw_type *from = &tw_operand(op, 0)->type;
    unsigned taken = 0;
    for (int i = TW_COLUMN_AXIS; i >= TW_BATCH_AXIS; i--) {
        TW_INVARIANT(axes[i] < TW_MAX_RANK);
        bool is_long = axes[i] >= 0 && tw_result(op)->type.shape[axes[i]] > 1;
        int source = tw_operand_axis(op, axes[i]);
        for (int axis = from->rank - 1; !is_long && i != TW_BATCH_AXIS && source < 0 && axis >= 0;
             axis--) {
            source = from->shape[axis] == 1 && !(taken >> axis & 1) ? axis : -1;
        }
        if (source < 0 && (i != TW_BATCH_AXIS || (is_long && op->opcode != TW_OP_BROADCAST))) {
            return false;
        }
        taken |= source < 0 ? 0 : 1U << source;
        axes[i] = source;
    }
    return op->opcode != TW_OP_RESHAPE || tw_same_layout(from, &tw_result(op)->type);
}

// A gemm widens exactly, and rounds at most once.
static bool trace_cast(const tw_op *cast, tw_dtype *rounded) {
    tw_dtype from = tw_operand(cast, 0)->type.dtype;
    tw_dtype to = tw_result(cast)->type.dtype;
    if (tw_accumulator_dtype(from) != TW_F32 || tw_accumulator_dtype(to) != TW_F32 ||
        tw_dtype_in(from, TW_TINY_FLOATS) || tw_dtype_in(to, TW_TINY_FLOATS) ||
        cast->attrs[TW_ATTR_ROUNDING]) {
        return false;
    }
    if (to == TW_F32 || (to == TW_TF32 && from != TW_F32)) {
        return true;
    }
    bool is_first = *rounded == TW_NO_DTYPE;
    *rounded = to;
    return is_first;
}

tw_traced_operand tw_trace_operand(const tw_value *operand) {
    int rank = operand->type.rank;
    tw_traced_operand traced = {operand, {rank - 3, rank - 2, rank - 1}};
    for (const tw_op *op = operand->op; op; op = traced.tile->op) {
        tw_traced_operand before = traced;
        if (!(tw_only_rearranges(op)
                  ? trace_rearrangement(op, before.axes)
                  : op->opcode == TW_OP_CAST && trace_cast(op, &before.rounded))) {
            break;
        }
        traced = before;
        traced.tile = tw_operand(op, 0);
    }
    return traced;
}

const tw_op *tw_readable_load(const tw_value *tile) {
    const tw_op *load = tw_defined_by(tile, TW_OP_LOAD);
    return load && tw_is_zero(tw_last_operand(load)) &&
                   !tw_dtype_in(tile->type.dtype, TW_TINY_FLOATS)
               ? load
               : NULL;
}

tw_gemm_operand tw_operand_in(tw_rewriter *r, tw_value *array, tw_traced_operand form) {
    tw_gemm_operand operand = {form, array};
    for (int axis = 0; axis < array->type.rank; axis++) {
        operand.origin[axis] = tw_index(r, 0);
    }
    return operand;
}

// The plane of the array that holds one matrix. It has no rows if it lies outside the array.
static tw_value *matrix_of(tw_rewriter *r, const tw_gemm_operand *operand, tw_value *batch) {
    tw_value *array = operand->array;
    const int *axes = operand->form.axes;
    tw_value *offset = tw_index(r, 0);
    tw_value *inside = tw_truth(r, true);
    for (int axis = 0; axis < array->type.rank; axis++) {
        if (axis != axes[TW_ROW_AXIS] && axis != axes[TW_COLUMN_AXIS]) {
            tw_value *place = operand->origin[axis];
            place = axis == axes[TW_BATCH_AXIS] ? tw_binary(r, TW_OP_ADD, place, batch) : place;
            offset = tw_advance(r, offset, place, array, axis);
            inside = tw_binary(r, TW_OP_AND, inside, tw_in_range(r, place, tw_dim(r, array, axis)));
        }
    }
    tw_value *dims[2];
    tw_value *strides[2];
    for (int side = 0; side < 2; side++) {
        dims[side] = tw_dim(r, array, axes[TW_ROW_AXIS + side]);
        strides[side] = tw_stride(r, array, axes[TW_ROW_AXIS + side]);
    }
    dims[0] = tw_select(r, inside, dims[0], tw_index(r, 0));
    return tw_view_of(r, array, offset, 2, dims, strides);
}

void tw_emit_gemm(tw_rewriter *r, tw_value *c, const tw_op *product,
                  const tw_gemm_operand operands[2], tw_value *depth, bool accumulate,
                  const bool *written) {
    const tw_gemm_operand *a = &operands[0];
    const tw_gemm_operand *b = &operands[1];
    r->location = product->location;
    tw_loop batches = tw_begin_loop(r, c->type.rank == 3 ? c->type.shape[0] : 1, 1, TW_NO_VALUES);
    if (c->type.rank == 3) {
        tw_value *dims[] = {tw_dim(r, c, 1), tw_dim(r, c, 2)};
        tw_value *strides[] = {tw_stride(r, c, 1), tw_stride(r, c, 2)};
        c = tw_view_of(r, c, tw_advance(r, tw_index(r, 0), batches.index, c, 0), 2, dims, strides);
    }
    tw_value *a_matrix = matrix_of(r, a, batches.index);
    tw_value *b_matrix = matrix_of(r, b, batches.index);
    tw_emit(r,
            &(tw_op_spec){TW_OP_GEMM,
                          TW_VALUES(c, a_matrix, b_matrix, a->origin[a->form.axes[TW_ROW_AXIS]],
                                    a->origin[a->form.axes[TW_COLUMN_AXIS]],
                                    b->origin[b->form.axes[TW_ROW_AXIS]],
                                    b->origin[b->form.axes[TW_COLUMN_AXIS]], depth),
                          .attrs = {
                              [TW_ATTR_ACCUMULATE] = accumulate,
                              [TW_ATTR_TILING] = product->attrs[TW_ATTR_TILING],
                              [TW_ATTR_ROUND_A] = a->form.rounded,
                              [TW_ATTR_ROUND_B] = b->form.rounded,
                              [TW_ATTR_CONSTANT_A] = tw_is_constant_array(r->to, written, a->array),
                              [TW_ATTR_CONSTANT_B] = tw_is_constant_array(r->to, written, b->array),
                          }});
    tw_end_loop(r, &batches, TW_NO_VALUES);
}

static void note_quantised(tw_op *op, void *found) {
    const tw_type *tile = tw_ops[op->opcode].op_class == TW_READS ? &tw_result(op)->type : NULL;
    *(bool *)found |= tile && tw_inner_axis(tile) >= 0 &&
                      tw_elements(tile) > tile->shape[tw_inner_axis(tile)] &&
                      tw_dtype_in(tile->dtype, TW_INTEGERS | TW_TINY_FLOATS);
}

bool tw_reads_quantised(const tw_block *block) {
    bool found = false;
    tw_walk(block, note_quantised, &found);
    return found;
}
