#ifndef TW_CPU_LOWER_H
#define TW_CPU_LOWER_H

#include "passes/passes.h"

// Lowers a function to what the CPU emitter prints. The observer may be NULL.
const tw_function *tw_lower_for_cpu(const tw_function *function, const tw_machine_model *model,
                                    const tw_observer *observer);

#endif
