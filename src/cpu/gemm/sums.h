// The instructions that add products to a register of sums. In a dot product, each 32-bit lane adds
// up the products of the elements that it holds. The plain forms say what the instructions do, and
// serve where there are none.
//
// They are volatile so that they stay in order: gcc would otherwise interleave the steps of an
// unrolled loop, and run out of registers.
#ifndef TW_CPU_GEMM_SUMS_H
#define TW_CPU_GEMM_SUMS_H

#include "cpu/gemm/product.h"

// Does nothing, but keeps gcc from moving the sums between registers at the end of a loop.
TW_INLINE vf32 tw_pinned(vf32 sums) {
#ifdef TW_PIN
    TW_PIN(sums);
#endif
    return sums;
}

TW_INLINE vf32 tw_sum_one_f32(vf32 sums, f32 a, vf32 b) {
#ifdef TW_SUM_ONE_F32
    TW_SUM_ONE_F32(sums, a, b);
#else
    sums += a * b;
#endif
    return sums;
}

TW_INLINE vf32 tw_sum_one_f64(vf32 sums, f64 a, vf32 b) {
#ifdef TW_SUM_ONE_F64
    TW_SUM_ONE_F64(sums, a, b);
#else
    sums = (vf32)((hf64)sums + a * (hf64)b);
#endif
    return sums;
}

TW_INLINE vf32 tw_sum_two_i16(vf32 sums, vu32 x, vf32 b) {
#ifdef TW_SUM_TWO_I16
    TW_SUM_TWO_I16(sums, x, b);
    return sums;
#else
    vi32 low = ((vi32)(x << 16) >> 16) * ((vi32)((vu32)b << 16) >> 16);
    return (vf32)((vu32)sums + (vu32)low + (vu32)(((vi32)x >> 16) * ((vi32)b >> 16)));
#endif
}

TW_INLINE vf32 tw_flushed(vu32 bits) {
    return (vf32)(bits & ((vu32)((bits & 0x7f800000) != 0) | 0x80000000));
}

TW_INLINE vf32 tw_sum_two_bf16(vf32 sums, vu32 x, vf32 b) {
#ifdef TW_SUM_TWO_BF16
    TW_SUM_TWO_BF16(sums, x, b);
#else
    for (int shift = 0; shift <= 16; shift += 16) {
        sums += tw_flushed(x << shift & 0xffff0000) * tw_flushed((vu32)b << shift & 0xffff0000);
        sums = tw_flushed((vu32)sums);
    }
#endif
    return sums;
}

TW_INLINE vf32 tw_sum_two_tiny_bf16(vf32 sums, vu32 x, vf32 b) {
    sums = tw_mad_vf32((vf32)(x & 0xffff0000), (vf32)((vu32)b & 0xffff0000), sums);
    return tw_mad_vf32((vf32)(x << 16), (vf32)((vu32)b << 16), sums);
}

// The bytes of b are signed, and those of x are of this type.
#ifndef TW_DOT_BYTE_A
#define TW_DOT_BYTE_A TW_U8
#endif

TW_INLINE vf32 tw_sum_four_bytes(vf32 sums, vu32 x, vf32 b) {
#ifdef TW_SUM_FOUR_BYTES
    TW_SUM_FOUR_BYTES(sums, x, b);
#else
    for (int shift = 0; shift < 32; shift += 8) {
        vi32 right = (vi32)((vu32)b << (24 - shift)) >> 24;
        sums = (vf32)((vu32)sums + (x >> shift & 255) * (vu32)right);
    }
#endif
    return sums;
}

// The bytes of x are unsigned, whatever TW_DOT_BYTE_A is.
TW_INLINE vf32 tw_sum_four_u8(vf32 sums, vu32 x, vf32 b) {
#ifdef TW_SUM_FOUR_U8
    TW_SUM_FOUR_U8(sums, x, b);
    return sums;
#else
    return tw_sum_four_bytes(sums, x, b);
#endif
}

#ifdef TW_MMA_OF_I8
TW_INLINE vf32 tw_sum_by_mma(tw_lane lane, vf32 sums, vu32 x, vf32 b) {
    if (lane == TW_MMA_I8) {
        TW_MMA_OF_I8(sums, x, b);
    } else {
        TW_MMA_OF_U8(sums, x, b);
    }
    return sums;
}
#else
// x has two rows of eight bytes, b two such columns, and the sums their 2 x 2 product, by rows.
static __attribute__((noinline, unused)) vf32 tw_sum_by_mma(tw_lane lane, vf32 sums, vu32 x,
                                                            vf32 b) {
    typedef u8 bytes __attribute__((vector_size(TW_VECTOR_BYTES)));
    vu32 block = (vu32)sums;
    for (int i = 0; i < 4; i++) {
        for (int k = 0; k < 8; k++) {
            u8 left = ((bytes)x)[i / 2 * 8 + k];
            block[i] +=
                (u32)((lane == TW_MMA_I8 ? (i8)left : left) * (i8)((bytes)b)[i % 2 * 8 + k]);
        }
    }
    return (vf32)block;
}
#endif

// For any lane but f64 and TW_MMA_I8.
TW_INLINE vf32 tw_sum_lanes(tw_lane lane, vf32 sums, vu32 x, vf32 b) {
    switch (lane) {
    case TW_TWO_BF16:
        return tw_sum_two_bf16(sums, x, b);
    case TW_TWO_TINY_BF16:
        return tw_sum_two_tiny_bf16(sums, x, b);
    case TW_TWO_I16:
        return tw_sum_two_i16(sums, x, b);
    case TW_FOUR_BYTES:
        return tw_sum_four_bytes(sums, x, b);
    case TW_MMA_U8: // only thin products get here, and they give A last
        return tw_sum_four_u8(sums, (vu32)b, (vf32)x);
    default:
        return tw_mad_vf32((vf32)x, b, sums);
    }
}

TW_INLINE vf32 tw_add_sums(tw_lane lane, vf32 a, vf32 b) {
    if (lane == TW_ONE_F64) {
        return (vf32)((hf64)a + (hf64)b);
    }
    return lane >= TW_TWO_I16 ? (vf32)((vu32)a + (vu32)b) : a + b;
}

// Those that this processor has instructions for.
static inline tw_dots tw_find_dots(const tw_panels *panels) {
    tw_dots dots = panels->assumed_dots;
#ifdef TW_HAS_BF16_DOT
    dots.bf16 |= TW_HAS_BF16_DOT != 0;
#endif
#ifdef TW_HAS_BYTE_DOT
    dots.bytes |= TW_HAS_BYTE_DOT != 0;
#endif
#ifdef TW_HAS_BYTE_MMA
    dots.byte_mma |= TW_HAS_BYTE_MMA != 0;
#endif
    return dots;
}

// `second` is the factor that tw_sum_lanes will take last.
static inline tw_lane tw_choose_lane(const tw_panels *panels, const tw_product *p,
                                     const tw_factor *second) {
    tw_dots dots = tw_find_dots(panels);
    // Thin products, which give A last, have no blocks for a matrix instruction. They still gain
    // from the dot product of mixed signs that comes with it.
    if (p->dtype == TW_I32 && dots.byte_mma && p->b.dtype == TW_I8 &&
        (second == &p->b || p->a.dtype == TW_U8)) {
        return p->a.dtype == TW_I8 ? TW_MMA_I8 : TW_MMA_U8;
    }
    if (p->dtype == TW_I32) {
        return dots.bytes && second->dtype == TW_I8 ? TW_FOUR_BYTES : TW_TWO_I16;
    }
    bool is_bf16 = p->a.dtype == TW_BF16 && p->b.dtype == TW_BF16 && !p->a.rounded && !p->b.rounded;
    return p->dtype == TW_F64 ? TW_ONE_F64 : is_bf16 && dots.bf16 ? TW_TWO_BF16 : TW_ONE_F32;
}

// What brings the other factor's bytes into the type that the instruction takes.
static inline uint32_t tw_flip_of(const tw_factor *first, tw_lane lane) {
    return lane == TW_FOUR_BYTES && first->dtype != TW_DOT_BYTE_A ? TW_FLIP : 0;
}

#endif
