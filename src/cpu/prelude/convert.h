// Conversions between element types. Follows ops.h, and supplies portable forms as it does.
#ifndef TW_PRELUDE_CONVERT_H
#define TW_PRELUDE_CONVERT_H

// Float to integer truncates and saturates; NaN gives 0.

TW_INLINE i64 tw_saturate_signed(f64 x, int bits) {
    i64 highest = (i64)(UINT64_MAX >> (65 - bits));
    if (x >= (f64)highest) {
        return highest;
    }
    if (x <= (f64)~highest) {
        return ~highest;
    }
    return x == x ? (i64)x : 0;
}

TW_INLINE u64 tw_saturate_unsigned(f64 x, int bits) {
    u64 highest = UINT64_MAX >> (64 - bits);
    if (x >= (f64)highest) {
        return highest;
    }
    return x > 0 ? (u64)x : 0;
}

TW_INLINE vi32 tw_saturate_vi32(vf32 x) {
    vi1 high = x >= 0x1p31F;
    vi1 low = x <= -0x1p31F;
    vi32 inside = TW_CONVERT((vf32)((vi32)x & (tw_abs_vf32(x) < 0x1p31F)), vi32);
    return inside | (high & INT32_MAX) | (low & INT32_MIN);
}

// Rounding to odd keeps enough for a second rounding to give the correctly rounded result.

TW_INLINE f32 tw_odd_f64(f64 x) {
    f32 nearest = (f32)x;
    if ((f64)nearest == x || x != x) {
        return nearest;
    }
    u32 truncated = TW_BITCAST(u32, f32, nearest) - (__builtin_fabs(nearest) > __builtin_fabs(x));
    return TW_BITCAST(f32, u32, truncated | 1);
}

TW_INLINE f64 tw_odd_u64(u64 x) {
    int excess = 11 - __builtin_clzll(x | 1);
    if (excess <= 0) {
        return (f64)x;
    }
    u64 unit = (u64)1 << excess;
    return (f64)((x & -unit) | (x & (unit - 1) ? unit : 0));
}

TW_INLINE f64 tw_odd_i64(i64 x) {
    return x < 0 ? -tw_odd_u64(-(u64)x) : tw_odd_u64((u64)x);
}

// Narrow floats. Narrowing rounds to nearest even, and every conversion quiets a NaN. To round is
// to narrow and widen again.

#ifndef TW_HAS_CARRY
// The bits of x, rounded above the low `dropped` ones, which are left with any value.
TW_INLINE vu32 tw_carry_rounding(vf32 x, int dropped) {
    vu32 bits = (vu32)x;
    return (bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1)) | (vu32)(x != x);
}

TW_INLINE vu16 tw_high_halves(vu32 x) {
    return TW_CONVERT(x >> 16, vu16);
}
#endif

TW_INLINE vf32 tw_widen_vbf16(vbf16 x) {
    return (vf32)((vu32)tw_extend_vu16(x) << 16);
}

TW_INLINE vbf16 tw_narrow_vbf16(vf32 x) {
    return tw_high_halves(tw_carry_rounding(x, 16));
}

TW_INLINE vf32 tw_round_vbf16(vf32 x) {
    return (vf32)(tw_carry_rounding(x, 16) & ~0U << 16);
}

TW_INLINE vf32 tw_widen_vtf32(vtf32 x) {
    return x;
}

TW_INLINE vtf32 tw_narrow_vtf32(vf32 x) {
    return (vtf32)(tw_carry_rounding(x, 13) & ~0U << 13);
}

#ifndef TW_HAS_FLOAT16
TW_INLINE vf32 tw_widen_vf16(vf16 x) {
    vu32 bits = TW_CONVERT(x, vu32);
    vi32 magnitude = (vi32)(bits & 0x7fff);
    vf32 subnormal = TW_CONVERT(magnitude, vf32) * 0x1p-24F;
    vi32 normal = (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7c00) & (112 << 23));
    normal |= (magnitude > 0x7c00) & 0x400000;
    vf32 result = tw_select_vf32(magnitude < 0x400, subnormal, (vf32)normal);
    return (vf32)((vu32)result | (bits & 0x8000) << 16);
}

TW_INLINE vf16 tw_narrow_vf16(vf32 x) {
    vf32 magnitude = tw_abs_vf32(x);
    // Adding one half lets the hardware round at the subnormals' last place.
    vu32 subnormal = (vu32)(magnitude + 0.5F) - (126U << 23);
    vu32 bits = (tw_carry_rounding(magnitude, 13) >> 13) - (112U << 10);
    bits = TW_SELECT(vu32, vi32, magnitude < 0x1p-14F, subnormal, bits);
    bits = TW_SELECT(vu32, vi32, magnitude >= 0x1p16F, TW_SPLAT(vu32, 0x7c00U), bits);
    bits = TW_SELECT(vu32, vi32, x != x, TW_SPLAT(vu32, 0x7e00U), bits);
    return TW_CONVERT(bits | ((vu32)x >> 16 & 0x8000), vf16);
}
#endif

#endif
