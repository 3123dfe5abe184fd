// What stands behind a tw_worker: the launch that it serves, and the memory of the block it runs.
#ifndef TW_RUNTIME_WORKER_H
#define TW_RUNTIME_WORKER_H

#include <stdatomic.h>

#include "base/printer.h"
#include "runtime/buffers.h"
#include "runtime/launch.h"

typedef struct {
    const tw_machine_code *code;
    struct tw_worker_state *caller;
    bool is_shared;           // so a parallel loop inside the present one stays on its thread
    _Atomic tw_status status; // of the first failure, whose thread fills in `error`
    tw_error *error;
} tw_launch_state;

// Ready to use when zeroed. Its memory is kept from launch to launch.
typedef struct tw_worker_state {
    tw_worker worker;        // first, so that generated code's pointer to it leads here
    tw_launch_state *launch; // NULL between launches
    tw_watch watch; // the caller's; each poll writes it, so it lies apart from what others read
    int64_t scratch_capacity;
    tw_buffers buffers;
    tw_printer printer;
} tw_worker_state;

// Leaves `parallel`, `panels`, `tallies` and `wait` to the caller. False if memory ran out.
bool tw_join_launch(tw_worker_state *state, tw_launch_state *launch);
void tw_leave_launch(tw_worker_state *state);
void tw_release_worker(tw_worker_state *state);

// Only the first failure is kept.
void tw_stop_launch(tw_launch_state *launch, tw_status status, tw_location where,
                    const char *message);
// Code that stops without having given a cause has run out of memory.
void tw_note_outcome(tw_launch_state *launch, int has_stopped);

// As tw_worker's `poll`. The caller's worker also listens for an interrupt.
int tw_poll(tw_worker *worker);

#endif
