// NEON, with the dotprod, i8mm and bf16 extensions where the processor has them. See target.h.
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

// This version has all three extensions. clang 14 knows none of them by name here, and ignores a
// version with no name after it.
#define TW_EXTENDED_SUM(text, sums, a, b) TW_ARM_SUM(".arch armv8.6-a+simd\n\t" text, sums, a, b)
#define TW_BYTE_SUM(instruction, sums, a, b) \
    TW_EXTENDED_SUM(instruction " %0.4s, %1.16b, %2.16b", sums, a, b)

// Older C libraries do not name these bits.
enum { TW_HWCAP2_I8MM = 1 << 13, TW_HWCAP2_BF16 = 1 << 14 };

#define TW_HAS_BYTE_DOT (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
#define TW_DOT_BYTE_A TW_I8
#define TW_SUM_FOUR_BYTES(sums, a, b) TW_BYTE_SUM("sdot", sums, a, b)

#define TW_HAS_BYTE_MMA (getauxval(AT_HWCAP2) & TW_HWCAP2_I8MM)
#define TW_MMA_OF_I8(sums, a, b) TW_BYTE_SUM("smmla", sums, a, b)
#define TW_MMA_OF_U8(sums, a, b) TW_BYTE_SUM("usmmla", sums, a, b)
#define TW_SUM_FOUR_U8(sums, a, b) TW_BYTE_SUM("usdot", sums, a, b)

// These are ordinary fused multiply-adds. bfdot and bfmmla round to odd, where the IR promises the
// nearest.
#define TW_HAS_BF16_DOT (getauxval(AT_HWCAP2) & TW_HWCAP2_BF16)
#define TW_BF16_DOT_FLUSHES 0
#define TW_SUM_TWO_BF16(sums, a, b) \
    TW_EXTENDED_SUM("bfmlalb %0.4s, %1.8h, %2.8h\n\tbfmlalt %0.4s, %1.8h, %2.8h", sums, a, b)
