// Rewrites the ops that a back end lacks in terms of simpler ones.
#include "passes/passes.h"
#include "passes/rewriter.h"

tw_function *tw_expand(const tw_function *function, const tw_machine_model *model) {
    return tw_rewrite(tw_new_rewriter(function, tw_clone, (void *)model));
}
