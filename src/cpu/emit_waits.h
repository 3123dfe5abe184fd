// The code by which a loop that may wait tells the runtime how it is getting on. Each iteration
// hashes what steers it, and compares that with the iteration before. See analysis/waits.h.
#ifndef TW_CPU_EMIT_WAITS_H
#define TW_CPU_EMIT_WAITS_H

#include "analysis/liveness.h"
#include "analysis/waits.h"
#include "base/text.h"

// At the top of a function that has any of the rest.
void tw_emit_wait_variables(tw_text *text);
// Ahead of the loop.
void tw_emit_wait_start(tw_text *text, const tw_waits *waits, const tw_op *loop);
void tw_emit_iteration_start(tw_text *text, const tw_op *loop);
// Whether the next function prints anything for this op.
bool tw_is_hashed_access(const tw_op *op);
// After any op that steers.
void tw_emit_steering_access(tw_text *text, const tw_waits *waits, const tw_op *op);
// Where the loop is known to go on, and its results hold the next carried values.
void tw_emit_iteration_end(tw_text *text, const tw_waits *waits, const tw_liveness *live,
                           const tw_op *loop);

#endif
