// Holds the vector maths of one instruction set, TW_ISA_HEADER, to the C library's float64 results.
//
//     test_maths [STRIDE [LOW HIGH]]
//
// tries the neighbours of each awkward value, and every STRIDE-th float32 (1 is exhaustive) whose
// magnitude is between LOW and HIGH.
#include TW_ISA_HEADER
#include "cpu/prelude/ops.h"

#include "cpu/prelude/maths.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { SKIPPED = 77, DEFAULT_STRIDE = 2039, NEIGHBOURS = 2 * TW_LANES };
static const double allowed_ulps = 2;

typedef struct {
    const char *name;
    vf32 (*vector)(vf32, vf32);
    double (*exact)(double, double);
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

#define UNARY_ROW(name) {#name, vector_##name, exact_##name},
static const function functions[] = {
    {"pow", tw_pow_vf32, pow}, {"atan2", tw_atan2_vf32, atan2}, UNARY_FUNCTIONS(UNARY_ROW)};

// Special values, the thresholds between methods, and where results overflow or underflow.
// clang-format off
static const float awkward[] = {
    0, FLT_TRUE_MIN, FLT_MIN, 0.5F, 0.70710677F, 0.75F, 1, 1.25F, 1.5707964F, 2, 3, 3.1415927F, 10,
    87.33655F, 88.72284F, 89.415985F, 90, 103.97208F, 104, 126, 128, 149, 150,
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
    double ulps;
    float x, y;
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

static __attribute__((noinline)) int run(sweep range) {
    int failed = 0;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        const function *f = &functions[i];
        worst_case worst = find_worst_case(f, range);
        bool independent = lanes_are_independent(f);
        bool passed = worst.ulps <= allowed_ulps && independent;
        printf("%-4s %-5s %.3f ulp at (%a, %a)%s\n", passed ? "ok" : "FAIL", f->name, worst.ulps,
               worst.x, worst.y, independent ? "" : "; lanes affect each other");
        failed += !passed;
    }
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool cpu_has_instructions(void) {
#if defined(TW_PRELUDE_AVX512_H)
    return __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq");
#elif defined(TW_PRELUDE_AVX2_H)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return true;
#endif
}

int main(int argc, char **argv) {
    if (!cpu_has_instructions()) {
        return SKIPPED;
    }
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
