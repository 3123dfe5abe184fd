// Notes on each parallel loop roughly how many instructions one block takes, so that the runtime
// can keep a small launch on the calling thread.
#include "passes/build.h"
#include "passes/passes.h"

// Guesses for what is known only at run time, and a ceiling that keeps products from overflowing.
enum { UNKNOWN_TRIPS = 64, UNKNOWN_DEPTH = 1024, MAX_WORK = 1 << 30 };

static int64_t known_or(const tw_value *value, int64_t guess) {
    int64_t integer = 0;
    return tw_is_integer(value, &integer) ? tw_max(tw_min(integer, MAX_WORK), 1) : guess;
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
        int64_t end = op->opcode == TW_OP_FOR ? known_or(tw_operand(op, TW_FOR_END), 0) : 0;
        int64_t trips = end ? end / known_or(tw_operand(op, TW_FOR_STEP), 1) : UNKNOWN_TRIPS;
        return trips * block_work(op->regions[0], lanes);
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

static void note_work(tw_rewriter *r, const tw_op *op) {
    const tw_machine_model *model = r->state;
    tw_clone(r, op);
    if (op->opcode == TW_OP_PARALLEL) {
        tw_op *made = r->open[r->depth]->last;
        made->attrs[TW_ATTR_WORK] = block_work(made->regions[0], model->lanes);
    }
}

tw_function *tw_estimate_work(const tw_function *function, const tw_machine_model *model) {
    tw_machine_model copy = *model;
    return tw_rewrite(tw_new_rewriter(function, note_work, &copy));
}
