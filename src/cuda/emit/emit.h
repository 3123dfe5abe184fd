// Prints a plan as CUDA C++.
#ifndef TW_CUDA_EMIT_EMIT_H
#define TW_CUDA_EMIT_EMIT_H

#include "cuda/plan/plan.h"

// The prelude, and a kernel for each of the plan's.
//
// A kernel takes one struct of 8-byte words: a tw_launch; each captured scalar's bits, or array's
// address, extents and strides; and likewise each of its buffers, whose address counts from the
// start of the block's workspace.
const char *tw_emit_cuda(const tw_plan *plan);

const char *tw_kernel_name(const tw_plan *plan, int kernel);

#endif
