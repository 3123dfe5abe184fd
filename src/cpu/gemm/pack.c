// Brings part of an operand of floats into the type and layout that the micro-kernel reads. It is
// converted, transposed and padded in one pass.
#include <string.h>

#include "cpu/gemm/product.h"
#include "cpu/support/transpose.h"

TW_INLINE vf32 read_rounded(const char *from, tw_dtype dtype, tw_dtype rounded) {
    vf32 x = tw_read_as_f32(from, dtype);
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

// Up to a vector of elements that are `stride` apart, then zeros.
static __attribute__((noinline)) vf32 read_few(const char *from, int64_t stride, int64_t count,
                                               tw_dtype dtype, tw_dtype rounded) {
    char gathered[TW_VECTOR_BYTES] = {0};
    for (int64_t i = 0; i < count; i++) {
        if (tw_bytes(dtype) == 2) {
            memcpy(gathered + 2 * i, from + i * stride, 2);
        } else {
            memcpy(gathered + 4 * i, from + i * stride, 4);
        }
    }
    return read_rounded(gathered, dtype, rounded);
}

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the write
TW_INLINE void write_few(char *to, vf32 x, int64_t count) {
    tw_write_masked_32(to, (vu32)x, (vi32)TW_LANE_INDICES < (i32)count);
}

// These two write the matrix as f32, in rows `stride` apart.
TW_INLINE void convert_rows(char *to, int64_t stride, tw_matrix from, tw_dtype dtype,
                            tw_dtype rounded) {
    enum { ROWS_AHEAD = 4 };
    const int64_t bytes = dtype == TW_F16 || dtype == TW_BF16 ? 2 : 4;
    int64_t direct = from.column_stride == bytes ? from.columns / TW_LANES * TW_LANES : 0;
    for (int64_t row = 0; row < from.rows; row++, to += stride) {
        const char *source = from.data + row * from.row_stride;
        for (int64_t i = 0; i < direct; i += TW_LANES) {
            tw_prefetch_near((uintptr_t)source +
                             (uintptr_t)(ROWS_AHEAD * from.row_stride + i * bytes));
            TW_UNALIGNED(vf32, to + 4 * i) = read_rounded(source + i * bytes, dtype, rounded);
        }
        for (int64_t i = direct; i < from.columns; i += TW_LANES) {
            int64_t count = tw_min(from.columns - i, TW_LANES);
            write_few(to + 4 * i,
                      read_few(source + i * from.column_stride, from.column_stride, count, dtype,
                               rounded),
                      count);
        }
    }
}

// The source's columns are contiguous, and it has a vector of them or more. At a ragged end the
// last square overlaps the one before.
TW_INLINE void convert_columns(char *to, int64_t stride, tw_matrix from, tw_dtype dtype,
                               tw_dtype rounded) {
    const int64_t bytes = dtype == TW_F16 || dtype == TW_BF16 ? 2 : 4;
    // As far along the columns, or else in those that come next.
    int64_t ahead = from.rows * bytes > 8L * TW_CACHE_LINE ? 3L * TW_CACHE_LINE
                                                           : 2L * TW_LANES * from.column_stride;
    for (int64_t j = 0; j < from.columns; j += TW_LANES) {
        int64_t column = tw_min(j, from.columns - TW_LANES);
        for (int64_t i = 0; i < from.rows; i += TW_LANES) {
            int64_t row = tw_min(i, from.rows - TW_LANES);
            const char *source = from.data + row * bytes + column * from.column_stride;
            char *target = to + row * stride + 4 * column;
            vi32 square[TW_LANES];
            TW_UNROLL
            TW_EACH_LANE(k) {
                square[k] = (vi32)read_rounded(source + k * from.column_stride, dtype, rounded);
                tw_prefetch_near((uintptr_t)source + (uintptr_t)(k * from.column_stride + ahead));
            }
            tw_transpose(square);
            TW_UNROLL
            TW_EACH_LANE(k) {
                TW_UNALIGNED(vi32, target + k * stride) = square[k];
            }
        }
    }
}

TW_INLINE void convert_as(char *to, int64_t stride, tw_matrix from, tw_dtype dtype,
                          tw_dtype rounded) {
    if (from.row_stride == tw_bytes(dtype) && from.column_stride != from.row_stride &&
        from.rows >= TW_LANES && from.columns >= TW_LANES) {
        convert_columns(to, stride, from, dtype, rounded);
    } else {
        convert_rows(to, stride, from, dtype, rounded);
    }
}

static void convert(char *to, int64_t stride, tw_matrix from, tw_dtype dtype, tw_dtype rounded) {
    if (dtype == TW_F16 && !rounded) {
        convert_as(to, stride, from, TW_F16, TW_NO_DTYPE);
    } else if (dtype == TW_BF16 && !rounded) {
        convert_as(to, stride, from, TW_BF16, TW_NO_DTYPE);
    } else if (!rounded) {
        convert_as(to, stride, from, TW_F32, TW_NO_DTYPE);
    } else if (dtype == TW_F32 && rounded == TW_TF32) {
        convert_as(to, stride, from, TW_F32, TW_TF32);
    } else {
        convert_as(to, stride, from, dtype, rounded);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes
static void clear(char *row, int64_t count) {
    for (; count >= TW_LANES; count -= TW_LANES, row += TW_VECTOR_BYTES) {
        TW_UNALIGNED(vf32, row) = (vf32){0};
    }
    if (count > 0) {
        write_few(row, (vf32){0}, count);
    }
}

void tw_pack(const tw_matrix *to, const tw_factor *from) {
    tw_dtype source = (tw_dtype)from->dtype;
    if (!tw_dtype_in(source, TW_FLOATS) || source == TW_F64 || to->column_stride != 4) {
        tw_copy_factor(to, from);
        return;
    }
    tw_matrix part = from->matrix;
    tw_range rows = tw_clip(from->row, to->rows, part.rows);
    tw_range columns = tw_clip(from->column, to->columns, part.columns);
    part.rows = rows.end - rows.begin;
    part.columns = columns.end - columns.begin;
    // Clearing whole rows takes whole vectors, and the conversion then overwrites them.
    for (int64_t row = 0; row < to->rows && (part.rows < to->rows || part.columns < to->columns);
         row++) {
        if (row < rows.begin || row >= rows.end || part.columns < to->columns) {
            clear(to->data + row * to->row_stride, to->columns);
        }
    }
    if (part.rows > 0 && part.columns > 0) {
        part.data += (from->row + rows.begin) * part.row_stride +
                     (from->column + columns.begin) * part.column_stride;
        convert(to->data + rows.begin * to->row_stride + 4 * columns.begin, to->row_stride, part,
                source, (tw_dtype)from->rounded);
    }
}
