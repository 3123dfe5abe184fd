// Finds the runs of ops that repeat, for reroll.c.
//
// Folding, sharing and hoisting leave constants and address arithmetic in no regular order. So such
// a *floating* op is compared as part of each operand that uses it, and only the other, *fixed*,
// ops have to repeat in sequence.
#ifndef TW_PASSES_REROLL_SEARCH_H
#define TW_PASSES_REROLL_SEARCH_H

#include "analysis/liveness.h"

// How an operand in a run's first iteration changes in the others.
typedef enum {
    TW_SLOT_INVARIANT,
    TW_SLOT_LOCAL,    // each iteration defines its own
    TW_SLOT_CARRIED,  // the iteration before defines it
    TW_SLOT_CONSTANT, // each iteration has its own constant
    TW_SLOT_COMPUTED, // by a pure op, whose operands have the next slots
} tw_slot_kind;

typedef struct {
    tw_slot_kind kind;
    tw_value *value;  // in the first iteration
    tw_value *source; // if carried: what the second iteration takes from the first
    struct {
        uint64_t *items;
        int count, capacity;
    } bits; // if constant: by iteration
} tw_slot;

typedef struct {
    const tw_op **ops; // the fixed ops of every iteration
    int period, count; // the ops in one iteration, and the iterations
    // One for each live operand of the first iteration's fixed ops, at any depth.
    struct {
        tw_slot *items;
        int count, capacity;
    } slots;
} tw_run;

typedef struct {
    bool *is_floating; // by op id
    int *first_slot;   // by op id, in a run's first iteration
    int *position;     // by op id: among the fixed ops of its block
    tw_run **run_of;   // by op id. No run is inside another.
    int run_count;
} tw_runs;

// After a run, nothing uses its values but the last iteration's sources of carried slots.
tw_runs tw_find_runs(const tw_function *function, const tw_liveness *live);

#endif
