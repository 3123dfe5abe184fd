// Replaces a local buffer by values, if each load from it reads just what the store before it
// wrote. Data that a program stages in a buffer can then go from its source to its destination in
// one nest.
#include "analysis/alias.h"
#include "passes/build.h"
#include "passes/passes.h"

typedef struct {
    // By the id of an alloc's result.
    const tw_op **latest_store;
    bool *is_needed;
    const tw_op **source; // by the id of a load: the store that it reads
} survey;

static bool is_inside(const tw_op *load) {
    const tw_type *array = &tw_operand(load, 0)->type;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t origin = 0;
        if (!tw_is_integer(tw_operand(load, 1 + axis), &origin) || origin < 0 ||
            origin > array->shape[axis] - tw_result(load)->type.shape[axis]) {
            return false;
        }
    }
    return true;
}

static void note_uses(tw_op *op, void *state) {
    survey *s = state;
    for (int i = 0; i < op->operands.count; i++) {
        int id = tw_operand(op, i)->id;
        const tw_op *store = s->latest_store[id];
        if (i == 0 && op->opcode == TW_OP_STORE) {
            s->latest_store[id] = op;
        } else if (store && store->block == op->block && tw_same_place(op, store) &&
                   is_inside(op)) {
            s->source[op->id] = store;
        } else {
            s->is_needed[id] = true;
        }
    }
}

static void forward(tw_rewriter *r, const tw_op *op) {
    const survey *s = r->state;
    const tw_op *store = s->source[op->id];
    if (store && tw_defined_by(tw_operand(op, 0), TW_OP_ALLOC) &&
        !s->is_needed[tw_operand(op, 0)->id]) {
        tw_map(r, tw_result(op), tw_mapped(r, tw_last_operand(store)));
    } else {
        tw_clone(r, op);
    }
}

tw_function *tw_forward_stores(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    tw_context *context = function->context;
    survey s = {TW_NEW(context, const tw_op *, function->value_count),
                TW_NEW(context, bool, function->value_count),
                TW_NEW(context, const tw_op *, function->op_count)};
    tw_walk(function->body, note_uses, &s);
    return tw_rewrite(tw_new_rewriter(function, forward, &s));
}
