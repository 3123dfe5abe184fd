// Packs neighbours along the depth into 32-bit lanes, for the dot-product instructions.
#include "cpu/support/product.h"

typedef i8 pairs_i8 __attribute__((vector_size(2 * TW_LANES)));
typedef u8 pairs_u8 __attribute__((vector_size(2 * TW_LANES)));
typedef i16 pairs_i16 __attribute__((vector_size(4 * TW_LANES)));

// A vector of lanes, from elements that are adjacent along the depth.
TW_INLINE vu32 read_along(const char *from, tw_lane lane, tw_dtype dtype) {
    if (lane != TW_TWO_I16) {
        return TW_UNALIGNED(vu32, from);
    }
    return dtype == TW_I8 ? (vu32)TW_CONVERT(TW_UNALIGNED(pairs_i8, from), pairs_i16)
                          : (vu32)TW_CONVERT(TW_UNALIGNED(pairs_u8, from), pairs_i16);
}

// Likewise from elements that are `stride` apart along the depth, and adjacent from lane to lane.
TW_INLINE vu32 read_across(const char *from, int64_t stride, tw_lane lane, tw_dtype dtype) {
    int count = tw_lane_elements(lane);
    vu32 lanes = {0};
    TW_UNROLL
    for (int i = 0; i < count; i++, from += stride) {
        vu16 x = lane == TW_TWO_BF16 ? TW_UNALIGNED(vu16, from)
                 : lane == TW_TWO_I16 && dtype == TW_I8
                     ? (vu16)TW_CONVERT(TW_UNALIGNED(vi8, from), vi16)
                     : TW_CONVERT(TW_UNALIGNED(vu8, from), vu16);
        lanes |= TW_CONVERT(x, vu32) << (i * 32 / count);
    }
    return lanes;
}

// `to` has contiguous rows of whole vectors. With `is_across` its rows step along the depth.
TW_INLINE void group_as(tw_matrix to, const char *from, int64_t stride, bool is_across,
                        tw_lane lane, tw_dtype dtype, uint32_t flip) {
    int64_t count = tw_lane_elements(lane);
    int64_t bytes = lane == TW_TWO_BF16 ? 2 : 1;
    for (int64_t row = 0; row < to.rows; row++, from += is_across ? count * stride : stride) {
        for (int64_t i = 0; i < to.columns; i += TW_LANES) {
            vu32 lanes = is_across ? read_across(from + i * bytes, stride, lane, dtype)
                                   : read_along(from + i * count * bytes, lane, dtype);
            TW_UNALIGNED(vu32, to.data + row * to.row_stride + 4 * i) = lanes ^ flip;
        }
    }
}

static void group(tw_matrix to, const char *from, int64_t stride, bool is_across, tw_lane lane,
                  tw_dtype dtype, uint32_t flip) {
    if (lane == TW_TWO_BF16) {
        group_as(to, from, stride, is_across, TW_TWO_BF16, dtype, flip);
    } else if (lane == TW_TWO_I16) {
        group_as(to, from, stride, is_across, TW_TWO_I16, dtype, flip);
    } else {
        group_as(to, from, stride, is_across, TW_FOUR_BYTES, dtype, flip);
    }
}

void tw_pack_groups(const tw_matrix *to, tw_lane lane, const tw_factor *from, int64_t depth,
                    uint32_t flip, char *staging) {
    tw_dtype dtype = (tw_dtype)from->dtype;
    int bytes = tw_bytes(dtype);
    int64_t count = tw_lane_elements(lane);
    tw_factor source = tw_cropped(*from, depth);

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
    const char *in_place = tw_in_place(&source, elements.rows, elements.columns, bytes);
    if (!in_place) {
        tw_copy_factor(&elements, &source);
    }
    group(made, in_place ? in_place : elements.data,
          in_place ? source.matrix.row_stride : elements.row_stride, is_across, lane, dtype, flip);
    if (!is_direct) {
        tw_copy_factor(&wanted, &(tw_factor){made, .dtype = TW_I32});
    }
}
