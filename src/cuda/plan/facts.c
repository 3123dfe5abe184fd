#include "cuda/plan/facts.h"

#include <string.h>

#include "analysis/alias.h"
#include "cuda/passes/passes.h"
#include "passes/build.h"

// What holds on every path. Zeros are trailing zero bits, counted up to TW_VECTOR_ZEROS.
typedef struct {
    int zeros; // of an integer, or of an array's address
    int dim_zeros[TW_MAX_RANK], stride_zeros[TW_MAX_RANK];
    int unit_axes; // a bit each
} promise;

typedef struct {
    bool is_reached;
    promise promise;
    // What setting each bit of an element's index adds to an integer, unless that wraps.
    uint32_t known_steps;
    uint64_t steps[TW_MAX_ELEMENT_BITS];
} knowledge;

typedef struct {
    knowledge *values; // by id
    tw_access_facts *facts;
    bool has_changed;
} analysis;

static int least(int a, int b) {
    return a < b ? a : b;
}

static promise *promise_of(const analysis *a, const tw_value *value) {
    return &a->values[value->id].promise;
}

static int operand_zeros(const analysis *a, const tw_op *op, int index) {
    return promise_of(a, tw_operand(op, index))->zeros;
}

static void weaken(analysis *a, const tw_value *value, promise other) {
    knowledge *known = &a->values[value->id];
    const promise *before = known->is_reached ? &known->promise : &other;
    other.zeros = least(least(other.zeros, before->zeros), TW_VECTOR_ZEROS);
    other.unit_axes &= before->unit_axes;
    for (int axis = 0; axis < TW_MAX_RANK; axis++) {
        other.dim_zeros[axis] = least(other.dim_zeros[axis], before->dim_zeros[axis]);
        other.stride_zeros[axis] = least(other.stride_zeros[axis], before->stride_zeros[axis]);
    }
    a->has_changed |= !known->is_reached || memcmp(&other, &known->promise, sizeof other) != 0;
    known->is_reached = true;
    known->promise = other;
}

static promise parameter_promise(const tw_type *type, int unit_axis, int alignment) {
    promise p = {alignment % TW_WHOLE_VECTORS, .unit_axes = unit_axis < 0 ? 0 : 1 << unit_axis};
    int element_zeros = tw_log2(tw_bytes(type->dtype));
    for (int axis = 0; axis < type->rank; axis++) {
        bool is_whole = axis == unit_axis && alignment & TW_WHOLE_VECTORS;
        p.stride_zeros[axis] = axis == unit_axis ? element_zeros : p.zeros;
        p.dim_zeros[axis] = is_whole ? TW_VECTOR_ZEROS - element_zeros : 0;
    }
    return p;
}

static promise array_promise(const analysis *a, const tw_op *op) {
    const tw_type *type = &tw_result(op)->type;
    promise p = {TW_VECTOR_ZEROS};
    int dense_zeros = tw_log2(tw_bytes(type->dtype));
    int64_t stride = tw_bytes(type->dtype);
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (op->opcode == TW_OP_VIEW) {
            p.dim_zeros[axis] = operand_zeros(a, op, 2 + axis);
            p.stride_zeros[axis] = operand_zeros(a, op, 2 + type->rank + axis);
            stride = tw_is_integer(tw_operand(op, 2 + type->rank + axis), &stride) ? stride : 0;
        } else {
            p.dim_zeros[axis] = op->operands.count > 0
                                    ? operand_zeros(a, op, axis)
                                    : tw_trailing_zeros((uint64_t)type->shape[axis]);
            p.stride_zeros[axis] = least(dense_zeros, TW_VECTOR_ZEROS);
            dense_zeros += p.dim_zeros[axis];
        }
        p.unit_axes |= stride == tw_bytes(type->dtype) ? 1 << axis : 0;
        stride = type->shape[axis] == 1 ? stride : 0;
    }
    if (op->opcode == TW_OP_VIEW) {
        p.zeros = least(operand_zeros(a, op, 0), operand_zeros(a, op, 1));
    }
    return p;
}

static int integer_zeros(const analysis *a, const tw_op *op) {
    int last = op->operands.count - 1;
    switch (op->opcode) {
    case TW_OP_CONST:
        return tw_trailing_zeros((uint64_t)op->attrs[TW_ATTR_VALUE]);
    case TW_OP_DIM:
        return promise_of(a, tw_operand(op, 0))->dim_zeros[op->attrs[TW_ATTR_AXIS]];
    case TW_OP_STRIDE:
        return promise_of(a, tw_operand(op, 0))->stride_zeros[op->attrs[TW_ATTR_AXIS]];
    case TW_OP_MUL:
        return operand_zeros(a, op, 0) + operand_zeros(a, op, 1);
    case TW_OP_ADD:
    case TW_OP_SUB:
    case TW_OP_MIN:
    case TW_OP_MAX:
    case TW_OP_SELECT:
        return least(operand_zeros(a, op, last - 1), operand_zeros(a, op, last));
    case TW_OP_CAST:
    case TW_OP_NEG:
    case TW_OP_SHL:
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
    case TW_OP_PERMUTE:
        return operand_zeros(a, op, 0);
    default:
        return 0;
    }
}

// Whether the step is known, given that those of the operands are.
static bool combine_steps(const tw_op *op, const uint64_t *steps, uint64_t *step) {
    uint64_t factor = 0;
    switch (op->opcode) {
    case TW_OP_ADD:
    case TW_OP_CAST:
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
    case TW_OP_PERMUTE:
        *step = steps[0] + steps[1];
        return true;
    case TW_OP_SUB:
        *step = steps[0] - steps[1];
        return true;
    case TW_OP_MUL:
        if (tw_is_const(tw_operand(op, 0), &factor) || tw_is_const(tw_operand(op, 1), &factor)) {
            *step = (steps[0] + steps[1]) * factor;
            return true;
        }
        break;
    default:
        break;
    }
    *step = 0;
    return (steps[0] | steps[1] | steps[2]) == 0;
}

static void find_steps(analysis *a, const tw_op *op) {
    knowledge *result = &a->values[tw_result(op)->id];
    for (int bit = 0; bit < tw_element_bits(&tw_result(op)->type); bit++) {
        uint64_t steps[3] = {0};
        bool is_known = true;
        for (int i = 0; i < op->operands.count; i++) {
            const knowledge *x = &a->values[tw_operand(op, i)->id];
            uint32_t source = tw_source_map(op, i).columns[bit];
            is_known &= (source & ~x->known_steps) == 0;
            steps[i] = source ? x->steps[tw_log2(source)] : 0;
        }
        is_known &= combine_steps(op, steps, &result->steps[bit]);
        result->steps[bit] = op->opcode == TW_OP_IOTA ? tw_bit(bit) : result->steps[bit];
        result->known_steps |= is_known ? tw_bit(bit) : 0;
    }
}

static void flow_into(analysis *a, const tw_op *control, int index, const tw_value *source) {
    weaken(a, control->results.items[index], *promise_of(a, source));
    if (tw_is_loop(control)) {
        weaken(a, tw_carried(control, index), *promise_of(a, source));
    }
}

static void follow_control(analysis *a, const tw_op *op) {
    const tw_op *control = op->opcode == TW_OP_YIELD ? op->block->owner : op;
    for (int i = 0; i < op->operands.count; i++) {
        if (tw_result_fed_by(op, i) >= 0) {
            flow_into(a, control, tw_result_fed_by(op, i), tw_operand(op, i));
        }
    }
    if (op->opcode == TW_OP_FOR) {
        int zeros = least(operand_zeros(a, op, TW_FOR_START), operand_zeros(a, op, TW_FOR_STEP));
        weaken(a, op->regions[0]->arguments.items[0], (promise){zeros});
    }
}

static void follow(tw_op *op, void *state) {
    analysis *a = state;
    if (tw_ops[op->opcode].op_class == TW_CONTROL) {
        follow_control(a, op);
    } else if (op->results.count > 0 && tw_result(op)->type.is_array) {
        weaken(a, tw_result(op), array_promise(a, op));
    } else if (op->results.count > 0 && tw_dtype_in(tw_result(op)->type.dtype, TW_INTEGERS)) {
        weaken(a, tw_result(op), (promise){integer_zeros(a, op)});
    }
}

static void describe_window(const analysis *a, const tw_op *op, tw_access_facts *facts) {
    const promise *array = promise_of(a, tw_operand(op, 0));
    const tw_type *tile = &tw_moved_value(op)->type;
    int element_zeros = tw_log2(tw_bytes(tile->dtype));
    int unit = tile->rank - 1;
    while (unit >= 0 && (tile->shape[unit] == 1 || !(array->unit_axes >> unit & 1))) {
        unit--;
    }
    int zeros = array->zeros;
    for (int axis = 0; axis < tile->rank; axis++) {
        bool starts_vector = axis == unit || tile->shape[axis] == 1;
        zeros = least(zeros, array->stride_zeros[axis] +
                                 (starts_vector ? operand_zeros(a, op, 1 + axis) : 0));
    }
    facts->is_misaligned = zeros < element_zeros;
    if (unit >= 0) {
        facts->run = tw_spread(tw_axis_bits(tile, unit));
        facts->vector_bits = least((int)tw_max(zeros - element_zeros, 0), facts->run.count);
        facts->extent_zeros = array->dim_zeros[unit];
    }
}

// Here the run is a guess, which the generated code tests before it moves a vector.
static void describe_offsets(const analysis *a, const tw_op *op, tw_access_facts *facts) {
    const knowledge *offsets = &a->values[tw_operand(op, 1)->id];
    const tw_type *tile = &tw_moved_value(op)->type;
    int element_zeros = tw_log2(tw_bytes(tile->dtype));
    int zeros = operand_zeros(a, op, 0);
    for (int bit = 0; bit < tw_element_bits(tile); bit++) {
        if (offsets->known_steps >> bit & 1 &&
            offsets->steps[bit] == UINT64_C(1) << (element_zeros + facts->run.count)) {
            tw_add_column(&facts->run, tw_bit(bit));
        }
    }
    if (op->opcode == TW_OP_ATOMIC) {
        facts->is_misaligned = zeros < element_zeros;
    } else if (least(zeros, offsets->promise.zeros) < element_zeros) {
        facts->is_misaligned = true;
    } else {
        facts->vector_bits = least(zeros - element_zeros, facts->run.count);
    }
}

static void describe(tw_op *op, void *state) {
    analysis *a = state;
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    if (tw_is_pure(op->opcode) && tw_is_tile(&tw_result(op)->type) && op->opcode != TW_OP_REDUCE &&
        op->opcode != TW_OP_MMA) {
        find_steps(a, op);
    } else if (op_class == TW_READS || op_class == TW_WRITES) {
        tw_access_facts *facts = &a->facts[op->id];
        bool is_window = op->opcode == TW_OP_LOAD || op->opcode == TW_OP_STORE;
        (is_window ? describe_window : describe_offsets)(a, op, facts);
        const tw_op *alloc = tw_defined_by(tw_root_array(tw_operand(op, 0)), TW_OP_ALLOC);
        facts->is_on_chip = alloc && alloc->operands.count == 0;
    }
}

tw_access_facts *tw_find_access_facts(const tw_function *function, const tw_gpu_target *target) {
    analysis a = {TW_NEW(function->context, knowledge, function->value_count),
                  TW_NEW(function->context, tw_access_facts, function->op_count)};
    for (int i = 0; i < function->parameters.count; i++) {
        const tw_value *parameter = function->body->arguments.items[i];
        weaken(&a, parameter,
               parameter_promise(&parameter->type, function->parameters.items[i].unit_axis,
                                 target->alignments[i]));
    }
    do {
        a.has_changed = false;
        tw_walk(function->body, follow, &a);
    } while (a.has_changed);
    tw_walk(function->body, describe, &a);
    return a.facts;
}
