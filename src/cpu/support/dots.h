// Dot-product instructions: each 32-bit lane adds up the products of the elements that it holds.
// The plain forms say what they do, and serve where there is no instruction.
#ifndef TW_CPU_SUPPORT_DOTS_H
#define TW_CPU_SUPPORT_DOTS_H

#include "cpu/support/support.h"

#if defined(__aarch64__) && TW_REGISTERS == 32
#include <sys/auxv.h>
#endif

TW_INLINE vu32 tw_dot_two_i16(vu32 sums, vu32 a, vu32 b) {
#if defined(__AVX2__)
    __asm__("vpmaddwd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return sums + a;
#else
    return sums + (vu32)(((vi32)(a << 16) >> 16) * ((vi32)(b << 16) >> 16)) +
           (vu32)(((vi32)a >> 16) * ((vi32)b >> 16));
#endif
}

TW_INLINE vf32 tw_dot_two_bf16(vf32 sums, vu32 a, vu32 b) {
#if TW_LANES == 16
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#else
    return sums + (vf32)(a & 0xffff0000) * (vf32)(b & 0xffff0000) +
           (vf32)(a << 16) * (vf32)(b << 16);
#endif
}

// The bytes of b are signed, and those of a are of type TW_DOT_BYTE_A.
#if defined(__aarch64__) && TW_REGISTERS == 32
#define TW_DOT_BYTE_A TW_I8
TW_INLINE vu32 tw_dot_four_bytes(vu32 sums, vu32 a, vu32 b) {
    __asm__(".arch armv8.2-a+dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
}
#else
#define TW_DOT_BYTE_A TW_U8
TW_INLINE vu32 tw_dot_four_bytes(vu32 sums, vu32 a, vu32 b) {
#if TW_LANES == 16
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    for (int shift = 0; shift < 32; shift += 8) {
        sums += (a >> shift & 255) * (vu32)((vi32)(b << (24 - shift)) >> 24);
    }
#endif
    return sums;
}
#endif

typedef struct {
    bool bf16, bytes;
} tw_dots;

// Those that this processor has instructions for.
static inline tw_dots tw_find_dots(void) {
#if TW_LANES == 16
    return (tw_dots){__builtin_cpu_supports("avx512bf16"), __builtin_cpu_supports("avx512vnni")};
#elif defined(__aarch64__) && TW_REGISTERS == 32
    return (tw_dots){.bytes = getauxval(AT_HWCAP) & HWCAP_ASIMDDP};
#else
    return (tw_dots){0};
#endif
}

#endif
