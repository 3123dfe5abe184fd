// Bounds on the integers of a function that is still being built. They let a front end give
// `t[i * 16:(i + 1) * 16]` a static shape, and show from a loop's bounds that it has no tail.
//
// A loop's op does not exist until its body is finished, so the front end describes each integer as
// it makes it. Integers are taken not to overflow.
#ifndef TW_ANALYSIS_PROVER_H
#define TW_ANALYSIS_PROVER_H

#include "analysis/linear.h"

// Stands for a linear form of unknowns. Equal forms have one number, and they count from 0.
typedef int tw_form;
enum { TW_NO_FORM = -1 };

// Ready to use when all but the context is zeroed.
typedef struct {
    tw_context *context;
    struct {
        const tw_linear_form **items;
        int count, capacity;
    } forms;
    int unknown_count;
    tw_table unknowns, buckets;
} tw_prover;

tw_form tw_constant_form(tw_prover *prover, int64_t number);
// A new unknown from `low` to `high`, either of which may be TW_NO_FORM.
tw_form tw_unknown_form(tw_prover *prover, tw_form low, tw_form high);
// The result of an op on two integers. The same operands always give the same form.
tw_form tw_result_form(tw_prover *prover, tw_opcode opcode, tw_form a, tw_form b);

// a - b is no more than this. INT64_MAX stands for no bound.
int64_t tw_greatest_difference(tw_prover *prover, tw_form a, tw_form b);

static inline const tw_linear_form *tw_linear_of(const tw_prover *prover, tw_form form) {
    return prover->forms.items[form];
}

#endif
