// A function's live ops in program order, for asking how long a value is needed.
#ifndef TW_ANALYSIS_TIMELINE_H
#define TW_ANALYSIS_TIMELINE_H

#include "analysis/liveness.h"

// Times are even, so that the odd time after each can stand for "until this op has finished".
// An if, a loop or a yield takes its operands one after another, each at a time of its own.
typedef struct {
    tw_op_list ops;
    int *start, *end; // by op id; the end is past everything in the op's regions
} tw_timeline;

tw_timeline tw_new_timeline(const tw_function *function, const tw_liveness *live);

int tw_operand_time(const tw_timeline *timeline, const tw_op *op, int operand);

// The outermost loop that repeats the op but not the value's definition, or NULL.
const tw_op *tw_repeating_loop(const tw_value *value, const tw_op *user);

// Extends until[value->id] to cover a use at `time`, in every trip of the loops round the user.
void tw_need_until(const tw_timeline *timeline, int *until, const tw_value *value,
                   const tw_op *user, int time);

#endif
