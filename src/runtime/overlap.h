// Arrays in which two elements share a byte, as after a broadcast or in sliding windows. Compiled
// code assumes that no array it writes is one.
#ifndef TW_RUNTIME_OVERLAP_H
#define TW_RUNTIME_OVERLAP_H

#include "cpu/abi.h"
#include "ir/ir.h"

// The position of the first such argument among those marked in `among`, or among all if that is
// NULL. -1 if there is none. A list is such an argument if one of its items is.
int tw_find_self_overlap(const tw_function *function, const bool *among,
                         const tw_argument *arguments);

#endif
