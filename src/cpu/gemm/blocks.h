// What blocks.c, which multiplies block by block, shares with blocks_of_b.c.
#ifndef TW_CPU_GEMM_BLOCKS_H
#define TW_CPU_GEMM_BLOCKS_H

#include "cpu/gemm/product.h"

#define tw_prepare_b TW_SUFFIXED(tw_prepare_b, TW_ISA)

typedef struct {
    tw_panels *panels;
    const tw_product *whole;
    tw_lane lane;
    uint32_t flip; // of A
    bool streams;
    bool is_shared;       // a streamed block serves several strips
    int64_t width, depth; // of a block, in elements
    int64_t column, k;    // where the present one starts
} tw_blocking;

// Rows of B in panels TW_PANEL_BYTES wide.
typedef struct {
    const char *data;
    int64_t lanes, row_stride, panel_stride;
    const char *next; // likely the block after it
    int64_t next_bytes;
    int least_exponent; // if the lane tw_flushes
} tw_block_of_b;

// The B of `part`, which is the present block: where it lies, from the cache, or newly packed.
tw_block_of_b tw_prepare_b(const tw_blocking *p, const tw_product *part);

#endif
