// The instruction set that support routines are being compiled for. Each has a header in this
// folder, which includes the prelude of its generated code and defines:
//
//   TW_IS_SUPPORTED        whether this processor runs it
//   TW_NR_VECTORS, TW_MR   the micro-kernel's accumulators: 2 or 4 vectors in each of so many rows
//   TW_B_BLOCK_BYTES       the packed B that stays in the level-2 cache, which sets KC and NC
//   TW_B_STEPS_AHEAD       how far along K the micro-kernel prefetches B
//   TW_UNROLLS_K           whether the micro-kernel's loop along K gains from unrolling
//
// It may also define the instructions that gemm/sums.h gives plain forms of. TW_HAS_BF16_DOT and
// TW_HAS_BYTE_DOT ask the processor for those two, and have micro-kernels built for them.
#ifndef TW_CPU_TARGETS_TARGET_H
#define TW_CPU_TARGETS_TARGET_H

#include TW_TARGET_HEADER

#ifndef TW_FOR_ANY_PROCESSOR
#define TW_FOR_ANY_PROCESSOR
#endif

#endif
