// A window is memory that holds all of a loaded or stored tile, contiguous along its inner axis, so
// that the loops over the tile need no bounds tests. Inside the array it is the array itself; at an
// edge, or for other strides, it is scratch that one call copies in or out. A long row is read and
// written with masks instead.
#ifndef TW_CPU_PASSES_WINDOW_H
#define TW_CPU_PASSES_WINDOW_H

#include "passes/rewriter.h"

// A smaller nest gains nothing from a second version without masks.
enum { TW_LEAST_VERSIONED_VECTORS = 4 };

typedef struct {
    tw_value *array; // its element 0 is the tile's
    tw_value *is_direct;
    // Unless NULL, the window is direct in any case, and only so many elements from `first` on
    // exist.
    tw_value *first, *count;
} tw_window;

// Each takes an old load or store. A load's window is filled when it is opened. With 0 for
// `lanes` it has no masks.
tw_window tw_open_window(tw_rewriter *r, const tw_op *access, int lanes);
void tw_write_back(tw_rewriter *r, const tw_op *store, const tw_window *window);

#endif
