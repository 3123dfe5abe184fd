#include "analysis/timeline.h"

static int number_block(tw_context *context, tw_timeline *timeline, const tw_liveness *live,
                        const tw_block *block, int time) {
    TW_FOR_EACH_OP (op, block) {
        if (live->ops[op->id]) {
            TW_PUSH(context, &timeline->ops, op);
            timeline->start[op->id] = time;
            time = tw_operand_time(timeline, op, op->operands.count) + 2;
            for (int i = 0; i < op->region_count; i++) {
                time = number_block(context, timeline, live, op->regions[i], time);
            }
            timeline->end[op->id] = time - 1;
        }
    }
    return time;
}

tw_timeline tw_new_timeline(const tw_function *function, const tw_liveness *live) {
    tw_timeline timeline = {.start = TW_NEW(function->context, int, function->op_count),
                            .end = TW_NEW(function->context, int, function->op_count)};
    number_block(function->context, &timeline, live, function->body, 2);
    return timeline;
}

int tw_operand_time(const tw_timeline *timeline, const tw_op *op, int operand) {
    return timeline->start[op->id] + (tw_ops[op->opcode].op_class == TW_CONTROL ? 2 * operand : 0);
}

const tw_op *tw_repeating_loop(const tw_value *value, const tw_op *user) {
    const tw_op *loop = NULL;
    for (const tw_block *block = user->block; block != value->block; block = block->owner->block) {
        loop = tw_is_loop(block->owner) ? block->owner : loop;
    }
    return loop;
}

void tw_need_until(const tw_timeline *timeline, int *until, const tw_value *value,
                   const tw_op *user, int time) {
    const tw_op *loop = tw_repeating_loop(value, user);
    until[value->id] =
        (int)tw_max(until[value->id], tw_max(time, loop ? timeline->end[loop->id] : 0));
}
