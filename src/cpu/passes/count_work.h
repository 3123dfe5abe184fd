// The counters of a profile, for passes that know more of some work than count_work can see.
#ifndef TW_CPU_PASSES_COUNT_WORK_H
#define TW_CPU_PASSES_COUNT_WORK_H

#include "cpu/abi.h"
#include "passes/rewriter.h"

// -1 for scratch memory.
int tw_traffic_counter(const tw_function *function, const tw_value *array, bool writes);
// Does nothing for the counter -1.
void tw_tally(tw_rewriter *r, int counter, tw_value *amount);

#endif
