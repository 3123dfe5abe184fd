#include "passes/interior.h"

#include "passes/affine.h"
#include "passes/build.h"

const tw_fact *tw_fact_about(const tw_interior *interior, const tw_op *op, int operand) {
    for (int i = 0; interior && i < interior->count; i++) {
        if (interior->facts[i].op == op && interior->facts[i].operand == operand) {
            return &interior->facts[i];
        }
    }
    return NULL;
}

static void add_fact(tw_rewriter *r, tw_interior *interior, tw_fact fact, tw_value *holds) {
    if (holds && !tw_is_zero(holds) && interior->count < TW_MAX_FACTS &&
        !tw_fact_about(interior, fact.op, fact.operand)) {
        interior->facts[interior->count++] = fact;
        interior->holds = interior->holds ? tw_binary(r, TW_OP_AND, interior->holds, holds) : holds;
    }
}

static void add_mask(tw_rewriter *r, tw_interior *interior, tw_fact fact) {
    const tw_value *mask = tw_operand(fact.op, fact.operand);
    if (!tw_defined_by(mask, TW_OP_CONST)) {
        add_fact(r, interior, fact, tw_is_all(r, mask, fact.truth));
    }
}

static void survey(tw_rewriter *r, const tw_op *op, tw_interior *interior) {
    if (op->opcode == TW_OP_GATHER || op->opcode == TW_OP_SCATTER) {
        tw_value *array = tw_mapped_operand(r, op, 0);
        for (int axis = 0; axis < array->type.rank; axis++) {
            add_fact(r, interior, (tw_fact){op, 1 + axis, true},
                     tw_is_all_in_range(r, tw_operand(op, 1 + axis), tw_dim(r, array, axis)));
        }
        add_mask(r, interior, (tw_fact){op, 1 + array->type.rank, true});
    } else if (op->opcode == TW_OP_SELECT) {
        // A constant is what fills in for the rare elements. Of two, the rare one is not zero.
        const tw_value *chosen = tw_operand(op, 1);
        bool fills_when_false = tw_defined_by(tw_operand(op, 2), TW_OP_CONST);
        bool fills_when_true =
            tw_defined_by(chosen, TW_OP_CONST) && !(fills_when_false && tw_is_zero(chosen));
        if (fills_when_false || fills_when_true) {
            add_mask(r, interior, (tw_fact){op, 0, !fills_when_true});
        }
    }
    for (int i = 0; i < op->operands.count; i++) {
        const tw_value *x = tw_operand(op, i);
        if (x->op && (tw_is_tile(&x->type) || x->op == tw_stored_reduction(op))) {
            survey(r, x->op, interior);
        }
    }
}

tw_interior tw_find_interior(tw_rewriter *r, const tw_group *group) {
    tw_interior interior = {0};
    for (int i = 0; i < group->count; i++) {
        survey(r, group->writes[i], &interior);
    }
    return interior;
}
