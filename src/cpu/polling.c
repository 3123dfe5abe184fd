#include "cpu/polling.h"

#include "analysis/index.h"

// Of calling the runtime. A product polls for itself, as do the blocks of a large parallel loop.
enum { CALL_COST = 256, BYTES_PER_INSTRUCTION = 16 };

typedef struct {
    const tw_liveness *live;
    tw_polling polling;
    tw_indices indices;
} planner;

// Of going through the array once; a whole interval if its size is not known.
static int64_t traversal_cost(const tw_value *array, int choices) {
    const tw_op *op = array->op;
    if (tw_defined_by(array, TW_OP_IF) && choices > 0) {
        return tw_max(traversal_cost(tw_yielded(op, 0, array->index), choices - 1),
                      traversal_cost(tw_yielded(op, 1, array->index), choices - 1));
    }
    if (tw_defined_by(array, TW_OP_ALLOC) && op->operands.count == 0) {
        return tw_min(tw_alloc_bytes(op) / BYTES_PER_INSTRUCTION, TW_POLL_INTERVAL);
    }
    if (!tw_defined_by(array, TW_OP_VIEW)) {
        return TW_POLL_INTERVAL;
    }
    int64_t elements = 1;
    for (int axis = 0; axis < array->type.rank; axis++) {
        int64_t extent = 0;
        if (!tw_is_integer(tw_operand(op, 2 + axis), &extent)) {
            return traversal_cost(tw_operand(op, 0), choices);
        }
        elements = tw_min(elements * tw_min(tw_max(extent, 0), TW_POLL_INTERVAL), TW_POLL_INTERVAL);
    }
    return elements;
}

// One side is a tile or a buffer as a rule, and bounds it.
static int64_t copy_cost(const tw_op *copy) {
    enum { CHOICES = 4 };
    int64_t cost = tw_min(traversal_cost(tw_operand(copy, 0), CHOICES),
                          traversal_cost(tw_operand(copy, 1), CHOICES));
    return tw_min(cost + CALL_COST, TW_POLL_INTERVAL);
}

static int64_t plan_block(planner *p, const tw_block *block);

static int64_t plan_loop(planner *p, const tw_op *loop) {
    int64_t cost = plan_block(p, loop->regions[0]) + 1;
    int64_t iterations =
        loop->opcode == TW_OP_FOR ? tw_iteration_bound(&p->indices, loop) : INT64_MAX;
    if (iterations <= TW_POLL_INTERVAL / cost) {
        return iterations * cost;
    }
    p->polling.each_iteration[loop->id] = (int)cost;
    // A task counts from zero, so what it leaves uncounted may be nearly an interval.
    return loop->opcode == TW_OP_PARALLEL ? TW_POLL_INTERVAL / 2 : 0;
}

// Each gives the cost that it leaves to be counted by the code round it.
static int64_t plan_op(planner *p, const tw_op *op) {
    if (tw_is_loop(op)) {
        return plan_loop(p, op);
    }
    switch (op->opcode) {
    case TW_OP_IF:
        return tw_max(plan_block(p, op->regions[0]), plan_block(p, op->regions[1]));
    case TW_OP_COPY:
        return copy_cost(op);
    case TW_OP_ALLOC:
        return *tw_text_of(op) ? traversal_cost(tw_result(op), 0) : 0;
    case TW_OP_GEMM:
    case TW_OP_PRINT:
        return CALL_COST;
    default:
        return tw_ops[op->opcode].cost;
    }
}

static int64_t plan_block(planner *p, const tw_block *block) {
    int64_t uncounted = 0;
    TW_FOR_EACH_OP (op, block) {
        int64_t cost = p->live->ops[op->id] ? plan_op(p, op) : 0;
        if (uncounted + cost > TW_POLL_INTERVAL) {
            p->polling.before[op->id] = (int)uncounted;
            uncounted = 0;
        }
        uncounted += cost;
    }
    return uncounted;
}

tw_polling tw_plan_polling(const tw_function *function, const tw_liveness *live) {
    planner p = {live,
                 {TW_NEW(function->context, int, function->op_count),
                  TW_NEW(function->context, int, function->op_count)},
                 tw_analyze_indices(function)};
    plan_block(&p, function->body);
    return p.polling;
}
