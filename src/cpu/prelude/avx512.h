// AVX-512 (F, VL, BW, DQ) with FMA and F16C.
//
// Parsing immintrin.h would double a kernel's compile time, and the compilers' builtins differ in
// name from version to version, so instructions are written out.
#ifndef TW_PRELUDE_AVX512_H
#define TW_PRELUDE_AVX512_H

#define TW_LANES 16
#define TW_REGISTERS 32
#include "vector.h"

#define TW_HAS_FMA
TW_INLINE vf32 tw_fma_vf32(vf32 a, vf32 b, vf32 c) {
    // NOLINTNEXTLINE(clang-diagnostic-sign-conversion): the compilers differ on the mask's sign
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
}

TW_INLINE hf64 tw_fma_hf64(hf64 a, hf64 b, hf64 c) {
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, (u8)-1, 4);
}

#define TW_HAS_SQRT
TW_INLINE vf32 tw_sqrt_vf32(vf32 x) {
    __asm__("vsqrtps %0, %0" : "+v"(x));
    return x;
}

TW_INLINE hf64 tw_sqrt_hf64(hf64 x) {
    __asm__("vsqrtpd %0, %0" : "+v"(x));
    return x;
}

#define TW_HAS_ROUNDING
TW_INLINE vf32 tw_floor_vf32(vf32 x) {
    __asm__("vrndscaleps $9, %0, %0" : "+v"(x));
    return x;
}

TW_INLINE vf32 tw_ceil_vf32(vf32 x) {
    __asm__("vrndscaleps $10, %0, %0" : "+v"(x));
    return x;
}

TW_INLINE hf64 tw_floor_hf64(hf64 x) {
    __asm__("vrndscalepd $9, %0, %0" : "+v"(x));
    return x;
}

#define TW_HAS_LONG_CONVERSIONS

// The instruction gives the lowest integer for whatever is out of range.
#define TW_HAS_TO_INTEGER
TW_INLINE vi32 tw_saturate_vi32(vf32 x) {
    vi32 result;
    __asm__("vcvttps2dq %1, %0" : "=v"(result) : "v"(x));
    return (result ^ (x >= 0x1p31F)) & (x == x);
}

#define TW_HAS_MIN_MAX
TW_INLINE vf32 tw_min_vf32(vf32 a, vf32 b) {
    vf32 result;
    __asm__("vrangeps $4, %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    return result;
}

TW_INLINE vf32 tw_max_vf32(vf32 a, vf32 b) {
    vf32 result;
    __asm__("vrangeps $5, %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    return result;
}

#define TW_HAS_LESSER
TW_INLINE vf32 tw_lesser_vf32(vf32 a, vf32 b) {
    vf32 result;
    __asm__("vminps %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    return result;
}

#define TW_HAS_SCALE
TW_INLINE vf32 tw_scale_vf32(vf32 x, vf32 exponent) {
    vf32 result;
    __asm__("vscalefps %2, %1, %0" : "=v"(result) : "v"(x), "v"(exponent));
    return result;
}

// Half a unit is added unless the kept bits are even and what is dropped is zero or that half.
#define TW_HAS_CARRY
TW_INLINE vu32 tw_carry_rounding(vf32 x, int dropped) {
    const u32 half = 1U << (dropped - 1);
    const u32 quiet_nans = 0x22; // of each class of x, whether vfixupimmps takes it
    vu32 bits = (vu32)x;
    u16 carries;
    __asm__("vptestmd %2, %1, %0" : "=Yk"(carries) : "v"(x), "v"(TW_SPLAT(vu32, 3 * half - 1)));
    __asm__("vpaddd %1, %0, %0%{%2%}" : "+v"(bits) : "v"(TW_SPLAT(vu32, half)), "Yk"(carries));
    __asm__("vfixupimmps $0, %2, %1, %0" : "+v"(bits) : "v"(x), "v"(TW_SPLAT(vu32, quiet_nans)));
    return bits;
}

TW_INLINE vu16 tw_high_halves(vu32 x) {
    vu16 result;
    __asm__("vpermw %1, %g2, %g0" : "=v"(result) : "v"(x), "v"((vu16)TW_LANE_INDICES * 2 + 1));
    return result;
}

#define TW_HAS_FLOAT16
TW_INLINE vf32 tw_widen_vf16(vf16 x) {
    vf32 result;
    __asm__("vcvtph2ps %1, %0" : "=v"(result) : "v"(x));
    return result;
}

TW_INLINE vf16 tw_narrow_vf16(vf32 x) {
    vf16 result;
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(result) : "v"(x));
    return result;
}

#define TW_HAS_LANE_BITS
TW_INLINE unsigned tw_lane_bits(vi1 mask) {
    return (u16)__builtin_ia32_cvtd2mask512(mask);
}

#define TW_MASKED_ACCESS(bits, move)                                                       \
    TW_INLINE vu##bits tw_read_masked_##bits(const char *from, vi1 mask, vu##bits rest) {  \
        __asm__(move " %1, %0%{%2%}"                                                       \
                : "+v"(rest)                                                               \
                : "m"(*(const char (*)[sizeof rest])from), "Yk"((u16)tw_lane_bits(mask))); \
        return rest;                                                                       \
    }                                                                                      \
    TW_INLINE void tw_write_masked_##bits(char *to, vu##bits x, vi1 mask) {                \
        __asm__(move " %1, %0%{%2%}"                                                       \
                : "+m"(*(char (*)[sizeof x])to)                                            \
                : "v"(x), "Yk"((u16)tw_lane_bits(mask)));                                  \
    }

#define TW_HAS_MASKED_ACCESS
#define TW_HAS_MASKED_READ_32
// NOLINTBEGIN(readability-non-const-parameter): it misses the writes
TW_MASKED_ACCESS(8, "vmovdqu8")
TW_MASKED_ACCESS(16, "vmovdqu16")
TW_MASKED_ACCESS(32, "vmovdqu32")
// NOLINTEND(readability-non-const-parameter)

#endif
