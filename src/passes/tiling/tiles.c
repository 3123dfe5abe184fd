// Computes one tile of a tensor, in the outermost loop that the tile depends on.
#include <string.h>

#include "ir/element.h"
#include "passes/tiling/tiling.h"

enum { MAX_RECURSION = 200 };

typedef struct tw_known_tile {
    const tw_nest_plan *nest;
    tw_region region;
    tw_value *tile;
    struct tw_known_tile *next;
} known_tile;

tw_type tw_tile_type(const tw_type *tensor, const tw_region *region) {
    tw_type type = {.dtype = tensor->dtype, .rank = tensor->rank};
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = region->axes[axis].size;
    }
    return type;
}

static uint64_t loops_of(const tw_value *old, const tw_region *region) {
    uint64_t loops = 0;
    for (int axis = 0; axis < old->type.rank; axis++) {
        loops |= region->axes[axis].loops;
    }
    return loops;
}

// How many of the open loops stay round something that depends on these.
static int loops_around(const tw_tiler *t, uint64_t loops) {
    return (int)tw_max(loops ? 64 - __builtin_clzll(loops) : 0, t->nest->parallel_count);
}

// Notes for the next attempt that the tensor must be kept, and gives this one something to go on
// with.
static tw_value *keep(tw_tiler *t, const tw_value *old, const tw_region *region) {
    t->lessons->is_kept[old->id] = t->lessons->has_changed = true;
    return tw_const(t->r, tw_tile_type(&old->type, region), 0);
}

// Whether loops that the tile does not depend on would compute it again and again. If those are the
// nest's last parallel ones, and enough blocks are left without them, they are made serial.
static bool would_repeat(tw_tiler *t, const tw_value *old, const tw_region *region) {
    tw_nest_plan *nest = t->nest;
    uint64_t loops = loops_of(old, region);
    int needed = __builtin_ctzll(~loops);
    if (needed >= loops_around(t, loops)) {
        return false;
    }
    int64_t blocks = 1;
    for (int i = 0; i < needed && i < nest->parallel_count; i++) {
        int axis = nest->axis_of_loop[i];
        int32_t bound = nest->bounds.shape[axis];
        blocks = tw_min(blocks * (bound == TW_DYNAMIC ? TW_ENOUGH_BLOCKS
                                                      : bound / nest->region.axes[axis].size),
                        INT32_MAX);
    }
    if (needed >= nest->parallel_count || loops >> needed || blocks < TW_ENOUGH_BLOCKS) {
        return true;
    }
    int *serial = &t->lessons->serial_axes[nest->root->id];
    *serial = (int)tw_max(*serial, nest->bounds.rank - nest->axis_of_loop[needed]);
    t->lessons->has_changed = true;
    return false;
}

static tw_value *inside_along(tw_rewriter *r, tw_value *extent, tw_type tile, const tw_span *span,
                              int axis) {
    int64_t known = 0;
    if (tw_is_integer(extent, &known) && known > 0 && known % span->size == 0 &&
        !span->is_shifted && (span->loops || tw_is_zero(span->origin))) {
        return tw_const(r, tw_with_dtype(tile, TW_I1), true);
    }
    tw_value *left = tw_binary(r, TW_OP_SUB, extent, span->origin);
    left = tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_MIN, left, span->size), 0);
    return tw_binary(r, TW_OP_LT, tw_positions(r, TW_I32, tile, axis),
                     tw_broadcast(r, tw_cast(r, left, TW_I32), tile));
}

tw_value *tw_inside_mask(tw_tiler *t, tw_value *const *extents, const tw_type *tensor,
                         const tw_region *region) {
    tw_type tile = tw_tile_type(tensor, region);
    tw_value *mask = tw_const(t->r, tw_with_dtype(tile, TW_I1), true);
    for (int axis = 0; axis < tile.rank; axis++) {
        mask = tw_binary(t->r, TW_OP_AND, mask,
                         inside_along(t->r, extents[axis], tile, &region->axes[axis], axis));
    }
    return mask;
}

tw_value *tw_masked_tile(tw_tiler *t, const tw_value *old, const tw_region *region, int axis,
                         uint64_t outside) {
    tw_value *tile = tw_tile(t, old, region);
    tw_value *inside =
        inside_along(t->r, tw_facts(t, old)->extents[axis], tile->type, &region->axes[axis], axis);
    return tw_select(t->r, inside, tile, tw_const(t->r, tile->type, outside));
}

static tw_value *reduction_tile(tw_tiler *t, const tw_op *op, const tw_region *region) {
    tw_rewriter *r = t->r;
    const tw_value *x = tw_operand(op, 0);
    int reduced = (int)op->attrs[TW_ATTR_AXIS];
    tw_opcode combiner = (tw_opcode)op->attrs[TW_ATTR_COMBINER];
    uint64_t identity = tw_identity(combiner, x->type.dtype, op->attrs[TW_ATTR_PROPAGATE_NAN]);
    tw_region source;
    TW_INVARIANT(reduced >= 0);
    for (int axis = 0; axis < x->type.rank; axis++) {
        source.axes[axis] = axis == reduced ? (tw_span){.size = tw_reduction_step(op, region)}
                                            : region->axes[axis - (axis > reduced)];
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.attrs[TW_ATTR_TILING] = 0;
    spec.type = tw_tile_type(&spec.type, region);
    tw_values initial = TW_VALUES(tw_const(r, spec.type, identity));
    tw_loop loop = tw_begin_steps(t, tw_index(r, 0), tw_facts(t, x)->extents[reduced],
                                  x->type.shape[reduced], initial, &source.axes[reduced]);
    spec.operands = TW_VALUES(tw_masked_tile(t, x, &source, reduced, identity));
    r->location = op->location;
    tw_value *total = tw_make(r, &spec);
    if (loop.index) {
        total = tw_make(
            r,
            &(tw_op_spec){combiner, TW_VALUES(loop.carried.items[0], total), spec.type,
                          .attrs = {[TW_ATTR_PROPAGATE_NAN] = op->attrs[TW_ATTR_PROPAGATE_NAN]}});
    }
    return tw_end_steps(t, &loop, TW_VALUES(total)).items[0];
}

// The last two axes, with any before them as one.
static tw_value *as_matrices(tw_rewriter *r, tw_value *tile) {
    const int32_t *last = &tile->type.shape[tile->type.rank - 2];
    int32_t count = (int32_t)(tw_elements(&tile->type) / last[0] / last[1]);
    tw_type type = {.rank = 3, .shape = {count, last[0], last[1]}};
    return tw_reshape(r, tile, count == 1 ? tw_without_axis(type, 0) : type);
}

static tw_value *factor_tile(tw_tiler *t, const tw_value *old, tw_region *region, int depth_axis) {
    if (tw_is_plain(t, old)) {
        region->axes[depth_axis].limit = tw_facts(t, old)->extents[depth_axis];
        return tw_tile(t, old, region);
    }
    // Unpacking weights again for each tile of rows costs little, and needs no memory.
    if (depth_axis < old->type.rank - 1 && tw_is_unpacked(t, old)) {
        t->unpacking++;
        tw_value *tile = tw_masked_tile(t, old, region, depth_axis, 0);
        t->unpacking--;
        return tile;
    }
    const tw_value *source = old;
    while (source->op->opcode == TW_OP_EXPAND && tw_operand(source->op, 0)->type.is_tensor &&
           !tw_is_plain(t, tw_operand(source->op, 0))) {
        source = tw_operand(source->op, 0);
    }
    if (would_repeat(t, old, region)) {
        keep(t, source, region);
        return tw_const(t->r, tw_tile_type(&old->type, region), 0);
    }
    return tw_masked_tile(t, old, region, depth_axis, 0);
}

tw_value *tw_product_tile(tw_tiler *t, const tw_op *mma, const tw_region *region, tw_value *start,
                          tw_value *end, uint64_t loops) {
    tw_rewriter *r = t->r;
    tw_type type = tw_tile_type(&tw_result(mma)->type, region);
    int rank = type.rank;
    tw_span depth = {.size = tw_product_step(t, mma, region), .loops = loops};
    tw_values initial = TW_VALUES(as_matrices(r, tw_const(r, type, 0)));
    tw_loop loop =
        tw_begin_steps(t, start, end, loops ? TW_DYNAMIC : tw_operand(mma, 0)->type.shape[rank - 1],
                       initial, &depth);
    tw_value *operands[] = {NULL, NULL, loop.carried.items[0]};
    for (int side = 0; side < 2; side++) {
        tw_region part = *region;
        part.axes[rank - 1 - side] = depth;
        operands[side] =
            as_matrices(r, factor_tile(t, tw_operand(mma, side), &part, rank - 1 - side));
    }
    r->location = mma->location;
    tw_op_spec spec = {TW_OP_MMA,
                       {operands, 3, 0},
                       operands[2]->type,
                       .attrs = {[TW_ATTR_TILING] = mma->attrs[TW_ATTR_TILING]}};
    return tw_reshape(r, tw_end_steps(t, &loop, TW_VALUES(tw_make(r, &spec))).items[0], type);
}

static tw_value *rearranged_tile(tw_tiler *t, const tw_op *op, const tw_region *region) {
    const tw_value *x = tw_operand(op, 0);
    tw_type type = tw_tile_type(&tw_result(op)->type, region);
    if (!x->type.is_tensor) {
        return tw_broadcast(t->r, tw_mapped(t->r, x), type);
    }
    tw_region source;
    for (int axis = 0; axis < x->type.rank; axis++) {
        source.axes[axis] = (tw_span){tw_index(t->r, 0), 1};
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.type = type;
    for (int axis = 0; axis < type.rank; axis++) {
        int from = op->opcode == TW_OP_EXPAND ? axis : tw_source_axis(op, axis);
        if (from >= 0 && (x->type.shape[from] != 1 || tw_result(op)->type.shape[axis] == 1)) {
            source.axes[from] = region->axes[axis];
        }
        // A slice may reach past the end of an axis that a reshape added.
        spec.type.shape[axis] = from < 0 ? 1 : type.shape[axis];
    }
    spec.opcode = op->opcode == TW_OP_EXPAND ? TW_OP_BROADCAST : op->opcode;
    spec.operands = TW_VALUES(tw_tile(t, x, &source));
    return tw_broadcast(t->r, tw_make(t->r, &spec), type);
}

static tw_value *sliced_tile(tw_tiler *t, const tw_op *op, const tw_region *region) {
    tw_region source = *region;
    for (int axis = 0; axis < tw_result(op)->type.rank; axis++) {
        tw_span *span = &source.axes[axis];
        tw_value *start = tw_mapped_operand(t->r, op, 1 + axis);
        span->origin = tw_binary(t->r, TW_OP_ADD, span->origin, start);
        span->limit = span->limit ? tw_binary(t->r, TW_OP_ADD, span->limit, start) : NULL;
        span->is_shifted |= !tw_is_zero(start);
    }
    return tw_tile(t, tw_operand(op, 0), &source);
}

// Only weights gain from being computed where they are wanted, in whole rows of the inner axis.
static tw_value *flattened_tile(tw_tiler *t, const tw_op *op, const tw_region *region) {
    const tw_value *x = tw_operand(op, 0);
    int outer = (int)op->attrs[TW_ATTR_AXIS];
    int32_t inner = x->type.shape[outer + 1];
    if (!t->unpacking || region->axes[outer].is_shifted || region->axes[outer].size % inner) {
        return keep(t, tw_result(op), region);
    }
    tw_region source;
    for (int axis = 0; axis < x->type.rank; axis++) {
        source.axes[axis] = region->axes[axis - (axis > outer)];
    }
    source.axes[outer].origin =
        tw_binary_with(t->r, TW_OP_FLOORDIV, source.axes[outer].origin, inner);
    source.axes[outer].size /= inner;
    source.axes[outer + 1] = (tw_span){tw_index(t->r, 0), inner};
    return tw_reshape(t->r, tw_tile(t, x, &source), tw_tile_type(&tw_result(op)->type, region));
}

// Elementwise ops and gathers.
static tw_value *mapped_tile(tw_tiler *t, const tw_op *op, const tw_region *region) {
    tw_op_spec spec = tw_spec_like(op);
    spec.attrs[TW_ATTR_TILING] = 0;
    spec.type = tw_tile_type(&spec.type, region);
    for (int i = 0; i < op->operands.count; i++) {
        const tw_value *x = tw_operand(op, i);
        tw_value *operand = x->type.is_tensor ? tw_tile(t, x, region) : tw_mapped(t->r, x);
        TW_PUSH(t->r->context, &spec.operands, operand);
    }
    t->r->location = op->location;
    return !tw_is_pure(op->opcode) ? tw_result(tw_emit(t->r, &spec)) : tw_make(t->r, &spec);
}

tw_value *tw_compute_tile(tw_tiler *t, const tw_op *op, const tw_region *region) {
    tw_rewriter *r = t->r;
    tw_type type = tw_tile_type(&tw_result(op)->type, region);
    r->location = op->location;
    switch (op->opcode) {
    case TW_OP_FETCH: {
        tw_op_spec spec = tw_mapped_spec(r, op);
        tw_value **x = spec.operands.items;
        return tw_load_region(t, &(tw_place){x[0], x + 1, x + 1 + type.rank}, region);
    }
    case TW_OP_COUNT_UP:
        return tw_binary(r, TW_OP_ADD, tw_positions(r, type.dtype, type, 0),
                         tw_broadcast(r, tw_cast(r, region->axes[0].origin, type.dtype), type));
    case TW_OP_FLATTEN:
        return flattened_tile(t, op, region);
    case TW_OP_SLICE:
        return sliced_tile(t, op, region);
    case TW_OP_EXPAND:
    case TW_OP_PERMUTE:
    case TW_OP_RESHAPE:
        return rearranged_tile(t, op, region);
    case TW_OP_REDUCE:
        return reduction_tile(t, op, region);
    case TW_OP_MMA: {
        TW_INVARIANT(type.rank >= 2 && type.rank <= TW_MAX_RANK);
        tw_value *depth = tw_facts(t, tw_operand(op, 0))->extents[type.rank - 1];
        tw_value *addend = tw_tile(t, tw_operand(op, 2), region);
        tw_value *product = tw_product_tile(t, op, region, tw_index(r, 0), depth, 0);
        return tw_is_zero(addend) ? product : tw_binary(r, TW_OP_ADD, addend, product);
    }
    default:
        return mapped_tile(t, op, region);
    }
}

// Whether the tile would be cut otherwise than the op's author asked.
static bool defies_author(tw_tiler *t, const tw_op *op, const tw_region *region) {
    const tw_sizes *tiling = tw_tiling_of(op);
    if (!tiling || op->opcode == TW_OP_REDUCE) {
        return false;
    }
    if (op->opcode != TW_OP_MMA) {
        t->nest->tiling = t->nest->tiling ? t->nest->tiling : tiling;
        return memcmp(tiling, t->nest->tiling, sizeof *tiling) != 0;
    }
    int32_t sizes[TW_MAX_RANK];
    tw_choose_tile(t, tw_result(op), NULL, sizes);
    for (int axis = 0; axis < tw_result(op)->type.rank; axis++) {
        if (sizes[axis] != region->axes[axis].size) {
            return true;
        }
    }
    return false;
}

static bool must_be_kept(tw_tiler *t, const tw_value *old, const tw_region *region) {
    const tw_op *op = old->op;
    tw_tensor_facts *facts = tw_facts(t, old);
    if (t->recursion > MAX_RECURSION || t->loop_count > TW_MAX_LOOPS / 2 ||
        defies_author(t, op, region)) {
        return true;
    }
    if (tw_ops[op->opcode].op_class == TW_READS && tw_reads_too_late(t, op, region)) {
        return true;
    }
    if (!tw_has_trait(op->opcode, TW_REDUCES)) {
        return tw_is_elementwise(op->opcode) && tw_repeating_loop(old, t->nest->root);
    }
    bool was_computed = facts->was_computed;
    facts->was_computed = true;
    return was_computed || tw_repeating_loop(old, t->nest->root) || would_repeat(t, old, region);
}

static tw_value *fresh_tile(tw_tiler *t, const tw_value *old, const tw_region *region) {
    const tw_tensor_facts *facts = tw_facts(t, old);
    if (!facts->home) {
        return must_be_kept(t, old, region) ? keep(t, old, region)
                                            : tw_compute_tile(t, old->op, region);
    }
    if (facts->home == t->nest->overwritten && !tw_is_nest_region(t, &old->type, region)) {
        t->lessons->needs_copy[t->nest->root->id] = t->lessons->has_changed = true;
    }
    return tw_load_region(t, &(tw_place){facts->home, NULL, facts->extents}, region);
}

// The loops that are stepped out of stay open, and the tile may open loops of its own.
static tw_value *hoisted_tile(tw_tiler *t, const tw_value *old, const tw_region *region) {
    tw_rewriter *r = t->r;
    int kept = loops_around(t, loops_of(old, region));
    int left = (int)tw_max(t->loop_count - kept, 0);
    int depth = r->depth;
    tw_block **blocks = left ? TW_NEW(r->context, tw_block *, left) : NULL;
    for (int i = 0; i < left; i++) {
        blocks[i] = r->open[t->loop_depths[kept + i]];
    }
    r->depth -= left;
    t->loop_count -= left;
    t->recursion++;
    tw_value *tile = fresh_tile(t, old, region);
    t->recursion--;
    for (int i = 0; i < left; i++) {
        r->open[++r->depth] = blocks[i];
        t->loop_depths[t->loop_count++] = r->depth;
    }
    r->depth = depth;
    return tile;
}

static bool is_same_region(const tw_region *a, const tw_region *b, int rank) {
    for (int axis = 0; axis < rank; axis++) {
        const tw_span *x = &a->axes[axis];
        const tw_span *y = &b->axes[axis];
        if (x->origin != y->origin || x->size != y->size || x->limit != y->limit) {
            return false;
        }
    }
    return true;
}

tw_value *tw_tile(tw_tiler *t, const tw_value *old, const tw_region *region) {
    tw_tensor_facts *facts = tw_facts(t, old);
    for (const known_tile *known = facts->tiles; known && known->nest == t->nest;
         known = known->next) {
        if (is_same_region(&known->region, region, old->type.rank) &&
            tw_is_in_scope(t->r, known->tile)) {
            return known->tile;
        }
    }
    tw_value *tile = hoisted_tile(t, old, region);
    known_tile *added = TW_NEW(t->r->context, known_tile, 1);
    *added = (known_tile){t->nest, *region, tile, facts->tiles};
    facts->tiles = added;
    return tile;
}
