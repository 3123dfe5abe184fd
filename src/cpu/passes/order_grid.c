// Makes the blocks that a thread takes in a row differ along the axis that suits the caches: the
// one that keeps a product's right-hand factor, which is packed; or else one that adds to the same
// sums; or else the one that moves along contiguous memory. Blocks that may wait for each other
// keep the order that their author counts on.
#include "analysis/waits.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"

enum { SHARED_PANEL = 1000, SHARED_SUM = 100 };

typedef struct {
    tw_waits waits;
    unsigned *axes; // room for each survey
} ordering;

typedef struct {
    const tw_op *grid;
    unsigned *axes; // by value id
    int scores[TW_MAX_RANK];
} survey;

// Those of the grid that the operand depends on. An outer grid's do not count.
static unsigned axes_of(const survey *s, const tw_op *op, int operand) {
    const tw_value *value = tw_operand(op, operand);
    return tw_defined_inside(value, s->grid) ? s->axes[value->id] : 0;
}

static void add_score(survey *s, unsigned axes, int score) {
    for (int axis = 0; axis < TW_MAX_RANK; axis++) {
        s->scores[axis] += axes >> axis & 1 ? score : 0;
    }
}

static void survey_op(tw_op *op, void *state) {
    survey *s = state;
    unsigned axes = 0;
    for (int i = 0; i < op->operands.count; i++) {
        axes |= axes_of(s, op, i);
    }
    for (int i = 0; i < op->results.count; i++) {
        s->axes[op->results.items[i]->id] = axes;
    }
    if (op->opcode == TW_OP_GEMM && op->attrs[TW_ATTR_CONSTANT_B]) {
        add_score(s,
                  axes_of(s, op, TW_GEMM_B) | axes_of(s, op, TW_GEMM_B_ROW) |
                      axes_of(s, op, TW_GEMM_B_COLUMN),
                  -SHARED_PANEL);
    } else if (op->opcode == TW_OP_ATOMIC && op->attrs[TW_ATTR_DEFERRED]) {
        add_score(s, ~axes_of(s, op, TW_ATOMIC_OFFSET), SHARED_SUM);
    } else if (op->opcode == TW_OP_LOAD || op->opcode == TW_OP_STORE ||
               op->opcode == TW_OP_GATHER || op->opcode == TW_OP_SCATTER) {
        // Later axes of an array are nearer in memory, as a rule.
        int rank = tw_operand(op, 0)->type.rank;
        for (int axis = 0; axis < rank; axis++) {
            add_score(s, axes_of(s, op, 1 + axis), TW_MAX_RANK - (rank - axis));
        }
    }
}

static void order_axes(tw_rewriter *r, const tw_op *op) {
    const ordering *o = r->state;
    if (op->opcode != TW_OP_PARALLEL || o->waits.ops[op->id].may_wait) {
        tw_clone(r, op);
        return;
    }
    const tw_values *indices = &op->regions[0]->arguments;
    survey s = {op, o->axes};
    for (int axis = 0; axis < indices->count; axis++) {
        s.axes[indices->items[axis]->id] = 1U << axis;
    }
    tw_walk(op->regions[0], survey_op, &s);
    int order[TW_MAX_RANK];
    for (int axis = 0; axis < indices->count; axis++) {
        int place = axis;
        for (; place > 0 && s.scores[order[place - 1]] > s.scores[axis]; place--) {
            order[place] = order[place - 1];
        }
        order[place] = axis;
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.regions[0] = tw_open_region(r, op);
    for (int place = 0; place < indices->count; place++) {
        TW_PUSH(r->context, &spec.operands, tw_mapped_operand(r, op, order[place]));
        tw_map(r, indices->items[order[place]], spec.regions[0]->arguments.items[place]);
    }
    tw_rewrite_ops(r, op->regions[0]);
    tw_close_block(r, TW_NO_VALUES);
    r->location = op->location;
    tw_emit(r, &spec);
}

tw_function *tw_order_grid(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    ordering o = {tw_find_waits(function),
                  TW_NEW(function->context, unsigned, function->value_count)};
    return tw_rewrite(tw_new_rewriter(function, order_axes, &o));
}
