// Turns what the index analysis knows of an old tile into new scalars: its first element and its
// steps, and for a mask, the inequalities that it stands for.
#ifndef TW_PASSES_AFFINE_H
#define TW_PASSES_AFFINE_H

#include "analysis/index.h"
#include "passes/recompute.h"

// The places of a tile. With a loop, the tiles of its iterations lie end to end along one axis.
typedef struct {
    tw_rewriter *r;
    const tw_indices *indices;
    tw_type tile;
    const tw_op *loop; // a `for`, or NULL
    int loop_axis;
    tw_value *iterations;
    tw_value *extents[TW_MAX_RANK];
} tw_domain;

tw_domain tw_tile_domain(tw_rewriter *r, const tw_indices *indices, tw_type tile);
void tw_extend_domain(tw_domain *domain, const tw_op *loop, int axis, tw_value *iterations);

// For each axis of a domain, the axis of some tile that runs along it, or -1.
typedef struct {
    int axes[TW_MAX_RANK];
} tw_axis_map;

tw_axis_map tw_same_axes(const tw_domain *domain);
// Follows the map from a broadcast's, a permute's or a reshape's result to its operand. False if
// the reshape splits or joins axes.
bool tw_map_to_operand(const tw_domain *domain, const tw_op *op, tw_axis_map *map);

// At each place, the value is first + the sum of place * step. These are i64, and far from
// overflowing, provided that `holds`.
typedef struct {
    tw_value *first, *steps[TW_MAX_RANK];
    tw_value *holds;
    tw_value *advance; // in each iteration; 0 once that is part of a step
} tw_affine;

typedef enum {
    TW_EXACT,
    TW_MODULAR, // it may overflow its own type, so `holds` only covers narrower values
} tw_exactness;

bool tw_find_affine(const tw_domain *domain, const tw_value *value, tw_axis_map map,
                    tw_exactness exactness, tw_affine *found);

// The least value in a box, which has the places from `low` up to `high` on each axis.
tw_value *tw_least_value(const tw_domain *domain, const tw_affine *a, tw_value *const *low,
                         tw_value *const *high);

// A part of a mask. If it is solved, then `leaf` is `truth` just where its margins, of which it has
// one or two in a row, are not negative.
typedef struct {
    const tw_value *leaf;
    bool truth, is_solved;
    tw_affine margin;
    tw_value *everywhere; // if it is the same at every place: whether it is `truth`; else NULL
} tw_conjunct;

typedef struct {
    tw_conjunct *items;
    int count, capacity;
} tw_conjuncts;

// The mask is `truth` just where each part is its own `truth`.
tw_conjuncts tw_split_mask(const tw_domain *domain, const tw_value *mask, tw_axis_map map,
                           bool truth);

// The place at which first + place * step changes sign. With a positive step it is the first at
// which that is not negative; with a negative one, the first at which it is.
tw_value *tw_threshold(tw_rewriter *r, tw_value *first, int64_t step);

#endif
