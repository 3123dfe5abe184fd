// A thin product as dot products of the rows of A with the columns of B.
#include "cpu/gemm/flushing.h"
#include "cpu/gemm/thin.h"

// The sums of so many rows, those rows and one of B fill the registers, or half of 32.
enum { DOT_ROWS = TW_REGISTERS == 16 ? 3 : 4 };

// How far ahead each row of B is fetched.
enum { BYTES_AHEAD = 512 };

// What to fetch of B during each step along the depth. Past a row's end comes the one `next` bytes
// on.
typedef struct {
    int64_t at, step, next;
} fetching;

// Adds to c the dot products of some rows of a with TW_DOT_COLUMNS rows of b.
TW_INLINE void add_dots(const tw_matrix *c, const tw_matrix *a, const tw_matrix *b, uint32_t flip,
                        fetching *f, int rows, tw_reading r) {
    vf32 sums[DOT_ROWS][TW_DOT_COLUMNS] = {0};
    for (int64_t k = 0; k < a->columns; k += TW_LANES) {
        int64_t at = k * tw_lane_elements(r.lane) * tw_bytes_read(r);
        int64_t length = b->columns * b->column_stride;
        uintptr_t soon =
            (uintptr_t)b->data + (uintptr_t)(f->at < length ? f->at : f->at - length + f->next);
        f->at += f->step;
        TW_UNROLL
        for (int64_t j = 0; j < TW_DOT_COLUMNS; j++) {
            tw_prefetch_near(soon + (uintptr_t)(j * b->row_stride));
            vu32 right = tw_flipped(tw_read_along(b->data + j * b->row_stride + at, r), flip, r);
            TW_UNROLL
            for (int64_t i = 0; i < rows; i++) {
                vf32 left = TW_UNALIGNED(vf32, a->data + i * a->row_stride + 4 * k);
                sums[i][j] = tw_sum_lanes(r.lane, sums[i][j], right, left);
            }
        }
    }
    TW_UNROLL
    for (int64_t i = 0; i < rows; i++) {
        TW_UNROLL
        for (int64_t j = 0; j < TW_DOT_COLUMNS; j++) {
            if (j < c->columns) {
                char *at = c->data + i * c->row_stride + j * c->column_stride;
                vf32 before = (vf32)TW_SPLAT(vu32, TW_UNALIGNED(u32, at));
                vf32 after = tw_add_sums(r.lane, before, tw_total(r.lane, sums[i][j]));
                TW_UNALIGNED(u32, at) = ((vu32)after)[0];
            }
        }
    }
}

TW_INLINE void add_dots_of_all_rows(tw_matrix c, tw_matrix a, tw_matrix b, int64_t next,
                                    uint32_t flip, tw_reading r) {
    // Several passes over these rows share the fetching of the next, so that memory never rests.
    int64_t passes = tw_divide_up(c.rows, DOT_ROWS);
    fetching f = {tw_min(b.columns * b.column_stride, passes > 1 ? INT64_MAX : BYTES_AHEAD),
                  tw_divide_up(tw_lane_elements(r.lane) * tw_bytes_read(r) * TW_LANES, passes),
                  next};
    for (int64_t left = c.rows, rows = 0; left > 0; left -= rows) {
        rows = left >= DOT_ROWS ? DOT_ROWS : tw_min(left, 2);
        if (rows == DOT_ROWS) {
            add_dots(&c, &a, &b, flip, &f, DOT_ROWS, r);
        } else if (rows == 1) {
            add_dots(&c, &a, &b, flip, &f, 1, r);
        } else {
            add_dots(&c, &a, &b, flip, &f, 2, r);
        }
        c.data += rows * c.row_stride;
        a.data += rows * a.row_stride;
    }
}

static int64_t first_column(int64_t turn, int64_t quarter) {
    return turn < quarter ? turn : turn * TW_DOT_COLUMNS;
}

// Memory is quickest when each of the rows that are read side by side goes on in the next. So those
// that lie whole in B are taken one from each quarter.
bool tw_add_by_dots(tw_worker *worker, const tw_thin_part *p) {
    int64_t padded = p->a.columns * tw_lane_elements(p->reading.lane);
    bool flushes = tw_flushes(p->reading.lane);
    int least_of_a =
        flushes ? tw_least_exponent(p->a.data, p->a.rows, p->a.row_stride, 2 * padded) : 0;
    tw_factor rows = tw_transposed_factor(p->b);
    int64_t quarter = tw_clip(rows.row, p->c.columns, rows.matrix.rows).end / TW_DOT_COLUMNS;
    quarter = tw_readable(rows, p->reading, quarter * TW_DOT_COLUMNS, padded) ? quarter : 0;
    for (int64_t i = 0; i * TW_DOT_COLUMNS < p->c.columns; i++) {
        int64_t column = first_column(i, quarter);
        int64_t spacing = i < quarter ? quarter : 1;
        tw_factor part = tw_shifted(rows, column, 0);
        tw_matrix b = tw_readable_rows(p, &part, TW_DOT_COLUMNS, padded);
        int64_t next = (first_column(i + 1, quarter) - column) * b.row_stride;
        b.row_stride *= spacing;
        tw_matrix c = {p->c.data + 4 * column, p->c.rows, p->c.columns - column, p->c.row_stride,
                       4 * spacing};
        if (flushes &&
            tw_may_flush(least_of_a, tw_least_exponent(b.data, b.rows, b.row_stride, 2 * padded))) {
            add_dots_of_all_rows(c, p->a, b, next, 0, (tw_reading){TW_TWO_TINY_BF16, TW_BF16});
        } else {
            TW_WITH_READING(p->reading, add_dots_of_all_rows, c, p->a, b, next, p->flip)
        }
        if (tw_must_stop(worker, c.rows * TW_DOT_COLUMNS * padded)) {
            return true;
        }
    }
    return false;
}
