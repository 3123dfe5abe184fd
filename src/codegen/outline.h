// Splits long bodies into functions of bounded size, since a C compiler's time grows faster than
// the size of a function. A body is that of the IR's function, or of a parallel loop.
//
// A long body keeps only its control flow and calls, and is not worth optimising. Its work moves to
// routines. Runs of ops that differ only in their values and literals call one routine, as the
// tests of bounds round every load and store do.
//
// A micro-kernel, which is a `for [vectors]`, is a routine in any body, and is never split.
#ifndef TW_CODEGEN_OUTLINE_H
#define TW_CODEGEN_OUTLINE_H

#include "codegen/captures.h"

// What a shared routine is told by each call, in program order.
typedef struct {
    tw_values constants; // one for each use; in a routine, the parameters that stand for them
    tw_op_list messages; // the prints and asserts, for their texts and places
} tw_literals;

typedef struct {
    int number;
    const tw_op *first, *last; // the ops keep their ids, even where they are copies
    tw_captures captures;
    tw_literals literals;
    bool only_calls;                   // it is a stretch of a long body
    const struct tw_call *call_at_top; // for which `first` is replaced, if any
} tw_routine;

// Replaces a run of ops.
typedef struct tw_call {
    const tw_routine *routine;
    const tw_op *last;
    tw_captures captures;
    tw_literals literals;
} tw_call;

// What the planner must know of the target. Both are given the state.
typedef struct {
    // The op is printed with variables of its body's function, and so must stay there.
    bool (*is_pinned)(const void *state, const tw_op *op);
    // Two ops that are alike are printed alike, if this is equal.
    int64_t (*variant)(const void *state, const tw_op *op);
    const void *state;
} tw_outline_rules;

typedef struct {
    const tw_call **calls; // by the id of a run's first op: the outermost that starts there
    bool *is_long;         // by the id of a parallel loop
    bool is_entry_long;
    int routine_count;
} tw_outlining;

// Whether any of its bodies is long.
bool tw_needs_outlining(const tw_function *function, const tw_liveness *live);

tw_outlining tw_plan_outlining(const tw_function *function, const tw_liveness *live,
                               tw_outline_rules rules);

#endif
