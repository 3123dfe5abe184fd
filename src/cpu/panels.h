// One thread's memory for the packed factors of matrix products, with a bounded cache of blocks
// that stay valid for the rest of a launch.
#ifndef TW_CPU_PANELS_H
#define TW_CPU_PANELS_H

#include <stdbool.h>

#include "runtime/abi.h"

enum { TW_PANEL_BUFFER_BYTES = 256 << 10 };

// Ready to use when zeroed.
typedef struct tw_panels {
    char *left, *right, *staging; // TW_PANEL_BUFFER_BYTES each, after tw_reserve_panels
    struct tw_panel_cache *cache;
    uint64_t epoch; // entries of earlier epochs are void
    int64_t used_bytes;
} tw_panels;

// False if memory ran out.
bool tw_reserve_panels(tw_panels *panels);
void tw_release_panels(tw_panels *panels);

static inline void tw_forget_panels(tw_panels *panels) {
    panels->epoch++;
    panels->used_bytes = 0;
}

// Sets *data to the cache's `size` bytes for this block of the factor, and says whether they hold
// it already. If not, the caller packs it there.
bool tw_find_panel(tw_panels *panels, const tw_factor *factor, int64_t rows, int64_t row_bytes,
                   int64_t size, char **data);

#endif
