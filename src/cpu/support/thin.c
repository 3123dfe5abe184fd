// Products whose A has few rows. Each element of B is used about once, so packing it would cost
// more than the arithmetic, and what counts is to read B in long runs.
#include "cpu/support/product.h"

enum {
    DOT_ROWS = TW_REGISTERS / 8,
    DOT_COLUMNS = 4,
    DOT_DEPTH = 1024, // or more, while A stays in the level-1 cache
    DOT_BYTES_OF_A = 32 << 10,
    BYTES_AHEAD = 512,
    DEPTH_FOR_EACH_ROW = 32, // with less, adding up the lanes costs more than transposing B
    LEAST_STREAMED_DEPTH = 128,
    SCALED_ROWS = 5,
    SCALED_DEPTH = 8,
};

_Static_assert((TW_THIN_ROWS + 1) * (TW_STREAMED_ROW_BYTES + 2 * TW_CACHE_LINE) <=
                       TW_PANEL_BUFFER_BYTES &&
                   4 * DOT_DEPTH <= TW_STREAMED_ROW_BYTES &&
                   DOT_COLUMNS * DOT_BYTES_OF_A <= TW_PANEL_BUFFER_BYTES,
               "rows of A, B and C fit their buffers");

TW_INLINE f32 sum_of_lanes(vf32 x) {
    TW_UNROLL
    for (int bit = TW_LANES / 2; bit > 0; bit /= 2) {
        x += TW_SWAP_LANES(vf32, x, bit);
    }
    return x[0];
}

// So many rows of b are read side by side. Gives what comes a little after `at` bytes of the first:
// more of it, or the start of the next such rows.
TW_INLINE uintptr_t soon_after(const tw_matrix *b, int64_t at) {
    int64_t row_bytes = b->columns * b->column_stride;
    at += tw_min(BYTES_AHEAD, row_bytes);
    return (uintptr_t)b->data +
           (uintptr_t)(at < row_bytes ? at : at - row_bytes + b->rows * b->row_stride);
}

// Adds to c the dot products of some rows of a with DOT_COLUMNS rows of b, which have whole
// vectors.
TW_INLINE void add_dots(const tw_matrix *c, const tw_matrix *a, const tw_matrix *b, int rows) {
    vf32 sums[DOT_ROWS][DOT_COLUMNS] = {0};
    for (int64_t k = 0; k < a->columns; k += TW_LANES) {
        uintptr_t soon = soon_after(b, 4 * k);
        TW_UNROLL
        for (int64_t j = 0; j < DOT_COLUMNS; j++) {
            tw_prefetch_near(soon + (uintptr_t)(j * b->row_stride));
            vf32 right = TW_UNALIGNED(vf32, b->data + j * b->row_stride + 4 * k);
            TW_UNROLL
            for (int64_t i = 0; i < rows; i++) {
                vf32 left = TW_UNALIGNED(vf32, a->data + i * a->row_stride + 4 * k);
                sums[i][j] = tw_mad_vf32(left, right, sums[i][j]);
            }
        }
    }
    TW_UNROLL
    for (int64_t i = 0; i < rows; i++) {
        TW_UNROLL
        for (int64_t j = 0; j < DOT_COLUMNS; j++) {
            if (j < c->columns) {
                TW_UNALIGNED(f32, c->data + i * c->row_stride + 4 * j) += sum_of_lanes(sums[i][j]);
            }
        }
    }
}

static void add_dots_of_all_rows(tw_matrix c, tw_matrix a, const tw_matrix *b) {
    for (int64_t left = c.rows, rows = 0; left > 0; left -= rows) {
        rows = left >= DOT_ROWS ? DOT_ROWS : tw_min(left, 2);
        if (rows == DOT_ROWS) {
            add_dots(&c, &a, b, DOT_ROWS);
        } else if (rows == 1) {
            add_dots(&c, &a, b, 1);
        } else {
            add_dots(&c, &a, b, 2);
        }
        c.data += rows * c.row_stride;
        a.data += rows * a.row_stride;
    }
}

// For a B that is contiguous along the depth, as the weights of a linear layer are.
static void multiply_by_dots(tw_panels *panels, const tw_product *p, int64_t rows) {
    if (!p->accumulate) {
        tw_copy_factor(&p->c, &(tw_factor){.dtype = TW_F32});
    }
    int64_t step = tw_max(DOT_BYTES_OF_A / 4 / DOT_DEPTH / rows, 1) * DOT_DEPTH;
    for (int64_t k = 0; k < p->depth; k += step) {
        int64_t depth = tw_min(step, p->depth - k);
        int64_t padded = tw_round_up(depth, TW_LANES);
        tw_factor left = tw_cropped(tw_shifted(p->a, 0, k), depth);
        tw_factor right = tw_cropped(tw_shifted(tw_transposed_factor(p->b), 0, k), depth);
        tw_matrix a = {panels->left, p->c.rows, padded, 4 * padded + TW_CACHE_LINE, 4};
        tw_pack(&a, &left, panels->staging);
        for (int64_t column = 0; column < p->c.columns; column += DOT_COLUMNS) {
            tw_factor part = tw_shifted(right, column, 0);
            const tw_matrix *m = &part.matrix;
            tw_matrix b = {(char *)tw_in_place(&part, DOT_COLUMNS, padded, 4), DOT_COLUMNS, padded,
                           m->row_stride, 4};
            if (!b.data) {
                b.data = panels->right;
                b.row_stride = 4 * padded;
                tw_pack(&b, &part, panels->staging);
            }
            tw_matrix c = {p->c.data + 4 * column, p->c.rows, p->c.columns - column,
                           p->c.row_stride};
            add_dots_of_all_rows(c, a, &b);
        }
    }
}

// Adds to each row of c the rows of b, scaled by a row of a. The rows of b and c have whole
// vectors.
TW_INLINE void add_scaled_as(tw_matrix c, const f32 *a, int64_t a_stride, tw_matrix b, int rows,
                             tw_dtype dtype) {
    vf32 scales[SCALED_ROWS][SCALED_DEPTH];
    for (int64_t i = 0; i < (int64_t)rows * SCALED_DEPTH; i++) {
        scales[i / SCALED_DEPTH][i % SCALED_DEPTH] =
            tw_splat_vf32(a[i / SCALED_DEPTH * a_stride + i % SCALED_DEPTH]);
    }
    for (int64_t j = 0; j < b.columns; j += TW_LANES) {
        vf32 right[SCALED_DEPTH];
        int64_t at = j * (dtype == TW_F32 ? 4 : 2);
        uintptr_t soon = soon_after(&b, at);
        TW_UNROLL
        for (int64_t k = 0; k < SCALED_DEPTH; k++) {
            tw_prefetch_near(soon + (uintptr_t)(k * b.row_stride));
            right[k] = tw_read_as_f32(b.data + k * b.row_stride + at, dtype);
        }
        for (int64_t i = 0; i < rows; i++) {
            vf32 sum = scales[i][0] * right[0];
            TW_UNROLL
            for (int64_t k = 1; k < SCALED_DEPTH; k++) {
                sum = tw_mad_vf32(scales[i][k], right[k], sum);
            }
            TW_UNALIGNED(vf32, c.data + i * c.row_stride + 4 * j) += sum;
        }
    }
}

static void add_scaled(tw_panels *panels, tw_matrix c, const f32 *a, int64_t a_stride,
                       tw_factor b) {
    int bytes = tw_bytes((tw_dtype)b.dtype);
    int64_t inside = tw_clip(b.column, c.columns, b.matrix.columns).end / TW_LANES * TW_LANES;
    // A ragged end would have all of the rows copied, so it is a part of its own.
    for (int64_t done = 0, width = inside; done < c.columns;
         done += width, width = c.columns - done) {
        tw_factor part = tw_shifted(b, 0, done);
        int64_t columns = tw_round_up(width, TW_LANES);
        tw_matrix rows = {(char *)tw_in_place(&part, SCALED_DEPTH, columns, bytes), SCALED_DEPTH,
                          columns, b.matrix.row_stride, bytes};
        if (!rows.data) {
            rows.data = panels->right;
            rows.row_stride = columns * bytes;
            tw_copy_factor(&rows, &part);
        }
        tw_matrix sums = {c.data + 4 * done, .row_stride = c.row_stride};
        if (b.dtype == TW_F16) {
            add_scaled_as(sums, a, a_stride, rows, (int)c.rows, TW_F16);
        } else if (b.dtype == TW_BF16) {
            add_scaled_as(sums, a, a_stride, rows, (int)c.rows, TW_BF16);
        } else {
            add_scaled_as(sums, a, a_stride, rows, (int)c.rows, TW_F32);
        }
    }
}

// With so few rows, calling the micro-kernel would cost as much as waiting for memory.
static void multiply_by_scaling(tw_panels *panels, const tw_product *p) {
    tw_matrix sums = {panels->sums, p->c.rows, p->c.columns,
                      tw_round_up(4 * p->c.columns, TW_CACHE_LINE) | TW_CACHE_LINE, 4};
    tw_copy_factor(&sums, &(tw_factor){.dtype = TW_F32});
    tw_factor left = tw_cropped(p->a, p->depth);
    tw_factor right = tw_transposed_factor(tw_cropped(tw_transposed_factor(p->b), p->depth));
    for (int64_t first = 0; first < p->depth; first += DOT_DEPTH) {
        int64_t depth = tw_round_up(tw_min(DOT_DEPTH, p->depth - first), SCALED_DEPTH);
        tw_factor part = tw_shifted(left, 0, first);
        tw_pack(&(tw_matrix){panels->left, p->c.rows, depth, 4 * depth, 4}, &part, panels->staging);
        for (int64_t k = 0; k < depth; k += SCALED_DEPTH) {
            part = tw_shifted(right, first + k, 0);
            tw_fetch_short_rows(&part, SCALED_DEPTH, p->c.columns);
            add_scaled(panels, sums, (const f32 *)panels->left + k, depth, part);
        }
    }
    tw_copy_factor(&p->c, &(tw_factor){sums, .dtype = TW_F32});
}

bool tw_multiply_thin(tw_panels *panels, const tw_product *p) {
    if (!tw_is_thin(p)) {
        return false;
    }
    const tw_matrix *b = &p->b.matrix;
    int64_t bytes = tw_bytes((tw_dtype)p->b.dtype);
    // The way is chosen for all of A and a row of padding, so that tiles give the same sums
    // whether they are computed together or apart.
    int64_t rows = tw_max(p->c.rows, p->a.matrix.rows + 1);
    if (rows > TW_THIN_ROWS + 1) {
        return false;
    }
    if (b->row_stride == bytes && b->column_stride != bytes && p->dtype == TW_F32 &&
        p->depth >= DEPTH_FOR_EACH_ROW * rows) {
        multiply_by_dots(panels, p, rows);
        return true;
    }
    if (b->column_stride != bytes || b->row_stride <= TW_NEAR_ROW_BYTES ||
        p->depth < LEAST_STREAMED_DEPTH) {
        return false;
    }
    if (p->dtype != TW_F32 || rows > SCALED_ROWS || p->b.rounded || p->accumulate) {
        tw_multiply_blocks(panels, p, true);
        return true;
    }
    for (int64_t column = 0; column < p->c.columns; column += TW_STREAMED_ROW_BYTES / 4) {
        tw_product part = tw_columns_of(*p, column, TW_STREAMED_ROW_BYTES / 4);
        multiply_by_scaling(panels, &part);
    }
    return true;
}
