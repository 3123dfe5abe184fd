// Any atomic op, as loops round the compare-and-swap of one scalar.
#ifndef TW_PASSES_LEGAL_ATOMIC_H
#define TW_PASSES_LEGAL_ATOMIC_H

#include "passes/rewriter.h"

tw_value *tw_legal_atomic(tw_rewriter *r, tw_op_spec atomic, bool is_used);

// Whether the atomic can stay as it is: a sum of a tile of numbers of 32 or 64 bits, whose result
// is unused. Later passes take it for a write like a scatter.
bool tw_is_plain_sum(const tw_liveness *live, const tw_op *atomic);

#endif
