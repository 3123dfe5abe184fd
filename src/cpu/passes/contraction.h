// Finds the sums of matrix products that a loop makes, and where their operands lie.
#ifndef TW_CPU_PASSES_CONTRACTION_H
#define TW_CPU_PASSES_CONTRACTION_H

#include "analysis/index.h"
#include "cpu/passes/operand.h"

// An mma that each iteration adds to a carried tile.
typedef struct {
    const tw_op *product;
    int result; // of the loop
    // An operand has an array if its tiles lie end to end along K there, provided that `holds`.
    tw_gemm_operand operands[2];
    tw_value *holds[2];
} tw_contraction;

typedef struct {
    tw_contraction *items; // those of one result are together
    int count, capacity;
    bool has_other_results;
} tw_contractions;

// `is_carried` is room for a flag for each value of the old function.
tw_contractions tw_find_contractions(tw_rewriter *r, const tw_indices *indices, const tw_op *loop,
                                     bool *is_carried);

// Whether the loop is an innermost one with a product or a reduction.
bool tw_may_contract(const tw_op *loop);
// Whether parts of the loop's body may run without the rest: it has no effect, and no loop inside.
// Sets the flag of each value that depends on what the loop carries.
bool tw_can_run_apart(const tw_op *loop, bool *is_carried);

// Whether the scalar is a multiple of the loop's index, plus what does not change in the loop.
bool tw_find_slope(const tw_indices *indices, const tw_op *loop, const tw_value *scalar,
                   int64_t *slope);

// Of an operand's traced tile, or of its array.
static inline int tw_depth_axis(const tw_gemm_operand *operand, int side) {
    return operand->form.axes[side ? TW_ROW_AXIS : TW_COLUMN_AXIS];
}

// What one iteration adds to K.
static inline int64_t tw_tile_depth(const tw_op *product) {
    const tw_type *a = &tw_operand(product, 0)->type;
    return a->shape[a->rank - 1];
}

#endif
