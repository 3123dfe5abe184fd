#include "analysis/zeros.h"

#include "analysis/range.h"

enum { ALL_ZEROS = 64 };

typedef struct {
    tw_context *context;
    tw_index_facts *values;
    bool *is_reached; // by id, for what control flow defines
} analysis;

static int least(int a, int b) {
    return a < b ? a : b;
}

static tw_index_facts *facts_of(const analysis *a, const tw_value *value) {
    tw_index_facts *facts = &a->values[value->id];
    if (value->type.is_array && !facts->axes) {
        facts->axes = TW_NEW(a->context, tw_axis_facts, value->type.rank);
    }
    return facts;
}

static int operand_zeros(const analysis *a, const tw_op *op, int index) {
    return facts_of(a, tw_operand(op, index))->zeros;
}

static int bytes_zeros(const tw_value *array) {
    return tw_trailing_zeros((uint64_t)tw_bytes(array->type.dtype));
}

static void seed(const analysis *a, const tw_value *parameter, int unit_axis, tw_alignment given) {
    tw_index_facts *facts = facts_of(a, parameter);
    facts->zeros = facts->first_zeros = given.zeros;
    for (int axis = 0; axis < parameter->type.rank; axis++) {
        facts->axes[axis] = axis == unit_axis ? (tw_axis_facts){given.unit_extent_zeros,
                                                                bytes_zeros(parameter), true}
                                              : (tw_axis_facts){.stride_zeros = given.zeros};
    }
}

static void follow_view(const analysis *a, const tw_op *op, tw_index_facts *facts) {
    const tw_type *type = &tw_result(op)->type;
    facts->zeros = least(operand_zeros(a, op, 0), operand_zeros(a, op, 1));
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t stride = 0;
        bool is_known = tw_is_integer(tw_operand(op, 2 + type->rank + axis), &stride);
        facts->axes[axis] = (tw_axis_facts){operand_zeros(a, op, 2 + axis),
                                            operand_zeros(a, op, 2 + type->rank + axis),
                                            is_known && stride == tw_bytes(type->dtype)};
    }
}

static void follow_alloc(const analysis *a, const tw_op *op, tw_index_facts *facts) {
    const tw_type *type = &tw_result(op)->type;
    tw_axis_facts next = {.stride_zeros = bytes_zeros(tw_result(op)), .is_unit = true};
    facts->zeros = ALL_ZEROS;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        next.extent_zeros = op->operands.count > 0 ? operand_zeros(a, op, axis)
                                                   : tw_trailing_zeros((uint64_t)type->shape[axis]);
        facts->axes[axis] = next;
        next.stride_zeros = least(next.stride_zeros + next.extent_zeros, ALL_ZEROS);
        next.is_unit &= type->shape[axis] == 1;
    }
}

// `x` and `y` are the zeros of the last two operands.
static int combined(const tw_op *op, int x, int y) {
    int64_t count = 0;
    switch (op->opcode) {
    case TW_OP_MUL:
        return least(x + y, ALL_ZEROS);
    case TW_OP_SHL:
        return tw_is_integer(tw_operand(op, 1), &count) && count > 0
                   ? least(x + (int)tw_min(count, ALL_ZEROS), ALL_ZEROS)
                   : x;
    case TW_OP_AND:
        return (int)tw_max(x, y);
    case TW_OP_ADD:
    case TW_OP_SUB:
    case TW_OP_NEG:
    case TW_OP_OR:
    case TW_OP_XOR:
    case TW_OP_MIN:
    case TW_OP_MAX:
    case TW_OP_SELECT:
    case TW_OP_CAST:
    case TW_OP_BITCAST:
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
    case TW_OP_PERMUTE:
        return least(x, y);
    default:
        return 0;
    }
}

static void follow_integer(const analysis *a, const tw_op *op, tw_index_facts *facts) {
    if (op->operands.count == 0) {
        facts->first_zeros = tw_trailing_zeros((uint64_t)op->attrs[TW_ATTR_VALUE]);
        facts->zeros = op->opcode == TW_OP_CONST ? facts->first_zeros : 0;
        return;
    }
    const tw_index_facts *x = facts_of(a, tw_operand(op, (int)tw_max(op->operands.count - 2, 0)));
    const tw_index_facts *y = facts_of(a, tw_last_operand(op));
    if (y->axes && (op->opcode == TW_OP_DIM || op->opcode == TW_OP_STRIDE)) {
        const tw_axis_facts *axis = &y->axes[op->attrs[TW_ATTR_AXIS]];
        facts->zeros = op->opcode == TW_OP_DIM ? axis->extent_zeros : axis->stride_zeros;
        facts->first_zeros = facts->zeros;
    } else if (tw_dtype_in(tw_last_operand(op)->type.dtype, TW_INTEGERS)) {
        facts->zeros = combined(op, x->zeros, y->zeros);
        facts->first_zeros = combined(op, x->first_zeros, y->first_zeros);
    }
}

static bool lower(int *zeros, int other, bool is_first) {
    bool changes = is_first || other < *zeros;
    *zeros = changes ? other : *zeros;
    return changes;
}

// Keeps of a value's facts what also holds of `source`. Gives whether they changed.
static bool meet(const analysis *a, const tw_value *value, const tw_value *source) {
    tw_index_facts *facts = facts_of(a, value);
    const tw_index_facts *other = facts_of(a, source);
    bool is_first = !a->is_reached[value->id];
    a->is_reached[value->id] = true;
    bool changed = lower(&facts->zeros, other->zeros, is_first);
    changed |= lower(&facts->first_zeros, other->first_zeros, is_first);
    for (int i = 0; value->type.is_array && i < value->type.rank; i++) {
        tw_axis_facts *axis = &facts->axes[i];
        changed |= lower(&axis->extent_zeros, other->axes[i].extent_zeros, is_first);
        changed |= lower(&axis->stride_zeros, other->axes[i].stride_zeros, is_first);
        changed |= axis->is_unit && !other->axes[i].is_unit;
        axis->is_unit = (is_first || axis->is_unit) && other->axes[i].is_unit;
    }
    return changed;
}

static void follow_block(const analysis *a, const tw_block *block);

// Facts only fall, and are kept from one visit to the next, so a nest costs one visit for each
// change and not a power of its depth.
static void follow_loop(const analysis *a, const tw_op *loop) {
    if (loop->opcode == TW_OP_FOR) {
        meet(a, tw_loop_index(loop), tw_operand(loop, TW_FOR_START));
        meet(a, tw_loop_index(loop), tw_operand(loop, TW_FOR_STEP));
    }
    for (int i = 0; i < loop->results.count; i++) {
        meet(a, tw_carried(loop, i), tw_initial(loop, i));
    }
    for (bool changed = true; changed;) {
        follow_block(a, loop->regions[0]);
        changed = false;
        for (int i = 0; i < loop->results.count; i++) {
            changed |= meet(a, tw_carried(loop, i), tw_yielded(loop, 0, i));
        }
    }
    for (int i = 0; i < loop->results.count; i++) {
        meet(a, loop->results.items[i], tw_carried(loop, i));
    }
}

static void follow_block(const analysis *a, const tw_block *block) {
    TW_FOR_EACH_OP (op, block) {
        if (tw_is_loop(op)) {
            follow_loop(a, op);
        } else if (op->region_count > 0) {
            for (int region = 0; region < op->region_count; region++) {
                follow_block(a, op->regions[region]);
                for (int i = 0; op->opcode == TW_OP_IF && i < op->results.count; i++) {
                    meet(a, op->results.items[i], tw_yielded(op, region, i));
                }
            }
        } else if (op->results.count == 1) {
            const tw_type *type = &tw_result(op)->type;
            tw_index_facts *facts = facts_of(a, tw_result(op));
            if (op->opcode == TW_OP_VIEW) {
                follow_view(a, op, facts);
            } else if (op->opcode == TW_OP_ALLOC) {
                follow_alloc(a, op, facts);
            } else if (!type->is_array && tw_dtype_in(type->dtype, TW_INTEGERS)) {
                follow_integer(a, op, facts);
            }
        }
    }
}

void tw_find_zeros(const tw_function *function, const tw_alignment *alignments,
                   tw_indices *indices) {
    analysis a = {function->context, indices->values,
                  TW_NEW(function->context, bool, function->value_count)};
    for (int i = 0; i < function->parameters.count; i++) {
        seed(&a, function->body->arguments.items[i], function->parameters.items[i].unit_axis,
             alignments ? alignments[i] : (tw_alignment){0});
    }
    follow_block(&a, function->body);
}
