// Computes tile expressions one element at a time, inside a nest of loops over a tile.
//
// A nest's loops are `for [nest]`. Each counts from 0 in steps of 1, and its iterations are
// independent but for reductions: a carried value starts as the combiner's identity, and is yielded
// as `combiner carried, x`. Only in an `ordered` loop, which scans, is that used in any other way.
#ifndef TW_CPU_PASSES_NEST_H
#define TW_CPU_PASSES_NEST_H

#include "analysis/index.h"
#include "passes/box.h"
#include "passes/build.h"

// The axis of a tile that runs across a vector's lanes, or -1 if it has one element. That is its
// last long axis, unless that would leave most lanes idle and the one before would not.
int tw_vector_axis(const tw_type *tile, int lanes);

static inline bool tw_is_nest_loop(const tw_op *op) {
    return op && op->opcode == TW_OP_FOR && op->attrs[TW_ATTR_NEST];
}

// The loop directly inside a nest's loop, or NULL if it is the innermost.
const tw_op *tw_inner_loop(const tw_op *loop);

// Where `delinearize` has cut a loop into pieces, it also keeps the whole.
typedef enum { TW_UNSPLIT, TW_PIECE, TW_KEPT_WHOLE } tw_split;

static inline tw_split tw_split_of(const tw_op *op) {
    for (const tw_op *owner = op->block->owner; owner; op = owner, owner = op->block->owner) {
        if (owner->opcode == TW_OP_IF && owner->attrs[TW_ATTR_SPLIT]) {
            return op->block == owner->regions[0] ? TW_PIECE : TW_KEPT_WHOLE;
        }
    }
    return TW_UNSPLIT;
}

// The op that combines a carried value. NULL if folding has left it as it was, or made it a
// constant.
static inline const tw_op *tw_combining_op(const tw_op *loop, int index) {
    const tw_op *op = tw_yielded(loop, 0, index)->op;
    return op && op->operands.count == 2 && tw_operand(op, 0) == tw_carried(loop, index) ? op
                                                                                         : NULL;
}

// A set of the nest's axes, a bit each. A tile's axes longer than 1 lie along such a set, in order.
typedef unsigned tw_axes;

typedef struct {
    const tw_op *store;
    const tw_value *index; // along the last axis
    tw_value *element;
} tw_stored_element;

typedef struct {
    tw_rewriter *r;
    const tw_indices *indices;

    // There is a loop for each axis up to the vector axis. One after that is unrolled.
    int rank, vector_axis;
    tw_value *index[TW_MAX_RANK], *end[TW_MAX_RANK];
    int depth[TW_MAX_RANK + 1]; // of the block in which the first so many indices are known
    struct {
        tw_stored_element *items;
        int count, capacity;
    } stored; // in the innermost loop so far

    tw_table memos;
    int number;
} tw_nest;

static inline tw_axes tw_all_axes(const tw_nest *nest) {
    return (1U << nest->rank) - 1;
}

// Forgets what was computed for the one before.
void tw_start_nest(tw_nest *nest, int rank, int vector_axis);

tw_value *tw_element_of(tw_nest *nest, const tw_value *old, tw_axes axes);
// The result of an old op on tiles, even if that is a scalar.
tw_value *tw_compute_element(tw_nest *nest, const tw_op *op, tw_axes axes);

// Of the present element of an old load, store, gather or scatter.
tw_pointer tw_pointer_to(tw_nest *nest, const tw_op *access, tw_axes axes);

// How many places along an axis of a load's or a store's tile come before the array's end.
tw_value *tw_valid_extent(tw_nest *nest, const tw_op *access, int axis);

#endif
