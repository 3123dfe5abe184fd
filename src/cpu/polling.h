// Decides where generated code looks whether it should stop. It adds up the rough cost of what it
// has run, and polls each time that reaches an interval. A loop that is certain to be cheap does
// not count for itself; the code round it counts for it, so most innermost loops have no check.
#ifndef TW_CPU_POLLING_H
#define TW_CPU_POLLING_H

#include "analysis/liveness.h"

// In instructions. It leaves room for ops that take a thousand times their estimate.
enum { TW_POLL_INTERVAL = 1 << 18 };

// By op id: the cost to count at that place, or 0.
typedef struct {
    int *before;
    int *each_iteration; // the runtime counts for a parallel loop
} tw_polling;

tw_polling tw_plan_polling(const tw_function *function, const tw_liveness *live);

#endif
