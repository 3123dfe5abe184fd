// Hands one job after another from an owner to threads that wait for them. The owner never waits
// for a thread that has not entered a job, so one that is late or has lost its core costs nothing.
#ifndef TW_RUNTIME_GATE_H
#define TW_RUNTIME_GATE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef void tw_share(void *job, int thread);

// A hand-over touches only the first cache line.
typedef struct {
    _Alignas(64) _Atomic uint64_t state; // a generation, two flags, and how many threads are inside
    tw_share *share;
    void *job;
    atomic_int sleepers;

    _Alignas(64) pthread_mutex_t sleep;
    pthread_cond_t wake;
} tw_gate;

#define TW_CLOSED_GATE {.sleep = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER}

// For the owner. Closing returns when every thread that entered the job has left it.
void tw_open_gate(tw_gate *gate, tw_share *share, void *job);
void tw_close_gate(tw_gate *gate);
// No job follows.
void tw_retire_gate(tw_gate *gate);

// Calls share(job, thread) for each job that it finds open, until the gate is retired. Between jobs
// it spins for so long, and then sleeps.
void tw_serve_gate(tw_gate *gate, int thread, int64_t spin_nanoseconds);

#endif
