// Makes each nest's innermost loop take a vector of iterations at a time. Lanes past its end are
// masked off, and a reduction keeps a partial result in each lane.
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"

typedef struct {
    tw_indices indices;
    int lanes;
    // By the id of an old value in the loop. The rewriter maps it to its first lane, or to NULL.
    tw_value **vectors;
    const tw_op *loop;
    tw_value *is_inside; // the lanes before the loop's end
} vectorizer;

static tw_value *splat(tw_rewriter *r, tw_value *scalar) {
    const vectorizer *v = r->state;
    return tw_broadcast(r, scalar, tw_vector_type(scalar->type.dtype, v->lanes));
}

static tw_value *vector_of(tw_rewriter *r, const tw_value *old) {
    const vectorizer *v = r->state;
    return old->block == v->loop->regions[0] ? v->vectors[old->id] : splat(r, tw_mapped(r, old));
}

// A comparison of a widened i32 with something from outside the loop, in half as many registers; or
// NULL. Bounds tests of indices that come from memory are such.
static tw_value *compare_narrowly(tw_rewriter *r, const tw_op *op) {
    const vectorizer *v = r->state;
    int side = tw_operand(op, 0)->block != op->block; // of what varies
    const tw_value *narrow = tw_unwidened(tw_operand(op, side));
    if (narrow == tw_operand(op, side) || tw_operand(op, !side)->block == op->block ||
        tw_step_with(&v->indices, narrow, tw_loop_index(v->loop)).kind != TW_STEP_IRREGULAR) {
        return NULL;
    }
    tw_value *bound = tw_mapped_operand(r, op, !side);
    tw_value *near =
        tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_MIN, bound, INT32_MAX), INT32_MIN);
    tw_value *x[2];
    x[side] = vector_of(r, narrow);
    x[!side] = splat(r, tw_cast(r, near, TW_I32));
    // A bound that is out of reach decides for every lane.
    tw_value *beyond =
        side ? tw_binary(r, TW_OP_LT, bound, near) : tw_binary(r, TW_OP_LT, near, bound);
    return tw_select(r, splat(r, tw_binary(r, TW_OP_EQ, bound, near)),
                     tw_binary(r, op->opcode, x[0], x[1]), splat(r, beyond));
}

static void widen_arithmetic(tw_rewriter *r, const tw_op *op) {
    vectorizer *v = r->state;
    const tw_value *result = tw_result(op);
    tw_op_spec spec = tw_mapped_spec(r, op);
    bool has_first = tw_dtype_in(result->type.dtype, TW_INTEGERS);
    for (int i = 0; i < op->operands.count; i++) {
        has_first &= spec.operands.items[i] != NULL;
    }
    tw_map(r, result, has_first ? tw_make(r, &spec) : NULL);
    tw_step step = tw_step_with(&v->indices, result, tw_loop_index(v->loop));
    if (has_first && tw_is_certain(step)) {
        v->vectors[result->id] = tw_ramp(r, tw_mapped(r, result), step.amount, v->lanes);
        return;
    }
    v->vectors[result->id] =
        op->opcode == TW_OP_LT || op->opcode == TW_OP_LE ? compare_narrowly(r, op) : NULL;
    if (v->vectors[result->id]) {
        return;
    }
    for (int i = 0; i < op->operands.count; i++) {
        spec.operands.items[i] = vector_of(r, tw_operand(op, i));
    }
    spec.type = tw_vector_type(spec.type.dtype, v->lanes);
    v->vectors[result->id] = tw_make(r, &spec);
}

static void widen_access(tw_rewriter *r, const tw_op *op) {
    vectorizer *v = r->state;
    tw_pointer at = {tw_mapped_operand(r, op, 0), tw_mapped_operand(r, op, 1), v->is_inside};
    tw_step step = tw_step_with(&v->indices, tw_operand(op, 1), tw_loop_index(v->loop));
    if (!at.offset || !tw_is_certain(step) || step.amount != tw_bytes(at.array->type.dtype)) {
        at.offset = vector_of(r, tw_operand(op, 1));
    }
    if (op->operands.count >= 4) {
        at.mask = tw_binary(r, TW_OP_AND, vector_of(r, tw_operand(op, 2)), at.mask);
    }
    tw_value *last = op->operands.count > 2
                         ? vector_of(r, tw_last_operand(op))
                         : tw_const(r, tw_vector_type(at.array->type.dtype, v->lanes), 0);
    if (op->opcode == TW_OP_READ) {
        tw_map(r, tw_result(op), NULL);
        v->vectors[tw_result(op)->id] = tw_read_at(r, at, last);
        return;
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.type = last->type;
    tw_value *x[] = {at.array, at.offset, at.mask, last, last};
    x[TW_ATOMIC_VALUE] =
        op->opcode == TW_OP_ATOMIC ? vector_of(r, tw_operand(op, TW_ATOMIC_VALUE)) : last;
    spec.operands = (tw_values){x, op->opcode == TW_OP_ATOMIC ? 5 : 4, 0};
    tw_access_memory(r, spec);
}

// Each step combines the lanes whose numbers differ in one bit.
static tw_value *reduce_lanes(tw_rewriter *r, tw_opcode combiner, tw_value *x, int64_t used) {
    const vectorizer *v = r->state;
    int lanes[TW_MAX_LANES] = {0};
    for (int bit = v->lanes / 2; bit > 0; bit /= 2) {
        for (int i = 0; i < v->lanes; i++) {
            lanes[i] = i ^ bit;
        }
        x = bit < used ? tw_binary(r, combiner, x, tw_shuffle_lanes(r, x, x, lanes, v->lanes)) : x;
    }
    return tw_shuffle_lanes(r, x, x, &(int){0}, 1);
}

// The lanes past the loop's end get the combiner's identity.
static tw_value *combined_lanes(tw_rewriter *r, const tw_op *op) {
    const vectorizer *v = r->state;
    const tw_value *identity = tw_initial(v->loop, tw_operand(op, 0)->index - 1);
    return tw_select(r, v->is_inside, vector_of(r, tw_operand(op, 1)), vector_of(r, identity));
}

// In each step, the upper half of every block of lanes takes in the last lane of the lower half.
static tw_value *scan_lanes(tw_rewriter *r, const tw_op *op) {
    const vectorizer *v = r->state;
    tw_value *x = combined_lanes(r, op);
    tw_value *identity = vector_of(r, tw_initial(v->loop, tw_operand(op, 0)->index - 1));
    for (int half = 1; half < v->lanes; half *= 2) {
        int lanes[TW_MAX_LANES];
        for (int i = 0; i < v->lanes; i++) {
            lanes[i] = i & half ? (i & -half) - 1 : v->lanes + i;
        }
        x = tw_binary(r, op->opcode, tw_shuffle_lanes(r, x, identity, lanes, v->lanes), x);
    }
    return x;
}

// A scan carries its total so far in every lane, and only one op a vector waits for that.
static void widen_scan(tw_rewriter *r, const tw_op *op) {
    const vectorizer *v = r->state;
    tw_value *x = scan_lanes(r, op);
    tw_value **carried = &v->vectors[tw_operand(op, 0)->id];
    int lanes[TW_MAX_LANES];
    for (int i = 0; i < v->lanes; i++) {
        lanes[i] = v->lanes - 1;
    }
    tw_map(r, tw_result(op), NULL);
    v->vectors[tw_result(op)->id] = tw_binary(r, op->opcode, *carried, x);
    *carried = tw_binary(r, op->opcode, *carried, tw_shuffle_lanes(r, x, x, lanes, v->lanes));
}

static bool is_scan_step(const vectorizer *v, const tw_op *op) {
    const tw_value *x = op->operands.count > 0 ? tw_operand(op, 0) : NULL;
    return v->loop->attrs[TW_ATTR_ORDERED] && x && !x->op && x->block == op->block &&
           x->index > 0 && tw_combining_op(v->loop, x->index - 1) == op;
}

static tw_value *next_partial(tw_rewriter *r, int index) {
    const vectorizer *v = r->state;
    const tw_op *op = tw_combining_op(v->loop, index);
    if (!op) {
        return vector_of(r, tw_yielded(v->loop, 0, index));
    }
    tw_value *carried = vector_of(r, tw_operand(op, 0));
    return is_scan_step(v, op) ? carried : tw_binary(r, op->opcode, carried, combined_lanes(r, op));
}

static void vectorize_loop(tw_rewriter *r, const tw_op *old) {
    vectorizer *v = r->state;
    tw_values carried = tw_initial_values(r, old);
    for (int i = 0; i < carried.count; i++) {
        carried.items[i] = splat(r, carried.items[i]);
    }
    tw_value *end = tw_mapped_operand(r, old, TW_FOR_END);
    tw_loop loop = tw_begin_range(r, tw_index(r, 0), end, v->lanes, carried);
    loop.spec.attrs[TW_ATTR_NEST] = true;
    loop.spec.attrs[TW_ATTR_ORDERED] = old->attrs[TW_ATTR_ORDERED];
    v->loop = old;
    tw_map(r, tw_loop_index(old), loop.index);
    v->vectors[tw_loop_index(old)->id] = tw_ramp(r, loop.index, 1, v->lanes);
    v->is_inside =
        tw_facts_of(&v->indices, tw_operand(old, TW_FOR_END))->zeros >=
                __builtin_ctz((unsigned)v->lanes)
            ? splat(r, tw_truth(r, true))
            : tw_binary(r, TW_OP_LT, tw_ramp(r, tw_cast(r, loop.index, TW_I32), 1, v->lanes),
                        splat(r, tw_cast(r, end, TW_I32)));
    for (int i = 0, kept = 0; i < old->results.count; i++) {
        v->vectors[tw_carried(old, i)->id] =
            tw_result_is_live(&r->live, old, i) ? loop.carried.items[kept++] : NULL;
    }
    tw_rewrite_ops(r, old->regions[0]);
    carried = TW_NO_VALUES;
    for (int i = 0; i < old->results.count; i++) {
        if (tw_result_is_live(&r->live, old, i)) {
            TW_PUSH(r->context, &carried, next_partial(r, i));
        }
    }
    v->loop = NULL;
    r->location = old->location;
    tw_value **partials = tw_end_loop(r, &loop, carried).items;
    for (int i = 0; i < old->results.count; i++) {
        const tw_op *op = tw_combining_op(old, i);
        if (tw_result_is_live(&r->live, old, i)) {
            tw_map(r, old->results.items[i],
                   reduce_lanes(r, op ? op->opcode : TW_OP_ADD, *partials++,
                                op && !old->attrs[TW_ATTR_ORDERED]
                                    ? tw_iteration_bound(&v->indices, old)
                                    : 1));
        }
    }
}

static void vectorize(tw_rewriter *r, const tw_op *op) {
    const vectorizer *v = r->state;
    if (tw_is_nest_loop(op) && !tw_inner_loop(op)) {
        vectorize_loop(r, op);
    } else if (!v->loop || op->opcode == TW_OP_PREFETCH) {
        tw_clone(r, op);
    } else if (is_scan_step(v, op)) {
        widen_scan(r, op);
    } else if (tw_is_pure(op->opcode)) {
        widen_arithmetic(r, op);
    } else {
        widen_access(r, op);
    }
}

tw_function *tw_vectorize(const tw_function *function, const tw_machine_model *model) {
    vectorizer v = {tw_analyze_indices(function), model->lanes,
                    TW_NEW(function->context, tw_value *, function->value_count)};
    tw_rewriter *r = tw_new_rewriter(function, vectorize, &v);
    r->hoists_tiles = true;
    return tw_rewrite(r);
}
