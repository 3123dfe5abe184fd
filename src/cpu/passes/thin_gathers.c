// Kernels that come from Triton read packed weights and their scales with an index for each weight,
// as in `words[k // 8, n] >> k % 8 * 4`. In a loop that multiplies such weights, this gathers each
// word once and repeats it, and makes the remainder a short count that repeats too. A micro-kernel
// can then read the words where they lie.
#include "cpu/passes/contraction.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"
#include "passes/recompute.h"

enum { MAX_VISITS = 100, ANY_RUN = 1 << 30 };

typedef struct {
    tw_indices indices;
    bool *is_product_loop; // by op id
    bool has_loop, has_changed;
    int visits;
} thinner;

// The power of two that the op gives the quotient or the remainder by, in any spelling; or 1.
static int64_t divisor_of(const tw_op *op) {
    int64_t divisor = 0;
    bool shifts = op->opcode == TW_OP_SHR;
    bool masks = op->opcode == TW_OP_AND;
    if (!(shifts || masks || op->opcode == TW_OP_FLOORDIV || op->opcode == TW_OP_MOD) ||
        tw_bytes(tw_result(op)->type.dtype) < 4 || !tw_is_integer(tw_operand(op, 1), &divisor) ||
        divisor <= 0 || divisor >= (shifts ? 30 : ANY_RUN)) {
        return 1;
    }
    divisor = shifts ? INT64_C(1) << divisor : divisor + masks;
    return divisor & (divisor - 1) ? 1 : divisor;
}

static bool is_quotient(const tw_op *op) {
    return op->opcode == TW_OP_FLOORDIV || op->opcode == TW_OP_SHR;
}

// If what it divides counts along the axis alone, from a multiple of the divisor or of its own
// length: the length of the runs that have one quotient. Else 1.
static int32_t period_of(const thinner *t, const tw_op *op, int axis) {
    int64_t divisor = divisor_of(op);
    if (divisor == 1) {
        return 1;
    }
    const tw_value *x = tw_operand(op, 0);
    int32_t extent = x->type.shape[axis];
    int32_t run = (int32_t)tw_min(divisor, extent);
    bool counts = !(extent & (extent - 1)) &&
                  tw_facts_of(&t->indices, x)->first_zeros >= __builtin_ctz((unsigned)run);
    for (int other = 0; other < x->type.rank; other++) {
        tw_step step = tw_step_along(&t->indices, x, other);
        counts &= tw_is_certain(step) && step.amount == (other == axis);
    }
    return counts && (is_quotient(op) || run == divisor) ? run : 1;
}

static bool is_followed(const tw_op *op, int axis) {
    return op && (tw_is_elementwise(op->opcode) || op->opcode == TW_OP_BROADCAST ||
                  (tw_only_rearranges(op) && tw_operand_axis(op, axis) >= 0));
}

// The length of the aligned runs along the axis in which the tile is constant.
static int32_t run_along(thinner *t, const tw_value *x, int axis) {
    const tw_op *op = x->op;
    if (axis < 0 || tw_defined_by(x, TW_OP_CONST)) {
        return ANY_RUN;
    }
    if (!is_followed(op, axis) || t->visits++ > MAX_VISITS) {
        return 1;
    }
    if (tw_only_rearranges(op)) {
        return run_along(t, tw_operand(op, 0), tw_operand_axis(op, axis));
    }
    if (is_quotient(op) && period_of(t, op, axis) > 1) {
        return period_of(t, op, axis);
    }
    int32_t run = ANY_RUN;
    for (int i = 0; i < op->operands.count; i++) {
        run = (int32_t)tw_min(run, run_along(t, tw_operand(op, i), axis));
    }
    return run;
}

// The first element of each run, or NULL.
static tw_value *thinned(tw_rewriter *r, const tw_value *x, int axis, int32_t run) {
    const tw_op *op = x->op;
    if (axis < 0) {
        return tw_mapped(r, x);
    }
    tw_op_spec spec = tw_mapped_spec(r, op);
    tw_value **operands = spec.operands.items;
    spec.type.shape[axis] /= run;
    int32_t period = is_quotient(op) ? period_of(r->state, op, axis) : 1;
    if (period > 1) {
        tw_value *first = tw_remake_element(r, tw_operand(op, 0), &(tw_point){0}, -1);
        if (!first) {
            return NULL;
        }
        first = tw_binary_with(r, TW_OP_FLOORDIV, first, divisor_of(op));
        tw_value *count = tw_positions(r, spec.type.dtype, spec.type, axis);
        return tw_binary(r, TW_OP_ADD, tw_broadcast(r, first, spec.type),
                         tw_binary_with(r, TW_OP_FLOORDIV, count, period / run));
    }
    for (int i = 0; i < op->operands.count; i++) {
        operands[i] = thinned(r, tw_operand(op, i),
                              tw_only_rearranges(op) ? tw_operand_axis(op, axis) : axis, run);
        if (!operands[i]) {
            return NULL;
        }
    }
    return tw_make(r, &spec);
}

// Splits the axis in two, of which `x` has the outer one or else the inner, and repeats it.
static tw_value *repeated(tw_rewriter *r, tw_value *x, tw_type whole, int axis, int32_t run,
                          bool has_outer) {
    tw_type split = whole;
    for (int later = split.rank++; later > axis; later--) {
        split.shape[later] = whole.shape[later - 1];
    }
    split.shape[axis] /= run;
    split.shape[axis + 1] = run;
    if (!has_outer) {
        return tw_reshape(r, tw_positions(r, whole.dtype, split, axis + 1), whole);
    }
    tw_type narrow = split;
    narrow.shape[axis + 1] = 1;
    return tw_reshape(r, tw_broadcast(r, tw_reshape(r, x, narrow), split), whole);
}

// A gather tests its own bounds, so the mask can wait until afterwards.
static tw_value *thin_gather(tw_rewriter *r, const tw_op *gather, int axis) {
    thinner *t = r->state;
    const tw_type *whole = &tw_result(gather)->type;
    int count = gather->operands.count;
    int32_t run = whole->shape[axis] & -whole->shape[axis];
    t->visits = 0;
    for (int i = 1; i < count - 2; i++) {
        run = (int32_t)tw_min(run, run_along(t, tw_operand(gather, i), axis));
    }
    if (run == 1 || run_along(t, tw_last_operand(gather), axis) < run) {
        return NULL;
    }
    tw_op_spec spec = tw_mapped_spec(r, gather);
    spec.type.shape[axis] /= run;
    for (int i = 1; i < count; i++) {
        spec.operands.items[i] = i == count - 2 ? tw_const(r, tw_with_dtype(spec.type, TW_I1), true)
                                                : thinned(r, tw_operand(gather, i), axis, run);
        if (!spec.operands.items[i]) {
            return NULL;
        }
    }
    return tw_select(r, tw_mapped_operand(r, gather, count - 2),
                     repeated(r, tw_result(tw_emit(r, &spec)), *whole, axis, run, true),
                     tw_mapped_operand(r, gather, count - 1));
}

static void thin(tw_rewriter *r, const tw_op *op) {
    thinner *t = r->state;
    const tw_op *loop = op->block->owner;
    const tw_type *type = op->results.count == 1 ? &tw_result(op)->type : NULL;
    bool may_change = loop && t->is_product_loop[loop->id] && type && tw_is_tile(type) &&
                      type->rank < TW_MAX_RANK;
    for (int axis = 0; may_change && axis < type->rank; axis++) {
        int32_t period = is_quotient(op) ? 1 : period_of(t, op, axis);
        tw_value *replacement = period > 1 ? repeated(r, NULL, *type, axis, period, false)
                                : op->opcode == TW_OP_GATHER ? thin_gather(r, op, axis)
                                                             : NULL;
        if (replacement) {
            tw_map(r, tw_result(op), replacement);
            t->has_changed = true;
            return;
        }
    }
    tw_clone(r, op);
}

static void note_loop(tw_op *op, void *state) {
    thinner *t = state;
    t->is_product_loop[op->id] =
        op->opcode == TW_OP_FOR && tw_may_contract(op) && tw_reads_quantised(op->regions[0]);
    t->has_loop |= t->is_product_loop[op->id];
}

tw_function *tw_thin_gathers(const tw_function *function, const tw_machine_model *model) {
    thinner t = {.is_product_loop = TW_NEW(function->context, bool, function->op_count)};
    tw_walk(function->body, note_loop, &t);
    t.indices = t.has_loop ? tw_analyze_indices(function) : t.indices;
    tw_function *result = tw_rewrite(tw_new_rewriter(function, thin, &t));
    // The first words may be quotients of a loop's index.
    return t.has_changed ? tw_induction(result, model) : result;
}
