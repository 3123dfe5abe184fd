// Every instruction that is written as PTX.
#ifndef TW_CUDA_PRELUDE_PTX_H
#define TW_CUDA_PRELUDE_PTX_H

#include "types.h"

TW_DEVICE u32 tw_shared_address(const char *pointer) {
    return (u32)__cvta_generic_to_shared(pointer);
}

// One thread's atomic stands for its whole block, so the others' accesses must pass a barrier on
// their way to the fence of a release, and from the fence of an acquire.
TW_DEVICE void tw_fence() {
    asm volatile("fence.acq_rel.gpu;" : : : "memory");
    __syncthreads();
    asm volatile("fence.acq_rel.gpu;" : : : "memory");
}

TW_DEVICE u32 tw_exchange_word(u32 x, int lanes) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(x) : "r"(lanes));
    return x;
}

// These skip a NaN and put -0 below +0, which C's functions do not promise.
#define TW_EXTREMUM(name, type, letter)                                  \
    TW_DEVICE type tw_##name(type a, type b) {                           \
        asm(#name "." #type " %0, %0, %1;" : "+" letter(a) : letter(b)); \
        return a;                                                        \
    }
TW_EXTREMUM(min, f32, "f")
TW_EXTREMUM(max, f32, "f")
TW_EXTREMUM(min, f64, "d")
TW_EXTREMUM(max, f64, "d")

TW_DEVICE f32 tw_exp2_flush(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

TW_DEVICE f32 tw_widen_f16(f16 x) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
    return wide;
}

TW_DEVICE f16 tw_narrow_f16(f32 x) {
    f16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
    return narrow;
}

// To nearest even. A NaN stays one.
TW_DEVICE u32 tw_round_mantissa(f32 x, int dropped) {
    u32 bits = tw_bitcast<u32>(x);
    u32 rounded = bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1);
    return (x != x ? bits | 0x400000 : rounded) >> dropped;
}

TW_DEVICE bf16 tw_narrow_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800
    bf16 narrow;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
    return narrow;
#else
    return (bf16)tw_round_mantissa(x, 16);
#endif
}

#define TW_LOAD_MATRICES(name, qualifier)                                                        \
    template <int Count> TW_DEVICE void name(u32(&w)[Count], const char *row) {                  \
        u32 address = tw_shared_address(row);                                                    \
        if constexpr (Count == 1) {                                                              \
            asm volatile("ldmatrix.sync.aligned.m8n8.x1" qualifier ".shared.b16 {%0}, [%1];"     \
                         : "=r"(w[0])                                                            \
                         : "r"(address)                                                          \
                         : "memory");                                                            \
        } else if constexpr (Count == 2) {                                                       \
            asm volatile("ldmatrix.sync.aligned.m8n8.x2" qualifier ".shared.b16 {%0, %1}, [%2];" \
                         : "=r"(w[0]), "=r"(w[1])                                                \
                         : "r"(address)                                                          \
                         : "memory");                                                            \
        } else {                                                                                 \
            asm volatile("ldmatrix.sync.aligned.m8n8.x4" qualifier                               \
                         ".shared.b16 {%0, %1, %2, %3}, [%4];"                                   \
                         : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])                        \
                         : "r"(address)                                                          \
                         : "memory");                                                            \
        }                                                                                        \
    }
TW_LOAD_MATRICES(tw_load_matrices, "")
TW_LOAD_MATRICES(tw_load_transposed_matrices, ".trans")

// Each adds to 16 x 8 sums the product of 8 words of depth.
#if __CUDA_ARCH__ >= 800

#define TW_MMA(name, instruction, sum, letter)                                                \
    struct name {                                                                             \
        static TW_DEVICE void add(sum *c, const u32 *a, const u32 *b) {                       \
            asm volatile("mma.sync.aligned." instruction                                      \
                         " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
                         : letter(c[0]), letter(c[1]), letter(c[2]), letter(c[3])             \
                         : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
        }                                                                                     \
    };
#define TW_INTEGER_MMA(name, types) TW_MMA(name, "m16n8k32.row.col.s32." types ".s32", i32, "+r")
TW_MMA(tw_mma_f16_f16, "m16n8k16.row.col.f32.f16.f16.f32", f32, "+f")
TW_MMA(tw_mma_bf16_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", f32, "+f")
TW_MMA(tw_mma_tf32_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32", f32, "+f")

// Copies so many bytes, and fills the rest of 16 with zeros. With a branch in place of the
// predicate, ptxas could not mix the work on its address with a product's instructions.
TW_DEVICE void tw_start_copy_if(bool condition, char *to, const char *from, int bytes) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; "
                 "@p cp.async.cg.shared.global [%0], [%1], 16, %2; }"
                 :
                 : "r"(tw_shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(bytes),
                   "r"((int)condition)
                 : "memory");
}

TW_DEVICE void tw_commit_copies() {
    asm volatile("cp.async.commit_group;" : : : "memory");
}

template <int GroupsLeft> TW_DEVICE void tw_wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" : : "n"(GroupsLeft) : "memory");
}

#else

// Turing's instructions take half the depth, and for integers half the rows too.
struct tw_mma_f16_f16 {
    static TW_DEVICE void add(f32 *c, const u32 *a, const u32 *b) {
        TW_UNROLLED(k, 2) {
            asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
                         " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                         : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                         : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
        }
    }
};

#define TW_INTEGER_MMA(name, types)                                               \
    struct name {                                                                 \
        static TW_DEVICE void add(i32 *c, const u32 *a, const u32 *b) {           \
            TW_UNROLLED(i, 4) {                                                   \
                asm volatile("mma.sync.aligned.m8n8k16.row.col.s32." types ".s32" \
                             " {%0, %1}, {%2}, {%3}, {%0, %1};"                   \
                             : "+r"(c[i % 2 * 2]), "+r"(c[i % 2 * 2 + 1])         \
                             : "r"(a[i]), "r"(b[i / 2]));                         \
            }                                                                     \
        }                                                                         \
    };

#endif

TW_INTEGER_MMA(tw_mma_i8_i8, "s8.s8")
TW_INTEGER_MMA(tw_mma_i8_u8, "s8.u8")
TW_INTEGER_MMA(tw_mma_u8_i8, "u8.s8")
TW_INTEGER_MMA(tw_mma_u8_u8, "u8.u8")

#endif
