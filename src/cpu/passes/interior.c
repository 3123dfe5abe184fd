#include "cpu/passes/interior.h"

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
        add_fact(r, interior, fact, tw_is_all(r, mask, fact.truth, interior->length));
    }
}

// The op that makes the operand, if that is computed in the nest.
static const tw_op *part_of(const tw_op *op, int operand) {
    const tw_value *x = tw_operand(op, operand);
    return tw_is_tile(&x->type) || x->op == tw_stored_reduction(op) ? x->op : NULL;
}

static void survey(tw_rewriter *r, const tw_op *op, tw_window *const *windows,
                   tw_interior *interior) {
    const tw_window *window = windows[op->id];
    // What is the same all along a row is computed once, for both parts.
    if (interior->length && op->results.count > 0 && op->opcode != TW_OP_REDUCE &&
        tw_elements(&tw_result(op)->type) == 1) {
        return;
    }
    if (window && window->count) {
        add_fact(r, interior, (tw_fact){op, 0, true},
                 interior->length ? tw_binary_with(r, TW_OP_EQ, window->first, 0)
                                  : window->is_direct);
    } else if (op->opcode == TW_OP_GATHER || op->opcode == TW_OP_SCATTER) {
        tw_value *array = tw_mapped_operand(r, op, 0);
        for (int axis = 0; axis < array->type.rank; axis++) {
            add_fact(r, interior, (tw_fact){op, 1 + axis, true},
                     tw_is_all_in_range(r, tw_operand(op, 1 + axis), tw_dim(r, array, axis),
                                        interior->length));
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
        if (part_of(op, i)) {
            survey(r, part_of(op, i), windows, interior);
        }
    }
}

tw_interior tw_find_interior(tw_rewriter *r, const tw_group *group, tw_window *const *windows) {
    tw_interior interior = {0};
    for (int i = 0; i < group->count; i++) {
        survey(r, group->writes[i], windows, &interior);
    }
    return interior;
}

static tw_value *least_count(tw_rewriter *r, const tw_op *op, tw_window *const *windows,
                             tw_value *least) {
    if (windows[op->id] && windows[op->id]->count) {
        least = tw_binary(r, TW_OP_MIN, windows[op->id]->count, least);
    }
    for (int i = 0; i < op->operands.count; i++) {
        const tw_op *part = part_of(op, i);
        least = part ? least_count(r, part, windows, least) : least;
    }
    return least;
}

tw_interior tw_find_interior_of_row(tw_rewriter *r, const tw_group *group,
                                    tw_window *const *windows, int64_t step) {
    int64_t whole = tw_elements(&tw_traversed_tile(group->writes[0])->type);
    tw_value *length = tw_index(r, whole);
    for (int i = 0; i < group->count; i++) {
        length = least_count(r, group->writes[i], windows, length);
    }
    tw_interior interior = {.length = tw_binary_with(r, TW_OP_AND, length, -step)};
    for (int i = 0; i < group->count; i++) {
        survey(r, group->writes[i], windows, &interior);
    }
    if (interior.holds) {
        // The clamp changes nothing, but shows later passes that the loops are short.
        length = tw_select(r, interior.holds, interior.length, tw_index(r, 0));
        interior.length = tw_binary_with(r, TW_OP_MIN, tw_binary_with(r, TW_OP_MAX, length, 0),
                                         whole / step * step);
    }
    return interior;
}
