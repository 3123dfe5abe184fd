// Between the values and the bits of every float type.
#include <math.h>
#include <string.h>

#include "base/float_mode.h"
#include "ir/element.h"

static double decode_fields(tw_dtype dtype, uint64_t bits) {
    const tw_dtype_info *format = &tw_dtypes[dtype];
    int width = format->exponent_bits + format->mantissa_bits;
    uint64_t magnitude = bits & ((UINT64_C(1) << width) - 1);
    uint64_t one = UINT64_C(1) << format->mantissa_bits;
    // Counted so that 1 is the least normal exponent.
    int exponent = (int)(magnitude >> format->mantissa_bits) + ((format->lacks & TW_NO_ZERO) != 0);
    double value =
        ldexp((double)(magnitude % one + (exponent ? one : 0)),
              (exponent ? exponent - 1 : 0) + tw_lowest_exponent(dtype) - format->mantissa_bits);
    if (magnitude > tw_greatest_finite(dtype)) {
        value = magnitude % one == 0 && !(format->lacks & TW_NO_INFINITY) ? INFINITY : NAN;
    }
    return !(format->lacks & TW_NO_SIGN) && bits >> width & 1 ? -value : value;
}

double tw_decode(tw_dtype dtype, uint64_t bits) {
    if (dtype == TW_F64) {
        double value = 0;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (dtype != TW_F32 && dtype != TW_TF32 && dtype != TW_BF16) {
        return decode_fields(dtype, bits);
    }
    uint32_t word = (uint32_t)(dtype == TW_BF16 ? bits << 16 : bits);
    float value = 0;
    memcpy(&value, &word, sizeof value);
    return value;
}

double tw_round_whole(double value, tw_rounding rounding) {
    switch (rounding) {
    case TW_ROUND_ZERO:
        return trunc(value);
    case TW_ROUND_DOWN:
        return floor(value);
    case TW_ROUND_UP:
        return ceil(value);
    case TW_ROUND_AWAY:
        return round(value);
    case TW_ROUND_ODD:
        return fmod(floor(value), 2) == 0 ? ceil(value) : floor(value);
    default:
        return nearbyint(value);
    }
}

static uint64_t encode_magnitude(tw_dtype dtype, double value, tw_rounding rounding) {
    const tw_dtype_info *format = &tw_dtypes[dtype];
    int64_t greatest = (int64_t)tw_greatest_finite(dtype);
    bool has_infinity = !(format->lacks & TW_NO_INFINITY);
    if (isnan(value)) {
        int64_t quiet = has_infinity ? INT64_C(1) << (format->mantissa_bits - 1) : 0;
        return (uint64_t)(greatest + !(format->lacks & TW_NO_NAN) + quiet);
    }
    if (isinf(value)) {
        return (uint64_t)(greatest + has_infinity);
    }
    int lowest = tw_lowest_exponent(dtype);
    int exponent = value == 0 ? lowest : (int)tw_max(ilogb(value), lowest);
    double significand =
        fabs(tw_round_whole(ldexp(value, format->mantissa_bits - exponent), rounding));
    // The leading one, and a carry out of the rounding, add into the exponent field.
    int64_t magnitude = ((int64_t)(exponent - lowest) << format->mantissa_bits) +
                        (int64_t)significand - ((format->lacks & TW_NO_ZERO) != 0);
    bool stays_finite = !has_infinity || rounding == TW_ROUND_ZERO || rounding == TW_ROUND_ODD ||
                        rounding == (value < 0 ? TW_ROUND_UP : TW_ROUND_DOWN);
    return (uint64_t)tw_max(tw_min(magnitude, greatest + !stays_finite), 0);
}

uint64_t tw_encode_rounded(tw_dtype dtype, double value, tw_rounding rounding) {
    if (dtype == TW_F64) {
        uint64_t bits = 0;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    if (dtype == TW_F32 && rounding <= TW_ROUND_NEAREST) {
        float single = (float)value;
        uint32_t bits = 0;
        memcpy(&bits, &single, sizeof bits);
        return bits;
    }
    const tw_dtype_info *format = &tw_dtypes[dtype];
    // The sign of a NaN is unspecified, so it must not show in a type that has none.
    bool drops_sign = format->lacks & TW_NO_SIGN || (format->lacks & TW_NO_NAN && isnan(value));
    value = drops_sign ? fabs(value) : value;
    uint64_t sign = (uint64_t)(signbit(value) != 0)
                    << (format->exponent_bits + format->mantissa_bits);
    return (sign | encode_magnitude(dtype, value, rounding)) << (dtype == TW_TF32 ? 13 : 0);
}

uint64_t tw_encode(tw_dtype dtype, double value) {
    uint64_t wide = tw_encode_rounded(TW_F64, value, TW_ROUND_DEFAULT);
    if (dtype == TW_F64) {
        return wide;
    }
    // A launch's usual argument is rounded in integers, which is quicker than reading the mode.
    int64_t exponent = (int64_t)(wide >> 52 & 0x7ff) - 1023;
    if (dtype == TW_F32 && exponent >= -126 && exponent <= 127) {
        uint64_t rebiased = (wide & INT64_MAX) - ((uint64_t)(1023 - 127) << 52);
        return wide >> 63 << 31 | (rebiased + 0x0fffffff + (wide >> 29 & 1)) >> 29;
    }
    // Being volatile keeps the arithmetic between the two changes of mode.
    volatile double given = value;
    bool is_outermost = tw_enter_default_float_mode();
    volatile uint64_t bits = tw_encode_rounded(dtype, given, TW_ROUND_DEFAULT);
    tw_leave_default_float_mode(is_outermost);
    return bits;
}

uint64_t tw_bits_of(tw_dtype dtype, int64_t number) {
    if (!tw_dtype_in(dtype, TW_FLOATS)) {
        return tw_wrap(dtype, (uint64_t)number);
    }
    volatile int64_t given = number;
    bool is_outermost = tw_enter_default_float_mode();
    volatile uint64_t bits = tw_encode_rounded(dtype, (double)given, TW_ROUND_DEFAULT);
    tw_leave_default_float_mode(is_outermost);
    return bits;
}
