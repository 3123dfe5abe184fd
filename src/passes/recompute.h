// Computes an old value again somewhere else: ahead of its place, outside its loop, or for another
// iteration.
#ifndef TW_PASSES_RECOMPUTE_H
#define TW_PASSES_RECOMPUTE_H

#include "passes/rewriter.h"

enum { TW_MAX_BINDINGS = 2 * TW_MAX_RANK + 1 };

// Zeroed, it stands for the present place.
typedef struct {
    const tw_op *scope; // what is defined inside is never taken as it was mapped; may be NULL
    bool avoids_tiles;  // gives up on a value that would be made from one
    int count;
    struct {
        const tw_value *old;
        tw_value *now;
    } bindings[TW_MAX_BINDINGS];
} tw_point;

static inline void tw_bind(tw_point *point, const tw_value *old, tw_value *now) {
    point->bindings[point->count].old = old;
    point->bindings[point->count++].now = now;
}

// Each gives NULL if the value depends on memory or on control flow that has not run, or is too
// long an expression.
tw_value *tw_remake(tw_rewriter *r, const tw_value *old, const tw_point *point);
// A tile's first element as a scalar, or if `axis` is not -1, the one after it along that axis.
tw_value *tw_remake_element(tw_rewriter *r, const tw_value *old, const tw_point *point, int axis);

// The axis of a broadcast's, a permute's or a reshape's operand that is this one of its result; or
// -1 if there is none, or the reshape does more than add and drop axes of extent 1.
int tw_operand_axis(const tw_op *op, int axis);

static inline bool tw_only_rearranges(const tw_op *op) {
    return tw_has_trait(op->opcode, TW_REARRANGES);
}

#endif
