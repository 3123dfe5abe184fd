// On a GPU a list is a table in the device's memory, with a row of i64 for each item.
#ifndef TW_CUDA_PASSES_TABULATE_LISTS_H
#define TW_CUDA_PASSES_TABULATE_LISTS_H

#include "cuda/target.h"

// A row has the item's address less the table's, its extents, its strides, and a spare word that
// keeps the next row aligned.
static inline int tw_table_columns(int rank) {
    return 2 + 2 * rank;
}

// Comes before tw_lower_for_gpu, and replaces the target's alignments with the new function's.
const tw_function *tw_tabulate_lists(const tw_function *function, tw_gpu_target *target);

#endif
