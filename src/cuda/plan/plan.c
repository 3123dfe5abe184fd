#include "cuda/plan/plan.h"

#include "codegen/captures.h"
#include "cuda/passes/passes.h"
#include "ir/verify.h"

enum { MOST_STAGES = 3 };

static void capture(const tw_plan *plan, tw_kernel_plan *kernel, tw_capturer *capturer) {
    const tw_op *parallel = kernel->parallel;
    const tw_block *body = parallel->regions[0];
    tw_values inputs = tw_find_captures(capturer, body->first, body->last).inputs;
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i]->block != body) {
            TW_PUSH(plan->context, &kernel->captured, inputs.items[i]);
        }
    }
    // The axes that share the grid's last one are told apart by their extents.
    for (int axis = 1; axis <= parallel->operands.count - TW_GRID_AXES; axis++) {
        tw_value *extent = tw_operand(parallel, axis);
        bool is_new = !tw_defined_by(extent, TW_OP_CONST);
        for (int i = 0; is_new && i < kernel->captured.count; i++) {
            is_new = kernel->captured.items[i] != extent;
        }
        if (is_new) {
            TW_PUSH(plan->context, &kernel->captured, extent);
        }
    }
}

// Finds a kernel's ops, which start at this place in the timeline.
static void gather_ops(const tw_plan *plan, tw_kernel_plan *kernel, int first) {
    const tw_op *last = kernel->parallel->regions[0]->last;
    for (const tw_op *const *op = &plan->timeline.ops.items[first]; *op != last; op++) {
        TW_PUSH(plan->context, &kernel->ops, *op);
        if (tw_is_dynamic_alloc(*op)) {
            TW_PUSH(plan->context, &kernel->buffers, tw_result(*op));
        }
    }
}

static void limit_arguments(const tw_plan *plan, const tw_kernel_plan *kernel) {
    int words = TW_LAUNCH_WORDS;
    for (int i = 0; i < kernel->captured.count; i++) {
        words += tw_words_in(kernel->captured.items[i]);
    }
    for (int i = 0; i < kernel->buffers.count; i++) {
        words += tw_words_in(kernel->buffers.items[i]);
    }
    if (8 * words > TW_MAX_ARGUMENT_BYTES) {
        tw_fail(plan->context, TW_ERROR_LIMIT, kernel->parallel->location,
                "on a GPU, a kernel's arguments can take %d bytes, and these take %d",
                TW_MAX_ARGUMENT_BYTES, 8 * words);
    }
}

static tw_plan *attempt(const tw_function *function, const tw_gpu_target *target,
                        const int *stages) {
    tw_plan *plan = tw_distribute(function, target, stages);
    tw_verify(plan->function);
    plan->live = tw_find_liveness(plan->function);
    plan->timeline = tw_new_timeline(plan->function, &plan->live);
    int *until = TW_NEW(plan->context, int, plan->function->value_count);
    tw_capturer capturer = tw_new_capturer(plan->function, &plan->live);
    int count = 0;
    for (int i = 0, next = 0; i < plan->timeline.ops.count; i++) {
        if (tw_is_parallel(plan->timeline.ops.items[i])) {
            while (plan->kernels.items[next].parallel != plan->timeline.ops.items[i]) {
                next++;
            }
            tw_kernel_plan *kernel = &plan->kernels.items[count++];
            *kernel = plan->kernels.items[next++];
            gather_ops(plan, kernel, i + 1);
            capture(plan, kernel, &capturer);
            limit_arguments(plan, kernel);
            tw_plan_storage(plan, kernel, until);
        }
    }
    plan->kernels.count = count;
    return plan;
}

// Pipelines are as deep as shared memory allows.
const tw_plan *tw_make_plan(const tw_function *function, const tw_gpu_target *target) {
    int *stages = TW_NEW(function->context, int, function->op_count);
    for (int i = 0; i < function->op_count; i++) {
        stages[i] = target->capability >= TW_AMPERE ? MOST_STAGES : 1;
    }
    tw_plan *plan = NULL;
    for (bool fits = false; !fits;) {
        plan = attempt(function, target, stages);
        fits = true;
        for (int i = 0; i < plan->kernels.count; i++) {
            const tw_kernel_plan *kernel = &plan->kernels.items[i];
            if (kernel->overflows && stages[kernel->source] > 1) {
                stages[kernel->source]--;
                fits = false;
            }
        }
    }
    for (int i = 0; i < plan->kernels.count; i++) {
        tw_plan_transfers(plan, &plan->kernels.items[i]);
        tw_plan_barriers(plan, &plan->kernels.items[i]);
    }
    return plan;
}
