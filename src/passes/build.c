#include "passes/build.h"

#include "ir/element.h"

tw_value *tw_const(tw_rewriter *r, tw_type type, uint64_t bits) {
    return tw_make(
        r, &(tw_op_spec){TW_OP_CONST, .type = type, .attrs = {[TW_ATTR_VALUE] = (int64_t)bits}});
}

tw_value *tw_number(tw_rewriter *r, tw_type type, int64_t number) {
    return tw_const(r, type, tw_bits_of(type.dtype, number));
}

tw_value *tw_index(tw_rewriter *r, int64_t number) {
    return tw_number(r, tw_scalar_type(TW_I64), number);
}

tw_value *tw_truth(tw_rewriter *r, bool truth) {
    return tw_const(r, tw_scalar_type(TW_I1), truth);
}

static tw_value *make(tw_rewriter *r, tw_opcode opcode, tw_values operands, tw_type type) {
    return tw_make(r, &(tw_op_spec){opcode, operands, .type = type});
}

tw_value *tw_unary(tw_rewriter *r, tw_opcode opcode, tw_value *x) {
    return make(r, opcode, TW_VALUES(x), x->type);
}

tw_value *tw_binary(tw_rewriter *r, tw_opcode opcode, tw_value *a, tw_value *b) {
    bool compares = tw_ops[opcode].op_class == TW_COMPARE;
    return make(r, opcode, TW_VALUES(a, b), compares ? tw_with_dtype(a->type, TW_I1) : a->type);
}

tw_value *tw_binary_with(tw_rewriter *r, tw_opcode opcode, tw_value *a, int64_t b) {
    return tw_binary(r, opcode, a, tw_number(r, a->type, b));
}

tw_value *tw_select(tw_rewriter *r, tw_value *condition, tw_value *a, tw_value *b) {
    return make(r, TW_OP_SELECT, TW_VALUES(condition, a, b), a->type);
}

tw_value *tw_cast(tw_rewriter *r, tw_value *x, tw_dtype dtype) {
    return make(r, TW_OP_CAST, TW_VALUES(x), tw_with_dtype(x->type, dtype));
}

tw_value *tw_bitcast(tw_rewriter *r, tw_value *x, tw_dtype dtype) {
    return make(r, TW_OP_BITCAST, TW_VALUES(x), tw_with_dtype(x->type, dtype));
}

tw_value *tw_broadcast(tw_rewriter *r, tw_value *x, tw_type like) {
    return make(r, TW_OP_BROADCAST, TW_VALUES(x), tw_with_dtype(like, x->type.dtype));
}

tw_value *tw_reshape(tw_rewriter *r, tw_value *x, tw_type like) {
    return make(r, TW_OP_RESHAPE, TW_VALUES(x), tw_with_dtype(like, x->type.dtype));
}

tw_value *tw_reduce(tw_rewriter *r, tw_value *x, int axis, tw_opcode combiner) {
    return tw_make(r,
                   &(tw_op_spec){TW_OP_REDUCE, TW_VALUES(x), tw_without_axis(x->type, axis),
                                 .attrs = {[TW_ATTR_AXIS] = axis, [TW_ATTR_COMBINER] = combiner}});
}

tw_value *tw_positions(tw_rewriter *r, tw_dtype dtype, tw_type tile, int axis) {
    tw_type along = tile;
    for (int other = 0; other < tile.rank; other++) {
        along.shape[other] = other == axis ? tile.shape[axis] : 1;
    }
    tw_value *iota =
        tw_make(r, &(tw_op_spec){TW_OP_IOTA, .type = tw_vector_type(dtype, tile.shape[axis])});
    return tw_broadcast(r, tw_reshape(r, iota, along), tile);
}

tw_value *tw_in_range(tw_rewriter *r, tw_value *index, tw_value *extent) {
    // One unsigned comparison tests both ends, and 32 bits a lane are enough for most indices.
    bool is_narrow = tw_bytes(index->type.dtype) < 4 || index->type.dtype == TW_I32;
    tw_dtype dtype = is_narrow ? TW_U32 : TW_U64;
    tw_value *limit = tw_binary_with(r, TW_OP_MAX, extent, 0);
    if (is_narrow) {
        limit = tw_binary_with(r, TW_OP_MIN, limit, INT64_C(1) << 31);
    }
    limit = tw_broadcast(r, tw_cast(r, limit, dtype), index->type);
    return tw_binary(r, TW_OP_LT, tw_cast(r, index, dtype), limit);
}

static tw_value *make_extent(tw_rewriter *r, tw_opcode opcode, tw_value *array, int axis) {
    return tw_make(r, &(tw_op_spec){opcode, TW_VALUES(array), tw_scalar_type(TW_I64),
                                    .attrs = {[TW_ATTR_AXIS] = axis}});
}

tw_value *tw_dim(tw_rewriter *r, tw_value *array, int axis) {
    return make_extent(r, TW_OP_DIM, array, axis);
}

tw_value *tw_stride(tw_rewriter *r, tw_value *array, int axis) {
    return make_extent(r, TW_OP_STRIDE, array, axis);
}

tw_value *tw_view_of(tw_rewriter *r, tw_value *array, tw_value *offset, int rank,
                     tw_value *const *dims, tw_value *const *strides) {
    tw_value *operands[2 + 2 * TW_MAX_RANK] = {array, offset};
    for (int axis = 0; axis < rank; axis++) {
        operands[2 + axis] = dims[axis];
        operands[2 + rank + axis] = strides[axis];
    }
    return make(r, TW_OP_VIEW, (tw_values){operands, 2 + 2 * rank, 0},
                tw_array_type(array->type.dtype, rank));
}

tw_value *tw_dense_view(tw_rewriter *r, tw_value *array, tw_type tile) {
    tw_value *dims[TW_MAX_RANK];
    tw_value *strides[TW_MAX_RANK];
    int64_t stride = tw_bytes(tile.dtype);
    for (int axis = tile.rank - 1; axis >= 0; stride *= tile.shape[axis--]) {
        dims[axis] = tw_index(r, tile.shape[axis]);
        strides[axis] = tw_index(r, stride);
    }
    return tw_view_of(r, array, tw_index(r, 0), tile.rank, dims, strides);
}

tw_value *tw_advance(tw_rewriter *r, tw_value *offset, tw_value *index, tw_value *array, int axis) {
    return tw_binary(r, TW_OP_ADD, offset,
                     tw_binary(r, TW_OP_MUL, index, tw_stride(r, array, axis)));
}

tw_value *tw_alloc(tw_rewriter *r, tw_type tile) {
    tile.is_array = true;
    return tw_result(tw_emit(r, &(tw_op_spec){TW_OP_ALLOC, .type = tile}));
}

static tw_op *emit_access(tw_rewriter *r, tw_opcode opcode, tw_value *array,
                          tw_value *const *origin, tw_value *last, tw_type tile) {
    tw_value *operands[2 + TW_MAX_RANK] = {array};
    for (int axis = 0; axis < tile.rank; axis++) {
        operands[1 + axis] = origin ? origin[axis] : tw_index(r, 0);
    }
    operands[1 + tile.rank] = last;
    return tw_emit(r, &(tw_op_spec){opcode, {operands, 2 + tile.rank, 0}, .type = tile});
}

tw_value *tw_load(tw_rewriter *r, tw_value *array, tw_value *const *origin, tw_type tile) {
    tw_value *padding = tw_const(r, tw_scalar_type(tile.dtype), 0);
    return tw_result(emit_access(r, TW_OP_LOAD, array, origin, padding, tile));
}

void tw_store(tw_rewriter *r, tw_value *array, tw_value *const *origin, tw_value *tile) {
    emit_access(r, TW_OP_STORE, array, origin, tile, tile->type);
}

tw_value *tw_load_whole(tw_rewriter *r, tw_value *array, tw_type tile) {
    return tw_load(r, array, NULL, tile);
}

void tw_store_whole(tw_rewriter *r, tw_value *array, tw_value *tile) {
    tw_store(r, array, NULL, tile);
}

tw_loop tw_begin_loop(tw_rewriter *r, int64_t end, int64_t step, tw_values initial) {
    if (end <= step) {
        return (tw_loop){.index = tw_index(r, 0), .carried = initial};
    }
    return tw_begin_range(r, tw_index(r, 0), tw_index(r, end), step, initial);
}

tw_loop tw_begin_range(tw_rewriter *r, tw_value *start, tw_value *end, int64_t step,
                       tw_values initial) {
    tw_loop loop = {.spec = {TW_OP_FOR}};
    TW_PUSH(r->context, &loop.spec.operands, start);
    TW_PUSH(r->context, &loop.spec.operands, end);
    TW_PUSH(r->context, &loop.spec.operands, tw_index(r, step));
    tw_block *body = tw_open_block(r);
    loop.spec.regions[0] = body;
    loop.index = tw_add_argument(r->to, body, tw_scalar_type(TW_I64));
    for (int i = 0; i < initial.count; i++) {
        TW_PUSH(r->context, &loop.spec.operands, initial.items[i]);
        TW_PUSH(r->context, &loop.carried, tw_add_argument(r->to, body, initial.items[i]->type));
    }
    return loop;
}

tw_values tw_end_loop(tw_rewriter *r, tw_loop *loop, tw_values next) {
    if (!loop->spec.regions[0]) {
        return next;
    }
    tw_close_block(r, next);
    return tw_emit(r, &loop->spec)->results;
}
