#include "cpu/passes/contraction.h"

#include "analysis/alias.h"
#include "analysis/linear.h"
#include "passes/box.h"
#include "passes/build.h"
#include "passes/remarks.h"

typedef struct {
    tw_rewriter *r;
    const tw_indices *indices;
    const tw_op *loop;
    bool *is_carried; // by value id: it depends on what the loop carries
    bool has_obstacle;
} survey;

static void note_op(tw_op *op, void *state) {
    survey *s = state;
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    const tw_value *written = op_class == TW_WRITES ? tw_root_array(tw_operand(op, 0)) : NULL;
    s->has_obstacle |=
        op_class == TW_EFFECT || tw_is_loop(op) ||
        (written && !(tw_defined_by(written, TW_OP_ALLOC) && tw_defined_inside(written, s->loop)));
    bool depends = false;
    for (const tw_op *user = op; user != s->loop; user = user->block->owner) {
        for (int i = 0; i < user->operands.count; i++) {
            const tw_value *x = tw_operand(user, i);
            depends |= s->is_carried[x->id] || s->is_carried[tw_root_array(x)->id];
        }
    }
    const tw_op *maker =
        op->opcode == TW_OP_YIELD && op->block->owner != s->loop ? op->block->owner : op;
    for (int i = 0; i < maker->results.count; i++) {
        s->is_carried[maker->results.items[i]->id] |= depends;
    }
    if (written && depends && !s->has_obstacle) {
        s->is_carried[written->id] = true;
    }
}

bool tw_may_contract(const tw_op *loop) {
    bool reduces = false;
    TW_FOR_EACH_OP (op, loop->regions[0]) {
        if (tw_is_loop(op)) {
            return false;
        }
        reduces |= tw_has_trait(op->opcode, TW_REDUCES);
    }
    return reduces;
}

bool tw_can_run_apart(const tw_op *loop, bool *is_carried) {
    survey s = {.loop = loop, .is_carried = is_carried};
    for (int i = 0; i < loop->results.count; i++) {
        is_carried[tw_carried(loop, i)->id] = true;
    }
    tw_walk(loop->regions[0], note_op, &s);
    return !s.has_obstacle;
}

bool tw_find_slope(const tw_indices *indices, const tw_op *loop, const tw_value *scalar,
                   int64_t *slope) {
    const tw_value *index = tw_loop_index(loop);
    tw_step step = tw_step_with(indices, scalar, index);
    if (step.kind == TW_STEP_KNOWN) {
        *slope = step.amount;
        return true;
    }
    *slope = 0;
    tw_linear_form sum = {0};
    bool is_linear = tw_add_to_linear(indices, &sum, scalar, 1, true);
    for (int i = 0; i < sum.count; i++) {
        *slope = sum.terms[i].value == index ? sum.terms[i].factor : *slope;
        is_linear &= sum.terms[i].value == index ||
                     tw_stays(tw_step_with(indices, sum.terms[i].value, index));
    }
    return is_linear;
}

// Whether each iteration adds just so much to the scalar.
static bool advances_by(const survey *s, const tw_value *origin, int64_t amount) {
    int64_t slope = 0;
    int64_t step = 0;
    return tw_find_slope(s->indices, s->loop, origin, &slope) &&
           (amount == 0 ? slope == 0
                        : tw_is_integer(tw_operand(s->loop, TW_FOR_STEP), &step) && step > 0 &&
                              amount % step == 0 && slope == amount / step);
}

static tw_value *place_load(const survey *s, const tw_op *load, int side,
                            tw_gemm_operand *operand) {
    tw_rewriter *r = s->r;
    tw_point first = {s->loop};
    operand->array = tw_remake(r, tw_operand(load, 0), &first);
    tw_bind(&first, tw_loop_index(s->loop), tw_mapped_operand(r, s->loop, TW_FOR_START));
    const tw_type *tile = &tw_result(load)->type;
    bool walks = operand->array != NULL;
    for (int axis = 0; walks && axis < tile->rank; axis++) {
        operand->origin[axis] = tw_remake(r, tw_operand(load, 1 + axis), &first);
        walks = operand->origin[axis] &&
                advances_by(s, tw_operand(load, 1 + axis),
                            axis == tw_depth_axis(operand, side) ? tile->shape[axis] : 0);
    }
    return tw_truth(r, walks);
}

static tw_value *place_gather(const survey *s, const tw_op *gather, int side,
                              tw_gemm_operand *operand) {
    tw_rewriter *r = s->r;
    tw_domain domain = tw_tile_domain(r, s->indices, tw_result(gather)->type);
    tw_extend_domain(&domain, s->loop, tw_depth_axis(operand, side),
                     tw_count_iterations(r, s->loop));
    tw_box box;
    if (!tw_is_zero(tw_last_operand(gather)) || tw_dtype_in(domain.tile.dtype, TW_TINY_FLOATS) ||
        !tw_find_box(&domain, gather, tw_same_axes(&domain), &box)) {
        return tw_truth(r, false);
    }
    operand->array = box.view;
    for (int axis = 0; axis < domain.tile.rank; axis++) {
        operand->origin[axis] = box.origin[axis];
    }
    return box.holds;
}

static tw_contraction describe(const survey *s, const tw_op *product, int result) {
    tw_contraction c = {product, result};
    for (int side = 0; side < 2; side++) {
        tw_gemm_operand *operand = &c.operands[side];
        operand->form = tw_trace_operand(tw_operand(product, side));
        const tw_value *tile = operand->form.tile;
        c.holds[side] = tw_readable_load(tile) ? place_load(s, tile->op, side, operand)
                        : tw_defined_by(tile, TW_OP_GATHER)
                            ? place_gather(s, tile->op, side, operand)
                            : tw_truth(s->r, false);
    }
    return c;
}

static const tw_op *product_in(const survey *s, const tw_value *sum) {
    const tw_op *product = tw_defined_by(tw_without_reshape(sum), TW_OP_MMA);
    return product && product->block == s->loop->regions[0] ? product : NULL;
}

// Whether the result is its initial value plus products, whose operands are not made from sums.
static bool is_sum_of_products(const survey *s, int result) {
    const tw_value *sum = tw_yielded(s->loop, 0, result);
    const tw_op *last = product_in(s, sum);
    bool is_independent = true;
    for (const tw_op *product = last; product; product = product_in(s, sum)) {
        is_independent &= !s->is_carried[tw_operand(product, 0)->id] &&
                          !s->is_carried[tw_operand(product, 1)->id] &&
                          tw_same_type(&tw_result(product)->type, &tw_result(last)->type);
        sum = tw_operand(product, 2);
    }
    if (!last || tw_without_reshape(sum) != tw_carried(s->loop, result)) {
        return false;
    }
    if (s->has_obstacle || !is_independent) {
        tw_remark(s->r, "the loop multiplies tile by tile, since %s",
                  s->has_obstacle ? "it also stores, prints, waits or has a loop inside"
                                  : "an operand depends on a value that it carries");
    }
    return !s->has_obstacle && is_independent;
}

tw_contractions tw_find_contractions(tw_rewriter *r, const tw_indices *indices, const tw_op *loop,
                                     bool *is_carried) {
    survey s = {r, indices, loop, is_carried};
    tw_contractions found = {0};
    bool has_product = false;
    for (int i = 0; i < loop->results.count; i++) {
        has_product |= product_in(&s, tw_yielded(loop, 0, i)) != NULL;
    }
    if (!has_product) {
        return found;
    }
    s.has_obstacle = !tw_can_run_apart(loop, is_carried);
    for (int i = 0; i < loop->results.count; i++) {
        if (!r->live.uses[loop->results.items[i]->id]) {
            continue;
        }
        if (!is_sum_of_products(&s, i)) {
            found.has_other_results = true;
            continue;
        }
        for (const tw_op *product = product_in(&s, tw_yielded(loop, 0, i)); product;
             product = product_in(&s, tw_operand(product, 2))) {
            TW_PUSH(r->context, &found, describe(&s, product, i));
        }
    }
    return found;
}
