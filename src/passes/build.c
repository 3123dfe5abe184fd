#include "passes/build.h"

#include "base/text.h"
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

static tw_op *emit_window(tw_rewriter *r, tw_opcode opcode, tw_value *array,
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
    return tw_result(emit_window(r, TW_OP_LOAD, array, origin, padding, tile));
}

void tw_store(tw_rewriter *r, tw_value *array, tw_value *const *origin, tw_value *tile) {
    emit_window(r, TW_OP_STORE, array, origin, tile, tile->type);
}

tw_value *tw_load_whole(tw_rewriter *r, tw_value *array, tw_type tile) {
    return tw_load(r, array, NULL, tile);
}

void tw_store_whole(tw_rewriter *r, tw_value *array, tw_value *tile) {
    tw_store(r, array, NULL, tile);
}

tw_value *tw_access_memory(tw_rewriter *r, tw_op_spec spec) {
    tw_value **x = spec.operands.items;
    bool is_masked = spec.operands.count >= 4;
    if (is_masked && x[2] && tw_is_zero(x[2])) {
        return x[spec.operands.count - 1];
    }
    if (is_masked && spec.opcode != TW_OP_ATOMIC && (!x[2] || tw_defined_by(x[2], TW_OP_CONST))) {
        x[2] = x[3];
        spec.operands.count = spec.opcode == TW_OP_READ ? 2 : 3;
    }
    const tw_op *made = tw_emit(r, &spec);
    return made->results.count > 0 ? tw_result(made) : NULL;
}

tw_value *tw_read_at(tw_rewriter *r, tw_pointer at, tw_value *padding) {
    return tw_access_memory(
        r,
        (tw_op_spec){TW_OP_READ, TW_VALUES(at.array, at.offset, at.mask, padding), padding->type});
}

void tw_write_at(tw_rewriter *r, tw_pointer at, tw_value *value) {
    tw_access_memory(r, (tw_op_spec){TW_OP_WRITE, TW_VALUES(at.array, at.offset, at.mask, value)});
}

tw_value *tw_ramp(tw_rewriter *r, tw_value *first, int64_t step, int lanes) {
    tw_type type = tw_vector_type(first->type.dtype, lanes);
    tw_value *steps =
        tw_binary_with(r, TW_OP_MUL, tw_make(r, &(tw_op_spec){TW_OP_IOTA, .type = type}), step);
    return tw_binary(r, TW_OP_ADD, tw_broadcast(r, first, type), steps);
}

tw_value *tw_shuffle_lanes(tw_rewriter *r, tw_value *a, tw_value *b, const int *lanes, int count) {
    tw_text list = {.context = r->context};
    for (int i = 0; i < count; i++) {
        tw_write(&list, "%s%d", i ? " " : "", lanes[i]);
    }
    return tw_make(r, &(tw_op_spec){TW_OP_SHUFFLE, TW_VALUES(a, b),
                                    count == 1 ? tw_scalar_type(a->type.dtype) : a->type,
                                    .attrs = {[TW_ATTR_TEXT] = (intptr_t)list.chars}});
}

tw_value *tw_pack_pieces(tw_rewriter *r, tw_values pieces, tw_dtype dtype) {
    const tw_type *piece = &pieces.items[0]->type;
    int64_t bytes = pieces.count * tw_elements(piece) * tw_bytes(piece->dtype);
    return make(r, TW_OP_PACK, pieces, tw_vector_type(dtype, (int)(bytes / tw_bytes(dtype))));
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

tw_values tw_initial_values(tw_rewriter *r, const tw_op *loop) {
    tw_values values = {0};
    for (int i = 0; i < loop->results.count; i++) {
        if (tw_result_is_live(&r->live, loop, i)) {
            TW_PUSH(r->context, &values, tw_mapped(r, tw_initial(loop, i)));
        }
    }
    return values;
}

void tw_map_iteration(tw_rewriter *r, const tw_op *loop, tw_value *index, tw_values carried) {
    tw_map(r, loop->regions[0]->arguments.items[0], index);
    for (int i = 0; i < loop->results.count; i++) {
        if (tw_result_is_live(&r->live, loop, i)) {
            tw_map(r, tw_carried(loop, i), *carried.items++);
        }
    }
}

tw_values tw_rewrite_iteration(tw_rewriter *r, const tw_op *loop) {
    tw_rewrite_ops(r, loop->regions[0]);
    r->location = loop->location;
    return tw_mapped_spec(r, loop->regions[0]->last).operands;
}

void tw_map_results(tw_rewriter *r, const tw_op *loop, tw_values results) {
    for (int i = 0; i < loop->results.count; i++) {
        if (tw_result_is_live(&r->live, loop, i)) {
            tw_map(r, loop->results.items[i], *results.items++);
        }
    }
}

tw_value *tw_count_iterations(tw_rewriter *r, const tw_op *loop) {
    tw_value *x[TW_FOR_INITIAL];
    for (int i = 0; i < TW_FOR_INITIAL; i++) {
        x[i] = tw_cast(r, tw_mapped_operand(r, loop, i), TW_I64);
    }
    tw_value *span = tw_binary(
        r, TW_OP_SUB, tw_binary(r, TW_OP_MAX, x[TW_FOR_END], x[TW_FOR_START]), x[TW_FOR_START]);
    int64_t step = 0;
    if (tw_bytes(tw_operand(loop, TW_FOR_START)->type.dtype) < 8 &&
        tw_is_integer(x[TW_FOR_STEP], &step) && step > 0) {
        return tw_binary_with(
            r, TW_OP_DIV,
            tw_binary_with(r, TW_OP_ADD, tw_binary_with(r, TW_OP_MAX, span, 0), step - 1), step);
    }
    // The span of an i64 needs all 64 bits.
    tw_value *count =
        tw_binary(r, TW_OP_DIV, tw_binary_with(r, TW_OP_SUB, tw_cast(r, span, TW_U64), 1),
                  tw_cast(r, x[TW_FOR_STEP], TW_U64));
    count = tw_binary_with(
        r, TW_OP_ADD, tw_cast(r, tw_binary_with(r, TW_OP_MIN, count, INT64_MAX - 1), TW_I64), 1);
    tw_value *runs = tw_binary(r, TW_OP_AND, tw_binary_with(r, TW_OP_NE, span, 0),
                               tw_binary(r, TW_OP_LT, tw_index(r, 0), x[TW_FOR_STEP]));
    return tw_select(r, runs, count, tw_index(r, 0));
}

tw_value *tw_index_in_iteration(tw_rewriter *r, const tw_op *loop, tw_value *iteration) {
    iteration = tw_cast(r, iteration, tw_operand(loop, TW_FOR_START)->type.dtype);
    return tw_binary(r, TW_OP_ADD, tw_mapped_operand(r, loop, TW_FOR_START),
                     tw_binary(r, TW_OP_MUL, iteration, tw_mapped_operand(r, loop, TW_FOR_STEP)));
}
