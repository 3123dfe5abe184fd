// Transposes tall products with few columns, and the tiles that are computed from them. Vectors
// then run along the long axis, and the short one is rows, which `trim` can leave out one by one
// and a gemm has quick ways for. Decoding kernels are written so, to suit a GPU's matrix unit.
#include "cpu/passes/passes.h"
#include "passes/build.h"

enum { MOST_COLUMNS = 8, LEAST_ROWS = 32, MAX_DEPTH = 6 };

typedef struct {
    bool *is_turned; // by the id of an old value, which is then mapped to its transpose
    bool has_changed;
} orienter;

static void turn(orienter *o, const tw_value *value) {
    o->has_changed |= !o->is_turned[value->id];
    o->is_turned[value->id] = true;
}

static void propagate(tw_op *op, void *state) {
    orienter *o = state;
    if (op->opcode == TW_OP_MMA && !op->attrs[TW_ATTR_TILING]) {
        const tw_type *type = &tw_result(op)->type;
        if (type->rank == 2 && type->shape[0] >= LEAST_ROWS && type->shape[1] <= MOST_COLUMNS) {
            turn(o, tw_result(op));
        }
    }
    const tw_op *owner = op->opcode == TW_OP_YIELD ? op->block->owner : op;
    for (int i = 0; i < op->operands.count; i++) {
        bool passes_on = tw_ops[owner->opcode].op_class == TW_CONTROL;
        int result = passes_on ? tw_result_fed_by(op, i) : tw_is_elementwise(op->opcode) ? 0 : -1;
        if (result >= 0 && o->is_turned[tw_operand(op, i)->id]) {
            turn(o, owner->results.items[result]);
            turn(o, tw_is_loop(owner) ? tw_carried(owner, result) : owner->results.items[result]);
        }
    }
}

static tw_type transposed_type(tw_type type) {
    int32_t rows = type.shape[0];
    type.shape[0] = type.shape[1];
    type.shape[1] = rows;
    return type;
}

// Masks and broadcasts are made afresh, since a permute would put them in memory.
static tw_value *transposed(tw_rewriter *r, tw_value *x, int depth) {
    const tw_op *op = x->op;
    tw_type type = transposed_type(x->type);
    if (tw_defined_by(x, TW_OP_PERMUTE)) {
        return tw_operand(op, 0);
    }
    if (tw_defined_by(x, TW_OP_BROADCAST) && tw_operand(op, 0)->type.rank == 2) {
        return tw_broadcast(r, transposed(r, tw_operand(op, 0), depth), type);
    }
    if (op && tw_is_elementwise(op->opcode) && tw_dtype_in(type.dtype, TW_LOGICAL) &&
        depth < MAX_DEPTH) {
        tw_op_spec spec = tw_spec_like(op);
        spec.type = type;
        for (int i = 0; i < op->operands.count; i++) {
            TW_PUSH(r->context, &spec.operands, transposed(r, tw_operand(op, i), depth + 1));
        }
        return tw_make(r, &spec);
    }
    return tw_make(r, &(tw_op_spec){TW_OP_PERMUTE, TW_VALUES(x), .type = type,
                                    .attrs = {[TW_ATTR_ORDER] = tw_order_with(0, 0, 1)}});
}

// No square tile is turned, so its shape tells.
static tw_value *oriented(tw_rewriter *r, const tw_value *old, bool turned) {
    tw_value *x = tw_mapped(r, old);
    return tw_same_shape(&x->type, &old->type) == turned ? transposed(r, x, 0) : x;
}

static bool takes_turned(const orienter *o, const tw_op *op, int operand) {
    const tw_op *owner = op->opcode == TW_OP_YIELD ? op->block->owner : op;
    if (tw_ops[owner->opcode].op_class == TW_CONTROL) {
        int result = tw_result_fed_by(op, operand);
        return result >= 0 && o->is_turned[owner->results.items[result]->id];
    }
    return op->results.count > 0 &&
           o->is_turned[(op->opcode == TW_OP_REDUCE ? tw_operand(op, 0) : tw_result(op))->id];
}

static void orient(tw_rewriter *r, const tw_op *op) {
    const orienter *o = r->state;
    tw_op_spec spec = tw_spec_like(op);
    for (int i = 0; i < op->operands.count; i++) {
        if (tw_operand_is_live(&r->live, op, i)) {
            TW_PUSH(r->context, &spec.operands,
                    oriented(r, tw_operand(op, i), takes_turned(o, op, i)));
        }
    }
    tw_value **x = spec.operands.items;
    if (op->opcode == TW_OP_REDUCE && takes_turned(o, op, 0)) {
        spec.attrs[TW_ATTR_AXIS] = !spec.attrs[TW_ATTR_AXIS];
    } else if (tw_is_pure(op->opcode) && takes_turned(o, op, 0)) {
        spec.type = transposed_type(spec.type);
    }
    if (op->opcode == TW_OP_MMA && takes_turned(o, op, 0)) {
        tw_value *left = x[0];
        x[0] = x[1];
        x[1] = left;
    }
    tw_clone_as(r, op, spec);
}

tw_function *tw_orient(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    orienter o = {TW_NEW(function->context, bool, function->value_count), true};
    while (o.has_changed) {
        o.has_changed = false;
        tw_walk(function->body, propagate, &o);
    }
    return tw_rewrite(tw_new_rewriter(function, orient, &o));
}
