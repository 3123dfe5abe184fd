#include "cpu/passes/demand.h"

#include "analysis/alias.h"
#include "analysis/timeline.h"
#include "cpu/passes/nest.h"

// A shorter axis gains less from a limit than its loops lose by having no fixed length.
enum { LEAST_ROWS = 8, LEAST_VECTORS = 16, MAX_VISITS = 200 };

typedef struct {
    tw_demands *all;
    int lanes;
    bool has_changed;
    bool *has_separate_rows; // by the id of an alloc that a `dim [needed]` asks about
} finder;

static tw_demand *demands_of(tw_demands *all, const tw_value *value) {
    return tw_table_at(all->context, &all->values, value->id, sizeof(tw_demand) * TW_MAX_RANK);
}

static bool encloses(const tw_block *outer, const tw_block *block) {
    while (block != outer && block->owner) {
        block = block->owner->block;
    }
    return block == outer;
}

static void add_demand(finder *f, const tw_value *value, int axis, tw_demand demand) {
    // An alloc carries data from one iteration to the next, in which a limit may be another.
    for (int i = 0; value->type.is_array && i < TW_MAX_LIMITS; i++) {
        demand |=
            demand >> i & 1 && !encloses(f->all->limits[i].block, value->block) ? TW_WHOLE_AXIS : 0;
    }
    tw_demand *known = &demands_of(f->all, value)[axis];
    f->has_changed |= (demand & ~*known) != 0;
    *known |= demand;
}

static void need_whole(finder *f, const tw_value *value) {
    value = value->type.is_array ? tw_root_array(value) : value;
    for (int axis = 0; axis < value->type.rank && value->op; axis++) {
        add_demand(f, value, axis, TW_WHOLE_AXIS);
    }
}

static int64_t dense_stride(const tw_type *type, int axis) {
    int64_t stride = tw_bytes(type->dtype);
    while (++axis < type->rank) {
        stride *= type->shape[axis];
    }
    return stride;
}

// The axis of a static alloc that this one of a view is, whole; or -1.
static int match_axis(const tw_op *view, int axis) {
    const tw_type *type = &tw_operand(view, 0)->type;
    int64_t extent = 0;
    int64_t stride = 0;
    bool is_known = tw_is_integer(tw_operand(view, 2 + axis), &extent) &&
                    tw_is_integer(tw_operand(view, 2 + tw_result(view)->type.rank + axis), &stride);
    for (int own = 0; is_known && own < type->rank; own++) {
        if (type->shape[own] == extent && dense_stride(type, own) == stride) {
            return own;
        }
    }
    return -1;
}

// The axis of the array's alloc that this one is, or -1. A view may only permute an alloc's axes.
static int alloc_axis(const tw_value *array, int axis) {
    const tw_value *root = tw_root_array(array);
    if (!tw_defined_by(root, TW_OP_ALLOC) || root->op->operands.count > 0) {
        return -1;
    }
    if (array == root) {
        return axis;
    }
    unsigned seen = 0;
    bool permutes = tw_is_zero(tw_operand(array->op, 1)) && array->type.dtype == root->type.dtype;
    for (int i = 0; permutes && i < array->type.rank; i++) {
        int own = match_axis(array->op, i);
        permutes = own >= 0 && (root->type.shape[own] == 1 || !(seen >> own & 1));
        seen |= permutes ? 1U << own : 0;
    }
    return permutes ? match_axis(array->op, axis) : -1;
}

tw_demand tw_demand_on(tw_demands *demands, const tw_value *array, int axis,
                       const tw_value *origin) {
    int own = !origin || tw_is_zero(origin) ? alloc_axis(array, axis) : -1;
    return own < 0 ? TW_WHOLE_AXIS : demands_of(demands, tw_root_array(array))[own];
}

static void need_in_array(finder *f, const tw_value *array, int axis, const tw_value *origin,
                          tw_demand demand) {
    int own = alloc_axis(array, axis);
    if (own < 0) {
        need_whole(f, array);
    } else {
        add_demand(f, tw_root_array(array), own, tw_is_zero(origin) ? demand : TW_WHOLE_AXIS);
    }
}

// Deepens `block` to the innermost whose arguments or memory the value depends on.
static void find_block(const tw_value *value, const tw_block **block, int *visits) {
    const tw_op *op = value->op;
    if (!op || !tw_is_pure(op->opcode) || (*visits)++ > MAX_VISITS) {
        *block = encloses(value->block, *block) ? *block : value->block;
        return;
    }
    for (int i = 0; i < op->operands.count; i++) {
        find_block(tw_operand(op, i), block, visits);
    }
}

static bool is_same_limit(const tw_limit *a, const tw_limit *b) {
    bool is_same =
        a->axis == b->axis && a->rows == b->rows && a->indexed == b->indexed &&
        tw_operand(a->write, 0) == tw_operand(b->write, 0) &&
        tw_same_shape(&tw_last_operand(a->write)->type, &tw_last_operand(b->write)->type);
    return is_same &&
           (a->rows || tw_operand(a->write, 1 + a->axis) == tw_operand(b->write, 1 + b->axis));
}

static tw_demand demand_of_limit(finder *f, tw_limit limit) {
    tw_demands *all = f->all;
    int i = 0;
    while (i < all->limit_count && !is_same_limit(&all->limits[i], &limit)) {
        i++;
    }
    if (i == all->limit_count && i < TW_MAX_LIMITS) {
        for (limit.block = limit.write->block; limit.block->owner;) {
            limit.block = limit.block->owner->block;
        }
        find_block(tw_operand(limit.write, 0), &limit.block, &(int){0});
        find_block(limit.rows ? limit.rows : tw_operand(limit.write, 1 + limit.axis), &limit.block,
                   &(int){0});
        all->limits[all->limit_count++] = limit;
    }
    return UINT64_C(1) << i;
}

// The tile, or for a mask one of its conjuncts, before it was spread over the other axes; or NULL.
static const tw_value *along_alone(const tw_value *tile, int axis, int depth) {
    const tw_op *op = depth < TW_MAX_RANK ? tile->op : NULL;
    if (axis < 0 || tw_defined_by(tile, TW_OP_CONST)) {
        return NULL;
    }
    if (tw_elements(&tile->type) == tile->type.shape[axis]) {
        return tile;
    }
    if (op && tw_only_rearranges(op)) {
        return along_alone(tw_operand(op, 0), tw_operand_axis(op, axis), depth + 1);
    }
    const tw_value *found = NULL;
    for (int i = 0; op && op->opcode == TW_OP_AND && tile->type.dtype == TW_I1 && !found && i < 2;
         i++) {
        found = along_alone(tw_operand(op, i), axis, depth + 1);
    }
    return found;
}

static tw_demand demand_of_write(finder *f, const tw_op *write, int axis) {
    const tw_type *tile = &tw_last_operand(write)->type;
    const tw_value *array = tw_operand(write, 0);
    if (write->opcode == TW_OP_STORE && tw_defined_by(tw_root_array(array), TW_OP_ALLOC)) {
        return tw_demand_on(f->all, array, axis, tw_operand(write, 1 + axis));
    }
    bool is_row = tw_elements(tile) == tile->shape[axis];
    if (tile->shape[axis] <
        (axis == tw_inner_axis(tile) && !is_row ? LEAST_VECTORS * f->lanes : LEAST_ROWS)) {
        return TW_WHOLE_AXIS;
    }
    if (write->opcode == TW_OP_STORE) {
        return demand_of_limit(f, (tw_limit){write, axis});
    }
    // Finding the last row that is written takes a pass over the rows, which must be worth it.
    for (int i = array->type.rank; i >= 0 && axis != tw_inner_axis(tile); i--) {
        const tw_value *rows = along_alone(tw_unwidened(tw_operand(write, 1 + i)), axis, 0);
        if (rows) {
            return demand_of_limit(f, (tw_limit){write, axis, rows, i});
        }
    }
    return TW_WHOLE_AXIS;
}

static void follow_gemm(finder *f, const tw_op *gemm) {
    for (int side = 0; side < 2; side++) {
        const tw_value *operand = tw_operand(gemm, TW_GEMM_A + side);
        const tw_value *origin = tw_operand(gemm, side ? TW_GEMM_B_COLUMN : TW_GEMM_A_ROW);
        need_in_array(f, operand, side, origin,
                      tw_demand_on(f->all, tw_operand(gemm, TW_GEMM_C), side, NULL));
        need_in_array(f, operand, !side, origin, TW_WHOLE_AXIS);
    }
    if (alloc_axis(tw_operand(gemm, TW_GEMM_C), 0) < 0) {
        need_whole(f, tw_operand(gemm, TW_GEMM_C));
    }
}

// The axis of the op's result whose elements need those along this axis of an operand, or -1.
static int result_axis(const tw_op *op, int axis) {
    const tw_type *type = &tw_result(op)->type;
    if (op->opcode == TW_OP_REDUCE) {
        return axis == op->attrs[TW_ATTR_AXIS] ? -1 : axis - (axis > op->attrs[TW_ATTR_AXIS]);
    }
    if (op->opcode == TW_OP_SCAN) {
        return axis == op->attrs[TW_ATTR_AXIS] && op->attrs[TW_ATTR_REVERSE] ? -1 : axis;
    }
    for (int own = 0; tw_only_rearranges(op) && own < type->rank; own++) {
        if (tw_operand_axis(op, own) == axis) {
            return own;
        }
    }
    return tw_is_elementwise(op->opcode) || op->opcode == TW_OP_GATHER ? axis : -1;
}

static void follow_operand(finder *f, const tw_op *op, int operand) {
    const tw_value *x = tw_operand(op, operand);
    bool is_write = op->opcode == TW_OP_STORE || op->opcode == TW_OP_SCATTER;
    bool keeps_to_rows =
        f->has_separate_rows[tw_root_array(x)->id] &&
        (op->opcode == TW_OP_DIM || op->opcode == TW_OP_READ || op->opcode == TW_OP_WRITE);
    if (op->opcode == TW_OP_VIEW || (op->opcode == TW_OP_STORE && operand == 0) || keeps_to_rows) {
        return;
    }
    for (int axis = 0; axis < x->type.rank; axis++) {
        if (op->opcode == TW_OP_LOAD) {
            need_in_array(f, x, axis, tw_operand(op, 1 + axis),
                          demands_of(f->all, tw_result(op))[axis]);
        } else if (is_write && operand == op->operands.count - 1) {
            add_demand(f, x, axis, demand_of_write(f, op, axis));
        } else if (!x->type.is_array && op->results.count == 1 && result_axis(op, axis) >= 0) {
            add_demand(f, x, axis, demands_of(f->all, tw_result(op))[result_axis(op, axis)]);
        } else if (x->type.is_array) {
            need_whole(f, x);
        } else {
            add_demand(f, x, axis, TW_WHOLE_AXIS);
        }
    }
}

tw_demands *tw_find_demands(const tw_function *function, const tw_liveness *live, int lanes) {
    finder f = {TW_NEW(function->context, tw_demands, 1), lanes, true,
                TW_NEW(function->context, bool, function->value_count)};
    f.all->context = function->context;
    tw_op_list ops = tw_new_timeline(function, live).ops;
    for (int i = 0; i < ops.count; i++) {
        if (ops.items[i]->attrs[TW_ATTR_NEEDED]) {
            f.has_separate_rows[tw_operand(ops.items[i], 0)->id] = true;
        }
    }
    while (f.has_changed) {
        f.has_changed = false;
        for (int i = ops.count - 1; i >= 0; i--) {
            const tw_op *op = ops.items[i];
            if (op->opcode == TW_OP_GEMM) {
                follow_gemm(&f, op);
            }
            for (int k = 0; op->opcode != TW_OP_GEMM && k < op->operands.count; k++) {
                follow_operand(&f, op, k);
            }
        }
    }
    return f.all;
}
