// What the evaluators of lanes and of bytes share.
#ifndef TW_CPU_MICROKERNELS_EVALUATE_H
#define TW_CPU_MICROKERNELS_EVALUATE_H

#include "cpu/microkernels/microkernel.h"

typedef tw_value *tw_evaluator(tw_microkernel *m, const tw_value *old, const tw_position *p);

tw_evaluator tw_compute_bytes;
// A rearrangement, a part or a concatenation.
tw_value *tw_evaluate_moved(tw_microkernel *m, const tw_op *op, const tw_position *p,
                            tw_evaluator *evaluate);
// In the present iteration.
tw_value *tw_evaluate_scalar(tw_microkernel *m, const tw_value *old);
// The i32 that has the value of the low bytes, as that short type.
tw_value *tw_wrapped(tw_rewriter *r, tw_value *x, tw_dtype dtype);

#endif
