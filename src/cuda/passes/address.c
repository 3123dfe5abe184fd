// Afterwards there is no gather, scatter or copy, and every read and write has a mask and an offset
// for each element. An alloc with contents is a table, which is only read.
#include "cuda/passes/passes.h"
#include "passes/build.h"

enum { COPY_WIDTH = 256 };

typedef struct {
    tw_value *offsets, *mask;
} places;

static places locate(tw_rewriter *r, tw_value *array, tw_value *const *indices, tw_value *mask) {
    places p = {tw_const(r, tw_with_dtype(mask->type, TW_I64), 0), mask};
    for (int axis = 0; axis < array->type.rank; axis++) {
        tw_value *stride = tw_broadcast(r, tw_stride(r, array, axis), mask->type);
        tw_value *distance = tw_binary(r, TW_OP_MUL, tw_cast(r, indices[axis], TW_I64), stride);
        p.offsets = tw_binary(r, TW_OP_ADD, p.offsets, distance);
        p.mask =
            tw_binary(r, TW_OP_AND, p.mask, tw_in_range(r, indices[axis], tw_dim(r, array, axis)));
    }
    return p;
}

static const tw_op *move(tw_rewriter *r, tw_opcode opcode, tw_value *array, places p,
                         tw_value *last) {
    return tw_emit(
        r, &(tw_op_spec){opcode, TW_VALUES(array, p.offsets, p.mask, last), .type = last->type});
}

static void expand_copy(tw_rewriter *r, tw_values x) {
    tw_value *to = x.items[0];
    tw_value *from = x.items[1];
    int rank = to->type.rank;
    tw_type type = tw_vector_type(to->type.dtype, rank > 0 ? COPY_WIDTH : 1);
    tw_loop *loops = TW_NEW(r->context, tw_loop, rank);
    tw_value **here = TW_NEW(r->context, tw_value *, rank);
    tw_value **there = TW_NEW(r->context, tw_value *, rank);
    for (int axis = 0; axis < rank; axis++) {
        loops[axis] = tw_begin_range(r, tw_index(r, 0), tw_dim(r, to, axis),
                                     axis == rank - 1 ? COPY_WIDTH : 1, TW_NO_VALUES);
        here[axis] = tw_broadcast(r, loops[axis].index, type);
        if (axis == rank - 1) {
            here[axis] = tw_binary(r, TW_OP_ADD, here[axis], tw_positions(r, TW_I64, type, 0));
        }
        there[axis] = tw_binary(r, TW_OP_ADD, here[axis], tw_broadcast(r, x.items[2 + axis], type));
    }
    bool is_padded = x.count > 2 + rank;
    tw_value *all = tw_const(r, tw_with_dtype(type, TW_I1), true);
    places source = locate(r, from, there, all);
    tw_value *padding = is_padded ? tw_broadcast(r, x.items[2 + rank], type) : tw_const(r, type, 0);
    tw_value *tile = tw_result(move(r, TW_OP_READ, from, source, padding));
    move(r, TW_OP_WRITE, to, locate(r, to, here, is_padded ? all : source.mask), tile);
    for (int axis = rank - 1; axis >= 0; axis--) {
        tw_end_loop(r, &loops[axis], TW_NO_VALUES);
    }
}

static void fill_from_table(tw_rewriter *r, const tw_op *alloc) {
    tw_op_spec spec = tw_spec_like(alloc);
    tw_value *table = tw_result(tw_emit(r, &spec));
    spec.attrs[TW_ATTR_TEXT] = 0;
    tw_values copy = {0};
    tw_map(r, tw_result(alloc), tw_result(tw_emit(r, &spec)));
    TW_PUSH(r->context, &copy, tw_mapped(r, tw_result(alloc)));
    TW_PUSH(r->context, &copy, table);
    for (int axis = 0; axis < table->type.rank; axis++) {
        TW_PUSH(r->context, &copy, tw_index(r, 0));
    }
    expand_copy(r, copy);
}

// Of a read or a write.
static places complete(tw_rewriter *r, tw_values x, tw_type tile) {
    places p = {x.items[1],
                x.count == 4 ? x.items[2] : tw_const(r, tw_with_dtype(tile, TW_I1), true)};
    if (tw_is_scalar(&p.offsets->type) && tile.rank > 0) {
        tw_type flat = tw_vector_type(TW_I64, (int)tw_elements(&tile));
        tw_value *steps =
            tw_binary_with(r, TW_OP_MUL, tw_positions(r, TW_I64, flat, 0), tw_bytes(tile.dtype));
        p.offsets =
            tw_binary(r, TW_OP_ADD, tw_broadcast(r, p.offsets, tile), tw_reshape(r, steps, tile));
    }
    return p;
}

static void address(tw_rewriter *r, const tw_op *op) {
    bool is_indexed = tw_has_trait(op->opcode, TW_TAKES_INDICES);
    if (op->opcode == TW_OP_COPY) {
        expand_copy(r, tw_mapped_spec(r, op).operands);
        return;
    }
    if (tw_is_table(op)) {
        fill_from_table(r, op);
        return;
    }
    if (!is_indexed && op->opcode != TW_OP_READ && op->opcode != TW_OP_WRITE) {
        tw_clone(r, op);
        return;
    }
    tw_values x = tw_mapped_spec(r, op).operands;
    tw_type tile = tw_moved_value(op)->type;
    places p = is_indexed ? locate(r, x.items[0], x.items + 1, x.items[x.count - 2])
                          : complete(r, x, tile);
    if (op->results.count == 0) {
        move(r, TW_OP_WRITE, x.items[0], p, x.items[x.count - 1]);
        return;
    }
    tw_value *padding = x.count == 2 ? tw_const(r, tile, 0) : x.items[x.count - 1];
    tw_map(r, tw_result(op), tw_result(move(r, TW_OP_READ, x.items[0], p, padding)));
}

tw_function *tw_address(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    return tw_rewrite(tw_new_rewriter(function, address, NULL));
}
