// The operands of a matrix product, traced back to memory that a gemm can read in place.
#ifndef TW_CPU_PASSES_FACTOR_H
#define TW_CPU_PASSES_FACTOR_H

#include "passes/rewriter.h"

typedef struct {
    tw_value *array;
    tw_value *origin[TW_MAX_RANK];
    int axes[2];      // the array's axes that are the factor's rows and columns
    tw_dtype rounded; // a narrower type that the elements pass through, or TW_NO_DTYPE
} tw_factor_source;

// Sees through a reshape that only adds or drops axes of extent 1.
const tw_value *tw_without_reshape(const tw_value *value);

// Whether a tile of rank 2 is a zero-padded load, seen through casts, transposes and reshapes.
bool tw_trace_factor(const tw_value *tile, tw_factor_source *source);

// c = (accumulate ? c : 0) + a b, over `depth` columns of a. The sources hold new values.
// `written` is from tw_written_parameters.
void tw_emit_gemm(tw_rewriter *r, tw_value *c, const tw_op *product,
                  const tw_factor_source factors[2], tw_value *depth, bool accumulate,
                  const bool *written);

#endif
