// What every pass is made of: a walk over the live ops of one function that builds another.
//
// Building through a rewriter folds constants, reuses equal pure ops, and moves scalar work out of
// loops, so a pass writes the general case and gets the special ones for nothing.
#ifndef TW_PASSES_REWRITER_H
#define TW_PASSES_REWRITER_H

#include "analysis/liveness.h"

typedef struct tw_rewriter tw_rewriter;

// Builds the replacement of one op and maps its results. tw_clone is the rule that changes nothing.
typedef void tw_rule(tw_rewriter *r, const tw_op *op);

struct tw_rewriter {
    tw_context *context;
    const tw_function *from;
    tw_function *to;
    tw_rule *rule;
    void (*begin_region)(tw_rewriter *r, const tw_block *old); // may be NULL
    void *state;                                               // the pass's own
    tw_liveness live;
    tw_value **mapped; // by the id of an old value
    tw_location location;

    // The blocks being built, outermost first. Ops go at the end of open[depth].
    tw_block *open[TW_MAX_NESTING + 1];
    int depth;
    bool is_parallel[TW_MAX_NESTING + 1]; // no op moves out of such a block
    bool
        has_vectors[TW_MAX_NESTING + 1]; // in a `for [vectors]`, which shares no tile with the rest
    bool hoists_tiles;                   // only worth it once tiles fit registers
    struct {
        tw_op **ops;
        int count, capacity;
    } made; // a hash set of pure ops
};

tw_rewriter *tw_new_rewriter(const tw_function *from, tw_rule *rule, void *state);
// Applies the rule to the whole function, and gives the new one.
tw_function *tw_rewrite(tw_rewriter *r);
// Applies the rule to the live ops of a block, up to but not including its yield.
void tw_rewrite_ops(tw_rewriter *r, const tw_block *block);

void tw_clone(tw_rewriter *r, const tw_op *op);
// With other operands, attributes or type. A loop carries the types of its new initial values.
void tw_clone_as(tw_rewriter *r, const tw_op *op, tw_op_spec spec);
// Keeps the rule out of the op's regions.
void tw_clone_whole(tw_rewriter *r, const tw_op *op);
// A spec like the op's, with its live operands mapped and no regions.
tw_op_spec tw_mapped_spec(tw_rewriter *r, const tw_op *op);

static inline tw_value *tw_mapped(const tw_rewriter *r, const tw_value *old) {
    return r->mapped[old->id];
}

static inline tw_value *tw_mapped_operand(const tw_rewriter *r, const tw_op *op, int index) {
    return tw_mapped(r, tw_operand(op, index));
}

static inline void tw_map(tw_rewriter *r, const tw_value *old, tw_value *replacement) {
    r->mapped[old->id] = replacement;
}

// Opens a block, in which ops are made until tw_close_block ends it with a yield.
tw_block *tw_open_block(tw_rewriter *r);
void tw_close_block(tw_rewriter *r, tw_values yielded);

// Opens a block for a region of the old op `owner`, with a loop's indices added and mapped.
tw_block *tw_open_region(tw_rewriter *r, const tw_op *owner);

bool tw_is_in_scope(const tw_rewriter *r, const tw_value *value);

// Adds the op as it is, at the current place.
tw_op *tw_emit(tw_rewriter *r, const tw_op_spec *spec);
// The value of a pure op, which may be simplified, already there, or placed further out.
tw_value *tw_make(tw_rewriter *r, const tw_op_spec *spec);

#endif
