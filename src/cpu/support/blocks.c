// The blocking of a matrix product. A block of B stays in the level-2 cache while strips of A, read
// where they lie if possible, pass over it. Meanwhile the next strip and the next block are
// fetched.
#include "cpu/support/blocks.h"

#include "cpu/support/sums.h"

enum {
    BLOCK_ROW_BYTES = 512, // or twice that, to pack A less often
    BLOCK_BYTES = TW_LANES == 16 ? 256 << 10 : 128 << 10,
    STRIP_ROW_BYTES = 2048, // so that a strip stays in the level-1 cache from panel to panel
    // A GPU's tensor cores sum float16 products in groups, and scripts' tolerances expect an error
    // as small. Runs of this length have a third of the error of one long sum.
    HALF_RUN = 32,
    BAND_ROWS = 48,      // of A transposed at once: whole strips, and whole squares
    STREAMED_LANES = 16, // a core's prefetcher follows this many rows of B well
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

static tw_lane choose_lane(const tw_product *p, tw_dots dots) {
    if (p->dtype == TW_I32) {
        return dots.bytes && p->b.dtype == TW_I8 ? TW_FOUR_BYTES : TW_TWO_I16;
    }
    bool is_bf16 = p->a.dtype == TW_BF16 && p->b.dtype == TW_BF16 && !p->a.rounded && !p->b.rounded;
    return p->dtype == TW_F64 ? TW_ONE_F64 : is_bf16 && dots.bf16 ? TW_TWO_BF16 : TW_ONE_F32;
}

// The rows of A that are needed after `row`: further down, or at the top of the next block, or in
// the tile below. The fetch is spread over so many panels.
static void aim_at_a(const tw_blocking *p, int64_t row, int64_t panels, tw_prefetch *ahead) {
    const tw_factor *a = &p->whole->a;
    int64_t k = p->k;
    if (row >= p->whole->c.rows) {
        k = k + p->depth < p->whole->depth ? k + p->depth : 0;
        row -= k ? p->whole->c.rows : 0;
    }
    int64_t bytes = is_turned(a) ? 0 : a->matrix.column_stride;
    ahead->a = tw_address_in(a, row, k);
    ahead->a_stride = bytes ? a->matrix.row_stride : 0;
    ahead->a_step =
        TW_CACHE_LINE / tw_lane_bytes(p->lane) * tw_lane_elements(p->lane) * bytes / panels;
}

static void aim_at_output(const tw_blocking *p, int64_t row, int64_t columns, int64_t turns,
                          tw_prefetch *ahead) {
    const tw_destination *output = &p->whole->output;
    ahead->a = tw_destination_at(output, row, p->column);
    ahead->a_stride = output->row_stride;
    ahead->a_step = tw_min(tw_divide_up(columns * output->column_stride, turns), TW_CACHE_LINE);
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
    if (count == 1) {
        tw_pack(&band, a, p->panels->staging);
    } else {
        tw_pack_groups(&band, p->lane, a, depth, p->flip, p->panels->staging);
    }
    return rows;
}

// How often the micro-kernel prefetches in one panel.
static int64_t turns_in(const tw_block_of_b *b, const tw_blocking *p) {
    return tw_divide_up(b->lanes * tw_lane_bytes(p->lane), TW_CACHE_LINE);
}

static void multiply_strip(const tw_block_of_b *b, const tw_blocking *p, const tw_matrix *c,
                           int64_t row, tw_strip *strip) {
    int64_t row_bytes = c->columns * c->column_stride;
    int64_t panels = tw_divide_up(row_bytes, TW_PANEL_BYTES);
    bool fetches_output = p->whole->output.row_stride && p->k + p->depth >= p->whole->depth;
    int64_t for_a = fetches_output ? tw_divide_up(panels, 2) : panels;
    aim_at_a(p, row + strip->rows, for_a, &strip->ahead);
    for (int64_t i = 0; i < panels; i++) {
        if (i == for_a) {
            aim_at_output(p, row, c->columns, (panels - i) * turns_in(b, p), &strip->ahead);
        }
        strip->b = b->data + i * b->panel_stride;
        strip->c = c->data + row * c->row_stride + i * TW_PANEL_BYTES;
        strip->row_bytes = (int)tw_min(row_bytes - i * TW_PANEL_BYTES, TW_PANEL_BYTES);
        strip->excess = p->flip ? strip->b + b->lanes * b->row_stride : NULL;
        tw_multiply_strip(strip);
    }
}

static void multiply_block(const tw_blocking *p, const tw_product *part) {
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
    int64_t turns = strips * tw_divide_up(row_bytes, TW_PANEL_BYTES) * turns_in(&b, p);
    strip.ahead.b = (uintptr_t)(b.next_bytes ? b.next : b.data);
    strip.ahead.b_step = tw_min(b.next_bytes / turns, (int64_t)TW_B_LINES_AHEAD * TW_CACHE_LINE);

    for (int64_t row = 0, placed = 0; row < part->c.rows; row += strip.rows, taller--) {
        strip.a =
            row + height + (taller > 0) <= placed ? strip.a + strip.rows * strip.a_stride : NULL;
        strip.rows = (int)height + (taller > 0);
        if (!strip.a) {
            tw_factor rest = tw_shifted(*a, row, 0);
            int64_t most = is_turned(a) || p->streams ? BAND_ROWS : strip.rows;
            placed = row + place_a(p, &rest, part->c.rows - row, most, part->depth, &strip);
        }
        multiply_strip(&b, p, &part->c, row, &strip);
    }
}

static void choose_block(tw_blocking *p) {
    const tw_product *whole = p->whole;
    int64_t bytes = tw_lane_bytes(p->lane);
    int64_t lanes = STREAMED_LANES;
    if (p->streams) {
        // A ragged end would have the whole block packed, so it is a block of its own.
        int64_t inside = tw_clip(whole->b.column, whole->c.columns, whole->b.matrix.columns).end;
        p->width = tw_min(tw_max(inside / TW_LANES, 1) * TW_LANES, TW_STREAMED_ROW_BYTES / bytes);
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

void tw_multiply_blocks(tw_panels *panels, const tw_product *product, bool streams) {
    tw_blocking p = {
        panels, product,
        choose_lane(product, panels->uses_every_dot ? (tw_dots){true, true} : tw_find_dots()),
        .streams = streams};
    p.flip = p.lane == TW_FOUR_BYTES && product->a.dtype != TW_DOT_BYTE_A ? 0x80808080 : 0;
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
            multiply_block(&p, &part);
        }
    }
}
