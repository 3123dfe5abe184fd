// Packs neighbours along the depth into 32-bit lanes, for the dot-product instructions.
#include "cpu/gemm/reading.h"

// `to` has contiguous rows of whole vectors. With `is_across` its rows step along the depth.
TW_INLINE void group(tw_matrix to, const char *from, int64_t stride, bool is_across, uint32_t flip,
                     tw_reading r) {
    int64_t count = tw_lane_elements(r.lane);
    int64_t bytes = tw_bytes_read(r);
    for (int64_t row = 0; row < to.rows; row++, from += is_across ? count * stride : stride) {
        for (int64_t i = 0; i < to.columns; i += TW_LANES) {
            vu32 lanes = is_across ? tw_read_across(from + i * bytes, stride, r)
                                   : tw_read_along(from + i * count * bytes, r);
            TW_UNALIGNED(vu32, to.data + row * to.row_stride + 4 * i) = lanes ^ flip;
        }
    }
}

void tw_pack_lanes(const tw_matrix *to, tw_lane lane, const tw_factor *from, int64_t depth,
                   uint32_t flip, char *staging) {
    int bytes = tw_bytes((tw_dtype)from->dtype);
    int64_t count = tw_lane_elements(lane);
    tw_factor source = tw_cropped(*from, depth);
    if (count == 1) {
        tw_pack(to, &source);
        return;
    }
    const char *lanes = tw_in_place(&source, to->rows, to->columns * count, 4 / (int)count);
    if (lanes && !flip) {
        tw_matrix grouped = {(char *)lanes, to->rows, to->columns, source.matrix.row_stride, 4};
        tw_copy_factor(to, &(tw_factor){grouped, .dtype = TW_I32});
        return;
    }

    // Grouping runs along the source's contiguous axis, and a copy transposes what it makes.
    bool is_across = source.matrix.row_stride == bytes && source.matrix.column_stride != bytes;
    source = is_across ? tw_transposed_factor(source) : source;
    tw_matrix wanted = is_across ? tw_transposed(*to) : *to;
    int64_t width = tw_round_up(wanted.columns, TW_LANES);
    bool is_direct = wanted.column_stride == 4 && wanted.row_stride >= 4 * width;
    tw_matrix made = is_direct ? wanted : (tw_matrix){staging, wanted.rows, width, 4 * width, 4};

    tw_matrix elements = {staging + 4 * width * made.rows,
                          is_across ? made.rows * count : made.rows,
                          is_across ? width : width * count};
    elements.row_stride = elements.columns * bytes;
    elements.column_stride = bytes;
    const char *data = tw_in_place(&source, elements.rows, elements.columns, bytes);
    int64_t stride = source.matrix.row_stride;
    if (!data) {
        tw_copy_factor(&elements, &source);
        data = elements.data;
        stride = elements.row_stride;
    }
    tw_reading r = tw_reading_of(from, lane);
    TW_WITH_READING(r, group, made, data, stride, is_across, flip)
    if (!is_direct) {
        tw_copy_factor(&wanted, &(tw_factor){made, .dtype = TW_I32});
    }
}
