// Takes tiles apart and joins them, in general by way of scratch memory.
#include "analysis/alias.h"
#include "passes/box.h"
#include "passes/expand.h"

tw_value *tw_spill(tw_rewriter *r, tw_value *tile) {
    tw_value *memory = tw_alloc(r, tile->type);
    // On a CPU a reshape would need memory of its own.
    const tw_op *reshape = tw_expands_for_cpu(r) ? tw_defined_by(tile, TW_OP_RESHAPE) : NULL;
    if (reshape && !tw_same_layout(&tw_operand(reshape, 0)->type, &tile->type)) {
        tile = tw_operand(reshape, 0);
        tw_store_whole(r, tw_dense_view(r, memory, tile->type), tile);
    } else {
        tw_store_whole(r, memory, tile);
    }
    return memory;
}

tw_value *tw_load_along(tw_rewriter *r, tw_value *array, int axis, tw_value *start, tw_type tile) {
    tw_value *origin[TW_MAX_RANK];
    for (int other = 0; other < tile.rank; other++) {
        origin[other] = other == axis ? start : tw_index(r, 0);
    }
    return tw_load(r, array, origin, tile);
}

// All the extracts of a tile share one copy. On a CPU it is made outside the loops that the tile is
// outside of; a GPU's shared memory is too scarce to hold for so long.
static tw_value *copy_of(tw_rewriter *r, const tw_value *old) {
    tw_value **copy = &((tw_expander *)r->state)->copies[old->id];
    if (*copy &&
        (tw_expands_for_cpu(r) ? tw_is_in_scope(r, *copy) : (*copy)->block == r->open[r->depth])) {
        return *copy;
    }
    tw_value *tile = tw_mapped(r, old);
    int depth = r->depth;
    while (tw_expands_for_cpu(r) && r->open[r->depth] != tile->block && !r->is_parallel[r->depth]) {
        r->depth--;
    }
    *copy = tw_spill(r, tile);
    r->depth = depth;
    return *copy;
}

// A part whose rows are shorter than a vector is better moved within scratch, which has no edges.
static bool moves_directly(const tw_rewriter *r, const tw_type *part, const tw_type *whole) {
    int last = part->rank - 1;
    int lanes = ((const tw_expander *)r->state)->model->lanes;
    return tw_expands_for_cpu(r) && part->shape[last] >= tw_min(lanes, whole->shape[last]);
}

// With no fence between them, after which the memory could show another launch's write.
static bool follows_closely(const tw_op *op, const tw_op *later) {
    enum { MAX_DISTANCE = 256 };
    for (int i = 0; op && op != later && i < MAX_DISTANCE; i++, op = op->next) {
        if (op->opcode == TW_OP_FENCE || op->region_count > 0) {
            return false;
        }
    }
    return op == later;
}

// A fixed part of a tile that is loaded from unchanging memory is a smaller load.
static tw_value *load_part(tw_rewriter *r, const tw_op *extract) {
    const tw_op *load = tw_defined_by(tw_operand(extract, 0), TW_OP_LOAD);
    const tw_type *part = &tw_result(extract)->type;
    if (!load || !follows_closely(load, extract) ||
        !moves_directly(r, part, &tw_result(load)->type) ||
        !tw_is_constant_array(r->from, ((tw_expander *)r->state)->written, tw_operand(load, 0))) {
        return NULL;
    }
    tw_op_spec spec = tw_mapped_spec(r, load);
    spec.type = *part;
    for (int axis = 0; axis < part->rank; axis++) {
        int64_t start = 0;
        if (!tw_is_integer(tw_mapped_operand(r, extract, 1 + axis), &start) || start < 0 ||
            start > tw_result(load)->type.shape[axis] - part->shape[axis]) {
            return NULL;
        }
        tw_value **origin = &spec.operands.items[1 + axis];
        *origin = tw_binary_with(r, TW_OP_ADD, *origin, start);
    }
    return tw_result(tw_emit(r, &spec));
}

void tw_expand_extract(tw_rewriter *r, const tw_op *op) {
    tw_value *part = load_part(r, op);
    if (!part) {
        tw_value **origin = tw_mapped_spec(r, op).operands.items + 1;
        part = tw_load(r, copy_of(r, tw_operand(op, 0)), origin, tw_result(op)->type);
    }
    tw_map(r, tw_result(op), part);
}

// A result that is loaded whole from memory is already the copy that its extracts need.
static void map_to_memory(tw_rewriter *r, const tw_op *op, tw_value *memory) {
    ((tw_expander *)r->state)->copies[tw_result(op)->id] = memory;
    tw_map(r, tw_result(op), tw_load_whole(r, memory, tw_result(op)->type));
}

void tw_expand_insert(tw_rewriter *r, const tw_op *op) {
    tw_values x = tw_mapped_spec(r, op).operands;
    tw_value *memory = tw_spill(r, x.items[0]);
    tw_store(r, memory, x.items + 1, x.items[x.count - 1]);
    map_to_memory(r, op, memory);
}

static void store_each(tw_rewriter *r, const tw_op *concat, tw_value *array, tw_value **origin) {
    int axis = (int)concat->attrs[TW_ATTR_AXIS];
    tw_value *start = origin[axis];
    int64_t done = 0;
    for (int i = 0; i < concat->operands.count; i++) {
        tw_value *part = tw_mapped_operand(r, concat, i);
        origin[axis] = tw_binary_with(r, TW_OP_ADD, start, done);
        tw_store(r, array, origin, part);
        done += part->type.shape[axis];
    }
}

// Puts a concatenation's columns into `whole`, from `*place` on. Gives NULL if a part is wider.
static tw_value *select_columns(tw_rewriter *r, const tw_op *concat, tw_value *whole, int *place) {
    int axis = (int)concat->attrs[TW_ATTR_AXIS];
    for (int i = 0; whole && i < concat->operands.count; i++) {
        const tw_value *part = tw_operand(concat, i);
        const tw_op *inner = tw_defined_by(part, TW_OP_CONCAT);
        if (part->type.shape[axis] == 1) {
            tw_value *is_there =
                tw_binary_with(r, TW_OP_EQ, tw_positions(r, TW_I32, whole->type, axis), (*place)++);
            whole = tw_select(r, is_there, tw_broadcast(r, tw_mapped(r, part), whole->type), whole);
        } else {
            bool is_nested = inner && inner->attrs[TW_ATTR_AXIS] == axis;
            whole = is_nested ? select_columns(r, inner, whole, place) : NULL;
        }
    }
    return whole;
}

// A CPU unrolls short rows, which decides every select and leaves vectors to interleave.
static tw_value *interleave(tw_rewriter *r, const tw_op *concat) {
    const tw_type *type = &tw_result(concat)->type;
    int axis = (int)concat->attrs[TW_ATTR_AXIS];
    bool is_short = axis == tw_inner_axis(type) && type->shape[axis] <= TW_MOST_INTERLEAVED;
    return is_short && tw_expands_for_cpu(r)
               ? select_columns(r, concat, tw_const(r, *type, 0), &(int){0})
               : NULL;
}

void tw_expand_concat(tw_rewriter *r, const tw_op *op) {
    tw_value *columns = interleave(r, op);
    if (columns) {
        tw_map(r, tw_result(op), columns);
        return;
    }
    tw_value *memory = tw_alloc(r, tw_result(op)->type);
    tw_value *origin[TW_MAX_RANK];
    for (int axis = 0; axis < TW_MAX_RANK; axis++) {
        origin[axis] = tw_index(r, 0);
    }
    store_each(r, op, memory, origin);
    map_to_memory(r, op, memory);
}

bool tw_store_parts(tw_rewriter *r, const tw_op *store) {
    const tw_value *whole = tw_last_operand(store);
    const tw_op *concat = tw_defined_by(whole, TW_OP_CONCAT);
    bool splits = concat && concat->block == store->block && r->live.uses[whole->id] == 1;
    for (int i = 0; splits && i < concat->operands.count; i++) {
        splits = moves_directly(r, &tw_operand(concat, i)->type, &whole->type);
    }
    if (splits) {
        tw_value **x = tw_mapped_spec(r, store).operands.items;
        store_each(r, concat, x[0], x + 1);
    }
    return splits;
}
