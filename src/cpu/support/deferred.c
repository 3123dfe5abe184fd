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

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the write
TW_INLINE void add_element(char *mirror, const char *x, tw_dtype dtype) {
    if (dtype == TW_F32) {
        TW_ADD_TO_MIRROR(f32, f32, mirror, TW_UNALIGNED(f32, x));
    } else if (dtype == TW_F64) {
        TW_ADD_TO_MIRROR(f64, f64, mirror, TW_UNALIGNED(f64, x));
    } else if (dtype == TW_I32) {
        TW_ADD_TO_MIRROR(u32, u32, mirror, TW_UNALIGNED(u32, x));
    } else {
        TW_ADD_TO_MIRROR(u64, u64, mirror, TW_UNALIGNED(u64, x));
    }
}

// Adds the mirrored address's surroundings to the window if they are its neighbours. Otherwise the
// window starts afresh there if it `may_move`, as it does from row to row of a tile.
TW_INLINE void extend_window(tw_private_sums *own, tw_sum_window *w, uintptr_t address,
                             bool may_move) {
    enum { STEP = 256, GREATEST_BYTES = 256 << 10, ROWS_AHEAD = 4 };
    uintptr_t start = address - address % STEP;
    uintptr_t place = start % TW_SUM_BYTES;
    bool has_room = w->bytes > 0 && w->bytes < GREATEST_BYTES;
    if (start - w->start < w->bytes) {
        return;
    }
    if (has_room && start == w->start + w->bytes && place > 0) {
        w->bytes += STEP;
    } else if (has_room && start + STEP == w->start && place + STEP < TW_SUM_BYTES) {
        *w = (tw_sum_window){start, w->bytes + STEP, own->sums + place};
    } else if (may_move || w->bytes == 0) {
        // Rows are far apart, which defeats the processor's own prefetching.
        for (uintptr_t at = 0; at < w->bytes && at < 2UL * STEP; at += TW_SUM_LINE_BYTES) {
            tw_prefetch_near((uintptr_t)own->sums +
                             (start + ROWS_AHEAD * (start - w->start) + at) % TW_SUM_BYTES);
        }
        *w = (tw_sum_window){start, STEP, own->sums + place};
    } else {
        return;
    }
    __builtin_memset(own->is_dirty + place / TW_SUM_LINE_BYTES, true, STEP / TW_SUM_LINE_BYTES);
}

TW_INLINE void add_as(tw_private_sums *own, tw_sum_window *window, const tw_atomic_sum *sum,
                      tw_dtype dtype) {
    const uintptr_t bytes = (uintptr_t)size_of(dtype);
    unsigned rest = 0;
    for (unsigned lanes = sum->lanes; lanes; lanes &= lanes - 1) {
        uintptr_t lane = (uintptr_t)__builtin_ctz(lanes);
        uintptr_t address =
            (uintptr_t)sum->data + (sum->offsets ? (uintptr_t)sum->offsets[lane] : lane * bytes);
        char *mirror = address % bytes ? NULL : mirror_of(own, address, dtype);
        if (mirror) {
            extend_window(own, window, address, !sum->offsets);
            add_element(mirror, sum->values + lane * bytes, dtype);
        }
        rest |= mirror ? 0 : 1U << lane;
    }
    if (rest) {
        tw_add_atomically(&(tw_atomic_sum){sum->data, sum->offsets, sum->values, rest, sum->dtype});
    }
}

// The quick way to a new row. False unless all its elements are then in the window.
TW_INLINE bool add_floats(tw_worker *worker, int window, const tw_atomic_sum *sum) {
    for (int end = 0; end < 2; end++) {
        uintptr_t address = (uintptr_t)sum->data + (uintptr_t)end * (TW_VECTOR_BYTES - 1);
        if (sum->offsets || sum->lanes != ALL_LANES || !mirror_of(worker->sums, address, TW_F32)) {
            return false;
        }
        extend_window(worker->sums, &worker->sums->windows[window], address, true);
    }
    return tw_add_adjacent_f32(worker, window, sum->data, TW_UNALIGNED(vf32, sum->values),
                               TW_SPLAT(vi1, -1));
}

static bool reserve(tw_worker *worker) {
    void *memory = mmap(NULL, sizeof(tw_private_sums), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    worker->sums = memory == MAP_FAILED ? NULL : memory;
    return worker->sums != NULL;
}

void tw_add_later(tw_worker *worker, int window, const tw_atomic_sum *sum) {
    if (worker->sums ? worker->sums->is_crowded : !reserve(worker)) {
        tw_add_atomically(sum);
    } else if (sum->dtype != TW_F32 || !add_floats(worker, window, sum)) {
        tw_dtype dtype = (tw_dtype)sum->dtype;
        add_as(worker->sums, &worker->sums->windows[window], sum,
               dtype == TW_U32   ? TW_I32
               : dtype == TW_U64 ? TW_I64
                                 : dtype);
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
    __builtin_memset(own->windows, 0, sizeof own->windows);
}
