// The micro-kernel of a matrix product. One body is specialised, by inlining, for each kind of lane
// and each number of rows and vectors. A register holds any of the kinds.
#include "cpu/support/product.h"
#include "cpu/support/sums.h"

TW_INLINE vf32 multiply_add(tw_lane lane, const char *a, vf32 b, vf32 c) {
    switch (lane) {
    case TW_ONE_F64:
        return tw_sum_one_f64(c, TW_UNALIGNED(f64, a), b);
    case TW_TWO_BF16:
        return tw_sum_two_bf16(c, TW_UNALIGNED(u32, a), b);
    case TW_TWO_I16:
        return tw_sum_two_i16(c, TW_UNALIGNED(u32, a), b);
    case TW_FOUR_BYTES:
        return tw_sum_four_bytes(c, TW_UNALIGNED(u32, a), b);
    default:
        return tw_sum_one_f32(c, TW_UNALIGNED(f32, a), b);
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

TW_INLINE void step(accumulators sums, const char *a, int64_t a_stride, const char *b,
                    int64_t b_stride, tw_lane lane, int rows, int vectors) {
    // B comes from the level-2 cache faster than the hardware fetches it unasked.
    enum { STEPS_AHEAD = TW_LANES == 16 ? 4 : 8 };
    TW_UNROLL
    for (int at = 0; at < vectors * TW_VECTOR_BYTES; at += TW_CACHE_LINE) {
        tw_prefetch_near((uintptr_t)b + (uintptr_t)(STEPS_AHEAD * b_stride + at));
    }
    vf32 right[TW_STRIP_VECTORS];
    TW_UNROLL
    for (int64_t j = 0; j < vectors; j++) {
        right[j] = TW_UNALIGNED(vf32, b + j * TW_VECTOR_BYTES);
    }
    EACH_SUM(i, j) {
        sums[i][j] = multiply_add(lane, a + i * a_stride, right[j], sums[i][j]);
    }
}

TW_INLINE void fetch_ahead(tw_prefetch *ahead, int rows) {
    uintptr_t a = ahead->a;
    TW_UNROLL
    for (int i = 0; i < rows; i++, a += (uintptr_t)ahead->a_stride) {
        tw_prefetch_far(a);
    }
    TW_UNROLL
    for (uintptr_t i = 0; i < TW_B_LINES_AHEAD; i++) {
        tw_prefetch_far(ahead->b + i * TW_CACHE_LINE);
    }
    ahead->a += (uintptr_t)ahead->a_step;
    ahead->b += (uintptr_t)ahead->b_step;
}

TW_INLINE void start_sums(accumulators sums, const tw_strip *strip, bool accumulate, tw_lane lane,
                          int rows, int vectors) {
    vf32 initial = accumulate ? nothing(lane) : (vf32){0};
    EACH_SUM(i, j) {
        sums[i][j] = lane == TW_FOUR_BYTES && strip->excess
                         ? (vf32)-TW_UNALIGNED(vu32, strip->excess + j * TW_VECTOR_BYTES)
                         : initial;
    }
}

TW_INLINE void store_sums(accumulators sums, const tw_strip *strip, bool accumulate, tw_lane lane,
                          int rows, int vectors) {
    char *c = strip->c;
    const int64_t c_stride = strip->c_stride;
    if (accumulate) {
        EACH_SUM(i, j) {
            sums[i][j] =
                add(lane, sums[i][j], TW_UNALIGNED(vf32, c + i * c_stride + j * TW_VECTOR_BYTES));
        }
    }
    EACH_SUM(i, j) {
        TW_UNALIGNED(vf32, c + i * c_stride + j * TW_VECTOR_BYTES) = sums[i][j];
    }
}

// With a sanitizer's checks, so many copies would take minutes to compile.
#ifdef NDEBUG
#define SPECIALISED TW_INLINE
#else
#define SPECIALISED static __attribute__((noinline))
#endif

SPECIALISED void multiply(tw_strip *strip, tw_lane lane, int rows, int vectors) {
    // Loop control would slow a core that issues four instructions a cycle. Only the shapes that do
    // most of the work are worth the code.
    const int unrolled = rows >= 5 && vectors > 1 && TW_LANES > 4 && lane != TW_TWO_I16 ? 4 : 1;
    const int64_t bytes = tw_lane_bytes(lane);
    const int64_t a_stride = strip->a_stride;
    const int64_t b_stride = strip->b_stride;
    const char *a = strip->a;
    const char *b = strip->b;
    bool accumulate = strip->accumulate;
    for (int64_t left = strip->depth; left > 0; left -= strip->run, accumulate = true) {
        accumulators sums;
        start_sums(sums, strip, accumulate, lane, rows, vectors);
        const char *end = a + tw_min(left, strip->run) * bytes;
        for (const char *whole = end - (end - a) % (unrolled * bytes); a < whole;) {
            fetch_ahead(&strip->ahead, rows);
            const char *stop = a + tw_min(whole - a, TW_CACHE_LINE);
            do {
                TW_UNROLL
                for (int k = 0; k < unrolled; k++, a += bytes, b += b_stride) {
                    __asm__("" : "+r"(b)); // one pointer, and not one for each step
                    step(sums, a, a_stride, b, b_stride, lane, rows, vectors);
                }
            } while (a < stop);
        }
        for (; unrolled > 1 && a < end; a += bytes, b += b_stride) {
            step(sums, a, a_stride, b, b_stride, lane, rows, vectors);
        }
        store_sums(sums, strip, accumulate, lane, rows, vectors);
    }
}

typedef void kernel(tw_strip *);

#define KERNEL(lane, rows, vectors)                                     \
    static void multiply_##lane##_##rows##_##vectors(tw_strip *strip) { \
        multiply(strip, TW_##lane, rows, vectors);                      \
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
#define EACH_USUAL_KERNEL(X) EACH_SHAPE(X, ONE_F32) EACH_SHAPE(X, ONE_F64) EACH_SHAPE(X, TWO_I16)
#if TW_LANES == 8 // AVX2 has neither instruction
#define EACH_KERNEL EACH_USUAL_KERNEL
#else
#define EACH_KERNEL(X) EACH_USUAL_KERNEL(X) EACH_SHAPE(X, TWO_BF16) EACH_SHAPE(X, FOUR_BYTES)
#endif
// clang-format on

EACH_KERNEL(KERNEL)

static kernel *const kernels[TW_LANE_KINDS][TW_STRIP_VECTORS][TW_STRIP_ROWS] = {
    EACH_KERNEL(KERNEL_ENTRY)};

// Rows that end inside a vector are summed in a buffer.
static __attribute__((noinline)) void multiply_ragged(kernel *run, tw_strip *strip) {
    accumulators buffer = {0};
    tw_strip whole = *strip;
    whole.c = (char *)buffer;
    whole.c_stride = sizeof buffer[0];
    for (int i = 0; strip->accumulate && i < strip->rows; i++) {
        __builtin_memcpy(buffer[i], strip->c + i * strip->c_stride, (size_t)strip->row_bytes);
    }
    run(&whole);
    strip->ahead = whole.ahead;
    for (int i = 0; i < strip->rows; i++) {
        __builtin_memcpy(strip->c + i * strip->c_stride, buffer[i], (size_t)strip->row_bytes);
    }
}

void tw_multiply_strip(tw_strip *strip) {
    kernel *run = kernels[strip->lane][(strip->row_bytes - 1) / TW_VECTOR_BYTES][strip->rows - 1];
    if (strip->row_bytes % TW_VECTOR_BYTES) {
        multiply_ragged(run, strip);
    } else {
        run(strip);
    }
}
