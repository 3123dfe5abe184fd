// Finds the writes that may go past the caches. That saves reading each line before it is
// overwritten, but pays only if whole lines are written, and the array would not have stayed in the
// caches anyway. The kernel looks at the array's size and alignment when it runs.
#ifndef TW_CPU_PASSES_STREAMING_H
#define TW_CPU_PASSES_STREAMING_H

#include "ir/ir.h"

// By the id of a store or a scatter: its `stream` attribute.
const int *tw_plan_streaming(const tw_function *function);

#endif
