// A very thin product as a sum of the rows of B, scaled by the elements of A. With so few rows,
// calling the micro-kernel would cost as much as waiting for memory.
#include "cpu/gemm/thin.h"

// The rows of b are read side by side. Gives how far ahead to fetch in each.
static int64_t bytes_ahead(const tw_matrix *b) {
    enum { BYTES_IN_FLIGHT = 8192 };
    return tw_min(BYTES_IN_FLIGHT / b->rows, b->columns * b->column_stride);
}

// So far into the first of those rows, which goes on in the next such rows.
TW_INLINE uintptr_t stream_at(const tw_matrix *b, int64_t at) {
    int64_t row_bytes = b->columns * b->column_stride;
    return (uintptr_t)b->data +
           (uintptr_t)(at < row_bytes ? at : at - row_bytes + b->rows * b->row_stride);
}

enum { SCALED_DEPTH = 8 };

// Adds to each row of c the rows of b, scaled by the start of a row of a.
TW_INLINE void add_scaled(tw_matrix c, tw_matrix a, tw_matrix b, uint32_t flip, tw_reading r) {
    const int64_t count = tw_lane_elements(r.lane);
    const int64_t lanes = SCALED_DEPTH / count;
    const int64_t ahead = bytes_ahead(&b);
    vf32 scales[TW_SCALED_ROWS][SCALED_DEPTH];
    for (int64_t i = 0; i < c.rows; i++) {
        for (int64_t k = 0; k < lanes; k++) {
            scales[i][k] =
                (vf32)TW_SPLAT(vu32, TW_UNALIGNED(u32, a.data + i * a.row_stride + 4 * k));
        }
    }
    for (int64_t j = 0; j < b.columns; j += TW_LANES) {
        vu32 right[SCALED_DEPTH];
        int64_t at = j * tw_bytes_read(r);
        uintptr_t soon = stream_at(&b, at + ahead);
        TW_UNROLL
        for (int64_t k = 0; k < lanes; k++) {
            // The vectors of one line take turns to fetch that of each row in a group.
            int64_t row = k * count;
            tw_prefetch_near(soon + (uintptr_t)((row + j / TW_LANES % count) * b.row_stride));
            right[k] = tw_flipped(tw_read_across(b.data + row * b.row_stride + at, b.row_stride, r),
                                  flip, r);
        }
        for (int64_t i = 0; i < c.rows; i++) {
            vf32 sum = {0};
            TW_UNROLL
            for (int64_t k = 0; k < lanes; k++) {
                sum = tw_sum_lanes(r.lane, sum, right[k], scales[i][k]);
            }
            char *to = c.data + i * c.row_stride + 4 * j;
            TW_UNALIGNED(vf32, to) = tw_add_sums(r.lane, TW_UNALIGNED(vf32, to), sum);
        }
    }
}

bool tw_add_by_scaling(tw_worker *worker, const tw_thin_part *p) {
    int64_t columns = p->c.columns;
    int64_t inside = tw_clip(p->b.column, columns, p->b.matrix.columns).end / TW_LANES * TW_LANES;
    for (int64_t k = 0; k < p->depth; k += SCALED_DEPTH) {
        tw_matrix a = {p->a.data + 4 * (k / tw_lane_elements(p->reading.lane)),
                       .row_stride = p->a.row_stride};
        tw_factor rows = tw_shifted(p->b, k, 0);
        tw_fetch_short_rows(&rows, SCALED_DEPTH, columns);
        // A ragged end would have all of the rows copied, so it is a part of its own.
        for (int64_t done = 0, width = inside; done < columns;
             done += width, width = columns - done) {
            tw_factor part = tw_shifted(rows, 0, done);
            tw_matrix b = tw_readable_rows(p, &part, SCALED_DEPTH, tw_round_up(width, TW_LANES));
            tw_matrix c = {p->c.data + 4 * done, p->c.rows, .row_stride = p->c.row_stride};
            TW_WITH_READING(p->reading, add_scaled, c, a, b, p->flip)
        }
    }
    return tw_must_stop(worker, p->c.rows * columns * p->depth);
}
