// Decides which tiles are kept in scratch memory. Every other tile is computed afresh inside the
// loops of whatever uses it.
#ifndef TW_CPU_PASSES_RESIDENCE_H
#define TW_CPU_PASSES_RESIDENCE_H

#include "analysis/timeline.h"

typedef struct {
    tw_timeline timeline;
    bool *stored; // by value id
    // By value id, the last time that it is read. That is the reading op's own, even, time only if
    // each element is read just to make the same element of the op's result.
    int *until;
} tw_residence;

tw_residence tw_plan_residence(const tw_function *function, const tw_liveness *live);

#endif
