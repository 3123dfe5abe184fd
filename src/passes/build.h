// Short ways for a pass to make common ops.
#ifndef TW_PASSES_BUILD_H
#define TW_PASSES_BUILD_H

#include "passes/rewriter.h"

tw_value *tw_const(tw_rewriter *r, tw_type type, uint64_t bits);
tw_value *tw_number(tw_rewriter *r, tw_type type, int64_t number);
tw_value *tw_index(tw_rewriter *r, int64_t number);
tw_value *tw_truth(tw_rewriter *r, bool truth);

tw_value *tw_unary(tw_rewriter *r, tw_opcode opcode, tw_value *x);
tw_value *tw_binary(tw_rewriter *r, tw_opcode opcode, tw_value *a, tw_value *b);
// The second operand is a constant of the first's type.
tw_value *tw_binary_with(tw_rewriter *r, tw_opcode opcode, tw_value *a, int64_t b);
tw_value *tw_select(tw_rewriter *r, tw_value *condition, tw_value *a, tw_value *b);
tw_value *tw_cast(tw_rewriter *r, tw_value *x, tw_dtype dtype);
tw_value *tw_bitcast(tw_rewriter *r, tw_value *x, tw_dtype dtype);
// These take only the shape from `like`.
tw_value *tw_broadcast(tw_rewriter *r, tw_value *x, tw_type like);
tw_value *tw_reshape(tw_rewriter *r, tw_value *x, tw_type like);
tw_value *tw_reduce(tw_rewriter *r, tw_value *x, int axis, tw_opcode combiner);
// Each element's index along one axis of such a tile.
tw_value *tw_positions(tw_rewriter *r, tw_dtype dtype, tw_type tile, int axis);

// Whether 0 <= index < extent, for an integer index of any type and an i64 scalar extent.
tw_value *tw_in_range(tw_rewriter *r, tw_value *index, tw_value *extent);

tw_value *tw_dim(tw_rewriter *r, tw_value *array, int axis);
tw_value *tw_stride(tw_rewriter *r, tw_value *array, int axis);
tw_value *tw_view_of(tw_rewriter *r, tw_value *array, tw_value *offset, int rank,
                     tw_value *const *dims, tw_value *const *strides);
// The array's memory as such a tile, in row-major order.
tw_value *tw_dense_view(tw_rewriter *r, tw_value *array, tw_type tile);
// offset + index * the array's stride on that axis.
tw_value *tw_advance(tw_rewriter *r, tw_value *offset, tw_value *index, tw_value *array, int axis);

// Scratch memory for a tile of this type.
tw_value *tw_alloc(tw_rewriter *r, tw_type tile);
tw_value *tw_load(tw_rewriter *r, tw_value *array, tw_value *const *origin, tw_type tile);
void tw_store(tw_rewriter *r, tw_value *array, tw_value *const *origin, tw_value *tile);
// Loads and stores at the start of an array.
tw_value *tw_load_whole(tw_rewriter *r, tw_value *array, tw_type tile);
void tw_store_whole(tw_rewriter *r, tw_value *array, tw_value *tile);

// Bytes from an offset on, or from each of a tile of offsets, where the mask is true. NULL is true.
typedef struct {
    tw_value *array, *offset, *mask;
} tw_pointer;

tw_value *tw_read_at(tw_rewriter *r, tw_pointer at, tw_value *padding);
void tw_write_at(tw_rewriter *r, tw_pointer at, tw_value *value);
// A read, a write or an atomic, less a mask that is constant. Gives its result, if it has one.
tw_value *tw_access_memory(tw_rewriter *r, tw_op_spec spec);

// first, first + step and so on.
tw_value *tw_ramp(tw_rewriter *r, tw_value *first, int64_t step, int lanes);
// Those lanes of a followed by b. One alone is a scalar.
tw_value *tw_shuffle_lanes(tw_rewriter *r, tw_value *a, tw_value *b, const int *lanes, int count);
// The bytes of the pieces, in order, as a vector of such elements.
tw_value *tw_pack_pieces(tw_rewriter *r, tw_values pieces, tw_dtype dtype);

// A counted loop over i64 indices. One of a single trip is left out.
typedef struct {
    tw_op_spec spec;
    tw_value *index;
    tw_values carried;
} tw_loop;

tw_loop tw_begin_loop(tw_rewriter *r, int64_t end, int64_t step, tw_values initial);
// Always a loop.
tw_loop tw_begin_range(tw_rewriter *r, tw_value *start, tw_value *end, int64_t step,
                       tw_values initial);
tw_values tw_end_loop(tw_rewriter *r, tw_loop *loop, tw_values next);

// These rebuild an old `for` in pieces. Their lists have a value for each result that is live.
tw_values tw_initial_values(tw_rewriter *r, const tw_op *loop);
void tw_map_iteration(tw_rewriter *r, const tw_op *loop, tw_value *index, tw_values carried);
// Gives what the iteration yields.
tw_values tw_rewrite_iteration(tw_rewriter *r, const tw_op *loop);
void tw_map_results(tw_rewriter *r, const tw_op *loop, tw_values results);

// Of an old `for`, as an i64. It stops at INT64_MAX, which no loop lives to reach.
tw_value *tw_count_iterations(tw_rewriter *r, const tw_op *loop);
// Its index after so many.
tw_value *tw_index_in_iteration(tw_rewriter *r, const tw_op *loop, tw_value *iteration);

#define TW_NO_VALUES ((tw_values){0})

#endif
