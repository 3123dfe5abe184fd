// AArch64 NEON. Instructions are written out because arm_neon.h is slow to parse.
#ifndef TW_PRELUDE_NEON_H
#define TW_PRELUDE_NEON_H

#define TW_LANES 4
#define TW_REGISTERS 32
#include "vector.h"

#define TW_HAS_FMA
TW_INLINE vf32 tw_fma_vf32(vf32 a, vf32 b, vf32 c) {
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
}

TW_INLINE hf64 tw_fma_hf64(hf64 a, hf64 b, hf64 c) {
    __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
    return c;
}

#define TW_HAS_SQRT
TW_INLINE vf32 tw_sqrt_vf32(vf32 x) {
    __asm__("fsqrt %0.4s, %0.4s" : "+w"(x));
    return x;
}

TW_INLINE hf64 tw_sqrt_hf64(hf64 x) {
    __asm__("fsqrt %0.2d, %0.2d" : "+w"(x));
    return x;
}

#define TW_HAS_ROUNDING
TW_INLINE vf32 tw_floor_vf32(vf32 x) {
    __asm__("frintm %0.4s, %0.4s" : "+w"(x));
    return x;
}

TW_INLINE vf32 tw_ceil_vf32(vf32 x) {
    __asm__("frintp %0.4s, %0.4s" : "+w"(x));
    return x;
}

TW_INLINE hf64 tw_floor_hf64(hf64 x) {
    __asm__("frintm %0.2d, %0.2d" : "+w"(x));
    return x;
}

#define TW_HAS_LONG_CONVERSIONS

#define TW_HAS_TO_INTEGER
TW_INLINE vi32 tw_nearest_vi32(vf32 x) {
    vi32 result;
    __asm__("fcvtns %0.4s, %1.4s" : "=w"(result) : "w"(x));
    return result;
}

TW_INLINE vi32 tw_saturate_vi32(vf32 x) {
    vi32 result;
    __asm__("fcvtzs %0.4s, %1.4s" : "=w"(result) : "w"(x));
    return result;
}

#define TW_HAS_LANE_BITS
TW_INLINE unsigned tw_lane_bits(vi1 mask) {
    vi32 bits = mask & (vi32){1, 2, 4, 8};
    __asm__("addv %s0, %0.4s" : "+w"(bits));
    return (unsigned)bits[0];
}

#define TW_HAS_MIN_MAX
TW_INLINE vf32 tw_min_vf32(vf32 a, vf32 b) {
    __asm__("fminnm %0.4s, %0.4s, %1.4s" : "+w"(a) : "w"(b));
    return a;
}

TW_INLINE vf32 tw_max_vf32(vf32 a, vf32 b) {
    __asm__("fmaxnm %0.4s, %0.4s, %1.4s" : "+w"(a) : "w"(b));
    return a;
}

#define TW_HAS_FLOAT16
TW_INLINE vf32 tw_widen_vf16(vf16 x) {
    vf32 result;
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(result) : "w"(x));
    return result;
}

TW_INLINE vf16 tw_narrow_vf16(vf32 x) {
    vf16 result;
    __asm__("fcvtn %0.4h, %1.4s" : "=w"(result) : "w"(x));
    return result;
}

#endif
