// What thin.c shares with its two methods, dots.c and gemv.c. Both read B where it lies, and add
// to c. B is the factor whose bytes are flipped, since it is then in a register.
#ifndef TW_CPU_GEMM_THIN_H
#define TW_CPU_GEMM_THIN_H

#include "cpu/gemm/reading.h"
#include "cpu/gemm/sums.h"

#define tw_add_by_dots TW_SUFFIXED(tw_add_by_dots, TW_ISA)
#define tw_add_by_scaling TW_SUFFIXED(tw_add_by_scaling, TW_ISA)

// A part of a product's depth.
typedef struct {
    tw_panels *panels;
    tw_matrix c;
    tw_matrix a; // lanes, in whole cache lines
    tw_factor b; // with no rows past the part's
    int64_t depth;
    tw_reading reading; // of b
    uint32_t flip;
} tw_thin_part;

enum { TW_DOT_COLUMNS = 4, TW_SCALED_ROWS = 5 };

// For a B that is contiguous along the depth, as the weights of a linear layer are.
bool tw_add_by_dots(tw_worker *worker, const tw_thin_part *p);

// For contiguous rows of B, and at most TW_SCALED_ROWS of c, which have room for whole vectors.
bool tw_add_by_scaling(tw_worker *worker, const tw_thin_part *p);

// Adds up the lanes, in the first.
TW_INLINE vf32 tw_total(tw_lane lane, vf32 x) {
    TW_UNROLL
    for (int bit = TW_LANES / 2; bit > 0; bit /= 2) {
        x = tw_add_sums(lane, x, TW_SWAP_LANES(vf32, x, bit));
    }
    return x;
}

TW_INLINE vu32 tw_flipped(vu32 lanes, uint32_t flip, tw_reading r) {
    return r.lane == TW_FOUR_BYTES ? lanes ^ flip : lanes;
}

// The start of the factor: where it lies, or else in a buffer.
static inline tw_matrix tw_readable_rows(const tw_thin_part *p, const tw_factor *f, int64_t rows,
                                         int64_t columns) {
    tw_matrix m = {(char *)tw_readable(*f, p->reading, rows, columns), rows, columns,
                   f->matrix.row_stride, tw_bytes(p->reading.dtype)};
    if (!m.data) {
        m.data = p->panels->right;
        m.row_stride = columns * m.column_stride;
        tw_pack(&m, f);
    }
    return m;
}

#endif
