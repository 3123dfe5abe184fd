#include "runtime/gate.h"

#include "runtime/pool.h"

enum { INSIDE = (1 << 16) - 1, OPEN = 1 << 16, RETIRED = 1 << 17, GENERATION = 1 << 18 };
_Static_assert(INSIDE - TW_MAX_THREADS > 0, "the count stays clear of the flags");

static void announce(tw_gate *gate, uint64_t flag) {
    gate->state += GENERATION + flag;
    if (gate->sleepers > 0) {
        pthread_mutex_lock(&gate->sleep);
        pthread_cond_broadcast(&gate->wake);
        pthread_mutex_unlock(&gate->sleep);
    }
}

void tw_open_gate(tw_gate *gate, tw_share *share, void *job) {
    gate->share = share;
    gate->job = job;
    announce(gate, OPEN);
}

void tw_close_gate(tw_gate *gate) {
    uint64_t state = gate->state -= OPEN;
    for (unsigned turn = 1; state & INSIDE; turn++) {
        tw_spin_once(turn);
        state = gate->state;
    }
}

void tw_retire_gate(tw_gate *gate) {
    announce(gate, RETIRED);
}

static bool is_newer(uint64_t state, uint64_t seen) {
    return state / GENERATION != seen / GENERATION;
}

// Gives the state.
static uint64_t await_next(tw_gate *gate, uint64_t seen, int64_t spin_nanoseconds) {
    uint64_t state = 0;
    int64_t deadline = 0; // most waits are over before the clock is first read
    for (unsigned turn = 1; !is_newer(state = gate->state, seen); turn++) {
        if (turn % 64 == 0) {
            int64_t now = tw_nanoseconds();
            deadline = deadline ? deadline : now + spin_nanoseconds;
            if (now >= deadline) {
                break;
            }
        }
        tw_spin_once(turn);
    }
    if (!is_newer(state, seen)) {
        pthread_mutex_lock(&gate->sleep);
        gate->sleepers++;
        while (!is_newer(state = gate->state, seen)) {
            pthread_cond_wait(&gate->wake, &gate->sleep);
        }
        gate->sleepers--;
        pthread_mutex_unlock(&gate->sleep);
    }
    return state;
}

void tw_serve_gate(tw_gate *gate, int thread, int64_t spin_nanoseconds) {
    for (uint64_t seen = 0; !(seen & RETIRED);) {
        seen = await_next(gate, seen, spin_nanoseconds);
        if (seen & OPEN) {
            // One step counts this thread inside and shows whether the job is still there.
            seen = gate->state++;
            if (seen & OPEN) {
                gate->share(gate->job, thread);
            }
            gate->state--;
        }
    }
}
