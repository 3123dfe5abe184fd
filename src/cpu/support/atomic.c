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

#define ADD_FLOAT(type, bits, at, x)                                                             \
    for (bits seen = __atomic_load_n((bits *)(at), __ATOMIC_RELAXED);                            \
         !__atomic_compare_exchange_n(                                                           \
             (bits *)(at), &seen,                                                                \
             TW_BITCAST(bits, type, TW_BITCAST(type, bits, seen) + TW_UNALIGNED(type, x)), true, \
             __ATOMIC_RELAXED, __ATOMIC_RELAXED);) {                                             \
    }

void tw_add_atomically(const tw_atomic_sum *sum) {
    if (sum->dtype == TW_F32 && sum->lanes == (1U << TW_LANES) - 1 && !sum->offsets &&
        (uintptr_t)sum->data % sizeof(quad) == 0) {
        add_vector((quad_bits *)sum->data, (const quad *)sum->values);
        return;
    }
    int64_t bytes = tw_bytes((tw_dtype)sum->dtype);
    // A locked instruction would wait for each miss by itself.
    for (int lane = 0; sum->offsets && lane < TW_LANES; lane++) {
        tw_prefetch_near((uintptr_t)sum->data + (uintptr_t)sum->offsets[lane]);
    }
    for (unsigned lanes = sum->lanes; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        char *at = sum->data + (sum->offsets ? sum->offsets[lane] : lane * bytes);
        const char *x = sum->values + lane * bytes;
        if (sum->dtype == TW_F32) {
            ADD_FLOAT(f32, u32, at, x)
        } else if (sum->dtype == TW_F64) {
            ADD_FLOAT(f64, u64, at, x)
        } else if (bytes == 4) {
            __atomic_fetch_add((u32 *)at, TW_UNALIGNED(u32, x), __ATOMIC_RELAXED);
        } else {
            __atomic_fetch_add((u64 *)at, TW_UNALIGNED(u64, x), __ATOMIC_RELAXED);
        }
    }
}
