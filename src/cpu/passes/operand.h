// The operands of a matrix product, traced back to memory that a gemm can read in place.
#ifndef TW_CPU_PASSES_OPERAND_H
#define TW_CPU_PASSES_OPERAND_H

#include "passes/rewriter.h"

enum { TW_BATCH_AXIS, TW_ROW_AXIS, TW_COLUMN_AXIS, TW_GEMM_AXES };

// A tile before the casts, transposes and reshapes that a gemm does for nothing.
typedef struct {
    const tw_value *tile;
    int axes[TW_GEMM_AXES]; // its own; the batch's is -1 if there is just one matrix
    tw_dtype rounded;       // a narrower type that the elements pass through, or TW_NO_DTYPE
} tw_traced_operand;

tw_traced_operand tw_trace_operand(const tw_value *operand);
// The load that makes the tile, if a gemm can read its array in its place; or NULL.
const tw_op *tw_readable_load(const tw_value *tile);

// Sees through a reshape that only adds or drops axes of extent 1.
const tw_value *tw_without_reshape(const tw_value *value);

// Whether anything in the block reads a matrix of integers or of tiny floats.
bool tw_reads_quantised(const tw_block *block);

// Where a gemm finds an operand. These are new values, and the axes are the array's.
typedef struct {
    tw_traced_operand form;
    tw_value *array;
    tw_value *origin[TW_MAX_RANK];
} tw_gemm_operand;

// A whole array.
tw_gemm_operand tw_operand_in(tw_rewriter *r, tw_value *array, tw_traced_operand form);

// c = (accumulate ? c : 0) + a b, over `depth` columns of a, for each matrix of the alloc c.
// `written` is from tw_written_parameters.
void tw_emit_gemm(tw_rewriter *r, tw_value *c, const tw_op *product,
                  const tw_gemm_operand operands[2], tw_value *depth, bool accumulate,
                  const bool *written);

#endif
