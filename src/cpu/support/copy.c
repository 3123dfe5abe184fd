// Copies between strided arrays, with clipping and padding.
#include <string.h>

#include "cpu/support/transpose.h"

typedef struct {
    int64_t count, to, from; // the last two are strides
} side;

typedef struct {
    char *to;
    const char *from;
    side sides[TW_VIEW_RANK];
    int rank, bytes;
} box;

TW_INLINE void copy_elements(char *to, const char *from, side run, size_t bytes) {
    if (run.from == 0 && run.to == (int64_t)bytes) {
        char pattern[TW_VECTOR_BYTES];
        for (size_t i = 0; i < sizeof pattern; i += bytes) {
            memcpy(pattern + i, from, bytes);
        }
        for (; run.count * run.to >= TW_VECTOR_BYTES; to += TW_VECTOR_BYTES) {
            memcpy(to, pattern, sizeof pattern);
            run.count -= TW_VECTOR_BYTES / run.to;
        }
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < run.count; i++) {
        memcpy(to + i * run.to, from + i * run.from, bytes);
    }
}

static void copy_run(char *to, const char *from, side run, int bytes) {
    if (run.to == bytes && run.from == bytes) {
        memcpy(to, from, (size_t)(run.count * bytes));
    } else if (bytes == 1) {
        copy_elements(to, from, run, 1);
    } else if (bytes == 2) {
        copy_elements(to, from, run, 2);
    } else if (bytes == 4) {
        copy_elements(to, from, run, 4);
    } else {
        copy_elements(to, from, run, 8);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes
TW_INLINE void transpose_square(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                int64_t ahead, int bytes) {
    vi32 rows[TW_LANES];
    TW_UNROLL
    TW_EACH_LANE(i) {
        const char *row = from + i * from_stride;
        rows[i] = bytes == 4 ? TW_UNALIGNED(vi32, row) : TW_CONVERT(TW_UNALIGNED(vu16, row), vi32);
        tw_prefetch_near((uintptr_t)row + (uintptr_t)ahead);
    }
    tw_transpose(rows);
    TW_UNROLL
    TW_EACH_LANE(i) {
        if (bytes == 4) {
            TW_UNALIGNED(vi32, to + i * to_stride) = rows[i];
        } else {
            TW_UNALIGNED(vu16, to + i * to_stride) = TW_CONVERT(rows[i], vu16);
        }
    }
}

// `outer` is contiguous in the source and `inner` in the destination. At a ragged end the last
// square overlaps the one before.
TW_INLINE void transpose_as(char *to, const char *from, side outer, side inner, int bytes) {
    enum { ELEMENTS_AHEAD = 32 };
    for (int64_t j = 0; j < inner.count; j += TW_LANES) {
        int64_t column = tw_min(j, inner.count - TW_LANES);
        for (int64_t i = 0; i < outer.count; i += TW_LANES) {
            int64_t row = tw_min(i, outer.count - TW_LANES);
            // A little further on, which may be in the next rows.
            int64_t ahead = bytes * tw_min(ELEMENTS_AHEAD, outer.count);
            ahead +=
                i + ELEMENTS_AHEAD < outer.count ? 0 : TW_LANES * inner.from - bytes * outer.count;
            transpose_square(to + row * outer.to + column * bytes, outer.to,
                             from + row * bytes + column * inner.from, inner.from, ahead, bytes);
        }
    }
}

static __attribute__((noinline)) void transpose(char *to, const char *from, side outer,
                                                side inner) {
    if (outer.from == 4) {
        transpose_as(to, from, outer, inner, 4);
    } else {
        transpose_as(to, from, outer, inner, 2);
    }
}

static void copy_sides(char *to, const char *from, const side *sides, int rank, int bytes) {
    enum { ROWS_AHEAD = 8, PREFETCHED_BYTES = 512 };
    if (rank <= 1) {
        copy_run(to, from, rank ? sides[0] : (side){1, bytes, bytes}, bytes);
        return;
    }
    if (rank == 2 && (bytes == 2 || bytes == 4) && sides[0].from == bytes && sides[1].to == bytes &&
        sides[0].count >= TW_LANES && sides[1].count >= TW_LANES) {
        transpose(to, from, sides[0], sides[1]);
        return;
    }
    // Short rows that lie far apart defeat the hardware's prefetcher.
    int64_t row_bytes = rank == 2 && sides[1].from == bytes ? sides[1].count * bytes : 0;
    for (int64_t i = 0; i < sides[0].count; i++) {
        for (int64_t at = 0; at < tw_min(row_bytes, PREFETCHED_BYTES); at += TW_CACHE_LINE) {
            __builtin_prefetch(from + tw_min(i + ROWS_AHEAD, sides[0].count - 1) * sides[0].from +
                               at);
        }
        copy_sides(to + i * sides[0].to, from + i * sides[0].from, sides + 1, rank - 1, bytes);
    }
}

// Puts the side that is contiguous in the destination innermost, and the source's next to it.
static void copy_box(const box *b) {
    enum { SHORT_RUN = 7 };
    side sides[TW_VIEW_RANK];
    int rank = 0;
    for (int place = 0; place < 3; place++) {
        for (int axis = 0; axis < b->rank; axis++) {
            side s = b->sides[axis];
            if (s.count <= 0) {
                return;
            }
            if (s.count > 1 && place == (s.to == b->bytes ? 2 : s.from == b->bytes)) {
                sides[rank++] = s;
            }
        }
    }
    // A few long runs cost less than many of a few elements, such as the coordinates of points.
    if (rank > 1 && sides[rank - 1].count <= SHORT_RUN && sides[rank - 2].count > SHORT_RUN) {
        side inner = sides[rank - 1];
        sides[rank - 1] = sides[rank - 2];
        sides[rank - 2] = inner;
    }
    copy_sides(b->to, b->from, sides, rank, b->bytes);
}

static void pad(const box *whole, int axis, tw_range slab, const void *padding) {
    if (!padding || slab.begin >= slab.end) {
        return;
    }
    box b = *whole;
    b.to += slab.begin * b.sides[axis].to;
    b.from = padding;
    b.sides[axis].count = slab.end - slab.begin;
    for (int i = 0; i < b.rank; i++) {
        b.sides[i].from = 0;
    }
    copy_box(&b);
}

// At a ragged end the last vector overlaps the one before. A source that does not advance repeats.
TW_INLINE void copy_vectors(char *to, const char *from, int64_t bytes, bool advances) {
    if (bytes < TW_VECTOR_BYTES) {
        memcpy(to, from, (size_t)bytes);
        return;
    }
    int64_t last = bytes - TW_VECTOR_BYTES;
    for (int64_t at = 0; at < last; at += TW_VECTOR_BYTES) {
        TW_UNALIGNED(vu32, to + at) = TW_UNALIGNED(vu32, from + advances * at);
    }
    TW_UNALIGNED(vu32, to + last) = TW_UNALIGNED(vu32, from + advances * last);
}

// A tile of one contiguous row that hangs over the end of an array's. Kernels that take a row to a
// block meet this in every block, unless its length is a power of two.
static bool copy_one_row(char *to, const char *from, const tw_copy_axis *axes, int rank, int bytes,
                         const void *padding) {
    const tw_copy_axis *last = &axes[rank - 1];
    tw_range inside = {0};
    for (const tw_copy_axis *a = axes; a <= last; a++) {
        inside = tw_clip(a->origin, a->to_dim, a->from_dim);
        if (inside.end == 0 ||
            (a < last && (padding ? a->to_dim : inside.end - inside.begin) != 1)) {
            return false;
        }
        to += inside.begin * a->to_stride;
        from += (a->origin + inside.begin) * a->from_stride;
    }
    if (last->to_stride != bytes || last->from_stride != bytes || (padding && inside.begin > 0)) {
        return false;
    }
    if (padding) {
        uint64_t pattern = 0;
        for (int at = 0; at < 8; at++) {
            pattern |= (uint64_t)((const uint8_t *)padding)[at & (bytes - 1)] << 8 * at;
        }
        hu64 repeated = TW_SPLAT(hu64, pattern);
        copy_vectors(to + inside.end * bytes, (const char *)&repeated,
                     (last->to_dim - inside.end) * bytes, false);
    }
    copy_vectors(to, from, (inside.end - inside.begin) * bytes, true);
    return true;
}

void tw_copy(char *to, const char *from, const tw_copy_axis *axes, int rank, int element_bytes,
             const void *padding) {
    if (rank > 0 && copy_one_row(to, from, axes, rank, element_bytes, padding)) {
        return;
    }
    box b;
    b.to = to;
    b.from = from;
    b.rank = rank;
    b.bytes = element_bytes;
    for (int axis = 0; axis < rank; axis++) {
        b.sides[axis] = (side){axes[axis].to_dim, axes[axis].to_stride, axes[axis].from_stride};
    }
    for (int axis = 0; axis < rank; axis++) {
        const tw_copy_axis *a = &axes[axis];
        tw_range inside = tw_clip(a->origin, a->to_dim, a->from_dim);
        pad(&b, axis, (tw_range){0, inside.begin}, padding);
        pad(&b, axis, (tw_range){inside.end, a->to_dim}, padding);
        if (inside.end == 0) {
            return;
        }
        b.sides[axis].count = inside.end - inside.begin;
        b.to += inside.begin * a->to_stride;
        b.from += (a->origin + inside.begin) * a->from_stride;
    }
    copy_box(&b);
}
