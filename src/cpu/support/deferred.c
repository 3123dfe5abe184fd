// Atomic sums that a thread gathers first: see private_sums.h.
#include <sys/mman.h>

#include "cpu/private_sums.h"
#include "cpu/support/support.h"

enum { ALL_LANES = (1U << TW_LANES) - 1 };

TW_INLINE int64_t size_of(tw_dtype dtype) {
    return dtype == TW_F32 || dtype == TW_I32 ? 4 : 8;
}

// The mirror of the element, or NULL. It notes that so many bytes from there on will have sums.
TW_INLINE char *mirror_of(tw_private_sums *own, uintptr_t address, uintptr_t bytes,
                          tw_dtype dtype) {
    uintptr_t place = address % TW_SUM_PAGE_BYTES;
    uintptr_t number = address / TW_SUM_PAGE_BYTES % TW_SUM_PAGES;
    tw_sum_page *page = &own->pages[number];
    uintptr_t tag = address - place + dtype;
    if (__builtin_expect(page->tag != tag, 0)) {
        if (page->tag) {
            return NULL;
        }
        page->tag = tag;
        own->used[own->used_count++] = (uint16_t)number;
    }
    page->lines |= (UINT64_C(2) << (place + bytes - 1) / TW_CACHE_LINE) -
                   (UINT64_C(1) << place / TW_CACHE_LINE);
    return own->sums[number] + place;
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
    tw_prefetch_near((uintptr_t)own->sums + (address + ROWS_AHEAD * own->row_stride) % sizeof own->sums);
}

// Where each lane's element is mirrored, if that is all in one page.
TW_INLINE bool add_within_page(tw_private_sums *own, const tw_atomic_sum *sum, tw_dtype dtype) {
    const int64_t bytes = size_of(dtype);
    uintptr_t first = (uintptr_t)sum->data + (uintptr_t)(sum->offsets ? *sum->offsets : 0);
    uintptr_t page = first - first % TW_SUM_PAGE_BYTES;
    if (!sum->offsets) {
        fetch_later_row(own, first, TW_LANES * (uintptr_t)bytes);
        char *mirror = first - page <= TW_SUM_PAGE_BYTES - TW_LANES * (uintptr_t)bytes
                           ? mirror_of(own, first, TW_LANES * (uintptr_t)bytes, dtype)
                           : NULL;
        if (mirror && dtype == TW_F32) {
            ADD_TO_MIRROR(vf32, 1, mirror, sum->values);
        } else if (mirror && dtype == TW_I32) {
            ADD_TO_MIRROR(vu32, 0, mirror, sum->values);
        } else {
            for (int64_t lane = 0; mirror && lane < TW_LANES; lane++) {
                add_element(mirror + lane * bytes, sum->values + lane * bytes, dtype);
            }
        }
        return mirror != NULL;
    }
    uintptr_t shift = (uintptr_t)sum->data - page;
    hu64 places = (TW_UNALIGNED(hu64, sum->offsets) + shift) |
                  (TW_UNALIGNED(hu64, sum->offsets + TW_LANES / 2) + shift);
    char *mirror = tw_all((vi32)(places / TW_SUM_PAGE_BYTES) == 0)
                       ? mirror_of(own, page, TW_SUM_PAGE_BYTES, dtype)
                       : NULL;
    if (mirror) {
        const int64_t *offsets = sum->offsets;
        const char *values = sum->values;
        TW_UNROLL
        for (int64_t lane = 0; lane < TW_LANES; lane++) {
            add_element(mirror + ((uintptr_t)offsets[lane] + shift), values + lane * bytes, dtype);
        }
    }
    return mirror != NULL;
}

TW_INLINE void add_as(tw_private_sums *own, const tw_atomic_sum *sum, tw_dtype dtype) {
    const int64_t bytes = size_of(dtype);
    if (sum->lanes == ALL_LANES && add_within_page(own, sum, dtype)) {
        return;
    }
    tw_atomic_sum rest = *sum;
    rest.lanes = 0;
    for (unsigned lanes = sum->lanes; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        uintptr_t address =
            (uintptr_t)sum->data + (uintptr_t)(sum->offsets ? sum->offsets[lane] : lane * bytes);
        char *mirror = mirror_of(own, address, 1, dtype);
        if (mirror) {
            add_element(mirror, sum->values + lane * bytes, dtype);
        }
        rest.lanes |= mirror ? 0 : 1U << lane;
    }
    if (rest.lanes) {
        tw_add_atomically(&rest);
    }
}

static bool reserve(tw_worker *worker) {
    void *memory = mmap(NULL, sizeof(tw_private_sums), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    worker->sums = memory == MAP_FAILED ? NULL : memory;
    return worker->sums != NULL;
}

void tw_add_later(tw_worker *worker, const tw_atomic_sum *sum) {
    if (!worker->sums && !reserve(worker)) {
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
        tw_sum_page *page = &own->pages[own->used[i]];
        tw_dtype dtype = (tw_dtype)(page->tag % TW_SUM_PAGE_BYTES);
        char *data = (char *)(page->tag - dtype); // NOLINT(performance-no-int-to-ptr)
        for (; page->lines; page->lines &= page->lines - 1) {
            int start = __builtin_ctzll(page->lines) * TW_CACHE_LINE;
            for (int at = start; at < start + TW_CACHE_LINE; at += TW_VECTOR_BYTES) {
                settle_vector(data + at, own->sums[own->used[i]] + at, dtype);
            }
        }
        page->tag = 0;
    }
    own->used_count = 0;
}
