#include "cpu/lower.h"

#include "cpu/passes/passes.h"

#define RUN(pass) (function = tw_run_pass(#pass, tw_##pass, function, model, observer))

const tw_function *tw_lower_for_cpu(const tw_function *function, const tw_machine_model *model,
                                    const tw_observer *observer) {
    function = tw_lower_to_tiles(function, model, observer);
    RUN(expand);
    RUN(induction);
    // Needs casts as the author wrote them, and follows gathers along their loops.
    RUN(form_gemm);
    RUN(raise_accesses);
    RUN(fuse_rows);
    RUN(legalize);
    RUN(simplify_indices);
    RUN(defer_atomics);
    RUN(bufferize);
    // Sees every product as a gemm, and tiles still loaded whole.
    RUN(order_grid);
    if (model->counts_work) {
        RUN(count_work);
    }
    RUN(trim);
    RUN(stage);
    RUN(fuse);
    RUN(bypass_caches);
    function = tw_run_pass("prefetch", tw_insert_prefetches, function, model, observer);
    RUN(vectorize);
    // Would count a partitioned loop once for each part.
    RUN(estimate_work);
    RUN(partition);
    // Needs accesses without their masks.
    RUN(coalesce);
    RUN(unroll);
    function = tw_run_pass("simplify_offsets", tw_simplify_indices, function, model, observer);
    RUN(plan_scratch);
    return function;
}
