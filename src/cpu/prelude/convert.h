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

#ifndef TW_HAS_TO_INTEGER
// For magnitudes below 2^22. A NaN gives a multiple of 2^31, as the instructions do.
TW_INLINE vi32 tw_nearest_vi32(vf32 x) {
    return (vi32)((vu32)(x + 0x1.8p23F) - 0x4b400000U) & (x == x);
}

TW_INLINE vi32 tw_saturate_vi32(vf32 x) {
    vi1 high = x >= 0x1p31F;
    vi1 low = x <= -0x1p31F;
    vi32 inside = TW_CONVERT((vf32)((vi32)x & (tw_abs_vf32(x) < 0x1p31F)), vi32);
    return inside | (high & INT32_MAX) | (low & INT32_MIN);
}
#endif

TW_INLINE vu32 tw_saturate_vu32(vf32 x) {
    vi1 high = x >= 0x1p31F;
    vf32 rest = tw_select_vf32(high, x - 0x1p31F, (vf32)((vi32)x & (x > 0)));
    return (vu32)(tw_saturate_vi32(rest) | (high & INT32_MIN));
}

// A 64-bit integer goes from and to f64 as two parts, each in the low bits of a large float.

TW_INLINE hf64 tw_low_part(hu64 x) {
    return (hf64)((x & UINT32_MAX) | 0x4330000000000000U) - 0x1p52;
}

TW_INLINE hf64 tw_high_part_hu64(hu64 x) {
    return (hf64)(x >> 32 | 0x4530000000000000U) - 0x1p84;
}

TW_INLINE hf64 tw_high_part_hi64(hi64 x) {
    return (hf64)((hu64)x >> 32 ^ 0x4530000080000000U) - (0x1p84 + 0x1p63);
}

#ifdef TW_HAS_LONG_CONVERSIONS
#define tw_float_of(element, x) TW_CONVERT(x, hf64)
#define tw_truncate_hf64(x) TW_CONVERT(x, hu64)
#else
#define tw_float_of(element, x) (tw_high_part_h##element(x) + tw_low_part((hu64)(x)))

// From 0 up to 2^64.
TW_INLINE hu64 tw_truncate_hf64(hf64 x) {
    x = tw_floor_hf64(x);
    hf64 high = x + 0x1p84;
    hf64 low = x - (high - 0x1p84) + 0x1.8p52;
    return ((hu64)high << 32) + ((hu64)low - 0x4338000000000000U);
}
#endif

TW_INLINE hu64 tw_saturate_hu64(hf64 x) {
    hi64 high = x >= 0x1p64;
    return tw_truncate_hf64((hf64)((hi64)x & (x > 0) & ~high)) | (hu64)high;
}

TW_INLINE hi64 tw_saturate_hi64(hf64 x) {
    hf64 size = tw_abs_hf64(x);
    hu64 magnitude = tw_truncate_hf64((hf64)((hi64)size & (size < 0x1p63)));
    hu64 negative = (hu64)(x < 0);
    hu64 outside = (hu64)(size >= 0x1p63);
    return (hi64)(((magnitude | outside >> 1) ^ negative) - (negative & ~outside));
}

// A NaN gives 0.
TW_INLINE hf64 tw_clamp_hf64(hf64 x, f64 low, f64 high) {
    x = tw_select_hf64(x < low, TW_SPLAT(hf64, low), (hf64)((hi64)x & (x == x)));
    return tw_select_hf64(x > high, TW_SPLAT(hf64, high), x);
}

// Rounding to odd keeps enough for a second rounding to give the correctly rounded result.

TW_INLINE vf32 tw_odd_vf64(vf64 x) {
    vf32 nearest = TW_CONVERT(x, vf32);
    vf64 size = TW_BY_HALVES(tw_abs_hf64(TW_HALF(x)));
    vf64 rounded = TW_CONVERT(tw_abs_vf32(nearest), vf64);
    vu32 is_too_far = (vu32)TW_COMPARE_64(f64, rounded, >, size);
    vu32 is_short = (vu32)TW_COMPARE_64(f64, rounded, <, size);
    return (vf32)(((vu32)nearest + is_too_far) | (is_too_far | is_short) >> 31);
}

// Of the two parts of an integer.
TW_INLINE hf64 tw_odd_sum(hf64 high, hf64 low) {
    hf64 nearest = high + low;
    hf64 error = low - (nearest - high);
    return (hf64)(((hu64)nearest + (hu64)(error * nearest < 0)) | (hu64)(error != 0) >> 63);
}

#define tw_odd_of(element, x) tw_odd_sum(tw_high_part_h##element(x), tw_low_part((hu64)(x)))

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
