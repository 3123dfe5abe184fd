#include "analysis/alias.h"

const tw_value *tw_root_array(const tw_value *array) {
    while (tw_defined_by(array, TW_OP_VIEW) || tw_defined_by(array, TW_OP_ITEM)) {
        array = tw_operand(array->op, 0);
    }
    return array;
}

static bool is_parameter(const tw_function *function, const tw_value *value) {
    return !value->op && value->block == function->body;
}

static int alias_class(const tw_function *function, const tw_value *parameter) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an array always has a root
    return function->parameters.items[parameter->index].alias_class;
}

// An array chosen by more ifs than this may be any.
enum { MAX_CHOICES = 4 };

static bool may_alias(const tw_function *function, const tw_value *a, const tw_value *b,
                      int choices) {
    a = tw_root_array(a);
    b = tw_root_array(b);
    const tw_value *chosen = tw_defined_by(a, TW_OP_IF) ? a : tw_defined_by(b, TW_OP_IF) ? b : NULL;
    if (chosen && choices < MAX_CHOICES) {
        const tw_value *other = chosen == a ? b : a;
        return may_alias(function, tw_yielded(chosen->op, 0, chosen->index), other, choices + 1) ||
               may_alias(function, tw_yielded(chosen->op, 1, chosen->index), other, choices + 1);
    }
    if (is_parameter(function, a) && is_parameter(function, b)) {
        return alias_class(function, a) == alias_class(function, b);
    }
    bool a_is_known = is_parameter(function, a) || tw_defined_by(a, TW_OP_ALLOC);
    bool b_is_known = is_parameter(function, b) || tw_defined_by(b, TW_OP_ALLOC);
    return a == b || !a_is_known || !b_is_known;
}

bool tw_may_alias(const tw_function *function, const tw_value *a, const tw_value *b) {
    return may_alias(function, a, b, 0);
}

// Whether the view has the same elements at the same indices as the array, as far as it reaches.
static bool only_crops(const tw_value *view, const tw_value *array) {
    const tw_op *op = tw_defined_by(view, TW_OP_VIEW);
    const tw_type *type = &array->type;
    bool is_same = op && tw_operand(op, 0) == array && tw_defined_by(array, TW_OP_ALLOC) &&
                   array->op->operands.count == 0 && tw_is_zero(tw_operand(op, 1)) &&
                   view->type.rank == type->rank && view->type.dtype == type->dtype;
    int64_t dense = tw_bytes(type->dtype);
    for (int axis = type->rank - 1; is_same && axis >= 0; dense *= type->shape[axis--]) {
        int64_t stride = 0;
        is_same = tw_is_integer(tw_operand(op, 2 + type->rank + axis), &stride) && stride == dense;
    }
    return is_same;
}

bool tw_same_place(const tw_op *load, const tw_op *store) {
    if (load->opcode != TW_OP_LOAD || store->opcode != TW_OP_STORE ||
        !tw_same_shape(&tw_result(load)->type, &tw_last_operand(store)->type)) {
        return false;
    }
    for (int i = 0; i < load->operands.count - 1; i++) {
        if (tw_operand(load, i) != tw_operand(store, i) &&
            !(i == 0 && only_crops(tw_operand(store, 0), tw_operand(load, 0)))) {
            return false;
        }
    }
    return true;
}

const tw_type *tw_accessed_tile(const tw_op *access) {
    return &(access->results.count ? tw_result(access) : tw_last_operand(access))->type;
}

bool tw_is_whole_alloc(const tw_op *access) {
    const tw_value *array = tw_operand(access, 0);
    bool is_whole = tw_defined_by(array, TW_OP_ALLOC);
    for (int axis = 0; is_whole && axis < array->type.rank; axis++) {
        is_whole = array->type.shape[axis] == tw_accessed_tile(access)->shape[axis] &&
                   tw_is_zero(tw_operand(access, 1 + axis));
    }
    return is_whole;
}

typedef struct {
    tw_context *context;
    tw_values pending;
} write_search;

static void note_write(tw_op *op, void *state) {
    write_search *search = state;
    if (tw_ops[op->opcode].op_class == TW_WRITES) {
        TW_PUSH(search->context, &search->pending, tw_operand(op, 0));
    }
}

bool *tw_written_parameters(const tw_function *function) {
    tw_context *context = function->context;
    bool *written = TW_NEW(context, bool, function->parameters.count);
    bool *seen = TW_NEW(context, bool, function->value_count);
    write_search search = {.context = context};
    tw_walk(function->body, note_write, &search);
    while (search.pending.count > 0) {
        const tw_value *root = tw_root_array(search.pending.items[--search.pending.count]);
        if (is_parameter(function, root)) {
            written[root->index] = true;
        } else if (!seen[root->id]) {
            seen[root->id] = true;
            const tw_op *op = root->op ? root->op : root->block->owner;
            int index = root->index - (!root->op && op->opcode == TW_OP_FOR);
            for (int i = 0; i < op->region_count; i++) {
                TW_PUSH(context, &search.pending, tw_yielded(op, i, index));
            }
            if (tw_is_loop(op)) {
                TW_PUSH(context, &search.pending, tw_initial(op, index));
            }
        }
    }
    return written;
}

bool tw_is_constant_array(const tw_function *function, const bool *written, const tw_value *array) {
    if (!is_parameter(function, tw_root_array(array))) {
        return false;
    }
    for (int i = 0; i < function->parameters.count; i++) {
        if (written[i] && tw_may_alias(function, array, function->body->arguments.items[i])) {
            return false;
        }
    }
    return true;
}
