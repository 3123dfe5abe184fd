// Functions made ready to run on a target.
#ifndef TW_DRIVER_PROGRAM_H
#define TW_DRIVER_PROGRAM_H

#include "base/interrupt.h"
#include "ir/ir.h"
#include "runtime/graph.h"
#include "runtime/profile.h"

typedef struct tw_program tw_program;

// A NULL takes the setting from the environment.
typedef struct {
    const char *target; // "cpu" or "interp"
    const char *isa;
    double timeout_seconds; // of the C compiler; 0 for ten minutes
    const tw_interrupt *interrupt;
    bool profiles;
} tw_options;

// Compiles the functions with one call of the C compiler. They are only read, and must outlive the
// program. With no C compiler at hand, it says so once on stderr and interprets them.
TW_MUST_USE tw_status tw_compile(const tw_function *const *functions, int count, tw_options options,
                                 tw_program **program, tw_error *error);
// A program of one function, whose code is in an open library. It is closed even if this fails.
TW_MUST_USE tw_status tw_adopt_library(const tw_function *function, void *library,
                                       const tw_machine_code *code, tw_program **program,
                                       tw_error *error);
void tw_free_program(tw_program *program);

// Any number of threads may launch at once. The arguments must be as the function's parameters
// promise. A launch that may write an array whose own elements overlap is interpreted.
TW_MUST_USE tw_status tw_launch(const tw_program *program, int function,
                                const tw_argument *arguments, const tw_interrupt *interrupt,
                                tw_error *error);

// Adds such a launch to a graph, which the program must outlive.
TW_MUST_USE tw_status tw_record_launch(tw_graph *graph, const tw_program *program, int function,
                                       const tw_argument *arguments, tw_error *error);

// NULL unless the function was compiled to machine code with `profiles`.
tw_profile *tw_profile_of(const tw_program *program, int function);

#endif
