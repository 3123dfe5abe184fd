#include "runtime/launch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/context.h"
#include "cpu/panels.h"
#include "runtime/pool.h"

// In instructions, roughly: what is worth waking threads for, and what is worth one atomic claim.
enum { SHARED_WORK = 30000, CLAIMED_WORK = 4000 };

typedef struct {
    tw_worker worker; // first, so that generated code's pointer to it leads here
    const tw_machine_code *code;
    int64_t scratch_capacity;
    tw_panels panels;
} thread_state;

// Each thread starts on a range of its own, which keeps neighbouring blocks together and gives it
// the same data from launch to launch. It then helps with the others'.
typedef struct {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
} block_range;

typedef struct {
    thread_state *caller;
    const tw_machine_code *code;
    tw_task *task;
    const void *captured;
    int64_t least_claim;
    atomic_bool failed;
    block_range ranges[TW_MAX_THREADS];
} job;

static pthread_key_t state_key;
static pthread_once_t state_key_made = PTHREAD_ONCE_INIT;
static _Atomic uint64_t shared_loops;

static void free_state(void *argument) {
    thread_state *state = argument;
    tw_release_panels(&state->panels);
    free(state->worker.scratch);
    free(state);
}

static void make_state_key(void) {
    pthread_key_create(&state_key, free_state);
}

static int run_parallel(tw_worker *worker, tw_task *task, const void *captured, int64_t count,
                        int64_t work);

// This thread's state, ready for the code; NULL if memory ran out.
static thread_state *prepare_thread(const tw_machine_code *code) {
    pthread_once(&state_key_made, make_state_key);
    thread_state *state = pthread_getspecific(state_key);
    if (!state) {
        state = calloc(1, sizeof *state);
        if (!state || pthread_setspecific(state_key, state) != 0) {
            free(state);
            return NULL;
        }
    }
    char *scratch = state->worker.scratch;
    if (state->scratch_capacity < code->scratch_bytes) {
        int64_t bytes = tw_round_up(code->scratch_bytes, TW_SCRATCH_ALIGNMENT);
        free(scratch);
        scratch = aligned_alloc(TW_SCRATCH_ALIGNMENT, (size_t)bytes);
        state->scratch_capacity = scratch ? bytes : 0;
    }
    state->worker = (tw_worker){scratch, code->support, run_parallel, &state->panels};
    state->code = code;
    tw_forget_panels(&state->panels);
    return state->scratch_capacity < code->scratch_bytes ? NULL : state;
}

static void drain(job *j, tw_worker *worker, block_range *range) {
    for (int64_t left = 0; !j->failed && (left = range->end - range->next) > 0;) {
        int64_t claim = tw_max(left / 8, j->least_claim);
        int64_t begin = atomic_fetch_add(&range->next, claim);
        if (begin < range->end &&
            j->task(worker, j->captured, begin, tw_min(begin + claim, range->end))) {
            j->failed = true;
        }
    }
}

static void take_share(void *argument, int thread) {
    job *j = argument;
    // A thread without memory leaves its share to the caller.
    thread_state *state = thread == 0 ? j->caller : prepare_thread(j->code);
    for (int i = 0; state && i < j->code->threads; i++) {
        drain(j, &state->worker, &j->ranges[(thread + i) % j->code->threads]);
    }
}

static __attribute__((noinline)) int share_out(thread_state *caller, tw_task *task,
                                               const void *captured, int64_t count, int64_t work) {
    int threads = caller->code->threads;
    job j; // not zeroed: most of its ranges are never used
    j.caller = caller;
    j.code = caller->code;
    j.task = task;
    j.captured = captured;
    j.least_claim = CLAIMED_WORK / work + 1;
    atomic_init(&j.failed, false);
    for (int64_t i = 0, begin = 0; i < threads; begin = j.ranges[i++].end) {
        atomic_init(&j.ranges[i].next, begin);
        j.ranges[i].end = begin + count / threads + (i < count % threads);
    }
    shared_loops++;
    tw_run_on_threads(take_share, &j, threads);
    return j.failed;
}

static int run_parallel(tw_worker *worker, tw_task *task, const void *captured, int64_t count,
                        int64_t work) {
    thread_state *caller = (thread_state *)worker;
    if (count <= 0) {
        return 0;
    }
    if (count == 1 || caller->code->threads == 1 || (double)count * (double)work < SHARED_WORK) {
        return task(worker, captured, 0, count);
    }
    return share_out(caller, task, captured, count, work);
}

tw_status tw_run_machine_code(const tw_machine_code *code, const tw_argument *arguments,
                              tw_error *error) {
    thread_state *state = prepare_thread(code);
    return !state || code->entry(&state->worker, arguments) ? tw_out_of_memory(error) : TW_OK;
}

uint64_t tw_shared_loop_count(void) {
    return shared_loops;
}
