// Brings part of a factor into the type and layout that the strip kernel reads.
#include <string.h>

#include "cpu/support/support.h"

TW_INLINE vf32 widen(const char *from, tw_dtype dtype) {
    switch (dtype) {
    case TW_F16:
        return tw_widen_vf16(TW_UNALIGNED(vf16, from));
    case TW_BF16:
        return tw_widen_vbf16(TW_UNALIGNED(vbf16, from));
    case TW_I8:
        return (vf32)TW_CONVERT(TW_CONVERT(TW_UNALIGNED(vi8, from), vi16), vi32);
    case TW_U8:
        return (vf32)TW_CONVERT(TW_CONVERT(TW_UNALIGNED(vu8, from), vi16), vi32);
    default:
        return TW_UNALIGNED(vf32, from);
    }
}

TW_INLINE vf32 pass_through(vf32 x, tw_dtype rounded) {
    switch (rounded) {
    case TW_F16:
        return tw_widen_vf16(tw_narrow_vf16(x));
    case TW_BF16:
        return (vf32)(tw_round_mantissa(x, 16) << 16);
    case TW_TF32:
        return tw_narrow_vtf32(x);
    default:
        return x;
    }
}

// Writes the matrix as 32-bit elements, in rows `stride` apart.
static void convert(char *to, int64_t stride, tw_matrix from, tw_dtype dtype, tw_dtype rounded) {
    enum { ROWS_AHEAD = 4 };
    int64_t bytes = tw_bytes(dtype);
    int64_t direct = from.column_stride == bytes ? from.columns / TW_LANES * TW_LANES : 0;
    for (int64_t row = 0; row < from.rows; row++, to += stride) {
        const char *source = from.data + row * from.row_stride;
        const char *ahead = from.data + tw_min(row + ROWS_AHEAD, from.rows - 1) * from.row_stride;
        for (int64_t i = 0; i < direct; i += TW_LANES) {
            __builtin_prefetch(ahead + i * bytes);
            TW_UNALIGNED(vf32, to + 4 * i) =
                pass_through(widen(source + i * bytes, dtype), rounded);
        }
        for (int64_t i = direct; i < from.columns; i += TW_LANES) {
            char gathered[TW_VECTOR_BYTES] = {0};
            int64_t count = tw_min(from.columns - i, TW_LANES);
            tw_copy(gathered, source,
                    &(tw_copy_axis){count, bytes, from.columns, from.column_stride, i}, 1,
                    (int)bytes, NULL);
            vf32 wide = pass_through(widen(gathered, dtype), rounded);
            memcpy(to + 4 * i, &wide, (size_t)(4 * count));
        }
    }
}

static tw_matrix transposed(tw_matrix m) {
    return (tw_matrix){m.data, m.columns, m.rows, m.column_stride, m.row_stride};
}

static void copy_padded(const tw_matrix *to, const tw_matrix *from, int64_t row, int64_t column) {
    static const int64_t zero = 0;
    tw_copy_axis axes[] = {
        {to->rows, to->row_stride, from->rows, from->row_stride, row},
        {to->columns, to->column_stride, from->columns, from->column_stride, column},
    };
    tw_copy(to->data, from->data, axes, 2, (int)to->column_stride, &zero);
}

void tw_pack(const tw_matrix *to, tw_dtype dtype, const tw_factor *from, char *staging) {
    tw_dtype source = (tw_dtype)from->dtype;
    tw_matrix part = from->matrix;
    tw_range rows = tw_clip(from->row, to->rows, part.rows);
    tw_range columns = tw_clip(from->column, to->columns, part.columns);
    if ((tw_bytes(source) == tw_bytes(dtype) && !from->rounded) || !rows.end || !columns.end) {
        copy_padded(to, &part, from->row, from->column);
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
    part = is_turned ? transposed(part) : part;
    tw_matrix wide = {staging, part.rows, part.columns, 4 * part.columns, 4};
    convert(staging, wide.row_stride, part, source, (tw_dtype)from->rounded);
    wide = is_turned ? transposed(wide) : wide;
    copy_padded(to, &wide, -rows.begin, -columns.begin);
}
