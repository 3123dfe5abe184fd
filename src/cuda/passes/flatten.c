// Leaves no parallel loop inside another, nor inside an op that carries tiles. A nest with nothing
// between its loops becomes one loop; otherwise the inner ones, or the outer one, become serial.
//
// Afterwards a dynamic alloc inside such an op takes its size from outside, so that the host can
// set its memory aside for every block.
#include "cuda/passes/passes.h"
#include "passes/build.h"

enum {
    FEW_BLOCKS = 32, // too few to fill a GPU, if each has parallel work of its own
    MAX_BOUND_DEPTH = 8,
};

typedef struct {
    const tw_op *root; // the op that will be one kernel
    int root_depth;    // of the block that holds it
    bool *is_merged;   // by op id: its indices are the root's
} flattener;

// A value from outside the root that is never less, or NULL. Call it at the root's depth.
static tw_value *bound(tw_rewriter *r, const tw_op *root, const tw_value *old, int depth) {
    tw_value *same = tw_recompute(r, old, root, NULL, NULL);
    const tw_op *op = old->op;
    if (same || !op || depth == MAX_BOUND_DEPTH) {
        return same;
    }
    if (op->opcode == TW_OP_CAST && tw_operand(op, 0)->type.dtype == TW_I32 &&
        old->type.dtype == TW_I64) {
        tw_value *narrow = bound(r, root, tw_operand(op, 0), depth + 1);
        return narrow ? tw_cast(r, narrow, TW_I64) : NULL;
    }
    for (int side = 0; op->opcode == TW_OP_MUL && side < 2; side++) {
        int64_t factor = 0;
        if (tw_is_integer(tw_operand(op, side), &factor) && factor >= 0 &&
            old->type.dtype == TW_I64) {
            tw_value *other = bound(r, root, tw_operand(op, !side), depth + 1);
            return other ? tw_binary_with(r, TW_OP_MUL, other, factor) : NULL;
        }
    }
    if (op->opcode != TW_OP_MIN && op->opcode != TW_OP_MAX && op->opcode != TW_OP_SELECT) {
        return NULL;
    }
    tw_value *a = bound(r, root, tw_operand(op, op->operands.count - 2), depth + 1);
    tw_value *b = bound(r, root, tw_last_operand(op), depth + 1);
    if (a && b) {
        return tw_binary(r, op->opcode == TW_OP_MIN ? TW_OP_MIN : TW_OP_MAX, a, b);
    }
    return op->opcode != TW_OP_MIN ? NULL : a ? a : b;
}

// Adds a bound for each operand, or gives false.
static bool add_bounds(tw_rewriter *r, const tw_op *root, const tw_op *op, tw_values *bounds) {
    for (int i = 0; i < op->operands.count; i++) {
        tw_value *most = bound(r, root, tw_operand(op, i), 0);
        if (!most) {
            return false;
        }
        TW_PUSH(r->context, bounds, most);
    }
    return true;
}

static void bound_alloc(tw_rewriter *r, const tw_op *op) {
    const flattener *f = r->state;
    tw_op_spec spec = tw_spec_like(op);
    int depth = r->depth;
    r->depth = f->root_depth;
    if (!add_bounds(r, f->root, op, &spec.operands)) {
        tw_fail(r->context, TW_ERROR_LIMIT, op->location,
                "on a GPU, a temporary array in a loop that carries tiles needs a size that is "
                "bounded outside the loop");
    }
    r->depth = depth;
    tw_value **dims = tw_mapped_spec(r, op).operands.items;
    tw_value *strides[TW_MAX_RANK];
    tw_value *stride = tw_index(r, tw_bytes(spec.type.dtype));
    for (int axis = spec.type.rank - 1; axis >= 0; axis--) {
        // A product that wraps could pass its bound.
        dims[axis] = tw_binary(r, TW_OP_MIN, dims[axis], spec.operands.items[axis]);
        strides[axis] = stride;
        stride = tw_binary(r, TW_OP_MUL, stride, dims[axis]);
    }
    tw_value *memory = tw_result(tw_emit(r, &spec));
    tw_map(r, tw_result(op), tw_view_of(r, memory, tw_index(r, 0), spec.type.rank, dims, strides));
}

static bool has_bounded_allocs(tw_rewriter *r, const tw_op *root, const tw_op *op) {
    for (int i = 0; i < op->region_count; i++) {
        TW_FOR_EACH_OP (inner, op->regions[i]) {
            if (r->live.ops[inner->id] && !has_bounded_allocs(r, root, inner)) {
                return false;
            }
        }
    }
    return !tw_is_dynamic_alloc(op) || add_bounds(r, root, op, &(tw_values){0});
}

// The parallel loop that, with scalar work, is the whole of this one's body; or NULL.
static const tw_op *only_inner_loop(const tw_rewriter *r, const tw_op *outer) {
    const tw_op *found = NULL;
    TW_FOR_EACH_OP (op, outer->regions[0]) {
        if (r->live.ops[op->id] && op->opcode != TW_OP_YIELD && !tw_is_scalar_work(op)) {
            if (found || !tw_is_parallel(op)) {
                return NULL;
            }
            found = op;
        }
    }
    return found;
}

static bool has_inner_loop(const tw_op *outer) {
    TW_FOR_EACH_OP (op, outer->regions[0]) {
        if (tw_contains(op, tw_is_parallel)) {
            return true;
        }
    }
    return false;
}

static bool has_few_blocks(tw_values extents) {
    int64_t blocks = 1;
    for (int i = 0; i < extents.count; i++) {
        int64_t extent = 0;
        if (!tw_is_integer(extents.items[i], &extent)) {
            return false;
        }
        blocks = tw_min(blocks * tw_min(tw_max(extent, 0), FEW_BLOCKS), FEW_BLOCKS);
    }
    return blocks < FEW_BLOCKS;
}

static void make_serial(tw_rewriter *r, const tw_op *op) {
    tw_loop *loops = TW_NEW(r->context, tw_loop, op->operands.count);
    for (int axis = 0; axis < op->operands.count; axis++) {
        loops[axis] =
            tw_begin_range(r, tw_index(r, 0), tw_mapped_operand(r, op, axis), 1, TW_NO_VALUES);
        tw_map(r, op->regions[0]->arguments.items[axis], loops[axis].index);
    }
    tw_rewrite_ops(r, op->regions[0]);
    r->location = op->location;
    for (int axis = op->operands.count - 1; axis >= 0; axis--) {
        tw_end_loop(r, &loops[axis], TW_NO_VALUES);
    }
}

// The merged loop may run past this one's extents.
static void guard_merged(tw_rewriter *r, const tw_op *op) {
    tw_value *is_inside = tw_truth(r, true);
    for (int axis = 0; axis < op->operands.count; axis++) {
        tw_value *index = tw_mapped(r, op->regions[0]->arguments.items[axis]);
        is_inside = tw_binary(r, TW_OP_AND, is_inside,
                              tw_binary(r, TW_OP_LT, index, tw_mapped_operand(r, op, axis)));
    }
    tw_op_spec spec = {TW_OP_IF, TW_VALUES(is_inside)};
    for (int i = 0; i < 2; i++) {
        spec.regions[i] = tw_open_block(r);
        if (i == 0) {
            tw_rewrite_ops(r, op->regions[0]);
        }
        tw_close_block(r, TW_NO_VALUES);
    }
    r->location = op->location;
    tw_emit(r, &spec);
}

static void flatten_outermost(tw_rewriter *r, const tw_op *op) {
    flattener *f = r->state;
    tw_op_spec spec = tw_mapped_spec(r, op);
    tw_op_list nest = {0};
    TW_PUSH(r->context, &nest, op);
    for (const tw_op *inner = only_inner_loop(r, op); inner; inner = only_inner_loop(r, inner)) {
        int rank = spec.operands.count;
        if (rank + inner->operands.count > TW_MAX_RANK ||
            !add_bounds(r, op, inner, &spec.operands)) {
            spec.operands.count = rank;
            break;
        }
        TW_PUSH(r->context, &nest, inner);
    }
    if (!has_bounded_allocs(r, op, op) ||
        (has_inner_loop(nest.items[nest.count - 1]) && has_few_blocks(spec.operands))) {
        make_serial(r, op);
        return;
    }
    f->root = op;
    f->root_depth = r->depth;
    spec.regions[0] = tw_open_region(r, op);
    for (int i = 1; i < nest.count; i++) {
        const tw_values *indices = &nest.items[i]->regions[0]->arguments;
        f->is_merged[nest.items[i]->id] = true;
        for (int axis = 0; axis < indices->count; axis++) {
            tw_map(r, indices->items[axis],
                   tw_add_argument(r->to, spec.regions[0], indices->items[axis]->type));
        }
    }
    tw_rewrite_ops(r, op->regions[0]);
    tw_close_block(r, TW_NO_VALUES);
    r->location = op->location;
    tw_emit(r, &spec);
    f->root = NULL;
}

static void flatten(tw_rewriter *r, const tw_op *op) {
    flattener *f = r->state;
    if (tw_is_parallel(op)) {
        (f->is_merged[op->id] ? guard_merged : f->root ? make_serial : flatten_outermost)(r, op);
    } else if (f->root && tw_is_dynamic_alloc(op)) {
        bound_alloc(r, op);
    } else if (!f->root && tw_carries_tiles(&r->live, op)) {
        f->root = op;
        f->root_depth = r->depth;
        tw_clone(r, op);
        f->root = NULL;
    } else {
        tw_clone(r, op);
    }
}

tw_function *tw_flatten(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    flattener f = {.is_merged = TW_NEW(function->context, bool, function->op_count)};
    return tw_rewrite(tw_new_rewriter(function, flatten, &f));
}
