// Notes on each parallel loop what the runtime needs to schedule it: roughly how many instructions
// one block takes, so that a small launch stays on the calling thread; and whether a block can be
// asked for its matrix product.
#include "analysis/alias.h"
#include "analysis/waits.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"

// Guesses for what is known only at run time, and a ceiling that keeps products from overflowing.
enum { UNKNOWN_TRIPS = 64, UNKNOWN_DEPTH = 1024, MAX_WORK = 1 << 30 };

// A rough upper bound, or 0 if there is none.
static int64_t bound_of(const tw_value *value, int budget) {
    int64_t integer = 0;
    const tw_op *op = value->op;
    if (tw_is_integer(value, &integer)) {
        return tw_max(tw_min(integer, MAX_WORK), 1);
    }
    if (!op || budget == 0 || !tw_is_elementwise(op->opcode) || op->operands.count < 2) {
        return 0;
    }
    int64_t a = bound_of(tw_operand(op, op->operands.count - 2), budget - 1);
    int64_t b = bound_of(tw_last_operand(op), budget - 1);
    if (op->opcode == TW_OP_MIN && !(a && b)) {
        return a + b;
    }
    switch (a && b ? op->opcode : TW_OP_CONST) {
    case TW_OP_MIN:
        return tw_min(a, b);
    case TW_OP_MAX:
    case TW_OP_SELECT:
        return tw_max(a, b);
    case TW_OP_ADD:
        return tw_min(a + b - 1, MAX_WORK);
    case TW_OP_MUL:
        return tw_min(a * b, MAX_WORK);
    case TW_OP_DIV:
        return (a + b - 1) / b;
    case TW_OP_SHR:
        return tw_max(a >> tw_min(b, 31), 1);
    default:
        return 0;
    }
}

static int64_t known_or(const tw_value *value, int64_t guess) {
    int64_t bound = bound_of(value, 8);
    return bound ? bound : guess;
}

static int64_t count_trips(const tw_op *loop) {
    if (loop->opcode != TW_OP_PARALLEL) {
        int64_t end = loop->opcode == TW_OP_FOR ? known_or(tw_operand(loop, TW_FOR_END), 0) : 0;
        // One that starts where a clamped loop ended makes only the trips that were left.
        if (end && tw_defined_by(tw_operand(loop, TW_FOR_START), TW_OP_MIN)) {
            end = tw_max(end - known_or(tw_operand(loop, TW_FOR_START), 0), 1);
        }
        return end ? (end - 1) / known_or(tw_operand(loop, TW_FOR_STEP), 1) + 1 : UNKNOWN_TRIPS;
    }
    int64_t trips = 1;
    for (int axis = 0; axis < loop->operands.count; axis++) {
        trips = tw_min(trips * known_or(tw_operand(loop, axis), UNKNOWN_TRIPS), MAX_WORK);
    }
    return trips;
}

static int64_t block_work(const tw_block *block, int lanes);

static int64_t op_work(const tw_op *op, int lanes) {
    if (op->opcode == TW_OP_GEMM) {
        const tw_value *c = tw_operand(op, TW_GEMM_C);
        int64_t elements = tw_defined_by(c, TW_OP_ALLOC) ? tw_elements(&c->type) : UNKNOWN_DEPTH;
        return elements * known_or(tw_operand(op, TW_GEMM_DEPTH), UNKNOWN_DEPTH) / lanes;
    }
    if (op->opcode == TW_OP_IF) {
        return tw_max(block_work(op->regions[0], lanes), block_work(op->regions[1], lanes));
    }
    if (tw_is_loop(op)) {
        return count_trips(op) * block_work(op->regions[0], lanes);
    }
    return tw_ops[op->opcode].cost;
}

static int64_t block_work(const tw_block *block, int lanes) {
    int64_t work = 0;
    TW_FOR_EACH_OP (op, block) {
        work = tw_min(work + op_work(op, lanes), MAX_WORK);
    }
    return work;
}

static bool leaves_no_trace(const tw_op *op);

static bool all_leave_no_trace(const tw_op *op) {
    while (op && leaves_no_trace(op)) {
        op = op->next;
    }
    return !op;
}

static bool leaves_no_trace(const tw_op *op) {
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    if (op_class == TW_WRITES) {
        const tw_value *root = tw_root_array(tw_operand(op, 0));
        const tw_op *parallel = op->block->owner;
        while (parallel->opcode != TW_OP_PARALLEL) {
            parallel = parallel->block->owner;
        }
        return op->opcode != TW_OP_GEMM && tw_defined_by(root, TW_OP_ALLOC) &&
               tw_defined_inside(root, parallel);
    }
    for (int i = 0; i < op->region_count; i++) {
        if (!all_leave_no_trace(op->regions[i]->first)) {
            return false;
        }
    }
    return (op_class != TW_EFFECT || op->opcode == TW_OP_PREFETCH) && op->opcode != TW_OP_WHILE &&
           op->opcode != TW_OP_PARALLEL;
}

// Whether running the block until its first gemm, or to its end if it skips that, is cheap and
// leaves no trace; and that gemm reads constant arrays, with no blocking set by the author.
static bool has_product_first(const tw_block *block, int lanes) {
    enum { MOST_WORK_BEFORE = 4000 };
    int64_t work = 0;
    TW_FOR_EACH_OP (op, block) {
        if (op->opcode == TW_OP_GEMM) {
            return op->attrs[TW_ATTR_CONSTANT_A] && op->attrs[TW_ATTR_CONSTANT_B] &&
                   !tw_tiling_of(op);
        }
        for (int side = 0; op->opcode == TW_OP_IF && side < 2; side++) {
            if (has_product_first(op->regions[side], lanes)) {
                return all_leave_no_trace(op->regions[!side]->first) &&
                       all_leave_no_trace(op->next);
            }
        }
        work += op_work(op, lanes);
        if (work > MOST_WORK_BEFORE || !leaves_no_trace(op)) {
            break;
        }
    }
    return false;
}

typedef struct {
    int lanes;
    tw_waits waits;
} estimator;

static void note_work(tw_rewriter *r, const tw_op *op) {
    const estimator *e = r->state;
    tw_clone(r, op);
    if (op->opcode == TW_OP_PARALLEL) {
        tw_op *made = r->open[r->depth]->last;
        made->attrs[TW_ATTR_WORK] = block_work(made->regions[0], e->lanes);
        made->attrs[TW_ATTR_PRODUCT_FIRST] =
            !e->waits.ops[op->id].may_wait && has_product_first(made->regions[0], e->lanes);
    }
}

tw_function *tw_estimate_work(const tw_function *function, const tw_machine_model *model) {
    estimator e = {model->lanes, tw_find_waits(function)};
    return tw_rewrite(tw_new_rewriter(function, note_work, &e));
}
