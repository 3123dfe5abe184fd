// Finds how much of each bufferized tile is needed. A store that hangs over its array's end needs
// only the first rows of its tile, and so of whatever they are made from, through scratch memory
// and products too.
#ifndef TW_CPU_PASSES_DEMAND_H
#define TW_CPU_PASSES_DEMAND_H

#include "analysis/liveness.h"

// Where a store or a scatter stops writing along one axis of its tile.
typedef struct {
    const tw_op *write;
    int axis;
    // For a scatter: a tile along that axis alone, which is part of its mask or else its index
    // along the array's axis `indexed`.
    const tw_value *rows;
    int indexed;
    const tw_block *block; // the innermost one that it depends on
} tw_limit;

// A set of limits, a bit each. The greatest of them is needed.
typedef uint64_t tw_demand;
enum { TW_MAX_LIMITS = 63 };
#define TW_WHOLE_AXIS (UINT64_C(1) << TW_MAX_LIMITS)

typedef struct {
    tw_context *context;
    tw_limit limits[TW_MAX_LIMITS];
    int limit_count;
    tw_table values; // by the id of a tile or an alloc: a demand for each axis
} tw_demands;

tw_demands *tw_find_demands(const tw_function *function, const tw_liveness *live, int lanes);

// What is needed of the elements that are written along an axis of the array from this origin on.
tw_demand tw_demand_on(tw_demands *demands, const tw_value *array, int axis,
                       const tw_value *origin);

#endif
