// Gives a cheap reduction over vectors several partial results, which hides its combiner's latency.
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"

// A costlier body hides that latency by itself.
enum { COPIES = 4, GREATEST_COST = 12 };

typedef struct {
    tw_indices indices;
    int lanes;
} unroller;

static bool is_worth_unrolling(const tw_rewriter *r, const tw_op *loop) {
    const unroller *u = r->state;
    if (!tw_is_nest_loop(loop) || loop->attrs[TW_ATTR_ORDERED] || loop->results.count == 0 ||
        tw_iteration_bound(&u->indices, loop) < COPIES) {
        return false;
    }
    int cost = 0;
    TW_FOR_EACH_OP (op, loop->regions[0]) {
        cost += r->live.ops[op->id] && op->results.count > 0 && tw_is_tile(&tw_result(op)->type)
                    ? tw_ops[op->opcode].cost
                    : 0;
    }
    for (int i = 0; i < loop->results.count; i++) {
        if (!tw_result_is_live(&r->live, loop, i) || !tw_combining_op(loop, i)) {
            return false;
        }
    }
    return cost <= GREATEST_COST;
}

static tw_values emit_copies(tw_rewriter *r, const tw_op *old, tw_value *start, tw_value *end,
                             int copies, tw_values partials) {
    const unroller *u = r->state;
    int count = partials.count;
    tw_values carried = {0};
    for (int i = 0; i < copies * count; i++) {
        TW_PUSH(r->context, &carried, partials.items[i % count]);
    }
    tw_loop loop = tw_begin_range(r, start, end, (int64_t)copies * u->lanes, carried);
    loop.spec.attrs[TW_ATTR_NEST] = true;
    carried.count = 0;
    for (int copy = 0; copy < copies; copy++) {
        tw_map_iteration(r, old, tw_binary_with(r, TW_OP_ADD, loop.index, (int64_t)copy * u->lanes),
                         (tw_values){loop.carried.items + (ptrdiff_t)copy * count, count});
        tw_values next = tw_rewrite_iteration(r, old);
        for (int i = 0; i < count; i++) {
            TW_PUSH(r->context, &carried, next.items[i]);
        }
    }
    tw_values results = tw_end_loop(r, &loop, carried);
    for (int i = 0; i < results.count; i++) {
        carried.items[i] = results.items[i];
    }
    for (int half = results.count / 2; half >= count; half /= 2) {
        for (int i = 0; i < half; i++) {
            carried.items[i] = tw_binary(r, tw_combining_op(old, i % count)->opcode,
                                         carried.items[i], carried.items[half + i]);
        }
    }
    carried.count = count;
    return carried;
}

static void unroll(tw_rewriter *r, const tw_op *op) {
    const unroller *u = r->state;
    if (!is_worth_unrolling(r, op)) {
        tw_clone(r, op);
        return;
    }
    tw_value *start = tw_mapped_operand(r, op, TW_FOR_START);
    tw_value *end = tw_mapped_operand(r, op, TW_FOR_END);
    tw_value *split = tw_binary(r, TW_OP_ADD, start,
                                tw_binary_with(r, TW_OP_AND, tw_binary(r, TW_OP_SUB, end, start),
                                               -COPIES * (int64_t)u->lanes));
    tw_values partials = emit_copies(r, op, start, split, COPIES, tw_initial_values(r, op));
    tw_map_results(r, op, split == end ? partials : emit_copies(r, op, split, end, 1, partials));
}

tw_function *tw_unroll(const tw_function *function, const tw_machine_model *model) {
    unroller u = {tw_analyze_indices(function), model->lanes};
    tw_rewriter *r = tw_new_rewriter(function, unroll, &u);
    r->hoists_tiles = true;
    return tw_rewrite(r);
}
