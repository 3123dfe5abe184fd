#include "passes/legal_cast.h"

#include <math.h>

#include "ir/element.h"
#include "passes/build.h"
#include "passes/legal_rounding.h"

static tw_value *real(tw_rewriter *r, const tw_value *like, double value) {
    return tw_const(r, like->type, tw_encode(like->type.dtype, value));
}

static tw_value *bits_of_real(tw_rewriter *r, const tw_value *like, double value) {
    return tw_as_bits(r, real(r, like, value));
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

// Setting the last bit turns a tie into more than one, and changes no other rounding to a narrower
// type.
static tw_value *break_ties_outward(tw_rewriter *r, tw_value *x) {
    tw_value *odd = tw_bitcast(r, tw_binary_with(r, TW_OP_OR, tw_as_bits(r, x), 1), x->type.dtype);
    return tw_select(r, tw_binary(r, TW_OP_EQ, odd, odd), odd, x);
}

// To bf16 or tf32, which are an f32 without its last bits.
static tw_value *shorten(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    int64_t dropped = (1 << (23 - tw_dtypes[to].mantissa_bits)) - 1;
    tw_value *bits = tw_as_bits(r, x);
    tw_value *outward = tw_binary_with(r, TW_OP_ADD, bits, dropped);
    if (rounding == TW_ROUND_ODD) {
        tw_value *rest = tw_binary_with(r, TW_OP_AND, bits, dropped);
        bits = tw_binary(r, TW_OP_OR, bits, tw_binary_with(r, TW_OP_ADD, rest, dropped));
    } else if (rounding == TW_ROUND_DOWN) {
        bits = tw_select(r, tw_is_negative(r, x), outward, bits);
    } else if (rounding == TW_ROUND_UP) {
        bits = tw_select(r, tw_is_negative(r, x), bits, outward);
    }
    tw_value *kept = tw_bitcast(r, tw_binary_with(r, TW_OP_AND, bits, ~dropped), TW_F32);
    return tw_cast(r, tw_select(r, tw_binary(r, TW_OP_EQ, x, x), kept, x), to);
}

static tw_value *narrow_directed(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    x = to == TW_F32 ? as_double(r, x) : as_single(r, x);
    if (rounding == TW_ROUND_AWAY) {
        return tw_cast(r, break_ties_outward(r, x), to);
    }
    bool is_prefix = to == TW_BF16 || to == TW_TF32;
    return is_prefix ? shorten(r, x, to, rounding) : tw_narrow_by_stepping(r, x, to, rounding);
}

// Whether a value past the greatest finite one becomes infinite.
static tw_value *overflows(tw_rewriter *r, tw_value *x, tw_value *negative, tw_rounding rounding) {
    tw_value *outward =
        tw_const(r, negative->type, rounding != TW_ROUND_ZERO && rounding != TW_ROUND_ODD);
    if (rounding == TW_ROUND_DOWN || rounding == TW_ROUND_UP) {
        outward = rounding == TW_ROUND_DOWN ? negative : tw_unary(r, TW_OP_NOT, negative);
    }
    return tw_binary(r, TW_OP_OR, outward,
                     tw_binary(r, TW_OP_EQ, tw_unary(r, TW_OP_ABS, x), real(r, x, INFINITY)));
}

// How many of a tiny type's magnitudes are below the one that x rounds to, were there no greatest.
static tw_value *tiny_code(tw_rewriter *r, tw_value *x, tw_value *negative, tw_dtype to,
                           tw_rounding rounding) {
    tw_dtype wide = x->type.dtype;
    int precision = tw_dtypes[wide].mantissa_bits;
    int64_t excess = precision - tw_dtypes[to].mantissa_bits;
    tw_value *bits = tw_binary(r, TW_OP_MIN, tw_as_bits(r, tw_unary(r, TW_OP_ABS, x)),
                               bits_of_real(r, x, 2 * tw_decode(to, tw_greatest_finite(to))));
    bits = tw_binary_with(r, TW_OP_OR, bits, rounding == TW_ROUND_AWAY);
    tw_value *least = bits_of_real(r, x, ldexp(1, tw_lowest_exponent(to)));
    tw_value *binade =
        tw_binary(r, TW_OP_MAX, tw_binary(r, TW_OP_AND, bits, bits_of_real(r, x, INFINITY)), least);
    // This power of two has the target's last place, so adding it rounds there.
    tw_value *rounder =
        tw_bitcast(r, tw_binary_with(r, TW_OP_ADD, binade, excess << precision), wide);
    tw_value *exact = tw_bitcast(r, bits, wide);
    tw_value *sum = tw_binary(r, TW_OP_ADD, exact, rounder);
    tw_value *rounded = tw_binary(r, TW_OP_SUB, sum, rounder);
    tw_nearest units = {tw_binary(r, TW_OP_SUB, tw_as_bits(r, sum), tw_as_bits(r, rounder)),
                        negative, tw_binary(r, TW_OP_LT, exact, rounded),
                        tw_binary(r, TW_OP_LT, rounded, exact)};
    tw_value *first = tw_binary_with(r, TW_OP_SHR, tw_binary(r, TW_OP_SUB, binade, least), excess);
    return tw_cast(r, tw_binary(r, TW_OP_ADD, first, tw_redirect(r, units, rounding)), TW_I32);
}

// An f8e8m0 is the exponent of an f32, but its least value is subnormal there.
static tw_value *exponent_of(tw_rewriter *r, tw_value *x, bool rounds_up) {
    tw_value *bits = tw_binary_with(r, TW_OP_AND, tw_as_bits(r, x), INT32_MAX);
    tw_value *code = tw_binary_with(r, TW_OP_MIN, bits, 254 << 23);
    if (rounds_up) {
        code = tw_select(r, tw_binary_with(r, TW_OP_LE, bits, 1 << 22), code,
                         tw_binary_with(r, TW_OP_ADD, code, (1 << 23) - 1));
    }
    code = tw_select(r, tw_binary(r, TW_OP_EQ, x, x), tw_binary_with(r, TW_OP_SHR, code, 23),
                     tw_number(r, code->type, 255));
    return tw_bitcast(r, tw_cast(r, code, TW_U8), TW_F8E8M0);
}

static tw_value *narrow_to_tiny(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    const tw_dtype_info *target = &tw_dtypes[to];
    if (to == TW_F8E8M0 && x->type.dtype == TW_F32 && rounding >= TW_ROUND_ZERO &&
        rounding <= TW_ROUND_UP) {
        return exponent_of(r, x, rounding == TW_ROUND_UP);
    }
    // The least units of a type with 8 bits of exponent are subnormal in f32.
    x = target->exponent_bits < 8 ? as_single(r, x) : as_double(r, x);
    tw_value *negative = target->lacks & TW_NO_SIGN
                             ? tw_const(r, tw_with_dtype(x->type, TW_I1), false)
                             : tw_is_negative(r, x);
    tw_value *code = tiny_code(r, x, negative, to, rounding);
    if (target->lacks & TW_NO_ZERO) {
        code = tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_SUB, code, 1), 0);
    }
    tw_value *limit = tw_number(r, code->type, (int64_t)tw_greatest_finite(to));
    if (!(target->lacks & TW_NO_INFINITY)) {
        limit = tw_select(r, overflows(r, x, negative, rounding),
                          tw_binary_with(r, TW_OP_ADD, limit, 1), limit);
    }
    code = tw_binary(r, TW_OP_MIN, code, limit);
    int64_t sign = 1 << (target->exponent_bits + target->mantissa_bits);
    code = tw_select(r, negative, tw_binary_with(r, TW_OP_OR, code, sign), code);
    code = tw_select(r, tw_binary(r, TW_OP_NE, x, x), tw_const(r, code->type, tw_encode(to, NAN)),
                     code);
    return tw_bitcast(r, tw_cast(r, code, TW_U8), to);
}

// The fields of each type with a sign fit those of an f16, subnormals included.
static tw_value *widen_signed_tiny(tw_rewriter *r, tw_value *code, tw_dtype from) {
    const tw_dtype_info *format = &tw_dtypes[from];
    int gap = 5 - format->exponent_bits;
    tw_value *bits =
        tw_binary_with(r, TW_OP_SHL, code, 15 - format->exponent_bits - format->mantissa_bits);
    bool is_extended = from == TW_F8E4M3 && tw_defined_by(code, TW_OP_CAST) &&
                       tw_operand(code->op, 0)->type.dtype == TW_I8;
    bits = is_extended ? tw_binary_with(r, TW_OP_SHL, code, 7)
                       : tw_binary_with(r, TW_OP_SHR, bits, gap);
    if (from == TW_F8E4M3) {
        // The exponent's first bit is a copy of the sign. Adding one to the magnitude flips it only
        // for a NaN, so this clears it for any other.
        tw_value *next = tw_binary_with(r, TW_OP_ADD, bits, 1 << 7);
        bits = tw_binary(r, TW_OP_XOR, bits, tw_binary_with(r, TW_OP_AND, next, 1 << 14));
    } else {
        bits = tw_binary_with(r, TW_OP_AND, bits, INT16_MIN | INT16_MAX >> gap);
    }
    tw_value *value = tw_cast(r, tw_bitcast(r, bits, TW_F16), TW_F32);
    double scale = ldexp(1, tw_lowest_exponent(from) - tw_lowest_exponent(TW_F16));
    return gap ? tw_binary(r, TW_OP_MUL, value, real(r, value, scale)) : value;
}

tw_value *tw_widen_tiny(tw_rewriter *r, tw_value *code, tw_dtype from) {
    const tw_dtype_info *format = &tw_dtypes[from];
    if (!(format->lacks & TW_NO_SIGN)) {
        return widen_signed_tiny(r, tw_cast(r, code, TW_I16), from);
    }
    code = code->type.dtype == TW_U8 ? tw_cast(r, code, TW_I32)
                                     : tw_binary_with(r, TW_OP_AND, code, UINT8_MAX);
    int64_t rebias = (int64_t)(128 - (1 << (format->exponent_bits - 1))) << 23;
    tw_value *shifted = tw_binary_with(r, TW_OP_SHL, code, 23 - format->mantissa_bits);
    tw_value *value = tw_bitcast(r, tw_binary_with(r, TW_OP_ADD, shifted, rebias), TW_F32);
    tw_value *least = format->lacks & TW_NO_ZERO ? real(r, value, tw_decode(from, 0))
                                                 : tw_binary(r, TW_OP_MUL, tw_cast(r, code, TW_F32),
                                                             real(r, value, tw_decode(from, 1)));
    value =
        tw_select(r, tw_binary_with(r, TW_OP_LT, code, 1 << format->mantissa_bits), least, value);
    return tw_select(r, tw_binary_with(r, TW_OP_LE, code, (int64_t)tw_greatest_finite(from)), value,
                     real(r, value, NAN));
}

// To a whole number, in a mode that treats both signs alike.
static tw_value *round_magnitude(tw_rewriter *r, tw_value *magnitude, tw_rounding rounding) {
    if (rounding == TW_ROUND_NEAREST) {
        tw_value *rounder =
            real(r, magnitude, ldexp(1, tw_dtypes[magnitude->type.dtype].mantissa_bits));
        tw_value *sum = tw_binary(r, TW_OP_ADD, magnitude, rounder);
        return tw_select(r, tw_binary(r, TW_OP_LT, magnitude, rounder),
                         tw_binary(r, TW_OP_SUB, sum, rounder), magnitude);
    }
    tw_value *below = tw_unary(r, TW_OP_FLOOR, magnitude);
    tw_value *half = real(r, magnitude, 0.5);
    tw_value *halved = tw_binary(r, TW_OP_MUL, below, half);
    tw_value *goes_up =
        rounding == TW_ROUND_ODD
            ? tw_binary(r, TW_OP_EQ, tw_unary(r, TW_OP_FLOOR, halved), halved)
            : tw_binary(r, TW_OP_LE, half, tw_binary(r, TW_OP_SUB, magnitude, below));
    return tw_select(r, goes_up, tw_unary(r, TW_OP_CEIL, magnitude), below);
}

static tw_value *to_integer(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    if (rounding == TW_ROUND_DOWN || rounding == TW_ROUND_UP) {
        x = tw_unary(r, rounding == TW_ROUND_DOWN ? TW_OP_FLOOR : TW_OP_CEIL, x);
    } else if (rounding != TW_ROUND_DEFAULT && rounding != TW_ROUND_ZERO) {
        x = with_sign(r, round_magnitude(r, tw_unary(r, TW_OP_ABS, x), rounding),
                      tw_is_negative(r, x));
    }
    if (tw_dtype_in(x->type.dtype, TW_FLOATS) && tw_bytes(to) < 4) {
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
        x = tw_dtype_in(x->type.dtype, TW_TINY_FLOATS)
                ? tw_widen_tiny(r, tw_bitcast(r, x, TW_U8), x->type.dtype)
                : tw_cast(r, x, TW_F32);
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

static bool is_signed_tiny(tw_dtype dtype) {
    return tw_dtype_in(dtype, TW_TINY_FLOATS) && !(tw_dtypes[dtype].lacks & TW_NO_SIGN);
}

tw_value *tw_legal_gpu_cast(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding) {
    if (x->type.dtype == to || x->type.dtype == TW_I1) {
        return tw_legal_cast(r, x, to, rounding);
    }
    x = is_signed_tiny(x->type.dtype) ? tw_cast(r, x, TW_F16) : x;
    bool narrows = is_signed_tiny(to) && rounding <= TW_ROUND_NEAREST;
    bool makes_whole = tw_dtype_in(x->type.dtype, TW_FLOATS) && tw_dtype_in(to, TW_INTEGERS) &&
                       rounding <= TW_ROUND_UP;
    if (!narrows && !makes_whole) {
        return tw_legal_cast(r, x, to, rounding);
    }
    if (tw_dtype_in(x->type.dtype, TW_NARROW_FLOATS | TW_TINY_FLOATS)) {
        x = tw_legal_cast(r, x, TW_F32, TW_ROUND_DEFAULT);
    }
    if (narrows) {
        return tw_cast(r, as_single(r, x), to);
    }
    rounding = rounding == TW_ROUND_ZERO ? TW_ROUND_DEFAULT : rounding;
    return tw_make(r, &(tw_op_spec){TW_OP_CAST, TW_VALUES(x), tw_with_dtype(x->type, to),
                                    .attrs = {[TW_ATTR_ROUNDING] = rounding}});
}
