// The runtime's part in writes that go past the caches. See cpu/passes/bypass_caches.c.
#ifndef TW_RUNTIME_STREAMING_H
#define TW_RUNTIME_STREAMING_H

#include <stdint.h>

#include "base/context.h"

// The size of the caches that so many threads have, roughly: a virtual machine misreports it. The
// gain has been measured only on AMD's processors, so no others stream.
static inline uint64_t tw_least_streamed_bytes(int threads) {
#if defined(__x86_64__)
    if (__builtin_cpu_is("amd")) {
        return (uint64_t)tw_max(32, 4L * threads) << 20;
    }
#endif
    (void)threads;
    return UINT64_MAX;
}

// Such writes are not ordered with others, until this.
static inline void tw_finish_streaming(void) {
#if defined(__x86_64__)
    __asm__ volatile("sfence" ::: "memory");
#endif
}

#endif
