// The instructions that add products to a register of sums. In a dot product, each 32-bit lane adds
// up the products of the elements that it holds. The plain forms say what the instructions do, and
// serve where there are none.
//
// They are volatile so that they stay in order: gcc would otherwise interleave the steps of an
// unrolled loop, and run out of registers.
#ifndef TW_CPU_SUPPORT_SUMS_H
#define TW_CPU_SUPPORT_SUMS_H

#include "cpu/support/support.h"

#if defined(__AVX2__) && TW_LANES > 4
#define TW_X86_SUM(instruction, sums, a, b) \
    __asm__ volatile(instruction " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#elif defined(__aarch64__) && TW_REGISTERS == 32
#include <sys/auxv.h>
#define TW_ARM_SUM(text, sums, a, b) __asm__ volatile(text : "+w"(sums) : "w"(a), "w"(b))
#endif

// Does nothing, but keeps gcc from moving the sums between registers at the end of a loop.
TW_INLINE vf32 tw_pinned(vf32 sums) {
#if defined(TW_X86_SUM)
    __asm__ volatile("" : "+v"(sums));
#endif
    return sums;
}

TW_INLINE vf32 tw_sum_one_f32(vf32 sums, f32 a, vf32 b) {
#if defined(TW_X86_SUM)
    TW_X86_SUM("vfmadd231ps", sums, tw_splat_vf32(a), b);
#elif defined(TW_ARM_SUM)
    TW_ARM_SUM("fmla %0.4s, %2.4s, %1.s[0]", sums, a, b);
#else
    sums += a * b;
#endif
    return sums;
}

TW_INLINE vf32 tw_sum_one_f64(vf32 sums, f64 a, vf32 b) {
#if defined(TW_X86_SUM)
    TW_X86_SUM("vfmadd231pd", sums, TW_SPLAT(hf64, a), b);
#elif defined(TW_ARM_SUM)
    TW_ARM_SUM("fmla %0.2d, %2.2d, %1.d[0]", sums, a, b);
#else
    sums = (vf32)((hf64)sums + a * (hf64)b);
#endif
    return sums;
}

TW_INLINE vf32 tw_sum_two_i16(vf32 sums, u32 a, vf32 b) {
    vu32 x = TW_SPLAT(vu32, a);
#if defined(TW_X86_SUM)
    vu32 products;
    __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                     : "+v"(sums), "=&v"(products)
                     : "v"(x), "v"(b));
    return sums;
#else
    vi32 low = ((vi32)(x << 16) >> 16) * ((vi32)((vu32)b << 16) >> 16);
    return (vf32)((vu32)sums + (vu32)low + (vu32)(((vi32)x >> 16) * ((vi32)b >> 16)));
#endif
}

TW_INLINE vf32 tw_sum_two_bf16(vf32 sums, u32 a, vf32 b) {
    vu32 x = TW_SPLAT(vu32, a);
#if TW_LANES == 16
    TW_X86_SUM("vdpbf16ps", sums, x, b);
#else
    sums += (vf32)(x & 0xffff0000) * (vf32)((vu32)b & 0xffff0000);
    sums += (vf32)(x << 16) * (vf32)((vu32)b << 16);
#endif
    return sums;
}

// The bytes of b are signed, and those of a are of this type.
#if defined(TW_ARM_SUM)
#define TW_DOT_BYTE_A TW_I8
#else
#define TW_DOT_BYTE_A TW_U8
#endif

TW_INLINE vf32 tw_sum_four_bytes(vf32 sums, u32 a, vf32 b) {
    vu32 x = TW_SPLAT(vu32, a);
#if TW_LANES == 16
    TW_X86_SUM("vpdpbusd", sums, x, b);
#elif defined(TW_ARM_SUM)
    TW_ARM_SUM(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b", sums, x, b);
#else
    for (int shift = 0; shift < 32; shift += 8) {
        vi32 right = (vi32)((vu32)b << (24 - shift)) >> 24;
        sums = (vf32)((vu32)sums + (x >> shift & 255) * (vu32)right);
    }
#endif
    return sums;
}

typedef struct {
    bool bf16, bytes;
} tw_dots;

// Those that this processor has instructions for.
static inline tw_dots tw_find_dots(void) {
#if TW_LANES == 16
    return (tw_dots){__builtin_cpu_supports("avx512bf16"), __builtin_cpu_supports("avx512vnni")};
#elif defined(TW_ARM_SUM)
    return (tw_dots){.bytes = getauxval(AT_HWCAP) & HWCAP_ASIMDDP};
#else
    return (tw_dots){0};
#endif
}

#endif
