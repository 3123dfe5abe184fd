// Loops that do nothing but reach the processor's limits, so that those can be measured.
#include "cpu/support/support.h"

double tw_spin_arithmetic(int64_t rounds) {
    enum { CHAINS = 12 }; // enough to hide the latency of two or three FMA units
    volatile f32 unknown = 0.5F;
    vf32 factor = tw_splat_vf32(unknown);
    vf32 sums[CHAINS];
    for (int i = 0; i < CHAINS; i++) {
        sums[i] = tw_splat_vf32(unknown);
    }
    for (int64_t round = 0; round < rounds; round++) {
        TW_UNROLL
        for (int i = 0; i < CHAINS; i++) {
            sums[i] = tw_mad_vf32(factor, factor, sums[i]);
        }
    }
    for (int i = 0; i < CHAINS; i++) {
        unknown = sums[i][0];
    }
    return (double)(rounds * CHAINS * TW_LANES * 2);
}

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes
double tw_sweep_memory(char *data, int64_t bytes) {
    enum { STREAMS = 4 }; // one alone leaves a core's prefetchers idle
    int64_t part = bytes / STREAMS;
    for (int64_t at = 0; at + TW_VECTOR_BYTES <= part; at += TW_VECTOR_BYTES) {
        for (int i = 0; i < STREAMS; i++) {
            TW_UNALIGNED(vu32, data + i * part + at) += 1;
        }
    }
    return 2.0 * (double)bytes;
}
