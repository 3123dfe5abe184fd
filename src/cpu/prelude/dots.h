// The `dot` and `pack` ops of micro-kernels. A dot is named for its factors' types and its
// result's.
//
// The instructions are volatile so that they stay in order: gcc would otherwise finish one sum
// before it starts the next, and run out of registers for the factors that they share.
#ifndef TW_PRELUDE_DOTS_H
#define TW_PRELUDE_DOTS_H

// Each fills a register.
TW_VECTOR_TYPE(wi8, i8, 4 * TW_LANES);
TW_VECTOR_TYPE(wu8, u8, 4 * TW_LANES);
TW_VECTOR_TYPE(wi16, i16, 2 * TW_LANES);
typedef vi32 wi32;
typedef vf32 wf32;

// For an instruction that adds to %0.
#define TW_ADDING_DOT(left, right, sum, registers, text)                                    \
    TW_INLINE w##sum tw_add_dot_##left##_##right##_##sum(w##left a, w##right b, w##sum c) { \
        __asm__ volatile("" text : "+" #registers(c) : #registers(a), #registers(b));       \
        return c;                                                                           \
    }                                                                                       \
    TW_INLINE w##sum tw_dot_##left##_##right##_##sum(w##left a, w##right b) {               \
        return tw_add_dot_##left##_##right##_##sum(a, b, (w##sum){0});                      \
    }

#if defined(__x86_64__) && TW_LANES > 4

// For one that only multiplies.
#define TW_PAIRING_DOT(left, right, sum, multiply, add)                                     \
    TW_INLINE w##sum tw_dot_##left##_##right##_##sum(w##left a, w##right b) {               \
        w##sum c;                                                                           \
        __asm__ volatile(multiply " %2, %1, %0" : "=v"(c) : "v"(a), "v"(b));                \
        return c;                                                                           \
    }                                                                                       \
    TW_INLINE w##sum tw_add_dot_##left##_##right##_##sum(w##left a, w##right b, w##sum c) { \
        w##sum products = tw_dot_##left##_##right##_##sum(a, b);                            \
        __asm__ volatile(add " %1, %0, %0" : "+v"(c) : "v"(products));                      \
        return c;                                                                           \
    }

// At the end of a loop, this keeps gcc from moving sums between registers.
#define TW_KEEP_REGISTER(sums) __asm__ volatile("" : "+v"(sums))
#define TW_SURE_BYTE_DOT TW_PAIR_DOT
#define TW_OPTIONAL_BYTE_DOT TW_MIXED_DOT
TW_ADDING_DOT(f32, f32, f32, v, "vfmadd231ps %2, %1, %0")
TW_PAIRING_DOT(u8, i8, i16, "vpmaddubsw", "vpaddw")
TW_PAIRING_DOT(i16, i16, i32, "vpmaddwd", "vpaddd")
#if TW_LANES == 8
TW_ADDING_DOT(u8, i8, i32, x, "%{vex%} vpdpbusd %2, %1, %0")
#else
TW_ADDING_DOT(u8, i8, i32, v, "vpdpbusd %2, %1, %0")

TW_INLINE u8x64 tw_join_256(u8x32 low, u8x32 high) {
    u8x64 both;
    __asm__("vinserti64x4 $1, %2, %g1, %0" : "=v"(both) : "v"(low), "v"(high));
    return both;
}
#endif

TW_INLINE u8x32 tw_join_128(u8x16 low, u8x16 high) {
#ifdef __clang__
    return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
                                   16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31);
#else
    u8x32 both;
    __asm__("vinserti128 $1, %2, %t1, %0" : "=x"(both) : "x"(low), "xm"(high));
    return both;
#endif
}

#else

#if defined(__aarch64__) && TW_REGISTERS == 32
#define TW_OPTIONAL_BYTE_DOT TW_SAME_SIGN_DOT
TW_ADDING_DOT(f32, f32, f32, w, "fmla %0.4s, %1.4s, %2.4s")
TW_ADDING_DOT(i8, i8, i32, w, ".arch armv8.6-a+simd\n\tsdot %0.4s, %1.16b, %2.16b")
TW_ADDING_DOT(u8, u8, i32, w, ".arch armv8.6-a+simd\n\tudot %0.4s, %1.16b, %2.16b")
#else
#define TW_OPTIONAL_BYTE_DOT TW_NO_BYTE_DOT
#define tw_add_dot_f32_f32_f32 tw_mad_vf32
#define tw_dot_f32_f32_f32(a, b) ((a) * (b))
#endif
#define TW_SURE_BYTE_DOT TW_NO_BYTE_DOT
#define TW_KEEP_REGISTER(sums)

TW_INLINE vi32 tw_dot_i16_i16_i32(wi16 a, wi16 b) {
#ifdef __x86_64__
    __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
    return (vi32)a;
#else
    vi32 low = ((vi32)((vu32)a << 16) >> 16) * ((vi32)((vu32)b << 16) >> 16);
    return low + ((vi32)a >> 16) * ((vi32)b >> 16);
#endif
}

#define tw_add_dot_i16_i16_i32(a, b, c) ((c) + tw_dot_i16_i16_i32(a, b))

#endif
#endif
