// The operations that generated code calls. Include an instruction set's header first: whatever it
// does not mark with TW_HAS_* gets its portable form here.
#ifndef TW_PRELUDE_OPS_H
#define TW_PRELUDE_OPS_H

// Between short integers and 32-bit lanes. gcc moves bytes one lane at a time unless they go by way
// of 16 bits.
#if defined(__x86_64__) && TW_LANES > 4 && !defined(__clang__)
// It would also extend each half of the vector by itself.
#define TW_EXTEND(type, instruction, x)                            \
    __extension__({                                                \
        type extended;                                             \
        __asm__(instruction " %1, %0" : "=v"(extended) : "vm"(x)); \
        extended;                                                  \
    })
#define tw_lengthen_vi8(x) TW_EXTEND(vi16, "vpmovsxbw", x)
#define tw_lengthen_vu8(x) TW_EXTEND(vi16, "vpmovzxbw", x)
#define tw_extend_vi8(x) TW_EXTEND(vi32, "vpmovsxbd", x)
#define tw_extend_vu8(x) TW_EXTEND(vi32, "vpmovzxbd", x)
#define tw_extend_vi16(x) TW_EXTEND(vi32, "vpmovsxwd", x)
#define tw_extend_vu16(x) TW_EXTEND(vi32, "vpmovzxwd", x)
#elif defined(__aarch64__) && TW_REGISTERS == 32 && !defined(__clang__)
// It has no vector of four bytes here, but keeps a float in the right kind of register.
#define TW_LENGTHEN(instruction, type, x)                                                    \
    __extension__({                                                                          \
        vi16 longer;                                                                         \
        __asm__(instruction " %0.8h, %1.8b" : "=w"(longer) : "w"(TW_BITCAST(f32, type, x))); \
        longer;                                                                              \
    })
#define TW_EXTEND(instruction, x)                                       \
    __extension__({                                                     \
        vi32 extended;                                                  \
        __asm__(instruction " %0.4s, %1.4h" : "=w"(extended) : "w"(x)); \
        extended;                                                       \
    })
#define tw_lengthen_vi8(x) TW_LENGTHEN("sxtl", vi8, x)
#define tw_lengthen_vu8(x) TW_LENGTHEN("uxtl", vu8, x)
#define tw_extend_vi8(x) tw_extend_vi16(tw_lengthen_vi8(x))
#define tw_extend_vu8(x) tw_extend_vu16(tw_lengthen_vu8(x))
#define tw_extend_vi16(x) TW_EXTEND("sxtl", x)
#define tw_extend_vu16(x) TW_EXTEND("uxtl", x)
#else
#define tw_lengthen_vi8(x) TW_CONVERT(x, vi16)
#define tw_lengthen_vu8(x) TW_CONVERT(x, vi16)
#define tw_extend_vi8(x) TW_CONVERT(TW_CONVERT(x, vi16), vi32)
#define tw_extend_vu8(x) TW_CONVERT(TW_CONVERT(x, vu16), vi32)
#define tw_extend_vi16(x) TW_CONVERT(x, vi32)
#define tw_extend_vu16(x) TW_CONVERT(x, vi32)
#endif
#define tw_resize_vi8(x) TW_CONVERT(TW_CONVERT(x, vi16), vi8)
#define tw_resize_vi16(x) TW_CONVERT(x, vi16)
#define tw_resize_vi32(x) (x)
#define tw_resize_vi64(x) TW_CONVERT(x, vi64)

// Lane-wise choice between vectors of `type`, whose bits fit the signed vector type `bits`.
#define TW_SELECT(type, bits, mask, a, b) \
    ((type)(((bits)(a) & tw_resize_##bits(mask)) | ((bits)(b) & ~tw_resize_##bits(mask))))

#define TW_COMPARE_8(element, a, relation, b) tw_extend_vi8((vi8)((a)relation(b)))
#define TW_COMPARE_16(element, a, relation, b) tw_extend_vi16((a)relation(b))
#define TW_COMPARE_32(element, a, relation, b) ((a)relation(b))

#ifndef TW_HAS_JOIN_MASKS
TW_INLINE vi1 tw_join_masks(hi64 low, hi64 high) {
    return TW_CONVERT(((tw_i64_halves){.half = {low, high}}).whole, vi1);
}
#endif

// gcc compares a vector wider than a register one lane at a time, so compare its halves.
#define TW_COMPARE_64(element, a, relation, b)                      \
    __extension__({                                                 \
        tw_##element##_halves left = {a};                           \
        tw_##element##_halves right = {b};                          \
        tw_join_masks((hi64)(left.half[0] relation right.half[0]),  \
                      (hi64)(left.half[1] relation right.half[1])); \
    })

// Applies a function of halves to vectors of 64-bit elements. TW_HALF marks the operands.
#define TW_HALF_OF(element, x) ((tw_##element##_halves){x}.half[which])
#define TW_BY_HALVES_OF(element, call)                        \
    __extension__({                                           \
        int which = 0;                                        \
        h##element low = (call);                              \
        which = 1;                                            \
        (tw_##element##_halves){.half = {low, (call)}}.whole; \
    })
#define TW_HALF(x) TW_HALF_OF(f64, x)
#define TW_BY_HALVES(call) TW_BY_HALVES_OF(f64, call)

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

// The same for any element, whose bits fit the signed vector type `bits`, with the indices listed.
#if defined(__clang__)
#define TW_SHUFFLE(bits, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define TW_SHUFFLE(bits, a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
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

TW_INLINE hf64 tw_select_hf64(hi64 mask, hf64 a, hf64 b) {
    return (hf64)(((hi64)a & mask) | ((hi64)b & ~mask));
}

TW_INLINE hf64 tw_abs_hf64(hf64 x) {
    return (hf64)((hi64)x & INT64_MAX);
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

TW_INLINE hf64 tw_fma_hf64(hf64 a, hf64 b, hf64 c) {
    return (hf64){__builtin_fma(a[0], b[0], c[0]), __builtin_fma(a[1], b[1], c[1])};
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

TW_INLINE hf64 tw_sqrt_hf64(hf64 x) {
    return (hf64){__builtin_sqrt(x[0]), __builtin_sqrt(x[1])};
}
#endif

#ifndef TW_HAS_LESSER
// a < b ? a : b, so b if either is a NaN.
TW_INLINE vf32 tw_lesser_vf32(vf32 a, vf32 b) {
    return tw_select_vf32(a < b, a, b);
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

TW_INLINE hf64 tw_floor_hf64(hf64 x) {
    hi64 sign = (hi64)x & INT64_MIN;
    hf64 nearest = (hf64)((hi64)(tw_abs_hf64(x) + 0x1p52 - 0x1p52) | sign);
    return tw_select_hf64(tw_abs_hf64(x) < 0x1p52,
                          tw_select_hf64(nearest > x, nearest - 1, nearest), x);
}
#endif

TW_INLINE hf64 tw_ceil_hf64(hf64 x) {
    return -tw_floor_hf64(-x);
}

#ifndef TW_HAS_INTEGER_MIN_MAX
TW_INLINE vi32 tw_min_vi32(vi32 a, vi32 b) {
    return TW_SELECT(vi32, vi32, a < b, a, b);
}

TW_INLINE vi32 tw_max_vi32(vi32 a, vi32 b) {
    return TW_SELECT(vi32, vi32, a < b, b, a);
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

TW_INLINE hf64 tw_max_hf64(hf64 a, hf64 b) {
    hi64 takes_a = (a > b) | (b != b);
    return (hf64)((((hi64)a & takes_a) | ((hi64)b & ~takes_a)) & ((hi64)a | (a != b)));
}

TW_INLINE hf64 tw_min_hf64(hf64 a, hf64 b) {
    return -tw_max_hf64(-a, -b);
}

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

// Up to 32 bits, a quotient in float64 is too close to round across a whole number.

TW_INLINE vi32 tw_div_vi32(vi32 a, vi32 b) {
    vi1 is_usual = (vu32)b + 1 > 1;
    vf64 quotient = TW_CONVERT(a, vf64) / TW_CONVERT(b ^ (~is_usual & 2), vf64);
    return TW_SELECT(vi32, vi32, is_usual, TW_CONVERT(quotient, vi32), -(vu32)a & (vu32)b);
}

TW_INLINE vu32 tw_div_vu32(vu32 a, vu32 b) {
    vu32 is_zero = (vu32)(b == 0);
    return TW_CONVERT(TW_CONVERT(a, vf64) / TW_CONVERT(b | is_zero, vf64), vu32) & ~is_zero;
}

// The remainder of float division, with the divisor's sign.
TW_INLINE f64 tw_mod_f64(f64 a, f64 b) {
    f64 rest = __builtin_fmod(a, b);
    if (rest == 0) {
        return __builtin_copysign(0, b);
    }
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

// The functions that are called, not inlined: those of support/maths.c.
struct tw_vector_maths {
    vf32 (*atan2_vf32)(vf32, vf32), (*mod_vf32)(vf32, vf32);
    hf64 (*mod_hf64)(hf64, hf64), (*pow_hf64)(hf64, hf64), (*atan2_hf64)(hf64, hf64);
    hf64 (*exp_hf64)(hf64), (*exp2_hf64)(hf64), (*log_hf64)(hf64), (*log2_hf64)(hf64);
    hf64 (*sin_hf64)(hf64), (*cos_hf64)(hf64), (*tan_hf64)(hf64);
    hf64 (*sinh_hf64)(hf64), (*cosh_hf64)(hf64), (*tanh_hf64)(hf64);
    hf64 (*fma_zero_hf64)(hf64, hf64, hf64), (*fma_down_hf64)(hf64, hf64, hf64);
    hf64 (*fma_up_hf64)(hf64, hf64, hf64);
    hi64 (*div_hi64)(hi64, hi64);
    hu64 (*div_hu64)(hu64, hu64);
};

#endif
