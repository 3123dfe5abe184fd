#include "passes/legal_rounding.h"

#include "passes/build.h"

tw_value *tw_as_bits(tw_rewriter *r, tw_value *x) {
    return tw_bitcast(r, x, tw_integer_dtype(TW_SIGNED, tw_bytes(x->type.dtype)));
}

tw_value *tw_is_negative(tw_rewriter *r, tw_value *x) {
    return tw_binary_with(r, TW_OP_LT, tw_as_bits(r, x), 0);
}

static tw_value *add_where(tw_rewriter *r, tw_value *mask, tw_value *code, int step) {
    return tw_select(r, mask, tw_binary_with(r, TW_OP_ADD, code, step), code);
}

tw_value *tw_redirect(tw_rewriter *r, tw_nearest nearest, tw_rounding rounding) {
    tw_value *truncated = add_where(r, nearest.is_too_far, nearest.code, -1);
    tw_value *outward = add_where(r, nearest.is_short, nearest.code, 1);
    switch (rounding) {
    case TW_ROUND_ZERO:
        return truncated;
    case TW_ROUND_DOWN:
        return tw_select(r, nearest.is_negative, outward, truncated);
    case TW_ROUND_UP:
        return tw_select(r, nearest.is_negative, truncated, outward);
    case TW_ROUND_ODD:
        return tw_select(r, tw_binary(r, TW_OP_OR, nearest.is_too_far, nearest.is_short),
                         tw_binary_with(r, TW_OP_OR, truncated, 1), truncated);
    default:
        return nearest.code;
    }
}

tw_value *tw_narrow_by_stepping(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    tw_value *narrow = tw_cast(r, x, to);
    tw_value *exact = tw_unary(r, TW_OP_ABS, x);
    tw_value *rounded = tw_unary(r, TW_OP_ABS, tw_cast(r, narrow, x->type.dtype));
    tw_nearest nearest = {tw_as_bits(r, narrow), tw_is_negative(r, x),
                          tw_binary(r, TW_OP_LT, exact, rounded),
                          tw_binary(r, TW_OP_LT, rounded, exact)};
    return tw_bitcast(r, tw_redirect(r, nearest, rounding), to);
}

static tw_value *negated(tw_rewriter *r, tw_value *x) {
    return tw_unary(r, TW_OP_NEG, x);
}

// Whether a b + c is below zero, exactly. One that underflows keeps its sign.
static tw_value *is_below_zero(tw_rewriter *r, tw_value *a, tw_value *b, tw_value *c) {
    tw_value *sum = tw_make(r, &(tw_op_spec){TW_OP_FMA, TW_VALUES(a, b, c), a->type});
    return tw_binary(r, TW_OP_AND, tw_is_negative(r, sum), tw_binary(r, TW_OP_EQ, sum, sum));
}

static tw_value *times_sign_of(tw_rewriter *r, tw_value *sign, tw_value *x) {
    tw_value *bit = tw_binary(r, TW_OP_AND, tw_as_bits(r, sign),
                              tw_as_bits(r, negated(r, tw_number(r, x->type, 0))));
    return tw_bitcast(r, tw_binary(r, TW_OP_XOR, tw_as_bits(r, x), bit), x->type.dtype);
}

// Taking the larger term from the sum is exact, and taking the other cannot contradict it.
static void compare_sum(tw_rewriter *r, tw_nearest *n, tw_value *sum, tw_value *a, tw_value *b) {
    tw_value *size = tw_unary(r, TW_OP_ABS, sum);
    a = times_sign_of(r, sum, a);
    b = times_sign_of(r, sum, b);
    tw_value *less_a = tw_binary(r, TW_OP_SUB, size, a);
    tw_value *less_b = tw_binary(r, TW_OP_SUB, size, b);
    n->is_too_far = tw_binary(r, TW_OP_OR, tw_binary(r, TW_OP_LT, b, less_a),
                              tw_binary(r, TW_OP_LT, a, less_b));
    n->is_short = tw_binary(r, TW_OP_OR, tw_binary(r, TW_OP_LT, less_a, b),
                            tw_binary(r, TW_OP_LT, less_b, a));
}

// Sets whether the magnitude of a b is below that of c, and whether it is above.
static void compare_product(tw_rewriter *r, tw_value *a, tw_value *b, tw_value *c, tw_value **below,
                            tw_value **above) {
    a = tw_unary(r, TW_OP_ABS, a);
    b = tw_unary(r, TW_OP_ABS, b);
    c = tw_unary(r, TW_OP_ABS, c);
    *below = is_below_zero(r, a, b, negated(r, c));
    *above = is_below_zero(r, negated(r, a), b, c);
}

// An overflow counts as too far, and an infinity from an operand as exact.
static tw_value *directed(tw_rewriter *r, tw_opcode opcode, tw_value *a, tw_value *b,
                          tw_rounding rounding) {
    if (opcode == TW_OP_ADD && rounding == TW_ROUND_DOWN) {
        // Terms that cancel give -0 in this mode alone.
        return negated(r, directed(r, opcode, negated(r, a), negated(r, b), TW_ROUND_UP));
    }
    tw_value *result = opcode == TW_OP_SQRT ? tw_unary(r, opcode, a) : tw_binary(r, opcode, a, b);
    tw_nearest n = {tw_as_bits(r, result), tw_is_negative(r, result)};
    if (opcode == TW_OP_ADD) {
        compare_sum(r, &n, result, a, b);
    } else if (opcode == TW_OP_MUL) {
        compare_product(r, a, b, result, &n.is_too_far, &n.is_short);
    } else {
        compare_product(r, result, opcode == TW_OP_DIV ? b : result, a, &n.is_short, &n.is_too_far);
    }
    return tw_bitcast(r, tw_redirect(r, n, rounding), a->type.dtype);
}

tw_value *tw_directed_arithmetic(tw_rewriter *r, tw_op_spec spec) {
    tw_value **x = spec.operands.items;
    tw_rounding rounding = (tw_rounding)spec.attrs[TW_ATTR_ROUNDING];
    if (spec.opcode == TW_OP_SUB) {
        return directed(r, TW_OP_ADD, x[0], negated(r, x[1]), rounding);
    }
    if (spec.opcode != TW_OP_FMA) {
        return directed(r, spec.opcode, x[0], x[spec.operands.count - 1], rounding);
    }
    if (spec.type.dtype == TW_F64) {
        return tw_make(r, &spec);
    }
    // The product is exact, and rounding twice in one direction is as good as once.
    tw_value *product = tw_binary(r, TW_OP_MUL, tw_cast(r, x[0], TW_F64), tw_cast(r, x[1], TW_F64));
    tw_value *sum = directed(r, TW_OP_ADD, product, tw_cast(r, x[2], TW_F64), rounding);
    return tw_narrow_by_stepping(r, sum, TW_F32, rounding);
}
