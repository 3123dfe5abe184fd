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

#define TW_HAS_ROUNDING
TW_INLINE vf32 tw_floor_vf32(vf32 x) {
    __asm__("vroundps $9, %0, %0" : "+x"(x));
    return x;
}

TW_INLINE vf32 tw_ceil_vf32(vf32 x) {
    __asm__("vroundps $10, %0, %0" : "+x"(x));
    return x;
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

#endif
