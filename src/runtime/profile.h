// What the launches of one function did, and when.
#ifndef TW_RUNTIME_PROFILE_H
#define TW_RUNTIME_PROFILE_H

#include <pthread.h>

#include "ir/ir.h"
#include "runtime/launch.h"

// A long run keeps only its first events.
enum { TW_MAX_EVENTS = 100000 };

typedef struct {
    tw_stint stint; // a whole launch has no loop
    int thread;     // the system's number for it
} tw_event;

// Ready to use when zeroed, with its lock initialised.
typedef struct {
    pthread_mutex_t lock;
    int64_t launches, nanoseconds;
    double operations;
    double bytes; // to and from arrays; no byte counts twice in one direction and one launch
    tw_event *events;
    int event_count, event_capacity;
} tw_profile;

// Runs code that was compiled from the function with `counts_work`.
TW_MUST_USE tw_status tw_run_profiled(tw_profile *profile, const tw_function *function,
                                      tw_machine_code code, const tw_argument *arguments,
                                      const tw_interrupt *interrupt, tw_error *error);

#endif
