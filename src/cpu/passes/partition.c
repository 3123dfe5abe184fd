// Splits a loop over vectors where its masks change, so that only the valid part of a tile costs
// much. Take a row of 1100 elements in a tile of 2048, with 8 lanes:
//
//   the interior, up to 1096, has no masks;
//   the boundary, up to 1104, has them all;
//   the exterior reads only padding, so what it computes is the same throughout, and is done once.
//
// The interior runs first. The other two are `ordered`, which tells later passes to leave them.
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"
#include "passes/affine.h"
#include "passes/remarks.h"

// Vectors in a loop that is either all interior or all boundary, so that its length stays constant.
enum { SHORT_WITH_ACCESSES = 2, SHORT_WITH_SELECTS = 16 };

typedef enum { INTERIOR, BOUNDARY, EXTERIOR } part;

// An old mask that is the same in all of a part, or old offsets that are affine there.
typedef struct {
    const tw_value *old;
    bool truth;
    tw_value *first;
    int64_t step;
} fact;

typedef struct {
    fact *items;
    int count, capacity;
} facts;

typedef struct {
    const tw_op *loop;
    tw_domain domain;
    tw_value *top; // the loop's end, in whole vectors
    // Places at which the interior starts and ends, and the exterior starts; or NULL.
    tw_value *low, *high, *beyond;
    tw_value *holds;        // without this, there is only a boundary
    tw_value *has_interior; // as far as what is the same all along the row can tell
    facts in[EXTERIOR + 1];
    bool guesses_step; // of the access being surveyed
} plan;

typedef struct {
    tw_indices indices;
    int lanes;
    const fact **assumed; // by old value id, in the part being emitted
    const tw_op *loop;
    part part;
} partitioner;

static tw_value *bounded(tw_rewriter *r, tw_opcode opcode, tw_value *bound, tw_value *other) {
    return bound && bound != other ? tw_binary(r, opcode, bound, other) : other;
}

static bool is_among(const facts *known, int count, const tw_conjunct *c) {
    bool is_found = false;
    for (int i = 0; i < count; i++) {
        is_found |= known->items[i].old == c->leaf && known->items[i].truth == c->truth;
    }
    return is_found;
}

// `edge` is the place where the part changes; or if its step is 0, whether it holds.
static void narrow_interior(tw_rewriter *r, plan *p, const tw_conjunct *c, int64_t step,
                            tw_value *edge) {
    tw_value **bound = step > 0 ? &p->low : step < 0 ? &p->high : &p->has_interior;
    *bound = bounded(r, step > 0 ? TW_OP_MAX : step < 0 ? TW_OP_MIN : TW_OP_AND, *bound, edge);
    TW_PUSH(r->context, &p->in[INTERIOR], (fact){c->leaf, c->truth});
}

// A margin whose step only the run knows is taken to be that of a contiguous index.
static void add_unit_margin(tw_rewriter *r, plan *p, const tw_conjunct *c) {
    const tw_affine *a = &c->margin;
    tw_value *falls = tw_binary_with(r, TW_OP_EQ, a->steps[0], -1);
    tw_value *is_unit = tw_binary(r, TW_OP_OR, falls, tw_binary_with(r, TW_OP_EQ, a->steps[0], 1));
    p->holds = tw_binary(r, TW_OP_AND, p->holds, tw_binary(r, TW_OP_AND, a->holds, is_unit));
    narrow_interior(r, p, c, 1, tw_select(r, falls, tw_index(r, 0), tw_threshold(r, a->first, 1)));
    narrow_interior(r, p, c, -1, tw_select(r, falls, tw_threshold(r, a->first, -1), p->top));
}

// The mask is usually `truth`. With `narrows`, the interior is where it is so.
static void add_mask(tw_rewriter *r, plan *p, const tw_value *mask, bool truth, bool narrows) {
    tw_conjuncts parts = tw_split_mask(&p->domain, mask, tw_same_axes(&p->domain), truth);
    tw_value *end = NULL;
    int earlier = p->in[INTERIOR].count;
    for (const tw_conjunct *c = parts.items; c < parts.items + parts.count; c++) {
        int64_t step = 0;
        bool is_new = narrows && !is_among(&p->in[INTERIOR], earlier, c);
        if (!c->is_solved || tw_defined_by(c->leaf, TW_OP_CONST)) {
            continue;
        }
        if (!tw_is_integer(c->margin.steps[0], &step) || step < -INT32_MAX) {
            if (p->guesses_step && is_new) {
                add_unit_margin(r, p, c);
            }
            continue;
        }
        tw_value *is_true =
            c->everywhere ? c->everywhere : tw_binary(r, TW_OP_LE, tw_index(r, 0), c->margin.first);
        tw_value *place = step ? tw_threshold(r, c->margin.first, step)
                               : tw_select(r, is_true, p->top, tw_index(r, 0));
        p->holds = tw_binary(r, TW_OP_AND, p->holds, c->margin.holds);
        end = step <= 0 ? bounded(r, TW_OP_MIN, end, place) : end;
        if (is_new) {
            narrow_interior(r, p, c, step, step ? place : is_true);
        }
    }
    // One that only ends with the loop would leave no exterior.
    if (end && end != tw_mapped_operand(r, p->loop, TW_FOR_END)) {
        p->beyond = bounded(r, TW_OP_MAX, p->beyond, end);
        TW_PUSH(r->context, &p->in[EXTERIOR], (fact){mask, !truth});
    }
}

// Kernels that are given their strides as numbers are mostly given 1 for the last.
static void add_offsets(tw_rewriter *r, plan *p, const tw_op *access) {
    const tw_value *offsets = tw_operand(access, 1);
    tw_step step = tw_step_along(p->domain.indices, offsets, 0);
    tw_affine a;
    if (tw_is_certain(step) || step.kind == TW_STEP_IRREGULAR ||
        !tw_find_affine(&p->domain, offsets, tw_same_axes(&p->domain), TW_MODULAR, &a)) {
        return;
    }
    p->guesses_step = step.kind == TW_STEP_SYMBOLIC;
    if (p->guesses_step) {
        step.amount = tw_bytes(tw_operand(access, 0)->type.dtype);
        a.holds =
            tw_binary(r, TW_OP_AND, a.holds, tw_binary_with(r, TW_OP_EQ, a.steps[0], step.amount));
        r->location = access->location;
        tw_remark(r, "only the run knows the step in %s, and any but 1 moves one element at a time",
                  tw_array_name(r, tw_operand(access, 0)));
    }
    p->holds = tw_binary(r, TW_OP_AND, p->holds, a.holds);
    TW_PUSH(r->context, &p->in[INTERIOR], (fact){offsets, .first = a.first, .step = step.amount});
}

// A constant is what fills in for the rare elements. Of two, the rare one is not zero.
static void add_select(tw_rewriter *r, plan *p, const tw_op *select, bool narrows) {
    const tw_value *chosen = tw_operand(select, 1);
    bool fills_when_false = tw_defined_by(tw_operand(select, 2), TW_OP_CONST);
    bool fills_when_true =
        tw_defined_by(chosen, TW_OP_CONST) && !(fills_when_false && tw_is_zero(chosen));
    if ((fills_when_false || fills_when_true) && tw_operand(select, 0)->block == select->block) {
        add_mask(r, p, tw_operand(select, 0), !fills_when_true, narrows);
    }
}

static bool is_access(const tw_op *op) {
    return op->opcode == TW_OP_READ || op->opcode == TW_OP_WRITE || op->opcode == TW_OP_ATOMIC;
}

static bool differs_by_row(const plan *p, const tw_value *mask) {
    const tw_op *rows = p->loop->block->owner;
    return tw_is_nest_loop(rows) &&
           !tw_stays(tw_step_with(p->domain.indices, mask, tw_loop_index(rows)));
}

// Gives whether any access has a mask to lose. Selects cost less, so one such as a causal mask
// then leaves the interior as it is.
static bool survey(tw_rewriter *r, plan *p) {
    TW_FOR_EACH_OP (op, p->loop->regions[0]) {
        if (r->live.ops[op->id] && is_access(op)) {
            add_offsets(r, p, op);
            if (op->operands.count >= 4) {
                add_mask(r, p, tw_operand(op, 2), true, true);
            }
            p->guesses_step = false;
        }
    }
    bool has_accesses = p->in[INTERIOR].count > 0;
    TW_FOR_EACH_OP (op, p->loop->regions[0]) {
        if (r->live.ops[op->id] && op->opcode == TW_OP_SELECT && tw_is_tile(&tw_result(op)->type)) {
            add_select(r, p, op, !has_accesses || !differs_by_row(p, tw_operand(op, 0)));
        }
    }
    return has_accesses;
}

static void assume(tw_rewriter *r, const fact *f) {
    const partitioner *s = r->state;
    tw_value *index = tw_mapped(r, tw_loop_index(s->loop));
    tw_map(r, f->old,
           f->first ? tw_ramp(r,
                              tw_binary(r, TW_OP_ADD, f->first,
                                        tw_binary_with(r, TW_OP_MUL, index, f->step)),
                              f->step, s->lanes)
                    : tw_const(r, f->old->type, f->truth));
}

// A reduction of one value needs no loop. NULL if this is no such reduction.
static tw_value *reduce_invariant(tw_rewriter *r, const tw_loop *loop, int index,
                                  const tw_value *next) {
    const tw_op *op = next->op;
    if (!op || op->operands.count != 2 || tw_operand(op, 0) != loop->carried.items[index] ||
        tw_operand(op, 1)->block == loop->index->block || op->opcode == TW_OP_MUL) {
        return NULL;
    }
    const partitioner *s = r->state;
    tw_value **bounds = loop->spec.operands.items;
    tw_value *count = tw_binary_with(
        r, TW_OP_SHR, tw_binary(r, TW_OP_SUB, bounds[TW_FOR_END], bounds[TW_FOR_START]),
        __builtin_ctz((unsigned)s->lanes));
    tw_value *x = tw_operand(op, 1);
    if (op->opcode == TW_OP_ADD) {
        x = tw_binary(r, TW_OP_MUL, x, tw_broadcast(r, tw_cast(r, count, x->type.dtype), x->type));
    }
    tw_value *initial = bounds[TW_FOR_INITIAL + index];
    return tw_select(r, tw_broadcast(r, tw_binary_with(r, TW_OP_NE, count, 0), x->type),
                     tw_binary(r, op->opcode, initial, x), initial);
}

static tw_values emit_part(tw_rewriter *r, const plan *p, part which, tw_value *start,
                           tw_value *end, tw_values initial) {
    partitioner *s = r->state;
    const facts *known = &p->in[which];
    if (start == end) {
        return initial;
    }
    tw_loop loop = tw_begin_range(r, start, end, s->lanes, initial);
    loop.spec.attrs[TW_ATTR_NEST] = true;
    loop.spec.attrs[TW_ATTR_ORDERED] = which != INTERIOR || p->loop->attrs[TW_ATTR_ORDERED];
    tw_map_iteration(r, p->loop, loop.index, loop.carried);
    s->loop = p->loop;
    s->part = which;
    tw_value **outside = TW_NEW(r->context, tw_value *, known->count);
    for (int i = 0; i < known->count; i++) {
        outside[i] = tw_mapped(r, known->items[i].old);
        s->assumed[known->items[i].old->id] = &known->items[i];
        assume(r, &known->items[i]);
    }
    tw_values next = tw_rewrite_iteration(r, p->loop);
    for (int i = known->count - 1; i >= 0; i--) {
        s->assumed[known->items[i].old->id] = NULL;
        tw_map(r, known->items[i].old, outside[i]);
    }
    s->loop = NULL;
    tw_value **results = tw_end_loop(r, &loop, next).items;
    for (int i = 0; i < next.count; i++) {
        tw_value *reduced = which == EXTERIOR && !p->loop->attrs[TW_ATTR_ORDERED]
                                ? reduce_invariant(r, &loop, i, next.items[i])
                                : NULL;
        next.items[i] = reduced ? reduced : results[i];
    }
    return next;
}

// A place, clamped and rounded to whole vectors. NULL stands for the loop's end.
static tw_value *in_vectors(tw_rewriter *r, const plan *p, tw_value *place, bool rounds_up) {
    const partitioner *s = r->state;
    if (!place) {
        return p->top;
    }
    place = tw_binary_with(r, TW_OP_MAX, tw_binary(r, TW_OP_MIN, place, p->top), 0);
    return tw_binary_with(
        r, TW_OP_AND, tw_binary_with(r, TW_OP_ADD, place, rounds_up ? s->lanes - 1 : 0), -s->lanes);
}

// One loop serves the boundaries on both sides of the interior.
static tw_values emit_rest(tw_rewriter *r, const plan *p, tw_value *start, tw_value *end,
                           tw_values carried) {
    tw_value *beyond = tw_select(
        r, p->holds, tw_binary(r, TW_OP_MAX, in_vectors(r, p, p->beyond, true), end), p->top);
    beyond = p->beyond ? beyond : p->top;
    tw_loop sides = tw_begin_loop(r, tw_is_zero(start) ? 1 : 2, 1, carried);
    tw_value *is_after = tw_binary_with(r, TW_OP_EQ, sides.index, 0);
    carried = emit_part(r, p, BOUNDARY, tw_select(r, is_after, end, tw_index(r, 0)),
                        tw_select(r, is_after, beyond, start), sides.carried);
    return emit_part(r, p, EXTERIOR, beyond, p->top, tw_end_loop(r, &sides, carried));
}

static tw_values emit_parts(tw_rewriter *r, const plan *p, bool is_short, tw_values carried) {
    tw_value *zero = tw_index(r, 0);
    tw_value *start = p->low ? in_vectors(r, p, p->low, true) : zero;
    tw_value *end = tw_select(r, tw_binary(r, TW_OP_AND, p->holds, p->has_interior),
                              in_vectors(r, p, p->high, false), zero);
    if (p->loop->attrs[TW_ATTR_ORDERED]) {
        end = tw_select(r, tw_binary_with(r, TW_OP_EQ, start, 0), end, zero);
        start = zero;
    }
    end = tw_is_zero(start) ? end : tw_binary(r, TW_OP_MAX, end, start);
    tw_value *is_whole = tw_binary(r, TW_OP_EQ, tw_binary(r, TW_OP_SUB, end, start), p->top);
    if (tw_defined_by(is_whole, TW_OP_CONST)) {
        return emit_rest(r, p, start, end, emit_part(r, p, INTERIOR, start, end, carried));
    }
    carried = is_short ? carried : emit_part(r, p, INTERIOR, start, end, carried);
    tw_op_spec choice = {TW_OP_IF, TW_VALUES(is_whole), .regions = {tw_open_block(r)}};
    tw_close_block(r, is_short ? emit_part(r, p, INTERIOR, zero, p->top, carried) : carried);
    choice.regions[1] = tw_open_block(r);
    // What only these parts need is not worked out for every row.
    r->is_parallel[r->depth] = true;
    tw_close_block(r, is_short ? emit_part(r, p, BOUNDARY, zero, p->top, carried)
                               : emit_rest(r, p, start, end, carried));
    return tw_emit(r, &choice)->results;
}

static bool partition_loop(tw_rewriter *r, const tw_op *loop) {
    const partitioner *s = r->state;
    tw_value *end = tw_mapped_operand(r, loop, TW_FOR_END);
    plan p = {
        loop, tw_tile_domain(r, &s->indices, tw_vector_type(TW_I1, s->lanes)),
        tw_binary_with(r, TW_OP_AND, tw_binary_with(r, TW_OP_ADD, end, s->lanes - 1), -s->lanes),
        .holds = tw_truth(r, true), .has_interior = tw_truth(r, true)};
    int64_t vectors = tw_iteration_bound(&s->indices, loop);
    tw_extend_domain(&p.domain, loop, 0, tw_index(r, vectors));
    bool is_short = vectors <= (survey(r, &p) ? SHORT_WITH_ACCESSES : SHORT_WITH_SELECTS);
    if (p.in[INTERIOR].count > 0) {
        tw_map_results(r, loop, emit_parts(r, &p, is_short, tw_initial_values(r, loop)));
    }
    return p.in[INTERIOR].count > 0;
}

static void partition(tw_rewriter *r, const tw_op *op) {
    const partitioner *s = r->state;
    if (!s->loop) {
        if (!tw_is_nest_loop(op) || tw_inner_loop(op) || !partition_loop(r, op)) {
            tw_clone(r, op);
        }
    } else if (is_access(op)) {
        tw_value *read = tw_access_memory(r, tw_mapped_spec(r, op));
        if (op->opcode == TW_OP_READ) {
            tw_map(r, tw_result(op), read);
        }
    } else if (op->opcode == TW_OP_PREFETCH ? s->part == INTERIOR
                                            : !s->assumed[tw_result(op)->id]) {
        tw_clone(r, op);
    }
}

tw_function *tw_partition(const tw_function *function, const tw_machine_model *model) {
    partitioner s = {tw_analyze_indices(function), model->lanes,
                     TW_NEW(function->context, const fact *, function->value_count)};
    tw_rewriter *r = tw_new_rewriter(function, partition, &s);
    r->hoists_tiles = true;
    return tw_rewrite(r);
}
