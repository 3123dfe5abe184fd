#include "runtime/pool.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/context.h"

// Long enough to bridge the Python between two launches; a sleeping thread takes about as long to
// wake.
enum { SPIN_NANOSECONDS = 200000 };

typedef struct {
    void (*share)(void *job, int thread);
    void *job;
} assignment;

typedef struct {
    pthread_mutex_t owner; // held for the whole of a job
    int started;
    atomic_int numbered;

    // A thread counts itself inside before it reads `open`, and the owner clears `open` before it
    // waits for `inside` to fall, so no thread can see a job that has ended.
    _Alignas(64) _Atomic(const assignment *) open;
    atomic_uint generation;
    _Alignas(64) atomic_int inside;

    atomic_int sleepers;
    pthread_mutex_t sleep;
    pthread_cond_t wake;
} thread_pool;

#define IDLE_POOL                        \
    {.owner = PTHREAD_MUTEX_INITIALIZER, \
     .sleep = PTHREAD_MUTEX_INITIALIZER, \
     .wake = PTHREAD_COND_INITIALIZER}

typedef struct {
    void (*parallel)(void (*body)(void *), void *data, unsigned threads, unsigned flags);
    int (*max_threads)(void);
    int (*thread_number)(void);
} openmp_api;

static thread_pool pool = IDLE_POOL;
static openmp_api openmp;
static atomic_bool has_openmp;
static pthread_once_t watching_forks = PTHREAD_ONCE_INIT;

// The child has none of the threads, ours or OpenMP's.
static void forget_threads(void) {
    memcpy(&pool, &(thread_pool)IDLE_POOL, sizeof pool);
    has_openmp = false;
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

static void await_next(unsigned generation) {
    int64_t deadline = tw_nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned turn = 1; turn % 64 || tw_nanoseconds() < deadline; turn++) {
        if (pool.generation != generation) {
            return;
        }
        tw_spin_once(turn);
    }
    pthread_mutex_lock(&pool.sleep);
    pool.sleepers++;
    while (pool.generation == generation) {
        pthread_cond_wait(&pool.wake, &pool.sleep);
    }
    pool.sleepers--;
    pthread_mutex_unlock(&pool.sleep);
}

static void *serve(void *unused) {
    int thread = ++pool.numbered;
    for (;;) {
        unsigned generation = pool.generation;
        pool.inside++;
        const assignment *current = pool.open;
        if (current) {
            current->share(current->job, thread);
        }
        pool.inside--;
        await_next(generation);
    }
    return unused;
}

// A thread that cannot be started leaves its share to the others.
static void start_threads(int count) {
    pthread_once(&watching_forks, watch_forks);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t id; pool.started < count; pool.started++) {
        if (pthread_create(&id, NULL, serve, NULL) == 0) {
            pthread_setname_np(id, "tilewright");
            pthread_detach(id);
        }
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void run_on_pool(const assignment *work, int threads) {
    pthread_mutex_lock(&pool.owner);
    if (pool.started < threads - 1) {
        start_threads(threads - 1);
    }
    pool.open = work;
    pool.generation++;
    if (pool.sleepers > 0) {
        pthread_mutex_lock(&pool.sleep);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.sleep);
    }
    work->share(work->job, 0);
    pool.open = NULL;
    for (unsigned turn = 1; pool.inside > 0; turn++) {
        tw_spin_once(turn);
    }
    pthread_mutex_unlock(&pool.owner);
}

static void share_with_openmp(void *argument) {
    const assignment *work = argument;
    work->share(work->job, openmp.thread_number());
}

void tw_run_on_threads(void (*share)(void *job, int thread), void *job, int threads) {
    assignment work = {share, job};
    // OpenMP would end or start threads for a team of another size.
    if (has_openmp && openmp.max_threads() == threads) {
        openmp.parallel(share_with_openmp, &work, (unsigned)threads, 0);
    } else {
        run_on_pool(&work, threads);
    }
}

// OpenMP hangs in a forked child, which may have loaded this library only after the fork.
static bool may_be_forked(void) {
    enum { FLAGS_AFTER_NAME = 7, FORKED_WITHOUT_EXEC = 0x40 };
    char line[512] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (file) {
        line[fread(line, 1, sizeof line - 1, file)] = '\0';
        (void)fclose(file);
    }
    const char *field = strrchr(line, ')');
    for (int i = 0; field && i < FLAGS_AFTER_NAME; i++) {
        field = strchr(field + 1, ' ');
    }
    return !field || strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}

void tw_look_for_openmp(void) {
    void *entries[] = {dlsym(RTLD_DEFAULT, "GOMP_parallel"),
                       dlsym(RTLD_DEFAULT, "omp_get_max_threads"),
                       dlsym(RTLD_DEFAULT, "omp_get_thread_num")};
    if (has_openmp || !entries[0] || !entries[1] || !entries[2] || may_be_forked()) {
        return;
    }
    pthread_once(&watching_forks, watch_forks);
    pthread_mutex_lock(&pool.sleep);
    if (!has_openmp) {
        memcpy(&openmp, (void *)entries, sizeof openmp);
        has_openmp = true;
    }
    pthread_mutex_unlock(&pool.sleep);
}

tw_status tw_thread_count(int *count, tw_error *error) {
    static atomic_int known;
    *count = known;
    if (*count > 0) {
        return TW_OK;
    }
    const char *setting = getenv("TILEWRIGHT_NUM_THREADS");
    cpu_set_t cores;
    long number = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    if (setting && *setting) {
        char *end = NULL;
        number = strtol(setting, &end, 10);
        if (*end || number < 1 || number > TW_MAX_THREADS) {
            return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                                "TILEWRIGHT_NUM_THREADS must be a number from 1 to %d, not '%s'",
                                TW_MAX_THREADS, setting);
        }
    }
    known = *count = (int)tw_min(number, TW_MAX_THREADS);
    return TW_OK;
}
