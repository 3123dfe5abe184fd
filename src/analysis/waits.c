#include "analysis/waits.h"

#include "analysis/alias.h"
#include "analysis/liveness.h"

typedef struct {
    const tw_function *function;
    tw_liveness live;
    const bool *written; // by parameter
    tw_waits waits;
    tw_op_list loops; // those that may wait
    // By id: the latest slice that has the op or the value, or has read the array.
    int *op_slices, *value_slices, *array_slices;
    int slices;
} analysis;

// A backward slice: the ops and values that some others depend on, by data, control or memory.
typedef struct {
    analysis *a;
    int number;
    const tw_op *loop; // that it stays inside; NULL to stay inside any that may wait
    tw_op_list writes; // all of those in there
    bool has_fence;    // or an atomic, in there
    tw_op_list pending_ops;
    tw_values pending_values;
    bool reads_shared_memory;
} slice;

static const tw_op *outermost_parallel(const tw_op *op) {
    const tw_op *found = NULL;
    for (; op; op = op->block->owner) {
        found = op->opcode == TW_OP_PARALLEL ? op : found;
    }
    return found;
}

static bool is_inside(const slice *s, const tw_block *block) {
    const tw_op *owner = block->owner;
    if (!s->loop) {
        const tw_wait_role *role = owner ? &s->a->waits.ops[owner->id] : NULL;
        return role && (role->is_in_wait || (role->may_wait && owner->opcode != TW_OP_PARALLEL));
    }
    while (owner && owner != s->loop) {
        owner = owner->block->owner;
    }
    return owner != NULL;
}

static void add_value(slice *s, tw_value *value) {
    if (s->a->value_slices[value->id] != s->number && is_inside(s, value->block)) {
        s->a->value_slices[value->id] = s->number;
        TW_PUSH(s->a->function->context, &s->pending_values, value);
    }
}

static void add_op(slice *s, const tw_op *op) {
    if (s->a->op_slices[op->id] != s->number && is_inside(s, op->block)) {
        s->a->op_slices[op->id] = s->number;
        TW_PUSH(s->a->function->context, &s->pending_ops, op);
    }
}

// Without a fence, an array that the kernel never writes is taken to stay as it is.
static bool is_shared(const slice *s, const tw_value *array) {
    const tw_value *root = tw_root_array(array);
    bool is_local =
        tw_defined_by(root, TW_OP_ALLOC) && tw_defined_inside(root, outermost_parallel(s->loop));
    return !is_local &&
           (s->has_fence || !tw_is_constant_array(s->a->function, s->a->written, root));
}

static void add_array(slice *s, const tw_value *array) {
    const tw_value *root = tw_root_array(array);
    if (s->a->array_slices[root->id] == s->number) {
        return;
    }
    s->a->array_slices[root->id] = s->number;
    s->reads_shared_memory |= s->loop && is_shared(s, root);
    for (int i = 0; i < s->writes.count; i++) {
        if (tw_may_alias(s->a->function, root, tw_operand(s->writes.items[i], 0))) {
            add_op(s, s->writes.items[i]);
        }
    }
}

static bool reads_operand(const tw_op *op, int operand) {
    switch (op->opcode) {
    case TW_OP_COPY:
        return operand == 1;
    case TW_OP_GEMM:
        return operand <= TW_GEMM_B;
    default:
        return operand == 0 &&
               (op->opcode == TW_OP_ATOMIC || tw_ops[op->opcode].op_class == TW_READS);
    }
}

static void add_condition(slice *s, const tw_op *loop) {
    if (loop->opcode == TW_OP_WHILE) {
        add_value(s, tw_operand(loop->regions[0]->last, 0));
    }
}

static void follow_op(slice *s, const tw_op *op) {
    for (int i = 0; i < op->operands.count; i++) {
        if (tw_result_fed_by(op, i) < 0) {
            add_value(s, tw_operand(op, i));
        }
        if (reads_operand(op, i)) {
            add_array(s, tw_operand(op, i));
        }
    }
    if (tw_has_combiner(op)) {
        add_op(s, op->regions[0]->last);
    }
    add_condition(s, op);
    add_op(s, op->block->owner);
}

static void follow_value(slice *s, const tw_value *value) {
    const tw_op *op = value->op ? value->op : value->block->owner;
    add_op(s, op);
    int index = value->index - (!value->op && op->opcode == TW_OP_FOR);
    if (tw_ops[op->opcode].op_class != TW_CONTROL || op->opcode == TW_OP_PARALLEL || index < 0) {
        return;
    }
    for (int i = 0; i < op->region_count; i++) {
        add_value(s, tw_yielded(op, i, index));
    }
    if (tw_is_loop(op)) {
        add_value(s, tw_initial(op, index));
    }
}

static void complete(slice *s) {
    while (s->pending_ops.count > 0 || s->pending_values.count > 0) {
        if (s->pending_ops.count > 0) {
            follow_op(s, s->pending_ops.items[--s->pending_ops.count]);
        } else {
            follow_value(s, s->pending_values.items[--s->pending_values.count]);
        }
    }
}

static bool is_fence_or_atomic(const tw_op *op) {
    return op->opcode == TW_OP_FENCE || op->opcode == TW_OP_ATOMIC;
}

static void collect_write(tw_op *op, void *state) {
    slice *s = state;
    s->has_fence |= is_fence_or_atomic(op);
    if (tw_ops[op->opcode].op_class == TW_WRITES && s->a->live.ops[op->id] &&
        is_inside(s, op->block)) {
        TW_PUSH(s->a->function->context, &s->writes, op);
    }
}

static slice new_slice(analysis *a, const tw_op *loop) {
    slice s = {a, ++a->slices, loop};
    tw_walk(loop ? loop->regions[0] : a->function->body, collect_write, &s);
    return s;
}

// A `for` cannot end early, so it waits by skipping the poll once a carried value says so.
static void add_guard(tw_op *op, void *state) {
    if (is_fence_or_atomic(op)) {
        add_op(state, op->block->owner);
    }
}

static void add_exit(slice *s, const tw_op *loop) {
    add_condition(s, loop);
    if (loop->opcode == TW_OP_FOR) {
        tw_walk(loop->regions[0], add_guard, s);
    }
}

static const tw_value *without_bitcast(const tw_value *value) {
    return tw_defined_by(value, TW_OP_BITCAST) ? tw_operand(value->op, 0) : value;
}

// The loop that makes an atomic update out of compare-and-swap ends as soon as it runs alone.
static bool is_retry(const tw_op *loop) {
    if (loop->opcode != TW_OP_WHILE || loop->results.count != 1) {
        return false;
    }
    const tw_op *swap = tw_defined_by(tw_yielded(loop, 0, 0), TW_OP_ATOMIC);
    const tw_op *test = tw_defined_by(tw_operand(loop->regions[0]->last, 0), TW_OP_NE);
    if (!swap || !test || tw_operand(swap, TW_ATOMIC_FALLBACK) != tw_carried(loop, 0)) {
        return false;
    }
    const tw_value *a = without_bitcast(tw_operand(test, 0));
    const tw_value *b = without_bitcast(tw_operand(test, 1));
    return (a == tw_result(swap) && b == tw_carried(loop, 0)) ||
           (b == tw_result(swap) && a == tw_carried(loop, 0));
}

static bool may_wait(analysis *a, const tw_op *loop) {
    bool is_while = loop->opcode == TW_OP_WHILE;
    if (!(is_while || (loop->opcode == TW_OP_FOR && loop->results.count > 0)) ||
        !a->live.ops[loop->id] || !outermost_parallel(loop) || is_retry(loop)) {
        return false;
    }
    slice s = new_slice(a, loop);
    add_exit(&s, loop);
    complete(&s);
    bool is_steered = is_while;
    for (int i = 0; i < loop->results.count; i++) {
        is_steered |= a->value_slices[tw_carried(loop, i)->id] == s.number;
    }
    return is_steered && s.reads_shared_memory;
}

static void find_tally(analysis *a, const tw_op *op) {
    if ((op->opcode != TW_OP_ATOMIC && !is_retry(op)) || a->live.uses[tw_result(op)->id] > 0) {
        return;
    }
    a->waits.ops[op->id].is_tally = true;
    if (op->opcode == TW_OP_WHILE) {
        const tw_value *guess = tw_initial(op, 0);
        a->waits.ops[tw_yielded(op, 0, 0)->op->id].is_tally = true;
        if (guess->op && a->live.uses[guess->id] == 1) {
            a->waits.ops[guess->op->id].is_tally = true;
        }
    }
}

static void find_loop(tw_op *op, void *state) {
    analysis *a = state;
    find_tally(a, op);
    a->waits.ops[op->id].is_in_wait = is_inside(&(slice){a}, op->block);
    if (may_wait(a, op)) {
        a->waits.ops[op->id].may_wait = a->waits.ops[outermost_parallel(op)->id].may_wait = true;
        TW_PUSH(a->function->context, &a->loops, op);
    }
}

// An assertion may be what ends a wait.
static void add_assertion(tw_op *op, void *state) {
    if (op->opcode == TW_OP_ASSERT) {
        add_op(state, op);
    }
}

static void find_steering(analysis *a) {
    slice s = new_slice(a, NULL);
    for (int i = 0; i < a->loops.count; i++) {
        add_op(&s, a->loops.items[i]);
        add_exit(&s, a->loops.items[i]);
    }
    tw_walk(a->function->body, add_assertion, &s);
    complete(&s);
    for (int id = 0; id < a->function->op_count; id++) {
        a->waits.ops[id].steers = a->op_slices[id] == s.number;
    }
    for (int id = 0; id < a->function->value_count; id++) {
        a->waits.values[id] = a->value_slices[id] == s.number ? TW_STEERING : TW_NOT_STEERING;
    }
}

typedef struct {
    const tw_op *loop;
    const tw_steering *allowed; // if not NULL, the steering values may be used too
    int budget;                 // of values to look at
} count_search;

static bool is_fixed(count_search *c, const tw_value *value) {
    if (!tw_defined_inside(value, c->loop)) {
        return true;
    }
    bool fixed = value->op && tw_is_pure(value->op->opcode) && c->budget-- > 0;
    for (int i = 0; fixed && i < value->op->operands.count; i++) {
        fixed = is_fixed(c, tw_operand(value->op, i));
    }
    return fixed;
}

// Whether the value is a carried one, with at most fixed amounts added.
static bool only_counts(count_search *c, const tw_value *value) {
    const tw_op *op = value->op;
    if ((!op && value->block->owner == c->loop) || (c->allowed && c->allowed[value->id]) ||
        is_fixed(c, value)) {
        return true;
    }
    switch (op && c->budget-- > 0 ? op->opcode : TW_OP_COUNT) {
    case TW_OP_IF:
        return only_counts(c, tw_yielded(op, 0, value->index)) &&
               only_counts(c, tw_yielded(op, 1, value->index));
    case TW_OP_SELECT:
        return only_counts(c, tw_operand(op, 1)) && only_counts(c, tw_operand(op, 2));
    case TW_OP_CAST:
        return only_counts(c, tw_operand(op, 0));
    case TW_OP_ADD:
    case TW_OP_SUB:
        return tw_dtype_in(value->type.dtype, TW_INTEGERS) &&
               ((is_fixed(c, tw_operand(op, 1)) && only_counts(c, tw_operand(op, 0))) ||
                (is_fixed(c, tw_operand(op, 0)) && only_counts(c, tw_operand(op, 1))));
    default:
        return false;
    }
}

static void classify_carried(analysis *a, const tw_op *loop) {
    enum { BUDGET = 256 };
    tw_wait_role *role = &a->waits.ops[loop->id];
    for (int i = 0; i < loop->results.count; i++) {
        tw_steering *steering = &a->waits.values[tw_carried(loop, i)->id];
        bool counts = only_counts(&(count_search){loop, *steering ? NULL : a->waits.values, BUDGET},
                                  tw_yielded(loop, 0, i));
        role->does_work |= !*steering && !counts && tw_result_is_live(&a->live, loop, i);
        *steering = *steering && counts ? TW_STEERING_COUNTER : *steering;
    }
    tw_op_list writes = new_slice(a, loop).writes;
    for (int i = 0; i < writes.count; i++) {
        role->does_work |= !a->waits.ops[writes.items[i]->id].steers;
    }
}

static void note_candidate(tw_op *op, void *has_any) {
    *(bool *)has_any |= op->opcode == TW_OP_WHILE || is_fence_or_atomic(op);
}

tw_waits tw_find_waits(const tw_function *function) {
    tw_context *context = function->context;
    analysis a = {function, .waits = {TW_NEW(context, tw_wait_role, function->op_count),
                                      TW_NEW(context, tw_steering, function->value_count)}};
    bool has_candidate = false;
    tw_walk(function->body, note_candidate, &has_candidate);
    if (!has_candidate) {
        return a.waits;
    }
    a.live = tw_find_liveness(function);
    a.written = tw_written_parameters(function);
    a.op_slices = TW_NEW(context, int, function->op_count);
    a.value_slices = TW_NEW(context, int, function->value_count);
    a.array_slices = TW_NEW(context, int, function->value_count);
    tw_walk(function->body, find_loop, &a);
    find_steering(&a);
    for (int i = 0; i < a.loops.count; i++) {
        classify_carried(&a, a.loops.items[i]);
    }
    return a.waits;
}
