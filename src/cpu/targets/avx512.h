// AVX-512, with the dot products of VNNI and BF16 where the processor has them. See target.h.
#include "cpu/prelude/avx512.h"
#include "cpu/targets/x86.h"

#define TW_IS_SUPPORTED                                        \
    (TW_SUPPORTS_AVX2 && __builtin_cpu_supports("avx512vl") && \
     __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))

enum {
    TW_NR_VECTORS = 4,
    TW_MR = 6,
    TW_B_BLOCK_BYTES = 256 << 10,
    TW_B_STEPS_AHEAD = 4,
    TW_UNROLLS_K = 1
};

#define TW_HAS_BF16_DOT __builtin_cpu_supports("avx512bf16")
#define TW_SUM_TWO_BF16(sums, a, b) TW_X86_SUM("vdpbf16ps", sums, a, b)
#define TW_HAS_BYTE_DOT __builtin_cpu_supports("avx512vnni")
#define TW_SUM_FOUR_BYTES(sums, a, b) TW_X86_SUM("vpdpbusd", sums, a, b)
