// Opens and closes the loops over a tensor's tiles.
#include "passes/tiling/tiling.h"

static void open_parallel(tw_tiler *t, tw_value *const *extents, int axis_count) {
    tw_rewriter *r = t->r;
    tw_nest_plan *nest = t->nest;
    for (int axis = 0; axis < axis_count; axis++) {
        int32_t size = nest->region.axes[axis].size;
        if (!tw_fits_in(nest->bounds.shape[axis], size)) {
            nest->axis_of_loop[nest->parallel_count++] = axis;
            TW_PUSH(r->context, &nest->parallel.operands,
                    tw_binary_with(r, TW_OP_CEILDIV, extents[axis], size));
        }
    }
    if (nest->parallel_count == 0) {
        return;
    }
    tw_block *body = nest->parallel.regions[0] = tw_open_block(r);
    r->is_parallel[r->depth] = true;
    for (; t->loop_count < nest->parallel_count; t->loop_count++) {
        tw_span *span = &nest->region.axes[nest->axis_of_loop[t->loop_count]];
        span->origin = tw_binary_with(
            r, TW_OP_MUL, tw_add_argument(r->to, body, tw_scalar_type(TW_I64)), span->size);
        span->loops = UINT64_C(1) << t->loop_count;
    }
}

const tw_region *tw_begin_nest(tw_tiler *t, const tw_op *root, tw_type bounds,
                               tw_value *const *extents, const int32_t *sizes) {
    tw_rewriter *r = t->r;
    tw_nest_plan *nest = t->nest = TW_NEW(r->context, tw_nest_plan, 1);
    *nest = (tw_nest_plan){.root = root, .bounds = bounds, .parallel = {TW_OP_PARALLEL}};
    t->loop_count = 0;
    r->location = root->location;
    for (int axis = 0; axis < bounds.rank; axis++) {
        nest->region.axes[axis] = (tw_span){tw_index(r, 0), sizes[axis]};
    }
    // Two of a scatter's tiles may write one element.
    int first_serial = root->opcode == TW_OP_SCATTER
                           ? 0
                           : (int)tw_max(bounds.rank - t->lessons->serial_axes[root->id], 0);
    open_parallel(t, extents, first_serial);
    for (int axis = first_serial; axis < bounds.rank; axis++) {
        if (!tw_fits_in(bounds.shape[axis], sizes[axis])) {
            tw_loop *loop = &nest->serial[nest->serial_count++];
            *loop = tw_begin_range(r, tw_index(r, 0), extents[axis], sizes[axis], TW_NO_VALUES);
            nest->region.axes[axis] =
                (tw_span){loop->index, sizes[axis], UINT64_C(1) << t->loop_count};
            t->loop_depths[t->loop_count++] = r->depth;
        }
    }
    return &nest->region;
}

void tw_end_nest(tw_tiler *t) {
    tw_nest_plan *nest = t->nest;
    t->r->location = nest->root->location;
    while (nest->serial_count > 0) {
        tw_end_loop(t->r, &nest->serial[--nest->serial_count], TW_NO_VALUES);
    }
    if (nest->parallel_count > 0) {
        tw_close_block(t->r, TW_NO_VALUES);
        tw_emit(t->r, &nest->parallel);
    }
}

tw_loop tw_begin_steps(tw_tiler *t, tw_value *start, tw_value *end, int32_t bound,
                       tw_values initial, tw_span *span) {
    span->origin = start;
    if (tw_fits_in(bound, span->size)) {
        return (tw_loop){.carried = initial};
    }
    if (t->loop_count == TW_MAX_LOOPS - 1) {
        tw_fail(t->r->context, TW_ERROR_LIMIT, t->r->location, "reductions nest too deeply");
    }
    tw_loop loop = tw_begin_range(t->r, start, end, span->size, initial);
    span->origin = loop.index;
    span->loops |= UINT64_C(1) << t->loop_count;
    t->loop_depths[t->loop_count++] = t->r->depth;
    return loop;
}

tw_values tw_end_steps(tw_tiler *t, tw_loop *loop, tw_values next) {
    t->loop_count -= loop->index != NULL;
    return tw_end_loop(t->r, loop, next);
}
