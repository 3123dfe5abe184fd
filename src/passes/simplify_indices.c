// Tidies the scalar arithmetic on indices that other passes leave: terms that cancel, and clamps
// and tests whose outcome the ranges show.
#include "analysis/linear.h"
#include "passes/build.h"
#include "passes/passes.h"

enum { MAX_DEPTH = 6 };

static bool is_sum(const tw_value *value) {
    const tw_op *op = value->op;
    return op && (op->opcode == TW_OP_ADD || op->opcode == TW_OP_SUB || op->opcode == TW_OP_NEG ||
                  (op->opcode == TW_OP_MUL && tw_defined_by(tw_last_operand(op), TW_OP_CONST)));
}

static int count_ops(const tw_value *value, int depth) {
    int count = is_sum(value) && depth < MAX_DEPTH;
    for (int i = 0; count > 0 && i < value->op->operands.count; i++) {
        count += count_ops(tw_operand(value->op, i), depth + 1);
    }
    return count;
}

static int depth_of(const tw_rewriter *r, const tw_value *value) {
    int depth = r->depth;
    while (r->open[depth] != value->block) {
        depth--;
    }
    return depth;
}

// Outer terms come first, so that their sum leaves the inner loops.
static tw_value *rebuilt(tw_rewriter *r, const tw_linear_form *sum) {
    tw_value *total = tw_index(r, sum->constant);
    for (int depth = 0; depth <= r->depth; depth++) {
        for (int i = 0; i < 2 * sum->count; i++) {
            tw_value *x = (tw_value *)sum->terms[i % sum->count].value;
            int64_t factor = sum->terms[i % sum->count].factor;
            if (depth_of(r, x) == depth && (factor == -1) == (i >= sum->count)) {
                total = factor == -1 ? tw_binary(r, TW_OP_SUB, total, x)
                                     : tw_binary(r, TW_OP_ADD, total,
                                                 tw_binary_with(r, TW_OP_MUL, x, factor));
            }
        }
    }
    return total;
}

static tw_value *without_cancelling_terms(tw_rewriter *r, tw_value *value) {
    tw_linear_form sum = {0};
    if (!is_sum(value) || !tw_add_to_linear(NULL, &sum, value, 1, false)) {
        return value;
    }
    int count = sum.count + (sum.constant != 0) - 1;
    bool has_positive = sum.constant != 0 || sum.count == 0;
    for (int i = 0; i < sum.count; i++) {
        count += sum.terms[i].factor != 1 && sum.terms[i].factor != -1;
        has_positive |= sum.terms[i].factor != -1;
    }
    return count + !has_positive < count_ops(value, 0) ? rebuilt(r, &sum) : value;
}

// What the op's result is for every value that its operands may have, or NULL.
static tw_value *decided_by_ranges(tw_rewriter *r, const tw_op *op) {
    const tw_index_facts *a = tw_facts_of(r->state, tw_operand(op, 0));
    const tw_index_facts *b = tw_facts_of(r->state, tw_last_operand(op));
    if (tw_operand(op, 0)->type.dtype == TW_U64 && (a->low < 0 || b->low < 0)) {
        return NULL;
    }
    switch (op->opcode) {
    case TW_OP_MIN:
    case TW_OP_MAX:
        return a->high <= b->low || tw_operand(op, 0) == tw_operand(op, 1)
                   ? tw_mapped_operand(r, op, op->opcode == TW_OP_MAX)
               : b->high <= a->low ? tw_mapped_operand(r, op, op->opcode == TW_OP_MIN)
                                   : NULL;
    case TW_OP_LT:
        return a->high < b->low || a->low >= b->high ? tw_truth(r, a->high < b->low) : NULL;
    case TW_OP_LE:
        return a->high <= b->low || a->low > b->high ? tw_truth(r, a->high <= b->low) : NULL;
    case TW_OP_CAST: {
        // One that undoes a cast which lost nothing.
        const tw_op *before = tw_defined_by(tw_operand(op, 0), TW_OP_CAST);
        const tw_value *x = before ? tw_operand(before, 0) : NULL;
        bool is_undone = x && x->type.dtype == TW_I64 && tw_result(op)->type.dtype == TW_I64 &&
                         tw_operand(op, 0)->type.dtype == TW_I32 &&
                         tw_facts_of(r->state, x)->low >= INT32_MIN &&
                         tw_facts_of(r->state, x)->high <= INT32_MAX;
        return is_undone ? tw_mapped(r, x) : NULL;
    }
    default:
        return NULL;
    }
}

static void simplify_index(tw_rewriter *r, const tw_op *op) {
    if (!tw_is_elementwise(op->opcode) || !tw_is_scalar(&tw_result(op)->type) ||
        !tw_dtype_in(tw_operand(op, 0)->type.dtype, TW_INTEGERS)) {
        tw_clone(r, op);
        return;
    }
    tw_value *simpler = decided_by_ranges(r, op);
    const tw_op *negation =
        op->opcode == TW_OP_MUL ? tw_defined_by(tw_mapped_operand(r, op, 0), TW_OP_NEG) : NULL;
    if (negation) {
        simpler =
            tw_unary(r, TW_OP_NEG,
                     tw_binary(r, TW_OP_MUL, tw_operand(negation, 0), tw_mapped_operand(r, op, 1)));
    }
    if (!simpler) {
        tw_op_spec spec = tw_mapped_spec(r, op);
        simpler = tw_make(r, &spec);
    }
    tw_map(r, tw_result(op),
           simpler->type.dtype == TW_I64 ? without_cancelling_terms(r, simpler) : simpler);
}

tw_function *tw_simplify_indices(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    tw_indices indices = tw_analyze_indices(function);
    return tw_rewrite(tw_new_rewriter(function, simplify_index, &indices));
}
