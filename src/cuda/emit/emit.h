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

// Fills part of a list's table from its own arguments. Unlike a copy from the host's memory, that
// never waits, and a CUDA graph can capture it.
#define TW_TABLE_WRITER "tw_write_table"
enum { TW_TABLE_WRITER_THREADS = 512, TW_TABLE_PART_WORDS = TW_MAX_ARGUMENT_BYTES / 8 - 2 };

typedef struct {
    uint64_t to;
    int64_t count, words[TW_TABLE_PART_WORDS];
} tw_table_part;

// The source with that kernel added.
const char *tw_with_table_writer(tw_context *context, const char *source);

const char *tw_kernel_name(const tw_plan *plan, int kernel);

#endif
