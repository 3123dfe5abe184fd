// A matrix product: leaves out the work on padding, and chooses how to do the rest.
#include <string.h>

#include "cpu/gemm/product.h"

// Whether A is plain float32 whose columns from this one on are all finite.
static bool is_finite_from(const tw_product *p, int64_t column) {
    tw_factor rest = tw_shifted(p->a, 0, column);
    int64_t count = p->depth - column;
    const char *row =
        p->a.dtype == TW_F32 && count >= TW_LANES ? tw_in_place(&rest, p->c.rows, count, 4) : NULL;
    vf32 zeros = {0};
    for (int64_t i = 0; row && i < p->c.rows; i++) {
        for (int64_t k = 0; k < count; k += TW_LANES) {
            zeros = (vf32)((vu32)zeros |
                           (vu32)(0 * TW_UNALIGNED(vf32, row + i * rest.matrix.row_stride +
                                                             4 * tw_min(k, count - TW_LANES))));
        }
    }
    return row && tw_all(zeros == 0);
}

// Leaves out work on padding. One row, column or step of it stays wherever its zeros can matter:
// times an infinity they make NaN, and added to -0 they make +0.
static tw_product without_padding(tw_product p) {
    int64_t depth = tw_max(tw_clip(p.a.column, p.depth, p.a.matrix.columns).end,
                           tw_clip(p.b.row, p.depth, p.b.matrix.rows).end);
    p.depth = tw_min(p.depth, tw_max(depth + p.accumulate, 1));
    if (!p.accumulate) {
        p.depth = tw_max(p.depth, 0);
        p.c.rows = tw_min(p.c.rows, tw_clip(p.a.row, p.c.rows, p.a.matrix.rows).end + 1);
        int64_t columns = tw_clip(p.b.column, p.c.columns, p.b.matrix.columns).end + 1;
        p.c.columns = tw_min(p.c.columns, tw_round_up(columns, TW_LANES));
    }
    return p;
}

static void repeat_last_row_and_column(const tw_matrix *c, int64_t rows, int64_t columns) {
    int64_t bytes = c->column_stride;
    tw_copy_axis right[] = {{rows, c->row_stride, rows, c->row_stride},
                            {c->columns - columns, bytes, c->columns}};
    tw_copy(c->data + columns * bytes, c->data + (columns - 1) * bytes, right, 2, (int)bytes, NULL);
    for (int64_t row = rows; row < c->rows; row++) {
        memcpy(c->data + row * c->row_stride, c->data + (rows - 1) * c->row_stride,
               (size_t)(c->columns * bytes));
    }
}

static bool same_elements(const tw_factor *a, const tw_factor *b) {
    return b->constant && memcmp(&a->matrix, &b->matrix, sizeof a->matrix) == 0 &&
           a->dtype == b->dtype && a->rounded == b->rounded;
}

static bool lies_within(int64_t origin, int64_t count, int64_t outer_origin, int64_t outer_count) {
    return origin >= outer_origin && count <= outer_count &&
           (uint64_t)origin - (uint64_t)outer_origin <= (uint64_t)(outer_count - count);
}

// Does nothing and gives false unless the product is a part of the finished one.
static bool copy_from(const tw_product *whole, const tw_product *p) {
    if (!lies_within(p->a.row, p->c.rows, whole->a.row, whole->c.rows) ||
        !lies_within(p->b.column, p->c.columns, whole->b.column, whole->c.columns) ||
        !same_elements(&whole->a, &p->a) || !same_elements(&whole->b, &p->b) ||
        p->a.column != whole->a.column || p->b.row != whole->b.row ||
        p->depth != without_padding(*whole).depth || p->dtype != whole->dtype || p->accumulate ||
        p->block_rows) {
        return false;
    }
    tw_copy_factor(&p->c, &(tw_factor){whole->c, p->a.row - whole->a.row,
                                       p->b.column - whole->b.column, p->dtype});
    return true;
}

static bool multiply(tw_worker *worker, const tw_product *p) {
    return tw_is_thin(p) ? tw_multiply_thin(worker, p) : tw_multiply_blocks(worker, p, false);
}

static bool is_finite_row(const tw_product *p) {
    bool is_finite = true;
    for (int64_t i = 0; p->dtype != TW_I32 && i < p->c.columns; i++) {
        is_finite &= p->dtype == TW_F32 ? __builtin_isfinite(TW_UNALIGNED(f32, p->c.data + 4 * i))
                                        : __builtin_isfinite(TW_UNALIGNED(f64, p->c.data + 8 * i));
    }
    return is_finite;
}

// The last row is one of padding. If another's sums are finite then so is B, and its own are zero.
static bool multiply_above_padding(tw_worker *worker, const tw_product *p) {
    tw_product part = *p;
    part.c.rows--;
    if (multiply(worker, &part)) {
        return true;
    }
    bool is_zero = is_finite_row(&part);
    part.a = tw_shifted(part.a, part.c.rows, 0);
    part.c.data += part.c.rows * part.c.row_stride;
    part.c.rows = 1;
    if (is_zero) {
        tw_copy_factor(&part.c, &(tw_factor){.dtype = part.dtype});
    }
    return !is_zero && multiply(worker, &part);
}

int tw_gemm(tw_worker *worker, const tw_product *product) {
    const tw_matrix *c = &product->c;
    if (c->rows <= 0 || c->columns <= 0) {
        return 0;
    }
    // Even a product with nothing to multiply fills c.
    if (!tw_reserve_panels(worker->panels) || tw_must_stop(worker, c->rows * c->columns)) {
        return 1;
    }
    tw_product needed = without_padding(*product);
    // A computed A, such as attention's weights, has no padding to tell where B's rows end.
    int64_t rows_of_b = tw_max(tw_clip(needed.b.row, needed.depth, needed.b.matrix.rows).end, 1);
    if (!needed.a.constant && is_finite_from(&needed, rows_of_b)) {
        needed.depth = rows_of_b;
    }
    if (needed.depth <= 0) {
        if (!needed.accumulate) {
            tw_copy_factor(c, &(tw_factor){.dtype = needed.dtype});
        }
        return 0;
    }
    if (!copy_from(&worker->panels->ahead, &needed)) {
        bool ends_in_padding = !needed.accumulate && needed.c.rows > 1 && needed.a.row >= 0 &&
                               needed.a.row == needed.a.matrix.rows - (needed.c.rows - 1);
        if (ends_in_padding && tw_is_thin(&needed) ? multiply_above_padding(worker, &needed)
                                                   : multiply(worker, &needed)) {
            return 1;
        }
    }
    if (needed.c.rows < c->rows || needed.c.columns < c->columns) {
        repeat_last_row_and_column(c, needed.c.rows, needed.c.columns);
    }
    return 0;
}
