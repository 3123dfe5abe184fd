// A loop that adds up long tiles, only to reduce their sum afterwards, reduces each tile instead.
// The author's way suits a GPU's threads, but costs a CPU a load and a store for every vector.
#include "cpu/passes/operand.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"

// Enough to pay for a reduction across lanes in every iteration. A micro-kernel's costs less.
enum { LEAST_VECTORS = 16, LEAST_QUANTISED_VECTORS = 4 };

typedef struct {
    const tw_liveness *live;
    int lanes;
    const tw_op **reductions; // by the id of a loop's result, and of the sum that it yields
    const tw_value **sources; // by the id of a reduction: that result
} fuser;

// Which operand of the op is the running result, or -1 if it combines in another way.
static int running_operand(const tw_op *op, const tw_value *carried, tw_opcode combiner) {
    if (!op || op->attrs[TW_ATTR_FLUSH] || op->attrs[TW_ATTR_ROUNDING] ||
        op->attrs[TW_ATTR_PROPAGATE_NAN]) {
        return -1;
    }
    if (op->opcode == TW_OP_FMA) {
        return combiner == TW_OP_ADD && tw_operand(op, 2) == carried ? 2 : -1;
    }
    return op->opcode != combiner         ? -1
           : tw_operand(op, 0) == carried ? 0
           : tw_operand(op, 1) == carried ? 1
                                          : -1;
}

// Whether the reduction of the tile is any of its elements.
static bool is_idempotent(const tw_value *tile, tw_opcode combiner) {
    return combiner == TW_OP_ADD ? tw_is_zero(tile)
                                 : tw_defined_by(tile, TW_OP_CONST) &&
                                       (combiner == TW_OP_MIN || combiner == TW_OP_MAX);
}

static void note_reduction(tw_op *op, void *state) {
    const fuser *f = state;
    const int *uses = f->live->uses;
    if (op->opcode != TW_OP_REDUCE || !f->live->ops[op->id] || op->attrs[TW_ATTR_FLUSH] ||
        op->attrs[TW_ATTR_ROUNDING] || op->attrs[TW_ATTR_PROPAGATE_NAN] ||
        tw_dtype_in(tw_result(op)->type.dtype, TW_NARROW_FLOATS)) {
        return;
    }
    const tw_value *result = tw_without_reshape(tw_operand(op, 0));
    const tw_op *loop = tw_defined_by(result, TW_OP_FOR);
    if (!loop || uses[tw_operand(op, 0)->id] > 1) {
        return;
    }
    int vectors = tw_operand(op, 0)->type.shape[op->attrs[TW_ATTR_AXIS]] / f->lanes;
    if (vectors <
        (tw_reads_quantised(loop->regions[0]) ? LEAST_QUANTISED_VECTORS : LEAST_VECTORS)) {
        return;
    }
    tw_opcode combiner = (tw_opcode)op->attrs[TW_ATTR_COMBINER];
    const tw_value *carried = tw_carried(loop, result->index);
    const tw_value *sum = tw_yielded(loop, 0, result->index);
    if (uses[result->id] == 1 && uses[carried->id] == 1 && uses[sum->id] == 1 &&
        running_operand(sum->op, carried, combiner) >= 0 &&
        is_idempotent(tw_initial(loop, result->index), combiner)) {
        f->reductions[result->id] = f->reductions[sum->id] = op;
        f->sources[op->id] = result;
    }
}

static void reduce_term(tw_rewriter *r, const tw_op *sum, const tw_op *reduction) {
    const fuser *f = r->state;
    const tw_value *result = f->sources[reduction->id];
    tw_opcode combiner = (tw_opcode)reduction->attrs[TW_ATTR_COMBINER];
    int running = running_operand(sum, tw_carried(result->op, result->index), combiner);
    tw_value **x = tw_mapped_spec(r, sum).operands.items;
    tw_value *term = running == 2 ? tw_binary(r, TW_OP_MUL, x[0], x[1]) : x[!running];
    term = tw_reduce(r, tw_reshape(r, term, tw_operand(reduction, 0)->type),
                     (int)reduction->attrs[TW_ATTR_AXIS], combiner);
    tw_map(r, tw_result(sum), tw_binary(r, combiner, x[running], term));
}

static void carry_reduced(tw_rewriter *r, const tw_op *loop) {
    const fuser *f = r->state;
    tw_op_spec spec = tw_mapped_spec(r, loop);
    tw_value **initial = spec.operands.items + loop->operands.count - loop->results.count;
    for (int i = 0; i < loop->results.count; i++) {
        const tw_op *reduction = f->reductions[loop->results.items[i]->id];
        uint64_t bits = 0;
        if (reduction && tw_is_const(*initial, &bits)) {
            *initial = tw_const(r, tw_result(reduction)->type, bits);
        }
        initial += tw_result_is_live(&r->live, loop, i);
    }
    tw_clone_as(r, loop, spec);
}

static void fuse_reductions(tw_rewriter *r, const tw_op *op) {
    const fuser *f = r->state;
    if (op->opcode == TW_OP_FOR) {
        carry_reduced(r, op);
    } else if (f->sources[op->id]) {
        tw_map(r, tw_result(op), tw_mapped(r, f->sources[op->id]));
    } else if (op->results.count == 1 && f->reductions[tw_result(op)->id]) {
        reduce_term(r, op, f->reductions[tw_result(op)->id]);
    } else if (op->opcode != TW_OP_RESHAPE || !f->reductions[tw_operand(op, 0)->id]) {
        tw_clone(r, op);
    }
}

tw_function *tw_fuse_reductions(const tw_function *function, const tw_machine_model *model) {
    fuser f = {NULL, model->lanes, TW_NEW(function->context, const tw_op *, function->value_count),
               TW_NEW(function->context, const tw_value *, function->op_count)};
    tw_rewriter *r = tw_new_rewriter(function, fuse_reductions, &f);
    f.live = &r->live;
    tw_walk(function->body, note_reduction, &f);
    return tw_rewrite(r);
}
