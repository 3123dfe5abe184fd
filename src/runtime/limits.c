#include "runtime/limits.h"

#include <math.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>

#include "cpu/isa.h"
#include "runtime/pool.h"

enum { TRIALS = 6, PIECES = 256, PIECE_BYTES = 2 << 20, PIECE_ROUNDS = 8000 };

typedef struct {
    const tw_isa *isa;
    char *memory; // NULL to compute
    int pieces;
    atomic_int next;
    _Atomic int64_t done;
} trial;

static void take_pieces(void *argument, int thread) {
    (void)thread;
    trial *t = argument;
    for (int64_t piece = 0; (piece = t->next++) < t->pieces;) {
        t->done +=
            (int64_t)(t->memory ? t->isa->sweep_memory(t->memory + piece * PIECE_BYTES, PIECE_BYTES)
                                : t->isa->spin_arithmetic(PIECE_ROUNDS));
    }
}

static double best_rate(const tw_isa *isa, char *memory, int pieces, int threads) {
    double best = 0;
    for (int i = 0; i < TRIALS; i++) {
        trial t = {isa, .pieces = pieces};
        t.memory = memory;
        int64_t start = tw_nanoseconds();
        tw_run_on_threads(take_pieces, &t, threads);
        best = fmax(best, 1e9 * (double)t.done / (double)(tw_nanoseconds() - start));
    }
    return best;
}

tw_status tw_measure_limits(tw_limits *limits, tw_error *error) {
    const size_t bytes = (size_t)PIECES * PIECE_BYTES;
    const tw_isa *isa = NULL;
    int threads = 1;
    if (tw_find_isa(NULL, &isa, error) != TW_OK || tw_thread_count(&threads, error) != TW_OK) {
        return error->status;
    }
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return tw_out_of_memory(error);
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    limits->bytes = best_rate(isa, memory, PIECES, threads);
    munmap(memory, bytes);
    limits->operations = best_rate(isa, NULL, PIECES * threads, threads);
    return TW_OK;
}
