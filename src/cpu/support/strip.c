// The micro-kernel of a matrix product. One body is specialised, by inlining, for each element type
// and each number of rows and vectors. A register holds any of the types.
#include "cpu/support/support.h"

TW_INLINE vf32 multiply_add(tw_dtype dtype, const char *a, vf32 b, vf32 c) {
    if (dtype == TW_F64) {
        return (vf32)tw_mad_hf64(TW_SPLAT(hf64, TW_UNALIGNED(f64, a)), (hf64)b, (hf64)c);
    }
    if (dtype == TW_I32) {
        return (vf32)(TW_UNALIGNED(u32, a) * (vu32)b + (vu32)c);
    }
    return tw_mad_vf32(tw_splat_vf32(TW_UNALIGNED(f32, a)), b, c);
}

TW_INLINE vf32 add(tw_dtype dtype, vf32 a, vf32 b) {
    if (dtype == TW_F64) {
        return (vf32)((hf64)a + (hf64)b);
    }
    return dtype == TW_I32 ? (vf32)((vu32)a + (vu32)b) : a + b;
}

// What leaves any value unchanged when added to it, even -0.
TW_INLINE vf32 nothing(tw_dtype dtype) {
    return dtype == TW_F64 ? (vf32) - (hf64){0} : dtype == TW_I32 ? (vf32){0} : -(vf32){0};
}

#define EACH_SUM(i, j)                     \
    TW_UNROLL                              \
    for (int64_t i = 0; (i) < rows; (i)++) \
    TW_UNROLL for (int64_t j = 0; (j) < vectors; (j)++)

TW_INLINE void multiply(const tw_strip *strip, tw_dtype dtype, int rows, int vectors) {
    const int64_t bytes = dtype == TW_F64 ? 8 : 4;
    const int64_t a_stride = strip->a_stride;
    const int64_t b_stride = strip->b_stride;
    const char *a = strip->a;
    const char *b = strip->b;
    bool accumulate = strip->accumulate;
    for (int64_t left = strip->depth; left > 0; left -= strip->run, accumulate = true) {
        vf32 sums[TW_STRIP_ROWS][TW_STRIP_VECTORS];
        vf32 initial = accumulate ? nothing(dtype) : (vf32){0};
        EACH_SUM(i, j) {
            sums[i][j] = initial;
        }
        for (const char *end = a + tw_min(left, strip->run) * bytes; a < end;) {
            // The rows of the next strip.
            TW_UNROLL
            for (int64_t i = 0; i < rows; i++) {
                __builtin_prefetch(a + (rows + i) * a_stride, 0, 2);
            }
            for (const char *stop = a + tw_min(end - a, TW_CACHE_LINE); a < stop;
                 a += bytes, b += b_stride) {
                EACH_SUM(i, j) {
                    vf32 right = TW_UNALIGNED(vf32, b + j * TW_VECTOR_BYTES);
                    sums[i][j] = multiply_add(dtype, a + i * a_stride, right, sums[i][j]);
                }
            }
        }
        char *c = strip->c;
        const int64_t c_stride = strip->c_stride;
        if (accumulate) {
            EACH_SUM(i, j) {
                sums[i][j] = add(dtype, sums[i][j],
                                 TW_UNALIGNED(vf32, c + i * c_stride + j * TW_VECTOR_BYTES));
            }
        }
        EACH_SUM(i, j) {
            TW_UNALIGNED(vf32, c + i * c_stride + j * TW_VECTOR_BYTES) = sums[i][j];
        }
    }
}

typedef void kernel(const tw_strip *);

#define KERNEL(dtype, rows, vectors)                                           \
    static void multiply_##dtype##_##rows##_##vectors(const tw_strip *strip) { \
        multiply(strip, TW_##dtype, rows, vectors);                            \
    }
#define KERNEL_ENTRY(dtype, rows, vectors) multiply_##dtype##_##rows##_##vectors,

#if TW_REGISTERS == 32
#define EACH_WIDTH(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4)
#else
#define EACH_WIDTH(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2)
#endif
#define EACH_SHAPE(X, dtype)                                                \
    EACH_WIDTH(X, dtype, 1)                                                 \
    EACH_WIDTH(X, dtype, 2)                                                 \
    EACH_WIDTH(X, dtype, 3) EACH_WIDTH(X, dtype, 4) EACH_WIDTH(X, dtype, 5) \
        EACH_WIDTH(X, dtype, 6)

EACH_SHAPE(KERNEL, F32)
EACH_SHAPE(KERNEL, F64)
EACH_SHAPE(KERNEL, I32)

static kernel *const kernels[TW_DTYPE_COUNT][TW_STRIP_ROWS * TW_STRIP_VECTORS] = {
    [TW_F32] = {EACH_SHAPE(KERNEL_ENTRY, F32)},
    [TW_F64] = {EACH_SHAPE(KERNEL_ENTRY, F64)},
    [TW_I32] = {EACH_SHAPE(KERNEL_ENTRY, I32)},
};

// Rows that end inside a vector are summed in a buffer.
static __attribute__((noinline)) void multiply_ragged(kernel *run, const tw_strip *strip) {
    vf32 buffer[TW_STRIP_ROWS][TW_STRIP_VECTORS] = {0};
    tw_strip whole = *strip;
    whole.c = (char *)buffer;
    whole.c_stride = sizeof buffer[0];
    for (int i = 0; strip->accumulate && i < strip->rows; i++) {
        __builtin_memcpy(buffer[i], strip->c + i * strip->c_stride, (size_t)strip->row_bytes);
    }
    run(&whole);
    for (int i = 0; i < strip->rows; i++) {
        __builtin_memcpy(strip->c + i * strip->c_stride, buffer[i], (size_t)strip->row_bytes);
    }
}

void tw_multiply_strip(const tw_strip *strip) {
    int shape = (strip->rows - 1) * TW_STRIP_VECTORS + (strip->row_bytes - 1) / TW_VECTOR_BYTES;
    if (strip->row_bytes % TW_VECTOR_BYTES) {
        multiply_ragged(kernels[strip->dtype][shape], strip);
    } else {
        kernels[strip->dtype][shape](strip);
    }
}
