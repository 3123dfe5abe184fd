// The passes for a CPU. Each file says what its pass needs and leaves.
#ifndef TW_CPU_PASSES_PASSES_H
#define TW_CPU_PASSES_PASSES_H

#include "passes/passes.h"

tw_pass tw_load_factors, tw_fold_contractions, tw_order_grid, tw_bufferize, tw_count_work,
    tw_vectorize, tw_estimate_work, tw_plan_scratch;

#endif
