// Products whose A has few rows. Each element of B is used about once, so packing it would cost
// more than the arithmetic, and what counts is to read B in long runs.
#include "cpu/gemm/thin.h"

enum {
    PART_LANES = 1024, // or more, while A stays in the level-1 cache
    BYTES_OF_A = 32 << 10,
    LEAST_ROWS = 2,
    MOST_LANES = BYTES_OF_A / 4 / LEAST_ROWS,
    DEPTH_FOR_EACH_ROW = 32, // with less, adding up the lanes costs more than transposing B
    FREE_ROWS = 3,
    LEAST_STREAMED_DEPTH = 128,
};

_Static_assert((TW_THIN_ROWS + 1) * (TW_STREAMED_ROW_BYTES + 2 * TW_CACHE_LINE) <=
                       TW_PANEL_BUFFER_BYTES &&
                   4 * PART_LANES <= TW_STREAMED_ROW_BYTES &&
                   4 * MOST_LANES * TW_LANES <= TW_PANEL_BUFFER_BYTES,
               "rows of A, B and C fit their buffers, and A a vector of rows wide");

// Flipping adds a constant to each byte of B, and so a multiple of a row of A to each of its sums.
static void take_away_excess(const tw_thin_part *p) {
    for (int64_t i = 0; i < p->c.rows; i++) {
        vf32 sums = {0};
        for (int64_t k = 0; k < p->a.columns; k += TW_LANES) {
            vf32 lanes = TW_UNALIGNED(vf32, p->a.data + i * p->a.row_stride + 4 * k);
            sums = tw_sum_four_bytes(sums, TW_SPLAT(vu32, p->flip), lanes);
        }
        u32 excess = ((vu32)tw_total(TW_FOUR_BYTES, sums))[0];
        for (int64_t j = 0; j < p->c.columns; j++) {
            TW_UNALIGNED(u32, p->c.data + i * p->c.row_stride + 4 * j) -= excess;
        }
    }
}

static bool multiply_in_parts(tw_worker *worker, const tw_product *p, int64_t rows,
                              bool (*add)(tw_worker *, const tw_thin_part *)) {
    tw_panels *panels = worker->panels;
    if (!p->accumulate) {
        tw_copy_factor(&p->c, &(tw_factor){.dtype = p->dtype});
    }
    tw_lane lane = tw_choose_lane(panels, p, &p->a);
    // With so few rows, widening B costs no more than looking through it for subnormals.
    lane = lane == TW_TWO_BF16 && rows <= TW_SCALED_ROWS ? TW_ONE_F32 : lane;
    int64_t count = tw_lane_elements(lane);
    int64_t step = tw_max(BYTES_OF_A / 4 / PART_LANES / rows, 1) * PART_LANES * count;
    tw_thin_part part = {panels, p->c, .reading = tw_reading_of(&p->b, lane),
                         .flip = tw_flip_of(&p->b, lane)};
    for (int64_t k = 0; k < p->depth; k += step) {
        part.depth = tw_min(step, p->depth - k);
        int64_t lanes = tw_round_up(tw_divide_up(part.depth, count), TW_CACHE_LINE / 4);
        tw_factor a = tw_shifted(p->a, 0, k);
        part.a = (tw_matrix){panels->left, p->c.rows, lanes, 4 * lanes + TW_CACHE_LINE, 4};
        tw_pack_lanes(&part.a, lane, &a, part.depth, 0, panels->staging);
        part.b = tw_transposed_factor(
            tw_cropped(tw_transposed_factor(tw_shifted(p->b, k, 0)), part.depth));
        if (add(worker, &part)) {
            return true;
        }
        if (part.flip) {
            take_away_excess(&part);
        }
    }
    return false;
}

// Its sums are in a buffer, whose rows are aligned and have whole vectors.
static bool multiply_by_scaling(tw_worker *worker, const tw_product *p, int64_t rows) {
    for (int64_t column = 0; column < p->c.columns; column += TW_STREAMED_ROW_BYTES / 4) {
        tw_product part = tw_columns_of(*p, column, TW_STREAMED_ROW_BYTES / 4);
        tw_matrix c = part.c;
        part.c.data = worker->panels->sums;
        part.c.row_stride = tw_round_up(4 * c.columns, TW_CACHE_LINE) | TW_CACHE_LINE;
        if (p->accumulate) {
            tw_copy_factor(&part.c, &(tw_factor){c, .dtype = p->dtype});
        }
        if (multiply_in_parts(worker, &part, rows, tw_add_by_scaling)) {
            return true;
        }
        tw_copy_factor(&c, &(tw_factor){part.c, .dtype = p->dtype});
    }
    return false;
}

bool tw_multiply_thin(tw_worker *worker, const tw_product *p) {
    const tw_matrix *b = &p->b.matrix;
    int64_t bytes = tw_bytes((tw_dtype)p->b.dtype);
    // The way is chosen for all of A and a row of padding, so that tiles give the same sums
    // whether they are computed together or apart.
    int64_t rows = tw_max(tw_max(p->c.rows, p->a.matrix.rows + 1), LEAST_ROWS);
    if (rows > TW_THIN_ROWS + 1) {
        return tw_multiply_blocks(worker, p, false);
    }
    if (b->row_stride == bytes && b->column_stride != bytes && p->dtype != TW_F64 &&
        p->depth >= DEPTH_FOR_EACH_ROW * tw_max(rows - FREE_ROWS, 1)) {
        return multiply_in_parts(worker, p, rows, tw_add_by_dots);
    }
    bool is_far = b->row_stride > TW_NEAR_ROW_BYTES && p->depth >= LEAST_STREAMED_DEPTH;
    // The micro-kernel reads near rows in place too, unless they have to be converted.
    if (b->column_stride == bytes && p->dtype != TW_F64 && rows <= TW_SCALED_ROWS &&
        (is_far || bytes == 2)) {
        return multiply_by_scaling(worker, p, rows);
    }
    return tw_multiply_blocks(worker, p, b->column_stride == bytes && is_far);
}
