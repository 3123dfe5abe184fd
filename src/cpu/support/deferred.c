// Atomic sums that a thread gathers first: see private_sums.h.
#include <sys/mman.h>

#include "cpu/private_sums.h"
#include "cpu/support/support.h"

enum { ALL_LANES = (1U << TW_LANES) - 1 };

TW_INLINE int64_t size_of(tw_dtype dtype) {
    return dtype == TW_F32 || dtype == TW_I32 ? 4 : 8;
}

static __attribute__((noinline)) bool claim_page(tw_private_sums *own, uintptr_t number,
                                                 uintptr_t tag) {
    if (!own->tags[number]) {
        own->tags[number] = tag;
        own->used[own->used_count++] = (uint16_t)number;
    }
    own->is_crowded |= own->tags[number] != tag && own->used_count > TW_SUM_PAGES / 8;
    return own->tags[number] == tag;
}

TW_INLINE uintptr_t tag_of(uintptr_t address, tw_dtype dtype) {
    return address - address % TW_SUM_PAGE_BYTES + dtype;
}

// The mirror of the element, or NULL.
TW_INLINE char *mirror_of(tw_private_sums *own, uintptr_t address, tw_dtype dtype) {
    uintptr_t place = address % TW_SUM_BYTES;
    uintptr_t tag = tag_of(address, dtype);
    if (__builtin_expect(own->tags[place / TW_SUM_PAGE_BYTES] != tag, 0) &&
        !claim_page(own, place / TW_SUM_PAGE_BYTES, tag)) {
        return NULL;
    }
    own->is_dirty[place / TW_SUM_LINE_BYTES] = true;
    return own->sums + place;
}

#define ADD_TO_MIRROR(type, negated, at, x)                                                 \
    (TW_UNALIGNED(type, at) = (negated) ? -(TW_UNALIGNED(type, x) - TW_UNALIGNED(type, at)) \
                                        : TW_UNALIGNED(type, at) + TW_UNALIGNED(type, x))

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the write
TW_INLINE void add_element(char *mirror, const char *x, tw_dtype dtype) {
    if (dtype == TW_F32) {
        ADD_TO_MIRROR(f32, 1, mirror, x);
    } else if (dtype == TW_F64) {
        ADD_TO_MIRROR(f64, 1, mirror, x);
    } else if (dtype == TW_I32) {
        ADD_TO_MIRROR(u32, 0, mirror, x);
    } else {
        ADD_TO_MIRROR(u64, 0, mirror, x);
    }
}

// The rows of a tile are far apart, which defeats the processor's own prefetching.
TW_INLINE void fetch_later_row(tw_private_sums *own, uintptr_t address, uintptr_t bytes) {
    enum { ROWS_AHEAD = 4 };
    if (address != own->next) {
        own->row_stride = address - own->row;
        own->row = address;
    }
    own->next = address + bytes;
    tw_prefetch_near((uintptr_t)own->sums +
                     (address + ROWS_AHEAD * own->row_stride) % sizeof own->sums);
}

// False unless the elements are all in one page that can be mirrored.
TW_INLINE bool add_adjacent(tw_private_sums *own, const tw_atomic_sum *sum, tw_dtype dtype) {
    const uintptr_t bytes = (uintptr_t)size_of(dtype);
    uintptr_t first = (uintptr_t)sum->data;
    uintptr_t last = first + (TW_LANES - 1) * bytes;
    fetch_later_row(own, first, TW_LANES * bytes);
    bool is_whole = (first ^ last) < TW_SUM_PAGE_BYTES && first % bytes == 0;
    char *mirror = is_whole ? mirror_of(own, first, dtype) : NULL;
    if (!mirror) {
        return false;
    }
    own->is_dirty[last % TW_SUM_BYTES / TW_SUM_LINE_BYTES] = true;
    own->is_dirty[(first + TW_LANES / 2 * bytes) % TW_SUM_BYTES / TW_SUM_LINE_BYTES] = true;
    if (dtype == TW_F32) {
        ADD_TO_MIRROR(vf32, 1, mirror, sum->values);
    } else if (dtype == TW_I32) {
        ADD_TO_MIRROR(vu32, 0, mirror, sum->values);
    } else {
        for (uintptr_t lane = 0; lane < TW_LANES; lane++) {
            add_element(mirror + lane * bytes, sum->values + lane * bytes, dtype);
        }
    }
    return true;
}

// False unless the elements are all in the window.
TW_INLINE bool add_scattered(tw_private_sums *own, const tw_atomic_sum *sum, tw_dtype dtype) {
    const int64_t *offsets = sum->offsets;
    const char *values = sum->values;
    uintptr_t shift = (uintptr_t)sum->data - (own->window_tag - dtype);
    hu64 low = TW_UNALIGNED(hu64, offsets) + shift;
    hu64 high = TW_UNALIGNED(hu64, offsets + TW_LANES / 2) + shift;
    hu64 signs = low | high | (own->window_bytes - 1 - low) | (own->window_bytes - 1 - high);
    hu64 faults = signs >> 63 | ((low | high) & (uint64_t)(size_of(dtype) - 1));
    if (own->window_tag % TW_SUM_PAGE_BYTES != dtype || tw_any((vi32)faults != 0)) {
        return false;
    }
    char *window = own->sums + (own->window_tag - dtype) % TW_SUM_BYTES;
    TW_UNROLL
    TW_EACH_LANE(lane) {
        add_element(window + ((uintptr_t)offsets[lane] + shift), values + lane * size_of(dtype),
                    dtype);
    }
    return true;
}

// Starts the window with a page that is mirrored, or adds the page if it is a neighbour.
TW_INLINE void grow_window(tw_private_sums *own, uintptr_t tag) {
    enum { GREATEST_BYTES = 256 << 10, LINES = TW_SUM_PAGE_BYTES / TW_SUM_LINE_BYTES };
    uintptr_t number = tag % TW_SUM_BYTES / TW_SUM_PAGE_BYTES;
    bool is_before = tag + TW_SUM_PAGE_BYTES == own->window_tag && number + 1 < TW_SUM_PAGES;
    bool is_after = tag == own->window_tag + own->window_bytes && number > 0;
    if (!own->window_bytes || ((is_before || is_after) && own->window_bytes < GREATEST_BYTES)) {
        own->window_tag = is_after && own->window_bytes ? own->window_tag : tag;
        own->window_bytes += TW_SUM_PAGE_BYTES;
        __builtin_memset(own->is_dirty + number * LINES, true, LINES);
    }
}

TW_INLINE void add_as(tw_private_sums *own, const tw_atomic_sum *sum, tw_dtype dtype) {
    if (sum->lanes == ALL_LANES &&
        (sum->offsets ? add_scattered(own, sum, dtype) : add_adjacent(own, sum, dtype))) {
        return;
    }
    unsigned rest = 0;
    for (unsigned lanes = sum->lanes; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        int64_t offset = sum->offsets ? sum->offsets[lane] : lane * size_of(dtype);
        uintptr_t address = (uintptr_t)sum->data + (uintptr_t)offset;
        char *mirror = address % (uintptr_t)size_of(dtype) ? NULL : mirror_of(own, address, dtype);
        if (mirror && sum->offsets) {
            grow_window(own, tag_of(address, dtype));
        }
        if (mirror) {
            add_element(mirror, sum->values + lane * size_of(dtype), dtype);
        }
        rest |= mirror ? 0 : 1U << lane;
    }
    if (rest) {
        tw_add_atomically(&(tw_atomic_sum){sum->data, sum->offsets, sum->values, rest, sum->dtype});
    }
}

static bool reserve(tw_worker *worker) {
    void *memory = mmap(NULL, sizeof(tw_private_sums), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    worker->sums = memory == MAP_FAILED ? NULL : memory;
    return worker->sums != NULL;
}

void tw_add_later(tw_worker *worker, const tw_atomic_sum *sum) {
    if (worker->sums ? worker->sums->is_crowded : !reserve(worker)) {
        tw_add_atomically(sum);
    } else if (sum->dtype == TW_F32) {
        add_as(worker->sums, sum, TW_F32);
    } else if (sum->dtype == TW_F64) {
        add_as(worker->sums, sum, TW_F64);
    } else if (sum->dtype == TW_I32 || sum->dtype == TW_U32) {
        add_as(worker->sums, sum, TW_I32);
    } else {
        add_as(worker->sums, sum, TW_I64);
    }
}

// A register's worth. Elements without a sum may not exist.
// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes
static void settle_vector(char *data, char *mirror, tw_dtype dtype) {
    vu32 bits = TW_UNALIGNED(vu32, mirror);
    unsigned lanes = tw_lane_bits((vi32)bits != 0);
    TW_UNALIGNED(vu32, mirror) = (vu32){0};
    if (size_of(dtype) == 8) {
        lanes = 0;
        for (int lane = 0; lane < TW_LANES / 2; lane++) {
            lanes |= (unsigned)(((hu64)bits)[lane] != 0) << lane;
        }
    }
    bits = dtype == TW_F32 ? (vu32) - (vf32)bits : dtype == TW_F64 ? (vu32) - (hf64)bits : bits;
    if (lanes) {
        tw_add_atomically(&(tw_atomic_sum){data, NULL, (const char *)&bits, lanes, (int)dtype});
    }
}

void tw_settle_sums(tw_worker *worker) {
    tw_private_sums *own = worker->sums;
    for (int i = 0; i < own->used_count; i++) {
        uintptr_t *tag = &own->tags[own->used[i]];
        tw_dtype dtype = (tw_dtype)(*tag % TW_SUM_PAGE_BYTES);
        char *data = (char *)(*tag - dtype); // NOLINT(performance-no-int-to-ptr)
        int start = own->used[i] * TW_SUM_PAGE_BYTES;
        for (int line = 0; line < TW_SUM_PAGE_BYTES; line += TW_SUM_LINE_BYTES) {
            uint8_t *is_dirty = &own->is_dirty[(start + line) / TW_SUM_LINE_BYTES];
            for (int at = line; *is_dirty && at < line + TW_SUM_LINE_BYTES; at += TW_VECTOR_BYTES) {
                settle_vector(data + at, own->sums + start + at, dtype);
            }
            *is_dirty = false;
        }
        *tag = 0;
    }
    own->used_count = 0;
    own->is_crowded = false;
    own->window_tag = own->window_bytes = 0;
}
