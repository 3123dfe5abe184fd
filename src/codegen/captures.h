// What a run of ops must be given, and must give back, to become a function of its own.
#ifndef TW_CODEGEN_CAPTURES_H
#define TW_CODEGEN_CAPTURES_H

#include "analysis/liveness.h"

// Serves any number of runs of one function, each at a cost in step with its length.
typedef struct {
    tw_context *context;
    const tw_liveness *live;
    struct tw_sighting *sightings; // by value id
    int run_count, value_count;
} tw_capturer;

typedef struct {
    tw_values inputs;  // in the order of their first uses, without constants
    tw_values outputs; // the results that later ops use
} tw_captures;

tw_capturer tw_new_capturer(const tw_function *function, const tw_liveness *live);

// Of the ops of one block from `first` to `last`, with their regions.
tw_captures tw_find_captures(tw_capturer *capturer, const tw_op *first, const tw_op *last);

// The values that the last such run mentions, other than constants, are numbered in order.
int tw_number_in_run(const tw_capturer *capturer, const tw_value *value);

#endif
