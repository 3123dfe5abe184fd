#include "runtime/launch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/context.h"
#include "base/float_mode.h"
#include "cpu/panels.h"
#include "cpu/private_sums.h"
#include "runtime/pool.h"
#include "runtime/schedule.h"
#include "runtime/streaming.h"
#include "runtime/waiting.h"
#include "runtime/worker.h"

// In instructions, roughly: what is worth waking threads for, what is worth one atomic claim, and
// the most that one claim takes.
enum { SHARED_WORK = 30000, LEAST_CLAIM = 4000, LONGEST_CLAIM = 30000000 };

enum { UNSCHEDULED, SCHEDULING, SCHEDULED };

// Each thread starts on a range of its own, which keeps neighbouring blocks together and gives it
// the same data from launch to launch. It then helps with the others'.
typedef struct {
    _Alignas(64) _Atomic int64_t next; // a block, or else a group of the schedule
    int64_t begin, end;
    atomic_int stage;
    tw_schedule schedule;
} block_range;

typedef struct {
    tw_worker_state own; // first, so that generated code's pointer to it leads here
    tw_panels panels;
    tw_spare_runners spares;
} thread_state;

typedef struct {
    tw_launch_state *launch;
    tw_blocks blocks;
    bool is_scheduled;
    int64_t count, least_claim, longest_claim;
    int threads;
    _Alignas(64) atomic_int helpers; // threads other than the caller that are at work
    tw_waiting_job waiting;          // takes the place of the ranges, if blocks may wait
    block_range ranges[TW_MAX_THREADS];
} job;

static pthread_key_t state_key;
static pthread_once_t state_key_made = PTHREAD_ONCE_INIT;
// In a cache line of its own, since every helper reads the key.
static struct {
    _Alignas(64) _Atomic uint64_t count;
} shared_loops;

static void free_state(void *argument) {
    thread_state *state = argument;
    tw_release_runners(&state->spares);
    tw_release_panels(&state->panels);
    if (state->own.worker.sums) {
        munmap(state->own.worker.sums, sizeof(tw_private_sums));
    }
    tw_release_worker(&state->own);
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
static bool join(thread_state *state, tw_launch_state *l) {
    if (!state || !tw_join_launch(&state->own, l)) {
        return false;
    }
    tw_worker *worker = &state->own.worker;
    worker->parallel = run_parallel;
    worker->panels = &state->panels;
    if (l->code->tracer) {
        worker->tallies = calloc((size_t)l->code->tracer->tally_count, sizeof(int64_t));
        if (!worker->tallies) {
            tw_leave_launch(&state->own);
            return false;
        }
    }
    tw_forget_panels(&state->panels);
    return true;
}

static void settle_sums(tw_worker *worker) {
    if (worker->sums) {
        worker->support->settle_sums(worker);
    }
}

static void leave(thread_state *state) {
    tw_tracer *tracer = state->own.launch->code->tracer;
    if (tracer) {
        for (int i = 0; i < tracer->tally_count; i++) {
            tracer->tallies[i] += state->own.worker.tallies[i];
        }
        free(state->own.worker.tallies);
    }
    tw_leave_launch(&state->own);
}

static int run_task(tw_worker *worker, tw_blocks blocks, int64_t begin, int64_t end) {
    for (int64_t step = blocks.loop->blocks_per_poll; end - begin > step; begin += step) {
        if (blocks.loop->task(worker, blocks.captured, begin, begin + step) ||
            worker->poll(worker)) {
            return 1;
        }
    }
    return blocks.loop->task(worker, blocks.captured, begin, end);
}

// Runs the group, or if that is NULL the blocks of the stint.
static int run_blocks(tw_worker_state *state, tw_blocks blocks, const tw_group *group,
                      tw_stint stint) {
    tw_tracer *tracer = state->launch->code->tracer;
    stint.started = tracer ? tw_nanoseconds() : 0;
    int has_stopped = group ? tw_run_group(&state->worker, blocks, group)
                            : run_task(&state->worker, blocks, stint.begin, stint.end);
    if (tracer) {
        stint.finished = tw_nanoseconds();
        tracer->note(tracer, &stint);
    }
    return has_stopped;
}

static void drain_in_order(job *j, tw_worker_state *state, block_range *range) {
    for (int64_t left = 0; (left = range->end - range->next) > 0 && !tw_poll(&state->worker);) {
        int64_t claim = tw_min(tw_max(left / 8, j->least_claim), j->longest_claim);
        int64_t begin = atomic_fetch_add(&range->next, claim);
        tw_stint stint = {j->blocks.loop->name, begin, tw_min(begin + claim, range->end), j->count};
        if (begin < range->end) {
            tw_note_outcome(j->launch, run_blocks(state, j->blocks, NULL, stint));
        }
    }
}

// The first thread to reach a range schedules it.
static void drain_by_schedule(job *j, tw_worker_state *state, block_range *range) {
    const tw_schedule *schedule = &range->schedule;
    if (atomic_compare_exchange_strong(&range->stage, &(int){UNSCHEDULED}, SCHEDULING)) {
        range->schedule = tw_make_schedule(&state->worker, j->blocks, range->begin, range->end);
        tw_note_outcome(j->launch, schedule->group_count == 0);
        range->next = 0;
        range->stage = SCHEDULED;
    }
    for (unsigned turn = 1; range->stage != SCHEDULED; turn++) {
        tw_spin_once(turn);
        tw_poll(&state->worker);
    }
    for (int64_t i = 0; !tw_poll(&state->worker) && (i = range->next++) < schedule->group_count;) {
        const tw_group *group = &schedule->groups[i];
        int64_t place = range->begin + (group->blocks - schedule->blocks);
        tw_stint stint = {j->blocks.loop->name, place, place + group->count, j->count};
        tw_note_outcome(j->launch, run_blocks(state, j->blocks, group, stint));
    }
}

static void drain(job *j, thread_state *state, int first_range) {
    if (j->blocks.loop->may_wait) {
        tw_run_waiting_blocks(&j->waiting, &state->own, &state->spares);
    }
    for (int i = 0; i < j->threads && !j->blocks.loop->may_wait; i++) {
        block_range *range = &j->ranges[(first_range + i) % j->threads];
        (j->is_scheduled ? drain_by_schedule : drain_in_order)(j, &state->own, range);
    }
    settle_sums(&state->own.worker);
    tw_finish_streaming();
}

// The caller has just written these. Their cache misses would otherwise come one after another, and
// be most of what it costs to share a small launch.
static void prefetch_job(const job *j, int thread) {
    enum { LINE = 64, CAPTURED_LINES = 3 };
    __builtin_prefetch(&j->ranges[thread], 1);
    __builtin_prefetch(&j->helpers, 1);
    __builtin_prefetch(j->launch);
    for (uintptr_t i = 0; i < CAPTURED_LINES; i++) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may be past the object's end
        __builtin_prefetch((const void *)((uintptr_t)j->blocks.captured + i * LINE));
    }
}

static void take_share(void *argument, int thread) {
    job *j = argument;
    if (thread == 0) {
        drain(j, (thread_state *)j->launch->caller, 0);
        // Only the caller can hear an interrupt, so it listens until the others have finished.
        for (unsigned turn = 1; j->helpers > 0; turn++) {
            tw_spin_once(turn);
            tw_poll(&j->launch->caller->worker);
        }
        return;
    }
    prefetch_job(j, thread);
    // A thread without memory leaves its share to the others.
    thread_state *state = this_thread();
    if (join(state, j->launch)) {
        bool is_outermost = tw_enter_default_float_mode();
        j->helpers++;
        drain(j, state, thread);
        j->helpers--;
        tw_leave_default_float_mode(is_outermost);
        leave(state);
    }
}

static void divide_into_ranges(job *j) {
    int64_t work = tw_max(j->blocks.loop->work, 1);
    j->least_claim = LEAST_CLAIM / work + 1;
    j->longest_claim = LONGEST_CLAIM / work + 1;
    j->is_scheduled =
        tw_is_worth_scheduling(&j->launch->caller->worker, j->blocks, j->count / j->threads);
    for (int64_t i = 0, begin = 0; i < j->threads; begin = j->ranges[i++].end) {
        int64_t end = begin + j->count / j->threads + (i < j->count % j->threads);
        j->ranges[i] = (block_range){.next = begin, .begin = begin, .end = end};
    }
}

static __attribute__((noinline)) int share_out(tw_launch_state *l, tw_blocks blocks, int64_t count,
                                               int threads) {
    job j; // not zeroed: most of its ranges are never used
    j.launch = l;
    j.blocks = blocks;
    j.is_scheduled = false;
    j.count = count;
    j.threads = threads;
    atomic_init(&j.helpers, 0);
    if (blocks.loop->may_wait) {
        tw_begin_waiting_job(&j.waiting, blocks, count, threads);
    } else {
        divide_into_ranges(&j);
    }
    if (j.threads == 1) {
        take_share(&j, 0);
    } else {
        shared_loops.count++;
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
    tw_worker_state *state = (tw_worker_state *)worker;
    tw_launch_state *l = state->launch;
    tw_blocks blocks = {loop, captured};
    if (l->is_shared) {
        return run_task(worker, blocks, 0, count);
    }
    bool is_too_few = count == 1 || (loop->has_inner && count < l->code->threads);
    bool stays = is_too_few || (double)count * (double)tw_max(loop->work, 1) < (double)SHARED_WORK;
    if (stays && !loop->may_wait) {
        return run_blocks(state, blocks, NULL, (tw_stint){loop->name, 0, count, count});
    }
    l->is_shared = true;
    int has_stopped = share_out(l, blocks, count, stays ? 1 : l->code->threads);
    l->is_shared = false;
    return has_stopped;
}

tw_status tw_run_machine_code(const tw_machine_code *code, const tw_argument *arguments,
                              const tw_interrupt *interrupt, tw_error *error) {
    thread_state *caller = this_thread();
    if (caller && caller->own.launch) {
        return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                            "a signal handler cannot launch a kernel while another one runs");
    }
    tw_launch_state l = {code, (tw_worker_state *)caller, false, TW_OK, error};
    if (!join(caller, &l)) {
        return tw_out_of_memory(error);
    }
    caller->own.watch = (tw_watch){interrupt};
    bool is_outermost = tw_enter_default_float_mode();
    tw_note_outcome(&l, code->entry(&caller->own.worker, arguments));
    settle_sums(&caller->own.worker);
    tw_finish_streaming();
    tw_leave_default_float_mode(is_outermost);
    leave(caller);
    return l.status;
}

uint64_t tw_shared_loop_count(void) {
    return shared_loops.count;
}
