#include "cuda/plan/product.h"

// One instruction of the tensor cores makes 16 x 8 sums from 8 words of depth.
enum { ATOM_ROW_BITS = 4, ATOM_COLUMN_BITS = 3, ATOM_WORD_BITS = 3 };
// Limits on a pass, in instructions a step.
enum { MOST_TENSOR_BITS = 4, MOST_SCALAR_SIDE_BITS = 3 };

// The result's index is its column's bits, then its row's, then its batch's.
typedef struct {
    int columns, rows, batches, depth; // how many bits of each
    int element_bytes;
    tw_linear to_factor[2], depth_to_factor[2];
} geometry;

static geometry measure(const tw_op *mma) {
    const tw_type *a = &tw_operand(mma, 0)->type;
    const tw_type *c = &tw_result(mma)->type;
    geometry g = {.columns = tw_log2(c->shape[c->rank - 1]),
                  .rows = tw_log2(c->shape[c->rank - 2]),
                  .depth = tw_log2(a->shape[a->rank - 1]),
                  .element_bytes = tw_bytes(a->dtype)};
    g.batches = tw_element_bits(c) - g.rows - g.columns;
    g.to_factor[0].count = g.columns;
    tw_add_columns(&g.to_factor[0], tw_bits_from(g.depth, g.rows + g.batches));
    g.to_factor[1] = tw_spread(tw_bits_from(0, g.columns));
    g.to_factor[1].count += g.rows;
    tw_add_columns(&g.to_factor[1], tw_bits_from(g.columns + g.depth, g.batches));
    g.depth_to_factor[0] = tw_spread(tw_bits_from(0, g.depth));
    g.depth_to_factor[1] = tw_spread(tw_bits_from(g.columns, g.depth));
    return g;
}

// Of the depth that one 32-bit register holds.
static int word_bits(const geometry *g) {
    return 2 - tw_log2(g->element_bytes);
}

static bool suits_tensor_cores(const tw_op *mma, const geometry *g, int capability) {
    tw_dtype a = tw_operand(mma, 0)->type.dtype;
    tw_dtype b = tw_operand(mma, 1)->type.dtype;
    bool has_instruction =
        tw_dtype_in(a, TW_INTEGERS) ||
        (a == b && (a == TW_F16 || (tw_dtype_in(a, TW_NARROW_FLOATS) && capability >= TW_AMPERE)));
    return has_instruction && g->rows >= ATOM_ROW_BITS && g->columns >= ATOM_COLUMN_BITS &&
           g->depth >= word_bits(g) + ATOM_WORD_BITS;
}

// Each removes bits from a mask and gives them, as far as it has any.
static uint32_t take_lowest(uint32_t *mask, int count) {
    uint32_t before = *mask;
    for (int i = 0; i < count; i++) {
        *mask &= *mask - 1;
    }
    return before ^ *mask;
}

static uint32_t take_highest(uint32_t *mask) {
    uint32_t bit = *mask ? tw_bit(31 - __builtin_clz(*mask)) : 0;
    *mask ^= bit;
    return bit;
}

static int count_of(uint32_t mask) {
    return __builtin_popcount(mask);
}

// The bits of the result's index that nothing has taken yet.
typedef struct {
    uint32_t columns, rows, batches;
} unclaimed;

static void finish(tw_product_layout *p, const geometry *g, unclaimed left, int step_bits) {
    int most = p->on_tensor_cores ? MOST_TENSOR_BITS : MOST_SCALAR_SIDE_BITS;
    p->row_bits = (int)tw_min(count_of(left.rows), most - (p->on_tensor_cores ? 2 : 0));
    p->column_bits = (int)tw_min(count_of(left.columns), most);
    // A pass of twice the usual size is worth it if there is then only one.
    if (p->on_tensor_cores && count_of(left.rows | left.columns) > most + 1) {
        p->column_bits = (int)tw_min(p->column_bits, most - p->row_bits);
    }
    uint32_t inner[] = {take_lowest(&left.rows, p->row_bits),
                        take_lowest(&left.columns, p->column_bits)};
    tw_add_columns(&p->sums, inner[0] | inner[1]);
    p->passes = tw_spread(left.columns | left.rows | left.batches);
    for (int side = 0; side < 2; side++) {
        tw_factor_layout *factor = &p->factors[side];
        tw_add_columns(&factor->fragment, tw_apply(g->to_factor[side], inner[side]));
        factor->passes = tw_compose(g->to_factor[side], p->passes);
        factor->steps = tw_compose(g->depth_to_factor[side],
                                   tw_spread(tw_bits_from(step_bits, g->depth - step_bits)));
    }
}

static void lay_out_for_tensor_cores(tw_product_layout *p, const geometry *g, unclaimed left,
                                     int thread_bits, bool is_chained) {
    p->sums = tw_spread(take_lowest(&left.columns, 1));
    p->layout = tw_spread(take_lowest(&left.columns, ATOM_COLUMN_BITS - 1));
    tw_add_columns(&p->layout, take_lowest(&left.rows, ATOM_ROW_BITS - 1));
    uint32_t lower_half = take_lowest(&left.rows, 1);
    tw_add_column(&p->sums, lower_half);
    while (p->layout.count < thread_bits) {
        bool takes_row = left.rows && (is_chained || count_of(left.rows) + ATOM_ROW_BITS >=
                                                         count_of(left.columns) + ATOM_COLUMN_BITS);
        uint32_t *side = takes_row || !left.columns ? &left.rows : &left.columns;
        tw_add_column(&p->layout, take_highest(left.batches ? &left.batches : side));
    }
    int word = word_bits(g);
    for (int side = 0; side < 2; side++) {
        tw_factor_layout *factor = &p->factors[side];
        const uint32_t *depth = g->depth_to_factor[side].columns;
        factor->threads = tw_compose(g->to_factor[side], p->layout);
        // Four lanes share a row of the left factor, or a column of the right.
        factor->threads.columns[0] = depth[word];
        factor->threads.columns[1] = depth[word + 1];
        for (int i = 0; side == 1 && i < ATOM_COLUMN_BITS; i++) {
            factor->threads.columns[2 + i] = tw_bit(i);
        }
        factor->fragment = tw_compose(g->depth_to_factor[side], tw_spread(tw_bits_from(0, word)));
        tw_add_columns(&factor->fragment, tw_apply(g->to_factor[side], lower_half));
        tw_add_column(&factor->fragment, depth[word + 2]);
    }
    finish(p, g, left, word + ATOM_WORD_BITS);
}

// Each thread gets a near-square patch, and a vector's worth of adjacent columns.
static void lay_out_for_scalar_cores(tw_product_layout *p, const geometry *g, unclaimed left,
                                     int thread_bits) {
    int spare = g->columns + g->rows + g->batches - thread_bits;
    uint32_t vector = take_lowest(&left.columns, (int)tw_min(spare, 2));
    while (p->layout.count < thread_bits) {
        bool takes_column = p->layout.count < TW_LANE_BITS
                                ? p->layout.count < 3
                                : count_of(left.columns | vector) > count_of(left.rows);
        uint32_t *side = (takes_column && left.columns) || !left.rows ? &left.columns : &left.rows;
        bool takes_batch = left.batches && (p->layout.count >= TW_LANE_BITS || !*side);
        tw_add_column(&p->layout, take_lowest(takes_batch ? &left.batches : side, 1));
    }
    left.columns |= vector;
    int step_bits = (int)tw_min(g->depth, g->element_bytes == sizeof(double) ? 1 : 2);
    for (int side = 0; side < 2; side++) {
        p->factors[side].threads = tw_compose(g->to_factor[side], p->layout);
        p->factors[side].fragment =
            tw_compose(g->depth_to_factor[side], tw_spread(tw_bits_from(0, step_bits)));
    }
    finish(p, g, left, step_bits);
}

tw_product_layout tw_lay_out_product(const tw_op *mma, int capability, int thread_bits,
                                     bool is_chained) {
    geometry g = measure(mma);
    unclaimed all = {tw_bits_from(0, g.columns), tw_bits_from(g.columns, g.rows),
                     tw_bits_from(g.columns + g.rows, g.batches)};
    tw_product_layout p = {suits_tensor_cores(mma, &g, capability)};
    if (p.on_tensor_cores) {
        lay_out_for_tensor_cores(&p, &g, all, thread_bits, is_chained);
    } else {
        lay_out_for_scalar_cores(&p, &g, all, thread_bits);
    }
    return p;
}
