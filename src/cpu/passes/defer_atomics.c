// Lets each thread add up its own share of an atomic sum first, where nothing can tell: the old
// values are unused, nothing else touches the array, no block waits, and no fence puts the sum
// before another write.
#include "analysis/alias.h"
#include "analysis/waits.h"
#include "cpu/passes/passes.h"
#include "passes/legal_atomic.h"
#include "passes/remarks.h"

typedef struct {
    const tw_rewriter *r;
    tw_waits waits;
    tw_values touched; // the roots that other ops access
    bool *is_listed;   // by value id
    tw_values summed;
    bool may_wait, has_fence, has_other_write;
} survey;

static bool is_plain_sum(const tw_rewriter *r, const tw_op *op) {
    return op->opcode == TW_OP_ATOMIC && tw_is_plain_sum(&r->live, op);
}

static void note_op(tw_op *op, void *state) {
    survey *s = state;
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    s->may_wait |= s->waits.ops[op->id].may_wait;
    s->has_fence |= op->opcode == TW_OP_FENCE;
    if (is_plain_sum(s->r, op)) {
        TW_PUSH(s->r->context, &s->summed, tw_operand(op, 0));
        return;
    }
    for (int i = 0; s->r->live.ops[op->id] && (op_class == TW_READS || op_class == TW_WRITES) &&
                    i < op->operands.count;
         i++) {
        const tw_value *root = tw_root_array(tw_operand(op, i));
        if (root->type.is_array && !tw_defined_by(root, TW_OP_ALLOC)) {
            s->has_other_write |= op_class == TW_WRITES && i == 0;
            if (!s->is_listed[root->id]) {
                s->is_listed[root->id] = true;
                TW_PUSH(s->r->context, &s->touched, (tw_value *)root);
            }
        }
    }
}

// NULL if there is none.
static const char *obstacle_to(const survey *s, const tw_value *array) {
    bool is_touched = tw_root_array(array)->op || tw_root_array(array)->block->owner;
    for (int i = 0; i < s->touched.count; i++) {
        is_touched |= tw_may_alias(s->r->from, array, s->touched.items[i]);
    }
    return is_touched    ? "the kernel may also access that memory in another way"
           : s->may_wait ? "a block may wait for it"
           : s->has_fence && s->has_other_write ? "its memory order is not relaxed"
                                                : NULL;
}

static void defer(tw_rewriter *r, const tw_op *op) {
    const survey *s = r->state;
    if (!is_plain_sum(r, op)) {
        tw_clone(r, op);
        return;
    }
    const tw_value *array = tw_operand(op, 0);
    const char *obstacle = obstacle_to(s, array);
    if (obstacle) {
        tw_remark(r, "each element of the sum in %s takes a locked instruction, since %s",
                  tw_array_name(r, array), obstacle);
    }
    tw_op_spec spec = tw_mapped_spec(r, op);
    spec.attrs[TW_ATTR_DEFERRED] = !obstacle;
    // Sums of another type in the same memory would have to come in order.
    for (int i = 0; i < s->summed.count; i++) {
        spec.attrs[TW_ATTR_DEFERRED] &= s->summed.items[i]->type.dtype == array->type.dtype ||
                                        !tw_may_alias(r->from, array, s->summed.items[i]);
    }
    tw_emit(r, &spec);
}

tw_function *tw_defer_atomics(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    survey s = {.waits = tw_find_waits(function),
                .is_listed = TW_NEW(function->context, bool, function->value_count)};
    tw_rewriter *r = tw_new_rewriter(function, defer, &s);
    s.r = r;
    tw_walk(function->body, note_op, &s);
    return tw_rewrite(r);
}
