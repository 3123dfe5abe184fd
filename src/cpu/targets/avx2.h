// AVX2 with FMA and F16C, and with AVX-VNNI where the processor has that. See target.h.
#include <cpuid.h>
#include <stdatomic.h>

#include "cpu/prelude/avx2.h"
#include "cpu/targets/x86.h"

#define TW_IS_SUPPORTED TW_SUPPORTS_AVX2

enum {
    TW_NR_VECTORS = 2,
    TW_MR = 6,
    TW_B_BLOCK_BYTES = 128 << 10,
    TW_B_STEPS_AHEAD = 8,
    TW_UNROLLS_K = 1
};

// clang 14 cannot ask for it by name. The answer is kept, since a hypervisor traps cpuid.
TW_FOR_ANY_PROCESSOR static inline int tw_has_avx_vnni(void) {
    enum { LEAF = 7, SUBLEAF = 1, BIT_OF_EAX = 4 };
    static atomic_int kept = -1;
    int answer = atomic_load_explicit(&kept, memory_order_relaxed);
    if (answer < 0) {
        unsigned r[4] = {0}; // as a subleaf that the processor lacks also leaves them
        __get_cpuid_count(LEAF, SUBLEAF, &r[0], &r[1], &r[2], &r[3]);
        answer = (int)(r[0] >> BIT_OF_EAX & 1);
        atomic_store_explicit(&kept, answer, memory_order_relaxed);
    }
    return answer;
}

#define TW_HAS_BYTE_DOT tw_has_avx_vnni()
// Without the prefix, the assembler would choose AVX-512's encoding.
#define TW_SUM_FOUR_BYTES(sums, a, b) \
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b))
