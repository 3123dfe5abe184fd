// Scans and sorts of tensors. A block of the nest takes some whole lines, in steps along them.
#include "ir/element.h"
#include "passes/sorter.h"
#include "passes/tiling/tiling.h"

enum {
    LONGEST_STEP = 1024,
    UNBOUNDED_STEP = 256, // an axis of unknown extent may be short
    // Lines side by side, when they do not run along the last axis.
    SCAN_WIDTH = 64,
    SORT_WIDTH = 16,
};

// Steps of equal size, so that little of the last one is wasted.
static int32_t step_along(int32_t bound) {
    enum { MULTIPLE = 16 };
    if (bound <= LONGEST_STEP) {
        return bound == TW_DYNAMIC ? UNBOUNDED_STEP : bound;
    }
    int32_t steps = (bound - 1) / LONGEST_STEP + 1;
    return (int32_t)tw_round_up((bound - 1) / steps + 1, MULTIPLE);
}

// Gives the region of a block's lines, which lie `width` abreast on the axis `across`, or alone if
// that is -1.
static tw_region begin_lines(tw_tiler *t, const tw_op *root, const tw_op *op, int across,
                             int32_t width) {
    const tw_value *x = tw_operand(op, 0);
    if (tw_fuses_product(t, x)) {
        t->lessons->is_kept[x->id] = t->lessons->has_changed = true;
    }
    tw_type bounds = x->type;
    tw_value *extents[TW_MAX_RANK];
    int32_t sizes[TW_MAX_RANK];
    for (int axis = 0; axis < bounds.rank; axis++) {
        extents[axis] = tw_facts(t, x)->extents[axis];
        sizes[axis] = axis != across                          ? 1
                      : tw_fits_in(bounds.shape[axis], width) ? bounds.shape[axis]
                                                              : width;
    }
    // The op's own axis gets a parallel loop of one block, so that even one line is a GPU's work.
    int along = (int)op->attrs[TW_ATTR_AXIS];
    TW_INVARIANT(along >= 0 && along < bounds.rank);
    extents[along] = tw_index(t->r, 1);
    bounds.shape[along] = TW_DYNAMIC;
    return *tw_begin_nest(t, root, bounds, extents, sizes);
}

// The last axis longer than 1, if it comes after the op's; or -1.
static int later_axis(const tw_op *op) {
    const tw_type *type = &tw_operand(op, 0)->type;
    int axis = type->rank - 1;
    while (axis > op->attrs[TW_ATTR_AXIS] && type->shape[axis] == 1) {
        axis--;
    }
    return axis > op->attrs[TW_ATTR_AXIS] ? axis : -1;
}

// The totals at the end of a scanned tile.
static tw_value *final_slice(tw_rewriter *r, const tw_op *scan, tw_value *tile, tw_type slice) {
    tw_value *operands[1 + TW_MAX_RANK] = {tile};
    for (int axis = 0; axis < slice.rank; axis++) {
        int32_t last = tile->type.shape[axis] - slice.shape[axis];
        operands[1 + axis] = tw_index(r, scan->attrs[TW_ATTR_REVERSE] ? 0 : last);
    }
    return tw_make(r, &(tw_op_spec){TW_OP_EXTRACT, {operands, 1 + slice.rank, 0}, .type = slice});
}

static void scan_tensor(tw_tiler *t, const tw_op *root, const tw_op *op, const tw_place *result) {
    tw_rewriter *r = t->r;
    const tw_value *x = tw_operand(op, 0);
    int axis = (int)op->attrs[TW_ATTR_AXIS];
    int32_t bound = x->type.shape[axis];
    bool is_across = later_axis(op) >= 0;
    int32_t step = is_across ? 1 : step_along(bound);
    // Short lines along the last axis share a tile.
    tw_region region = is_across ? begin_lines(t, root, op, later_axis(op), SCAN_WIDTH)
                                 : begin_lines(t, root, op, axis - 1, LONGEST_STEP / step);
    tw_type slice = tw_tile_type(&x->type, &region);
    tw_op_spec join = {(tw_opcode)op->attrs[TW_ATTR_COMBINER],
                       .attrs = {[TW_ATTR_PROPAGATE_NAN] = op->attrs[TW_ATTR_PROPAGATE_NAN]}};
    uint64_t identity = tw_identity(join.opcode, slice.dtype, op->attrs[TW_ATTR_PROPAGATE_NAN]);
    tw_values initial = TW_VALUES(tw_const(r, slice, identity));
    tw_span *span = &region.axes[axis];
    span->size = step;
    tw_loop loop = tw_begin_steps(t, tw_index(r, 0), result->extents[axis], bound, initial, span);
    if (op->attrs[TW_ATTR_REVERSE] && loop.index) {
        tw_value *steps = tw_binary_with(r, TW_OP_CEILDIV, result->extents[axis], span->size);
        tw_value *last =
            tw_binary_with(r, TW_OP_MUL, tw_binary_with(r, TW_OP_SUB, steps, 1), span->size);
        span->origin = tw_binary(r, TW_OP_SUB, last, loop.index);
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.type = join.type = tw_tile_type(&x->type, &region);
    spec.operands =
        TW_VALUES(op->attrs[TW_ATTR_REVERSE] ? tw_masked_tile(t, x, &region, axis, identity)
                                             : tw_tile(t, x, &region));
    r->location = op->location;
    tw_value *totals = tw_make(r, &spec);
    join.operands = TW_VALUES(tw_broadcast(r, loop.carried.items[0], join.type), totals);
    totals = loop.index ? tw_make(r, &join) : totals;
    tw_store_region(t, result, &region, totals);
    tw_end_steps(t, &loop, TW_VALUES(final_slice(r, op, totals, slice)));
    tw_end_nest(t);
}

static void sort_tensor(tw_tiler *t, const tw_op *root, const tw_op *op, const tw_place *result) {
    tw_rewriter *r = t->r;
    const tw_value *x = tw_operand(op, 0);
    int axis = (int)op->attrs[TW_ATTR_AXIS];
    int across = t->model->gpu_capability ? -1 : later_axis(op);
    tw_region region = begin_lines(t, root, op, across, SORT_WIDTH);
    tw_sorter s = {r,
                   t->model,
                   op,
                   .lines = {tw_index(r, 1), 1},
                   .length = {tw_facts(t, x)->extents[axis], x->type.shape[axis]},
                   .count = {result->extents[axis], tw_result(op)->type.shape[axis]}};
    if (across >= 0) {
        const tw_span *side = &region.axes[across];
        tw_value *left = tw_binary(r, TW_OP_SUB, result->extents[across], side->origin);
        s.lines = (tw_bounded){tw_binary_with(r, TW_OP_MIN, left, side->size), side->size};
    }
    tw_begin_sort(&s);

    tw_region part = region;
    tw_span *span = &part.axes[axis];
    span->size = step_along(s.length.bound);
    tw_loop loop =
        tw_begin_steps(t, tw_index(r, 0), s.length.value, s.length.bound, TW_NO_VALUES, span);
    tw_value *tile = tw_tile(t, x, &part);
    r->location = op->location;
    tw_add_to_sort(&s, tile, span->origin);
    tw_end_steps(t, &loop, TW_NO_VALUES);

    tw_sort_lines(&s);

    part = region;
    span->size = step_along(s.count.bound);
    loop = tw_begin_steps(t, tw_index(r, 0), s.count.value, s.count.bound, TW_NO_VALUES, span);
    tile = tw_sorted_indices(&s, tw_tile_type(&tw_result(op)->type, &part), span->origin);
    tw_store_region(t, result, &part, tile);
    tw_end_steps(t, &loop, TW_NO_VALUES);
    tw_end_nest(t);
}

void tw_write_lines(tw_tiler *t, const tw_op *root, const tw_op *op, const tw_place *result) {
    (op->opcode == TW_OP_SCAN ? scan_tensor : sort_tensor)(t, root, op, result);
}
