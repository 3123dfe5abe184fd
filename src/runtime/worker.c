#include "runtime/worker.h"

#include <stdlib.h>

#include "base/context.h"
#include "runtime/streaming.h"

void tw_stop_launch(tw_launch_state *launch, tw_status status, tw_location where,
                    const char *message) {
    tw_status running = TW_OK;
    if (atomic_compare_exchange_strong(&launch->status, &running, status)) {
        tw_set_error(launch->error, status, where, "%s", message);
    }
}

void tw_note_outcome(tw_launch_state *launch, int has_stopped) {
    if (has_stopped) {
        tw_stop_launch(launch, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory");
    }
}

int tw_poll(tw_worker *worker) {
    tw_worker_state *state = (tw_worker_state *)worker;
    tw_launch_state *l = state->launch;
    if (state == l->caller && l->status == TW_OK && tw_is_interrupted(&state->watch)) {
        tw_stop_launch(l, TW_ERROR_INTERRUPTED, TW_NOWHERE, "interrupted");
    }
    return l->status != TW_OK;
}

static char *reserve(tw_worker *worker, int buffer, const int64_t *dims, int rank,
                     int element_bytes) {
    return tw_reserve_buffer(&((tw_worker_state *)worker)->buffers, buffer, dims, rank,
                             element_bytes);
}

static int print(tw_worker *worker, const char *text, const uint64_t *value, int finishes) {
    return !tw_print_piece(&((tw_worker_state *)worker)->printer, text, value, finishes);
}

static int fail(tw_worker *worker, const char *message, const char *file, int line) {
    tw_stop_launch(((tw_worker_state *)worker)->launch, TW_ERROR_ASSERTION,
                   (tw_location){file, line}, message);
    return 1;
}

bool tw_join_launch(tw_worker_state *state, tw_launch_state *launch) {
    if (state->scratch_capacity < launch->code->scratch_bytes) {
        int64_t bytes = tw_round_up(launch->code->scratch_bytes, TW_SCRATCH_ALIGNMENT);
        free(state->worker.scratch);
        state->worker.scratch = aligned_alloc(TW_SCRATCH_ALIGNMENT, (size_t)bytes);
        state->scratch_capacity = state->worker.scratch ? bytes : 0;
        if (!state->worker.scratch) {
            return false;
        }
    }
    state->worker.support = launch->code->support;
    state->worker.least_streamed_bytes = tw_least_streamed_bytes(launch->code->threads);
    state->worker.poll = tw_poll;
    state->worker.reserve = reserve;
    state->worker.print = print;
    state->worker.fail = fail;
    state->launch = launch;
    return true;
}

void tw_leave_launch(tw_worker_state *state) {
    tw_release_printer(&state->printer);
    tw_trim_buffers(&state->buffers);
    state->launch = NULL;
}

void tw_release_worker(tw_worker_state *state) {
    tw_release_buffers(&state->buffers);
    free(state->worker.scratch);
}
