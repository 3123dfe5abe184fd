// Elementary functions of float32 vectors, within 2 ulp and with C's special values. Follows
// convert.h. A lane's result never depends on the other lanes, so fusion cannot change an answer.
//
// scripts/fit_polynomials.py derives the coefficients; docs/maths.md has the measured bounds.
#ifndef TW_PRELUDE_MATHS_H
#define TW_PRELUDE_MATHS_H

#define TW_LN2 0.6931472F
#define TW_LOG2E 1.442695F
#define TW_PI 0x1.921fb54442d18p+1
// Adding this rounds a small float to a whole number, left in the low bits of the sum.
#define TW_ROUNDER 0x1.8p23F

// Coefficients run from the constant term up.
#define TW_POLYNOMIAL(x, ...) \
    tw_horner(x, (const f32[]){__VA_ARGS__}, sizeof((const f32[]){__VA_ARGS__}) / sizeof(f32))

TW_INLINE vf32 tw_horner(vf32 x, const f32 *coefficients, int count) {
    vf32 sum = tw_splat_vf32(coefficients[count - 1]);
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; i--) {
        sum = tw_mad_vf32(sum, x, tw_splat_vf32(coefficients[i]));
    }
    return sum;
}

TW_INLINE vf32 tw_add_multiple(vf32 base, vf32 x, f32 factor) {
    return tw_mad_vf32(x, tw_splat_vf32(factor), base);
}

// Unlike tw_min_vf32, this keeps a NaN.
TW_INLINE vf32 tw_at_most(vf32 x, f32 limit) {
    return tw_lesser_vf32(tw_splat_vf32(limit), x);
}

TW_INLINE vf32 tw_zero_where(vi1 mask, vf32 x) {
#ifdef TW_PRELUDE_AVX2_H
    // Hidden from gcc, which would blend with zeros at twice the cost.
    __asm__("" : "+x"(mask));
#endif
    return (vf32)((vi32)x & ~mask);
}

TW_INLINE vf32 tw_with_sign_of(vf32 x, vf32 magnitude) {
    return (vf32)((vi32)magnitude | ((vi32)x & INT32_MIN));
}

// Exponentials are 2^n * p, with n whole and p near 1. `rounded` is n + TW_ROUNDER.
//
// Lanes that would underflow to zero are given p = 0 instead: on Intel cores an underflow costs
// more than a hundred cycles, and masked attention is full of them. They are those below -limit,
// and all above limit overflow. Below `usual`, a magnitude gives a normal result.

#ifdef TW_HAS_SCALE
// The polynomials have no real root, so a huge n always scales p to infinity, and the instruction
// scales even a NaN by an infinite n to infinity.
TW_INLINE vf32 tw_exp_scale(vf32 x, vf32 p, vf32 rounded, f32 usual, f32 limit) {
    (void)usual;
    return tw_scale_vf32(tw_zero_where(x < -limit, p), rounded - TW_ROUNDER);
}
#else
// Two factors reach subnormals and infinity. Each needs the bias of an exponent.
static __attribute__((noinline, unused)) vf32 tw_exp_scale_twice(vf32 x, vf32 p, vf32 rounded,
                                                                 vf32 limit) {
    if (tw_all(x < -limit)) {
        return (vf32){0};
    }
    vi1 is_extreme = tw_abs_vf32(x) > limit;
    vu32 biased = (vu32)tw_zero_where(is_extreme, rounded + 2 * 127);
    vu32 first = biased >> 1 << 23;
    vf32 scaled = tw_zero_where(is_extreme, p) * (vf32)first * (vf32)((biased << 23) - first);
    return (vf32)((vi32)scaled | ((x > limit) & 0x7f800000));
}

TW_INLINE vf32 tw_exp_scale(vf32 x, vf32 p, vf32 rounded, f32 usual, f32 limit) {
    if (__builtin_expect(tw_all(tw_abs_vf32(x) < usual), 1)) {
        return (vf32)((vu32)p + ((vu32)rounded << 23));
    }
    return tw_exp_scale_twice(x, p, rounded, tw_splat_vf32(limit));
}
#endif

// e^x * 2^shift
TW_INLINE vf32 tw_shifted_exp(vf32 x, f32 shift) {
    vf32 rounded = tw_add_multiple(tw_splat_vf32(TW_ROUNDER + shift), x, TW_LOG2E);
    vf32 n = rounded - (TW_ROUNDER + shift);
    // ln 2 in two parts. The first is short enough for an exact product without FMA.
    vf32 r = tw_add_multiple(tw_add_multiple(x, n, -0x1.62e4p-1F), n, -1.4286068e-6F);
    vf32 p =
        TW_POLYNOMIAL(r, 1, 1, 0.49999994F, 0.16666521F, 0.041668255F, 0.008368661F, 0.0013821425F);
    return tw_exp_scale(x, p, rounded, 87 + shift, 104);
}

TW_INLINE vf32 tw_exp_vf32(vf32 x) {
    return tw_shifted_exp(x, 0);
}

TW_INLINE vf32 tw_exp2_near_zero(vf32 r) {
    return TW_POLYNOMIAL(r, 1, 0.6931472F, 0.24022648F, 0.0555036F, 0.009618506F, 0.0013390807F,
                         0.00015326458F);
}

TW_INLINE vf32 tw_exp2_down_to(vf32 x, f32 limit) {
    vf32 rounded = x + TW_ROUNDER;
    return tw_exp_scale(x, tw_exp2_near_zero(x - (rounded - TW_ROUNDER)), rounded, 126, limit);
}

TW_INLINE vf32 tw_exp2_vf32(vf32 x) {
    return tw_exp2_down_to(x, 150);
}

// The same, with zero for a subnormal result.
TW_INLINE vf32 tw_exp2_flush_vf32(vf32 x) {
#ifdef TW_HAS_SCALE
    return tw_exp2_down_to(x, 126);
#else
    // Adding n to the exponent of p turns 2^128 into infinity, and leaves a NaN as it is.
    vf32 clamped = tw_at_most(x, 128);
    vi32 n = tw_nearest_vi32(clamped);
    vf32 p = tw_exp2_near_zero(clamped - TW_CONVERT(n, vf32));
    return tw_zero_where(x < -126.0F, (vf32)((vu32)p + ((vu32)n << 23)));
#endif
}

// Logarithms split x into 2^exponent * (1 + fraction), with 1 + fraction in [sqrt(1/2), sqrt(2)).

typedef struct {
    vf32 exponent, fraction;
} tw_log_parts;

TW_INLINE tw_log_parts tw_split_normal(vf32 x) {
    const i32 sqrt_half_bits = 0x3f3504f3;
    vi32 exponent = (vi32)((vu32)x - sqrt_half_bits) >> 23;
    vf32 mantissa = (vf32)((vu32)x - ((vu32)exponent << 23));
    return (tw_log_parts){TW_CONVERT(exponent, vf32), mantissa - 1.0F};
}

// Where the logarithm is infinite or NaN, so is the exponent.
TW_INLINE tw_log_parts tw_split_for_log(vf32 x) {
    vi1 unusual = (vu32)x - 0x00800000U >= 0x7f000000U;
    if (__builtin_expect(!tw_any(unusual), 1)) {
        return tw_split_normal(x);
    }
    // A subnormal's bits count units of 2^-149.
    tw_log_parts parts = tw_split_normal(tw_select_vf32(unusual, TW_CONVERT((vi32)x, vf32), x));
    vf32 offset = tw_select_vf32(x < 1.0F, tw_splat_vf32(-149), x);
    offset = tw_select_vf32(x == 0.0F, tw_splat_vf32(-__builtin_inff()), offset);
    offset = tw_select_vf32(x < 0.0F, tw_splat_vf32(__builtin_nanf("")), offset);
    parts.exponent += tw_zero_where(~unusual, offset);
    return parts;
}

TW_INLINE vf32 tw_log_vf32(vf32 x) {
    tw_log_parts parts = tw_split_for_log(x);
    vf32 r = parts.fraction;
    vf32 tail = TW_POLYNOMIAL(r, -0.4999999F, 0.33333948F, -0.25001782F, 0.19962147F, -0.16570129F,
                              0.1491706F, -0.14309156F, 0.087385245F);
    return tw_add_multiple(tw_mad_vf32(r * r, tail, r), parts.exponent, TW_LN2);
}

TW_INLINE vf32 tw_log2_vf32(vf32 x) {
    tw_log_parts parts = tw_split_for_log(x);
    vf32 r = parts.fraction;
    // The first coefficient is log2(e) - 1, which leaves the largest term exact.
    vf32 tail = TW_POLYNOMIAL(r, 0.44269505F, -0.7213475F, 0.4808965F, -0.3606826F, 0.2886188F,
                              -0.23995115F, 0.20415643F, -0.18826386F, 0.1868701F, -0.11637371F);
    return tw_mad_vf32(r, tail, r) + parts.exponent;
}

// Hyperbolic functions use an odd polynomial near zero, where the exponential form would cancel.

TW_INLINE vf32 tw_tanh_vf32(vf32 x) {
    vf32 a = tw_abs_vf32(x);
    vf32 square = a * a;
    vf32 tail =
        TW_POLYNOMIAL(square, -0.3333307F, 0.1332653F, -0.05339065F, 0.019665612F, -0.0047699343F);
    vf32 near = tw_mad_vf32(a * square, tail, a);

    // 1 - 2 / (e^2a + 1) damps the error of e^2a, so a short exponential will do.
    vf32 clamped = tw_at_most(a, 10.0F);
    vf32 rounded = tw_add_multiple(tw_splat_vf32(TW_ROUNDER + 127), clamped, 2 * TW_LOG2E);
    vf32 r = tw_add_multiple(clamped, rounded - (TW_ROUNDER + 127), -TW_LN2 / 2);
    vf32 p = TW_POLYNOMIAL(r, 1, 1.9999994F, 1.999966F, 1.3334118F, 0.67036545F, 0.26527092F);
    vf32 far = 1.0F - 2.0F / tw_mad_vf32(p, (vf32)((vu32)rounded << 23), tw_splat_vf32(1));
    return tw_with_sign_of(x, tw_select_vf32(a < 0.75F, near, far));
}

TW_INLINE vf32 tw_sinh_vf32(vf32 x) {
    vf32 a = tw_abs_vf32(x);
    vf32 square = a * a;
    vf32 tail = TW_POLYNOMIAL(square, 0.16666666F, 0.008333397F, 0.00019828732F, 2.8519207e-06F);
    vf32 near = tw_mad_vf32(a, square * tail, a);
    vf32 half = tw_shifted_exp(a, -1);
    return tw_with_sign_of(x, tw_select_vf32(a < 1.25F, near, half - 0.25F / half));
}

TW_INLINE vf32 tw_cosh_vf32(vf32 x) {
    vf32 half = tw_shifted_exp(tw_abs_vf32(x), -1);
    return half + 0.25F / half;
}

// Circular functions work in float64, which makes the reduction short and the result nearly exact.

TW_INLINE hf64 tw_wide_step(hf64 sum, hf64 x, f64 coefficient) {
    return tw_mad_hf64(sum, x, TW_SPLAT(hf64, coefficient));
}

// sin(x + turn * pi), where turn is 0 or 1/2 and |x| < 2^20.
TW_INLINE hf64 tw_wide_sin(hf64 x, f64 turn) {
    const f64 rounder = 0x1.8p52;
    hf64 inverse_pi = TW_SPLAT(hf64, 1 / TW_PI);
    hf64 rounded = turn != 0 ? tw_wide_step(x, inverse_pi, turn) + rounder
                             : tw_wide_step(x, inverse_pi, rounder);
    hf64 n = rounded - rounder - turn;
    // Pi in two parts. The first is short enough for an exact product.
    hf64 r = tw_mad_hf64(n, TW_SPLAT(hf64, -0x1.921fb544p+1), x);
    r = tw_mad_hf64(n, TW_SPLAT(hf64, -0x1.0b4611a626331p-33), r);
    hf64 square = r * r;
    hf64 sum = tw_wide_step(TW_SPLAT(hf64, 2.605777213264029e-06), square, -0.00019809601440099126);
    sum = tw_wide_step(sum, square, 0.008333066227457778);
    sum = tw_wide_step(sum, square, -0.16666659549761684);
    return (hf64)((hu64)(r * tw_wide_step(sum, square, 1)) ^ (hu64)rounded << 63);
}

TW_INLINE vf64 tw_turned_sin(vf32 x, f64 turn) {
    return TW_BY_HALVES(tw_wide_sin(TW_HALF(TW_CONVERT(x, vf64)), turn));
}

static __attribute__((noinline, unused)) void tw_call_on_lanes(f64 (*function)(f64), vf32 *values,
                                                               unsigned lanes) {
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        (*values)[lane] = (f32)function((*values)[lane]);
    }
}

// `result`, with the lanes where x is too large for tw_turned_sin redone by the C library.
TW_INLINE vf32 tw_redo_large_angles(vf32 x, vf64 result, f64 (*function)(f64)) {
    vi1 large = tw_abs_vf32(x) >= 0x1p20F;
    vf32 narrow = TW_CONVERT(result, vf32);
    if (__builtin_expect(!tw_any(large), 1)) {
        return narrow;
    }
    vf32 values = tw_select_vf32(large, x, narrow);
    tw_call_on_lanes(function, &values, tw_lane_bits(large));
    return values;
}

// A builtin has no address, so each needs a function around it.

static inline f64 tw_library_sin(f64 x) {
    return __builtin_sin(x);
}

static inline f64 tw_library_cos(f64 x) {
    return __builtin_cos(x);
}

static inline f64 tw_library_tan(f64 x) {
    return __builtin_tan(x);
}

TW_INLINE vf32 tw_sin_vf32(vf32 x) {
    return tw_redo_large_angles(x, tw_turned_sin(x, 0), tw_library_sin);
}

TW_INLINE vf32 tw_cos_vf32(vf32 x) {
    return tw_redo_large_angles(x, tw_turned_sin(x, 0.5), tw_library_cos);
}

TW_INLINE vf32 tw_tan_vf32(vf32 x) {
    return tw_redo_large_angles(x, tw_turned_sin(x, 0) / tw_turned_sin(x, 0.5), tw_library_tan);
}

// log2(1 + fraction), by the series of the inverse hyperbolic tangent.
TW_INLINE hf64 tw_wide_log2(hf64 fraction) {
    const f64 scale = 2 * 0x1.71547652b82fep+0;
    hf64 ratio = fraction / (fraction + 2.0);
    hf64 sum = TW_SPLAT(hf64, scale / 13);
#pragma GCC unroll 8
    for (int power = 11; power > 0; power -= 2) {
        sum = tw_wide_step(sum, ratio * ratio, scale / power);
    }
    return sum * ratio;
}

// For |x| < 1000. Sums Taylor's series.
TW_INLINE hf64 tw_wide_exp2(hf64 x) {
    const f64 rounder = 0x1.8p52 + 1023;
    hf64 rounded = x + rounder;
    hf64 rest = (x - (rounded - rounder)) * 0x1.62e42fefa39efp-1;
    f64 factorial = 362880;
    hf64 sum = TW_SPLAT(hf64, 1 / factorial);
#pragma GCC unroll 10
    for (int power = 9; power > 0; power--) {
        factorial /= power;
        sum = tw_wide_step(sum, rest, 1 / factorial);
    }
    return sum * (hf64)((hu64)rounded << 52);
}

// Works in float64. The C library does the lanes with special or extreme values.
static __attribute__((noinline, unused)) vf32 tw_pow_vf32(vf32 base, vf32 exponent) {
    vf32 size = tw_abs_vf32(base);
    tw_log_parts parts = tw_split_normal(size);
    vf64 logarithm = TW_CONVERT(parts.exponent, vf64) +
                     TW_BY_HALVES(tw_wide_log2(TW_HALF(TW_CONVERT(parts.fraction, vf64))));
    vf64 power = TW_CONVERT(exponent, vf64) * logarithm;
    vf64 magnitude = TW_BY_HALVES(tw_wide_exp2(TW_HALF(power)));
    vi1 is_whole = tw_floor_vf32(exponent) == exponent;
    vi1 is_odd = is_whole & (tw_floor_vf32(exponent * 0.5F) != exponent * 0.5F);
    vi1 is_usual = (size >= 0x1p-126F) & (size < __builtin_inff()) & ((base > 0) | is_whole) &
                   (tw_abs_vf32(TW_CONVERT(power, vf32)) < 1000);
    vi1 vanishes = (base == 0) & (exponent > 0);
    vf32 result = tw_with_sign_of((vf32)((vi32)base & is_odd),
                                  tw_zero_where(vanishes, TW_CONVERT(magnitude, vf32)));
    for (unsigned lanes = tw_lane_bits(~(is_usual | vanishes)); lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        result[lane] = (f32)__builtin_pow(base[lane], exponent[lane]);
    }
    return result;
}

#endif
