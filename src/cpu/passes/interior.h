// Most tiles lie well inside their arrays and their masks, such as attention's causal one. One test
// of scalars can tell, so that a nest has a second version without that work.
#ifndef TW_CPU_PASSES_INTERIOR_H
#define TW_CPU_PASSES_INTERIOR_H

#include "cpu/passes/group.h"
#include "cpu/passes/window.h"

enum { TW_MAX_FACTS = 16 };

// What is known of an old op's operand: that a select's or an access's mask is all `truth`, or that
// an access's indices are in range. For a load or a store, operand 0 stands for all of them.
typedef struct {
    const tw_op *op;
    int operand;
    bool truth;
} tw_fact;

typedef struct {
    tw_value *holds;  // NULL if there are no facts
    tw_value *length; // unless NULL, the facts are only of so many first elements of a row
    tw_fact facts[TW_MAX_FACTS];
    int count;
} tw_interior;

// `windows` is by the id of an old load or store.
tw_interior tw_find_interior(tw_rewriter *r, const tw_group *group, tw_window *const *windows);

// For a nest over one row, which may overhang. Its length is a multiple of `step`, and is 0 unless
// the facts hold.
tw_interior tw_find_interior_of_row(tw_rewriter *r, const tw_group *group,
                                    tw_window *const *windows, int64_t step);

// NULL if there is none, or no interior.
const tw_fact *tw_fact_about(const tw_interior *interior, const tw_op *op, int operand);

#endif
