// Computes the vector at a position of an old tile, from the micro-kernel's sources.
#include "cpu/microkernels/evaluate.h"

#include <math.h>

#include "analysis/range.h"
#include "ir/element.h"
#include "passes/legal_cast.h"
#include "passes/recompute.h"

enum { AS_LANES, AS_BYTES };

static bool is_short(tw_dtype dtype) {
    return tw_dtype_in(dtype, TW_INTEGERS) && tw_bytes(dtype) < 4;
}

static tw_dtype working_dtype(tw_dtype dtype) {
    return is_short(dtype) || tw_dtype_in(dtype, TW_TINY_FLOATS) ? TW_I32
           : tw_dtype_in(dtype, TW_NARROW_FLOATS)                ? TW_F32
                                                                 : dtype;
}

static tw_value *widened(tw_rewriter *r, tw_value *x) {
    x = tw_dtype_in(x->type.dtype, TW_TINY_FLOATS) ? tw_bitcast(r, x, TW_I8) : x;
    return tw_cast(r, x, working_dtype(x->type.dtype));
}

// Stays in 16 bits from the start where it can, since narrowing takes several instructions.
static tw_value *as_shorts(tw_rewriter *r, tw_value *x, bool *is_exact) {
    const tw_op *op = x->op;
    int64_t number = 0;
    *is_exact = tw_defined_by(x, TW_OP_CAST) && tw_bytes(tw_operand(op, 0)->type.dtype) == 1 &&
                is_short(tw_operand(op, 0)->type.dtype);
    if (*is_exact) {
        return tw_cast(r, tw_operand(op, 0), TW_I16);
    }
    if (op && (op->opcode == TW_OP_AND || op->opcode == TW_OP_SHR) &&
        tw_is_integer(tw_operand(op, 1), &number) && number >= 0 && number < 16) {
        tw_value *operand = as_shorts(r, tw_operand(op, 0), is_exact);
        if (*is_exact) {
            return tw_binary_with(r, op->opcode, operand, number);
        }
    }
    return tw_cast(r, x, TW_I16);
}

tw_value *tw_as_number(tw_rewriter *r, tw_value *x, tw_dtype dtype) {
    if (!tw_dtype_in(dtype, TW_TINY_FLOATS)) {
        return x;
    }
    return tw_widen_tiny(r, tw_dtypes[dtype].lacks & TW_NO_SIGN ? x : as_shorts(r, x, &(bool){0}),
                         dtype);
}

// The integers that a vector of floats was made from, or NULL.
static tw_value *as_integers(tw_rewriter *r, tw_value *x) {
    uint64_t bits = 0;
    if (tw_is_const(x, &bits)) {
        return bits == 1U << 31 ? NULL : tw_cast(r, x, TW_I32);
    }
    return tw_defined_by(x, TW_OP_CAST) && tw_operand(x->op, 0)->type.dtype == TW_I32
               ? tw_operand(x->op, 0)
               : NULL;
}

static tw_type vector_at(const tw_position *p, tw_dtype dtype) {
    return tw_vector_type(dtype, 1 << p->lane_bits);
}

// A bound on the magnitudes of a tile that plainly holds whole numbers, or else infinity.
static double whole_bound(const tw_microkernel *m, const tw_value *x, int depth) {
    const tw_index_facts *facts = tw_facts_of(m->indices, x);
    const tw_op *op = depth > 0 ? x->op : NULL;
    uint64_t bits = 0;
    if (tw_dtype_in(x->type.dtype, TW_INTEGERS)) {
        return fmax(-(double)facts->low, (double)facts->high);
    }
    if (!op || !tw_dtype_in(x->type.dtype, TW_FLOATS) ||
        tw_dtype_in(x->type.dtype, TW_TINY_FLOATS)) {
        return INFINITY;
    }
    if (tw_is_const(x, &bits)) {
        double value = tw_decode(x->type.dtype, bits);
        return value == floor(value) ? fabs(value) : INFINITY;
    }
    double bound = INFINITY;
    if (op->opcode == TW_OP_CAST || tw_has_trait(op->opcode, TW_REARRANGES)) {
        bound = whole_bound(m, tw_operand(op, 0), depth - 1);
    } else if (op->opcode == TW_OP_ADD || op->opcode == TW_OP_SUB) {
        bound = whole_bound(m, tw_operand(op, 0), depth - 1) +
                whole_bound(m, tw_operand(op, 1), depth - 1);
    }
    return bound <= ldexp(2, tw_dtypes[x->type.dtype].mantissa_bits) ? bound : INFINITY;
}

tw_value *tw_wrapped(tw_rewriter *r, tw_value *x, tw_dtype dtype) {
    int spare = 32 - 8 * tw_bytes(dtype);
    return tw_dtype_in(dtype, TW_UNSIGNED)
               ? tw_binary_with(r, TW_OP_AND, x, UINT32_MAX >> spare)
               : tw_binary_with(r, TW_OP_SHR, tw_binary_with(r, TW_OP_SHL, x, spare), spare);
}

// The result of an op on short integers, from what it gives in 32 bits.
static tw_value *within_range(const tw_microkernel *m, const tw_op *op, tw_value *x) {
    tw_index_facts facts = {0};
    bool keeps_range = op->opcode == TW_OP_AND || op->opcode == TW_OP_OR ||
                       op->opcode == TW_OP_XOR || op->opcode == TW_OP_SHR;
    return keeps_range || !tw_find_range(m->indices, op, &facts)
               ? x
               : tw_wrapped(m->r, x, tw_result(op)->type.dtype);
}

static tw_value *evaluate_elementwise(tw_microkernel *m, const tw_op *op, const tw_position *p) {
    enum { SEARCH_DEPTH = 6 };
    tw_rewriter *r = m->r;
    tw_dtype from = tw_last_operand(op)->type.dtype;
    tw_dtype to = tw_result(op)->type.dtype;
    tw_value *x[3] = {0};
    for (int i = 0; i < op->operands.count; i++) {
        x[i] = tw_evaluate_lanes(m, tw_operand(op, i), p);
    }
    TW_INVARIANT(x[0]);
    r->location = op->location;
    tw_op_spec spec = tw_spec_like(op);
    spec.attrs[TW_ATTR_TILING] = 0;
    spec.operands = (tw_values){x, op->operands.count, 0};
    spec.type = vector_at(p, working_dtype(to));
    bool converts = op->opcode == TW_OP_CAST || op->opcode == TW_OP_BITCAST;
    if (is_short(to) && tw_dtype_in(from, TW_INTEGERS)) {
        return within_range(m, op, converts ? tw_cast(r, x[0], TW_I32) : tw_make(r, &spec));
    }
    if (op->opcode == TW_OP_BITCAST && tw_bytes(to) == 1) {
        return is_short(to) ? tw_wrapped(r, x[0], to) : x[0];
    }
    if (op->opcode == TW_OP_BITCAST) {
        return widened(r, tw_bitcast(r, tw_cast(r, x[0], from), to));
    }
    x[0] = converts ? tw_as_number(r, x[0], from) : x[0];
    bool is_whole = !isinf(whole_bound(m, tw_result(op), SEARCH_DEPTH));
    // Integers are quicker at taking away a zero point.
    if (is_whole && x[1] && (op->opcode == TW_OP_ADD || op->opcode == TW_OP_SUB) &&
        spec.type.dtype == TW_F32 && !op->attrs[TW_ATTR_ROUNDING] && as_integers(r, x[0]) &&
        as_integers(r, x[1])) {
        return tw_cast(r, tw_binary(r, op->opcode, as_integers(r, x[0]), as_integers(r, x[1])),
                       TW_F32);
    }
    bool holds_all = tw_dtype_in(from, TW_TINY_FLOATS) && !(tw_dtypes[from].lacks & TW_NO_SIGN);
    bool rounds =
        tw_dtype_in(to, TW_NARROW_FLOATS) && op->opcode != TW_OP_SELECT && !is_whole && !holds_all;
    if (converts &&
        (is_short(to) || tw_dtype_in(to, TW_TINY_FLOATS) || (rounds && !is_short(from)))) {
        spec.type.dtype = to;
        return widened(r, tw_make(r, &spec));
    }
    tw_value *result = tw_make(r, &spec);
    tw_op_spec narrowing = {TW_OP_CAST, TW_VALUES(result), vector_at(p, to),
                            .attrs = {[TW_ATTR_ROUNDING] = op->attrs[TW_ATTR_ROUNDING]}};
    return rounds ? widened(r, tw_make(r, &narrowing)) : result;
}

// The number that these digits spell, as an i32.
static tw_value *count_digits(tw_rewriter *r, const tw_position *p) {
    tw_digit_stride weights[TW_MAX_DIGITS] = {0};
    int64_t lane_weights[TW_MAX_LANE_BITS] = {0};
    for (int64_t i = 0, weight = 1; i < p->count; weight *= p->digits[i++].extent) {
        weights[i].factor = weight;
        if (p->digits[i].kind == TW_LANE) {
            lane_weights[p->digits[i].number] = weight;
        }
    }
    tw_value *first = tw_cast(r, tw_weigh_digits(r, weights, p, tw_index(r, 0)), TW_I32);
    return tw_binary(r, TW_OP_ADD, tw_broadcast(r, first, vector_at(p, TW_I32)),
                     tw_weigh_lanes(r, lane_weights, p->lane_bits));
}

tw_value *tw_evaluate_moved(tw_microkernel *m, const tw_op *op, const tw_position *p,
                            tw_evaluator *evaluate) {
    tw_rewriter *r = m->r;
    tw_value *x[2] = {0};
    const tw_value *operand = NULL;
    tw_position position;
    for (int i = 0; i < 2 && tw_next_operand(op, p, i, &operand, &position); i++) {
        x[i] = evaluate(m, operand, &position);
    }
    if (!x[1]) {
        return x[0];
    }
    tw_position selector = {p->lane_bits, 1, {tw_selector(op, p)}};
    if (selector.digits[0].kind == TW_COUNTED || x[0]->type.dtype == TW_I1) {
        return tw_select(r, tw_binary_with(r, TW_OP_NE, count_digits(r, &selector), 0), x[1], x[0]);
    }
    tw_lanes lanes = {p->lane_bits, {0, 1, 2, 3, 4, 5}};
    return tw_move_lanes(r, x, selector.digits[0].number, &lanes, &lanes, 0);
}

// The result of a product or a sum: what tw_contract has left, if anything, and the other terms.
static tw_value *evaluate_sum(tw_microkernel *m, const tw_op *op, const tw_position *p) {
    tw_rewriter *r = m->r;
    tw_contraction_plan *c = tw_node_of(m, tw_result(op))->product;
    tw_value *sum = c ? *tw_recall(r, &c->sums, p, 0) : NULL;
    const tw_value *term = NULL;
    tw_position position;
    for (int i = 0; (!c || op->opcode == TW_OP_MMA) && tw_next_operand(op, p, i, &term, &position);
         i++) {
        tw_value *x = c && tw_is_zero(term) ? NULL : tw_evaluate_lanes(m, term, &position);
        sum = x && sum ? tw_binary(r, TW_OP_ADD, x, sum) : x ? x : sum;
    }
    TW_INVARIANT(sum);
    return widened(r, tw_cast(r, sum, tw_result(op)->type.dtype));
}

tw_value *tw_evaluate_scalar(tw_microkernel *m, const tw_value *old) {
    tw_rewriter *r = m->r;
    tw_point now = {m->loop, .avoids_tiles = true};
    if (m->loop) {
        tw_bind(&now, tw_loop_index(m->loop),
                tw_index_in_iteration(r, m->loop, tw_binary(r, TW_OP_ADD, m->first, m->iteration)));
    }
    return tw_remake(r, old, &now);
}

static tw_value *compute_lanes(tw_microkernel *m, const tw_value *old, const tw_position *p) {
    tw_rewriter *r = m->r;
    const tw_node *node = tw_node_of(m, old);
    const tw_op *op = old->op;
    tw_dtype dtype = old->type.dtype;
    tw_layout *memory = node->memory ? node->memory : node->source ? &node->source->layout : NULL;
    if (memory) {
        return working_dtype(memory->dtype) == TW_I32 && memory->dtype != TW_I32
                   ? tw_read_extended(r, memory, m->iteration, *p)
                   : widened(r, tw_read_lanes(r, memory, m->iteration, *p));
    }
    if (node->role == TW_SCALAR) {
        return tw_broadcast(r, widened(r, tw_evaluate_scalar(m, old)), vector_at(p, dtype));
    }
    if (op->opcode == TW_OP_CONST) {
        return widened(r, tw_const(r, vector_at(p, dtype), (uint64_t)op->attrs[TW_ATTR_VALUE]));
    }
    if (op->opcode == TW_OP_IOTA) {
        tw_value *count = count_digits(r, p);
        return is_short(dtype) ? tw_wrapped(r, count, dtype) : tw_cast(r, count, dtype);
    }
    return tw_is_elementwise(op->opcode)          ? evaluate_elementwise(m, op, p)
           : tw_has_trait(op->opcode, TW_REDUCES) ? evaluate_sum(m, op, p)
                                                  : tw_evaluate_moved(m, op, p, tw_evaluate_lanes);
}

static tw_value **recall(tw_microkernel *m, const tw_value *old, const tw_position *p, int form) {
    tw_node *node = tw_node_of(m, old);
    node->vectors = node->iteration == m->iteration ? node->vectors : NULL;
    node->iteration = m->iteration;
    return tw_recall(m->r, &node->vectors, p, form);
}

static tw_value *remembered(tw_microkernel *m, const tw_value *old, const tw_position *p,
                            int form) {
    tw_value **vector = recall(m, old, p, form);
    if (!*vector) {
        *vector = (form == AS_BYTES ? tw_compute_bytes : compute_lanes)(m, old, p);
    }
    return *vector;
}

void tw_assume_lanes(tw_microkernel *m, const tw_value *old, const tw_position *p,
                     tw_value *vector) {
    *recall(m, old, p, AS_LANES) = vector;
}

tw_value *tw_evaluate_lanes(tw_microkernel *m, const tw_value *old, const tw_position *p) {
    return remembered(m, old, p, AS_LANES);
}

tw_value *tw_evaluate_bytes(tw_microkernel *m, const tw_value *old, const tw_position *p) {
    return remembered(m, old, p, AS_BYTES);
}
