#include "analysis/index.h"

#include "analysis/alias.h"
#include "analysis/range.h"
#include "analysis/zeros.h"

// Deeper loops are not followed, which bounds the memory for a value.
enum { MAX_LOOPS = 24, LEAST_WRAPPED_SIZE = 256 };

static const tw_step irregular = {.kind = TW_STEP_IRREGULAR};

typedef struct {
    tw_context *context;
    tw_indices indices;
    int loop_count; // round the present op
} analysis;

static int rank_of(const tw_value *value) {
    return value->type.is_array ? 0 : value->type.rank;
}

tw_step tw_step_along(const tw_indices *indices, const tw_value *value, int axis) {
    const tw_index_facts *facts = tw_facts_of(indices, value);
    return axis < rank_of(value) ? facts->steps[facts->loop_count + axis] : (tw_step){0};
}

static tw_step step_at_level(const tw_index_facts *facts, int level) {
    return level <= facts->loop_count ? facts->steps[level - 1] : (tw_step){0};
}

int tw_level_of(const tw_indices *indices, const tw_value *index) {
    const tw_index_facts *facts = tw_facts_of(indices, index);
    int level = facts->loop_count;
    while (level > 0 && tw_stays(facts->steps[level - 1])) {
        level--;
    }
    return level > 0 && facts->steps[level - 1].kind == TW_STEP_KNOWN ? level : 0;
}

tw_step tw_step_with(const tw_indices *indices, const tw_value *value, const tw_value *index) {
    if (!tw_defined_inside(value, index->block->owner)) {
        return (tw_step){0};
    }
    int level = tw_level_of(indices, index);
    return level ? step_at_level(tw_facts_of(indices, value), level) : irregular;
}

bool tw_is_uniform(const tw_indices *indices, const tw_value *value) {
    bool is_uniform = true;
    for (int axis = 0; axis < rank_of(value); axis++) {
        is_uniform &= tw_stays(tw_step_along(indices, value, axis));
    }
    return is_uniform;
}

int64_t tw_iteration_bound(const tw_indices *indices, const tw_op *loop) {
    const tw_index_facts *index = tw_facts_of(indices, tw_loop_index(loop));
    int64_t step = tw_max(tw_facts_of(indices, tw_operand(loop, TW_FOR_STEP))->low, 1);
    int64_t span = 0;
    bool is_huge = __builtin_sub_overflow(index->high, index->low, &span) || span == INT64_MAX;
    return is_huge ? INT64_MAX : span / step + 1;
}

int tw_row_zeros(const tw_indices *indices, const tw_op *access, int *unit_axis) {
    const tw_index_facts *array = tw_facts_of(indices, tw_operand(access, 0));
    const tw_type *tile = tw_accessed_tile(access);
    int unit = tile->rank - 1;
    while (unit >= 0 && (tile->shape[unit] == 1 || !array->axes[unit].is_unit)) {
        unit--;
    }
    int zeros = array->zeros;
    for (int axis = 0; axis < tile->rank; axis++) {
        bool is_fixed = axis == unit || tile->shape[axis] == 1;
        int place_zeros = is_fixed ? tw_facts_of(indices, tw_operand(access, 1 + axis))->zeros : 0;
        zeros = (int)tw_min(zeros, array->axes[axis].stride_zeros + place_zeros);
    }
    *unit_axis = unit;
    return zeros;
}

static int innermost_level(const analysis *a, const tw_value *value) {
    const tw_index_facts *facts = tw_facts_of(&a->indices, value);
    int level = facts->loop_count;
    while (level > 0 && tw_stays(facts->steps[level - 1])) {
        level--;
    }
    return tw_is_uniform(&a->indices, value) ? level : TW_AXIS_LEVEL;
}

// Starts the facts of a value that may be anything, and gives its steps to be filled in.
static tw_step *begin_facts(analysis *a, const tw_value *value) {
    tw_step *steps = TW_NEW(a->context, tw_step, a->loop_count + rank_of(value));
    for (int i = 0; i < a->loop_count + rank_of(value); i++) {
        steps[i] = i >= a->loop_count && value->type.shape[i - a->loop_count] == 1 ? (tw_step){0}
                                                                                   : irregular;
    }
    tw_index_facts *facts = &a->indices.values[value->id];
    facts->loop_count = a->loop_count;
    facts->steps = steps;
    tw_set_unknown_range(facts, value->type.dtype);
    return steps;
}

static int common_run(tw_step x, tw_step y) {
    if (x.kind == TW_STEP_KNOWN || y.kind == TW_STEP_KNOWN) {
        return x.run + y.run;
    }
    int shorter = (int)tw_min(x.run, y.run);
    return shorter > 0 && tw_max(x.run, y.run) % shorter == 0 ? shorter : 0;
}

static tw_step sum_of(tw_step x, tw_step y, int sign) {
    return (tw_step){(int64_t)((uint64_t)x.amount + (uint64_t)y.amount * (uint64_t)sign),
                     x.kind > y.kind ? x.kind : y.kind,
                     x.may_overflow || y.may_overflow,
                     x.is_conditional || y.is_conditional,
                     (int)tw_max(x.level, y.level),
                     common_run(x, y)};
}

// The step of a product, if the factor stays the same.
static tw_step scaled(const analysis *a, tw_step x, const tw_value *factor, bool is_exponent) {
    const tw_index_facts *facts = tw_facts_of(&a->indices, factor);
    bool is_constant = facts->low == facts->high;
    if (is_exponent && !(is_constant && facts->low >= 0 && facts->low < 63)) {
        return irregular;
    }
    x.amount = (int64_t)((uint64_t)x.amount *
                         (is_exponent ? UINT64_C(1) << facts->low : (uint64_t)facts->low));
    x.run = is_constant ? x.run : 0;
    if (!is_constant && x.kind != TW_STEP_IRREGULAR) {
        x.kind = TW_STEP_SYMBOLIC;
        x.level = (int)tw_max(x.level, innermost_level(a, factor));
    }
    return x;
}

// A division by a power of two that leaves no remainder divides the step too.
static tw_step exact_quotient(tw_step x, const tw_index_facts *dividend,
                              const tw_index_facts *divisor) {
    int64_t power = divisor->low;
    if (power != divisor->high || power <= 0 || power & (power - 1) || x.kind != TW_STEP_KNOWN ||
        x.amount % power || dividend->zeros < tw_trailing_zeros((uint64_t)power)) {
        return irregular;
    }
    return (tw_step){x.amount / power, .is_conditional = x.is_conditional || x.may_overflow};
}

// The step of integer arithmetic, from those of its operands, of which some move.
static tw_step arithmetic_step(const analysis *a, const tw_op *op, const tw_step *x) {
    const tw_index_facts *first = tw_facts_of(&a->indices, tw_operand(op, 0));
    const tw_index_facts *last = tw_facts_of(&a->indices, tw_last_operand(op));
    switch (op->opcode) {
    case TW_OP_OR:
    case TW_OP_XOR:
        return tw_fills_zeros(first, last) || tw_fills_zeros(last, first) ? sum_of(x[0], x[1], 1)
                                                                          : irregular;
    case TW_OP_ADD:
        return sum_of(x[0], x[1], 1);
    case TW_OP_SUB:
        return sum_of(x[0], x[1], -1);
    case TW_OP_NEG:
        return sum_of((tw_step){0}, x[0], -1);
    case TW_OP_MUL:
    case TW_OP_SHL:
        if (tw_stays(x[1])) {
            return scaled(a, x[0], tw_operand(op, 1), op->opcode == TW_OP_SHL);
        }
        return op->opcode == TW_OP_MUL && tw_stays(x[0]) ? scaled(a, x[1], tw_operand(op, 0), false)
                                                         : irregular;
    case TW_OP_FLOORDIV:
        return exact_quotient(x[0], first, last);
    case TW_OP_MOD:
        // `index % size` keeps a tile inside its array, and leaves all but the last as they are.
        return tw_stays(x[1]) && x[0].kind != TW_STEP_IRREGULAR && last->high >= LEAST_WRAPPED_SIZE
                   ? (tw_step){.kind = TW_STEP_SYMBOLIC, .is_conditional = true, x[0].level}
                   : irregular;
    case TW_OP_CAST:
    case TW_OP_BITCAST: {
        tw_step step = x[0];
        bool widens = tw_bytes(tw_result(op)->type.dtype) > tw_bytes(tw_operand(op, 0)->type.dtype);
        step.is_conditional |= widens && step.may_overflow;
        step.may_overflow &= !widens;
        return step;
    }
    default:
        return irregular;
    }
}

// For a quotient or a remainder by a power of two: whether the whole tile lies between two
// neighbouring multiples of it. Of 16 elements from 48 on, each has the same quotient by 32.
static bool stays_in_period(const analysis *a, const tw_op *op) {
    const tw_value *x = tw_operand(op, 0);
    int64_t period = 0;
    if (op->operands.count != 2 || !tw_is_integer(tw_operand(op, 1), &period) || period < 0 ||
        period > INT32_MAX) {
        return false;
    }
    period = op->opcode == TW_OP_SHR ? INT64_C(1) << tw_min(period, 62)
                                     : period + (op->opcode == TW_OP_AND);
    int64_t span = 0;
    for (int axis = 0; axis < x->type.rank; axis++) {
        tw_step step = tw_step_along(&a->indices, x, axis);
        if (!tw_is_certain(step) || step.amount < 0 || step.amount > INT32_MAX ||
            x->type.is_tensor) {
            return false;
        }
        span += step.amount * (x->type.shape[axis] - 1);
    }
    int zeros =
        (int)tw_min(tw_facts_of(&a->indices, x)->first_zeros, tw_trailing_zeros((uint64_t)period));
    return period > 0 && (period & (period - 1)) == 0 && span >> zeros == 0 &&
           span >> (8 * tw_bytes(x->type.dtype) - 1) == 0;
}

static void follow_elementwise(analysis *a, const tw_op *op, tw_step *steps, bool may_overflow) {
    const tw_value *result = tw_result(op);
    tw_opcode opcode = op->opcode;
    bool is_integer = tw_dtype_in(result->type.dtype, TW_INTEGERS) && tw_is_elementwise(opcode) &&
                      tw_dtype_in(tw_last_operand(op)->type.dtype, TW_INTEGERS);
    bool is_quotient = opcode == TW_OP_SHR || opcode == TW_OP_FLOORDIV;
    bool is_remainder = opcode == TW_OP_AND || opcode == TW_OP_MOD;
    bool is_in_period = is_integer && (is_quotient || is_remainder) && stays_in_period(a, op);
    for (int i = 0; i < a->loop_count + rank_of(result); i++) {
        tw_step x[3] = {0};
        bool stays = true;
        for (int k = 0; k < op->operands.count; k++) {
            const tw_value *operand = tw_operand(op, k);
            x[k % 3] = i < a->loop_count ? step_at_level(tw_facts_of(&a->indices, operand), i + 1)
                                         : tw_step_along(&a->indices, operand, i - a->loop_count);
            stays &= tw_stays(x[k % 3]);
        }
        if (stays || (is_in_period && i >= a->loop_count)) {
            steps[i] = (tw_step){.amount = is_remainder ? x[0].amount : 0};
        } else if (is_integer) {
            steps[i] = arithmetic_step(a, op, x);
            steps[i].may_overflow |= may_overflow && opcode != TW_OP_OR && opcode != TW_OP_XOR;
        }
        if (steps[i].may_overflow) {
            tw_dtype same_size = tw_integer_dtype(TW_SIGNED, tw_bytes(result->type.dtype));
            steps[i].amount = tw_extend(same_size, tw_wrap(same_size, (uint64_t)steps[i].amount));
        }
    }
}

static tw_step in_runs(tw_step step, int64_t length) {
    bool is_known = step.kind == TW_STEP_KNOWN;
    step.kind = TW_STEP_IRREGULAR;
    step.run = (int)length;
    return is_known ? step : irregular;
}

// The step along an axis of a reshaped tile, which has one if it is a part of an axis of the
// operand, and runs if it joins several. `stride` counts the elements after it.
static tw_step reshaped_step(const analysis *a, const tw_op *op, int64_t stride, int64_t extent) {
    const tw_value *x = tw_operand(op, 0);
    bool keeps_axes = tw_same_layout(&x->type, &tw_result(op)->type);
    tw_step joined = irregular;
    int64_t source_stride = 1;
    for (int axis = x->type.rank - 1; axis >= 0; source_stride *= x->type.shape[axis--]) {
        if (stride % source_stride == 0 &&
            source_stride * x->type.shape[axis] % (stride * extent) == 0) {
            tw_step step = tw_step_along(&a->indices, x, axis);
            step.amount = (int64_t)((uint64_t)step.amount * (uint64_t)(stride / source_stride));
            return keeps_axes || tw_is_certain(step) ? step : in_runs(step, extent);
        }
        if (stride == source_stride && x->type.shape[axis] > 1 &&
            extent % x->type.shape[axis] == 0) {
            joined = in_runs(tw_step_along(&a->indices, x, axis), x->type.shape[axis]);
        }
    }
    return tw_is_uniform(&a->indices, x) ? (tw_step){0} : joined;
}

static void follow_rearrangement(analysis *a, const tw_op *op, tw_step *steps) {
    const tw_value *x = tw_operand(op, 0);
    const tw_type *type = &tw_result(op)->type;
    for (int i = 0; i < a->loop_count; i++) {
        steps[i] = step_at_level(tw_facts_of(&a->indices, x), i + 1);
    }
    int64_t stride = 1;
    for (int axis = type->rank - 1; axis >= 0; stride *= type->shape[axis--]) {
        int source =
            op->opcode == TW_OP_PERMUTE ? tw_order_axis(op->attrs[TW_ATTR_ORDER], axis) : axis;
        if (type->shape[axis] > 1) {
            steps[a->loop_count + axis] = op->opcode == TW_OP_RESHAPE
                                              ? reshaped_step(a, op, stride, type->shape[axis])
                                              : tw_step_along(&a->indices, x, source);
        }
    }
}

// The value is made of elements of the others.
static void join_ranges(analysis *a, const tw_value *value, tw_values sources) {
    tw_index_facts *facts = &a->indices.values[value->id];
    for (int i = 0; i < sources.count; i++) {
        const tw_index_facts *source = tw_facts_of(&a->indices, sources.items[i]);
        facts->low = i == 0 ? source->low : tw_min(facts->low, source->low);
        facts->high = i == 0 ? source->high : tw_max(facts->high, source->high);
    }
}

static void follow_pure(analysis *a, const tw_op *op) {
    const tw_value *result = tw_result(op);
    tw_step *steps = begin_facts(a, result);
    tw_opcode opcode = op->opcode;
    bool is_integer = !result->type.is_array && tw_dtype_in(result->type.dtype, TW_LOGICAL);
    bool rearranges = tw_has_trait(opcode, TW_REARRANGES);
    if (opcode == TW_OP_CONCAT) {
        join_ranges(a, result, op->operands);
    }
    if (tw_involves_tensors(op) || (!rearranges && !tw_is_elementwise(opcode) &&
                                    op->operands.count > 0 && !tw_operand(op, 0)->type.is_array)) {
        return;
    }
    bool may_overflow =
        is_integer && tw_find_range(&a->indices, op, &a->indices.values[result->id]);
    if (rearranges) {
        follow_rearrangement(a, op, steps);
        return;
    }
    follow_elementwise(a, op, steps, may_overflow);
    if (opcode == TW_OP_IOTA && result->type.shape[0] > 1) {
        steps[a->loop_count] = (tw_step){.amount = 1, .may_overflow = may_overflow};
    }
}

static void begin_index(analysis *a, const tw_op *loop, const tw_value *index) {
    bool is_followed = a->loop_count < MAX_LOOPS;
    a->loop_count += is_followed;
    tw_step *steps = begin_facts(a, index);
    for (int i = 0; is_followed && i < a->loop_count; i++) {
        steps[i] = (tw_step){.amount = i == a->loop_count - 1};
    }
    tw_index_facts *facts = &a->indices.values[index->id];
    bool is_for = loop->opcode == TW_OP_FOR;
    const tw_index_facts *end =
        tw_facts_of(&a->indices, tw_operand(loop, is_for ? TW_FOR_END : index->index));
    const tw_index_facts *start =
        is_for ? tw_facts_of(&a->indices, tw_operand(loop, TW_FOR_START)) : &(tw_index_facts){0};
    if (index->type.dtype != TW_U64 || (start->low >= 0 && end->low >= 0)) {
        facts->low = start->low;
        facts->high = end->high > start->low ? end->high - 1 : start->low;
    }
    int64_t step = 0;
    if (is_for && facts->low == start->high &&
        tw_is_integer(tw_operand(loop, TW_FOR_STEP), &step) && step > 0) {
        facts->high -= (int64_t)(((uint64_t)facts->high - (uint64_t)facts->low) % (uint64_t)step);
    }
}

static void follow_block(analysis *a, const tw_block *block) {
    const tw_op *owner = block->owner;
    int outer_count = a->loop_count;
    for (int i = 0; i < block->arguments.count; i++) {
        if (owner && tw_is_loop(owner) && i < block->arguments.count - owner->results.count) {
            begin_index(a, owner, block->arguments.items[i]);
        } else {
            begin_facts(a, block->arguments.items[i]);
        }
    }
    TW_FOR_EACH_OP (op, block) {
        for (int i = 0; i < op->region_count; i++) {
            follow_block(a, op->regions[i]);
        }
        if (tw_is_pure(op->opcode) && op->region_count == 0 && op->results.count == 1) {
            follow_pure(a, op);
            continue;
        }
        for (int i = 0; i < op->results.count; i++) {
            begin_facts(a, op->results.items[i]);
            if (op->opcode == TW_OP_IF) {
                join_ranges(a, op->results.items[i],
                            TW_VALUES(tw_yielded(op, 0, i), tw_yielded(op, 1, i)));
            }
        }
    }
    a->loop_count = outer_count;
}

tw_indices tw_analyze_aligned_indices(const tw_function *function, const tw_alignment *alignments) {
    analysis a = {function->context,
                  {TW_NEW(function->context, tw_index_facts, function->value_count)}};
    tw_find_zeros(function, alignments, &a.indices);
    follow_block(&a, function->body);
    return a.indices;
}

tw_indices tw_analyze_indices(const tw_function *function) {
    return tw_analyze_aligned_indices(function, NULL);
}
