// Atomic sums of a vector. A locked instruction takes as long for sixteen bytes as for four, so
// floats that are adjacent in memory, as in the tiles of a split product, are added four at a time.
#include "cpu/support/support.h"

__extension__ typedef unsigned __int128 quad_bits;
typedef f32 quad __attribute__((vector_size(16)));

// Through registers: two narrow stores would stall a wide load.
TW_INLINE quad_bits bits_of(quad x) {
    typedef u64 pair __attribute__((vector_size(16)));
    return (quad_bits)((pair)x)[1] << 64 | ((pair)x)[0];
}

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the write
TW_INLINE bool swap_if_equal(quad_bits *at, quad_bits expected, quad_bits desired) {
#if defined(__x86_64__) // where the builtin may need a library
    u64 low = (u64)expected;
    u64 high = (u64)(expected >> 64);
    bool is_equal = false;
    __asm__ volatile("lock cmpxchg16b %1"
                     : "=@ccz"(is_equal), "+m"(*at), "+a"(low), "+d"(high)
                     : "b"((u64)desired), "c"((u64)(desired >> 64)));
    return is_equal;
#else
    return __sync_bool_compare_and_swap(at, expected, desired);
#endif
}

// All are read first, since nothing after a locked instruction starts until it ends. A guess that
// was torn by another thread only costs a second try.
static void add_vector(quad_bits *at, const quad *x) {
    enum { QUADS = TW_LANES / 4, BYTES_AHEAD = 128 };
    tw_prefetch_near((uintptr_t)at + BYTES_AHEAD);
    quad_bits guesses[QUADS];
    quad_bits sums[QUADS];
    TW_UNROLL
    for (int i = 0; i < QUADS; i++) {
        quad guess = *(volatile quad *)&at[i];
        guesses[i] = bits_of(guess);
        sums[i] = bits_of(guess + x[i]);
    }
    TW_UNROLL
    for (int i = 0; i < QUADS; i++) {
        while (!swap_if_equal(&at[i], guesses[i], sums[i])) {
            quad guess = *(volatile quad *)&at[i];
            guesses[i] = bits_of(guess);
            sums[i] = bits_of(guess + x[i]);
        }
    }
}

static bool are_adjacent(const int64_t *offsets) {
    enum { HALF = TW_LANES / 2 };
    hi64 steps;
    TW_UNROLL
    for (int i = 0; i < HALF; i++) {
        steps[i] = 4L * i;
    }
    hi64 low = TW_UNALIGNED(hi64, offsets) - steps;
    hi64 high = TW_UNALIGNED(hi64, offsets + HALF) - steps - 4L * HALF;
    return tw_all((vi32)((low ^ offsets[0]) | (high ^ offsets[0])) == 0);
}

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the write
static void add_float(u32 *at, f32 x) {
    u32 seen = __atomic_load_n(at, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(at, &seen,
                                        TW_BITCAST(u32, f32, TW_BITCAST(f32, u32, seen) + x), true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

void tw_add_atomically(char *data, const int64_t *offsets, const void *values, unsigned lanes,
                       int dtype) {
    if (dtype == TW_F32 && lanes == (1U << TW_LANES) - 1 && are_adjacent(offsets) &&
        (uintptr_t)(data + *offsets) % sizeof(quad) == 0) {
        add_vector((quad_bits *)(data + *offsets), values);
        return;
    }
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        u32 *at = (u32 *)(data + offsets[lane]);
        if (dtype == TW_F32) {
            add_float(at, ((const f32 *)values)[lane]);
        } else {
            __atomic_fetch_add(at, ((const u32 *)values)[lane], __ATOMIC_RELAXED);
        }
    }
}
