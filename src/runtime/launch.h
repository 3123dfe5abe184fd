// Runs compiled code: gives each thread its scratch memory, and shares out the blocks.
#ifndef TW_RUNTIME_LAUNCH_H
#define TW_RUNTIME_LAUNCH_H

#include "base/error.h"
#include "base/interrupt.h"
#include "runtime/abi.h"

typedef struct {
    tw_entry *entry;
    const tw_support *support;
    int64_t scratch_bytes;
    int threads;
} tw_machine_code;

TW_MUST_USE tw_status tw_run_machine_code(const tw_machine_code *code, const tw_argument *arguments,
                                          const tw_interrupt *interrupt, tw_error *error);

// How many parallel loops this process has offered to its threads, and not kept on the caller.
uint64_t tw_shared_loop_count(void);

#endif
