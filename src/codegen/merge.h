// Finds runs of ops that one routine can serve.
#ifndef TW_CODEGEN_MERGE_H
#define TW_CODEGEN_MERGE_H

#include "codegen/outline.h"

// The runs that differ only in which values they use and in their literals.
typedef struct {
    struct {
        int64_t *items;
        int count, capacity;
    } signature;
    uint64_t hash;
    int run_count;
    const tw_op *first, *last; // of the first run
    tw_values constants;       // of that run, one for each use
    bool *varies;              // for each of those
    tw_routine *routine;       // for the planner to fill in
} tw_run_class;

typedef struct {
    tw_capturer *capturer;
    tw_outline_rules rules;
    tw_run_class **classes; // a hash set
    int count, capacity;
    tw_run_class scratch;
} tw_merger;

// Adds a run to its class, and lists what its signature leaves out.
tw_run_class *tw_classify_run(tw_merger *merger, const tw_op *first, const tw_op *last,
                              tw_literals *literals);

// Once all runs are added: gives the routine a copy of the class's ops, in which each constant that
// varies is a parameter. Those have ids from `first_id` up.
void tw_generalize(const tw_merger *merger, const tw_run_class *class, int first_id,
                   tw_routine *routine);

#endif
