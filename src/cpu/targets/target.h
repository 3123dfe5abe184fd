// The instruction set that support routines are being compiled for. Each has a header in this
// folder, which includes the prelude of its generated code and defines:
//
//   TW_IS_SUPPORTED        whether this processor runs it
//   TW_NR_VECTORS, TW_MR   the micro-kernel's accumulators: 2 or 4 vectors in each of so many rows
//   TW_B_BLOCK_BYTES       the packed B that stays in the level-2 cache, which sets KC and NC
//   TW_B_STEPS_AHEAD       how far along K the micro-kernel prefetches B
//   TW_UNROLLS_K           whether the micro-kernel's loop along K gains from unrolling
//
// It may also define the instructions that gemm/sums.h gives plain forms of. Each of these asks the
// processor for some, cheaply, and has micro-kernels built for them:
//
//   TW_HAS_BF16_DOT   TW_SUM_TWO_BF16, which flushes subnormals unless TW_BF16_DOT_FLUSHES is 0
//   TW_HAS_BYTE_DOT   TW_SUM_FOUR_BYTES
//   TW_HAS_BYTE_MMA   TW_MMA_OF_I8, TW_MMA_OF_U8 and TW_SUM_FOUR_U8, in vectors of four lanes
#ifndef TW_CPU_TARGETS_TARGET_H
#define TW_CPU_TARGETS_TARGET_H

#include TW_TARGET_HEADER

#ifndef TW_FOR_ANY_PROCESSOR
#define TW_FOR_ANY_PROCESSOR
#endif

#ifndef TW_BF16_DOT_FLUSHES
#define TW_BF16_DOT_FLUSHES 1
#endif

#ifdef TW_HAS_BYTE_MMA
#define TW_BUILDS_BYTE_MMA 1
#else
#define TW_BUILDS_BYTE_MMA 0
#endif

#endif
