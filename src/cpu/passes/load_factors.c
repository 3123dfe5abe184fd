// Turns a gather of a rectangle into a load, where a matrix product uses it. A gemm can then read
// the array itself, and a loop of such products can become one.
#include "cpu/passes/passes.h"
#include "passes/affine.h"
#include "passes/build.h"

static void mark_factors(tw_op *op, void *state) {
    bool *is_factor = state;
    for (int side = 0; op->opcode == TW_OP_MMA && side < 2; side++) {
        const tw_value *x = tw_operand(op, side);
        while (x->op && x->op->operands.count == 1) {
            x = tw_operand(x->op, 0);
        }
        is_factor[x->id] = true;
    }
}

// The axis of the tile along which the indices count up by one, or -1 if they stay the same.
static bool find_axis(const tw_affine *indices, int rank, int *found) {
    *found = -1;
    for (int axis = 0; axis < rank; axis++) {
        if (indices->steps[axis] && (indices->steps[axis] != 1 || *found >= 0)) {
            return false;
        }
        *found = indices->steps[axis] ? axis : *found;
    }
    return true;
}

static tw_value *as_load(tw_rewriter *r, const tw_op *gather) {
    tw_value *array = tw_mapped_operand(r, gather, 0);
    const tw_type *type = &tw_result(gather)->type;
    int rank = array->type.rank;
    int64_t is_on = 0;
    if (type->rank != 2 || type->is_tensor || !tw_is_zero(tw_last_operand(gather)) ||
        !tw_is_integer(tw_operand(gather, 1 + rank), &is_on) || !is_on) {
        return NULL;
    }
    tw_value *origin[TW_MAX_RANK];
    tw_value *dims[TW_MAX_RANK];
    tw_value *strides[TW_MAX_RANK];
    tw_type loaded = {.dtype = type->dtype, .rank = rank};
    int sources[] = {-1, -1};
    for (int axis = 0; axis < rank; axis++) {
        const tw_value *indices = tw_operand(gather, 1 + axis);
        tw_affine a;
        int along = -1;
        int64_t holds = 0;
        if (!tw_find_affine(r, indices, &a) || !tw_is_integer(a.holds, &holds) || !holds ||
            !find_axis(&a, type->rank, &along) || (along >= 0 && sources[along] >= 0)) {
            return NULL;
        }
        if (along >= 0) {
            sources[along] = axis;
        }
        loaded.shape[axis] = along < 0 ? 1 : type->shape[along];
        origin[axis] = tw_cast(r, a.first, TW_I64);
        // An index that wraps is negative, so what lies further on is never reached.
        int64_t reach = indices->type.dtype == TW_I32 ? INT64_C(1) << 31 : INT64_MAX;
        dims[axis] = tw_binary_with(r, TW_OP_MIN, tw_dim(r, array, axis), reach);
        strides[axis] = tw_stride(r, array, axis);
    }
    if (sources[0] < 0 || sources[1] < 0) {
        return NULL;
    }
    tw_value *tile =
        tw_load(r, tw_view_of(r, array, tw_index(r, 0), rank, dims, strides), origin, loaded);
    if (sources[0] < sources[1]) {
        return tw_reshape(r, tile, *type);
    }
    tw_type turned = {.dtype = type->dtype, .rank = 2, .shape = {type->shape[1], type->shape[0]}};
    return tw_make(r, &(tw_op_spec){TW_OP_PERMUTE, TW_VALUES(tw_reshape(r, tile, turned)), *type,
                                    .attrs = {[TW_ATTR_ORDER] = 1}});
}

static void load_factor(tw_rewriter *r, const tw_op *op) {
    const bool *is_factor = r->state;
    tw_value *load =
        op->opcode == TW_OP_GATHER && is_factor[tw_result(op)->id] ? as_load(r, op) : NULL;
    if (load) {
        tw_map(r, tw_result(op), load);
    } else {
        tw_clone(r, op);
    }
}

tw_function *tw_load_factors(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    bool *is_factor = TW_NEW(function->context, bool, function->value_count);
    tw_walk(function->body, mark_factors, is_factor);
    return tw_rewrite(tw_new_rewriter(function, load_factor, is_factor));
}
