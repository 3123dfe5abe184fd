#include "runtime/waiting.h"

#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <time.h>

#include "base/context.h"
#include "base/wait_queue.h"
#include "runtime/fibre.h"
#include "runtime/livelock.h"
#include "runtime/pool.h"

enum {
    PATIENCE = 32,         // iterations; about as long as a running thread holds a lock
    LONGEST_CLAIM = 64,    // blocks
    CLAIMED_WORK = 250000, // instructions, by an estimate that counts many iterations for each wait
    // A block never moves to another thread, so one with its share gives the others time to wake.
    SHARING_NANOSECONDS = 300000,
    TURNS_PER_REST = 128,
    // A thread whose blocks have all been stuck for so long sleeps between rounds.
    WAKEFUL_MILLISECONDS = 20,
    NAP_NANOSECONDS = 200000,
    KEPT_BYTES = 32 << 20,
    // The runtime's calls and the host's signals need the first, and a kernel's frame the second.
    BASE_STACK_BYTES = 256 << 10,
    STACK_BYTES_PER_OP = 256,
    USED_STACK_BYTES = 16 << 10, // roughly
};

// Why a fibre has suspended itself.
typedef enum { FINISHED, PARKED, POLLING } outcome;

// A fibre that runs blocks.
typedef struct tw_runner {
    tw_worker_state state; // first, so that generated code's pointer to it leads here
    tw_waiter waiter;
    tw_fibre *fibre;
    int64_t stack_bytes;
    struct scheduler *scheduler;
    outcome outcome;
    struct tw_runner *next_spare;
} runner;

// One thread's part in the job.
typedef struct scheduler {
    tw_waiting_job *job;
    tw_worker_state *thread;
    tw_spare_runners *spares;
    tw_wait_queue queue;
    tw_stint claim;
    int64_t next;          // the first block of the claim that has not started
    int64_t sharing_until; // nanoseconds, or 0
    uint64_t epoch;        // the latest that it has seen,
    int64_t idle_since;    // and since when, in milliseconds
    int64_t idle_turns;    // since one advanced, or the thread rested
    bool has_stalled, has_parked;
    tw_history history;
} scheduler;

static runner *runner_of(tw_waiter *waiter) {
    return (runner *)((char *)waiter - offsetof(runner, waiter));
}

static void suspend(runner *r, outcome why) {
    r->outcome = why;
    tw_suspend_fibre(r->fibre);
}

// The host's signal handlers need the thread's own stack.
static int poll_from_fibre(tw_worker *worker) {
    runner *r = (runner *)worker;
    tw_launch_state *l = r->state.launch;
    if (r->scheduler->thread == l->caller && tw_is_time_to_ask(&l->caller->watch)) {
        suspend(r, POLLING);
    }
    return l->status != TW_OK;
}

static int wait_on_fibre(tw_worker *worker, const tw_iteration *iteration, const char *file,
                         int line) {
    runner *r = (runner *)worker;
    scheduler *s = r->scheduler;
    if (tw_end_iteration(&s->queue, &r->waiter, tw_progress_of(&s->history, iteration))) {
        if (!r->waiter.is_queued) {
            // The rest of the claim goes to other fibres.
            s->next = worker->end = worker->block + 1;
            s->job->parked++;
            s->has_parked = true;
        }
        tw_park(&s->queue, &r->waiter, (tw_location){file, line});
        suspend(r, PARKED);
    }
    return r->state.launch->status != TW_OK;
}

// For a profile, a claim lasts until the thread's next one.
static void end_claim(scheduler *s) {
    tw_tracer *tracer = s->thread->launch->code->tracer;
    if (tracer) {
        s->claim.finished = tw_nanoseconds();
        if (s->claim.begin < s->claim.end) {
            tracer->note(tracer, &s->claim);
        }
        s->claim.started = s->claim.finished;
    }
}

// The limit holds back only new claims. The blocks of an old one may be what all others wait for.
static bool can_start(const scheduler *s) {
    return s->next < s->claim.end ||
           (s->job->parked < TW_MAX_WAITING_BLOCKS && s->job->next < s->job->count);
}

static bool has_claimed_block(scheduler *s) {
    tw_waiting_job *job = s->job;
    if (s->next == s->claim.end && can_start(s) && !s->thread->launch->status) {
        end_claim(s);
        // Blocks mostly wait for their neighbours, which is cheapest on one thread.
        int64_t size = tw_max(job->least_claim, tw_min(s->queue.count, job->longest_claim));
        s->next = s->claim.begin = tw_min(atomic_fetch_add(&job->next, size), job->count);
        s->claim.end = tw_min(s->next + size, job->count);
    }
    return s->next < s->claim.end;
}

// Runs blocks until one has had to wait. Older blocks then come before any more new ones.
static void run_blocks(runner *r) {
    scheduler *s = r->scheduler;
    tw_blocks blocks = s->job->blocks;
    for (bool goes_on = true; goes_on && has_claimed_block(s);) {
        tw_worker *worker = &r->state.worker;
        int64_t begin = s->next;
        s->next = worker->end = tw_min(s->claim.end, begin + blocks.loop->blocks_per_poll);
        tw_begin_waiter(&s->queue, &r->waiter);
        int has_stopped = blocks.loop->task(worker, blocks.captured, begin, worker->end) ||
                          (can_start(s) && poll_from_fibre(worker));
        tw_note_outcome(r->state.launch, has_stopped);
        goes_on = !has_stopped && !r->waiter.is_queued;
        if (r->waiter.is_queued) {
            // In this order, so that no thread finds room and then takes all to have stalled.
            s->job->epoch++;
            s->job->parked--;
        }
        tw_retire(&s->queue, &r->waiter);
        s->history.familiar_changes = 0;
    }
}

static void serve(void *argument) {
    for (runner *r = argument;; suspend(r, FINISHED)) {
        run_blocks(r);
    }
}

static void free_runner(runner *r) {
    tw_free_fibre(r->fibre);
    tw_release_worker(&r->state);
    free(r);
}

// NULL if memory ran out.
static runner *take_runner(scheduler *s) {
    runner *r = s->spares->first ? s->spares->first : calloc(1, sizeof *r);
    if (!r) {
        return NULL;
    }
    s->spares->first = r->next_spare;
    int64_t stack_bytes =
        BASE_STACK_BYTES + (int64_t)s->job->blocks.loop->op_count * STACK_BYTES_PER_OP;
    if (r->stack_bytes < stack_bytes) {
        tw_free_fibre(r->fibre);
        r->stack_bytes = tw_round_up(stack_bytes, BASE_STACK_BYTES);
        r->fibre = tw_new_fibre(r->stack_bytes, serve, r);
    }
    if (!r->fibre || !tw_join_launch(&r->state, s->thread->launch)) {
        free_runner(r);
        return NULL;
    }
    r->state.worker.parallel = s->thread->worker.parallel;
    r->state.worker.panels = s->thread->worker.panels;
    r->state.worker.tallies = s->thread->worker.tallies;
    r->state.worker.poll = poll_from_fibre;
    r->state.worker.wait = wait_on_fibre;
    r->scheduler = s;
    return r;
}

static void take_turn(scheduler *s, runner *r) {
    for (tw_resume_fibre(r->fibre); r->outcome == POLLING; tw_resume_fibre(r->fibre)) {
        tw_poll(&s->thread->worker);
    }
    if (s->queue.count > 0) {
        tw_poll(&s->thread->worker);
    }
    if (r->outcome == FINISHED) {
        tw_leave_launch(&r->state);
        r->next_spare = s->spares->first;
        s->spares->first = r;
    }
}

// How many of the blocks that the queue wants may start now.
static int64_t allowed_starts(scheduler *s, int wanted) {
    const tw_waiting_job *job = s->job;
    if (wanted == 0 || job->threads == 1) {
        return wanted;
    }
    int64_t share = (tw_min(job->count, TW_MAX_WAITING_BLOCKS) - 1) / job->threads + 1;
    if (s->queue.count < share) {
        return tw_min(wanted, share - s->queue.count);
    }
    s->sharing_until = s->sharing_until ? s->sharing_until : tw_nanoseconds() + SHARING_NANOSECONDS;
    return tw_nanoseconds() < s->sharing_until ? 0 : wanted;
}

// Gives how many fibres it has started.
static int64_t start_blocks(scheduler *s, int wanted) {
    tw_launch_state *l = s->thread->launch;
    int64_t started = 0;
    for (int64_t most = allowed_starts(s, wanted); started < most && can_start(s) && !l->status;
         started++) {
        runner *r = take_runner(s);
        tw_note_outcome(l, !r);
        if (r) {
            take_turn(s, r);
        }
    }
    return started;
}

static void count_presence(tw_waiting_job *job, int change) {
    pthread_mutex_lock(&job->lock);
    job->present += change;
    job->epoch++;
    pthread_mutex_unlock(&job->lock);
}

static void report_stall(scheduler *s, int counting) {
    tw_waiting_job *job = s->job;
    s->has_stalled = true;
    pthread_mutex_lock(&job->lock);
    if (job->epoch == s->epoch) {
        if (job->stalled_epoch != s->epoch) {
            job->stalled_epoch = s->epoch;
            job->stalled = job->counting = 0;
        }
        job->counting += counting;
        job->stalled_at = s->queue.first ? s->queue.first->where : job->stalled_at;
        tw_verdict verdict = tw_judge_stall(job->next < job->count, job->counting);
        if (++job->stalled == job->present && verdict.status != TW_OK) {
            tw_stop_launch(s->thread->launch, verdict.status, job->stalled_at, verdict.message);
        } else if (job->stalled == job->present) {
            job->epoch++;
        }
    }
    pthread_mutex_unlock(&job->lock);
}

// The thread that the blocks wait for may need this core.
static void rest(scheduler *s, tw_progress progress) {
    s->idle_turns = 0;
    if (progress == TW_REPEATED &&
        tw_coarse_milliseconds() - s->idle_since >= WAKEFUL_MILLISECONDS) {
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    } else {
        sched_yield();
    }
}

// A thread that is inside a slow block makes no round, so it never counts as stalled.
static void run_round(scheduler *s) {
    uint64_t epoch = s->job->epoch;
    if (epoch != s->epoch) {
        s->epoch = epoch;
        s->idle_since = tw_coarse_milliseconds();
        s->has_stalled = false;
    }
    bool is_late = s->queue.is_idle && tw_has_stalled(s->idle_since);
    tw_begin_round(&s->queue);
    for (tw_waiter *waiter = NULL; (waiter = tw_next_turn(&s->queue));) {
        take_turn(s, runner_of(waiter));
    }
    tw_round round = tw_end_round(&s->queue);
    if (round.progress == TW_ADVANCED) {
        s->job->epoch++;
    } else if (is_late && !s->has_stalled && !can_start(s)) {
        report_stall(s, round.counting);
    }
    s->idle_turns = round.progress == TW_ADVANCED ? 0 : s->idle_turns + s->queue.count + 1;
    if (start_blocks(s, round.to_start) == 0 && s->idle_turns >= TURNS_PER_REST) {
        rest(s, round.progress);
    }
}

static void trim_spares(tw_spare_runners *spares) {
    int64_t bytes = 0;
    for (runner **link = &spares->first; *link;) {
        runner *r = *link;
        bytes += USED_STACK_BYTES + r->state.scratch_capacity + r->state.buffers.total_bytes;
        if (bytes > KEPT_BYTES && r != spares->first) {
            *link = r->next_spare;
            free_runner(r);
        } else {
            link = &r->next_spare;
        }
    }
}

void tw_release_runners(tw_spare_runners *spares) {
    while (spares->first) {
        runner *r = spares->first;
        spares->first = r->next_spare;
        free_runner(r);
    }
}

void tw_begin_waiting_job(tw_waiting_job *job, tw_blocks blocks, int64_t count, int threads) {
    // Claims are small, so that each thread gets some and those past the limit are few.
    int64_t longest = tw_min(tw_min(count / 4, TW_MAX_WAITING_BLOCKS) / threads, LONGEST_CLAIM);
    int64_t least = tw_min(CLAIMED_WORK / tw_max(blocks.loop->work, 1), longest);
    *job = (tw_waiting_job){blocks,  count,   tw_max(least, 1),
                            longest, threads, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void tw_run_waiting_blocks(tw_waiting_job *job, tw_worker_state *thread, tw_spare_runners *spares) {
    scheduler s = {job, thread, spares, {PATIENCE}, {job->blocks.loop->name, .count = job->count}};
    count_presence(job, 1);
    start_blocks(&s, 1);
    // Once the launch has stopped, each block that is set aside ends at its next turn.
    for (;;) {
        bool has_more =
            (s.next < s.claim.end || job->next < job->count) && !tw_poll(&thread->worker);
        if (s.queue.count == 0 && !has_more) {
            break;
        }
        run_round(&s);
    }
    count_presence(job, -1);
    end_claim(&s);
    if (s.has_parked) {
        trim_spares(spares);
    }
}
