#include "passes/affine.h"

#include <stdlib.h>

#include "passes/build.h"

// These bound the search, and keep a tile's span of values within 32 bits.
enum { MAX_DEPTH = 8, MAX_SPAN = 1 << 30 };

static bool find(tw_rewriter *r, const tw_value *tile, int depth, tw_affine *found);

// The least and the greatest element, less the first.
typedef struct {
    int64_t below, above;
} span;

static span span_of(const tw_affine *a, const tw_type *type) {
    span s = {0};
    for (int axis = 0; axis < type->rank; axis++) {
        *(a->steps[axis] < 0 ? &s.below : &s.above) += a->steps[axis] * (type->shape[axis] - 1);
    }
    return s;
}

static tw_value *both(tw_rewriter *r, tw_value *a, tw_value *b) {
    return a && b ? tw_binary(r, TW_OP_AND, a, b) : NULL;
}

// Whether the elements are what they would be without wrapping.
static tw_value *is_exact(tw_rewriter *r, const tw_affine *a, const tw_type *type) {
    int64_t greatest = type->dtype == TW_I32 ? INT32_MAX : INT64_MAX;
    span s = span_of(a, type);
    tw_value *exact = a->holds;
    if (s.above) {
        exact = both(r, exact, tw_binary_with(r, TW_OP_LE, a->first, greatest - s.above));
    }
    if (s.below) {
        tw_value *least = tw_number(r, a->first->type, -greatest - 1 - s.below);
        exact = both(r, exact, tw_binary(r, TW_OP_LE, least, a->first));
    }
    return exact;
}

// The operand's axes that are longer than 1 keep their steps, in order.
static void reshape_steps(const tw_type *from, const tw_type *to, tw_affine *a) {
    tw_affine before = *a;
    for (int axis = 0, source = 0; axis < to->rank; axis++) {
        while (source < from->rank && from->shape[source] == 1) {
            source++;
        }
        a->steps[axis] = to->shape[axis] > 1 ? before.steps[source++] : 0;
    }
    for (int axis = to->rank; axis < TW_MAX_RANK; axis++) {
        a->steps[axis] = 0;
    }
}

static bool find_arithmetic(tw_rewriter *r, const tw_op *op, int depth, tw_affine *a) {
    tw_affine b;
    if (!find(r, tw_operand(op, 0), depth, a) || !find(r, tw_operand(op, 1), depth, &b)) {
        return false;
    }
    int64_t factors[] = {1, op->opcode == TW_OP_SUB ? -1 : 1};
    for (int side = 0; side < 2 && op->opcode == TW_OP_MUL; side++) {
        span s = span_of(side ? &b : a, &tw_result(op)->type);
        const tw_affine *other = side ? a : &b;
        span t = span_of(other, &tw_result(op)->type);
        if (s.above != s.below &&
            (t.above != t.below || !tw_is_integer(other->first, &factors[side]) ||
             factors[side] > MAX_SPAN || factors[side] < -MAX_SPAN)) {
            return false;
        }
    }
    int64_t total = 0;
    for (int axis = 0; axis < tw_result(op)->type.rank; axis++) {
        a->steps[axis] = a->steps[axis] * factors[0] + b.steps[axis] * factors[1];
        total += tw_min(llabs(a->steps[axis]), MAX_SPAN) * (tw_result(op)->type.shape[axis] - 1);
    }
    a->first = tw_binary(r, op->opcode, a->first, b.first);
    a->holds = both(r, a->holds, b.holds);
    return total < MAX_SPAN;
}

static bool find(tw_rewriter *r, const tw_value *tile, int depth, tw_affine *found) {
    const tw_type *type = &tile->type;
    const tw_op *op = tile->op;
    if (type->is_tensor || (type->dtype != TW_I32 && type->dtype != TW_I64)) {
        return false;
    }
    *found = (tw_affine){.holds = tw_truth(r, true)};
    if (tw_is_scalar(type)) {
        found->first = tw_mapped(r, tile);
        return true;
    }
    if (!op || depth++ == MAX_DEPTH) {
        return false;
    }
    switch (op->opcode) {
    case TW_OP_CONST:
    case TW_OP_IOTA:
        found->first = tw_const(r, tw_scalar_type(type->dtype), (uint64_t)op->attrs[TW_ATTR_VALUE]);
        found->steps[0] = op->opcode == TW_OP_IOTA && type->shape[0] > 1;
        return true;
    case TW_OP_BROADCAST:
        return find(r, tw_operand(op, 0), depth, found);
    case TW_OP_RESHAPE:
        if (!tw_same_layout(&tw_operand(op, 0)->type, type) ||
            !find(r, tw_operand(op, 0), depth, found)) {
            return false;
        }
        reshape_steps(&tw_operand(op, 0)->type, type, found);
        return true;
    case TW_OP_CAST:
        if (!find(r, tw_operand(op, 0), depth, found)) {
            return false;
        }
        found->holds = is_exact(r, found, &tw_operand(op, 0)->type);
        found->first = tw_cast(r, found->first, type->dtype);
        return true;
    case TW_OP_ADD:
    case TW_OP_SUB:
    case TW_OP_MUL:
        return find_arithmetic(r, op, depth, found);
    default:
        return false;
    }
}

bool tw_find_affine(tw_rewriter *r, const tw_value *tile, tw_affine *found) {
    return find(r, tile, 0, found);
}

typedef struct {
    tw_value *least, *greatest, *is_exact;
} bounds;

// The element that is `whole` from the first at the end of the tile, or of its first part.
static tw_value *reached(tw_rewriter *r, const tw_affine *a, const tw_type *type, int64_t whole,
                         tw_value *length) {
    if (!length || !whole) {
        return tw_binary_with(r, TW_OP_ADD, a->first, whole);
    }
    tw_value *last = tw_cast(r, tw_binary_with(r, TW_OP_SUB, length, 1), type->dtype);
    return tw_binary(r, TW_OP_ADD, a->first,
                     tw_binary_with(r, TW_OP_MUL, last, whole / (tw_elements(type) - 1)));
}

static bool find_bounds(tw_rewriter *r, const tw_value *tile, tw_value *length, bounds *found) {
    tw_affine a;
    if (!tw_find_affine(r, tile, &a)) {
        return false;
    }
    span s = span_of(&a, &tile->type);
    *found = (bounds){reached(r, &a, &tile->type, s.below, length),
                      reached(r, &a, &tile->type, s.above, length), is_exact(r, &a, &tile->type)};
    return true;
}

static tw_value *always_compares(tw_rewriter *r, const tw_op *op, bool truth, tw_value *length) {
    bounds low;
    bounds high;
    if (!find_bounds(r, tw_operand(op, !truth), length, &low) ||
        !find_bounds(r, tw_operand(op, truth), length, &high)) {
        return NULL;
    }
    tw_opcode opcode = (op->opcode == TW_OP_LT) == truth ? TW_OP_LT : TW_OP_LE;
    return both(r, both(r, low.is_exact, high.is_exact),
                tw_binary(r, opcode, low.greatest, high.least));
}

static tw_value *is_all(tw_rewriter *r, const tw_value *mask, bool truth, tw_value *length,
                        int depth) {
    const tw_op *op = mask->op;
    if (tw_is_scalar(&mask->type)) {
        return truth ? tw_mapped(r, mask) : tw_unary(r, TW_OP_NOT, tw_mapped(r, mask));
    }
    if (!op || depth++ == MAX_DEPTH) {
        return NULL;
    }
    switch (op->opcode) {
    case TW_OP_CONST:
        return tw_truth(r, (op->attrs[TW_ATTR_VALUE] != 0) == truth);
    case TW_OP_BROADCAST:
        return is_all(r, tw_operand(op, 0), truth, length, depth);
    case TW_OP_RESHAPE:
        return is_all(r, tw_operand(op, 0), truth,
                      tw_same_layout(&tw_operand(op, 0)->type, &mask->type) ? length : NULL, depth);
    case TW_OP_NOT:
        return is_all(r, tw_operand(op, 0), !truth, length, depth);
    case TW_OP_AND:
    case TW_OP_OR: {
        tw_value *a = is_all(r, tw_operand(op, 0), truth, length, depth);
        tw_value *b = a ? is_all(r, tw_operand(op, 1), truth, length, depth) : NULL;
        bool needs_both = (op->opcode == TW_OP_AND) == truth;
        return b ? tw_binary(r, needs_both ? TW_OP_AND : TW_OP_OR, a, b) : NULL;
    }
    case TW_OP_LT:
    case TW_OP_LE:
        return always_compares(r, op, truth, length);
    default:
        return NULL;
    }
}

tw_value *tw_is_all(tw_rewriter *r, const tw_value *mask, bool truth, tw_value *length) {
    return is_all(r, mask, truth, length, 0);
}

tw_value *tw_is_all_in_range(tw_rewriter *r, const tw_value *indices, tw_value *extent,
                             tw_value *length) {
    bounds b;
    if (!find_bounds(r, indices, length, &b)) {
        return NULL;
    }
    return both(r, b.is_exact,
                both(r, tw_in_range(r, b.least, extent), tw_in_range(r, b.greatest, extent)));
}
