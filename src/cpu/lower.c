#include "cpu/lower.h"

#include "cpu/passes/passes.h"

#define RUN(pass) (function = tw_run_pass(#pass, tw_##pass, function, model, observer))

const tw_function *tw_lower_for_cpu(const tw_function *function, const tw_machine_model *model,
                                    const tw_observer *observer) {
    function = tw_lower_to_tiles(function, model, observer);
    RUN(expand);
    RUN(load_factors);
    // Needs what is invariant moved out of loops, and casts as the author wrote them.
    RUN(fold_contractions);
    RUN(legalize);
    RUN(bufferize);
    // Sees every product as a gemm, and tiles still loaded whole.
    RUN(order_grid);
    if (model->counts_work) {
        RUN(count_work);
    }
    RUN(vectorize);
    RUN(estimate_work);
    RUN(plan_scratch);
    return function;
}
