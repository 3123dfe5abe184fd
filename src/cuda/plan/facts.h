// Finds how each access lies in memory, from what is known of the integers behind its addresses.
#ifndef TW_CUDA_PLAN_FACTS_H
#define TW_CUDA_PLAN_FACTS_H

#include "cuda/plan/layout.h"

// By op id, for each load, store, read, write and atomic.
tw_access_facts *tw_find_access_facts(const tw_function *function, const tw_gpu_target *target);

#endif
