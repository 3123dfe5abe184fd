#include "cpu/panels.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "base/context.h"

enum { CACHE_BYTES = 8 << 20, HUGE_PAGE_BYTES = 2 << 20, ENTRY_BITS = 12 };

typedef struct {
    tw_matrix matrix;
    int64_t row, column, dtype, rounded;
    tw_panel_shape shape;
} panel_key;

typedef struct {
    panel_key key;
    uint64_t epoch;
    char *data;
} entry;

// Mapped, so that a page costs nothing until it is used. From `left` on the pages are huge: in
// small ones, a block would fall unevenly on the level-2 cache's sets.
struct tw_panel_cache {
    char results[TW_PANEL_BUFFER_BYTES], staging[2 * TW_PANEL_BUFFER_BYTES];
    entry entries[1 << ENTRY_BITS];
    char *mapping;
    _Alignas(TW_SCRATCH_ALIGNMENT) char left[TW_PANEL_BUFFER_BYTES];
    char right[TW_PANEL_BUFFER_BYTES], sums[TW_PANEL_BUFFER_BYTES];
    char blocks[CACHE_BYTES];
};

enum { MAPPED_BYTES = sizeof(struct tw_panel_cache) + HUGE_PAGE_BYTES };

bool tw_reserve_panels(tw_panels *panels) {
    if (panels->cache) {
        return true;
    }
    char *mapping =
        mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        return false;
    }
    size_t small_bytes = offsetof(struct tw_panel_cache, left);
    struct tw_panel_cache *cache =
        (void *)(mapping + -((uintptr_t)mapping + small_bytes) % HUGE_PAGE_BYTES);
    cache->mapping = mapping;
    madvise(cache->left, sizeof *cache - small_bytes, MADV_HUGEPAGE);
    *panels = (tw_panels){cache->left,    cache->right, cache->sums, cache->results,
                          cache->staging, cache,        .epoch = 1};
    return true;
}

void tw_release_panels(tw_panels *panels) {
    if (panels->cache) {
        munmap(panels->cache->mapping, MAPPED_BYTES);
    }
    *panels = (tw_panels){0};
}

bool tw_is_in_use(const tw_panels *panels, const char *address) {
    return address < panels->cache->blocks + panels->used_bytes;
}

bool tw_find_panel(tw_panels *panels, const tw_factor *factor, tw_panel_shape shape, char **data) {
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    panel_key key = {factor->matrix, factor->row,     factor->column,
                     factor->dtype,  factor->rounded, shape};
    uint64_t hash = ((uintptr_t)key.matrix.data * golden + (uint64_t)key.row) * golden;
    hash = ((hash ^ hash >> 32) + (uint64_t)key.column) * golden;
    entry *e = &panels->cache->entries[hash >> (64 - ENTRY_BITS)];
    bool is_there = e->epoch == panels->epoch && memcmp(&e->key, &key, sizeof key) == 0;
    if (!is_there) {
        if (panels->used_bytes + shape.bytes > CACHE_BYTES) {
            tw_forget_panels(panels);
        }
        *e = (entry){key, panels->epoch, panels->cache->blocks + panels->used_bytes};
        panels->used_bytes += tw_round_up(shape.bytes, TW_SCRATCH_ALIGNMENT);
    }
    *data = e->data;
    return is_there;
}
