// Places every static alloc in a thread's scratch area, and gives every dynamic one the number of a
// buffer. Allocs that are never live together share memory.
#include "analysis/timeline.h"
#include "cpu/abi.h"
#include "cpu/passes/passes.h"
#include "passes/rewriter.h"

// In a list ordered by offset.
typedef struct placement {
    int64_t start, end;
    int until;
    struct placement *next;
} placement;

typedef struct {
    tw_timeline timeline;
    int *until;           // by value id: the last use of an array or of any view of it
    placement *placed[2]; // static and dynamic
} planner;

// When the memory behind an array operand is last used, by the op or through its results.
static int operand_needed_until(const planner *p, const tw_op *op, int operand) {
    int time = p->timeline.end[op->id];
    int result = tw_result_fed_by(op, operand);
    if (op->opcode == TW_OP_VIEW) {
        return (int)tw_max(time, p->until[tw_result(op)->id]);
    }
    if (result < 0) {
        return time;
    }
    const tw_op *control = op->opcode == TW_OP_YIELD ? op->block->owner : op;
    return tw_is_loop(control) ? INT32_MAX
                               : (int)tw_max(time, p->until[control->results.items[result]->id]);
}

static int64_t place(tw_context *context, planner *p, const tw_op *alloc) {
    bool is_dynamic = alloc->operands.count > 0;
    int64_t bytes = is_dynamic ? 1 : tw_round_up(tw_alloc_bytes(alloc), TW_SCRATCH_ALIGNMENT);
    int64_t start = 0;
    placement **link = &p->placed[is_dynamic];
    while (*link) {
        if ((*link)->until < p->timeline.start[alloc->id]) {
            *link = (*link)->next;
        } else if (start + bytes <= (*link)->start) {
            break;
        } else {
            start = (*link)->end;
            link = &(*link)->next;
        }
    }
    placement *made = TW_NEW(context, placement, 1);
    *made = (placement){start, start + bytes, p->until[tw_result(alloc)->id], *link};
    *link = made;
    return start;
}

static void place_alloc(tw_rewriter *r, const tw_op *op) {
    if (op->opcode != TW_OP_ALLOC) {
        tw_clone(r, op);
        return;
    }
    tw_op_spec spec = tw_mapped_spec(r, op);
    spec.attrs[TW_ATTR_PLACED] = true;
    spec.attrs[TW_ATTR_OFFSET] = place(r->context, r->state, op);
    tw_map(r, tw_result(op), tw_result(tw_emit(r, &spec)));
}

tw_function *tw_plan_scratch(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    planner p = {.until = TW_NEW(function->context, int, function->value_count)};
    tw_rewriter *r = tw_new_rewriter(function, place_alloc, &p);
    p.timeline = tw_new_timeline(function, &r->live);
    for (int i = p.timeline.ops.count - 1; i >= 0; i--) {
        const tw_op *op = p.timeline.ops.items[i];
        for (int k = 0; k < op->operands.count; k++) {
            if (tw_operand(op, k)->type.is_array) {
                tw_need_until(&p.timeline, p.until, tw_operand(op, k), op,
                              operand_needed_until(&p, op, k));
            }
        }
    }
    return tw_rewrite(r);
}
