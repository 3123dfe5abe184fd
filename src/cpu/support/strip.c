// The micro-kernel of a matrix product. One body is specialised, by inlining, for each kind of lane
// and each number of rows and vectors. A register holds any of the kinds.
#include "cpu/support/dots.h"
#include "cpu/support/product.h"

TW_INLINE vf32 multiply_add(tw_lane lane, const char *a, vf32 b, vf32 c) {
    switch (lane) {
    case TW_ONE_F64:
        return (vf32)tw_mad_hf64(TW_SPLAT(hf64, TW_UNALIGNED(f64, a)), (hf64)b, (hf64)c);
    case TW_TWO_BF16:
        return tw_dot_two_bf16(c, TW_SPLAT(vu32, TW_UNALIGNED(u32, a)), (vu32)b);
    case TW_TWO_I16:
        return (vf32)tw_dot_two_i16((vu32)c, TW_SPLAT(vu32, TW_UNALIGNED(u32, a)), (vu32)b);
    case TW_FOUR_BYTES:
        return (vf32)tw_dot_four_bytes((vu32)c, TW_SPLAT(vu32, TW_UNALIGNED(u32, a)), (vu32)b);
    default:
        return tw_mad_scalar(TW_UNALIGNED(f32, a), b, c);
    }
}

TW_INLINE vf32 add(tw_lane lane, vf32 a, vf32 b) {
    if (lane == TW_ONE_F64) {
        return (vf32)((hf64)a + (hf64)b);
    }
    return lane >= TW_TWO_I16 ? (vf32)((vu32)a + (vu32)b) : a + b;
}

// What leaves any value unchanged when added to it, even -0.
TW_INLINE vf32 nothing(tw_lane lane) {
    return lane == TW_ONE_F64 ? (vf32) - (hf64){0} : lane >= TW_TWO_I16 ? (vf32){0} : -(vf32){0};
}

#define EACH_SUM(i, j)                     \
    TW_UNROLL                              \
    for (int64_t i = 0; (i) < rows; (i)++) \
    TW_UNROLL for (int64_t j = 0; (j) < vectors; (j)++)

typedef vf32 accumulators[TW_STRIP_ROWS][TW_STRIP_VECTORS];

TW_INLINE void step(accumulators sums, const char *a, int64_t a_stride, const char *b, tw_lane lane,
                    int rows, int vectors) {
    EACH_SUM(i, j) {
        vf32 right = TW_UNALIGNED(vf32, b + j * TW_VECTOR_BYTES);
        sums[i][j] = multiply_add(lane, a + i * a_stride, right, sums[i][j]);
    }
}

TW_INLINE void fetch_ahead(const tw_prefetch *ahead, int64_t line, int rows) {
    uintptr_t a = ahead->a + (uintptr_t)(line * ahead->a_step);
    TW_UNROLL
    for (int i = 0; i < rows; i++, a += (uintptr_t)ahead->a_stride) {
        tw_prefetch_far(a);
    }
    TW_UNROLL
    for (int64_t i = 0; i < TW_B_LINES_AHEAD; i++) {
        tw_prefetch_far(ahead->b + (uintptr_t)(line * ahead->b_step + i * TW_CACHE_LINE));
    }
}

TW_INLINE void multiply(const tw_strip *strip, tw_lane lane, int rows, int vectors) {
    enum { UNROLLED = 4 }; // else loop control slows a core that issues four instructions a cycle
    const int64_t bytes = tw_lane_bytes(lane);
    const int64_t a_stride = strip->a_stride;
    const int64_t b_stride = strip->b_stride;
    const char *a = strip->a;
    const char *b = strip->b;
    bool accumulate = strip->accumulate;
    for (int64_t left = strip->depth; left > 0; left -= strip->run, accumulate = true) {
        accumulators sums;
        vf32 initial = accumulate ? nothing(lane) : (vf32){0};
        EACH_SUM(i, j) {
            sums[i][j] = lane == TW_FOUR_BYTES && strip->excess
                             ? (vf32)-TW_UNALIGNED(vu32, strip->excess + j * TW_VECTOR_BYTES)
                             : initial;
        }
        const char *end = a + tw_min(left, strip->run) * bytes;
        while (end - a >= TW_CACHE_LINE) {
            fetch_ahead(&strip->ahead, (a - strip->a) / TW_CACHE_LINE, rows);
            const char *stop = a + TW_CACHE_LINE;
            __asm__("" : "+r"(stop)); // or the compiler would unroll all of it
            do {
                TW_UNROLL
                for (int k = 0; k < UNROLLED; k++, a += bytes, b += b_stride) {
                    step(sums, a, a_stride, b, lane, rows, vectors);
                }
            } while (a != stop);
        }
        for (; a < end; a += bytes, b += b_stride) {
            step(sums, a, a_stride, b, lane, rows, vectors);
        }
        char *c = strip->c;
        const int64_t c_stride = strip->c_stride;
        if (accumulate) {
            EACH_SUM(i, j) {
                sums[i][j] = add(lane, sums[i][j],
                                 TW_UNALIGNED(vf32, c + i * c_stride + j * TW_VECTOR_BYTES));
            }
        }
        EACH_SUM(i, j) {
            TW_UNALIGNED(vf32, c + i * c_stride + j * TW_VECTOR_BYTES) = sums[i][j];
        }
    }
}

typedef void kernel(const tw_strip *);

#define KERNEL(lane, rows, vectors)                                           \
    static void multiply_##lane##_##rows##_##vectors(const tw_strip *strip) { \
        multiply(strip, TW_##lane, rows, vectors);                            \
    }
#define KERNEL_ENTRY(lane, rows, vectors) \
    [TW_##lane][(vectors) - 1][(rows) - 1] = multiply_##lane##_##rows##_##vectors,

// clang-format off
#define UP_TO_6(X, lane, vectors) \
    X(lane, 1, vectors) X(lane, 2, vectors) X(lane, 3, vectors) \
    X(lane, 4, vectors) X(lane, 5, vectors) X(lane, 6, vectors)
#define UP_TO_8(X, lane, vectors) UP_TO_6(X, lane, vectors) X(lane, 7, vectors) X(lane, 8, vectors)
#if TW_REGISTERS == 32
#define EACH_SHAPE(X, lane) \
    UP_TO_8(X, lane, 1) UP_TO_8(X, lane, 2) UP_TO_8(X, lane, 3) UP_TO_6(X, lane, 4)
#else
#define EACH_SHAPE(X, lane) UP_TO_8(X, lane, 1) UP_TO_6(X, lane, 2)
#endif
#define EACH_KERNEL(X) \
    EACH_SHAPE(X, ONE_F32) EACH_SHAPE(X, ONE_F64) EACH_SHAPE(X, TWO_BF16) \
    EACH_SHAPE(X, TWO_I16) EACH_SHAPE(X, FOUR_BYTES)
// clang-format on

EACH_KERNEL(KERNEL)

static kernel *const kernels[TW_LANE_KINDS][TW_STRIP_VECTORS][TW_STRIP_ROWS] = {
    EACH_KERNEL(KERNEL_ENTRY)};

// Rows that end inside a vector are summed in a buffer.
static __attribute__((noinline)) void multiply_ragged(kernel *run, const tw_strip *strip) {
    accumulators buffer = {0};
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
    kernel *run = kernels[strip->lane][(strip->row_bytes - 1) / TW_VECTOR_BYTES][strip->rows - 1];
    if (strip->row_bytes % TW_VECTOR_BYTES) {
        multiply_ragged(run, strip);
    } else {
        run(strip);
    }
}
