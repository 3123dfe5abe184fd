// Rewrites the composite ops in terms of simpler ones. Needs a function without tensors.
#include "passes/expand.h"

#include "analysis/alias.h"
#include "passes/sorter.h"

static tw_bounded exactly(tw_rewriter *r, int64_t number) {
    return (tw_bounded){tw_index(r, number), (int32_t)number};
}

static void expand_argsort(tw_rewriter *r, const tw_op *op) {
    tw_value *x = tw_mapped_operand(r, op, 0);
    const tw_type *result = &tw_result(op)->type;
    int axis = (int)op->attrs[TW_ATTR_AXIS];
    tw_sorter s = {r,
                   ((const tw_expander *)r->state)->model,
                   op,
                   .lines = exactly(r, tw_elements(result) / result->shape[axis]),
                   .length = exactly(r, x->type.shape[axis]),
                   .count = exactly(r, result->shape[axis])};
    tw_begin_sort(&s);
    tw_add_to_sort(&s, x, tw_index(r, 0));
    tw_sort_lines(&s);
    tw_map(r, tw_result(op), tw_sorted_indices(&s, *result, tw_index(r, 0)));
}

static void expand(tw_rewriter *r, const tw_op *op) {
    static tw_rule *const rules[TW_OP_COUNT] = {
        [TW_OP_EXTRACT] = tw_expand_extract,     [TW_OP_INSERT] = tw_expand_insert,
        [TW_OP_CONCAT] = tw_expand_concat,       [TW_OP_SCAN] = tw_expand_scan,
        [TW_OP_SCAN_WITH] = tw_expand_scan_with, [TW_OP_REDUCE_WITH] = tw_expand_reduce_with,
        [TW_OP_ARGSORT] = expand_argsort,
    };
    if (tw_has_trait(op->opcode, TW_COMPOSITE)) {
        rules[op->opcode](r, op);
    } else if (op->opcode != TW_OP_STORE || !tw_store_parts(r, op)) {
        tw_clone(r, op);
    }
}

tw_function *tw_expand(const tw_function *function, const tw_machine_model *model) {
    tw_expander e = {model, tw_written_parameters(function),
                     TW_NEW(function->context, tw_value *, function->value_count)};
    return tw_rewrite(tw_new_rewriter(function, expand, &e));
}
