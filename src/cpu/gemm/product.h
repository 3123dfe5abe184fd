// What the parts of a matrix product share. gemm.c chooses between blocks.c, the general way, and
// thin.c. They bring factors into shape with pack.c and pack_vnni.c, and multiply with
// micro_kernel.c; thin products also with dots.c and gemv.c.
#ifndef TW_CPU_GEMM_PRODUCT_H
#define TW_CPU_GEMM_PRODUCT_H

#include "cpu/panels.h"
#include "cpu/support/support.h"

#define tw_pack TW_SUFFIXED(tw_pack, TW_ISA)
#define tw_pack_lanes TW_SUFFIXED(tw_pack_lanes, TW_ISA)
#define tw_multiply_strip TW_SUFFIXED(tw_multiply_strip, TW_ISA)
#define tw_multiply_blocks TW_SUFFIXED(tw_multiply_blocks, TW_ISA)
#define tw_multiply_thin TW_SUFFIXED(tw_multiply_thin, TW_ISA)

// What one lane holds of a factor: an element, or a group of neighbours along the depth for a
// dot-product instruction.
typedef enum {
    TW_ONE_F32,
    TW_ONE_F64,
    TW_TWO_BF16,
    TW_TWO_TINY_BF16, // laid out as those are, but widened: see flushing.h
    TW_TWO_I16,
    TW_FOUR_BYTES,
    // Four bytes too, of a signed B and an A of this type, for a matrix instruction.
    TW_MMA_I8,
    TW_MMA_U8,
    TW_LANE_KINDS
} tw_lane;

static inline int tw_lane_bytes(tw_lane lane) {
    return lane == TW_ONE_F64 ? 8 : 4;
}

static inline int tw_lane_elements(tw_lane lane) {
    return lane >= TW_FOUR_BYTES ? 4 : lane >= TW_TWO_BF16 ? 2 : 1;
}

TW_INLINE bool tw_is_mma(tw_lane lane) {
    return TW_BUILDS_BYTE_MMA && lane >= TW_MMA_I8;
}

// How many lanes along the depth the micro-kernel takes at once.
TW_INLINE int tw_step_lanes(tw_lane lane) {
    return tw_is_mma(lane) ? 2 : 1;
}

// Interleaves one half of x with that of y, so many lanes at a time. With a width of 1, the halves
// 0 and 1 of abcd and ABCD give aAbB and cCdD; with a width of 2, abAB and cdCD.
TW_INLINE vi32 tw_zip(vi32 x, vi32 y, int width, int half) {
    const vi32 i = TW_LANE_INDICES;
    return tw_shuffle(
        x, y, i / (2 * width) * width + i % width + i / width % 2 * TW_LANES + half * TW_LANES / 2);
}

// Turns bytes from signed to unsigned, or back.
#define TW_FLIP 0x80808080U

static inline int64_t tw_divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline tw_matrix tw_transposed(tw_matrix m) {
    return (tw_matrix){m.data, m.columns, m.rows, m.column_stride, m.row_stride};
}

static inline tw_factor tw_transposed_factor(tw_factor f) {
    return (tw_factor){tw_transposed(f.matrix), f.column, f.row, f.dtype, f.rounded, f.constant};
}

static inline tw_factor tw_shifted(tw_factor f, int64_t rows, int64_t columns) {
    // An origin that would wrap is past the end, and stays so.
    f.row = tw_min(f.row, INT64_MAX - rows) + rows;
    f.column = tw_min(f.column, INT64_MAX - columns) + columns;
    return f;
}

// Leaves it no more than so many columns.
static inline tw_factor tw_cropped(tw_factor f, int64_t columns) {
    f.matrix.columns = tw_min(f.matrix.columns, tw_shifted(f, 0, columns).column);
    return f;
}

// Up to so many columns of the product.
static inline tw_product tw_columns_of(tw_product p, int64_t first, int64_t most) {
    p.b = tw_shifted(p.b, 0, first);
    p.c.data += first * p.c.column_stride;
    p.c.columns = tw_min(most, p.c.columns - first);
    return p;
}

// Where an element of the factor is, or would be.
static inline uintptr_t tw_address_in(const tw_factor *f, int64_t row, int64_t column) {
    return (uintptr_t)f->matrix.data +
           ((uintptr_t)f->row + (uintptr_t)row) * (uintptr_t)f->matrix.row_stride +
           ((uintptr_t)f->column + (uintptr_t)column) * (uintptr_t)f->matrix.column_stride;
}

// The factor's first element, if so much of it lies in contiguous rows as it is; else NULL.
static inline const char *tw_in_place(const tw_factor *f, int64_t rows, int64_t columns,
                                      int bytes) {
    const tw_matrix *m = &f->matrix;
    bool is_plain =
        !f->rounded && tw_bytes((tw_dtype)f->dtype) == bytes && m->column_stride == bytes;
    bool is_inside = f->row >= 0 && f->row <= m->rows - rows && f->column >= 0 &&
                     f->column <= m->columns - columns;
    return is_plain && is_inside ? m->data + f->row * m->row_stride + f->column * bytes : NULL;
}

TW_INLINE vf32 tw_read_as_f32(const char *from, tw_dtype dtype) {
    switch (dtype) {
    case TW_F16:
        return tw_widen_vf16(TW_UNALIGNED(vf16, from));
    case TW_BF16:
        return tw_widen_vbf16(TW_UNALIGNED(vbf16, from));
    default:
        return TW_UNALIGNED(vf32, from);
    }
}

// Copies the factor's first elements as they are, with zeros where it has none.
static inline void tw_copy_factor(const tw_matrix *to, const tw_factor *from) {
    static const int64_t zero = 0;
    tw_copy_axis axes[] = {
        {to->rows, to->row_stride, from->matrix.rows, from->matrix.row_stride, from->row},
        {to->columns, to->column_stride, from->matrix.columns, from->matrix.column_stride,
         from->column},
    };
    tw_copy(to->data, from->matrix.data, axes, 2, tw_bytes((tw_dtype)from->dtype), &zero);
}

// Fills `to`, whose rows are contiguous and hold f32 or f64, with the start of the factor.
void tw_pack(const tw_matrix *to, const tw_factor *from);

// Fills `to` with lanes: each of its rows has the first `depth` elements of a row of the factor.
// Groups may lie along either axis, and `flip` is XORed into each. `staging` has room for twice as
// much, in whole vectors.
void tw_pack_lanes(const tw_matrix *to, tw_lane lane, const tw_factor *from, int64_t depth,
                   uint32_t flip, char *staging);

// The accumulators of a strip fill the registers, less one row of B and one element of A.
enum {
    TW_STRIP_VECTORS = TW_NR_VECTORS,
    TW_STRIP_ROWS = 8,
    TW_PANEL_BYTES = TW_STRIP_VECTORS * TW_VECTOR_BYTES, // across one row of B
};

static inline int tw_strip_rows(int64_t row_bytes) {
    return row_bytes > TW_PANEL_BYTES - TW_VECTOR_BYTES ? TW_MR : TW_STRIP_ROWS;
}

// Memory that is fetched into the cache during a strip, a little for each cache line of A. It need
// not exist.
typedef struct {
    uintptr_t a; // as many rows as the strip has, unless the step is 0
    int64_t a_stride, a_step;
    uintptr_t b; // TW_B_LINES_AHEAD lines at a time
    int64_t b_step;
} tw_prefetch;

enum { TW_B_LINES_AHEAD = 3 };

// c = (accumulate ? c : 0) + a b - excess, with contiguous rows in all three. Rows of b are read up
// to a whole vector; nothing outside c is touched. For a matrix instruction the depth and the run
// are even, and each two rows of b are zipped.
typedef struct {
    char *c;
    const char *a, *b;
    const char *excess; // one row, or NULL
    int64_t c_stride, a_stride, b_stride;
    int64_t depth; // in lanes
    int64_t run;   // so many lanes are summed before they are added to c
    int rows;      // at most tw_strip_rows
    int row_bytes; // of c; at most TW_PANEL_BYTES, or a vector of TW_TWO_TINY_BF16
    tw_lane lane;
    bool accumulate;
    tw_prefetch ahead;
} tw_strip;

// Moves the addresses in `ahead` past what it has fetched.
void tw_multiply_strip(tw_strip *strip);

// Notes so many multiplications, and says now and then whether the launch must stop. Likewise each
// routine that takes a worker gives true if it must.
static inline bool tw_must_stop(tw_worker *worker, int64_t multiplications) {
    enum { POLL_INTERVAL = 1 << 22 };
    tw_panels *panels = worker->panels;
    panels->unpolled += multiplications;
    if (__builtin_expect(panels->unpolled < POLL_INTERVAL, 1)) {
        return false;
    }
    panels->unpolled = 0;
    return worker->poll(worker);
}

// With `streams`, each part of B is used once, where it lies, in the order that memory likes best.
bool tw_multiply_blocks(tw_worker *worker, const tw_product *product, bool streams);

// For a product that tw_is_thin. It takes the general way where there is no better one.
bool tw_multiply_thin(tw_worker *worker, const tw_product *product);

// Rows of B that are further apart crowd into few cache sets, and defeat the prefetcher.
enum { TW_NEAR_ROW_BYTES = 1024 };

// If B is being streamed in shorter ones, so many at a time, fetches some that come later.
static inline void tw_fetch_short_rows(const tw_factor *b, int64_t rows, int64_t columns) {
    enum { ROWS_AHEAD = 16 };
    int64_t row_bytes = columns * b->matrix.column_stride;
    for (int64_t i = 0; i < rows && row_bytes <= TW_NEAR_ROW_BYTES; i++) {
        for (int64_t at = 0; at < row_bytes; at += TW_CACHE_LINE) {
            tw_prefetch_far(tw_address_in(b, ROWS_AHEAD + i, 0) + (uintptr_t)at);
        }
    }
}

#endif
