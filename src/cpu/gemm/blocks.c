// The blocking of a matrix product. A block of B stays in the level-2 cache while strips of A, read
// where they lie if possible, pass over it. Meanwhile the next strip and the next block are
// fetched.
#include "cpu/gemm/blocks.h"

#include "cpu/gemm/flushing.h"

enum {
    BLOCK_ROW_BYTES = 512, // or twice that, to pack A less often
    BLOCK_BYTES = TW_B_BLOCK_BYTES,
    STRIP_ROW_BYTES = 2048, // so that a strip stays in the level-1 cache from panel to panel
    // A GPU's tensor cores sum float16 products in groups, and scripts' tolerances expect an error
    // as small. Runs of this length have a third of the error of one long sum.
    HALF_RUN = 32,
    BAND_ROWS = 48,      // of A transposed at once: whole strips, and whole squares
    STREAMED_LANES = 16, // a core's prefetcher follows this many rows of B well
    // Several strips read a streamed block, so it is packed: rows that are a power of two apart
    // would evict each other.
    SHARED_LANES = 32,
    SHARED_ROW_BYTES = 4096,
};

_Static_assert(BLOCK_BYTES + 2 * BLOCK_ROW_BYTES <= TW_PANEL_BUFFER_BYTES &&
                   BAND_ROWS * 2 * STRIP_ROW_BYTES <= TW_PANEL_BUFFER_BYTES,
               "a block of B and a band of A each fit a buffer");

static int64_t at_most(int64_t size, int wish) {
    return wish ? tw_min(size, wish) : size;
}

static bool is_turned(const tw_factor *f) {
    return f->matrix.column_stride != tw_bytes((tw_dtype)f->dtype);
}

// What strips fetch beside B. A strip's first panels take the rows of A that come next, and its
// last ones, in the last block, its own rows of the output.
typedef struct {
    int64_t panels_for_a, a_step, output_step;
    // While B streams, they take its next block instead, as many rows at a time as they are high.
    int64_t rows_of_b;
} lookahead;

// `turns` is how often the micro-kernel prefetches in one panel.
static lookahead plan_lookahead(const tw_blocking *p, int64_t columns, int64_t panels,
                                int64_t turns) {
    const tw_product *whole = p->whole;
    const tw_matrix *a = &whole->a.matrix;
    lookahead l = {.panels_for_a = (panels + 1) / 2};
    bool is_in_cache =
        !whole->a.constant && (double)a->rows * (double)a->row_stride <= (double)BLOCK_BYTES;
    if (!is_in_cache && !is_turned(&whole->a)) {
        int64_t elements =
            (int64_t)TW_CACHE_LINE / tw_lane_bytes(p->lane) * tw_lane_elements(p->lane);
        l.a_step = elements * a->column_stride / l.panels_for_a;
    }
    if (whole->output.row_stride && panels > 1 && p->k + p->depth >= whole->depth) {
        l.output_step = tw_min(
            tw_divide_up(columns * whole->output.column_stride, panels / 2 * turns), TW_CACHE_LINE);
    }
    return l;
}

// The row of A that is needed after those above `row`: that one, or the first of the next block, or
// of the tile below.
static uintptr_t next_row_of_a(const tw_blocking *p, int64_t row) {
    int64_t k = p->k;
    if (row >= p->whole->c.rows) {
        k = k + p->depth < p->whole->depth ? k + p->depth : 0;
        row -= k ? p->whole->c.rows : 0;
    }
    return tw_address_in(&p->whole->a, row, k);
}

static void aim(tw_prefetch *ahead, uintptr_t rows, int64_t stride, int64_t step) {
    ahead->a = rows;
    ahead->a_stride = stride;
    ahead->a_step = step;
}

// Makes up to so many rows ready for strips, and says how many. It packs no more than `band`.
static int64_t place_a(const tw_blocking *p, const tw_factor *a, int64_t rows, int64_t band_rows,
                       int64_t depth, tw_strip *strip) {
    int count = tw_lane_elements(p->lane);
    int bytes = tw_lane_bytes(p->lane);
    if (strip->depth * count == depth && !p->flip) {
        int64_t inside = tw_max(tw_clip(a->row, rows, a->matrix.rows).end, strip->rows);
        strip->a = tw_in_place(a, inside, depth, bytes / count);
        strip->a_stride = a->matrix.row_stride;
        if (strip->a) {
            return inside;
        }
    }
    rows = tw_min(rows, band_rows);
    strip->a = p->panels->left;
    // An odd number of lines spreads the rows over the cache's sets.
    strip->a_stride = (tw_divide_up(strip->depth * bytes, TW_CACHE_LINE) | 1) * TW_CACHE_LINE;
    tw_matrix band = {p->panels->left, rows, strip->depth, strip->a_stride, bytes};
    tw_pack_lanes(&band, p->lane, a, depth, p->flip, p->panels->staging);
    return rows;
}

static void aim_at_next_block(const tw_blocking *p, lookahead *l, int64_t panel, tw_strip *strip) {
    const tw_factor *b = &p->whole->b;
    uintptr_t start = tw_address_in(b, p->k + p->depth + l->rows_of_b - strip->rows, p->column);
    if (panel == 0 || strip->ahead.a - start >= (uintptr_t)(p->width * b->matrix.column_stride)) {
        aim(&strip->ahead, tw_address_in(b, p->k + p->depth + l->rows_of_b, p->column),
            b->matrix.row_stride, l->rows_of_b < p->depth ? TW_CACHE_LINE : 0);
        l->rows_of_b += strip->rows;
    }
}

static void multiply_tiny_strip(const tw_block_of_b *b, int64_t row_bytes, tw_strip strip) {
    strip.lane = TW_TWO_TINY_BF16;
    for (int64_t at = 0; at < row_bytes; at += TW_VECTOR_BYTES, strip.c += TW_VECTOR_BYTES) {
        strip.b = b->data + at / TW_PANEL_BYTES * b->panel_stride + at % TW_PANEL_BYTES;
        strip.row_bytes = (int)tw_min(row_bytes - at, TW_VECTOR_BYTES);
        tw_multiply_strip(&strip);
    }
}

static void multiply_strip(const tw_blocking *p, const tw_block_of_b *b, lookahead *l,
                           const tw_matrix *c, int64_t row, tw_strip *strip) {
    const tw_destination *output = &p->whole->output;
    aim(&strip->ahead, next_row_of_a(p, row + strip->rows), p->whole->a.matrix.row_stride,
        l->a_step);
    strip->b = b->data;
    strip->c = c->data + row * c->row_stride;
    if (tw_flushes(p->lane) &&
        tw_may_flush(tw_least_exponent(strip->a, strip->rows, strip->a_stride, 4 * strip->depth),
                     b->least_exponent)) {
        multiply_tiny_strip(b, c->columns * c->column_stride, *strip);
        return;
    }
    for (int64_t i = 0, left = c->columns * c->column_stride; left > 0;
         i++, left -= TW_PANEL_BYTES) {
        if (p->streams && p->is_shared) {
            aim_at_next_block(p, l, i, strip);
        } else if (i == l->panels_for_a) {
            aim(&strip->ahead, tw_destination_at(output, row, p->column), output->row_stride,
                l->output_step);
        }
        strip->row_bytes = (int)tw_min(left, TW_PANEL_BYTES);
        strip->excess = p->flip ? strip->b + b->lanes * b->row_stride : NULL;
        tw_multiply_strip(strip);
        strip->b += b->panel_stride;
        strip->c += TW_PANEL_BYTES;
    }
}

static bool multiply_block(tw_worker *worker, const tw_blocking *p, const tw_product *part) {
    tw_block_of_b b = tw_prepare_b(p, part);
    const tw_factor *a = &part->a;
    int64_t count = tw_lane_elements(p->lane);
    int64_t row_bytes = part->c.columns * tw_lane_bytes(p->lane);
    int64_t run = a->dtype == TW_F16 || a->rounded == TW_F16 ? HALF_RUN : part->depth;
    tw_strip strip = {.c_stride = part->c.row_stride,
                      .b_stride = b.row_stride,
                      .depth = b.lanes,
                      .run = part->dtype == TW_I32 ? b.lanes
                                                   : tw_divide_up(at_most(run, part->run), count),
                      .lane = p->lane,
                      .accumulate = part->accumulate};

    // Strips of nearly equal height, since a very low one would leave the pipelines idle.
    int64_t strips =
        tw_divide_up(part->c.rows, at_most(tw_strip_rows(row_bytes), part->block_rows));
    int64_t height = part->c.rows / strips;
    int64_t taller = part->c.rows % strips;
    int64_t panels = tw_divide_up(row_bytes, TW_PANEL_BYTES);
    int64_t turns = tw_divide_up(b.lanes * tw_lane_bytes(p->lane), TW_CACHE_LINE);
    lookahead l = plan_lookahead(p, part->c.columns, panels, turns);
    strip.ahead.b = (uintptr_t)(b.next_bytes ? b.next : b.data);
    strip.ahead.b_step =
        tw_min(b.next_bytes / (strips * panels * turns), (int64_t)TW_B_LINES_AHEAD * TW_CACHE_LINE);

    for (int64_t row = 0, placed = 0; row < part->c.rows; row += strip.rows, taller--) {
        strip.a =
            row + height + (taller > 0) <= placed ? strip.a + strip.rows * strip.a_stride : NULL;
        strip.rows = (int)height + (taller > 0);
        if (!strip.a) {
            tw_factor rest = tw_shifted(*a, row, 0);
            int64_t most = is_turned(a) || p->streams ? BAND_ROWS : strip.rows;
            placed = row + place_a(p, &rest, part->c.rows - row, most, part->depth, &strip);
        }
        multiply_strip(p, &b, &l, &part->c, row, &strip);
        if (tw_must_stop(worker, TW_STRIP_ROWS * part->c.columns * part->depth)) {
            return true;
        }
    }
    return false;
}

static void choose_block(tw_blocking *p) {
    const tw_product *whole = p->whole;
    int64_t bytes = tw_lane_bytes(p->lane);
    int64_t lanes = STREAMED_LANES;
    if (p->streams) {
        // A ragged end would have the whole block packed, so it is a block of its own.
        int64_t inside = tw_clip(whole->b.column, whole->c.columns, whole->b.matrix.columns).end;
        p->is_shared = whole->a.matrix.rows > TW_MR;
        p->width = tw_min(tw_max(inside / TW_LANES, 1) * TW_LANES,
                          (p->is_shared ? SHARED_ROW_BYTES : TW_STREAMED_ROW_BYTES) / bytes);
        lanes = p->is_shared ? SHARED_LANES : lanes;
    } else {
        // The depth does not depend on the tile, so neither does the rounding.
        int64_t row_bytes = tw_packs_a(whole) ? 2 * BLOCK_ROW_BYTES : BLOCK_ROW_BYTES;
        p->width = at_most(tw_min(whole->c.columns, row_bytes / bytes), whole->block_columns);
        lanes = tw_min(BLOCK_BYTES / row_bytes, STRIP_ROW_BYTES / bytes);
        // Blocks of nearly equal depth, in whole cache lines.
        int64_t needed = tw_divide_up(whole->depth, tw_lane_elements(p->lane));
        lanes =
            tw_min(tw_round_up(tw_divide_up(needed, tw_divide_up(needed, lanes)), HALF_RUN), lanes);
    }
    p->depth = at_most(lanes * tw_lane_elements(p->lane), whole->block_depth);
}

bool tw_multiply_blocks(tw_worker *worker, const tw_product *product, bool streams) {
    tw_panels *panels = worker->panels;
    tw_lane lane = tw_choose_lane(panels, product, &product->b);
    tw_blocking p = {panels, product, lane, tw_flip_of(&product->a, lane), streams};
    choose_block(&p);
    for (p.column = 0; p.column < product->c.columns; p.column += p.width) {
        for (p.k = 0; p.k < product->depth; p.k += p.depth) {
            tw_product part = tw_columns_of(*product, p.column, p.width);
            part.a = tw_shifted(part.a, 0, p.k);
            part.b = tw_shifted(part.b, p.k, 0);
            part.depth = tw_min(p.depth, part.depth - p.k);
            part.accumulate |= p.k > 0;
            if (streams) {
                tw_fetch_short_rows(&part.b, part.depth, part.c.columns);
            }
            if (multiply_block(worker, &p, &part)) {
                return true;
            }
        }
    }
    return false;
}
