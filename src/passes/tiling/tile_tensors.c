// Turns ops on whole tensors into parallel loops over tiles. Afterwards there is no tensor.
#include "passes/passes.h"
#include "passes/tiling/tiling.h"

// Fixed, so that a split product gives the same bits on any number of threads.
enum { DEPTH_PARTS = 16 };

static const tw_region *begin_nest_over(tw_tiler *t, const tw_op *root, const tw_value *old) {
    int32_t sizes[TW_MAX_RANK];
    tw_choose_tile(t, old, root->opcode == TW_OP_ASSIGN ? tw_tiling_of(root) : NULL, sizes);
    return tw_begin_nest(t, root, old->type, tw_facts(t, old)->extents, sizes);
}

static void store_and_end(tw_tiler *t, const tw_place *place, tw_value *tile) {
    t->r->location = t->nest->root->location;
    tw_store_region(t, place, &t->nest->region, tile);
    tw_end_nest(t);
}

static tw_value *new_buffer(tw_rewriter *r, const tw_type *tensor, tw_value **extents) {
    tw_op_spec spec = {TW_OP_ALLOC,
                       {extents, tensor->rank, 0},
                       .type = tw_array_type(tensor->dtype, tensor->rank)};
    return tw_result(tw_emit(r, &spec));
}

// Writes the tensor to an array, or to a new one if that is NULL.
static tw_value *write_out(tw_tiler *t, const tw_op *root, const tw_value *old, tw_value *array) {
    tw_value **extents = tw_facts(t, old)->extents;
    array = array ? array : new_buffer(t->r, &old->type, extents);
    const tw_region *region = begin_nest_over(t, root, old);
    t->nest->overwritten = array;
    store_and_end(t, &(tw_place){array, NULL, extents}, tw_tile(t, old, region));
    return array;
}

static tw_region without_first_axis(const tw_region *region) {
    tw_region rest = {0};
    for (int axis = 1; axis < TW_MAX_RANK; axis++) {
        rest.axes[axis - 1] = region->axes[axis];
    }
    return rest;
}

// Each part of the depth is multiplied apart, and the parts are added in order.
static void split_product(tw_tiler *t, const tw_op *mma, const tw_place *result) {
    tw_rewriter *r = t->r;
    const tw_value *c = tw_result(mma);
    tw_type bounds = {.dtype = c->type.dtype, .rank = c->type.rank + 1, .shape = {DEPTH_PARTS}};
    tw_value *extents[TW_MAX_RANK] = {tw_index(r, DEPTH_PARTS)};
    int32_t sizes[TW_MAX_RANK] = {1};
    tw_choose_tile(t, c, NULL, sizes + 1);
    for (int axis = 1; axis < bounds.rank; axis++) {
        bounds.shape[axis] = c->type.shape[axis - 1];
        extents[axis] = result->extents[axis - 1];
    }
    tw_place parts = {new_buffer(r, &bounds, extents), NULL, extents};
    const tw_region *region = tw_begin_nest(t, mma, bounds, extents, sizes);
    tw_region share = without_first_axis(region);
    int64_t step = tw_product_step(t, mma, &share);
    TW_INVARIANT(c->type.rank >= 2 && c->type.rank <= TW_MAX_RANK);
    tw_value *depth = tw_facts(t, tw_operand(mma, 0))->extents[c->type.rank - 1];
    tw_value *length = tw_binary_with(
        r, TW_OP_MUL, tw_binary_with(r, TW_OP_CEILDIV, depth, step * DEPTH_PARTS), step);
    tw_value *start = tw_binary(r, TW_OP_MUL, region->axes[0].origin, length);
    tw_value *end = tw_binary(r, TW_OP_MIN, tw_binary(r, TW_OP_ADD, start, length), depth);
    tw_value *part = tw_product_tile(t, mma, &share, start, end, region->axes[0].loops);
    store_and_end(t, &parts, tw_reshape(r, part, tw_tile_type(&bounds, region)));

    region = begin_nest_over(t, mma, c);
    tw_region all = {{{tw_index(r, 0), DEPTH_PARTS}}};
    for (int axis = 1; axis < bounds.rank; axis++) {
        all.axes[axis] = region->axes[axis - 1];
    }
    tw_value *addend = tw_tile(t, tw_operand(mma, 2), region);
    tw_value *total = tw_reduce(r, tw_load_region(t, &parts, &all), 0, TW_OP_ADD);
    store_and_end(t, result, tw_binary(r, TW_OP_ADD, addend, total));
}

static tw_value *find_extent(tw_tiler *t, const tw_op *op, int axis) {
    if (tw_has_trait(op->opcode, TW_TAKES_EXTENTS)) {
        return tw_mapped_operand(t->r, op, op->operands.count - tw_result(op)->type.rank + axis);
    }
    int32_t bound = tw_result(op)->type.shape[axis];
    if (op->opcode == TW_OP_ARGSORT && axis == op->attrs[TW_ATTR_AXIS] && bound != TW_DYNAMIC) {
        return tw_binary_with(t->r, TW_OP_MIN, tw_facts(t, tw_operand(op, 0))->extents[axis],
                              bound);
    }
    if (op->opcode == TW_OP_FLATTEN && axis == op->attrs[TW_ATTR_AXIS]) {
        const tw_value *x = tw_operand(op, 0);
        return tw_binary_with(t->r, TW_OP_MUL, tw_facts(t, x)->extents[axis],
                              x->type.shape[axis + 1]);
    }
    if (tw_has_trait(op->opcode, TW_REARRANGES)) {
        axis = tw_source_axis(op, axis);
    } else if (op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_FLATTEN) {
        axis += axis >= op->attrs[TW_ATTR_AXIS];
    }
    return axis < 0 ? tw_index(t->r, 1) : tw_facts(t, tw_last_operand(op))->extents[axis];
}

// A flattened tensor is a view of its operand's memory.
static tw_value *flatten_in_memory(tw_tiler *t, const tw_op *op) {
    const tw_value *x = tw_operand(op, 0);
    bool has_own_home = t->lessons->is_kept[x->id];
    tw_value *array = has_own_home ? tw_facts(t, x)->home : write_out(t, op, x, NULL);
    tw_value *strides[TW_MAX_RANK];
    for (int axis = 0; axis < x->type.rank - 1; axis++) {
        strides[axis] = tw_stride(t->r, array, axis + (axis >= op->attrs[TW_ATTR_AXIS]));
    }
    return tw_view_of(t->r, array, tw_index(t->r, 0), x->type.rank - 1,
                      tw_facts(t, tw_result(op))->extents, strides);
}

static void define_tensor(tw_tiler *t, const tw_op *op) {
    const tw_value *old = tw_result(op);
    tw_tensor_facts *facts = tw_facts(t, old);
    for (int axis = 0; axis < old->type.rank; axis++) {
        facts->extents[axis] = find_extent(t, op, axis);
    }
    if (op->opcode == TW_OP_FLATTEN) {
        t->lessons->is_kept[old->id] |= !tw_is_unpacked(t, tw_operand(op, 0));
        facts->home = t->lessons->is_kept[old->id] ? flatten_in_memory(t, op) : NULL;
        return;
    }
    bool splits = op->opcode == TW_OP_MMA && old->type.rank < TW_MAX_RANK && tw_splits_depth(op);
    bool needs_lines = tw_needs_lines(op) && !facts->is_only_assigned;
    if (!splits && !needs_lines && !t->lessons->is_kept[old->id]) {
        return;
    }
    t->lessons->is_kept[old->id] = true;
    tw_place place = {new_buffer(t->r, &old->type, facts->extents), NULL, facts->extents};
    if (splits) {
        split_product(t, op, &place);
    } else if (tw_needs_lines(op)) {
        tw_write_lines(t, op, op, &place);
    } else {
        const tw_region *region = begin_nest_over(t, op, old);
        t->nest->tiling = tw_is_elementwise(op->opcode) ? tw_tiling_of(op) : NULL;
        store_and_end(t, &place, tw_compute_tile(t, op, region));
    }
    facts->home = place.array;
}

static void assign_tensor(tw_tiler *t, const tw_op *op) {
    const tw_value *old = tw_last_operand(op);
    tw_value **x = tw_mapped_spec(t->r, op).operands.items;
    tw_place place = {x[0], x + 1, tw_facts(t, old)->extents};
    if (!tw_facts(t, old)->home && tw_needs_lines(old->op)) {
        tw_write_lines(t, op, old->op, &place);
    } else {
        store_and_end(t, &place, tw_tile(t, old, begin_nest_over(t, op, old)));
    }
}

static void scatter_tensor(tw_tiler *t, const tw_op *op) {
    const tw_value *old = tw_last_operand(op);
    const tw_region *region = begin_nest_over(t, op, old);
    tw_value *operands[3 + TW_MAX_RANK] = {tw_mapped_operand(t->r, op, 0)};
    for (int i = 1; i < op->operands.count; i++) {
        operands[i] = tw_tile(t, tw_operand(op, i), region);
    }
    TW_INVARIANT(op->operands.count >= 3 && op->operands.count <= TW_COUNT(operands));
    tw_value **mask = &operands[op->operands.count - 2];
    *mask = tw_binary(t->r, TW_OP_AND, *mask,
                      tw_inside_mask(t, tw_facts(t, old)->extents, &old->type, region));
    tw_emit(t->r, &(tw_op_spec){TW_OP_SCATTER, .operands = {operands, op->operands.count, 0}});
    tw_end_nest(t);
}

static void settle(tw_tiler *t, const tw_value *old, tw_value *home) {
    tw_tensor_facts *facts = tw_facts(t, old);
    facts->home = home;
    for (int axis = 0; axis < old->type.rank; axis++) {
        facts->extents[axis] = tw_dim(t->r, home, axis);
    }
}

static void require_same_extents(tw_tiler *t, const tw_value *carried, const tw_value *next) {
    static const char message[] = "a tensor that is carried round a loop must keep its valid shape";
    for (int axis = 0; axis < next->type.rank; axis++) {
        tw_value *before = tw_facts(t, carried)->extents[axis];
        tw_value *after = tw_facts(t, next)->extents[axis];
        if (before != after) {
            tw_emit(t->r,
                    &(tw_op_spec){TW_OP_ASSERT, TW_VALUES(tw_binary(t->r, TW_OP_EQ, before, after)),
                                  .attrs = {[TW_ATTR_TEXT] = (intptr_t)message}});
        }
    }
}

static bool carries_tensor(const tw_tiler *t, const tw_op *op, int index) {
    return op->results.items[index]->type.is_tensor && tw_result_is_live(&t->r->live, op, index);
}

static void update_carried(tw_tiler *t, const tw_op *loop) {
    const tw_op *yield = loop->regions[0]->last;
    int count = 0;
    for (int i = 0; i < loop->results.count; i++) {
        count += carries_tensor(t, loop, i);
    }
    bool is_direct = count == 1 && !t->lessons->needs_copy[yield->id];
    tw_value **waiting = TW_NEW(t->r->context, tw_value *, loop->results.count);
    for (int i = 0; i < loop->results.count; i++) {
        if (carries_tensor(t, loop, i)) {
            const tw_value *next = tw_yielded(loop, 0, i);
            require_same_extents(t, tw_carried(loop, i), next);
            waiting[i] = write_out(t, yield, next,
                                   is_direct ? tw_facts(t, tw_carried(loop, i))->home : NULL);
        }
    }
    for (int i = 0; i < loop->results.count && !is_direct; i++) {
        if (waiting[i]) {
            tw_tensor_facts *facts = tw_facts(t, tw_carried(loop, i));
            const tw_region *region = begin_nest_over(t, yield, tw_carried(loop, i));
            store_and_end(t, &(tw_place){facts->home, NULL, facts->extents},
                          tw_load_region(t, &(tw_place){waiting[i], NULL, facts->extents}, region));
        }
    }
}

// A loop keeps each tensor in one array. A branch gives an array in place of each.
static tw_values passed_on(tw_tiler *t, const tw_op *control, const tw_op *op) {
    tw_values values = {0};
    for (int i = 0; i < op->operands.count; i++) {
        const tw_value *x = tw_operand(op, i);
        if (tw_operand_is_live(&t->r->live, op, i) && !(x->type.is_tensor && tw_is_loop(control))) {
            tw_value *value = x->type.is_tensor ? write_out(t, op, x, NULL) : tw_mapped(t->r, x);
            TW_PUSH(t->r->context, &values, value);
        }
    }
    return values;
}

static tw_block *tile_region(tw_tiler *t, const tw_op *op, const tw_block *old) {
    tw_rewriter *r = t->r;
    tw_block *block = tw_open_region(r, op);
    for (int i = 0; tw_is_loop(op) && i < op->results.count; i++) {
        if (tw_result_is_live(&r->live, op, i) && !carries_tensor(t, op, i)) {
            tw_map(r, tw_carried(op, i), tw_add_argument(r->to, block, tw_carried(op, i)->type));
        }
    }
    tw_rewrite_ops(r, old);
    if (tw_is_loop(op)) {
        update_carried(t, op);
    }
    tw_close_block(r, passed_on(t, op, old->last));
    return block;
}

static void tile_control(tw_tiler *t, const tw_op *op) {
    for (int i = 0; tw_is_loop(op) && i < op->results.count; i++) {
        if (carries_tensor(t, op, i)) {
            tw_value *home = write_out(t, op, tw_initial(op, i), NULL);
            settle(t, tw_carried(op, i), home);
            settle(t, op->results.items[i], home);
        }
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.operands = passed_on(t, op, op);
    for (int i = 0; i < op->region_count; i++) {
        spec.regions[i] = tile_region(t, op, op->regions[i]);
    }
    t->r->location = op->location;
    tw_value **next = tw_emit(t->r, &spec)->results.items;
    for (int i = 0; i < op->results.count; i++) {
        if (carries_tensor(t, op, i) && !tw_is_loop(op)) {
            settle(t, op->results.items[i], *next++);
        } else if (tw_result_is_live(&t->r->live, op, i) && !carries_tensor(t, op, i)) {
            tw_map(t->r, op->results.items[i], *next++);
        }
    }
}

static void tile_op(tw_rewriter *r, const tw_op *op) {
    tw_tiler *t = r->state;
    if (!tw_involves_tensors(op)) {
        tw_clone(r, op);
    } else if (op->region_count > 0) {
        tile_control(t, op);
    } else if (op->opcode == TW_OP_DIM) {
        tw_map(r, tw_result(op), tw_facts(t, tw_operand(op, 0))->extents[op->attrs[TW_ATTR_AXIS]]);
    } else if (op->opcode == TW_OP_SCATTER) {
        scatter_tensor(t, op);
    } else if (op->opcode == TW_OP_ASSIGN) {
        assign_tensor(t, op);
    } else if (tw_result(op)->type.is_tensor) {
        define_tensor(t, op);
    } else {
        tw_value *tile = tw_tile(t, tw_operand(op, 0), begin_nest_over(t, op, tw_operand(op, 0)));
        tw_map(r, tw_result(op), tw_reshape(r, tile, tw_result(op)->type));
    }
}

static void note_tensors(tw_op *op, void *found) {
    *(bool *)found |= tw_involves_tensors(op);
}

bool tw_has_tensors(const tw_function *function) {
    bool found = false;
    tw_walk(function->body, note_tensors, &found);
    return found;
}

static void note_write(tw_tiler *t, const tw_op *op) {
    if (tw_ops[op->opcode].op_class == TW_WRITES) {
        TW_PUSH(t->r->context, &t->writes, op);
    }
    if (op->opcode == TW_OP_ASSIGN) {
        const tw_value *x = tw_last_operand(op);
        tw_facts(t, x)->is_only_assigned = t->r->live.uses[x->id] == 1 && x->block == op->block;
    }
}

tw_function *tw_tile_tensors(const tw_function *function, const tw_machine_model *model) {
    tw_context *context = function->context;
    tw_lessons lessons = {TW_NEW(context, bool, function->value_count),
                          TW_NEW(context, bool, function->op_count),
                          TW_NEW(context, int, function->op_count)};
    for (;;) {
        tw_tiler t = {.model = model, .lessons = &lessons};
        t.r = tw_new_rewriter(function, tile_op, &t);
        t.timeline = tw_new_timeline(function, &t.r->live);
        for (int i = 0; i < t.timeline.ops.count; i++) {
            note_write(&t, t.timeline.ops.items[i]);
        }
        lessons.has_changed = false;
        tw_function *tiled = tw_rewrite(t.r);
        if (!lessons.has_changed) {
            return tiled;
        }
    }
}
