#include "ir/ir.h"

#include <stdlib.h>
#include <string.h>

#include "ir/verify.h"

tw_function *tw_new_function(tw_context *context, const char *name) {
    tw_function *function = TW_NEW(context, tw_function, 1);
    function->context = context;
    function->name = tw_copy_string(context, name, strlen(name));
    function->body = tw_new_block(function);
    return function;
}

tw_function *tw_borrow(tw_context *context, const tw_function *function) {
    tw_function *borrowed = TW_NEW(context, tw_function, 1);
    *borrowed = *function;
    borrowed->context = context;
    return borrowed;
}

tw_value *tw_add_parameter(tw_function *function, tw_type type, tw_parameter parameter) {
    tw_context *context = function->context;
    if (parameter.unit_axis < -1 || parameter.unit_axis >= type.rank || parameter.alias_class < 0 ||
        parameter.alias_class > function->parameters.count ||
        (!type.is_array && !tw_is_scalar(&type))) {
        tw_fail(context, TW_ERROR_PROGRAM, TW_NOWHERE,
                "parameter %s must be a scalar, an array or a list, with a unit axis below its "
                "rank and an "
                "alias class no higher than its position",
                parameter.name);
    }
    tw_type dynamic = tw_array_type(type.dtype, (int)tw_min(type.rank, TW_MAX_RANK));
    dynamic.is_list = true;
    if (type.is_list && !tw_same_type(&type, &dynamic)) {
        tw_fail(context, TW_ERROR_PROGRAM, TW_NOWHERE, "the extents of the list %s must be dynamic",
                parameter.name);
    }
    parameter.name = tw_copy_string(context, parameter.name, strlen(parameter.name));
    tw_value *value = tw_add_argument(function, function->body, type);
    TW_PUSH(context, &function->parameters, parameter);
    return value;
}

tw_block *tw_new_block(tw_function *function) {
    return TW_NEW(function->context, tw_block, 1);
}

static tw_value *add_value(tw_function *function, tw_values *list, tw_type type) {
    tw_value *value = TW_NEW(function->context, tw_value, 1);
    *value = (tw_value){.type = type, .id = function->value_count++, .index = list->count};
    TW_PUSH(function->context, list, value);
    return value;
}

tw_value *tw_add_argument(tw_function *function, tw_block *block, tw_type type) {
    tw_check_type(function->context, TW_NOWHERE, &type);
    tw_value *value = add_value(function, &block->arguments, type);
    value->block = block;
    return value;
}

static void add_result(tw_function *function, tw_op *op, tw_type type) {
    tw_check_type(function->context, op->location, &type);
    tw_value *value = add_value(function, &op->results, type);
    value->op = op;
    value->block = op->block;
}

static void add_results(tw_function *function, tw_op *op, tw_type type) {
    if (tw_ops[op->opcode].result_count == 1) {
        add_result(function, op, type);
    } else if (tw_has_combiner(op)) {
        uint64_t axis = (uint64_t)op->attrs[TW_ATTR_AXIS];
        for (int i = 0; i < op->operands.count; i++) {
            tw_type like = tw_operand(op, i)->type;
            bool drops_axis = op->opcode == TW_OP_REDUCE_WITH && axis < (uint64_t)like.rank;
            add_result(function, op, drops_axis ? tw_without_axis(like, (int)axis) : like);
        }
    } else if (op->region_count > 0 && op->regions[0]->last) {
        const tw_values *yielded = &op->regions[0]->last->operands;
        for (int i = op->opcode == TW_OP_WHILE; i < yielded->count; i++) {
            add_result(function, op, yielded->items[i]->type);
        }
    }
}

static void link_op(tw_op *op) {
    tw_block *block = op->block;
    for (int i = 0; i < op->region_count; i++) {
        op->regions[i]->owner = op;
        block->height = (int)tw_max(block->height, op->regions[i]->height + 1);
    }
    *(block->last ? &block->last->next : &block->first) = op;
    block->last = op;
}

tw_op *tw_append(tw_builder *builder, const tw_op_spec *spec) {
    tw_function *function = builder->function;
    if (function->op_count == TW_MAX_OPS) {
        tw_fail(function->context, TW_ERROR_LIMIT, builder->location,
                "the kernel has more than %d operations", TW_MAX_OPS);
    }
    tw_op *op = TW_NEW(function->context, tw_op, 1);
    op->opcode = spec->opcode;
    op->id = function->op_count++;
    op->location = builder->location;
    op->block = builder->block;
    memcpy(op->attrs, spec->attrs, sizeof op->attrs);
    for (int i = 0; i < spec->operands.count; i++) {
        TW_PUSH(function->context, &op->operands, spec->operands.items[i]);
    }
    for (; op->region_count < 2 && spec->regions[op->region_count]; op->region_count++) {
        op->regions[op->region_count] = spec->regions[op->region_count];
    }
    add_results(function, op, spec->type);
    tw_check_op(function->context, op);
    link_op(op);
    return op;
}

tw_op_spec tw_spec_like(const tw_op *op) {
    tw_op_spec spec = {.opcode = op->opcode};
    memcpy(spec.attrs, op->attrs, sizeof spec.attrs);
    if (op->results.count > 0) {
        spec.type = tw_result(op)->type;
    }
    return spec;
}

tw_value *tw_yielded(const tw_op *op, int region, int index) {
    return tw_operand(op->regions[region]->last, index + (op->opcode == TW_OP_WHILE));
}

tw_value *tw_initial(const tw_op *loop, int index) {
    return tw_operand(loop, index + (loop->opcode == TW_OP_FOR ? TW_FOR_INITIAL : 0));
}

tw_value *tw_carried(const tw_op *loop, int index) {
    return loop->regions[0]->arguments.items[index + (loop->opcode == TW_OP_FOR)];
}

bool tw_defined_inside(const tw_value *value, const tw_op *op) {
    for (const tw_op *owner = value->block->owner; owner; owner = owner->block->owner) {
        if (owner == op) {
            return true;
        }
    }
    return false;
}

void tw_walk(const tw_block *block, void (*visit)(tw_op *op, void *state), void *state) {
    TW_FOR_EACH_OP (op, block) {
        visit(op, state);
        for (int i = 0; i < op->region_count; i++) {
            tw_walk(op->regions[i], visit, state);
        }
    }
}

bool tw_is_const(const tw_value *value, uint64_t *bits) {
    const tw_op *op = tw_defined_by(value, TW_OP_CONST);
    if (op) {
        *bits = (uint64_t)op->attrs[TW_ATTR_VALUE];
    }
    return op != NULL;
}

bool tw_is_integer(const tw_value *value, int64_t *integer) {
    uint64_t bits = 0;
    if (!tw_is_const(value, &bits) || !tw_dtype_in(value->type.dtype, TW_LOGICAL)) {
        return false;
    }
    *integer = tw_extend(value->type.dtype, bits);
    return true;
}

bool tw_is_zero(const tw_value *value) {
    uint64_t bits = 0;
    return tw_is_const(value, &bits) && bits == 0;
}

int tw_shuffled_lanes(const tw_op *shuffle, int lanes[TW_MAX_LANES]) {
    int count = 0;
    const char *text = tw_text_of(shuffle);
    for (char *end = NULL; *text; text = end + (*end == ' ')) {
        long lane = strtol(text, &end, 10);
        if (*text < '0' || *text > '9' || count == TW_MAX_LANES || lane >= 2L * TW_MAX_LANES) {
            return 0;
        }
        lanes[count++] = (int)lane;
    }
    return count;
}

bool tw_involves_tensors(const tw_op *op) {
    for (int i = 0; i < op->operands.count + op->results.count; i++) {
        const tw_value *x =
            i < op->operands.count ? tw_operand(op, i) : op->results.items[i - op->operands.count];
        if (x->type.is_tensor) {
            return true;
        }
    }
    return false;
}

int64_t tw_alloc_bytes(const tw_op *alloc) {
    const tw_type *type = &tw_result(alloc)->type;
    return tw_elements(type) * tw_bytes(type->dtype);
}

static void extend_scratch(tw_op *op, void *state) {
    int64_t *bytes = state;
    if (op->attrs[TW_ATTR_PLACED] && op->operands.count == 0) {
        *bytes = tw_max(*bytes, op->attrs[TW_ATTR_OFFSET] + tw_alloc_bytes(op));
    }
}

int64_t tw_scratch_bytes(const tw_function *function) {
    int64_t bytes = 0;
    tw_walk(function->body, extend_scratch, &bytes);
    return bytes;
}
