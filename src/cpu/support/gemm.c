// The blocking of a matrix product. A block of B stays in the level-2 cache while strips of A, read
// where they lie if possible, pass over it.
#include <string.h>

#include "cpu/panels.h"
#include "cpu/support/support.h"

enum {
    PANEL_BYTES = TW_STRIP_VECTORS * TW_VECTOR_BYTES, // across one row of B
    BLOCK_ROW_BYTES = 1024,
    BLOCK_BYTES = TW_LANES == 16 ? 256 << 10 : 128 << 10,
    MAX_DEPTH = 512,
    // A GPU's tensor cores sum float16 products in groups, and scripts' tolerances expect an error
    // as small. Runs of this length have a third of the error of one long sum.
    HALF_RUN = 32,
    BAND_ROWS = 48,        // of A packed at once: whole strips, and whole squares to transpose
    NEAR_ROW_BYTES = 1024, // rows of B that are further apart crowd into few cache sets
};

_Static_assert((int)BLOCK_BYTES <= TW_PANEL_BUFFER_BYTES &&
                   BAND_ROWS * MAX_DEPTH * 8 <= TW_PANEL_BUFFER_BYTES,
               "a block of B and a band of A each fit a buffer");

// Rows of B in panels PANEL_BYTES wide.
typedef struct {
    const char *data;
    int64_t row_stride, panel_stride;
} block;

static int64_t at_most(int64_t size, int wish) {
    return wish ? tw_min(size, wish) : size;
}

static tw_factor shifted(tw_factor f, int64_t rows, int64_t columns) {
    // An origin that would wrap is past the end, and stays so.
    f.row = tw_min(f.row, INT64_MAX - rows) + rows;
    f.column = tw_min(f.column, INT64_MAX - columns) + columns;
    return f;
}

// The factor's first element, if so much of it can be read in place; else NULL.
static const char *in_place(const tw_factor *f, int64_t rows, int64_t columns, tw_dtype dtype) {
    const tw_matrix *m = &f->matrix;
    int bytes = tw_bytes(dtype);
    bool is_plain =
        !f->rounded && tw_bytes((tw_dtype)f->dtype) == bytes && m->column_stride == bytes;
    bool is_inside = f->row >= 0 && f->row <= m->rows - rows && f->column >= 0 &&
                     f->column <= m->columns - columns;
    return is_plain && is_inside ? m->data + f->row * m->row_stride + f->column * bytes : NULL;
}

static block block_of_b(tw_panels *panels, const tw_product *p) {
    tw_dtype dtype = (tw_dtype)p->dtype;
    int64_t bytes = tw_bytes(dtype);
    int64_t row_bytes = tw_round_up(p->c.columns * bytes, TW_VECTOR_BYTES);
    int64_t stride = p->b.matrix.row_stride;
    const char *direct = in_place(&p->b, p->depth, row_bytes / bytes, dtype);
    bool is_as_good_as_packed =
        stride <= NEAR_ROW_BYTES && ((uintptr_t)direct | (uintptr_t)stride) % TW_VECTOR_BYTES == 0;
    if (direct && (is_as_good_as_packed || p->c.rows <= TW_STRIP_ROWS)) {
        return (block){direct, stride, PANEL_BYTES};
    }
    stride = tw_min(row_bytes, PANEL_BYTES);
    int64_t panel_stride = stride * p->depth;
    char *data = panels->right;
    int64_t size = tw_round_up(row_bytes, stride) * p->depth;
    if (!p->b.constant || !tw_find_panel(panels, &p->b, p->depth, row_bytes, size, &data)) {
        for (int64_t done = 0; done < row_bytes; done += stride) {
            tw_matrix panel = {data + done * p->depth, p->depth,
                               tw_min(stride, row_bytes - done) / bytes, stride, bytes};
            tw_factor part = shifted(p->b, 0, done / bytes);
            tw_pack(&panel, dtype, &part, panels->staging);
        }
    }
    return (block){data, stride, panel_stride};
}

static void multiply_band(tw_panels *panels, const tw_product *p, const block *b, int64_t first,
                          int rows) {
    tw_dtype dtype = (tw_dtype)p->dtype;
    int64_t bytes = tw_bytes(dtype);
    tw_factor a = shifted(p->a, first, 0);
    tw_strip strip = {
        .a = in_place(&a, rows, p->depth, dtype),
        .a_stride = a.matrix.row_stride,
        .b_stride = b->row_stride,
        .c_stride = p->c.row_stride,
        .depth = p->depth,
        .run = at_most(a.dtype == TW_F16 || a.rounded == TW_F16 ? HALF_RUN : p->depth, p->run),
        .dtype = dtype,
        .accumulate = p->accumulate};
    if (!strip.a) {
        strip.a = panels->left;
        strip.a_stride = tw_round_up(p->depth * bytes, TW_CACHE_LINE);
        tw_pack(&(tw_matrix){panels->left, rows, p->depth, strip.a_stride, bytes}, dtype, &a,
                panels->staging);
    }
    const char *band = strip.a;
    int64_t row_bytes = p->c.columns * bytes;
    // Strips of nearly equal height, since a very low one would leave the pipelines idle.
    int strips = (rows + TW_STRIP_ROWS - 1) / TW_STRIP_ROWS;
    int height = rows / strips;
    for (int row = 0, taller = rows % strips; row < rows; row += strip.rows, taller--) {
        strip.rows = height + (taller > 0);
        strip.a = band + row * strip.a_stride;
        for (int64_t done = 0; done < row_bytes; done += PANEL_BYTES) {
            strip.b = b->data + done / PANEL_BYTES * b->panel_stride;
            strip.c = p->c.data + (first + row) * p->c.row_stride + done;
            strip.row_bytes = (int)tw_min(row_bytes - done, PANEL_BYTES);
            tw_multiply_strip(&strip);
        }
    }
}

static void multiply_blocks(tw_panels *panels, const tw_product *p) {
    int64_t bytes = tw_bytes((tw_dtype)p->dtype);
    int64_t height = at_most(BAND_ROWS, p->block_rows);
    int64_t width = at_most(tw_min(p->c.columns, BLOCK_ROW_BYTES / bytes), p->block_columns);
    int64_t depth = at_most(
        tw_min(BLOCK_BYTES / tw_round_up(width * bytes, PANEL_BYTES), MAX_DEPTH), p->block_depth);
    for (int64_t column = 0; column < p->c.columns; column += width) {
        for (int64_t k = 0; k < p->depth; k += depth) {
            tw_product part = {p->c,
                               shifted(p->a, 0, k),
                               shifted(p->b, k, column),
                               tw_min(depth, p->depth - k),
                               p->dtype,
                               p->accumulate || k > 0,
                               .run = p->run};
            part.c.data += column * bytes;
            part.c.columns = tw_min(width, p->c.columns - column);
            block b = block_of_b(panels, &part);
            for (int64_t row = 0; row < p->c.rows; row += height) {
                multiply_band(panels, &part, &b, row, (int)tw_min(height, p->c.rows - row));
            }
        }
    }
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

int tw_gemm(tw_worker *worker, const tw_product *product) {
    const tw_matrix *c = &product->c;
    if (c->rows <= 0 || c->columns <= 0) {
        return 0;
    }
    if (!tw_reserve_panels(worker->panels)) {
        return 1;
    }
    tw_product needed = without_padding(*product);
    if (needed.depth == 0 && !needed.accumulate) {
        tw_pack(c, (tw_dtype)needed.dtype, &(tw_factor){.dtype = needed.dtype}, NULL);
        return 0;
    }
    multiply_blocks(worker->panels, &needed);
    if (needed.c.rows < c->rows || needed.c.columns < c->columns) {
        repeat_last_row_and_column(c, needed.c.rows, needed.c.columns);
    }
    return 0;
}
