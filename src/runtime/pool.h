// The threads that run a launch. Safe to use from several threads and after a fork.
#ifndef TW_RUNTIME_POOL_H
#define TW_RUNTIME_POOL_H

#include <stdint.h>

#include "base/error.h"

enum { TW_MAX_THREADS = 512 };

// TILEWRIGHT_NUM_THREADS, or else the CPUs that the process may use, within its quota. Read once.
TW_MUST_USE tw_status tw_thread_count(int *count, tw_error *error);

// Calls share(job, 0) here, and share(job, i) on each other thread that is free in time, for
// 0 < i < threads. Returns when all of those calls have. `threads` is from tw_thread_count.
// Unless the user has set that count, a smaller OpenMP team leaves some of the numbers unused.
void tw_run_on_threads(void (*share)(void *job, int thread), void *job, int threads);

// Calls body(state) here, and keeps the other threads waiting for the calls of tw_run_on_threads
// that it makes with the same count. Those then need no OpenMP region, and seldom a wake-up. The
// body should run no other library's parallel code, which would find the cores taken.
void tw_hold_threads(void (*body)(void *state), void *state, int threads);

// How many of `threads` such calls would use now.
int tw_threads_at_hand(int threads);

// One turn of a busy wait, counted from 1. Now and then it lets another thread have the core.
void tw_spin_once(unsigned turn);

// On the monotonic clock.
int64_t tw_nanoseconds(void);

#endif
