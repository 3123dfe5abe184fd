// Finds the loops in which a block may wait for another block, such as a spin lock's or a
// barrier's: those that go on or end according to what they read of memory that blocks share.
//
// It also finds what steers them. If an iteration reads and carries the same steering values as
// the one before, the next will do so too, until another block changes that memory.
#ifndef TW_ANALYSIS_WAITS_H
#define TW_ANALYSIS_WAITS_H

#include "ir/ir.h"

typedef struct {
    // For a `while` or a `for`, that it may wait. For an outermost `parallel`, that it has one.
    bool may_wait;
    bool is_in_wait; // it is inside such a `while` or `for`
    bool steers;     // a wait depends on it, directly or through memory
    bool is_tally;   // part of an atomic update whose old value is unused, such as a spin count
    bool does_work;  // for a loop that may wait: it computes more than whether to go on
} tw_wait_role;

typedef enum {
    TW_NOT_STEERING,
    TW_STEERING,
    TW_STEERING_COUNTER, // carried by a loop that may wait, which only adds fixed amounts to it
} tw_steering;

typedef struct {
    tw_wait_role *ops;   // by op id
    tw_steering *values; // by value id
} tw_waits;

tw_waits tw_find_waits(const tw_function *function);

#endif
