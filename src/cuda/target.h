// What code for a GPU is specialised on, beyond the promises of the function's parameters.
#ifndef TW_CUDA_TARGET_H
#define TW_CUDA_TARGET_H

#include "cpu/abi.h"
#include "ir/ir.h"

enum {
    TW_OLDEST_CAPABILITY = 75,
    TW_AMPERE = 80, // the first with cp.async, and with bfloat16 and tfloat32 on tensor cores
    TW_MAX_ARGUMENT_BYTES = 4096,
    TW_VECTOR_ZEROS = 4,
    TW_VECTOR_BYTES = 1 << TW_VECTOR_ZEROS,
};

// An array's alignment is the trailing zero bits of its address and of every stride but the unit
// one, up to TW_VECTOR_ZEROS, plus this if whole vectors fill the unit axis.
enum { TW_WHOLE_VECTORS = 8 };

typedef struct {
    int capability;            // 80 for compute capability 8.0
    const uint8_t *alignments; // by parameter
} tw_gpu_target;

void tw_find_alignments(const tw_function *function, const tw_argument *arguments,
                        uint8_t *alignments);
bool tw_has_alignments(const tw_function *function, const tw_argument *arguments,
                       const uint8_t *alignments);

// The bytes of shared memory that one block may ask for.
int tw_shared_limit(int capability);

static inline int tw_log2(int64_t power_of_two) {
    return __builtin_ctzll((uint64_t)power_of_two);
}

static inline int tw_alignment_zeros(uint64_t bits) {
    return __builtin_ctzll(bits | TW_VECTOR_BYTES);
}

#endif
