// Turns `while k < n: ...; k += step` into a `for`, which the other passes know how to follow.
#include "analysis/index.h"
#include "passes/build.h"
#include "passes/passes.h"
#include "passes/recompute.h"

typedef struct {
    tw_indices indices;
    bool *is_true; // by op id: the test of a loop that has been raised
} raiser;

// A front end puts a loop's work in an `if`, and the loop goes on if that was taken.
typedef struct {
    const tw_op *loop, *branch, *test;
    const tw_value *counter, *step;
} counted;

static const tw_value *in_branch(const counted *c, const tw_value *value, int side) {
    return value->op == c->branch ? tw_yielded(c->branch, side, value->index) : value;
}

static bool goes_on_as(const counted *c, int side, bool truth) {
    const tw_value *goes_on = tw_operand(c->loop->regions[0]->last, 0);
    const tw_op *equal = tw_defined_by(goes_on, TW_OP_EQ);
    int64_t a = 0;
    int64_t b = 1;
    return goes_on->op == c->test ||
           (tw_is_integer(in_branch(c, equal ? tw_operand(equal, 0) : goes_on, side), &a) &&
            (!equal || tw_is_integer(tw_operand(equal, 1), &b)) && (a == b) == truth);
}

// The body's one op that is not pure, if that is an `if` whose other side does nothing.
static const tw_op *find_branch(const tw_rewriter *r, const tw_op *loop) {
    const tw_op *branch = NULL;
    int count = 0;
    TW_FOR_EACH_OP (op, loop->regions[0]) {
        if (r->live.ops[op->id] && op->next && !tw_is_pure(op->opcode)) {
            branch = op;
            count++;
        }
    }
    return count == 1 && branch->opcode == TW_OP_IF && !branch->regions[1]->first->next ? branch
                                                                                        : NULL;
}

static bool is_counted(const tw_rewriter *r, counted *c) {
    const raiser *s = r->state;
    c->branch = find_branch(r, c->loop);
    c->test = c->branch ? tw_defined_by(tw_operand(c->branch, 0), TW_OP_LT) : NULL;
    c->counter = c->test ? tw_operand(c->test, 0) : NULL;
    if (!c->counter || c->counter->op || c->counter->block != c->loop->regions[0] ||
        c->test->block != c->counter->block || !tw_dtype_in(c->counter->type.dtype, TW_SIGNED) ||
        !goes_on_as(c, 0, true) || !goes_on_as(c, 1, false)) {
        return false;
    }
    for (int i = 0; i < c->loop->results.count; i++) {
        if (in_branch(c, tw_yielded(c->loop, 0, i), 1) != tw_carried(c->loop, i)) {
            return false;
        }
    }
    const tw_op *sum =
        tw_defined_by(in_branch(c, tw_yielded(c->loop, 0, c->counter->index), 0), TW_OP_ADD);
    c->step = sum && tw_operand(sum, 0) == c->counter ? tw_operand(sum, 1) : NULL;
    return c->step && tw_facts_of(&s->indices, c->step)->low > 0;
}

static tw_values emit_for(tw_rewriter *r, const counted *c, tw_value *end, tw_value *step,
                          tw_values initial, int counter) {
    const raiser *s = r->state;
    tw_op_spec spec = {TW_OP_FOR, .regions = {tw_open_block(r)}};
    TW_PUSH(r->context, &spec.operands, initial.items[counter]);
    TW_PUSH(r->context, &spec.operands, end);
    TW_PUSH(r->context, &spec.operands, step);
    tw_value *index = tw_add_argument(r->to, spec.regions[0], end->type);
    for (int i = 0; i < c->loop->results.count; i++) {
        if (tw_result_is_live(&r->live, c->loop, i)) {
            TW_PUSH(r->context, &spec.operands, *initial.items);
            tw_map(r, tw_carried(c->loop, i),
                   tw_add_argument(r->to, spec.regions[0], (*initial.items++)->type));
        }
    }
    tw_map(r, c->counter, index);
    s->is_true[c->test->id] = true;
    tw_values next = tw_rewrite_iteration(r, c->loop);
    tw_close_block(r, (tw_values){next.items + 1, next.count - 1});
    return tw_emit(r, &spec)->results;
}

// The index of a `for` never wraps. Where the counter may, a `while` runs the `for` again.
static bool raise_loop(tw_rewriter *r, const counted *c) {
    const raiser *s = r->state;
    tw_value *end = tw_remake(r, tw_operand(c->test, 1), &(tw_point){c->loop});
    tw_value *step = tw_remake(r, c->step, &(tw_point){c->loop});
    if (!end || !step) {
        return false;
    }
    int counter = 0;
    for (int i = 0; i < c->counter->index; i++) {
        counter += tw_result_is_live(&r->live, c->loop, i);
    }
    int64_t greatest = INT64_MAX >> (64 - 8 * tw_bytes(end->type.dtype));
    tw_values initial = tw_initial_values(r, c->loop);
    if (tw_facts_of(&s->indices, tw_operand(c->test, 1))->high <=
        greatest - tw_facts_of(&s->indices, c->step)->high + 1) {
        tw_map_results(r, c->loop, emit_for(r, c, end, step, initial, counter));
        return true;
    }
    tw_op_spec again = {TW_OP_WHILE, initial, .regions = {tw_open_block(r)}};
    for (int i = 0; i < initial.count; i++) {
        tw_add_argument(r->to, again.regions[0], initial.items[i]->type);
    }
    tw_values results = emit_for(r, c, end, step, again.regions[0]->arguments, counter);
    tw_values yielded = {0};
    TW_PUSH(r->context, &yielded, tw_binary(r, TW_OP_LT, results.items[counter], end));
    for (int i = 0; i < results.count; i++) {
        TW_PUSH(r->context, &yielded, results.items[i]);
    }
    tw_close_block(r, yielded);
    tw_map_results(r, c->loop, tw_emit(r, &again)->results);
    return true;
}

static void raise_loops(tw_rewriter *r, const tw_op *op) {
    const raiser *s = r->state;
    counted c = {op};
    if (s->is_true[op->id]) {
        tw_map(r, tw_result(op), tw_truth(r, true));
    } else if (op->opcode != TW_OP_WHILE || !is_counted(r, &c) || !raise_loop(r, &c)) {
        tw_clone(r, op);
    }
}

tw_function *tw_raise_loops(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    raiser s = {tw_analyze_indices(function), TW_NEW(function->context, bool, function->op_count)};
    return tw_rewrite(tw_new_rewriter(function, raise_loops, &s));
}
