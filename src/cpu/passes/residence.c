#include "cpu/passes/residence.h"

#include "analysis/alias.h"
#include "analysis/index.h"
#include "cpu/passes/operand.h"

enum {
    // Instructions a vector that are cheaper to repeat than to store and reload.
    CHEAP_FOR_EACH_USE = 4,
    CHEAP_FOR_EACH_TRIP = 2,
    // Ops in one expression, counting shared ones each time. Bounds every walk over one.
    MAX_EXPRESSION = 128,
};

typedef struct {
    int cost, size;
    bool reads_memory;
    bool is_flat_index; // made from a count's quotient or remainder, which `delinearize` makes free
    bool is_broadcast, is_in_loop;
    bool is_wanted_in_memory; // by a product in every iteration of a loop, or to be read backwards
} expression;

static bool always_stored(const tw_op *op) {
    return op->opcode == TW_OP_REDUCE || op->opcode == TW_OP_SCAN || op->opcode == TW_OP_MMA ||
           op->region_count > 0;
}

static bool is_inline(const tw_residence *plan, const tw_value *value) {
    return tw_is_tile(&value->type) && value->op && !plan->stored[value->id];
}

static void find_repeats(const tw_residence *plan, const tw_liveness *live, expression *all) {
    for (int i = 0; i < plan->timeline.ops.count; i++) {
        const tw_op *op = plan->timeline.ops.items[i];
        for (int k = 0; k < op->operands.count; k++) {
            const tw_value *x = tw_operand(op, k);
            bool is_live = tw_operand_is_live(live, op, k);
            all[x->id].is_broadcast |= is_live && op->opcode == TW_OP_BROADCAST;
            all[x->id].is_in_loop |= is_live && tw_repeating_loop(x, op);
            all[x->id].is_wanted_in_memory |=
                op->opcode == TW_OP_SCAN && op->attrs[TW_ATTR_REVERSE];
            all[x->id].is_wanted_in_memory |= op->opcode == TW_OP_MMA && k < 2 &&
                                              tw_repeating_loop(x, op) &&
                                              !tw_readable_load(tw_trace_operand(x).tile);
        }
    }
}

// Whether the tile counts along its rows, whatever their first elements cost.
static bool counts_along_rows(const tw_indices *indices, const tw_value *tile) {
    int inner = tw_inner_axis(&tile->type);
    tw_step step = inner < 0 ? (tw_step){0} : tw_step_along(indices, tile, inner);
    return step.kind == TW_STEP_KNOWN && step.amount != 0;
}

static bool divides_count(const tw_indices *indices, const tw_op *op) {
    int inner = tw_inner_axis(&tw_result(op)->type);
    return (op->opcode == TW_OP_FLOORDIV || op->opcode == TW_OP_MOD) && inner >= 0 &&
           tw_step_along(indices, tw_operand(op, 0), inner).amount == 1 &&
           tw_stays(tw_step_along(indices, tw_operand(op, 1), inner));
}

static int cost_of(const tw_op *op) {
    int64_t divisor = 0;
    bool is_shift = tw_has_trait(op->opcode, TW_DIVIDES) &&
                    tw_is_integer(tw_operand(op, 1), &divisor) && divisor > 0 &&
                    (divisor & (divisor - 1)) == 0;
    return is_shift ? 1 : tw_ops[op->opcode].cost;
}

static void measure(const tw_residence *plan, const tw_indices *indices, const tw_op *op,
                    expression *all) {
    expression *e = &all[tw_result(op)->id];
    e->size = 1;
    e->reads_memory = tw_ops[op->opcode].op_class == TW_READS;
    for (int i = 0; i < op->operands.count; i++) {
        const tw_value *x = tw_operand(op, i);
        bool is_loaded = tw_is_tile(&x->type) && !is_inline(plan, x);
        const expression *part = is_inline(plan, x)
                                     ? &all[x->id]
                                     : &(expression){is_loaded, 1, .reads_memory = is_loaded};
        e->cost += part->is_flat_index && !tw_dtype_in(tw_result(op)->type.dtype, TW_LOGICAL)
                       ? 0
                       : part->cost;
        e->is_flat_index |= part->is_flat_index;
        e->size += part->size;
        e->reads_memory |= part->reads_memory;
    }
    // Index arithmetic stays inline, where the vectorizer can see that it is contiguous.
    bool is_index = !e->reads_memory && tw_dtype_in(tw_result(op)->type.dtype, TW_LOGICAL);
    int cost = cost_of(op);
    e->cost += is_index && cost <= 1 ? 0 : cost;
    e->cost = counts_along_rows(indices, tw_result(op)) ? 0 : e->cost;
    e->is_flat_index = is_index && (e->is_flat_index || divides_count(indices, op));
}

static bool is_costly(const expression *e, int uses) {
    bool is_repeated = e->is_broadcast || (e->is_in_loop && !e->is_flat_index);
    return e->size > MAX_EXPRESSION || e->is_wanted_in_memory ||
           (e->cost > CHEAP_FOR_EACH_USE && uses > 1 && !e->is_flat_index) ||
           (e->cost > CHEAP_FOR_EACH_TRIP && is_repeated);
}

static void store_costly_tiles(tw_residence *plan, const tw_function *function,
                               const tw_liveness *live) {
    expression *all = TW_NEW(function->context, expression, function->value_count);
    tw_indices indices = tw_analyze_indices(function);
    find_repeats(plan, live, all);
    for (int i = 0; i < plan->timeline.ops.count; i++) {
        const tw_op *op = plan->timeline.ops.items[i];
        if (always_stored(op)) {
            for (int k = 0; k < op->results.count; k++) {
                plan->stored[op->results.items[k]->id] = true;
            }
        } else if (op->results.count > 0 && op->opcode != TW_OP_ATOMIC &&
                   tw_is_tile(&tw_result(op)->type)) {
            int id = tw_result(op)->id;
            measure(plan, &indices, op, all);
            plan->stored[id] = is_costly(&all[id], live->uses[id]);
        }
    }
}

// `later_writes` has the nearest write last.
static bool is_overwritten(const tw_residence *plan, const tw_function *function, const tw_op *read,
                           const tw_op_list *later_writes) {
    int until = plan->until[tw_result(read)->id];
    for (int i = later_writes->count - 1; i >= 0; i--) {
        const tw_op *write = later_writes->items[i];
        int time = plan->timeline.start[write->id];
        if (time > until) {
            break;
        }
        // After a fence, other blocks' writes may show.
        if (write->opcode == TW_OP_FENCE ||
            (tw_may_alias(function, tw_operand(read, 0), tw_operand(write, 0)) &&
             !(time == until && tw_same_place(read, write)))) {
            return true;
        }
    }
    return false;
}

static bool moves_elements(const tw_op *op, int operand) {
    switch (op->opcode) {
    case TW_OP_BROADCAST:
    case TW_OP_PERMUTE:
    case TW_OP_REDUCE:
    case TW_OP_SCAN:
        return true;
    case TW_OP_RESHAPE:
        return !tw_same_layout(&tw_operand(op, 0)->type, &tw_result(op)->type);
    case TW_OP_MMA:
        return operand < 2;
    default:
        return false;
    }
}

static void find_last_reads(tw_residence *plan, const tw_function *function,
                            const tw_liveness *live) {
    tw_op_list later_writes = {0};
    for (int i = plan->timeline.ops.count - 1; i >= 0; i--) {
        const tw_op *op = plan->timeline.ops.items[i];
        tw_op_class op_class = tw_ops[op->opcode].op_class;
        if (op_class == TW_WRITES || op->opcode == TW_OP_FENCE) {
            TW_PUSH(function->context, &later_writes, op);
        } else if (op_class == TW_READS && is_inline(plan, tw_result(op))) {
            plan->stored[tw_result(op)->id] = is_overwritten(plan, function, op, &later_writes);
        }
        bool is_deferred =
            op->results.count > 0 && op_class != TW_WRITES && is_inline(plan, tw_result(op));
        for (int k = 0; k < op->operands.count; k++) {
            int time = is_deferred ? plan->until[tw_result(op)->id]
                                   : tw_operand_time(&plan->timeline, op, k);
            if (tw_operand_is_live(live, op, k)) {
                tw_need_until(&plan->timeline, plan->until, tw_operand(op, k), op,
                              time | moves_elements(op, k));
            }
        }
    }
}

tw_residence tw_plan_residence(const tw_function *function, const tw_liveness *live) {
    tw_residence plan = {.timeline = tw_new_timeline(function, live),
                         .stored = TW_NEW(function->context, bool, function->value_count),
                         .until = TW_NEW(function->context, int, function->value_count)};
    store_costly_tiles(&plan, function, live);
    find_last_reads(&plan, function, live);
    return plan;
}
