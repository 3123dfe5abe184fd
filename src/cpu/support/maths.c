// The vector maths that is too rare to be parsed with every kernel. All of it works in float64, on
// one register at a time, and leaves unusual lanes to the C library.
//
// scripts/fit_polynomials.py derives the coefficients; docs/maths.md has the measured bounds.
#include <fenv.h>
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

TW_INLINE hf64 times_sign_of(hf64 sign, hf64 x) {
    return (hf64)((hi64)x ^ ((hi64)sign & INT64_MIN));
}

TW_INLINE hf64 add_multiple(hf64 base, hf64 x, f64 factor) {
    return tw_mad_hf64(x, splat(factor), base);
}

// A number as the sum of two, for about twice the precision.
typedef struct {
    hf64 high, low;
} pair;

// Exact, if a is zero or has at least the exponent of b.
TW_INLINE pair ordered_sum(hf64 a, hf64 b) {
    hf64 sum = a + b;
    return (pair){sum, b - (sum - a)};
}

TW_INLINE pair exact_sum(hf64 a, hf64 b) {
    hf64 sum = a + b;
    hf64 from_b = sum - a;
    return (pair){sum, (a - (sum - from_b)) + (b - from_b)};
}

// Exact, unless it underflows or overflows.
TW_INLINE pair exact_product(hf64 a, hf64 b) {
    return (pair){a * b, tw_fma_hf64(a, b, -(a * b))};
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
    return (estimate){tw_select_hf64(vanishes, splat(0), shifted_exp(x, 0)),
                      vanishes | (tw_abs_hf64(x) < 708)};
}

TW_INLINE estimate estimate_exp2(hf64 x) {
    hi64 vanishes = x < -1076;
    hf64 rounded = x + ROUNDER;
    hf64 power = scaled_exp((x - (rounded - ROUNDER)) * LN2, rounded);
    return (estimate){tw_select_hf64(vanishes, splat(0), power),
                      vanishes | (tw_abs_hf64(x) < 1021)};
}

// Hyperbolic functions use an odd polynomial near zero, where the exponential form would cancel.

TW_INLINE estimate estimate_tanh(hf64 x) {
    hf64 a = tw_abs_hf64(x);
    hf64 tail = POLYNOMIAL(a * a, -0.3333333333333327, 0.13333333333324346, -0.05396825396378117,
                           0.02186948842402339, -0.008863233868593277, 0.0035921121677567258,
                           -0.001455731490346086, 0.0005895605182628759, -0.0002376228431957659,
                           9.34478328053867e-05, -3.362259805027451e-05, 9.49607289276756e-06,
                           -1.4867337384946576e-06);
    hf64 near = tw_mad_hf64(a * a * a, tail, a);
    hf64 far = 1.0 - 2.0 / (shifted_exp(tw_select_hf64(a < 20, a + a, splat(40)), 0) + 1.0);
    return (estimate){times_sign_of(x, tw_select_hf64(a < 0.75, near, far)), a == a};
}

TW_INLINE estimate estimate_sinh(hf64 x) {
    hf64 a = tw_abs_hf64(x);
    hf64 tail = POLYNOMIAL(a * a, 0.16666666666666682, 0.0083333333333307, 0.0001984126984275327,
                           2.7557318829427074e-06, 2.5052164331416954e-08, 1.605469673566101e-10,
                           7.821615207845659e-13);
    hf64 near = tw_mad_hf64(a, a * a * tail, a);
    hf64 half = shifted_exp(a, -1);
    return (estimate){times_sign_of(x, tw_select_hf64(a < 1.25, near, half - 0.25 / half)),
                      a < 707};
}

TW_INLINE estimate estimate_cosh(hf64 x) {
    hf64 half = shifted_exp(tw_abs_hf64(x), -1);
    return (estimate){half + 0.25 / half, tw_abs_hf64(x) < 707};
}

// A positive, normal x is 2^exponent * (1 + fraction), with 1 + fraction in [sqrt(1/2), sqrt(2)).
typedef struct {
    hf64 exponent, fraction;
    hi64 is_valid;
    hf64 excess; // of the fraction over log(1 + fraction)
} log_parts;

TW_INLINE log_parts split(hf64 x) {
    const u64 one_bits = 0x3ff0000000000000;
    const u64 sqrt_half_bits = 0x3fe6a09e667f3bcd;
    hu64 biased = ((hu64)x + (one_bits - sqrt_half_bits)) >> 52;
    return (log_parts){(hf64)((hu64)splat(ROUNDER) + biased) - (ROUNDER + 1023),
                       (hf64)((hu64)x - (biased << 52) + one_bits) - 1.0,
                       (x >= 0x1p-1022) & (x < INFINITY)};
}

TW_INLINE log_parts split_for_log(hf64 x) {
    log_parts parts = split(x);
    hf64 f = parts.fraction;
    // 1 + f = (1 + s) / (1 - s), whose logarithm is odd in s and starts with 2 s = f - s f.
    hf64 s = f / (f + 2.0);
    hf64 tail = POLYNOMIAL(s * s, 0.6666666666666736, 0.39999999999403885, 0.28571428744732597,
                           0.22222198338394109, 0.18183576074746993, 0.1531376422403986,
                           0.14798660079784207);
    parts.excess = s * tw_mad_hf64(-(s * s), tail, f);
    return parts;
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

// The logarithm to 63 bits, since a power multiplies its error by up to 708. It sums Taylor's
// series in s, and keeps what rounding takes from the first two terms.
TW_INLINE pair long_log(log_parts p) {
    const f64 two_thirds_low = 0x1.5555555555555p-55;
    hf64 f = p.fraction;
    hf64 inverse = 1.0 / (f + 2.0);
    hf64 s = f * inverse;
    hf64 s_low = tw_fma_hf64(-s, f, add_multiple(f, s, -2)) * inverse;
    pair square = exact_product(s, s);
    pair cube = exact_product(square.high, s);
    pair second = exact_product(cube.high, splat(2.0 / 3));
    hf64 z = square.high;
    hf64 tail = POLYNOMIAL(z, two_thirds_low, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13,
                           2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25);
    hf64 low = add_multiple(second.low, tw_mad_hf64(square.low, s, cube.low), 2.0 / 3);
    low = tw_mad_hf64(s_low, POLYNOMIAL(z, 2, 2, 2), add_multiple(low, p.exponent, LN2_LOW));
    pair first = ordered_sum(p.exponent * LN2_HIGH, s + s);
    pair both = ordered_sum(first.high, second.high);
    return ordered_sum(both.high, tw_mad_hf64(cube.high, tail, low + first.low + both.low));
}

TW_INLINE estimate estimate_pow(hf64 x, hf64 y) {
    log_parts parts = split(tw_abs_hf64(x));
    pair logarithm = long_log(parts);
    pair power = exact_product(y, logarithm.high);
    hf64 rounded = add_multiple(splat(ROUNDER), power.high, LOG2E);
    hf64 n = rounded - ROUNDER;
    hf64 low = add_multiple(tw_mad_hf64(y, logarithm.low, power.low), n, -LN2_LOW);
    estimate e = {scaled_exp(add_multiple(power.high, n, -LN2_HIGH) + low, rounded),
                  parts.is_valid & (tw_abs_hf64(power.high) < 708)};
    if (__builtin_expect(tw_all((vi1)(x > 0)), 1)) {
        return e;
    }
    hi64 is_whole = tw_floor_hf64(y) == y;
    hi64 is_odd = is_whole & (tw_floor_hf64(y * 0.5) != y * 0.5);
    hi64 vanishes = (x == 0) & (y > 0);
    return (estimate){times_sign_of((hf64)((hi64)x & is_odd), (hf64)((hi64)e.value & ~vanishes)),
                      vanishes | (e.is_valid & ((x > 0) | is_whole))};
}

// An angle that is not negative, as a number of quarter turns and the sine and cosine of the rest.
typedef struct {
    hu64 quarters;
    pair sin, cos; // the low parts are small, but not below the last place
    hi64 is_valid;
} turn;

TW_INLINE turn reduce_angle(hf64 a) {
    hf64 rounded = add_multiple(splat(ROUNDER), a, 2 / PI);
    hf64 n = rounded - ROUNDER;
    // a - n pi / 2 = r. The first two parts of pi / 2 are short enough for exact products.
    hf64 first = add_multiple(a, n, -0x1.921fb544p+0);
    hf64 second = add_multiple(first, n, -0x1.0b4611a6p-34);
    hf64 third =
        add_multiple(add_multiple(first - second, n, -0x1.0b4611a6p-34), n, -0x1.3198a2e037073p-69);
    pair r = ordered_sum(second, third);

    hf64 square = r.high * r.high;
    hf64 odd =
        POLYNOMIAL(square, -0.1666666666666663, 0.008333333333321837, -0.00019841269829354955,
                   2.755731353718829e-06, -2.5050734174466207e-08, 1.5895420326040745e-10);
    hf64 even = POLYNOMIAL(square, -0.5, 0.04166666666666659, -0.0013888888888872106,
                           2.4801587288246438e-05, -2.7557314008747106e-07, 2.087567879218421e-09,
                           -1.1357467748365758e-11);
    // Very near a multiple of pi / 2, three parts are too few.
    return (turn){(hu64)rounded,
                  {r.high, tw_mad_hf64(r.high * square, odd, r.low)},
                  {splat(1), tw_mad_hf64(square, even, -(r.high * r.low))},
                  (a < 0x1p20) & (tw_abs_hf64(r.high) >= n * 0x1p-60)};
}

TW_INLINE pair sin_or_cos(hi64 takes_sin, turn t) {
    pair sin = ordered_sum(t.sin.high, t.sin.low);
    pair cos = ordered_sum(t.cos.high, t.cos.low);
    return (pair){tw_select_hf64(takes_sin, sin.high, cos.high),
                  tw_select_hf64(takes_sin, sin.low, cos.low)};
}

// sin(a + quarters * pi / 2), where a is not negative.
TW_INLINE estimate turned_sin(hf64 a, u64 quarters) {
    turn t = reduce_angle(a);
    hu64 quadrant = t.quarters + quarters;
    hf64 value = sin_or_cos((quadrant & 1) == 0, t).high;
    return (estimate){times_sign_of((hf64)(quadrant << 62), value), t.is_valid};
}

TW_INLINE estimate estimate_sin(hf64 x) {
    estimate e = turned_sin(tw_abs_hf64(x), 0);
    return (estimate){times_sign_of(x, e.value), e.is_valid};
}

TW_INLINE estimate estimate_cos(hf64 x) {
    return turned_sin(tw_abs_hf64(x), 1);
}

TW_INLINE hf64 divide_pairs(pair a, pair b) {
    hf64 inverse = 1.0 / b.high;
    hf64 quotient = a.high * inverse;
    hf64 rest = tw_fma_hf64(-quotient, b.high, a.high) + tw_mad_hf64(-quotient, b.low, a.low);
    return tw_mad_hf64(rest, inverse, quotient);
}

TW_INLINE estimate estimate_tan(hf64 x) {
    turn t = reduce_angle(tw_abs_hf64(x));
    hi64 is_even = (t.quarters & 1) == 0;
    hf64 value = divide_pairs(sin_or_cos(is_even, t), sin_or_cos(~is_even, t));
    return (estimate){times_sign_of((hf64)((hu64)x ^ t.quarters << 63), value), t.is_valid};
}

// Only as accurate as float32 needs.
TW_INLINE estimate estimate_atan2_f32(hf64 y, hf64 x) {
    hi64 is_steep = tw_abs_hf64(y) > tw_abs_hf64(x);
    hf64 t = tw_abs_hf64(tw_select_hf64(is_steep, x, y) / tw_select_hf64(is_steep, y, x));
    hf64 angle =
        t * POLYNOMIAL(t * t, 1, -0.333333321337245, 0.19999927240289114, -0.142841671619264,
                       0.11094503036037565, -0.08985435915780533, 0.07259428470449307,
                       -0.05451578147257681, 0.034475648738309925, -0.016299278715973323,
                       0.004926283014565022, -0.0006979435697535975);
    angle = tw_select_hf64(is_steep, PI / 2 - angle, angle);
    angle = tw_select_hf64((hi64)x < 0, PI - angle, angle);
    return (estimate){times_sign_of(y, angle), t == t};
}

// The angle is a number of eighths of a turn, plus or minus atan(t) with t at most one half.
TW_INLINE estimate estimate_atan2(hf64 y, hf64 x) {
    const f64 quarter_pi_low = 0x1.1a62633145c07p-55;
    hi64 is_steep = tw_abs_hf64(y) > tw_abs_hf64(x);
    hf64 small = tw_abs_hf64(tw_select_hf64(is_steep, x, y));
    hf64 large = tw_abs_hf64(tw_select_hf64(is_steep, y, x));
    hi64 is_diagonal = small + small > large;
    hf64 t =
        (small - (hf64)((hi64)large & is_diagonal)) / (large + (hf64)((hi64)small & is_diagonal));
    hf64 tail = POLYNOMIAL(t * t, -0.33333333333333315, 0.1999999999999382, -0.14285714285007234,
                           0.1111111107062736, -0.09090907725374027, 0.07692278050689215,
                           -0.06666230408252495, 0.05877863302707592, -0.05230329429994425,
                           0.04590656754905861, -0.037148553278531046, 0.0236978695341731,
                           -0.008392920961344565);
    hi64 is_left = (hi64)x < 0;
    hf64 eighths = tw_select_hf64(is_diagonal, splat(1), (hf64)((hi64)splat(2) & is_steep));
    eighths = tw_select_hf64(is_left, 4.0 - eighths, eighths);
    t = times_sign_of((hf64)(is_steep ^ is_left), t);
    hf64 rest = tw_mad_hf64(t * t * t, tail, eighths * quarter_pi_low) + t;
    return (estimate){times_sign_of(y, add_multiple(rest, eighths, PI / 4)),
                      (t == t) & (large < 0x1p1023)};
}

// The error of the nearest result is found exactly, as Boldo and Muller do.
TW_INLINE estimate estimate_fma_up(hf64 a, hf64 b, hf64 c) {
    hf64 nearest = tw_fma_hf64(a, b, c);
    pair product = exact_product(a, b);
    pair small = exact_sum(c, product.low);
    pair large = exact_sum(product.high, small.high);
    hf64 error = large.high - nearest + large.low + small.low;
    hu64 step = (hu64)(((hi64)nearest < 0) | 1) & (hu64)(error > 0);
    hi64 is_exact = (tw_abs_hf64(product.high) > 0x1p-960) | (a == 0) | (b == 0);
    return (estimate){(hf64)((hu64)nearest + step), is_exact & (tw_abs_hf64(error) < INFINITY)};
}

// The remainder with the divisor's sign. A quotient below the limit must leave an exact one.
TW_INLINE estimate estimate_mod(hf64 a, hf64 b, f64 limit) {
    hf64 quotient = a / b + ROUNDER - ROUNDER;
    hf64 rest = tw_mad_hf64(-quotient, b, a);
    rest = tw_select_hf64(times_sign_of(b, rest) < 0, rest + b, rest);
    return (estimate){times_sign_of(b, tw_abs_hf64(rest)),
                      (tw_abs_hf64(quotient) < limit) & (tw_abs_hf64(rest) < INFINITY)};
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
    return apply_to_f32(estimate_atan2_f32, atan2, y, x);
}

static vf32 mod_vf32(vf32 a, vf32 b) {
    return apply_to_f32(estimate_mod_f32, tw_mod_f64, a, b);
}

static hf64 mod_hf64(hf64 a, hf64 b) {
    return apply_binary(estimate_mod_f64, tw_mod_f64, a, b);
}

static hf64 atan2_hf64(hf64 y, hf64 x) {
    return apply_binary(estimate_atan2, atan2, y, x);
}

// Without FMA, exact products cost more than the C library does.
#ifdef TW_HAS_FMA
enum { HAS_FMA = 1 };
#else
enum { HAS_FMA = 0 };
#endif

static hf64 pow_hf64(hf64 x, hf64 y) {
    return HAS_FMA ? apply_binary(estimate_pow, pow, x, y) : mend_binary(x, (hi64){0}, pow, x, y);
}

static hf64 tan_hf64(hf64 x) {
    estimate e = HAS_FMA ? estimate_tan(x) : (estimate){0};
    return is_usable(e) ? e.value : mend_unary(e.value, e.is_valid, tan, x);
}

// Volatile values keep the work between the changes of mode.
static __attribute__((noinline)) hf64 fma_in_upward_mode(hf64 a, hf64 b, hf64 c) {
    volatile hf64 kept = c;
    int before = fegetround();
    fesetround(FE_UPWARD);
    kept = tw_fma_hf64(a, b, kept);
    fesetround(before);
    return kept;
}

static hf64 fma_up_hf64(hf64 a, hf64 b, hf64 c) {
    estimate e = estimate_fma_up(a, b, c);
    return is_usable(e) ? e.value : fma_in_upward_mode(a, b, c);
}

static hf64 fma_down_hf64(hf64 a, hf64 b, hf64 c) {
    return -fma_up_hf64(-a, b, -c);
}

static hf64 fma_zero_hf64(hf64 a, hf64 b, hf64 c) {
    hf64 sign = -tw_fma_hf64(a, b, c);
    hf64 negative = fma_up_hf64(times_sign_of(sign, a), b, times_sign_of(sign, c));
    return times_sign_of(sign, -tw_abs_hf64(negative));
}

// Below 2^52, a quotient in float64 is too close to round across a whole number.
static hu64 div_hu64(hu64 a, hu64 b) {
    const u64 whole_bits = 0x4330000000000000; // of 2^52
    if (__builtin_expect(tw_all((vi1)((a | b | (b - 1)) >> 52 == 0)), 1)) {
        hf64 quotient = ((hf64)(a | whole_bits) - 0x1p52) / ((hf64)(b | whole_bits) - 0x1p52);
        return (hu64)(tw_floor_hf64(quotient) + 0x1p52) ^ whole_bits;
    }
    for (int i = 0; i < HALF_LANES; i++) {
        a[i] = tw_div_unsigned(a[i], b[i]);
    }
    return a;
}

TW_INLINE hu64 negate_where(hi64 mask, hu64 x) {
    return (x ^ (hu64)mask) - (hu64)mask;
}

static hi64 div_hi64(hi64 a, hi64 b) {
    hu64 size = div_hu64(negate_where(a < 0, (hu64)a), negate_where(b < 0, (hu64)b));
    return (hi64)negate_where((a ^ b) < 0, size);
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

const struct tw_vector_maths tw_maths = {
    atan2_vf32, mod_vf32,      mod_hf64,      pow_hf64,    atan2_hf64, exp_hf64,  exp2_hf64,
    log_hf64,   log2_hf64,     sin_hf64,      cos_hf64,    tan_hf64,   sinh_hf64, cosh_hf64,
    tanh_hf64,  fma_zero_hf64, fma_down_hf64, fma_up_hf64, div_hi64,   div_hu64};
