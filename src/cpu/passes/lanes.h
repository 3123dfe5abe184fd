// Computes tile expressions one vector at a time, inside a nest of loops over a tile's elements.
#ifndef TW_CPU_PASSES_LANES_H
#define TW_CPU_PASSES_LANES_H

#include "cpu/passes/interior.h"

// A set of the nest's axes, a bit each. A tile's axes longer than 1 lie along such a set, in order.
typedef unsigned tw_axes;

// What a tile holds across the lanes of the current vector.
typedef struct {
    tw_value *value; // a vector, or a scalar if all lanes are equal
    tw_value *first; // if lane i is known to be first + i, wrapping; or NULL
} tw_lanes;

typedef struct {
    tw_rewriter *r;
    int width;            // lanes in a vector
    tw_window **windows;  // by the id of an old load or store
    const int *streaming; // see tw_plan_streaming

    // The last axis runs across the lanes.
    int rank;
    tw_value *index[TW_MAX_RANK];
    int depth[TW_MAX_RANK + 1];  // of the block in which the first so many indices are known
    tw_value *mask;              // the lanes that are inside the tile; NULL for all
    tw_op_list stores;           // made for this vector so far
    const tw_interior *interior; // what may be taken for granted, or NULL

    tw_table memos;
    int nest_number, vector_number;
} tw_nest;

static inline tw_axes tw_all_axes(const tw_nest *nest) {
    return (1U << nest->rank) - 1;
}

// Each forgets what was computed for the one before. `count` lanes are inside the tile.
void tw_start_nest(tw_nest *nest, int rank);
void tw_start_vector(tw_nest *nest, tw_value *index, int count);

tw_lanes tw_lanes_of(tw_nest *nest, const tw_value *old, tw_axes axes);
// The result of an old op on tiles, even if that is a scalar.
tw_lanes tw_compute_lanes(tw_nest *nest, const tw_op *op, tw_axes axes);
tw_value *tw_as_vector(tw_nest *nest, tw_value *value);

// Access to a window that holds a tile of the given type.
tw_value *tw_read_lanes(tw_nest *nest, tw_value *window, const tw_type *tile, tw_axes axes);
void tw_write_lanes(tw_nest *nest, tw_value *window, const tw_type *tile, tw_axes axes,
                    tw_value *value);
// These do an old write for the current vector.
void tw_store_lanes(tw_nest *nest, const tw_op *store, tw_value *value);
void tw_scatter_lanes(tw_nest *nest, const tw_op *scatter);
void tw_add_lanes(tw_nest *nest, const tw_op *atomic);

#endif
