// An order for blocks that each begin with one tile of a matrix product.
//
// Authors choose tiles and grids for a GPU. Here tiles should be large, and those that share
// columns of B, which is packed, should follow each other. However a kernel works out its tile,
// running a block up to its product tells which it is. Blocks are then sorted, and where small
// tiles make up a rectangle, its product is computed at once for them to find.
#ifndef TW_RUNTIME_SCHEDULE_H
#define TW_RUNTIME_SCHEDULE_H

#include <stdbool.h>

#include "cpu/abi.h"

typedef struct {
    const tw_parallel_loop *loop;
    const void *captured;
} tw_blocks;

// Blocks that one thread runs in a row.
typedef struct {
    const int64_t *blocks;
    int64_t count;
    int64_t row, column, rows, columns; // the rectangle round their tiles
    bool is_filled;
    bool has_new_columns; // of B, unlike the group before
} tw_group;

// Empty when zeroed.
typedef struct {
    tw_group *groups;
    int64_t *blocks;
    int64_t group_count;
} tw_schedule;

bool tw_is_worth_scheduling(tw_worker *worker, tw_blocks blocks, int64_t count_for_a_thread);

// Orders the blocks from `begin` up to `end`. It is empty if memory ran out.
tw_schedule tw_make_schedule(tw_worker *worker, tw_blocks blocks, int64_t begin, int64_t end);
void tw_release_schedule(tw_schedule *schedule);

// Gives what a task does.
int tw_run_group(tw_worker *worker, tw_blocks blocks, const tw_group *group);

#endif
