// Brings part of a factor of floats into the type and layout that the strip kernel reads.
#include <string.h>

#include "cpu/gemm/product.h"

TW_INLINE vf32 pass_through(vf32 x, tw_dtype rounded) {
    switch (rounded) {
    case TW_F16:
        return tw_widen_vf16(tw_narrow_vf16(x));
    case TW_BF16:
        return tw_round_vbf16(x);
    case TW_TF32:
        return tw_narrow_vtf32(x);
    default:
        return x;
    }
}

// Writes the matrix as f32, in rows `stride` apart.
TW_INLINE void convert_as(char *to, int64_t stride, tw_matrix from, tw_dtype dtype,
                          tw_dtype rounded) {
    enum { ROWS_AHEAD = 4 };
    int64_t bytes = tw_bytes(dtype);
    int64_t direct = from.column_stride == bytes ? from.columns / TW_LANES * TW_LANES : 0;
    for (int64_t row = 0; row < from.rows; row++, to += stride) {
        const char *source = from.data + row * from.row_stride;
        const char *ahead = from.data + tw_min(row + ROWS_AHEAD, from.rows - 1) * from.row_stride;
        for (int64_t i = 0; i < direct; i += TW_LANES) {
            __builtin_prefetch(ahead + i * bytes);
            TW_UNALIGNED(vf32, to + 4 * i) =
                pass_through(tw_read_as_f32(source + i * bytes, dtype), rounded);
        }
        for (int64_t i = direct; i < from.columns; i += TW_LANES) {
            char gathered[TW_VECTOR_BYTES] = {0};
            int64_t count = tw_min(from.columns - i, TW_LANES);
            tw_copy(gathered, source,
                    &(tw_copy_axis){count, bytes, from.columns, from.column_stride, i}, 1,
                    (int)bytes, NULL);
            vf32 wide = pass_through(tw_read_as_f32(gathered, dtype), rounded);
            memcpy(to + 4 * i, &wide, (size_t)(4 * count));
        }
    }
}

static void convert(char *to, int64_t stride, tw_matrix from, tw_dtype dtype, tw_dtype rounded) {
    if (dtype == TW_F16 && !rounded) {
        convert_as(to, stride, from, TW_F16, TW_NO_DTYPE);
    } else if (dtype == TW_BF16 && !rounded) {
        convert_as(to, stride, from, TW_BF16, TW_NO_DTYPE);
    } else if (dtype == TW_F32 && rounded == TW_TF32) {
        convert_as(to, stride, from, TW_F32, TW_TF32);
    } else {
        convert_as(to, stride, from, dtype, rounded);
    }
}

void tw_pack(const tw_matrix *to, const tw_factor *from, char *staging) {
    tw_dtype source = (tw_dtype)from->dtype;
    tw_matrix part = from->matrix;
    tw_range rows = tw_clip(from->row, to->rows, part.rows);
    tw_range columns = tw_clip(from->column, to->columns, part.columns);
    if (tw_bytes(source) == to->column_stride && !from->rounded) {
        tw_copy_factor(to, from);
        return;
    }
    if (!rows.end || !columns.end) {
        tw_copy_factor(to, &(tw_factor){.dtype = TW_F32});
        return;
    }
    part.data += (from->row + rows.begin) * part.row_stride +
                 (from->column + columns.begin) * part.column_stride;
    part.rows = rows.end - rows.begin;
    part.columns = columns.end - columns.begin;
    bool is_turned = part.row_stride == tw_bytes(source) && part.column_stride != part.row_stride;
    if (!is_turned && part.rows == to->rows && part.columns == to->columns) {
        convert(to->data, to->row_stride, part, source, (tw_dtype)from->rounded);
        return;
    }
    // Conversion runs along the source's contiguous axis, and the copy transposes and pads.
    part = is_turned ? tw_transposed(part) : part;
    tw_matrix wide = {staging, part.rows, part.columns, 4 * part.columns, 4};
    convert(staging, wide.row_stride, part, source, (tw_dtype)from->rounded);
    wide = is_turned ? tw_transposed(wide) : wide;
    tw_copy_factor(to, &(tw_factor){wide, -rows.begin, -columns.begin, TW_F32});
}
