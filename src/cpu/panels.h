// One thread's memory for the packed factors of matrix products, with a bounded cache of blocks
// that stay valid for the rest of a launch.
#ifndef TW_CPU_PANELS_H
#define TW_CPU_PANELS_H

#include <stdbool.h>

#include "runtime/abi.h"

enum { TW_PANEL_BUFFER_BYTES = 272 << 10 };

// Ready to use when zeroed.
typedef struct tw_panels {
    // After tw_reserve_panels each has TW_PANEL_BUFFER_BYTES, and staging twice that.
    char *left, *right, *results, *staging;
    struct tw_panel_cache *cache;
    uint64_t epoch; // entries of earlier epochs are void
    int64_t used_bytes;
    const char *first_block; // of the latest product
    // A thin product, whose c is in `results`.
    tw_product kept;
    uint64_t kept_epoch;
    bool uses_every_dot; // lets tests reach the plain forms in support/sums.h
} tw_panels;

// False if memory ran out.
bool tw_reserve_panels(tw_panels *panels);
void tw_release_panels(tw_panels *panels);

static inline void tw_forget_panels(tw_panels *panels) {
    panels->epoch++;
    panels->used_bytes = 0;
}

typedef struct {
    int64_t depth, row_bytes, lane, bytes;
} tw_panel_shape;

// Sets *data to the cache's bytes for this block of the factor, and says whether they hold it
// already. If not, the caller packs it there.
bool tw_find_panel(tw_panels *panels, const tw_factor *factor, tw_panel_shape shape, char **data);

#endif
