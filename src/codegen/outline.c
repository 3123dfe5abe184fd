#include "codegen/outline.h"

#include "codegen/merge.h"

// A size is roughly a count of simple statements.
enum {
    LONG_BODY = 4000,
    ROUTINE_SIZE = 400,
    SHORT_RUN = 24, // without control flow, it costs less than a call would
    PARAMETER_SIZE = 8,
    LEAST_SHARERS = 4,
    STRETCH_ITEMS = 256, // calls and ops in one stretch of a long body
};

static bool is_statement(const tw_liveness *live, const tw_op *op) {
    return live->ops[op->id] && op->opcode != TW_OP_CONST && op->opcode != TW_OP_YIELD;
}

static bool is_microkernel(const tw_op *op) {
    return op->attrs[TW_ATTR_VECTORS];
}

static int own_size(const tw_op *op) {
    if (tw_is_elementwise(op->opcode)) {
        return 1 + (int)tw_min(tw_ops[op->opcode].cost / 2, 15);
    }
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    return op_class == TW_PURE || op_class == TW_READS ? 1 : 2 + op->operands.count;
}

typedef struct {
    const tw_liveness *live;
    int *sizes;    // by op id, with its regions unless it is a function of its own
    bool *is_long; // by the id of a parallel loop
    bool is_entry_long, has_long_body, has_microkernel;
} measurement;

static int measure_block(measurement *m, const tw_block *block) {
    int64_t size = 0;
    TW_FOR_EACH_OP (op, block) {
        if (!is_statement(m->live, op)) {
            continue;
        }
        int inner = 0;
        for (int i = 0; i < op->region_count; i++) {
            inner += measure_block(m, op->regions[i]);
        }
        bool is_parallel = op->opcode == TW_OP_PARALLEL;
        m->has_long_body |= m->is_long[op->id] = is_parallel && inner > LONG_BODY;
        m->has_microkernel |= is_microkernel(op);
        size += m->sizes[op->id] = own_size(op) + (is_parallel || is_microkernel(op) ? 0 : inner);
    }
    return (int)tw_min(size, LONG_BODY + 1);
}

static measurement measure(const tw_function *function, const tw_liveness *live) {
    measurement m = {live, TW_NEW(function->context, int, function->op_count),
                     TW_NEW(function->context, bool, function->op_count)};
    m.is_entry_long =
        measure_block(&m, function->body) + PARAMETER_SIZE * function->parameters.count > LONG_BODY;
    m.has_long_body |= m.is_entry_long;
    return m;
}

bool tw_needs_outlining(const tw_function *function, const tw_liveness *live) {
    return measure(function, live).has_long_body;
}

// Ops of a long body that move together, or one op that stays.
typedef struct {
    const tw_op *first, *last;
    int size;
    bool has_control, stays;
    tw_run_class *class;
    tw_literals literals;
} run;

typedef struct {
    run *items;
    int count, capacity;
} run_list;

typedef struct {
    tw_context *context;
    const tw_function *function;
    measurement measured;
    tw_capturer capturer;
    tw_merger merger;
    bool *is_pinned; // by op id: it is, or holds, an op that must stay
    struct {
        run_list *items;
        int count, capacity;
    } blocks;
    run_list microkernels;
    tw_outlining plan;
} planner;

static bool find_pinned(planner *p, const tw_block *block) {
    const tw_outline_rules *rules = &p->merger.rules;
    bool any = false;
    TW_FOR_EACH_OP (op, block) {
        bool holds = false;
        for (int i = 0; i < op->region_count; i++) {
            holds |= find_pinned(p, op->regions[i]) && op->opcode != TW_OP_PARALLEL;
        }
        any |= p->is_pinned[op->id] = holds || rules->is_pinned(rules->state, op);
        any |= is_microkernel(op);
    }
    return any;
}

// A run ends with its first control flow, so that like statements give like runs.
static void split_block(planner *p, const tw_block *block) {
    run_list runs = {0};
    bool is_open = false;
    TW_FOR_EACH_OP (op, block) {
        if (!is_statement(p->measured.live, op)) {
            continue;
        }
        int size = p->measured.sizes[op->id];
        bool stays = p->is_pinned[op->id] || size > ROUTINE_SIZE || is_microkernel(op);
        bool is_alone = stays || op->opcode == TW_OP_PARALLEL;
        if (!is_open || is_alone || runs.items[runs.count - 1].size + size > ROUTINE_SIZE) {
            TW_PUSH(p->context, &runs, (run){op, .stays = stays});
        }
        run *current = &runs.items[runs.count - 1];
        current->last = op;
        current->size += size;
        current->has_control =
            op->region_count > 0 && op->opcode != TW_OP_PARALLEL && !is_microkernel(op);
        is_open = !is_alone && !current->has_control;
        for (int i = 0; stays && current->has_control && i < op->region_count; i++) {
            split_block(p, op->regions[i]);
        }
    }
    TW_PUSH(p->context, &p->blocks, runs);
}

static void split_if_long(tw_op *op, void *state) {
    planner *p = state;
    if (is_microkernel(op) && p->measured.live->ops[op->id]) {
        TW_PUSH(p->context, &p->microkernels, (run){op, op});
    }
    if (p->measured.is_long[op->id]) {
        split_block(p, op->regions[0]);
    }
}

static bool is_worth_a_call(const run *r) {
    return !r->stays && (r->has_control || r->size > SHORT_RUN);
}

static bool is_shared(const run *r) {
    return r->class && r->class->run_count >= LEAST_SHARERS;
}

static tw_call *new_call(planner *p, const tw_op *first, const tw_op *last) {
    tw_call *call = TW_NEW(p->context, tw_call, 1);
    *call = (tw_call){.last = last, .captures = tw_find_captures(&p->capturer, first, last)};
    p->plan.calls[first->id] = call;
    return call;
}

static tw_routine *new_routine(planner *p, const tw_op *first, const tw_call *call) {
    tw_routine *routine = TW_NEW(p->context, tw_routine, 1);
    *routine = (tw_routine){p->plan.routine_count++, first, call->last, call->captures};
    return routine;
}

static tw_routine *outline(planner *p, const tw_op *first, const tw_op *last) {
    const tw_call *inner = p->plan.calls[first->id];
    tw_call *call = new_call(p, first, last);
    tw_routine *routine = new_routine(p, first, call);
    routine->call_at_top = inner;
    call->routine = routine;
    return routine;
}

// The runs of a class come here in the order in which they were added to it.
static void call_shared(planner *p, const run *r) {
    tw_run_class *class = r->class;
    tw_call *call = new_call(p, r->first, r->last);
    if (!class->routine) {
        class->routine = new_routine(p, r->first, call);
        tw_generalize(&p->merger, class, p->function->value_count, class->routine);
        class->routine->literals.messages = r->literals.messages;
    }
    call->literals.messages = r->literals.messages;
    call->routine = class->routine;
    for (int i = 0; i < r->literals.constants.count; i++) {
        if (class->varies[i]) {
            TW_PUSH(p->context, &call->literals.constants, r->literals.constants.items[i]);
        }
    }
}

// Joins neighbours that share no routine, and gives the runs that result.
static run_list outline_runs(planner *p, run_list runs) {
    run_list joined = {0};
    for (int i = 0; i < runs.count;) {
        run r = runs.items[i++];
        for (; i < runs.count && !r.stays && !is_shared(&r); i++) {
            const run *next = &runs.items[i];
            if (next->stays || is_shared(next) || r.size + next->size > ROUTINE_SIZE) {
                break;
            }
            r = (run){r.first, next->last, r.size + next->size, r.has_control || next->has_control};
        }
        if (is_shared(&r)) {
            call_shared(p, &r);
        } else if (is_worth_a_call(&r)) {
            outline(p, r.first, r.last);
        }
        TW_PUSH(p->context, &joined, r);
    }
    return joined;
}

// Like ones share a routine only if their constants are equal too.
static void outline_microkernels(planner *p) {
    for (int i = 0; i < p->microkernels.count; i++) {
        run *r = &p->microkernels.items[i];
        r->class = tw_classify_run(&p->merger, r->first, r->last, &r->literals);
    }
    for (int i = 0; i < p->microkernels.count; i++) {
        const run *r = &p->microkernels.items[i];
        bool is_same = r->class->run_count > 1;
        for (int k = 0; is_same && k < r->literals.constants.count; k++) {
            is_same = !r->class->varies[k];
        }
        if (is_same) {
            call_shared(p, r);
        } else {
            outline(p, r->first, r->last);
        }
    }
}

// Unoptimised code keeps every variable on the stack, so even a list of calls is bounded.
static void outline_stretches(planner *p, run_list runs) {
    for (int start = 0, i = 0; runs.count > STRETCH_ITEMS && i < runs.count; i++) {
        if (p->is_pinned[runs.items[i].first->id]) {
            start = i + 1;
        } else if (i + 1 - start == STRETCH_ITEMS) {
            outline(p, runs.items[start].first, runs.items[i].last)->only_calls = true;
            start = i + 1;
        }
    }
}

tw_outlining tw_plan_outlining(const tw_function *function, const tw_liveness *live,
                               tw_outline_rules rules) {
    tw_context *context = function->context;
    planner p = {context, function, measure(function, live)};
    p.plan = (tw_outlining){TW_NEW(context, const tw_call *, function->op_count),
                            p.measured.is_long, p.measured.is_entry_long};
    if (!p.measured.has_long_body && !p.measured.has_microkernel) {
        return p.plan;
    }
    p.capturer = tw_new_capturer(function, live);
    p.merger = (tw_merger){&p.capturer, rules};
    p.is_pinned = TW_NEW(context, bool, function->op_count);
    find_pinned(&p, function->body);
    if (p.plan.is_entry_long) {
        split_block(&p, function->body);
    }
    tw_walk(function->body, split_if_long, &p);
    for (int block = 0; block < p.blocks.count; block++) {
        for (int i = 0; i < p.blocks.items[block].count; i++) {
            run *r = &p.blocks.items[block].items[i];
            if (is_worth_a_call(r)) {
                r->class = tw_classify_run(&p.merger, r->first, r->last, &r->literals);
            }
        }
    }
    outline_microkernels(&p);
    for (int block = 0; block < p.blocks.count; block++) {
        outline_stretches(&p, outline_runs(&p, p.blocks.items[block]));
    }
    return p.plan;
}
