#include "cpu/passes/group.h"

#include "analysis/alias.h"

const tw_op *tw_stored_reduction(const tw_op *write) {
    return write->opcode == TW_OP_STORE && tw_defined_by(tw_operand(write, 0), TW_OP_ALLOC)
               ? tw_defined_by(tw_last_operand(write), TW_OP_REDUCE)
               : NULL;
}

const tw_value *tw_traversed_tile(const tw_op *write) {
    const tw_op *reduction = tw_stored_reduction(write);
    return tw_last_operand(reduction ? reduction : write);
}

// Whether the op or its tile operands read what `write` writes, other than each element in its own
// turn. `in_step` says whether the op's elements have their turns with the write's.
static bool conflicts(const tw_function *function, const tw_op *op, const tw_op *write,
                      bool in_step) {
    if (tw_ops[op->opcode].op_class == TW_READS &&
        tw_may_alias(function, tw_operand(op, 0), tw_operand(write, 0)) &&
        !(in_step && tw_same_place(op, write) && !tw_stored_reduction(write))) {
        return true;
    }
    for (int i = 0; i < op->operands.count; i++) {
        const tw_value *x = tw_operand(op, i);
        if ((tw_is_tile(&x->type) || x->op == tw_stored_reduction(op)) && x->op &&
            conflicts(function, x->op, write, in_step && op->opcode != TW_OP_BROADCAST)) {
            return true;
        }
    }
    return false;
}

bool tw_can_join(const tw_function *function, const tw_group *group, const tw_op *write) {
    for (int i = 0; i < group->count; i++) {
        const tw_op *member = group->writes[i];
        if (!tw_same_layout(&tw_traversed_tile(member)->type, &tw_traversed_tile(write)->type) ||
            tw_may_alias(function, tw_operand(member, 0), tw_operand(write, 0)) ||
            conflicts(function, write, member, true) || conflicts(function, member, write, true)) {
            return false;
        }
    }
    return group->count < TW_MAX_GROUP;
}

bool tw_can_overtake(const tw_function *function, const tw_group *group, const tw_op *write) {
    for (int i = 0; i < group->count; i++) {
        const tw_op *member = group->writes[i];
        if (tw_elements(&tw_traversed_tile(member)->type) <=
                tw_elements(&tw_traversed_tile(write)->type) ||
            tw_may_alias(function, tw_operand(member, 0), tw_operand(write, 0)) ||
            conflicts(function, write, member, false) ||
            conflicts(function, member, write, false)) {
            return false;
        }
    }
    return group->count > 0;
}

bool tw_reads_group(const tw_function *function, const tw_group *group, const tw_op *op) {
    for (int i = 0; i < group->count; i++) {
        if (conflicts(function, op, group->writes[i], false)) {
            return true;
        }
    }
    return false;
}

static int expression_cost(const tw_value *tile) {
    if (!tw_is_tile(&tile->type)) {
        return 0;
    }
    int cost = tw_ops[tile->op->opcode].cost;
    for (int i = 0; i < tile->op->operands.count; i++) {
        cost += expression_cost(tw_operand(tile->op, i));
    }
    return cost;
}

int tw_group_cost(const tw_group *group) {
    int cost = 0;
    for (int i = 0; i < group->count; i++) {
        cost += tw_ops[group->writes[i]->opcode].cost +
                expression_cost(tw_traversed_tile(group->writes[i]));
    }
    return cost;
}
