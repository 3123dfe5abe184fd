// The micro-kernel of a matrix product. One body is specialised, by inlining, for each kind of lane
// and each number of rows and vectors. A register holds any of the kinds.
#include "cpu/gemm/product.h"
#include "cpu/gemm/sums.h"

// One lane of A. It is read in its own type, so that it goes straight to a vector register.
typedef struct {
    f32 single;
    f64 wide;
    u32 group;
} lane_of_a;

TW_INLINE lane_of_a read_lane(tw_lane lane, const char *a) {
    return lane == TW_ONE_F32   ? (lane_of_a){.single = TW_UNALIGNED(f32, a)}
           : lane == TW_ONE_F64 ? (lane_of_a){.wide = TW_UNALIGNED(f64, a)}
                                : (lane_of_a){.group = TW_UNALIGNED(u32, a)};
}

TW_INLINE vf32 multiply_add(tw_lane lane, lane_of_a a, vf32 b, vf32 c) {
    switch (lane) {
    case TW_ONE_F64:
        return tw_sum_one_f64(c, a.wide, b);
    case TW_ONE_F32:
        return tw_sum_one_f32(c, a.single, b);
    default:
        return tw_sum_lanes(lane, c, TW_SPLAT(vu32, a.group), b);
    }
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

// Hides a value from the compiler, which would otherwise keep each sum and multiple of it in a
// register of its own, run out, and spend more instructions than it saved.
#define HIDE(x) __asm__ volatile("" : "+r"(x))

// Rows of A are reached from a pointer to every third, which x86 does at no cost.
typedef struct {
    const char *thirds[(TW_STRIP_ROWS + 2) / 3];
    int64_t stride;
} rows_of_a;

TW_INLINE void advance(rows_of_a *a, int64_t bytes, int rows) {
    TW_UNROLL
    for (int i = 0; 3 * i < rows; i++) {
        a->thirds[i] += bytes;
        HIDE(a->thirds[i]);
    }
}

// B comes from the level-2 cache faster than the hardware fetches it unasked.
TW_INLINE void fetch_b(const char *b, int64_t b_stride, int vectors) {
    TW_UNROLL
    for (int line = 0; line < vectors * TW_VECTOR_BYTES; line += TW_CACHE_LINE) {
        tw_prefetch_near((uintptr_t)b + (uintptr_t)(TW_B_STEPS_AHEAD * b_stride + line));
    }
}

TW_INLINE const char *row_of(const rows_of_a *a, int64_t i) {
    return a->thirds[i / 3] + i % 3 * a->stride;
}

TW_INLINE void step(accumulators sums, rows_of_a *a, int64_t at, const char *b, int64_t b_stride,
                    tw_lane lane, int rows, int vectors) {
    fetch_b(b, b_stride, vectors);
    vf32 right[TW_STRIP_VECTORS];
    TW_UNROLL
    for (int64_t j = 0; j < vectors; j++) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): no kernel has more vectors
        right[j] = TW_UNALIGNED(vf32, b + j * TW_VECTOR_BYTES);
    }
    TW_UNROLL
    for (int64_t i = 0; i < rows; i++) {
        HIDE(a->stride);
        lane_of_a left = read_lane(lane, row_of(a, i) + at);
        TW_UNROLL
        for (int64_t j = 0; j < vectors; j++) {
            sums[i][j] = multiply_add(lane, left, right[j], sums[i][j]);
        }
    }
}

// Two steps at once with a matrix instruction. For an even i, sums[i][j] has a vector's first two
// columns in rows i and i + 1, and sums[i + 1][j] its other two. An odd last row pairs with itself.
TW_INLINE void step_by_mma(accumulators sums, rows_of_a *a, const char *b, int64_t b_stride,
                           tw_lane lane, int rows, int vectors) {
    vu32 left[TW_STRIP_ROWS / 2];
    TW_UNROLL
    for (int64_t i = 0; i < rows; i += 2) {
        HIDE(a->stride);
        left[i / 2] = (vu32)(hu64){TW_UNALIGNED(u64, row_of(a, i)),
                                   TW_UNALIGNED(u64, row_of(a, i + (i + 1 < rows)))};
    }
    TW_UNROLL
    for (int64_t half = 0; half < 2; half++, b += b_stride) {
        fetch_b(b, b_stride, vectors);
        TW_UNROLL
        for (int64_t j = 0; j < vectors; j++) {
            vf32 right = TW_UNALIGNED(vf32, b + j * TW_VECTOR_BYTES);
            TW_UNROLL
            for (int64_t i = 0; i < rows; i += 2) {
                sums[i + half][j] = tw_sum_by_mma(lane, sums[i + half][j], left[i / 2], right);
            }
        }
    }
}

// Turns those 2 x 2 blocks into rows.
TW_INLINE void unblock_sums(accumulators sums, int rows, int vectors) {
    EACH_SUM(i, j) {
        if (i % 2 == 0) {
            vi32 first = (vi32)sums[i][j];
            vi32 second = (vi32)sums[i + 1][j];
            sums[i][j] = (vf32)tw_zip(first, second, 2, 0);
            sums[i + 1][j] = (vf32)tw_zip(first, second, 2, 1);
        }
    }
}

// The steps of one cache line of A, with a packed B. Gives where B goes on.
TW_INLINE const char *step_through_line(accumulators sums, rows_of_a *a, const char *b,
                                        tw_lane lane, int rows, int vectors) {
    enum { UNROLLED = 4 };
    const int64_t bytes = tw_lane_bytes(lane);
    const int64_t b_stride = (int64_t)vectors * TW_VECTOR_BYTES;
    const char *stop = a->thirds[0] + TW_CACHE_LINE;
    do {
        TW_UNROLL
        for (int64_t k = 0; k < UNROLLED; k++) {
            step(sums, a, k * bytes, b + k * b_stride, b_stride, lane, rows, vectors);
        }
        EACH_SUM(i, j) {
            sums[i][j] = tw_pinned(sums[i][j]);
        }
        advance(a, UNROLLED * bytes, rows);
        b += UNROLLED * b_stride;
        HIDE(b);
    } while (a->thirds[0] != stop);
    return b;
}

TW_INLINE void fetch_ahead(tw_prefetch *ahead, int rows) {
    if (ahead->a_step) {
        HIDE(ahead->a_stride);
        TW_UNROLL
        for (int i = 0; i < rows; i++) {
            tw_prefetch_far(ahead->a + (uintptr_t)(i * ahead->a_stride));
        }
        ahead->a += (uintptr_t)ahead->a_step;
        HIDE(ahead->a);
    }
    TW_UNROLL
    for (uintptr_t i = 0; i < TW_B_LINES_AHEAD; i++) {
        tw_prefetch_far(ahead->b + i * TW_CACHE_LINE);
    }
    ahead->b += (uintptr_t)ahead->b_step;
    HIDE(ahead->b);
}

TW_INLINE void start_sums(accumulators sums, const tw_strip *strip, bool accumulate, tw_lane lane,
                          int rows, int vectors) {
    vf32 initial = accumulate ? nothing(lane) : (vf32){0};
    rows += tw_is_mma(lane) ? rows % 2 : 0;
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
    EACH_SUM(i, j) {
        if (j == 0) {
            c += i > 0 ? c_stride : 0;
            HIDE(c);
        }
        char *at = c + j * TW_VECTOR_BYTES;
        TW_UNALIGNED(vf32, at) =
            accumulate ? tw_add_sums(lane, sums[i][j], TW_UNALIGNED(vf32, at)) : sums[i][j];
    }
}

// With a sanitizer's checks, so many copies would take minutes to compile.
#ifdef NDEBUG
#define SPECIALISED TW_INLINE
#else
#define SPECIALISED static __attribute__((noinline))
#endif

SPECIALISED void multiply(tw_strip *strip, tw_lane lane, int rows, int vectors) {
    // Every instruction beside the products slows a core that issues four a cycle, or two while it
    // runs another thread. So the shapes that do most of the work have an unrolled loop for packed
    // B.
    const int64_t bytes = tw_lane_bytes(lane);
    const bool is_unrolled = rows >= 5 && vectors > 1 && TW_UNROLLS_K && lane != TW_TWO_I16 &&
                             !tw_is_mma(lane) &&
                             strip->b_stride == (int64_t)vectors * TW_VECTOR_BYTES;
    rows_of_a a = {{strip->a}, strip->a_stride};
    TW_UNROLL
    for (int64_t i = 1; 3 * i < rows; i++) {
        a.thirds[i] = strip->a + 3 * i * a.stride;
    }
    const char *b = strip->b;
    tw_prefetch ahead = strip->ahead;
    bool accumulate = strip->accumulate;
    for (int64_t left = strip->depth; left > 0; left -= strip->run, accumulate = true) {
        accumulators sums;
        start_sums(sums, strip, accumulate, lane, rows, vectors);
        const char *end = a.thirds[0] + tw_min(left, strip->run) * bytes;
        while (is_unrolled && end - a.thirds[0] >= TW_CACHE_LINE) {
            fetch_ahead(&ahead, rows);
            b = step_through_line(sums, &a, b, lane, rows, vectors);
        }
        while (a.thirds[0] != end) {
            fetch_ahead(&ahead, rows);
            const char *stop = a.thirds[0] + tw_min(end - a.thirds[0], TW_CACHE_LINE);
            int64_t b_stride = strip->b_stride;
            do {
                HIDE(b_stride);
                if (tw_is_mma(lane)) {
                    step_by_mma(sums, &a, b, b_stride, lane, rows, vectors);
                } else {
                    step(sums, &a, 0, b, b_stride, lane, rows, vectors);
                }
                advance(&a, tw_step_lanes(lane) * bytes, rows);
                b += tw_step_lanes(lane) * b_stride;
            } while (a.thirds[0] != stop);
        }
        if (tw_is_mma(lane)) {
            unblock_sums(sums, rows, vectors);
        }
        if (accumulate) {
            store_sums(sums, strip, true, lane, rows, vectors);
        } else {
            store_sums(sums, strip, false, lane, rows, vectors);
        }
    }
    strip->ahead.a = ahead.a;
    strip->ahead.b = ahead.b;
}

_Static_assert(TW_MR == 6 && TW_NR_VECTORS == TW_REGISTERS / 8,
               "EACH_SHAPE lists the micro-kernels");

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
#if !defined(TW_HAS_BF16_DOT)
#define EACH_BF16_KERNEL(X)
#elif TW_BF16_DOT_FLUSHES
#define EACH_BF16_KERNEL(X) EACH_SHAPE(X, TWO_BF16) UP_TO_8(X, TWO_TINY_BF16, 1)
#else
#define EACH_BF16_KERNEL(X) EACH_SHAPE(X, TWO_BF16)
#endif
#if !defined(TW_HAS_BYTE_DOT)
#define EACH_BYTE_KERNEL(X)
#elif TW_BUILDS_BYTE_MMA
#define EACH_BYTE_KERNEL(X) EACH_SHAPE(X, FOUR_BYTES) EACH_SHAPE(X, MMA_I8) EACH_SHAPE(X, MMA_U8)
#else
#define EACH_BYTE_KERNEL(X) EACH_SHAPE(X, FOUR_BYTES)
#endif
#define EACH_KERNEL(X) \
    EACH_SHAPE(X, ONE_F32) EACH_SHAPE(X, ONE_F64) EACH_SHAPE(X, TWO_I16) \
    EACH_BF16_KERNEL(X) EACH_BYTE_KERNEL(X)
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
