// AVX2 with FMA and F16C. See avx512.h for why instructions are written out.
#ifndef TW_PRELUDE_AVX2_H
#define TW_PRELUDE_AVX2_H

#define TW_LANES 8
#define TW_REGISTERS 16
#include "vector.h"

#define TW_HAS_FMA
#if __has_builtin(__builtin_elementwise_fma)
#define tw_fma_vf32 __builtin_elementwise_fma
#define tw_fma_hf64 __builtin_elementwise_fma
#else
#define tw_fma_vf32 __builtin_ia32_vfmaddps256
#define tw_fma_hf64 __builtin_ia32_vfmaddpd256
#endif

#define TW_HAS_SQRT
TW_INLINE vf32 tw_sqrt_vf32(vf32 x) {
    __asm__("vsqrtps %0, %0" : "+x"(x));
    return x;
}

TW_INLINE hf64 tw_sqrt_hf64(hf64 x) {
    __asm__("vsqrtpd %0, %0" : "+x"(x));
    return x;
}

#define TW_HAS_ROUNDING
TW_INLINE vf32 tw_floor_vf32(vf32 x) {
    __asm__("vroundps $9, %0, %0" : "+x"(x));
    return x;
}

TW_INLINE vf32 tw_ceil_vf32(vf32 x) {
    __asm__("vroundps $10, %0, %0" : "+x"(x));
    return x;
}

TW_INLINE hf64 tw_floor_hf64(hf64 x) {
    __asm__("vroundpd $9, %0, %0" : "+x"(x));
    return x;
}

#define TW_HAS_TO_INTEGER
TW_INLINE vi32 tw_nearest_vi32(vf32 x) {
    vi32 result;
    __asm__("vcvtps2dq %1, %0" : "=x"(result) : "x"(x));
    return result;
}

// The instruction gives the lowest integer for whatever is out of range.
TW_INLINE vi32 tw_saturate_vi32(vf32 x) {
    vi32 result;
    __asm__("vcvttps2dq %1, %0" : "=x"(result) : "x"(x));
    return (result ^ (x >= 0x1p31F)) & (x == x);
}

#define TW_HAS_LESSER
TW_INLINE vf32 tw_lesser_vf32(vf32 a, vf32 b) {
    return __builtin_ia32_minps256(a, b);
}

// The instructions give their second operand for a NaN and for two zeros, so both orders are taken.
#define TW_HAS_MIN_MAX
TW_INLINE vf32 tw_max_vf32(vf32 a, vf32 b) {
    return (vf32)(((vi32)__builtin_ia32_maxps256(b, a) | (a != a)) &
                  ((vi32)__builtin_ia32_maxps256(a, b) | (b != b)));
}

TW_INLINE vf32 tw_min_vf32(vf32 a, vf32 b) {
    return -tw_max_vf32(-a, -b);
}

// gcc would compare and blend.
#define TW_HAS_INTEGER_MIN_MAX
#if __has_builtin(__builtin_elementwise_min)
#define tw_min_vi32 __builtin_elementwise_min
#define tw_max_vi32 __builtin_elementwise_max
#else
#define tw_min_vi32 __builtin_ia32_pminsd256
#define tw_max_vi32 __builtin_ia32_pmaxsd256
#endif

// gcc would take five shuffles.
#define TW_HAS_JOIN_MASKS
TW_INLINE vi1 tw_join_masks(hi64 low, hi64 high) {
    vi1 result;
    __asm__("vshufps $0x88, %2, %1, %0; vpermq $0xd8, %0, %0" : "=x"(result) : "x"(low), "x"(high));
    return result;
}

// Half a unit is added unless the kept bits are even and what is dropped is zero or that half.
#define TW_HAS_CARRY
TW_INLINE vu32 tw_carry_rounding(vf32 x, int dropped) {
    const i32 half = 1 << (dropped - 1);
    vi32 added = __builtin_ia32_psignd256(TW_SPLAT(vi32, half), (vi32)x & (3 * half - 1));
    return ((vu32)x + (vu32)added) | (vu32)(x != x);
}

TW_INLINE vu16 tw_high_halves(vu32 x) {
    const vu32 high_bytes = {0x07060302, 0x0f0e0b0a, 0, 0, 0x07060302, 0x0f0e0b0a};
    vu16 result;
    __asm__("vpshufb %2, %1, %t0; vpermq $8, %t0, %t0" : "=x"(result) : "x"(x), "x"(high_bytes));
    return result;
}

#define TW_HAS_FLOAT16
TW_INLINE vf32 tw_widen_vf16(vf16 x) {
    vf32 result;
    __asm__("vcvtph2ps %1, %0" : "=x"(result) : "x"(x));
    return result;
}

TW_INLINE vf16 tw_narrow_vf16(vf32 x) {
    vf16 result;
    __asm__("vcvtps2ph $0, %1, %0" : "=x"(result) : "x"(x));
    return result;
}

#define TW_HAS_LANE_BITS
TW_INLINE unsigned tw_lane_bits(vi1 mask) {
    return (unsigned)__builtin_ia32_movmskps256((vf32)mask);
}

// The masked store is left alone: AMD's cores take tens of cycles over it.
#define TW_HAS_MASKED_READ_32
TW_INLINE vu32 tw_read_masked_32(const char *from, vi1 mask, vu32 rest) {
    return (vu32)__builtin_ia32_maskloadd256((const void *)from, mask) | (rest & ~(vu32)mask);
}

#endif
