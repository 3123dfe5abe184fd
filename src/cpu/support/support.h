// The routines that kernels share. This folder is compiled once for each instruction set, with
// TW_ISA set to its name and TW_TARGET_HEADER to its descriptor.
#ifndef TW_CPU_SUPPORT_H
#define TW_CPU_SUPPORT_H

#include "cpu/targets/target.h"

#include "cpu/prelude/ops.h"

#include "cpu/abi.h"
#include "cpu/prelude/convert.h"
#include "cpu/prelude/memory.h"
#include "cpu/prelude/sums.h"
#include "ir/types.h"

#define TW_JOIN(name, isa) name##_##isa
#define TW_SUFFIXED(name, isa) TW_JOIN(name, isa)
#define tw_copy TW_SUFFIXED(tw_copy, TW_ISA)
#define tw_gemm TW_SUFFIXED(tw_gemm, TW_ISA)
#define tw_add_atomically TW_SUFFIXED(tw_add_atomically, TW_ISA)
#define tw_add_later TW_SUFFIXED(tw_add_later, TW_ISA)
#define tw_settle_sums TW_SUFFIXED(tw_settle_sums, TW_ISA)
#define tw_maths TW_SUFFIXED(tw_maths, TW_ISA)
#define tw_spin_arithmetic TW_SUFFIXED(tw_spin_arithmetic, TW_ISA)
#define tw_sweep_memory TW_SUFFIXED(tw_sweep_memory, TW_ISA)

// Given a count, clang would unroll a loop by it before inlining has made the bounds constant.
#if defined(__clang__)
#define TW_UNROLL _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed" // in debug builds they never are
#else
#define TW_UNROLL _Pragma("GCC unroll 16")
#endif

enum { TW_VECTOR_BYTES = 4 * TW_LANES, TW_CACHE_LINE = 64 };

// Into the level-1 cache, and into the level-2 cache. The address may be anything.
TW_INLINE void tw_prefetch_near(uintptr_t address) {
    __builtin_prefetch((const char *)address); // NOLINT(performance-no-int-to-ptr)
}

TW_INLINE void tw_prefetch_far(uintptr_t address) {
    __builtin_prefetch((const char *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

// See tw_support.
void tw_copy(char *to, const char *from, const tw_copy_axis *axes, int rank, int element_bytes,
             const void *padding);
int tw_gemm(tw_worker *worker, const tw_product *product);
void tw_add_atomically(const tw_atomic_sum *sum);
void tw_add_later(tw_worker *worker, int window, const tw_atomic_sum *sum);
void tw_settle_sums(tw_worker *worker);
extern const struct tw_vector_maths tw_maths;

// See tw_isa.
double tw_spin_arithmetic(int64_t rounds);
double tw_sweep_memory(char *data, int64_t bytes);

// The indices i in [0, count) for which 0 <= origin + i < extent. Any origin is safe.
typedef struct {
    int64_t begin, end;
} tw_range;

static inline tw_range tw_clip(int64_t origin, int64_t count, int64_t extent) {
    if (count <= 0 || extent <= 0 || origin >= extent || origin <= -count) {
        return (tw_range){0, 0};
    }
    int64_t begin = tw_max(-origin, 0);
    return (tw_range){begin, begin + tw_min(count - begin, extent - (origin + begin))};
}

#endif
