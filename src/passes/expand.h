// What the files of the expand pass share.
#ifndef TW_PASSES_EXPAND_H
#define TW_PASSES_EXPAND_H

#include "passes/build.h"
#include "passes/passes.h"

// The pass's state.
typedef struct {
    const tw_machine_model *model;
    const bool *written; // by parameter
    tw_value **copies;   // by the id of an old tile: the scratch memory that holds it
} tw_expander;

static inline bool tw_expands_for_cpu(const tw_rewriter *r) {
    return !((const tw_expander *)r->state)->model->gpu_capability;
}

// Each replaces one op.
tw_rule tw_expand_extract, tw_expand_insert, tw_expand_concat;
tw_rule tw_expand_scan, tw_expand_scan_with, tw_expand_reduce_with;
// Replaces a store of a concatenation by stores of its parts, or gives false.
bool tw_store_parts(tw_rewriter *r, const tw_op *store);

// New scratch memory that holds the tile.
tw_value *tw_spill(tw_rewriter *r, tw_value *tile);
// The tile at `start` on one axis of an array, and at 0 on the others.
tw_value *tw_load_along(tw_rewriter *r, tw_value *array, int axis, tw_value *start, tw_type tile);

#endif
