// Stores, scatters and reductions that can share one nest of loops.
#ifndef TW_CPU_PASSES_GROUP_H
#define TW_CPU_PASSES_GROUP_H

#include "analysis/index.h"

enum { TW_MAX_GROUP = 8 };

typedef struct {
    const tw_op *writes[TW_MAX_GROUP];
    int count;
} tw_write_group;

// The reduction whose result the op stores, or NULL.
const tw_op *tw_stored_reduction(const tw_op *write);
// Likewise of a scan, which runs along the tile's last long axis.
const tw_op *tw_stored_scan(const tw_op *write);
bool tw_runs_backwards(const tw_op *write);
// The tile that a write loops over: the one it writes, reduces or scans.
const tw_value *tw_traversed_tile(const tw_op *write);

// Whether taking turns, vector by vector, gives what running the write after the group would.
bool tw_can_join(const tw_function *function, const tw_indices *indices,
                 const tw_write_group *group, const tw_op *write);
// Whether the write is smaller than the group's, and could as well run before them.
bool tw_can_overtake(const tw_function *function, const tw_write_group *group, const tw_op *write);
// Whether the op, or the tile expressions that it uses, may read what the group writes.
bool tw_reads_group(const tw_function *function, const tw_write_group *group, const tw_op *op);

static inline bool tw_is_nest_write(const tw_op *op) {
    return op->opcode == TW_OP_STORE || op->opcode == TW_OP_SCATTER ||
           (op->opcode == TW_OP_ATOMIC && tw_is_tile(&tw_result(op)->type));
}

#endif
