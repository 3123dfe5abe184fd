// A bf16 dot-product instruction may take subnormal operands and sums for zero. Such a one is used
// only where the operands' exponents show that there are none.
#ifndef TW_CPU_GEMM_FLUSHING_H
#define TW_CPU_GEMM_FLUSHING_H

#include "cpu/gemm/sums.h"

static inline bool tw_flushes(tw_lane lane) {
    return TW_BF16_DOT_FLUSHES && lane == TW_TWO_BF16;
}

// Of each pair of 16-bit halves.
TW_INLINE vu32 tw_lesser_halves(vu32 a, vu32 b) {
#ifdef TW_LESSER_HALVES
    TW_LESSER_HALVES(a, b);
    return a;
#else
    typedef u16 halves __attribute__((vector_size(TW_VECTOR_BYTES)));
    vu32 is_less = (vu32)((halves)a < (halves)b);
    return (a & is_less) | (b & ~is_less);
#endif
}

// Drops the signs, and makes zeros the greatest.
TW_INLINE vu32 tw_magnitude_keys(vu32 lanes) {
    typedef u16 halves __attribute__((vector_size(TW_VECTOR_BYTES)));
    return (vu32)((halves)lanes + (halves)lanes - 1);
}

// The least biased exponent in contiguous rows of bf16. Zeros count as 256.
static inline int tw_least_exponent(const char *row, int64_t rows, int64_t stride,
                                    int64_t row_bytes) {
    vu32 least = ~(vu32){0};
    for (int64_t i = 0; i < rows; i++, row += stride) {
        vu32 last = {0};
        if (row_bytes < TW_VECTOR_BYTES) {
            __builtin_memcpy(&last, row, (size_t)row_bytes);
        } else {
            last = TW_UNALIGNED(vu32, row + row_bytes - TW_VECTOR_BYTES);
        }
        least = tw_lesser_halves(least, tw_magnitude_keys(last));
        for (int64_t at = 0; at < row_bytes - TW_VECTOR_BYTES; at += TW_VECTOR_BYTES) {
            least = tw_lesser_halves(least, tw_magnitude_keys(TW_UNALIGNED(vu32, row + at)));
        }
    }
    TW_UNROLL
    for (int bit = TW_LANES / 2; bit > 0; bit /= 2) {
        least = tw_lesser_halves(least, TW_SWAP_LANES(vu32, least, bit));
    }
    return (int)(tw_min(least[0] & 0xffff, least[0] >> 16) + 1) >> 8;
}

// An element with exponent e is a multiple of 2^(e - 134). If every product is a multiple of
// 2^-126, the least normal float, then so is every sum.
static inline bool tw_may_flush(int least_of_a, int least_of_b) {
    return least_of_a == 0 || least_of_b == 0 || least_of_a + least_of_b < 2 * 134 - 126;
}

#endif
