// AVX2 with FMA and F16C. See target.h.
#include "cpu/prelude/avx2.h"
#include "cpu/targets/x86.h"

#define TW_IS_SUPPORTED TW_SUPPORTS_AVX2

enum {
    TW_NR_VECTORS = 2,
    TW_MR = 6,
    TW_B_BLOCK_BYTES = 128 << 10,
    TW_B_STEPS_AHEAD = 8,
    TW_UNROLLS_K = 1
};
