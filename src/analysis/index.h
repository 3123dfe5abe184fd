// What is known of each value as an index or a mask: its range, its trailing zero bits, and how it
// changes along each of its axes and from one iteration of each enclosing loop to the next.
//
// Take `start + 2 * iota` of 16 elements, where `start` is the i32 index of a loop from 0 in steps
// of 32. Its step is 2 along the axis and 1 for the loop's index; it has one trailing zero, and its
// first element has five. It cannot overflow, since 2 * iota only fills bits that `start` has
// clear.
#ifndef TW_ANALYSIS_INDEX_H
#define TW_ANALYSIS_INDEX_H

#include "ir/ir.h"

typedef enum {
    TW_STEP_KNOWN,    // `amount`, which is 0 if the value stays the same
    TW_STEP_SYMBOLIC, // one amount all the way, which is known at run time
    TW_STEP_IRREGULAR,
} tw_step_kind;

// What adding 1 to a variable, which is a place along an axis or a loop's index, adds to a value.
typedef struct {
    int64_t amount;
    tw_step_kind kind;
    bool may_overflow;   // so the step holds only modulo the size of the value's type
    bool is_conditional; // it holds only if nothing wrapped, in a remainder or before a widening
    int level;           // of the innermost variable that a symbolic amount depends on, or 0
    int run;             // if irregular, `amount` still holds within each group of so many places
} tw_step;

// Variables have levels: the indices of the enclosing loops count from 1, and axes are innermost.
enum { TW_AXIS_LEVEL = 1 << 20 };

typedef struct {
    int extent_zeros, stride_zeros;
    bool is_unit; // its elements are adjacent
} tw_axis_facts;

typedef struct {
    int64_t low, high;   // of an integer or a truth value; the whole of i64 if nothing is known
    int zeros;           // trailing zero bits of every element, up to 64
    int first_zeros;     // those of the first element
    tw_axis_facts *axes; // of an array, whose `zeros` are its address's; an alloc counts as at 0
    int loop_count;
    const tw_step *steps; // for each enclosing loop's index, then for each axis
} tw_index_facts;

typedef struct {
    tw_index_facts *values; // by id
} tw_indices;

// The trailing zero bits that a launch promises of an argument.
typedef struct {
    int zeros; // of an integer, or of an array's address and each stride but the unit one
    int unit_extent_zeros;
} tw_alignment;

tw_indices tw_analyze_indices(const tw_function *function);
// `alignments` has an entry for each parameter.
tw_indices tw_analyze_aligned_indices(const tw_function *function, const tw_alignment *alignments);

static inline const tw_index_facts *tw_facts_of(const tw_indices *indices, const tw_value *value) {
    return &indices->values[value->id];
}

tw_step tw_step_along(const tw_indices *indices, const tw_value *value, int axis);
// `index` is that of a `for` or a `parallel`. The step is 0 for a value from outside that loop.
tw_step tw_step_with(const tw_indices *indices, const tw_value *value, const tw_value *index);
int tw_level_of(const tw_indices *indices, const tw_value *index);

static inline bool tw_stays(tw_step step) {
    return step.kind == TW_STEP_KNOWN && step.amount == 0 && !step.is_conditional;
}

// Whether the amount is a constant that needs no test at run time.
static inline bool tw_is_certain(tw_step step) {
    return step.kind == TW_STEP_KNOWN && !step.is_conditional;
}

// Whether all of its elements are equal.
bool tw_is_uniform(const tw_indices *indices, const tw_value *value);

// For a load or a store: the trailing zero bits of the address at which each row of its tile
// starts. Rows run along `*unit_axis`, whose elements are adjacent; if that is -1, they are single
// elements.
int tw_row_zeros(const tw_indices *indices, const tw_op *access, int *unit_axis);

// A bound on the iterations of a `for`, up to INT64_MAX.
int64_t tw_iteration_bound(const tw_indices *indices, const tw_op *loop);

static inline tw_value *tw_loop_index(const tw_op *loop) {
    return loop->regions[0]->arguments.items[0];
}

#endif
