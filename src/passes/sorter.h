// Builds the loops that sort lines of elements in scratch memory: an argsort of a tile, in the
// expand pass, or of a tensor, in the tiler.
#ifndef TW_PASSES_SORTER_H
#define TW_PASSES_SORTER_H

#include "passes/build.h"
#include "passes/passes.h"

// A number that may be known only at run time, and its bound, which may be TW_DYNAMIC.
typedef struct {
    tw_value *value;
    int32_t bound;
} tw_bounded;

typedef struct {
    tw_rewriter *r;
    const tw_machine_model *model;
    const tw_op *op;
    tw_bounded lines, length;
    tw_bounded count; // of the indices that are wanted from each line

    // Set by tw_begin_sort.
    int fan_out;
    // Arrays with a row for each line. A key is one or two words, the higher first.
    tw_value *keys[2], *order;
} tw_sorter;

// Call these in order. `start` is where a tile lies on the sorted axis, and its other axes number
// the lines in row-major order. What lies past the last line, or past a line's end, is ignored.
void tw_begin_sort(tw_sorter *s);
void tw_add_to_sort(const tw_sorter *s, tw_value *tile, tw_value *start);
void tw_sort_lines(const tw_sorter *s);
tw_value *tw_sorted_indices(const tw_sorter *s, tw_type tile, tw_value *start);

#endif
