// The policy for blocks that wait for each other, which compiled code and the interpreter share:
// when a block gives way, whose turn is next, when more blocks start, and when to give up.
//
// A block reports on each iteration of a loop that may wait (see analysis/waits.h). Once it has
// given way it joins its thread's queue, whose blocks take turns in rounds, oldest first.
#ifndef TW_BASE_WAIT_QUEUE_H
#define TW_BASE_WAIT_QUEUE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum { TW_MAX_WAITING_BLOCKS = 4096 };

// How an iteration compares with the one before it. Of several, the greatest counts.
typedef enum {
    TW_REPEATED, // so it will go on repeating, until memory changes
    TW_COUNTED,  // only a counter moved, as in a wait with a timeout
    TW_ADVANCED,
} tw_progress;

typedef struct tw_waiter {
    struct tw_waiter *previous, *next;
    bool is_queued;
    tw_location where; // of the loop that it last gave way in
    // Of its present turn:
    tw_progress progress;
    int64_t iterations, idle_iterations, patience;
} tw_waiter;

// What the turns of one round came to.
typedef struct {
    tw_progress progress;
    int counting; // blocks that only counted
    int to_start; // so many more blocks should be started, since these do not end by themselves
} tw_round;

// Ready to use when zeroed and given a patience.
typedef struct {
    int patience; // how many idle iterations a block makes before it gives way
    tw_waiter *first, *last, *next;
    int count;
    int64_t turns, busy_turns; // of this round; a busy one ends while its block still advances
    int64_t busy_iterations;   // that a turn may last beyond the usual
    int64_t effort;            // spent since a block last finished or started
    tw_round round;
    bool is_idle; // nothing advanced in the last round
} tw_wait_queue;

// Prepares the first turn of a block, which is in no queue.
void tw_begin_waiter(const tw_wait_queue *queue, tw_waiter *waiter);
// Whether the block must now give way.
bool tw_end_iteration(const tw_wait_queue *queue, tw_waiter *waiter, tw_progress progress);
// Notes that the block has given way in the loop at `where`, and queues it if it is new.
void tw_park(tw_wait_queue *queue, tw_waiter *waiter, tw_location where);
// Notes that a block has finished, whether or not it is queued.
void tw_retire(tw_wait_queue *queue, tw_waiter *waiter);

void tw_begin_round(tw_wait_queue *queue);
// Prepares the next turn of the round, and gives its block. NULL at the end.
tw_waiter *tw_next_turn(tw_wait_queue *queue);
tw_round tw_end_round(tw_wait_queue *queue);

// Whether no block has advanced since then (by tw_coarse_milliseconds) for long enough to give up.
// Until then the host may be about to write what they wait for, or to interrupt them.
bool tw_has_stalled(int64_t since);

typedef struct {
    tw_status status; // TW_OK if the blocks should go on
    const char *message;
} tw_verdict;

// For when all of the blocks that have started are stalled, and so many of them are counting.
tw_verdict tw_judge_stall(bool has_unstarted_blocks, int counting);

#endif
