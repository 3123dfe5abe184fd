// Replaces integers that a `for` carries and only adds fixed amounts to, such as offsets that
// advance, by their closed forms, which the index analysis can follow. Likewise the number of a
// tile, as `k // 32` in a loop that goes by 32. A loop of one iteration becomes its body.
#include "analysis/index.h"
#include "analysis/waits.h"
#include "passes/build.h"
#include "passes/passes.h"
#include "passes/recompute.h"

enum { MAX_CHAIN = 8 };

typedef struct {
    tw_waits waits;
    bool *has_quotient;    // by the id of a loop
    tw_value **iterations; // likewise: how many have gone before this one
} inducer;

// If the op divides a loop's index by a factor of its step: that loop, and what the quotient gains
// in each iteration.
static const tw_op *divided_loop(const tw_op *op, int64_t *gain) {
    const tw_value *index = op->opcode == TW_OP_FLOORDIV ? tw_operand(op, 0) : NULL;
    const tw_op *loop = index && !index->op && index->index == 0 ? index->block->owner : NULL;
    int64_t step = 0;
    int64_t divisor = 0;
    if (!loop || loop->opcode != TW_OP_FOR ||
        !tw_is_integer(tw_operand(loop, TW_FOR_STEP), &step) ||
        !tw_is_integer(tw_operand(op, 1), &divisor) || divisor <= 0 || step <= 0 ||
        step % divisor) {
        return NULL;
    }
    *gain = step / divisor;
    return loop;
}

static void note_quotient(tw_op *op, void *state) {
    const inducer *s = state;
    const tw_op *loop = divided_loop(op, &(int64_t){0});
    if (loop) {
        s->has_quotient[loop->id] = true;
    }
}

// What an iteration has added to the carried value to make this one, or NULL.
static tw_value *increment_of(tw_rewriter *r, const tw_op *loop, const tw_value *carried,
                              const tw_value *value, int length) {
    const tw_op *op = value->op;
    if (value == carried) {
        return tw_number(r, value->type, 0);
    }
    if (!op || length == MAX_CHAIN || (op->opcode != TW_OP_ADD && op->opcode != TW_OP_SUB)) {
        return NULL;
    }
    for (int side = 0; side < (op->opcode == TW_OP_ADD ? 2 : 1); side++) {
        tw_value *amount = tw_remake(r, tw_operand(op, 1 - side), &(tw_point){loop});
        tw_value *before =
            amount ? increment_of(r, loop, carried, tw_operand(op, side), length + 1) : NULL;
        if (before) {
            return tw_binary(r, op->opcode, before, amount);
        }
    }
    return NULL;
}

static tw_value *after(tw_rewriter *r, tw_value *initial, tw_value *increment,
                       tw_value *iterations) {
    tw_value *count = tw_broadcast(r, tw_cast(r, iterations, initial->type.dtype), initial->type);
    return tw_binary(r, TW_OP_ADD, initial, tw_binary(r, TW_OP_MUL, count, increment));
}

// Puts each closed form, after so many iterations, in the place of its value.
static tw_values with_closed_forms(tw_rewriter *r, tw_values values, tw_values initial,
                                   tw_values increments, tw_value *iterations) {
    tw_values replaced = {0};
    for (int i = 0; i < increments.count; i++) {
        TW_PUSH(r->context, &replaced,
                increments.items[i] ? after(r, initial.items[i], increments.items[i], iterations)
                                    : values.items[i]);
    }
    return replaced;
}

// The new loop counts iterations. What it still carries of the closed forms is dead.
static void rewrite_loop(tw_rewriter *r, const tw_op *loop, tw_values increments) {
    const inducer *s = r->state;
    tw_value *count = tw_count_iterations(r, loop);
    tw_values initial = tw_initial_values(r, loop);
    tw_loop counted = tw_begin_range(r, tw_index(r, 0), count, 1, initial);
    counted.spec.attrs[TW_ATTR_ORDERED] = loop->attrs[TW_ATTR_ORDERED];
    counted.spec.attrs[TW_ATTR_TEXT] = loop->attrs[TW_ATTR_TEXT];
    s->iterations[loop->id] = counted.index;
    tw_value *index = after(r, tw_mapped_operand(r, loop, TW_FOR_START),
                            tw_mapped_operand(r, loop, TW_FOR_STEP), counted.index);
    tw_map_iteration(r, loop, index,
                     with_closed_forms(r, counted.carried, initial, increments, counted.index));
    tw_values results = tw_end_loop(r, &counted, tw_rewrite_iteration(r, loop));
    tw_map_results(r, loop, with_closed_forms(r, results, initial, increments, count));
}

static void find_closed_forms(tw_rewriter *r, const tw_op *op) {
    const inducer *s = r->state;
    int64_t gain = 0;
    const tw_op *loop = divided_loop(op, &gain);
    if (loop && s->iterations[loop->id]) {
        tw_value *first = tw_binary(r, TW_OP_FLOORDIV, tw_mapped_operand(r, loop, TW_FOR_START),
                                    tw_mapped_operand(r, op, 1));
        tw_map(r, tw_result(op),
               after(r, first, tw_number(r, first->type, gain), s->iterations[loop->id]));
        return;
    }
    // The count of iterations must fit an i64, and a loop that waits is judged by what it carries.
    if (op->opcode != TW_OP_FOR || tw_loop_index(op)->type.dtype == TW_U64 ||
        s->waits.ops[op->id].may_wait) {
        tw_clone(r, op);
        return;
    }
    int64_t count = 0;
    if (tw_is_integer(tw_count_iterations(r, op), &count) && count == 1) {
        tw_map_iteration(r, op, tw_mapped_operand(r, op, TW_FOR_START), tw_initial_values(r, op));
        tw_map_results(r, op, tw_rewrite_iteration(r, op));
        return;
    }
    tw_values increments = {0};
    bool has_any = s->has_quotient[op->id];
    for (int i = 0; i < op->results.count; i++) {
        const tw_type *type = &op->results.items[i]->type;
        if (tw_result_is_live(&r->live, op, i)) {
            bool is_integer =
                !type->is_array && !type->is_tensor && tw_dtype_in(type->dtype, TW_INTEGERS);
            tw_value *increment =
                is_integer ? increment_of(r, op, tw_carried(op, i), tw_yielded(op, 0, i), 0) : NULL;
            TW_PUSH(r->context, &increments, increment);
            has_any |= increment != NULL;
        }
    }
    if (has_any) {
        rewrite_loop(r, op, increments);
    } else {
        tw_clone(r, op);
    }
}

tw_function *tw_induction(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    inducer s = {tw_find_waits(function), TW_NEW(function->context, bool, function->op_count),
                 TW_NEW(function->context, tw_value *, function->op_count)};
    tw_walk(function->body, note_quotient, &s);
    return tw_rewrite(tw_new_rewriter(function, find_closed_forms, &s));
}
