// Fetches the tiles of a loop's next trip into the cache, a line for each vector of this trip's
// costliest nest. Without it a kernel such as softmax takes turns to wait for memory and to
// compute.
#ifndef TW_CPU_PASSES_AHEAD_H
#define TW_CPU_PASSES_AHEAD_H

#include "cpu/passes/group.h"
#include "cpu/passes/lanes.h"

enum { TW_MAX_STREAMS = 6, TW_BYTES_AHEAD = 2048 };

// Rows of adjacent elements, from a byte offset on.
typedef struct {
    tw_value *array, *offset, *row_stride;
    int64_t row_length, element_bytes;
    const tw_op *access;
} tw_stream;

typedef struct {
    tw_stream items[TW_MAX_STREAMS];
    int count;
} tw_streams;

// What the group's nest should fetch. `hosts` remembers, by the id of a block's yield.
tw_streams tw_plan_streams(tw_rewriter *r, const tw_group *group, const tw_op **hosts);

// For the current vector of a nest with these extents.
void tw_fetch_streams(tw_nest *nest, const int64_t *extents, const tw_streams *streams);

// Tells the new gemm where its result will be stored, if that is known.
void tw_clone_gemm(tw_rewriter *r, const tw_op *gemm);

#endif
