// Makes a block of B ready for strips, and guesses where the block after it is.
#include "cpu/gemm/blocks.h"
#include "cpu/gemm/flushing.h"
#include "cpu/gemm/reading.h"

// Flipping adds a constant to each byte of A, and so this to each sum. It goes after each panel.
static void find_excess(const tw_block_of_b *b, char *data, int64_t row_bytes) {
    for (int64_t done = 0; done < row_bytes; done += b->row_stride, data += b->panel_stride) {
        int64_t vectors = tw_min(b->row_stride, row_bytes - done) / TW_VECTOR_BYTES;
        vf32 sums[TW_STRIP_VECTORS] = {0};
        char *row = data;
        for (int64_t k = 0; k < b->lanes; k++, row += b->row_stride) {
            TW_UNROLL
            for (int64_t j = 0; j < TW_STRIP_VECTORS; j++) {
                vf32 lanes = TW_UNALIGNED(vf32, row + tw_min(j, vectors - 1) * TW_VECTOR_BYTES);
                sums[j] = tw_sum_four_bytes(sums[j], TW_SPLAT(vu32, TW_FLIP), lanes);
            }
        }
        TW_UNROLL
        for (int64_t j = 0; j < TW_STRIP_VECTORS; j++) {
            TW_UNALIGNED(vf32, row + tw_min(j, vectors - 1) * TW_VECTOR_BYTES) = sums[j];
        }
    }
}

// A matrix instruction wants two lanes of a column side by side. Each two rows become one with the
// first half of every vector's columns, and one with the second.
static void zip_rows(const tw_block_of_b *b, char *data, int64_t row_bytes) {
    for (int64_t done = 0; done < row_bytes; done += b->row_stride, data += b->panel_stride) {
        int64_t width = tw_min(b->row_stride, row_bytes - done);
        for (int64_t k = 0; k < b->lanes; k += 2) {
            char *row = data + k * b->row_stride;
            for (char *at = row; at < row + width; at += TW_VECTOR_BYTES) {
                vi32 upper = TW_UNALIGNED(vi32, at);
                vi32 lower = TW_UNALIGNED(vi32, at + b->row_stride);
                TW_UNALIGNED(vi32, at) = tw_zip(upper, lower, 1, 0);
                TW_UNALIGNED(vi32, at + b->row_stride) = tw_zip(upper, lower, 1, 1);
            }
        }
    }
}

static i32 least_exponent(const tw_block_of_b *b, const char *panel, int64_t row_bytes) {
    int64_t least = INT32_MAX;
    for (int64_t done = 0; done < row_bytes; done += b->row_stride, panel += b->panel_stride) {
        int64_t width = tw_min(b->row_stride, row_bytes - done);
        least = tw_min(least, tw_least_exponent(panel, b->lanes, b->row_stride, width));
    }
    return (i32)least;
}

// Reads B in whole rows, and not panel by panel, since each row is likely in a page of its own.
TW_INLINE void copy_into_panels(const char *from, int64_t stride, tw_block_of_b b, char *data,
                                int64_t row_bytes, tw_reading r) {
    enum { LANES_AHEAD = 4 };
    const int64_t count = tw_lane_elements(r.lane);
    for (int64_t k = 0; k < b.lanes; k++, from += count * stride, data += b.row_stride) {
        for (int64_t at = 0; at < row_bytes; at += TW_VECTOR_BYTES) {
            const char *source = from + at / 4 * tw_bytes_read(r);
            // The vectors of one line take turns to fetch that of each row in a group.
            int64_t ahead = LANES_AHEAD * count + at / TW_VECTOR_BYTES % count;
            tw_prefetch_near((uintptr_t)source + (uintptr_t)(ahead * stride));
            char *to = data + at / TW_PANEL_BYTES * b.panel_stride + at % TW_PANEL_BYTES;
            TW_UNALIGNED(vu32, to) = tw_read_across(source, stride, r);
        }
    }
}

static void pack_block(const tw_blocking *p, const tw_product *part, const tw_block_of_b *b,
                       char *data, int64_t row_bytes) {
    int64_t bytes = tw_lane_bytes(p->lane);
    tw_reading r = tw_reading_of(&part->b, p->lane);
    const char *rows = tw_readable(part->b, r, part->depth, row_bytes / bytes);
    if (rows && part->depth == b->lanes * tw_lane_elements(p->lane)) {
        TW_WITH_READING(r, copy_into_panels, rows, part->b.matrix.row_stride, *b, data, row_bytes)
        return;
    }
    for (int64_t done = 0; done < row_bytes; done += b->row_stride, data += b->panel_stride) {
        tw_matrix panel = {data, b->lanes, tw_min(b->row_stride, row_bytes - done) / bytes,
                           b->row_stride, bytes};
        tw_factor source = tw_shifted(part->b, 0, done / bytes);
        if (tw_lane_elements(p->lane) == 1) {
            tw_pack(&panel, &source);
            continue;
        }
        tw_matrix turned = tw_transposed(panel);
        source = tw_transposed_factor(source);
        tw_pack_lanes(&turned, p->lane, &source, part->depth, 0, p->panels->staging);
    }
}

// Whether packing would not pay, although B's rows may be out of the micro-kernel's best shape.
static bool is_better_in_place(const tw_blocking *p, const tw_product *part, const char *data,
                               int64_t row_bytes) {
    int64_t stride = part->b.matrix.row_stride;
    bool is_near =
        stride <= TW_NEAR_ROW_BYTES && ((uintptr_t)data | (uintptr_t)stride) % TW_VECTOR_BYTES == 0;
    bool is_much_used =
        part->b.constant && tw_max(part->c.rows, part->a.matrix.rows) > TW_THIN_ROWS;
    return (p->streams && !p->is_shared) || part->c.rows <= tw_strip_rows(row_bytes) ||
           (is_near && (!is_much_used || stride == tw_min(row_bytes, TW_PANEL_BYTES)));
}

tw_block_of_b tw_prepare_b(const tw_blocking *p, const tw_product *part) {
    int bytes = tw_lane_bytes(p->lane);
    int64_t row_bytes = tw_round_up(part->c.columns * bytes, TW_VECTOR_BYTES);
    int64_t stride = part->b.matrix.row_stride;
    const char *direct = tw_in_place(&part->b, part->depth, row_bytes / bytes, bytes);
    if (direct && is_better_in_place(p, part, direct, row_bytes)) {
        // A loop round the product most likely goes on down a narrow B.
        int64_t size = part->b.constant && stride == row_bytes ? part->depth * stride : 0;
        return (tw_block_of_b){direct, part->depth, stride, TW_PANEL_BYTES, direct + size, size};
    }
    int64_t lanes = tw_divide_up(part->depth, tw_lane_elements(p->lane));
    tw_block_of_b b = {.lanes = tw_round_up(lanes, tw_step_lanes(p->lane)),
                       .row_stride = tw_min(row_bytes, TW_PANEL_BYTES)};
    b.panel_stride = b.row_stride * (b.lanes + (p->lane == TW_FOUR_BYTES || tw_flushes(p->lane)));
    int64_t size = tw_divide_up(row_bytes, b.row_stride) * b.panel_stride;
    char *data = p->panels->right;
    tw_panel_shape shape = {part->depth, row_bytes, p->lane, size};
    bool is_cacheable = part->b.constant && !p->streams;
    bool was_cached = is_cacheable && tw_find_panel(p->panels, &part->b, shape, &data);
    if (!was_cached) {
        pack_block(p, part, &b, data, row_bytes);
    }
    if (!was_cached && p->lane == TW_FOUR_BYTES) {
        find_excess(&b, data, row_bytes);
    }
    if (!was_cached && tw_is_mma(p->lane)) {
        zip_rows(&b, data, row_bytes);
    }
    if (tw_flushes(p->lane)) {
        char *kept = data + b.lanes * b.row_stride; // after the first panel
        if (!was_cached) {
            TW_UNALIGNED(i32, kept) = least_exponent(&b, data, row_bytes);
        }
        b.least_exponent = TW_UNALIGNED(i32, kept);
    }
    p->panels->first_block = p->k == 0 ? data : p->panels->first_block;
    b.data = data;
    // Blocks lie in the order in which they were packed, and after the last of several the next
    // tile starts again. Fetching a block that is still to be packed costs more than it saves.
    bool is_last = p->k > 0 && p->k + p->depth >= p->whole->depth;
    b.next =
        is_last || !tw_is_in_use(p->panels, data + size) ? p->panels->first_block : data + size;
    b.next_bytes = was_cached && b.next != data ? size : 0;
    return b;
}
