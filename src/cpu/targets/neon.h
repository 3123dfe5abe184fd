// NEON, with its dot product of bytes where the processor has that. See target.h.
#include <sys/auxv.h>

#include "cpu/prelude/neon.h"

#define TW_IS_SUPPORTED 1

enum {
    TW_NR_VECTORS = 4,
    TW_MR = 6,
    TW_B_BLOCK_BYTES = 128 << 10,
    TW_B_STEPS_AHEAD = 8,
    TW_UNROLLS_K = 0
};

#define TW_ARM_SUM(text, sums, a, b) __asm__ volatile(text : "+w"(sums) : "w"(a), "w"(b))

#define TW_SUM_ONE_F32(sums, a, b) TW_ARM_SUM("fmla %0.4s, %2.4s, %1.s[0]", sums, a, b)
#define TW_SUM_ONE_F64(sums, a, b) TW_ARM_SUM("fmla %0.2d, %2.2d, %1.d[0]", sums, a, b)

#define TW_HAS_BF16_DOT 0
#define TW_HAS_BYTE_DOT (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
#define TW_DOT_BYTE_A TW_I8
#define TW_SUM_FOUR_BYTES(sums, a, b) \
    TW_ARM_SUM(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b", sums, a, b)
