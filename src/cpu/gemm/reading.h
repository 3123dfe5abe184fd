// Reads a vector of lanes straight from a factor's own elements.
#ifndef TW_CPU_GEMM_READING_H
#define TW_CPU_GEMM_READING_H

#include "cpu/gemm/product.h"

// The type is the one in memory, but TW_TF32 stands for f32 that is rounded as it is read.
typedef struct {
    tw_lane lane;
    tw_dtype dtype;
} tw_reading;

// A factor that is rounded in another way can be read only after tw_pack.
static inline tw_reading tw_reading_of(const tw_factor *f, tw_lane lane) {
    if (f->dtype == TW_F32 && f->rounded == TW_TF32) {
        return (tw_reading){lane, TW_TF32};
    }
    return (tw_reading){lane, f->rounded || f->dtype == TW_TF32 ? TW_F32 : (tw_dtype)f->dtype};
}

// Like tw_in_place.
static inline const char *tw_readable(tw_factor f, tw_reading r, int64_t rows, int64_t columns) {
    f.rounded = r.dtype == TW_TF32 ? 0 : f.rounded;
    return tw_in_place(&f, rows, columns, tw_bytes(r.dtype));
}

// Calls an inline function with the reading as a constant last argument. Lanes of f64 are only
// moved, so they pass for f32.
#define TW_WITH_READING(r, function, ...)                          \
    if (tw_is_mma((r).lane) && (r).lane == TW_MMA_U8) {            \
        function(__VA_ARGS__, (tw_reading){TW_MMA_U8, TW_U8});     \
    } else if ((r).lane >= TW_FOUR_BYTES) {                        \
        function(__VA_ARGS__, (tw_reading){TW_FOUR_BYTES, TW_U8}); \
    } else if ((r).lane == TW_TWO_BF16) {                          \
        function(__VA_ARGS__, (tw_reading){TW_TWO_BF16, TW_BF16}); \
    } else if ((r).dtype == TW_I8) {                               \
        function(__VA_ARGS__, (tw_reading){TW_TWO_I16, TW_I8});    \
    } else if ((r).dtype == TW_U8) {                               \
        function(__VA_ARGS__, (tw_reading){TW_TWO_I16, TW_U8});    \
    } else if ((r).dtype == TW_F16) {                              \
        function(__VA_ARGS__, (tw_reading){TW_ONE_F32, TW_F16});   \
    } else if ((r).dtype == TW_BF16) {                             \
        function(__VA_ARGS__, (tw_reading){TW_ONE_F32, TW_BF16});  \
    } else if ((r).dtype == TW_TF32) {                             \
        function(__VA_ARGS__, (tw_reading){TW_ONE_F32, TW_TF32});  \
    } else {                                                       \
        function(__VA_ARGS__, (tw_reading){TW_ONE_F32, TW_F32});   \
    }

// Unlike tw_bytes, a constant there.
TW_INLINE int64_t tw_bytes_read(tw_reading r) {
    return r.dtype == TW_F32 || r.dtype == TW_TF32   ? 4
           : r.dtype == TW_F16 || r.dtype == TW_BF16 ? 2
                                                     : 1;
}

// From elements that are adjacent along the depth.
TW_INLINE vu32 tw_read_along(const char *from, tw_reading r) {
    typedef i8 pairs_i8 __attribute__((vector_size(2 * TW_LANES)));
    typedef u8 pairs_u8 __attribute__((vector_size(2 * TW_LANES)));
    typedef i16 pairs_i16 __attribute__((vector_size(4 * TW_LANES)));
    if (r.lane == TW_ONE_F32) {
        vf32 x = tw_read_as_f32(from, r.dtype);
        return (vu32)(r.dtype == TW_TF32 ? tw_narrow_vtf32(x) : x);
    }
    if (r.lane != TW_TWO_I16) {
        return TW_UNALIGNED(vu32, from);
    }
    return r.dtype == TW_I8 ? (vu32)TW_CONVERT(TW_UNALIGNED(pairs_i8, from), pairs_i16)
                            : (vu32)TW_CONVERT(TW_UNALIGNED(pairs_u8, from), pairs_i16);
}

// From elements that are `stride` apart along the depth, and adjacent from lane to lane.
TW_INLINE vu32 tw_read_across(const char *from, int64_t stride, tw_reading r) {
    if (r.lane == TW_ONE_F32) {
        return tw_read_along(from, r);
    }
    int count = tw_lane_elements(r.lane);
    vu32 lanes = {0};
    TW_UNROLL
    for (int i = 0; i < count; i++, from += stride) {
        vi32 x = r.dtype == TW_BF16 ? tw_extend_vu16(TW_UNALIGNED(vu16, from))
                 : r.dtype == TW_I8 ? tw_extend_vi8(TW_UNALIGNED(vi8, from)) & 0xffff
                                    : tw_extend_vu8(TW_UNALIGNED(vu8, from));
        lanes |= (vu32)x << (i * 32 / count);
    }
    return lanes;
}

#endif
