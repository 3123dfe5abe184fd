// One thread's memory for the packed factors of matrix products, with a bounded cache of blocks
// that stay valid for the rest of a launch.
#ifndef TW_CPU_PANELS_H
#define TW_CPU_PANELS_H

#include <stdbool.h>

#include "cpu/abi.h"
#include "ir/types.h"

enum { TW_PANEL_BUFFER_BYTES = 272 << 10 };

// Rows of B as long as this are read at the full speed of memory.
enum { TW_STREAMED_ROW_BYTES = 8192 };
enum { TW_THIN_ROWS = 32 };

// Whether A has so few rows that reading B is most of the work.
static inline bool tw_is_thin(const tw_product *p) {
    return p->c.rows > 0 && p->a.matrix.rows <= TW_THIN_ROWS && !p->block_rows;
}

// Whether A has to be converted or transposed, which a wide tile does less often.
static inline bool tw_packs_a(const tw_product *p) {
    return p->a.rounded || p->a.matrix.column_stride != p->c.column_stride;
}

static inline uintptr_t tw_destination_at(const tw_destination *d, int64_t row, int64_t column) {
    return d->address + (uintptr_t)row * (uintptr_t)d->row_stride +
           (uintptr_t)column * (uintptr_t)d->column_stride;
}

// Kinds of dot-product instruction.
typedef struct {
    bool bf16, bytes, byte_mma;
} tw_dots;

// Ready to use when zeroed.
typedef struct tw_panels {
    // After tw_reserve_panels each has TW_PANEL_BUFFER_BYTES, and staging twice that.
    char *left, *right, *sums, *results, *staging;
    struct tw_panel_cache *cache;
    uint64_t epoch; // entries of earlier epochs are void
    int64_t used_bytes;
    const char *first_block; // of the latest product
    tw_product ahead;        // computed into `results` before its tiles were asked for
    int64_t unpolled;        // multiplications since the last poll
    tw_dots assumed_dots;    // lets tests reach the plain forms in gemm/sums.h
} tw_panels;

// False if memory ran out.
bool tw_reserve_panels(tw_panels *panels);
void tw_release_panels(tw_panels *panels);

static inline void tw_forget_panels(tw_panels *panels) {
    panels->epoch++;
    panels->used_bytes = 0;
}

// Whether the cache has given out this address.
bool tw_is_in_use(const tw_panels *panels, const char *address);

typedef struct {
    int64_t depth, row_bytes, lane, bytes;
} tw_panel_shape;

// Sets *data to the cache's bytes for this block of the factor, and says whether they hold it
// already. If not, the caller packs it there.
bool tw_find_panel(tw_panels *panels, const tw_factor *factor, tw_panel_shape shape, char **data);

#endif
