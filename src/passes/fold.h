// The simplifications that every pass gets as it builds.
#ifndef TW_PASSES_FOLD_H
#define TW_PASSES_FOLD_H

#include "passes/rewriter.h"

// A simpler value with the very bits that the pure op would give, or NULL. Each rule makes only
// ops that are nearer the function's inputs, so folding ends.
tw_value *tw_fold(tw_rewriter *r, const tw_op_spec *spec);

#endif
