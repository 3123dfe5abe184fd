#include "passes/legal_cast.h"

#include <math.h>

#include "ir/element.h"
#include "passes/build.h"

static tw_value *real(tw_rewriter *r, const tw_value *like, double value) {
    return tw_const(r, like->type, tw_encode(like->type.dtype, value));
}

static tw_value *bits_of(tw_rewriter *r, tw_value *x) {
    return tw_bitcast(r, x, tw_integer_dtype(TW_SIGNED, tw_bytes(x->type.dtype)));
}

static tw_value *is_negative(tw_rewriter *r, tw_value *x) {
    return tw_binary_with(r, TW_OP_LT, bits_of(r, x), 0);
}

static tw_value *with_sign(tw_rewriter *r, tw_value *magnitude, tw_value *negative) {
    return tw_select(r, negative, tw_unary(r, TW_OP_NEG, magnitude), magnitude);
}

static tw_value *cast_to_odd(tw_rewriter *r, tw_value *x, tw_dtype to) {
    return tw_make(r, &(tw_op_spec){TW_OP_CAST, TW_VALUES(x), tw_with_dtype(x->type, to),
                                    .attrs = {[TW_ATTR_ROUNDING] = TW_ROUND_ODD}});
}

// These two give a value that rounds to any narrower float just as x would.
static tw_value *as_double(tw_rewriter *r, tw_value *x) {
    bool is_long = x->type.dtype == TW_I64 || x->type.dtype == TW_U64;
    return is_long ? cast_to_odd(r, x, TW_F64) : tw_cast(r, x, TW_F64);
}

static tw_value *as_single(tw_rewriter *r, tw_value *x) {
    bool is_exact = x->type.dtype == TW_F32 || tw_bytes(x->type.dtype) < 4;
    return is_exact ? tw_cast(r, x, TW_F32) : cast_to_odd(r, as_double(r, x), TW_F32);
}

// A magnitude, of a number with that sign, rounded to a whole one.
static tw_value *round_magnitude(tw_rewriter *r, tw_value *magnitude, tw_value *negative,
                                 tw_rounding rounding) {
    tw_value *below = tw_unary(r, TW_OP_FLOOR, magnitude);
    tw_value *above = tw_unary(r, TW_OP_CEIL, magnitude);
    tw_value *half = real(r, magnitude, 0.5);
    tw_value *rest = tw_binary(r, TW_OP_SUB, magnitude, below);
    tw_value *halved = tw_binary(r, TW_OP_MUL, below, half);
    tw_value *is_even = tw_binary(r, TW_OP_EQ, tw_unary(r, TW_OP_FLOOR, halved), halved);
    switch (rounding) {
    case TW_ROUND_ZERO:
        return below;
    case TW_ROUND_DOWN:
        return tw_select(r, negative, above, below);
    case TW_ROUND_UP:
        return tw_select(r, negative, below, above);
    case TW_ROUND_AWAY:
        return tw_select(r, tw_binary(r, TW_OP_LT, rest, half), below, above);
    case TW_ROUND_ODD:
        return tw_select(r, is_even, above, below);
    default:
        return tw_select(r, tw_binary(r, TW_OP_EQ, rest, half), tw_select(r, is_even, below, above),
                         tw_select(r, tw_binary(r, TW_OP_LT, rest, half), below, above));
    }
}

// A wide float as a whole number of the target's units in the last place.
typedef struct {
    tw_value *negative, *magnitude;
    tw_value *binade; // the bits of the power of two that sets the unit
    tw_value *unit, *count;
} quantized;

static quantized quantize(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    const tw_dtype_info *target = &tw_dtypes[to];
    // The least units of a type with 8 bits of exponent are subnormal in f32.
    x = target->exponent_bits < 8 ? as_single(r, x) : as_double(r, x);
    tw_dtype wide = x->type.dtype;
    quantized q = {is_negative(r, x), tw_unary(r, TW_OP_ABS, x)};
    if (target->lacks & TW_NO_SIGN) {
        q.negative = tw_const(r, q.negative->type, false);
    }
    q.binade = tw_binary(r, TW_OP_AND, bits_of(r, x), bits_of(r, real(r, x, INFINITY)));
    q.binade =
        tw_binary(r, TW_OP_MAX, q.binade, bits_of(r, real(r, x, ldexp(1, tw_lowest_exponent(to)))));
    int64_t places = (int64_t)target->mantissa_bits << tw_dtypes[wide].mantissa_bits;
    q.unit = tw_bitcast(r, tw_binary_with(r, TW_OP_SUB, q.binade, places), wide);
    q.count =
        round_magnitude(r, tw_binary(r, TW_OP_DIV, q.magnitude, q.unit), q.negative, rounding);
    return q;
}

// Whether a value past the greatest finite one becomes infinite.
static tw_value *overflows(tw_rewriter *r, const quantized *q, tw_rounding rounding) {
    tw_value *outward =
        tw_const(r, q->negative->type, rounding != TW_ROUND_ZERO && rounding != TW_ROUND_ODD);
    if (rounding == TW_ROUND_DOWN || rounding == TW_ROUND_UP) {
        outward = rounding == TW_ROUND_DOWN ? q->negative : tw_unary(r, TW_OP_NOT, q->negative);
    }
    return tw_binary(r, TW_OP_OR, outward,
                     tw_binary(r, TW_OP_EQ, q->magnitude, real(r, q->magnitude, INFINITY)));
}

static tw_value *narrow_directed(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    quantized q = quantize(r, x, to, rounding);
    tw_value *rounded = tw_binary(r, TW_OP_MUL, q.count, q.unit);
    tw_value *greatest =
        real(r, rounded, tw_decode(to, tw_greatest_finite(to) << (to == TW_TF32 ? 13 : 0)));
    rounded = tw_select(
        r, tw_binary(r, TW_OP_LT, greatest, rounded),
        tw_select(r, overflows(r, &q, rounding), real(r, rounded, INFINITY), greatest), rounded);
    return tw_cast(r, tw_cast(r, with_sign(r, rounded, q.negative), TW_F32), to);
}

static tw_value *narrow_to_tiny(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    const tw_dtype_info *target = &tw_dtypes[to];
    quantized q = quantize(r, x, to, rounding);
    tw_value *least = bits_of(r, real(r, q.unit, ldexp(1, tw_lowest_exponent(to))));
    int excess = tw_dtypes[q.unit->type.dtype].mantissa_bits - target->mantissa_bits;
    tw_value *code = tw_binary_with(r, TW_OP_SHR, tw_binary(r, TW_OP_SUB, q.binade, least), excess);
    tw_value *count = tw_binary_with(r, TW_OP_MIN, q.count, 2 << target->mantissa_bits);
    code = tw_binary(r, TW_OP_ADD, tw_cast(r, code, TW_I32), tw_cast(r, count, TW_I32));
    if (target->lacks & TW_NO_ZERO) {
        code = tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_SUB, code, 1), 0);
    }
    tw_value *limit = tw_number(r, code->type, (int64_t)tw_greatest_finite(to));
    if (!(target->lacks & TW_NO_INFINITY)) {
        limit =
            tw_select(r, overflows(r, &q, rounding), tw_binary_with(r, TW_OP_ADD, limit, 1), limit);
    }
    code = tw_binary(r, TW_OP_MIN, code, limit);
    int64_t sign = 1 << (target->exponent_bits + target->mantissa_bits);
    code = tw_select(r, q.negative, tw_binary_with(r, TW_OP_OR, code, sign), code);
    code = tw_select(r, tw_binary(r, TW_OP_NE, q.magnitude, q.magnitude),
                     tw_const(r, code->type, tw_encode(to, NAN)), code);
    return tw_bitcast(r, tw_cast(r, tw_cast(r, code, TW_U16), TW_U8), to);
}

static tw_value *widen_tiny(tw_rewriter *r, tw_value *x) {
    tw_dtype from = x->type.dtype;
    const tw_dtype_info *format = &tw_dtypes[from];
    int64_t sign = 1 << (format->exponent_bits + format->mantissa_bits);
    int64_t greatest = (int64_t)tw_greatest_finite(from);
    tw_value *byte = tw_cast(r, tw_cast(r, tw_bitcast(r, x, TW_U8), TW_U16), TW_I32);
    tw_value *code = tw_binary_with(r, TW_OP_AND, byte, sign - 1);
    int64_t rebias = (int64_t)(128 - (1 << (format->exponent_bits - 1))) << 23;
    tw_value *value = tw_bitcast(
        r,
        tw_binary_with(r, TW_OP_ADD, tw_binary_with(r, TW_OP_SHL, code, 23 - format->mantissa_bits),
                       rebias),
        TW_F32);
    tw_value *least = format->lacks & TW_NO_ZERO ? real(r, value, tw_decode(from, 0))
                                                 : tw_binary(r, TW_OP_MUL, tw_cast(r, code, TW_F32),
                                                             real(r, value, tw_decode(from, 1)));
    value =
        tw_select(r, tw_binary_with(r, TW_OP_LT, code, 1 << format->mantissa_bits), least, value);
    value = tw_select(r, tw_binary_with(r, TW_OP_LE, code, greatest), value, real(r, value, NAN));
    if (!(format->lacks & TW_NO_INFINITY)) {
        value = tw_select(r, tw_binary_with(r, TW_OP_EQ, code, greatest + 1),
                          real(r, value, INFINITY), value);
    }
    return with_sign(r, value,
                     tw_binary_with(r, TW_OP_NE, tw_binary_with(r, TW_OP_AND, byte, sign), 0));
}

static tw_value *to_integer(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    if (rounding) {
        tw_value *negative = is_negative(r, x);
        x = with_sign(r, round_magnitude(r, tw_unary(r, TW_OP_ABS, x), negative, rounding),
                      negative);
    }
    if (x->type.dtype == TW_F32 && tw_bytes(to) < 4) {
        x = tw_binary_with(r, TW_OP_MIN, tw_cast(r, x, TW_I32),
                           tw_extend(to, tw_identity(TW_OP_MIN, to, false)));
        x = tw_binary_with(r, TW_OP_MAX, x, tw_extend(to, tw_identity(TW_OP_MAX, to, false)));
    }
    return tw_cast(r, x, to);
}

tw_value *tw_legal_cast(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    tw_type type = tw_with_dtype(x->type, to);
    if (x->type.dtype == to) {
        return x;
    }
    if (x->type.dtype == TW_I1) {
        return tw_select(r, x, tw_number(r, type, 1), tw_number(r, type, 0));
    }
    if (tw_dtype_in(x->type.dtype, TW_NARROW_FLOATS | TW_TINY_FLOATS)) {
        x = tw_dtype_in(x->type.dtype, TW_TINY_FLOATS) ? widen_tiny(r, x) : tw_cast(r, x, TW_F32);
    }
    if (to == TW_I1) {
        return tw_binary_with(r, TW_OP_NE, x, 0);
    }
    if (tw_dtype_in(to, TW_INTEGERS)) {
        return to_integer(r, x, to, rounding);
    }
    if (tw_dtype_in(to, TW_TINY_FLOATS)) {
        return narrow_to_tiny(r, x, to, rounding);
    }
    if (rounding > TW_ROUND_NEAREST && x->type.dtype != to) {
        return to == TW_F64 ? as_double(r, x) : narrow_directed(r, x, to, rounding);
    }
    return tw_cast(r, tw_dtype_in(to, TW_NARROW_FLOATS) ? as_single(r, x) : x, to);
}
