// From a function to the plan of its kernels.
#ifndef TW_CUDA_LOWER_H
#define TW_CUDA_LOWER_H

#include "cuda/plan/plan.h"
#include "passes/passes.h"

// The observer may be NULL.
const tw_plan *tw_lower_for_gpu(const tw_function *function, const tw_gpu_target *target,
                                const tw_observer *observer);

#endif
