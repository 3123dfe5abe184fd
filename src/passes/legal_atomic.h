// Any atomic op, as loops round the compare-and-swap of one scalar.
#ifndef TW_PASSES_LEGAL_ATOMIC_H
#define TW_PASSES_LEGAL_ATOMIC_H

#include "passes/rewriter.h"

tw_value *tw_legal_atomic(tw_rewriter *r, tw_op_spec atomic);

#endif
