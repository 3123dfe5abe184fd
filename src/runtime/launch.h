// Runs compiled code: gives each thread its scratch memory, and shares out the blocks.
#ifndef TW_RUNTIME_LAUNCH_H
#define TW_RUNTIME_LAUNCH_H

#include "base/error.h"
#include "base/interrupt.h"
#include "cpu/abi.h"

// Some blocks of a loop, run in one go by one thread.
typedef struct {
    const char *loop;
    int64_t begin, end, count;
    int64_t started, finished; // nanoseconds on the monotonic clock
} tw_stint;

// Watches one launch, from all its threads.
typedef struct tw_tracer {
    void (*note)(struct tw_tracer *tracer, const tw_stint *stint);
    _Atomic int64_t *tallies;
    int tally_count;
} tw_tracer;

typedef struct {
    tw_entry *entry;
    const tw_support *support;
    int64_t scratch_bytes;
    int threads;
    tw_tracer *tracer; // NULL unless the code was compiled for a profile
} tw_machine_code;

TW_MUST_USE tw_status tw_run_machine_code(const tw_machine_code *code, const tw_argument *arguments,
                                          const tw_interrupt *interrupt, tw_error *error);

// How many parallel loops this process has offered to its threads, and not kept on the caller.
uint64_t tw_shared_loop_count(void);

#endif
