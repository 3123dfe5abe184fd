// The operations that generated code calls. Include an instruction set's header first: whatever it
// does not mark with TW_HAS_* gets its portable form here.
#ifndef TW_PRELUDE_OPS_H
#define TW_PRELUDE_OPS_H

// Lane-wise choice between vectors of `type`, whose bits fit the signed vector type `bits`.
#define TW_SELECT(type, bits, mask, a, b) \
    ((type)(((bits)(a) & TW_CONVERT(mask, bits)) | ((bits)(b) & ~TW_CONVERT(mask, bits))))

#define TW_COMPARE(element, a, relation, b) TW_CONVERT((a)relation(b), vi1)

// gcc compares a vector wider than a register one lane at a time, so compare its halves.
#define TW_COMPARE_64(element, a, relation, b)                      \
    __extension__({                                                 \
        union {                                                     \
            v##element whole;                                       \
            h##element half[2];                                     \
        } left = {a}, right = {b};                                  \
        union {                                                     \
            hi64 half[2];                                           \
            vi64 whole;                                             \
        } answer = {{(hi64)(left.half[0] relation right.half[0]),   \
                     (hi64)(left.half[1] relation right.half[1])}}; \
        TW_CONVERT(answer.whole, vi1);                              \
    })

#if TW_LANES == 16
#define TW_LANE_INDICES {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
#elif TW_LANES == 8
#define TW_LANE_INDICES {0, 1, 2, 3, 4, 5, 6, 7}
#else
#define TW_LANE_INDICES {0, 1, 2, 3}
#endif

// Lane i of the result is lane indices[i] of a followed by b. The indices must be constant.
#if defined(__clang__)
TW_INLINE vi32 tw_shuffle(vi32 a, vi32 b, vi32 indices) {
    vi32 result;
#pragma unroll
    TW_EACH_LANE(i) {
        result[i] = indices[i] < TW_LANES ? a[indices[i]] : b[indices[i] - TW_LANES];
    }
    return result;
}
#else
#define tw_shuffle __builtin_shuffle
#endif

// Each lane takes the value of the lane whose index differs in the given bit.
#define TW_SWAP_LANES(type, x, bit) \
    ((type)tw_shuffle((vi32)(x), (vi32)(x), (vi32)TW_LANE_INDICES ^ (bit)))

TW_INLINE vf32 tw_splat_vf32(f32 x) {
    return TW_SPLAT(vf32, x);
}

TW_INLINE vf32 tw_select_vf32(vi1 mask, vf32 a, vf32 b) {
    return TW_SELECT(vf32, vi32, mask, a, b);
}

TW_INLINE vf32 tw_abs_vf32(vf32 x) {
    return (vf32)((vi32)x & INT32_MAX);
}

#ifndef TW_HAS_LANE_BITS
// Bit i is set where lane i is.
TW_INLINE unsigned tw_lane_bits(vi1 mask) {
    unsigned bits = 0;
    TW_EACH_LANE(i) {
        bits |= (unsigned)mask[i] & 1U << i;
    }
    return bits;
}
#endif

TW_INLINE int tw_all(vi1 mask) {
    return tw_lane_bits(mask) == (1U << TW_LANES) - 1;
}

TW_INLINE int tw_any(vi1 mask) {
    return tw_lane_bits(mask) != 0;
}

// Arithmetic. tw_fma rounds once; tw_mad is whichever of a fused and a separate product is faster.

#ifdef TW_HAS_FMA
#define tw_mad_vf32 tw_fma_vf32
#define tw_mad_hf64 tw_fma_hf64
#else
TW_INLINE vf32 tw_fma_vf32(vf32 a, vf32 b, vf32 c) {
    TW_EACH_LANE(i) {
        c[i] = __builtin_fmaf(a[i], b[i], c[i]);
    }
    return c;
}

TW_INLINE vf32 tw_mad_vf32(vf32 a, vf32 b, vf32 c) {
    return a * b + c;
}

TW_INLINE hf64 tw_mad_hf64(hf64 a, hf64 b, hf64 c) {
    return a * b + c;
}
#endif

#ifndef TW_HAS_SQRT
TW_INLINE vf32 tw_sqrt_vf32(vf32 x) {
    TW_EACH_LANE(i) {
        x[i] = __builtin_sqrtf(x[i]);
    }
    return x;
}
#endif

#ifndef TW_HAS_ROUNDING
TW_INLINE vf32 tw_floor_vf32(vf32 x) {
    vi1 fractional = tw_abs_vf32(x) < 0x1p23F;
    vf32 whole = TW_CONVERT(TW_CONVERT((vf32)((vi32)x & fractional), vi32), vf32);
    whole += TW_CONVERT(whole > x, vf32);
    return tw_select_vf32(fractional, (vf32)((vi32)whole | ((vi32)x & INT32_MIN)), x);
}

TW_INLINE vf32 tw_ceil_vf32(vf32 x) {
    return -tw_floor_vf32(-x);
}
#endif

// Minimum and maximum skip a NaN and order -0 below +0.

#ifndef TW_HAS_MIN_MAX
TW_INLINE vf32 tw_min_vf32(vf32 a, vf32 b) {
    vi32 least = (vi32)tw_select_vf32((a < b) | (b != b), a, b);
    return (vf32)(least | ((vi32)a & (a == b)));
}

TW_INLINE vf32 tw_max_vf32(vf32 a, vf32 b) {
    vi32 greatest = (vi32)tw_select_vf32((a > b) | (b != b), a, b);
    return (vf32)(greatest & ((vi32)a | (a != b)));
}
#endif

TW_INLINE f64 tw_min_f64(f64 a, f64 b) {
    return a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b;
}

TW_INLINE f64 tw_max_f64(f64 a, f64 b) {
    return a > b || b != b || (a == b && !__builtin_signbit(a)) ? a : b;
}

#ifndef TW_HAS_SCALE
// x * 2^exponent, for a whole exponent in [-252, 254]. Two steps reach subnormals and infinity.
TW_INLINE vf32 tw_scale_vf32(vf32 x, vf32 exponent) {
    vi32 whole = TW_CONVERT(exponent, vi32);
    vi32 half = whole >> 1;
    return x * (vf32)((vu32)(half + 127) << 23) * (vf32)((vu32)(whole - half + 127) << 23);
}
#endif

// Integer division rounds toward zero and never traps: x / 0 is 0 and MIN / -1 wraps.

TW_INLINE i64 tw_div_signed(i64 a, i64 b) {
    if (b == 0 || b == -1) {
        return (i64)((u64)a * (u64)b);
    }
    return a / b;
}

TW_INLINE u64 tw_div_unsigned(u64 a, u64 b) {
    return b ? a / b : 0;
}

// The remainder of float division, with the divisor's sign.
TW_INLINE f64 tw_mod_f64(f64 a, f64 b) {
    f64 rest = __builtin_fmod(a, b);
    if (rest == 0) {
        return __builtin_copysign(0, b);
    }
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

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

// Narrow floats. Narrowing rounds to nearest even, and every conversion quiets a NaN.

// Rounds away the low `dropped` bits of the mantissa.
TW_INLINE vu32 tw_round_mantissa(vf32 x, int dropped) {
    vu32 bits = (vu32)x;
    vu32 rounded = bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1);
    return TW_SELECT(vu32, vi32, x != x, bits | 0x400000, rounded) >> dropped;
}

TW_INLINE vf32 tw_widen_vbf16(vbf16 x) {
    return (vf32)(TW_CONVERT(x, vu32) << 16);
}

TW_INLINE vbf16 tw_narrow_vbf16(vf32 x) {
    return TW_CONVERT(tw_round_mantissa(x, 16), vbf16);
}

TW_INLINE vf32 tw_widen_vtf32(vtf32 x) {
    return x;
}

TW_INLINE vtf32 tw_narrow_vtf32(vf32 x) {
    return (vtf32)(tw_round_mantissa(x, 13) << 13);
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
    vu32 bits = tw_round_mantissa(magnitude, 13) - (112U << 10);
    bits = TW_SELECT(vu32, vi32, magnitude < 0x1p-14F, subnormal, bits);
    bits = TW_SELECT(vu32, vi32, magnitude >= 0x1p16F, TW_SPLAT(vu32, 0x7c00U), bits);
    bits = TW_SELECT(vu32, vi32, x != x, TW_SPLAT(vu32, 0x7e00U), bits);
    return TW_CONVERT(bits | ((vu32)x >> 16 & 0x8000), vf16);
}
#endif

// Memory. Addresses need no alignment, and a masked access touches only its enabled lanes.

#define TW_UNALIGNED(type, address) \
    (((struct __attribute__((packed, may_alias)) { type value; } *)(address))->value)

#define TW_MASKED_ACCESS_BY_LANE(bits)                                                             \
    static __attribute__((noinline, unused)) void tw_move_lanes_##bits(char *to, const char *from, \
                                                                       unsigned lanes) {           \
        for (; lanes; lanes &= lanes - 1) {                                                        \
            intptr_t offset = (intptr_t)__builtin_ctz(lanes) * ((bits) / 8);                       \
            __builtin_memcpy(to + offset, from + offset, (bits) / 8);                              \
        }                                                                                          \
    }                                                                                              \
    TW_INLINE vu##bits tw_read_masked_##bits(const char *from, vi1 mask, vu##bits rest) {          \
        if (tw_all(mask)) {                                                                        \
            return TW_UNALIGNED(vu##bits, from);                                                   \
        }                                                                                          \
        vu##bits merged = rest;                                                                    \
        tw_move_lanes_##bits((char *)&merged, from, tw_lane_bits(mask));                           \
        return merged;                                                                             \
    }                                                                                              \
    TW_INLINE void tw_write_masked_##bits(char *to, vu##bits x, vi1 mask) {                        \
        if (tw_all(mask)) {                                                                        \
            TW_UNALIGNED(vu##bits, to) = x;                                                        \
        } else {                                                                                   \
            vu##bits copy = x;                                                                     \
            tw_move_lanes_##bits(to, (const char *)&copy, tw_lane_bits(mask));                     \
        }                                                                                          \
    }

#ifndef TW_HAS_MASKED_ACCESS
TW_MASKED_ACCESS_BY_LANE(8)
TW_MASKED_ACCESS_BY_LANE(16)
TW_MASKED_ACCESS_BY_LANE(32)
#endif
TW_MASKED_ACCESS_BY_LANE(64)

// Each lane has a byte offset of its own. The last of several lanes with one offset is what stays.
#define TW_INDEXED_ACCESS(bits)                                                                    \
    TW_INLINE vu##bits tw_gather_##bits(const char *from, vi64 offsets, vi1 mask, vu##bits rest) { \
        for (unsigned lanes = tw_lane_bits(mask); lanes; lanes &= lanes - 1) {                     \
            int lane = __builtin_ctz(lanes);                                                       \
            rest[lane] = TW_UNALIGNED(u##bits, from + offsets[lane]);                              \
        }                                                                                          \
        return rest;                                                                               \
    }                                                                                              \
    TW_INLINE void tw_scatter_##bits(char *to, vi64 offsets, vu##bits x, vi1 mask) {               \
        for (unsigned lanes = tw_lane_bits(mask); lanes; lanes &= lanes - 1) {                     \
            int lane = __builtin_ctz(lanes);                                                       \
            TW_UNALIGNED(u##bits, to + offsets[lane]) = x[lane];                                   \
        }                                                                                          \
    }

// NOLINTBEGIN(readability-non-const-parameter): it misses the writes
TW_INDEXED_ACCESS(8)
TW_INDEXED_ACCESS(16)
TW_INDEXED_ACCESS(32)
TW_INDEXED_ACCESS(64)
// NOLINTEND(readability-non-const-parameter)

#endif
