#include "analysis/alias.h"

#include "passes/tiling/tiling.h"

// The array, cut off where the place or the region's limit ends, and the tile's origin in it.
static tw_value *locate(tw_rewriter *r, const tw_place *place, const tw_region *region,
                        tw_value **origin) {
    tw_value *array = place->array;
    tw_value *dims[TW_MAX_RANK];
    tw_value *strides[TW_MAX_RANK];
    bool is_cut = false;
    for (int axis = 0; axis < array->type.rank; axis++) {
        const tw_span *span = &region->axes[axis];
        tw_value *start = place->origin ? place->origin[axis] : tw_index(r, 0);
        tw_value *extent = place->extents[axis];
        if (span->limit && span->limit != extent) {
            extent = tw_binary(r, TW_OP_MIN, extent, span->limit);
        }
        tw_value *whole = tw_dim(r, array, axis);
        tw_value *end = tw_binary(r, TW_OP_ADD, start, extent);
        dims[axis] = end == whole ? whole : tw_binary(r, TW_OP_MIN, end, whole);
        strides[axis] = tw_stride(r, array, axis);
        origin[axis] = tw_binary(r, TW_OP_ADD, start, span->origin);
        is_cut |= dims[axis] != whole;
    }
    return is_cut ? tw_view_of(r, array, tw_index(r, 0), array->type.rank, dims, strides) : array;
}

tw_value *tw_load_region(tw_tiler *t, const tw_place *place, const tw_region *region) {
    tw_value *origin[TW_MAX_RANK];
    tw_value *array = locate(t->r, place, region, origin);
    return tw_load(t->r, array, origin, tw_tile_type(&array->type, region));
}

void tw_store_region(tw_tiler *t, const tw_place *place, const tw_region *region, tw_value *tile) {
    tw_value *origin[TW_MAX_RANK];
    tw_value *array = locate(t->r, place, region, origin);
    tw_store(t->r, array, origin, tile);
}

bool tw_is_nest_region(const tw_tiler *t, const tw_type *type, const tw_region *region) {
    bool same = type->rank == t->nest->bounds.rank;
    for (int axis = 0; same && axis < type->rank; axis++) {
        const tw_span *own = &t->nest->region.axes[axis];
        same = region->axes[axis].origin == own->origin && region->axes[axis].size == own->size &&
               type->shape[axis] == t->nest->bounds.shape[axis];
    }
    return same;
}

// Whether each tile of the nest reads just what it goes on to write.
static bool is_in_place(const tw_tiler *t, const tw_op *read, const tw_region *region) {
    const tw_op *write = t->nest->root;
    const tw_type *type = &tw_result(read)->type;
    bool same = read->opcode == TW_OP_FETCH && write->opcode == TW_OP_ASSIGN &&
                tw_is_nest_region(t, type, region);
    for (int i = 0; same && i <= type->rank; i++) {
        same = tw_operand(read, i) == tw_operand(write, i);
    }
    return same;
}

// What is left of an index, or NULL, once the constants that are added to it go to `offset`.
static const tw_value *without_constants(const tw_value *index, uint64_t *offset) {
    for (int64_t number = 0; index->op;) {
        const tw_op *op = index->op;
        if (tw_is_integer(index, &number)) {
            *offset += (uint64_t)number;
            return NULL;
        }
        bool adds = op->opcode == TW_OP_ADD;
        int side = adds && tw_defined_by(tw_operand(op, 0), TW_OP_CONST) ? 0 : 1;
        if ((!adds && op->opcode != TW_OP_SUB) || !tw_is_integer(tw_operand(op, side), &number)) {
            break;
        }
        *offset += adds ? (uint64_t)number : -(uint64_t)number;
        index = tw_operand(op, 1 - side);
    }
    return index;
}

static bool are_apart(const tw_op *read, const tw_op *write) {
    if (read->opcode != TW_OP_FETCH || write->opcode != TW_OP_ASSIGN ||
        tw_operand(read, 0) != tw_operand(write, 0)) {
        return false;
    }
    for (int axis = 0; axis < tw_result(read)->type.rank; axis++) {
        uint64_t from = 0;
        uint64_t to = 0;
        if (without_constants(tw_operand(read, 1 + axis), &from) ==
                without_constants(tw_operand(write, 1 + axis), &to) &&
            (tw_fits_in(tw_result(read)->type.shape[axis], (int64_t)(to - from)) ||
             tw_fits_in(tw_last_operand(write)->type.shape[axis], (int64_t)(from - to)))) {
            return true;
        }
    }
    return false;
}

bool tw_reads_too_late(tw_tiler *t, const tw_op *read, const tw_region *region) {
    const tw_op *root = t->nest->root;
    const tw_op *loop = root == read ? NULL : tw_repeating_loop(tw_result(read), root);
    int until = loop ? t->timeline.end[loop->id] : t->timeline.start[root->id];
    for (int i = 0; i < t->writes.count && t->timeline.start[t->writes.items[i]->id] <= until;
         i++) {
        const tw_op *write = t->writes.items[i];
        if (t->timeline.start[write->id] > t->timeline.start[read->id] &&
            tw_may_alias(t->r->from, tw_operand(read, 0), tw_operand(write, 0)) &&
            !are_apart(read, write) && !(write == root && !loop && is_in_place(t, read, region))) {
            return true;
        }
    }
    return false;
}
