#include "runtime/launch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/context.h"
#include "base/printer.h"
#include "cpu/panels.h"
#include "runtime/buffers.h"
#include "runtime/pool.h"
#include "runtime/schedule.h"
#include "runtime/streaming.h"

// In instructions, roughly: what is worth waking threads for, what is worth one atomic claim, and
// how long a thread may go without looking whether it should stop.
enum { SHARED_WORK = 30000, LEAST_CLAIM = 4000, LONGEST_CLAIM = 30000000 };

typedef struct {
    const tw_machine_code *code;
    struct thread_state *caller;
    bool is_shared; // so a parallel loop inside the present one stays on its thread
    tw_watch watch;
    _Atomic tw_status status; // of the first failure, whose thread fills in `error`
    tw_error *error;
} launch;

enum { UNSCHEDULED, SCHEDULING, SCHEDULED };

// Each thread starts on a range of its own, which keeps neighbouring blocks together and gives it
// the same data from launch to launch. It then helps with the others'.
typedef struct {
    _Alignas(64) _Atomic int64_t next; // a block, or else a group of the schedule
    int64_t begin, end;
    atomic_int stage;
    tw_schedule schedule;
} block_range;

typedef struct thread_state {
    tw_worker worker; // first, so that generated code's pointer to it leads here
    launch *launch;   // NULL between launches
    int64_t scratch_capacity;
    tw_panels panels;
    tw_buffers buffers;
    tw_printer printer;
} thread_state;

typedef struct {
    launch *launch;
    tw_blocks blocks;
    bool is_scheduled;
    int64_t count, least_claim, longest_claim;
    int threads;
    atomic_int helpers; // threads other than the caller that are at work
    block_range ranges[TW_MAX_THREADS];
} job;

static pthread_key_t state_key;
static pthread_once_t state_key_made = PTHREAD_ONCE_INIT;
static _Atomic uint64_t shared_loops;

static int stop(launch *l, tw_status status, tw_location where, const char *message) {
    tw_status running = TW_OK;
    if (atomic_compare_exchange_strong(&l->status, &running, status)) {
        tw_set_error(l->error, status, where, "%s", message);
    }
    return 1;
}

// Code that stops without having given a cause has run out of memory.
static void note_outcome(launch *l, int has_stopped) {
    if (has_stopped) {
        stop(l, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory");
    }
}

static int poll(tw_worker *worker) {
    thread_state *state = (thread_state *)worker;
    launch *l = state->launch;
    if (state == l->caller && l->status == TW_OK && tw_is_interrupted(&l->watch)) {
        stop(l, TW_ERROR_INTERRUPTED, TW_NOWHERE, "interrupted");
    }
    return l->status != TW_OK;
}

static char *reserve(tw_worker *worker, int buffer, const int64_t *dims, int rank,
                     int element_bytes) {
    return tw_reserve_buffer(&((thread_state *)worker)->buffers, buffer, dims, rank, element_bytes);
}

static int print(tw_worker *worker, const char *text, const uint64_t *value, int finishes) {
    return !tw_print_piece(&((thread_state *)worker)->printer, text, value, finishes);
}

static int fail(tw_worker *worker, const char *message, const char *file, int line) {
    return stop(((thread_state *)worker)->launch, TW_ERROR_ASSERTION, (tw_location){file, line},
                message);
}

static void free_state(void *argument) {
    thread_state *state = argument;
    tw_release_panels(&state->panels);
    tw_release_buffers(&state->buffers);
    free(state->worker.scratch);
    free(state);
}

static void make_state_key(void) {
    pthread_key_create(&state_key, free_state);
}

// NULL if memory ran out.
static thread_state *this_thread(void) {
    pthread_once(&state_key_made, make_state_key);
    thread_state *state = pthread_getspecific(state_key);
    if (!state) {
        state = calloc(1, sizeof *state);
        if (state && pthread_setspecific(state_key, state) != 0) {
            free(state);
            return NULL;
        }
    }
    return state;
}

static int run_parallel(tw_worker *worker, const tw_parallel_loop *loop, const void *captured,
                        int64_t count);

// False if memory ran out.
static bool join(thread_state *state, launch *l) {
    if (state && state->scratch_capacity < l->code->scratch_bytes) {
        int64_t bytes = tw_round_up(l->code->scratch_bytes, TW_SCRATCH_ALIGNMENT);
        free(state->worker.scratch);
        state->worker.scratch = aligned_alloc(TW_SCRATCH_ALIGNMENT, (size_t)bytes);
        state->scratch_capacity = state->worker.scratch ? bytes : 0;
    }
    if (!state || state->scratch_capacity < l->code->scratch_bytes) {
        return false;
    }
    state->worker = (tw_worker){state->worker.scratch,
                                l->code->support,
                                run_parallel,
                                &state->panels,
                                reserve,
                                poll,
                                print,
                                fail,
                                .least_streamed_bytes = tw_least_streamed_bytes(l->code->threads)};
    if (l->code->tracer) {
        state->worker.tallies = calloc((size_t)l->code->tracer->tally_count, sizeof(int64_t));
        if (!state->worker.tallies) {
            return false;
        }
    }
    state->launch = l;
    tw_forget_panels(&state->panels);
    return true;
}

static void leave(thread_state *state) {
    tw_tracer *tracer = state->launch->code->tracer;
    if (tracer) {
        for (int i = 0; i < tracer->tally_count; i++) {
            tracer->tallies[i] += state->worker.tallies[i];
        }
        free(state->worker.tallies);
    }
    tw_release_printer(&state->printer);
    tw_trim_buffers(&state->buffers);
    state->launch = NULL;
}

// Runs the group, or if that is NULL the blocks of the stint.
static int run_blocks(thread_state *state, tw_blocks blocks, const tw_group *group,
                      tw_stint stint) {
    tw_tracer *tracer = state->launch->code->tracer;
    stint.started = tracer ? tw_nanoseconds() : 0;
    int has_stopped =
        group ? tw_run_group(&state->worker, blocks, group)
              : blocks.loop->task(&state->worker, blocks.captured, stint.begin, stint.end);
    if (tracer) {
        stint.finished = tw_nanoseconds();
        tracer->note(tracer, &stint);
    }
    return has_stopped;
}

static void drain_in_order(job *j, thread_state *state, block_range *range) {
    for (int64_t left = 0; (left = range->end - range->next) > 0 && !poll(&state->worker);) {
        int64_t claim = tw_min(tw_max(left / 8, j->least_claim), j->longest_claim);
        int64_t begin = atomic_fetch_add(&range->next, claim);
        tw_stint stint = {j->blocks.loop->name, begin, tw_min(begin + claim, range->end), j->count};
        if (begin < range->end) {
            note_outcome(j->launch, run_blocks(state, j->blocks, NULL, stint));
        }
    }
}

// The first thread to reach a range schedules it.
static void drain_by_schedule(job *j, thread_state *state, block_range *range) {
    const tw_schedule *schedule = &range->schedule;
    if (atomic_compare_exchange_strong(&range->stage, &(int){UNSCHEDULED}, SCHEDULING)) {
        range->schedule = tw_make_schedule(&state->worker, j->blocks, range->begin, range->end);
        note_outcome(j->launch, schedule->group_count == 0);
        range->next = 0;
        range->stage = SCHEDULED;
    }
    for (unsigned turn = 1; range->stage != SCHEDULED; turn++) {
        tw_spin_once(turn);
    }
    for (int64_t i = 0; !poll(&state->worker) && (i = range->next++) < schedule->group_count;) {
        const tw_group *group = &schedule->groups[i];
        int64_t place = range->begin + (group->blocks - schedule->blocks);
        tw_stint stint = {j->blocks.loop->name, place, place + group->count, j->count};
        note_outcome(j->launch, run_blocks(state, j->blocks, group, stint));
    }
}

static void drain(job *j, thread_state *state, int first_range) {
    for (int i = 0; i < j->threads; i++) {
        block_range *range = &j->ranges[(first_range + i) % j->threads];
        (j->is_scheduled ? drain_by_schedule : drain_in_order)(j, state, range);
    }
    tw_finish_streaming();
}

static void take_share(void *argument, int thread) {
    job *j = argument;
    if (thread == 0) {
        drain(j, j->launch->caller, 0);
        // Only the caller can hear an interrupt, so it listens until the others have finished.
        for (unsigned turn = 1; j->helpers > 0; turn++) {
            tw_spin_once(turn);
            poll(&j->launch->caller->worker);
        }
        return;
    }
    // A thread without memory leaves its share to the others.
    thread_state *state = this_thread();
    if (join(state, j->launch)) {
        j->helpers++;
        drain(j, state, thread);
        j->helpers--;
        leave(state);
    }
}

static __attribute__((noinline)) int share_out(launch *l, const tw_parallel_loop *loop,
                                               const void *captured, int64_t count) {
    int64_t work = tw_max(loop->work, 1);
    job j; // not zeroed: most of its ranges are never used
    j.launch = l;
    j.blocks = (tw_blocks){loop, captured};
    j.count = count;
    j.least_claim = LEAST_CLAIM / work + 1;
    j.longest_claim = LONGEST_CLAIM / work + 1;
    j.threads = l->code->threads;
    j.is_scheduled = tw_is_worth_scheduling(&l->caller->worker, j.blocks, count / j.threads);
    atomic_init(&j.helpers, 0);
    for (int64_t i = 0, begin = 0; i < j.threads; begin = j.ranges[i++].end) {
        int64_t end = begin + count / j.threads + (i < count % j.threads);
        j.ranges[i] = (block_range){.next = begin, .begin = begin, .end = end};
    }
    if (j.threads == 1) {
        take_share(&j, 0);
    } else {
        shared_loops++;
        tw_run_on_threads(take_share, &j, j.threads);
    }
    for (int i = 0; j.is_scheduled && i < j.threads; i++) {
        tw_release_schedule(&j.ranges[i].schedule);
    }
    return l->status != TW_OK;
}

static int run_parallel(tw_worker *worker, const tw_parallel_loop *loop, const void *captured,
                        int64_t count) {
    if (count <= 0) {
        return 0;
    }
    thread_state *state = (thread_state *)worker;
    launch *l = state->launch;
    if (l->is_shared) {
        return loop->task(worker, captured, 0, count);
    }
    bool is_too_few = count == 1 || (loop->has_inner && count < l->code->threads);
    if (is_too_few || (double)count * (double)tw_max(loop->work, 1) < (double)SHARED_WORK) {
        return run_blocks(state, (tw_blocks){loop, captured}, NULL,
                          (tw_stint){loop->name, 0, count, count});
    }
    l->is_shared = true;
    int has_stopped = share_out(l, loop, captured, count);
    l->is_shared = false;
    return has_stopped;
}

tw_status tw_run_machine_code(const tw_machine_code *code, const tw_argument *arguments,
                              const tw_interrupt *interrupt, tw_error *error) {
    launch l = {code, this_thread(), false, {interrupt}, TW_OK, error};
    if (l.caller && l.caller->launch) {
        return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                            "a signal handler cannot launch a kernel while another one runs");
    }
    if (!join(l.caller, &l)) {
        return tw_out_of_memory(error);
    }
    note_outcome(&l, code->entry(&l.caller->worker, arguments));
    tw_finish_streaming();
    leave(l.caller);
    return l.status;
}

uint64_t tw_shared_loop_count(void) {
    return shared_loops;
}
