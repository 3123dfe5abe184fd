// The vector maths that is too rare to be parsed with every kernel. All of it works in float64, on
// one register at a time, and leaves unusual lanes to the C library.
//
// scripts/fit_polynomials.py derives the coefficients; docs/maths.md has the measured bounds.
#include <math.h>

#include "cpu/support/support.h"

#define LN2 0x1.62e42fefa39efp-1
// In two parts. The first is short enough for an exact product with an exponent.
#define LN2_HIGH 0x1.62e42fefa2p-1
#define LN2_LOW 0x1.9ef35793c7673p-41
#define LOG2E 0x1.71547652b82fep+0
#define PI 0x1.921fb54442d18p+1
// Adding this rounds a small float to a whole number, left in the low bits of the sum.
#define ROUNDER 0x1.8p52

typedef struct {
    hf64 value;
    hi64 is_valid;
} estimate;

TW_INLINE hf64 splat(f64 x) {
    return TW_SPLAT(hf64, x);
}

TW_INLINE hf64 choose(hi64 mask, hf64 a, hf64 b) {
    return (hf64)(((hi64)a & mask) | ((hi64)b & ~mask));
}

TW_INLINE hf64 magnitude(hf64 x) {
    return (hf64)((hi64)x & INT64_MAX);
}

TW_INLINE hf64 times_sign_of(hf64 sign, hf64 x) {
    return (hf64)((hi64)x ^ ((hi64)sign & INT64_MIN));
}

TW_INLINE hf64 add_multiple(hf64 base, hf64 x, f64 factor) {
    return tw_mad_hf64(x, splat(factor), base);
}

// Coefficients run from the constant term up.
#define POLYNOMIAL(x, ...) \
    polynomial(x, (const f64[]){__VA_ARGS__}, sizeof((const f64[]){__VA_ARGS__}) / sizeof(f64))

// The higher terms are summed in two chains, odd and even, which halves the wait for them.
TW_INLINE hf64 polynomial(hf64 x, const f64 *coefficients, int count) {
    hf64 sums[2];
    TW_UNROLL
    for (int i = count - 1; i > 0; i--) {
        hf64 term = splat(coefficients[i]);
        sums[i % 2] = i + 2 < count ? tw_mad_hf64(sums[i % 2], x * x, term) : term;
    }
    return tw_mad_hf64(tw_mad_hf64(sums[0], x, sums[1]), x, splat(coefficients[0]));
}

// Exponentials are 2^n * e^r, with n whole and r small. They are valid where the result is normal,
// and where it is zero, as it is all over masked attention.

TW_INLINE hf64 scaled_exp(hf64 r, hf64 n_plus_rounder) {
    hf64 tail = POLYNOMIAL(r, 0.5000000000000011, 0.16666666666666463, 0.041666666666528594,
                           0.00833333333347082, 0.001388888894377236, 0.0001984126954645614,
                           2.4801493091896187e-05, 2.755755737985811e-06, 2.7630222666549524e-07,
                           2.5007771065290078e-08);
    return (hf64)((hu64)(tw_mad_hf64(r * r, tail, r) + 1.0) + ((hu64)n_plus_rounder << 52));
}

// e^x * 2^shift
TW_INLINE hf64 shifted_exp(hf64 x, f64 shift) {
    hf64 rounded = add_multiple(splat(ROUNDER + shift), x, LOG2E);
    hf64 n = rounded - (ROUNDER + shift);
    return scaled_exp(add_multiple(add_multiple(x, n, -LN2_HIGH), n, -LN2_LOW), rounded);
}

TW_INLINE estimate estimate_exp(hf64 x) {
    hi64 vanishes = x < -746;
    return (estimate){choose(vanishes, splat(0), shifted_exp(x, 0)),
                      vanishes | (magnitude(x) < 708)};
}

TW_INLINE estimate estimate_exp2(hf64 x) {
    hi64 vanishes = x < -1076;
    hf64 rounded = x + ROUNDER;
    hf64 power = scaled_exp((x - (rounded - ROUNDER)) * LN2, rounded);
    return (estimate){choose(vanishes, splat(0), power), vanishes | (magnitude(x) < 1021)};
}

// Hyperbolic functions use an odd polynomial near zero, where the exponential form would cancel.

TW_INLINE estimate estimate_tanh(hf64 x) {
    hf64 a = magnitude(x);
    hf64 tail = POLYNOMIAL(a * a, -0.3333333333333327, 0.13333333333324346, -0.05396825396378117,
                           0.02186948842402339, -0.008863233868593277, 0.0035921121677567258,
                           -0.001455731490346086, 0.0005895605182628759, -0.0002376228431957659,
                           9.34478328053867e-05, -3.362259805027451e-05, 9.49607289276756e-06,
                           -1.4867337384946576e-06);
    hf64 near = tw_mad_hf64(a * a * a, tail, a);
    hf64 far = 1.0 - 2.0 / (shifted_exp(choose(a < 20, a + a, splat(40)), 0) + 1.0);
    return (estimate){times_sign_of(x, choose(a < 0.75, near, far)), a == a};
}

TW_INLINE estimate estimate_sinh(hf64 x) {
    hf64 a = magnitude(x);
    hf64 tail = POLYNOMIAL(a * a, 0.16666666666666682, 0.0083333333333307, 0.0001984126984275327,
                           2.7557318829427074e-06, 2.5052164331416954e-08, 1.605469673566101e-10,
                           7.821615207845659e-13);
    hf64 near = tw_mad_hf64(a, a * a * tail, a);
    hf64 half = shifted_exp(a, -1);
    return (estimate){times_sign_of(x, choose(a < 1.25, near, half - 0.25 / half)), a < 707};
}

TW_INLINE estimate estimate_cosh(hf64 x) {
    hf64 half = shifted_exp(magnitude(x), -1);
    return (estimate){half + 0.25 / half, magnitude(x) < 707};
}

// A positive, normal x is 2^exponent * (1 + fraction), with 1 + fraction in [sqrt(1/2), sqrt(2)).
typedef struct {
    hf64 exponent, fraction;
    hf64 excess; // of the fraction over log(1 + fraction)
    hi64 is_valid;
} log_parts;

TW_INLINE log_parts split_for_log(hf64 x) {
    const u64 one_bits = 0x3ff0000000000000;
    const u64 sqrt_half_bits = 0x3fe6a09e667f3bcd;
    hu64 biased = ((hu64)x + (one_bits - sqrt_half_bits)) >> 52;
    hf64 f = (hf64)((hu64)x - (biased << 52) + one_bits) - 1.0;
    // 1 + f = (1 + s) / (1 - s), whose logarithm is odd in s and starts with 2 s = f - s f.
    hf64 s = f / (f + 2.0);
    hf64 tail = POLYNOMIAL(s * s, 0.6666666666666736, 0.39999999999403885, 0.28571428744732597,
                           0.22222198338394109, 0.18183576074746993, 0.1531376422403986,
                           0.14798660079784207);
    return (log_parts){(hf64)((hu64)splat(ROUNDER) + biased) - (ROUNDER + 1023), f,
                       s * tw_mad_hf64(-(s * s), tail, f), (x >= 0x1p-1022) & (x < INFINITY)};
}

TW_INLINE estimate estimate_log(hf64 x) {
    log_parts p = split_for_log(x);
    hf64 small = p.fraction - add_multiple(p.excess, p.exponent, -LN2_LOW);
    return (estimate){add_multiple(small, p.exponent, LN2_HIGH), p.is_valid};
}

TW_INLINE estimate estimate_log2(hf64 x) {
    const f64 log2e_less_one = 0x1.c551d94ae0bf8p-2; // which leaves the largest terms exact
    log_parts p = split_for_log(x);
    hf64 rest = add_multiple(-p.excess, p.fraction - p.excess, log2e_less_one);
    return (estimate){p.fraction + rest + p.exponent, p.is_valid};
}

// sin(a + quarters * pi / 2), where a is not negative.
TW_INLINE estimate turned_sin(hf64 a, u64 quarters) {
    hf64 rounded = add_multiple(splat(ROUNDER), a, 2 / PI);
    hf64 n = rounded - ROUNDER;
    // a - n pi / 2 = r + r_low. The first two parts of pi / 2 are short enough for exact products.
    hf64 first = add_multiple(a, n, -0x1.921fb544p+0);
    hf64 second = add_multiple(first, n, -0x1.0b4611a6p-34);
    hf64 third =
        add_multiple(add_multiple(first - second, n, -0x1.0b4611a6p-34), n, -0x1.3198a2e037073p-69);
    hf64 r = second + third;
    hf64 r_low = second - r + third;

    hf64 square = r * r;
    hf64 odd =
        POLYNOMIAL(square, -0.1666666666666663, 0.008333333333321837, -0.00019841269829354955,
                   2.755731353718829e-06, -2.5050734174466207e-08, 1.5895420326040745e-10);
    hf64 even = POLYNOMIAL(square, -0.5, 0.04166666666666659, -0.0013888888888872106,
                           2.4801587288246438e-05, -2.7557314008747106e-07, 2.087567879218421e-09,
                           -1.1357467748365758e-11);
    hu64 quadrant = (hu64)rounded + quarters;
    hf64 value = choose((quadrant & 1) == 0, r + tw_mad_hf64(r * square, odd, r_low),
                        1.0 + tw_mad_hf64(square, even, -(r * r_low)));
    // Very near a multiple of pi / 2, three parts are too few.
    return (estimate){times_sign_of((hf64)(quadrant << 62), value),
                      (a < 0x1p20) & (magnitude(r) >= n * 0x1p-60)};
}

TW_INLINE estimate estimate_sin(hf64 x) {
    estimate e = turned_sin(magnitude(x), 0);
    return (estimate){times_sign_of(x, e.value), e.is_valid};
}

TW_INLINE estimate estimate_cos(hf64 x) {
    return turned_sin(magnitude(x), 1);
}

// Only as accurate as float32 needs.
TW_INLINE estimate estimate_atan2(hf64 y, hf64 x) {
    hi64 is_steep = magnitude(y) > magnitude(x);
    hf64 t = magnitude(choose(is_steep, x, y) / choose(is_steep, y, x));
    hf64 angle =
        t * POLYNOMIAL(t * t, 1, -0.333333321337245, 0.19999927240289114, -0.142841671619264,
                       0.11094503036037565, -0.08985435915780533, 0.07259428470449307,
                       -0.05451578147257681, 0.034475648738309925, -0.016299278715973323,
                       0.004926283014565022, -0.0006979435697535975);
    angle = choose(is_steep, PI / 2 - angle, angle);
    angle = choose((hi64)x < 0, PI - angle, angle);
    return (estimate){times_sign_of(y, angle), t == t};
}

// The remainder with the divisor's sign. A quotient below the limit must leave an exact one.
TW_INLINE estimate estimate_mod(hf64 a, hf64 b, f64 limit) {
    hf64 quotient = a / b + ROUNDER - ROUNDER;
    hf64 rest = tw_mad_hf64(-quotient, b, a);
    rest = choose(times_sign_of(b, rest) < 0, rest + b, rest);
    return (estimate){times_sign_of(b, magnitude(rest)),
                      (magnitude(quotient) < limit) & (magnitude(rest) < INFINITY)};
}

TW_INLINE estimate estimate_mod_f32(hf64 a, hf64 b) {
    return estimate_mod(a, b, 0x1p29);
}

TW_INLINE estimate estimate_mod_f64(hf64 a, hf64 b) {
#ifdef TW_HAS_FMA
    return estimate_mod(a, b, 0x1p50);
#else
    return estimate_mod(a, b, 3);
#endif
}

// From estimates to results.

enum { HALF_LANES = TW_LANES / 2 };

TW_INLINE bool is_usable(estimate e) {
    return __builtin_expect(tw_all((vi1)e.is_valid), 1);
}

static __attribute__((noinline)) hf64 mend_unary(hf64 value, hi64 is_valid, f64 (*exact)(f64),
                                                 hf64 x) {
    for (int i = 0; i < HALF_LANES; i++) {
        value[i] = is_valid[i] ? value[i] : exact(x[i]);
    }
    return value;
}

static __attribute__((noinline)) hf64 mend_binary(hf64 value, hi64 is_valid, f64 (*exact)(f64, f64),
                                                  hf64 x, hf64 y) {
    for (int i = 0; i < HALF_LANES; i++) {
        value[i] = is_valid[i] ? value[i] : exact(x[i], y[i]);
    }
    return value;
}

TW_INLINE hf64 apply_binary(estimate (*method)(hf64, hf64), f64 (*exact)(f64, f64), hf64 x,
                            hf64 y) {
    estimate e = method(x, y);
    return is_usable(e) ? e.value : mend_binary(e.value, e.is_valid, exact, x, y);
}

TW_INLINE vf32 apply_to_f32(estimate (*method)(hf64, hf64), f64 (*exact)(f64, f64), vf32 x,
                            vf32 y) {
    vf64 result = TW_BY_HALVES(
        apply_binary(method, exact, TW_HALF(TW_CONVERT(x, vf64)), TW_HALF(TW_CONVERT(y, vf64))));
    return TW_CONVERT(result, vf32);
}

static vf32 atan2_vf32(vf32 y, vf32 x) {
    return apply_to_f32(estimate_atan2, atan2, y, x);
}

static vf32 mod_vf32(vf32 a, vf32 b) {
    return apply_to_f32(estimate_mod_f32, tw_mod_f64, a, b);
}

static hf64 mod_hf64(hf64 a, hf64 b) {
    return apply_binary(estimate_mod_f64, tw_mod_f64, a, b);
}

#define UNARY(name)                                                               \
    static hf64 name##_hf64(hf64 x) {                                             \
        estimate e = estimate_##name(x);                                          \
        return is_usable(e) ? e.value : mend_unary(e.value, e.is_valid, name, x); \
    }

UNARY(exp)
UNARY(exp2)
UNARY(log)
UNARY(log2)
UNARY(sin)
UNARY(cos)
UNARY(sinh)
UNARY(cosh)
UNARY(tanh)

const struct tw_vector_maths tw_maths = {atan2_vf32, mod_vf32,  mod_hf64,  exp_hf64,
                                         exp2_hf64,  log_hf64,  log2_hf64, sin_hf64,
                                         cos_hf64,   sinh_hf64, cosh_hf64, tanh_hf64};
