// What the parts of the form_microkernels pass share.
#ifndef TW_CPU_MICROKERNELS_MICROKERNEL_H
#define TW_CPU_MICROKERNELS_MICROKERNEL_H

#include "analysis/index.h"
#include "cpu/microkernels/layout.h"
#include "passes/passes.h"

// The survey's positions have these for counters, and so say what each digit comes from.
typedef enum { TW_BY_ROW, TW_BY_COLUMN, TW_BY_DEPTH, TW_BY_OTHER } tw_origin;

// A tile that a micro-kernel reads, and does not compute.
typedef struct {
    const tw_value *value;
    tw_position position;
    int unit_axis; // whose elements are adjacent, or -1
    // Where it lies, if in an array, provided that `holds`.
    tw_value *array, *holds;
    tw_value *origin[TW_MAX_RANK], *steps[TW_MAX_RANK], *reach[TW_MAX_RANK];
    tw_value *bytes;  // that an iteration needs of it
    tw_value *inside; // how many iterations have them all there
    tw_layout layout;
} tw_source;

enum { TW_INPUT, TW_WEIGHTS };
// With more, weights are unpacked into panels.
enum { TW_FEW_ROWS = 4 };

// The instructions for a product.
typedef struct {
    tw_dtype dtypes[2]; // of the factors' vectors
    // A factor of bytes is split into its even ones and its odd ones to be multiplied in 16 bits.
    int parts;
    // So much is added to the bytes of one factor, and its product with the other taken away.
    int shifted, zero_point;
    int short_steps;  // if not 0, sums are kept in 16 bits for so many steps
    bool scales_sums; // a scale that weights share multiplies their sum
    // The digits of K within a lane, and what the lanes differ in: see TW_COLUMN_LABEL.
    tw_lanes group, lanes;
    uint32_t unrolled; // digits of K
} tw_method;

// A digit of K is labelled with its number, and a bit of the results' lanes from this on.
enum { TW_COLUMN_LABEL = TW_MAX_DIGITS };

// An mma, or a sum along an axis.
typedef struct {
    const tw_op *op;
    const tw_value *factors[2]; // a sum may have no input
    tw_position positions[2];
    bool is_swapped; // the weights are the op's first factor
    int32_t depth;
    tw_source *packed;  // the largest source of the weights
    uint32_t selectors; // the digits of K that had better be fixed
    tw_method method;
    tw_layout *panels[2]; // one for each part, if the factor is in a panel
    tw_memo *sums;
} tw_contraction_plan;

typedef enum {
    TW_UNSEEN,
    TW_COMPUTED,
    TW_SCALAR,
    TW_CARRIED,
    TW_READ,
    TW_CONTRACTED,
} tw_role;

// What is known of an old value.
typedef struct {
    const void *owner; // the micro-kernel that the rest is for
    tw_role role;
    tw_position position; // in the survey
    bool is_irregular;    // it is wanted at positions of several kinds
    tw_source *source;
    tw_contraction_plan *product;
    tw_layout *memory; // a carried tile's, or a panel that holds the value
    tw_memo *vectors;
    const tw_value *iteration; // that those are of
} tw_node;

typedef struct {
    tw_rewriter *r;
    const tw_machine_model *model;
    const tw_indices *indices;
    const bool *is_carried;
    tw_table *nodes;

    const tw_op *root; // a `for`, or a product that is in none
    const tw_op *loop; // or NULL
    tw_values results; // the live ones, as an iteration yields them
    tw_values carried; // and as it is given them
    tw_type tile;      // of each
    int row_axis, column_axis;
    int32_t rows, columns;

    tw_value origins[TW_BY_OTHER];
    struct {
        tw_source **items;
        int count, capacity;
    } sources;
    struct {
        tw_contraction_plan **items;
        int count, capacity;
    } products;
    tw_values column_values; // what the sums are combined with, and is the same in every row
    bool fits_panels;
    bool mixes_results; // one is made from another's carried tile

    // While code is made.
    tw_layout *sums; // one for each result
    tw_value *needed_rows;
    tw_value *first, *count; // of the chunk's iterations
    tw_value *iteration;     // counted from the first
} tw_microkernel;

static inline tw_node *tw_node_of(tw_microkernel *m, const tw_value *old) {
    tw_node *node = tw_table_at(m->r->context, m->nodes, old->id, sizeof *node);
    if (node->owner != m) {
        *node = (tw_node){m};
    }
    return node;
}

static inline tw_origin tw_origin_of(const tw_microkernel *m, const tw_digit *surveyed) {
    return surveyed->counter ? (tw_origin)(surveyed->counter - m->origins) : TW_BY_OTHER;
}

static inline int tw_lane_bits_of(const tw_microkernel *m) {
    return tw_log2(m->model->lanes);
}

// survey.c. False unless the results come from products of quantised weights that lie in arrays.
bool tw_survey(tw_microkernel *m);
// A bit for each of the surveyed digits that has this origin.
uint32_t tw_digits_from(const tw_microkernel *m, const tw_position *p, tw_origin origin);
tw_position tw_result_position(const tw_microkernel *m, const tw_position *row,
                               const tw_position *column);
tw_position tw_factor_position(const tw_contraction_plan *c, int side, tw_position result,
                               const tw_position *depth);
// Goes through what an op is computed from, bar a product's factors. False after the last.
bool tw_next_operand(const tw_op *op, const tw_position *p, int index, const tw_value **operand,
                     tw_position *position);

// sources.c
void tw_locate_source(tw_microkernel *m, tw_source *s);
// Gives the number of iterations for which no source leaves its array.
tw_value *tw_count_inside(tw_microkernel *m, tw_value *iterations, tw_value *rows);
// Gives each source its layout for so many iterations from the chunk's first, at most `capacity`.
void tw_fetch_sources(tw_microkernel *m, int64_t capacity);

// kernels.c. The most iterations that a chunk may have, with few rows or with many.
int64_t tw_chunk_capacity(tw_microkernel *m, bool has_many_rows);
// Takes the sums through a chunk.
void tw_emit_microkernels(tw_microkernel *m);

// prefetch.c
bool tw_runs_along_columns(const tw_microkernel *m, const tw_source *s);
// Makes the present iteration's reads prefetch. `column` has the digits of its first vector's
// columns.
void tw_prefetch_weights(tw_microkernel *m, tw_source *s, const tw_position *column);

void tw_prefetch_inputs(tw_microkernel *m);

// evaluate.c. Narrow floats are computed as f32, and short integers and the bits of tiny floats as
// i32.
tw_value *tw_evaluate_lanes(tw_microkernel *m, const tw_value *old, const tw_position *p);
// Says what it is in the present iteration.
void tw_assume_lanes(tw_microkernel *m, const tw_value *old, const tw_position *p,
                     tw_value *vector);
// Turns such bits into f32, and leaves a vector of any other type as it is.
tw_value *tw_as_number(tw_rewriter *r, tw_value *x, tw_dtype dtype);
// Four elements to a lane of 32 bits.
tw_value *tw_evaluate_bytes(tw_microkernel *m, const tw_value *old, const tw_position *p);

// method.c
void tw_choose_method(const tw_microkernel *m, tw_contraction_plan *c, int rows, bool has_panels);

// contract.c
tw_value *tw_factor_vector(tw_microkernel *m, tw_contraction_plan *c, int side, int part,
                           const tw_position *p);
// Multiplies for all these positions of the results together, and leaves the products' `sums`.
void tw_contract(tw_microkernel *m, const tw_position *positions, int count);

// panels.c. Each is for so many iterations, at most `capacity`.
void tw_pack_inputs(tw_microkernel *m, tw_value *rows, int most_rows, int64_t capacity);
// `column` has the digits of a group's columns, of which the first so many are within the group.
void tw_pack_weights(tw_microkernel *m, const tw_position *column, int within, int64_t capacity);
void tw_drop_panels(tw_microkernel *m);

#endif
