// A gather or a scatter as a strided access: its indices are affine, and the elements that exist
// and are not masked off make a box.
#ifndef TW_PASSES_BOX_H
#define TW_PASSES_BOX_H

#include "passes/affine.h"

// Vectors of elements that are up to so many places apart are made by shuffling adjacent ones.
enum { TW_MOST_INTERLEAVED = 4 };

typedef struct {
    tw_value *view; // has an axis for each of the domain's
    tw_value *origin[TW_MAX_RANK];
    tw_value *holds; // unless this is true, the box is not what the access touches
} tw_box;

// Where an axis of the domain runs along one of the array's, the view reaches past the tile, so
// that neighbouring tiles have the same view.
bool tw_find_box(const tw_domain *domain, const tw_op *access, tw_axis_map map, tw_box *box);

// An index before the casts that only widen it.
const tw_value *tw_unwidened(const tw_value *index);
// How far such an index reaches along an axis of the array. One that counts up and overflows is
// negative, so it may as well be taken to go on, past this extent.
tw_value *tw_index_reach(tw_rewriter *r, const tw_value *index, tw_value *array, int axis);

#endif
