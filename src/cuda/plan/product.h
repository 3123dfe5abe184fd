// How a block computes an mma.
//
// Each thread makes its part of the result in passes. A pass keeps its sums in registers and walks
// the depth in steps; a step takes one fragment of each factor and multiplies them.
#ifndef TW_CUDA_PLAN_PRODUCT_H
#define TW_CUDA_PLAN_PRODUCT_H

#include "cuda/plan/layout.h"

// Each map gives a part of the index of one of the factor's elements.
typedef struct {
    tw_linear threads, fragment, passes, steps;
} tw_factor_layout;

typedef struct {
    bool on_tensor_cores;
    tw_linear layout, sums, passes; // these give parts of the index of the result's elements
    int row_bits, column_bits;      // of the instructions in a step
    tw_factor_layout factors[2];
} tw_product_layout;

// In a chain of products each warp keeps whole rows if it can, so that one product's result is in
// the right registers to be the next one's left factor.
tw_product_layout tw_lay_out_product(const tw_op *mma, int capability, int thread_bits,
                                     bool is_chained);

#endif
