// The part of the index analysis that bounds integers.
#ifndef TW_ANALYSIS_RANGE_H
#define TW_ANALYSIS_RANGE_H

#include "analysis/index.h"

// Sets the range to all of the type.
void tw_set_unknown_range(tw_index_facts *facts, tw_dtype dtype);

// Fills in the range of an op's integer result. Gives whether the op may overflow.
bool tw_find_range(const tw_indices *indices, const tw_op *op, tw_index_facts *result);

// Whether b only has bits that a has clear, so that their sum has no carry.
bool tw_fills_zeros(const tw_index_facts *a, const tw_index_facts *b);

static inline int tw_trailing_zeros(uint64_t bits) {
    return bits ? __builtin_ctzll(bits) : 64;
}

#endif
