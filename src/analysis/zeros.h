// The part of the index analysis that finds trailing zero bits: of integers, and of the addresses,
// extents and strides of arrays. It runs first, and follows values round loops.
#ifndef TW_ANALYSIS_ZEROS_H
#define TW_ANALYSIS_ZEROS_H

#include "analysis/index.h"

// `alignments` is by parameter, or NULL.
void tw_find_zeros(const tw_function *function, const tw_alignment *alignments,
                   tw_indices *indices);

#endif
