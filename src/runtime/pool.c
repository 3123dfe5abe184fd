#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/context.h"
#include "runtime/gate.h"
#include "runtime/openmp.h"
#include "runtime/quota.h"

// Long enough to bridge the Python between two launches; a sleeping thread takes about as long to
// wake.
enum { SPIN_NANOSECONDS = 200000 };
// Beside a serial launch that is longer than this, waking the threads again costs about 1%.
enum { HELD_SPIN_NANOSECONDS = 5000000 };

typedef struct {
    void (*share)(void *job, int thread);
    void *job;
    int threads;
    int team;         // how many of them are OpenMP's; or 1, for the caller alone
    int team_spacing; // between the numbers of those
} assignment;

typedef struct {
    pthread_mutex_t owner; // held for the whole of a job
    int started;
    atomic_int numbered;
    tw_gate gate;
} thread_pool;

#define IDLE_POOL {.owner = PTHREAD_MUTEX_INITIALIZER, .gate = TW_CLOSED_GATE}

// Threads that stay inside one long job, and take others from a gate of their own.
typedef struct {
    tw_gate gate;
    void (*body)(void *state);
    void *state;
} crew;

static _Thread_local crew *held; // by this thread
static thread_pool pool = IDLE_POOL;
static pthread_once_t watching_forks = PTHREAD_ONCE_INIT;
static atomic_bool is_count_set; // by TILEWRIGHT_NUM_THREADS

// The child has none of the threads.
static void forget_threads(void) {
    memcpy(&pool, &(thread_pool)IDLE_POOL, sizeof pool);
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_threads);
}

int64_t tw_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void tw_spin_once(unsigned turn) {
    if (turn % 256 == 0) {
        sched_yield();
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void *serve(void *unused) {
    tw_serve_gate(&pool.gate, pool.numbered++, SPIN_NANOSECONDS);
    return unused;
}

// A thread that cannot be started leaves its share to the others.
static void start_threads(int count) {
    pthread_once(&watching_forks, watch_forks);
    cpu_set_t cpus = tw_usable_cpus(); // they would inherit the caller's, which may be pinned
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t id; pool.started < count; pool.started++) {
        if (pthread_create(&id, NULL, serve, NULL) == 0) {
            pthread_setaffinity_np(id, sizeof cpus, &cpus);
            pthread_setname_np(id, "tilewright");
            pthread_detach(id);
        }
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void take_team_share(void *argument, int member) {
    const assignment *work = argument;
    work->share(work->job, member * work->team_spacing);
}

static void take_pool_share(void *argument, int number) {
    const assignment *work = argument;
    if (work->team + number < work->threads) {
        work->share(work->job, work->team + number);
    }
}

static void run_on_team(assignment *work) {
    if (work->team > 1) {
        tw_run_on_openmp(take_team_share, work, work->team);
    } else {
        work->share(work->job, 0);
    }
}

static void run_on_team_and_pool(assignment *work) {
    // The launch that has the pool may be waiting for this one, and a blocked caller is deaf to
    // Ctrl-C.
    if (pthread_mutex_trylock(&pool.owner) != 0) {
        work->share(work->job, 0);
        return;
    }
    if (pool.started < work->threads - work->team) {
        start_threads(work->threads - work->team);
    }
    tw_open_gate(&pool.gate, take_pool_share, work);
    run_on_team(work);
    tw_close_gate(&pool.gate);
    pthread_mutex_unlock(&pool.owner);
}

int tw_threads_at_hand(int threads) {
    tw_look_for_openmp();
    int team = tw_openmp_team_size();
    return team > 0 && !is_count_set ? (int)tw_min(team, threads) : threads;
}

// OpenMP's threads spin for milliseconds after each of its loops, and would keep ours off the
// cores. So they do the work, and the pool only makes up a number that the user has asked for.
void tw_run_on_threads(void (*share)(void *job, int thread), void *job, int threads) {
    if (held) {
        tw_open_gate(&held->gate, share, job);
        share(job, 0);
        tw_close_gate(&held->gate);
        return;
    }
    if (pool.gate.sleepers > 0) {
        tw_look_for_openmp(); // it may have loaded meanwhile, and this costs less than waking them
    }
    int team = (int)tw_min(tw_openmp_team_size(), threads);
    if (team == threads || (team > 0 && !is_count_set)) {
        // Evenly spaced numbers start the members far apart in the work.
        run_on_team(&(assignment){share, job, threads, team, threads / team});
    } else {
        run_on_team_and_pool(&(assignment){share, job, threads, (int)tw_max(team, 1), 1});
    }
}

static void stay(void *argument, int thread) {
    crew *c = argument;
    if (thread > 0) {
        tw_serve_gate(&c->gate, thread, HELD_SPIN_NANOSECONDS);
        return;
    }
    held = c;
    c->body(c->state);
    held = NULL;
    tw_retire_gate(&c->gate);
}

void tw_hold_threads(void (*body)(void *state), void *state, int threads) {
    if (held) {
        body(state);
    } else {
        tw_run_on_threads(stay, &(crew){TW_CLOSED_GATE, body, state}, threads);
    }
}

tw_status tw_thread_count(int *count, tw_error *error) {
    static atomic_int known;
    *count = known;
    if (*count > 0) {
        return TW_OK;
    }
    const char *setting = getenv("TILEWRIGHT_NUM_THREADS");
    long number = 0;
    if (setting && *setting) {
        char *end = NULL;
        number = strtol(setting, &end, 10);
        if (*end || number < 1 || number > TW_MAX_THREADS) {
            return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                                "TILEWRIGHT_NUM_THREADS must be a number from 1 to %d, not '%s'",
                                TW_MAX_THREADS, setting);
        }
        is_count_set = true;
    } else {
        cpu_set_t cpus = tw_usable_cpus();
        number = tw_min(tw_max(CPU_COUNT(&cpus), 1), tw_cpu_quota(""));
    }
    known = *count = (int)tw_min(number, TW_MAX_THREADS);
    return TW_OK;
}
