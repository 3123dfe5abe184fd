// The instruction sets that this build can generate code for.
#ifndef TW_CPU_ISA_H
#define TW_CPU_ISA_H

#include <stdbool.h>

#include "base/error.h"
#include "cpu/abi.h"
#include "passes/passes.h"

typedef struct {
    const char *name;
    bool (*is_supported)(void); // by this processor
    // With `for_this_processor`, it may use instructions that others of the set lack.
    tw_machine_model (*model)(bool for_this_processor);
    int lanes;
    const char *flags;   // for the C compiler, separated by spaces
    const char *prelude; // the source that generated code starts with
    tw_support support;
    // Each works as fast as one core can, and gives the operations done or the bytes moved.
    double (*spin_arithmetic)(int64_t rounds);
    double (*sweep_memory)(char *data, int64_t bytes);
} tw_isa;

// A build has only those of its own architecture.
extern const tw_isa tw_isa_avx512, tw_isa_avx2, tw_isa_neon, tw_isa_portable;

// Those that this processor runs, best first; NULL past the last.
const tw_isa *tw_host_isa(int index);

// With no name, the one in TILEWRIGHT_ISA, or else the best.
TW_MUST_USE tw_status tw_find_isa(const char *name, const tw_isa **isa, tw_error *error);
// Also finds those that this processor lacks.
TW_MUST_USE tw_status tw_find_built_isa(const char *name, const tw_isa **isa, tw_error *error);

#endif
