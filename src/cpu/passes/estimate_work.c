// Notes on each parallel loop what the runtime needs to schedule it: roughly how many instructions
// one block takes, so that a small launch stays on the calling thread; and whether a block can be
// asked for its matrix product.
#include "analysis/alias.h"
#include "analysis/waits.h"
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"

// Guesses for what is known only at run time, and a ceiling that keeps products from overflowing.
// A greater bound than LIKELY only comes from the range of a type.
enum { UNKNOWN_ITERATIONS = 64, UNKNOWN_DEPTH = 1024, LIKELY = 1 << 14, MAX_WORK = 1 << 30 };

typedef struct {
    int lanes;
    tw_waits waits;
    tw_indices indices;
    const tw_liveness *live;
} estimator;

static int64_t known_or(const estimator *e, const tw_value *value, int64_t guess) {
    const tw_index_facts *facts = tw_facts_of(&e->indices, value);
    return facts->low == facts->high || facts->high <= LIKELY
               ? tw_max(tw_min(facts->high, MAX_WORK), 1)
               : guess;
}

static int64_t count_iterations(const estimator *e, const tw_op *loop) {
    if (loop->opcode != TW_OP_PARALLEL) {
        int64_t bound =
            loop->opcode == TW_OP_FOR ? tw_iteration_bound(&e->indices, loop) : INT64_MAX;
        bool is_likely = bound <= LIKELY || loop->attrs[TW_ATTR_NEST] ||
                         (loop->opcode == TW_OP_FOR &&
                          tw_defined_by(tw_operand(loop, TW_FOR_START), TW_OP_CONST) &&
                          tw_defined_by(tw_operand(loop, TW_FOR_END), TW_OP_CONST));
        return is_likely ? tw_min(bound, MAX_WORK) : UNKNOWN_ITERATIONS;
    }
    int64_t count = 1;
    for (int axis = 0; axis < loop->operands.count; axis++) {
        count = tw_min(count * known_or(e, tw_operand(loop, axis), UNKNOWN_ITERATIONS), MAX_WORK);
    }
    return count;
}

static int64_t block_work(const estimator *e, const tw_block *block);

static int64_t op_work(const estimator *e, const tw_op *op) {
    if (op->opcode == TW_OP_GEMM) {
        const tw_value *c = tw_root_array(tw_operand(op, TW_GEMM_C));
        bool is_static = tw_defined_by(c, TW_OP_ALLOC) && c->op->operands.count == 0;
        int64_t elements = is_static
                               ? tw_elements(&c->type) / (c->type.rank == 3 ? c->type.shape[0] : 1)
                               : UNKNOWN_DEPTH;
        return elements * known_or(e, tw_operand(op, TW_GEMM_DEPTH), UNKNOWN_DEPTH) / e->lanes;
    }
    if (op->opcode == TW_OP_IF) {
        // The bounds of a split loop's pieces would add up to many times the whole.
        return tw_max(op->attrs[TW_ATTR_SPLIT] ? 0 : block_work(e, op->regions[0]),
                      block_work(e, op->regions[1]));
    }
    if (tw_is_loop(op)) {
        return count_iterations(e, op) * block_work(e, op->regions[0]);
    }
    // In a nest, masks are soon gone, and offsets cost nothing.
    bool is_addressing =
        tw_is_nest_loop(op->block->owner) && op->results.count > 0 && tw_is_pure(op->opcode) &&
        (tw_result(op)->type.dtype == TW_I1 ||
         tw_step_with(&e->indices, tw_result(op), tw_loop_index(op->block->owner)).kind ==
             TW_STEP_KNOWN);
    return is_addressing ? 0 : tw_ops[op->opcode].cost;
}

static int64_t block_work(const estimator *e, const tw_block *block) {
    int64_t work = 0;
    TW_FOR_EACH_OP (op, block) {
        work = tw_min(work + (e->live->ops[op->id] ? op_work(e, op) : 0), MAX_WORK);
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
static bool has_product_first(const estimator *e, const tw_block *block) {
    enum { MOST_WORK_BEFORE = 4000 };
    int64_t work = 0;
    TW_FOR_EACH_OP (op, block) {
        if (!e->live->ops[op->id]) {
            continue;
        }
        if (op->opcode == TW_OP_GEMM) {
            return op->attrs[TW_ATTR_CONSTANT_A] && op->attrs[TW_ATTR_CONSTANT_B] &&
                   !tw_tiling_of(op);
        }
        for (int side = 0; op->opcode == TW_OP_IF && side < 2; side++) {
            if (has_product_first(e, op->regions[side])) {
                return all_leave_no_trace(op->regions[!side]->first) &&
                       all_leave_no_trace(op->next);
            }
        }
        work += op_work(e, op);
        if (work > MOST_WORK_BEFORE || !leaves_no_trace(op)) {
            break;
        }
    }
    return false;
}

static void note_work(tw_rewriter *r, const tw_op *op) {
    const estimator *e = r->state;
    tw_clone(r, op);
    if (op->opcode == TW_OP_PARALLEL) {
        tw_op *made = r->open[r->depth]->last;
        made->attrs[TW_ATTR_WORK] = block_work(e, op->regions[0]);
        made->attrs[TW_ATTR_PRODUCT_FIRST] =
            !e->waits.ops[op->id].may_wait && has_product_first(e, op->regions[0]);
    }
}

tw_function *tw_estimate_work(const tw_function *function, const tw_machine_model *model) {
    estimator e = {model->lanes, tw_find_waits(function), tw_analyze_indices(function)};
    tw_rewriter *r = tw_new_rewriter(function, note_work, &e);
    e.live = &r->live;
    return tw_rewrite(r);
}
