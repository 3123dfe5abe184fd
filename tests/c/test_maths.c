// Holds the vector maths of one instruction set, TW_ISA_HEADER, to the C library's wider results.
//
//     test_maths [STRIDE [LOW HIGH]]
//
// tries the neighbours of each awkward value, and every STRIDE-th float32 (1 is exhaustive) whose
// magnitude is between LOW and HIGH. Functions of float64 get numbers near some of these.
#include TW_ISA_HEADER
#include "cpu/prelude/ops.h"

#include "cpu/prelude/convert.h"
#include "cpu/prelude/maths.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "cpu/isa.h"
#include "ir/element.h"

enum { SKIPPED = 77, DEFAULT_STRIDE = 2039, NEIGHBOURS = 2 * TW_LANES };
enum { FLOAT64_SPARSENESS = 8 }; // its reference is slow
static const double allowed_ulps = 2;
static const struct tw_vector_maths *called;

typedef struct {
    const char *name;
    vf32 (*vector)(vf32, vf32);
    double (*exact)(double, double);
    bool is_exact;
} function;

// clang-format off
#define UNARY_FUNCTIONS(X) X(exp) X(exp2) X(log) X(log2) X(tanh) X(sinh) X(cosh) X(sin) X(cos) X(tan)
// clang-format on

#define IGNORE_SECOND_OPERAND(name)                        \
    static vf32 vector_##name(vf32 x, vf32 ignored) {      \
        (void)ignored;                                     \
        return tw_##name##_vf32(x);                        \
    }                                                      \
    static double exact_##name(double x, double ignored) { \
        (void)ignored;                                     \
        return name(x);                                    \
    }
UNARY_FUNCTIONS(IGNORE_SECOND_OPERAND)

static vf32 vector_atan2(vf32 y, vf32 x) {
    return called->atan2_vf32(y, x);
}

static vf32 vector_mod(vf32 x, vf32 y) {
    return called->mod_vf32(x, y);
}

static double modulo(double x, double y) {
    double rest = fmod(x, y);
    return rest == 0 ? copysign(0, y) : (rest < 0) == (y < 0) ? rest : rest + y;
}

static double exact_mod(double x, double y) {
    return (float)modulo(x, y);
}

static vf32 vector_exp2_flush(vf32 x, vf32 ignored) {
    (void)ignored;
    return tw_exp2_flush_vf32(x);
}

static double exact_exp2_flush(double x, double ignored) {
    (void)ignored;
    return x < -126 ? 0 : exp2(x);
}

#define ROUNDING(name, dtype, rounded)                     \
    static vf32 vector_##name(vf32 x, vf32 ignored) {      \
        (void)ignored;                                     \
        return rounded;                                    \
    }                                                      \
    static double exact_##name(double x, double ignored) { \
        (void)ignored;                                     \
        return tw_decode(dtype, tw_encode(dtype, x));      \
    }
ROUNDING(round, TW_BF16, tw_round_vbf16(x))
ROUNDING(bf16, TW_BF16, tw_widen_vbf16(tw_narrow_vbf16(x)))
ROUNDING(tf32, TW_TF32, tw_narrow_vtf32(x))

#define ROW(name) {#name, vector_##name, exact_##name},
#define EXACT_ROW(name) {#name, vector_##name, exact_##name, true},
static const function functions[] = {{"pow", tw_pow_vf32, pow},
                                     {"atan2", vector_atan2, atan2},
                                     UNARY_FUNCTIONS(ROW) ROW(exp2_flush) EXACT_ROW(mod)
                                         EXACT_ROW(round) EXACT_ROW(bf16) EXACT_ROW(tf32)};

// Special values, ties, the thresholds between methods, and where results overflow or underflow.
// clang-format off
static const float awkward[] = {
    0, FLT_TRUE_MIN, FLT_MIN, 0.5F, 0.70710677F, 0.75F, 1, 1.25F, 1.5707964F, 2, 3, 3.1415927F, 10,
    86, 87, 87.33655F, 88.72284F, 89.415985F, 90, 103.97208F, 104, 126, 127.5F, 128, 149, 150,
    0x1.01p0F, 0x1.03p0F, 0x1.002p0F, 0x1.006p0F, 0x1.ffp127F, 0x1p-134F,
    0x1p20F, 0x1p22F, 0x1p23F, 0x1.8p23F, 0x1p31F, 1e30F, FLT_MAX, INFINITY, NAN,
};
// clang-format on
enum { AWKWARD_COUNT = 2 * sizeof awkward / sizeof *awkward };

static float signed_awkward(int index) {
    return index % 2 ? -awkward[index / 2] : awkward[index / 2];
}

// A wrong NaN, infinity or sign is infinitely far off, as is a wrong answer to an exact zero.
static double error_in_ulps(float got, double exact) {
    if (isnan(exact) || isnan(got)) {
        return isnan(exact) && isnan(got) ? 0 : INFINITY;
    }
    if (!signbit(got) != !signbit(exact)) {
        return INFINITY;
    }
    if (exact == 0 || isinf(got) || isinf((float)exact)) {
        return got == (float)exact ? 0 : INFINITY;
    }
    u64 power_of_two = TW_BITCAST(u64, f64, exact) & 0x7ff0000000000000;
    double ulp = TW_BITCAST(f64, u64, power_of_two) * FLT_EPSILON;
    return fabs(got - exact) / (ulp > FLT_TRUE_MIN ? ulp : FLT_TRUE_MIN);
}

typedef struct {
    double ulps, x, y;
} worst_case;

static void measure(const function *f, vf32 x, vf32 y, worst_case *worst) {
    vf32 got = f->vector(x, y);
    TW_EACH_LANE(i) {
        double ulps = error_in_ulps(got[i], f->exact(x[i], y[i]));
        if (ulps > worst->ulps) {
            *worst = (worst_case){ulps, x[i], y[i]};
        }
    }
}

static vf32 floats_from(u32 first_bits, u32 stride) {
    return (vf32)(first_bits + (vu32)TW_LANE_INDICES * stride);
}

typedef struct {
    u32 first_bits, last_bits, stride;
} sweep;

static worst_case find_worst_case(const function *f, sweep range) {
    worst_case worst = {0};
    for (u64 bits = range.first_bits; bits <= range.last_bits;
         bits += (u64)range.stride * TW_LANES) {
        vf32 x = floats_from((u32)bits, range.stride);
        vu32 scrambled = (vu32)x * 2654435761U;
        // Exponents near zero keep most powers finite.
        vf32 y = (vf32)((scrambled & 0x83ffffff) | 0x3c000000) * 4.0F;
        measure(f, x, y, &worst);
        measure(f, -x, y, &worst);
    }
    for (int i = 0; i < AWKWARD_COUNT; i++) {
        u32 centre = TW_BITCAST(u32, f32, signed_awkward(i));
        for (int j = 0; j < AWKWARD_COUNT; j++) {
            for (int offset = -NEIGHBOURS; offset < NEIGHBOURS; offset += TW_LANES) {
                measure(f, floats_from(centre + (u32)offset, 1), tw_splat_vf32(signed_awkward(j)),
                        &worst);
            }
        }
    }
    return worst;
}

// One awkward lane can send the vector down another path, which must not change the other lanes.
static bool lanes_are_independent(const function *f) {
    for (u64 bits = 0; bits <= UINT32_MAX; bits += 1000003) {
        vf32 x = floats_from((u32)bits, 4099);
        vf32 alone = f->vector(x, x);
        x[0] = signed_awkward((int)(bits % AWKWARD_COUNT));
        vf32 mixed = f->vector(x, x);
        if (tw_lane_bits((vi32)alone != (vi32)mixed) > 1) {
            return false;
        }
    }
    return true;
}

// Functions of float64.

typedef struct {
    const char *name;
    hf64 (*unary)(hf64);
    long double (*exact)(long double);
    hf64 (*binary)(hf64, hf64); // if there is no unary one
    long double (*exact_binary)(double, double);
    bool is_exact;
} wide_function;

static long double wide_modulo(double x, double y) {
    return modulo(x, y);
}

// Widening would quiet a signalling NaN, whose zeroth power differs.
static long double wide_power(double x, double y) {
    return isnan(x) || isnan(y) ? pow(x, y) : powl(x, y);
}

static long double wide_angle(double y, double x) {
    return atan2l(y, x);
}

// Takes y for the logarithm of the result, so that the largest powers are tried for every base.
static double exponent_for(double x, double y) {
    return y * 500 / log(fabs(x));
}

// clang-format off
static const double wide_awkward[] = {
    0, DBL_TRUE_MIN, DBL_MIN, 0.3, M_SQRT1_2, 0.75, M_PI_4, 1, 1.25, M_SQRT2, M_PI_2, M_PI, 20,
    29 * M_PI_2, 204551 * M_PI_2, 707, 708, 709.782712893384, 710.475860073944, 745.133219101941, 746,
    1021, 1024, 1075, 1076, 0x1p20, 0x1p50, 0x1p51, 0x1.8p52, 1e300, DBL_MAX, INFINITY, NAN,
};
// clang-format on
enum { WIDE_AWKWARD_COUNT = 2 * sizeof wide_awkward / sizeof *wide_awkward };

static double signed_wide_awkward(u64 index) {
    return wide_awkward[index % WIDE_AWKWARD_COUNT / 2] * (index % 2 ? -1 : 1);
}

static double wide_error_in_ulps(double got, long double exact) {
    if (isnan(exact) || isnan(got)) {
        return isnan(exact) && isnan(got) ? 0 : INFINITY;
    }
    if (!signbit(got) != !signbit(exact)) {
        return INFINITY;
    }
    if (exact == 0 || isinf(got) || isinf((double)exact)) {
        return got == (double)exact ? 0 : INFINITY;
    }
    return (double)(fabsl(got - exact) / fmax(ldexp(DBL_EPSILON, ilogbl(exact)), DBL_TRUE_MIN));
}

static vf64 apply_wide(const wide_function *f, vf64 x, vf64 y) {
    return TW_BY_HALVES(f->unary ? f->unary(TW_HALF(x)) : f->binary(TW_HALF(x), TW_HALF(y)));
}

// Gives whether the other lanes stay as they are when the first is awkward.
static bool measure_wide(const wide_function *f, vf64 x, vf64 y, worst_case *worst) {
    vf64 got = apply_wide(f, x, y);
    TW_EACH_LANE(i) {
        double ulps =
            wide_error_in_ulps(got[i], f->unary ? f->exact(x[i]) : f->exact_binary(x[i], y[i]));
        if (ulps > worst->ulps) {
            *worst = (worst_case){ulps, x[i], y[i]};
        }
    }
    x[0] = signed_wide_awkward(((vu64)x)[0]);
    return tw_lane_bits(TW_COMPARE_64(u64, (vu64)got, !=, (vu64)apply_wide(f, x, y))) <= 1;
}

static bool find_worst_wide_case(const wide_function *f, sweep range, worst_case *worst) {
    bool independent = true;
    u32 stride = range.stride * FLOAT64_SPARSENESS;
    for (u64 bits = range.first_bits; bits <= range.last_bits; bits += (u64)stride * TW_LANES) {
        vu64 near = (vu64)TW_CONVERT(floats_from((u32)bits, stride), vf64);
        vu64 scrambled = (near >> 29) * 0x9e3779b97f4a7c15;
        vf64 x = (vf64)(near ^ scrambled >> 35 ^ scrambled << 63);
        vf64 y = (vf64)((scrambled & 0x807fffffffffffff) | 0x3f80000000000000);
        independent &= measure_wide(f, x, y, worst);
        independent &= measure_wide(f, (vf64)scrambled, y, worst);
        if (f->exact_binary == wide_power) {
            // Bases near 1 have the longest series.
            x = (vf64)((scrambled >> 11) + 0x3fe0000000000000);
            TW_EACH_LANE(i) {
                y[i] = exponent_for(x[i], y[i]);
            }
            independent &= measure_wide(f, x, y, worst);
        }
    }
    for (u64 i = 0; i < WIDE_AWKWARD_COUNT; i++) {
        u64 centre = TW_BITCAST(u64, f64, signed_wide_awkward(i));
        for (u64 j = 0; j < (f->unary ? 1 : WIDE_AWKWARD_COUNT); j++) {
            for (int offset = -NEIGHBOURS; offset < NEIGHBOURS; offset += TW_LANES) {
                vf64 x = (vf64)(centre + (u64)offset + (vu64)TW_LANE_INDICES);
                independent &= measure_wide(f, x, TW_SPLAT(vf64, signed_wide_awkward(j)), worst);
            }
        }
    }
    return independent;
}

static bool report(const char *type, const char *name, worst_case worst, bool is_exact,
                   bool independent) {
    bool passed = worst.ulps <= (is_exact ? 0 : allowed_ulps) && independent;
    printf("%-4s %s %-10s %.3f ulp at (%a, %a)%s\n", passed ? "ok" : "FAIL", type, name, worst.ulps,
           worst.x, worst.y, independent ? "" : "; lanes affect each other");
    return passed;
}

static __attribute__((noinline)) int run(sweep range) {
    bool passed = true;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        const function *f = &functions[i];
        passed &= report("f32", f->name, find_worst_case(f, range), f->is_exact,
                         lanes_are_independent(f));
    }
#define WIDE_ROW(name)                      \
    {                                       \
        #name, called->name##_hf64, name##l \
    }
    const wide_function wide_functions[] = {WIDE_ROW(exp),
                                            WIDE_ROW(exp2),
                                            WIDE_ROW(log),
                                            WIDE_ROW(log2),
                                            WIDE_ROW(tanh),
                                            WIDE_ROW(sinh),
                                            WIDE_ROW(cosh),
                                            WIDE_ROW(sin),
                                            WIDE_ROW(cos),
                                            WIDE_ROW(tan),
                                            {"pow", .binary = called->pow_hf64, wide_power},
                                            {"atan2", .binary = called->atan2_hf64, wide_angle},
                                            {"mod", .binary = called->mod_hf64, wide_modulo, true}};
    for (size_t i = 0; i < sizeof wide_functions / sizeof *wide_functions; i++) {
        const wide_function *f = &wide_functions[i];
        worst_case worst = {0};
        bool independent = find_worst_wide_case(f, range, &worst);
        passed &= report("f64", f->name, worst, f->is_exact, independent);
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

static __attribute__((noinline)) int run_command(const tw_isa *isa, int argc, char **argv) {
    called = isa->support.maths;
    sweep range = {0, INT32_MAX, argc > 1 ? (u32)strtoul(argv[1], NULL, 10) : DEFAULT_STRIDE};
    if (argc == 4) {
        range.first_bits = TW_BITCAST(u32, f32, strtof(argv[2], NULL));
        range.last_bits = TW_BITCAST(u32, f32, strtof(argv[3], NULL));
    }
    if (argc == 3 || argc > 4 || range.stride == 0 || range.first_bits > range.last_bits) {
        puts("usage: test_maths [STRIDE [LOW HIGH]]");
        return EXIT_FAILURE;
    }
    return run(range);
}

// Even a sanitizer's prologue must not use the instructions that this has yet to ask about.
#ifdef __x86_64__
__attribute__((target("no-avx")))
#endif
int main(int argc, char **argv) {
    const tw_isa *isa = NULL;
    tw_error error;
    return tw_find_isa(TW_ISA_NAME, &isa, &error) == TW_OK ? run_command(isa, argc, argv) : SKIPPED;
}
