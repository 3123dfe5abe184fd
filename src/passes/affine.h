// Tiles of indices, such as `offset + arange(n)`, and the masks that are made by comparing them.
// The tiles are old values; what is found out about them is in new scalars.
#ifndef TW_PASSES_AFFINE_H
#define TW_PASSES_AFFINE_H

#include "passes/rewriter.h"

// Each element is `first` plus its place along each axis times that axis's step, wrapping.
typedef struct {
    tw_value *first;
    int64_t steps[TW_MAX_RANK];
    tw_value *holds; // false if a narrower value may have wrapped on the way
} tw_affine;

// Only i32 and i64 tiles are looked into.
bool tw_find_affine(tw_rewriter *r, const tw_value *tile, tw_affine *found);

// These give a scalar that is true only if the whole tile is so, or NULL if they cannot tell. Given
// a length, the tile is one row, and only so many of its first elements count.
tw_value *tw_is_all(tw_rewriter *r, const tw_value *mask, bool truth, tw_value *length);
tw_value *tw_is_all_in_range(tw_rewriter *r, const tw_value *indices, tw_value *extent,
                             tw_value *length);

#endif
