#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/error.h"
#include "ir/element.h"
#include "ir/text.h"
#include "ir/verify.h"

// An op whose regions are being filled.
typedef struct {
    tw_op_spec spec;
    tw_builder outside;
} open_op;

struct tilewright_builder {
    tw_context context;
    tw_error error; // the first
    tw_builder at;
    tw_values values; // each at its number less 1
    struct {
        open_op *items;
        int count, capacity;
    } open;
};

// One call of the API, with those of its arguments that it has.
typedef struct {
    tilewright_builder *builder;
    const char *name, *text;
    int count;
    const tilewright_value *values;
    double number;
} call;

static _Noreturn void refuse(tilewright_builder *b, const char *problem) {
    tw_fail(&b->context, TW_ERROR_PROGRAM, TW_NOWHERE, "%s", problem);
}

// Gives the first value that the work made.
static tilewright_value attempt(void (*work)(void *), call *c) {
    tilewright_builder *b = c->builder;
    if (!b || b->error.status != TW_OK) {
        return 0;
    }
    int known = b->values.count;
    if (tw_try(&b->context, &b->error, work, c) == TW_OK) {
        return b->values.count > known ? known + 1 : 0;
    }
    if (!b->error.line) {
        tw_error bare = b->error;
        tw_set_error(&b->error, bare.status, b->at.location, "%s", bare.message);
    }
    return 0;
}

static const char *given(tilewright_builder *b, const char *text) {
    if (!text) {
        refuse(b, "a string is NULL");
    }
    return text;
}

static tw_values values_of(const call *c) {
    tilewright_builder *b = c->builder;
    if (c->count < 0 || (c->count > 0 && !c->values)) {
        refuse(b, "the count is negative, or the values are NULL");
    }
    tw_values values = {0};
    for (int i = 0; i < c->count; i++) {
        if (c->values[i] < 1 || c->values[i] > b->values.count) {
            tw_fail(&b->context, TW_ERROR_PROGRAM, TW_NOWHERE, "%d is not a value of this builder",
                    c->values[i]);
        }
        TW_PUSH(&b->context, &values, b->values.items[c->values[i] - 1]);
    }
    return values;
}

static void number_values(tilewright_builder *b, const tw_values *values) {
    for (int i = 0; i < values->count; i++) {
        TW_PUSH(&b->context, &b->values, values->items[i]);
    }
}

static void start(void *argument) {
    const call *c = argument;
    tw_function *function = tw_new_function(&c->builder->context, given(c->builder, c->name));
    c->builder->at = (tw_builder){function, function->body};
}

tilewright_builder *tilewright_builder_new(const char *kernel_name) {
    tilewright_builder *builder = calloc(1, sizeof *builder);
    attempt(start, &(call){builder, kernel_name});
    return builder;
}

void tilewright_builder_free(tilewright_builder *builder) {
    if (builder) {
        tw_context_release(&builder->context);
    }
    free(builder);
}

static void locate(void *argument) {
    const call *c = argument;
    tilewright_builder *b = c->builder;
    const char *file = given(b, c->name);
    if (!b->at.location.file || strcmp(b->at.location.file, file) != 0) {
        b->at.location.file = tw_copy_string(&b->context, file, strlen(file));
    }
    b->at.location.line = (int)tw_max(c->count, 0);
}

tilewright_builder *tilewright_at(tilewright_builder *builder, const char *file, int line) {
    attempt(locate, &(call){builder, file, .count = line});
    return builder;
}

static void add_parameter(void *argument) {
    const call *c = argument;
    tilewright_builder *b = c->builder;
    tw_value *value = tw_parse_parameter(b->at.function, given(b, c->name), given(b, c->text));
    number_values(b, &TW_VALUES(value));
}

tilewright_value tilewright_parameter(tilewright_builder *builder, const char *name,
                                      const char *type) {
    return attempt(add_parameter, &(call){builder, name, type});
}

static uint64_t bits_of(tilewright_builder *b, tw_dtype dtype, double number) {
    if (tw_dtype_in(dtype, TW_FLOATS)) {
        return tw_encode(dtype, number);
    }
    bool is_signed = tw_dtype_in(dtype, TW_SIGNED);
    double limit = ldexp(1, dtype == TW_I1 ? 1 : 8 * tw_bytes(dtype) - is_signed);
    if (number != floor(number) || number >= limit || number < (is_signed ? -limit : 0)) {
        tw_fail(&b->context, TW_ERROR_PROGRAM, TW_NOWHERE, "%.17g is not an %s", number,
                tw_dtypes[dtype].name);
    }
    return tw_wrap(dtype, is_signed ? (uint64_t)(int64_t)number : (uint64_t)number);
}

static void add_constant(void *argument) {
    const call *c = argument;
    tilewright_builder *b = c->builder;
    tw_op_spec spec = {TW_OP_CONST, .type = tw_parse_type(&b->context, given(b, c->text))};
    spec.attrs[TW_ATTR_VALUE] = (int64_t)bits_of(b, spec.type.dtype, c->number);
    number_values(b, &tw_append(&b->at, &spec)->results);
}

tilewright_value tilewright_constant(tilewright_builder *builder, const char *type, double number) {
    return attempt(add_constant, &(call){builder, .text = type, .number = number});
}

static tw_op_spec spec_of(const call *c, bool has_regions) {
    tw_op_spec spec = tw_parse_spec(&c->builder->context, given(c->builder, c->text));
    if (spec.opcode == TW_OP_YIELD ||
        (tw_ops[spec.opcode].result_count == TW_MANY) != has_regions) {
        refuse(c->builder, "tilewright_begin and tilewright_end are for control flow and "
                           "combiners, and tilewright_op for all else");
    }
    spec.operands = values_of(c);
    return spec;
}

static void add_op(void *argument) {
    const call *c = argument;
    tw_op_spec spec = spec_of(c, false);
    if (spec.type.dtype == TW_NO_DTYPE && spec.operands.count > 0) {
        spec.type = spec.operands.items[spec.operands.count - 1]->type;
    }
    number_values(c->builder, &tw_append(&c->builder->at, &spec)->results);
}

tilewright_value tilewright_op(tilewright_builder *builder, const char *op, int count,
                               const tilewright_value *operands) {
    return attempt(add_op, &(call){builder, NULL, op, count, operands});
}

// A loop has an argument like each operand, but for a for's start and end. A combiner has a scalar
// for each operand, twice over.
static void add_arguments(tilewright_builder *b, const tw_op_spec *spec) {
    int count = spec->operands.count;
    if (tw_ops[spec->opcode].op_class == TW_COMBINES) {
        for (int i = 0; i < 2 * count; i++) {
            tw_dtype dtype = spec->operands.items[i % count]->type.dtype;
            tw_add_argument(b->at.function, b->at.block, tw_scalar_type(dtype));
        }
    } else if (tw_has_trait(spec->opcode, TW_LOOPS)) {
        for (int i = spec->opcode == TW_OP_FOR ? TW_FOR_STEP : 0; i < count; i++) {
            tw_add_argument(b->at.function, b->at.block, spec->operands.items[i]->type);
        }
    }
}

static void begin_region(void *argument) {
    const call *c = argument;
    tilewright_builder *b = c->builder;
    open_op op = {spec_of(c, true), b->at};
    b->at.block = op.spec.regions[0] = tw_new_block(b->at.function);
    add_arguments(b, &op.spec);
    number_values(b, &b->at.block->arguments);
    TW_PUSH(&b->context, &b->open, op);
}

tilewright_value tilewright_begin(tilewright_builder *builder, const char *op, int count,
                                  const tilewright_value *operands) {
    return attempt(begin_region, &(call){builder, NULL, op, count, operands});
}

static open_op *add_yield(const call *c) {
    tilewright_builder *b = c->builder;
    if (b->open.count == 0) {
        refuse(b, "no region is open");
    }
    tw_append(&b->at, &(tw_op_spec){TW_OP_YIELD, values_of(c)});
    return &b->open.items[b->open.count - 1];
}

static bool lacks_else(const open_op *op) {
    return op->spec.opcode == TW_OP_IF && !op->spec.regions[1];
}

static void begin_else(void *argument) {
    const call *c = argument;
    open_op *op = add_yield(c);
    if (!lacks_else(op)) {
        refuse(c->builder, "the open region is not the first branch of an if");
    }
    c->builder->at.block = op->spec.regions[1] = tw_new_block(c->builder->at.function);
}

void tilewright_else(tilewright_builder *builder, int count, const tilewright_value *yielded) {
    attempt(begin_else, &(call){builder, .count = count, .values = yielded});
}

static void end_region(void *argument) {
    const call *c = argument;
    tilewright_builder *b = c->builder;
    open_op *op = add_yield(c);
    if (lacks_else(op)) {
        b->at.block = op->spec.regions[1] = tw_new_block(b->at.function);
        add_yield(&(call){b});
    }
    number_values(b, &tw_append(&op->outside, &op->spec)->results);
    b->at.block = op->outside.block;
    b->open.count--;
}

tilewright_value tilewright_end(tilewright_builder *builder, int count,
                                const tilewright_value *yielded) {
    return attempt(end_region, &(call){builder, .count = count, .values = yielded});
}

static void finish(void *argument) {
    call *c = argument;
    tilewright_builder *b = c->builder;
    if (b->open.count > 0) {
        const open_op *op = &b->open.items[b->open.count - 1];
        tw_fail(&b->context, TW_ERROR_PROGRAM, op->outside.location, "the %s has not been ended",
                tw_ops[op->spec.opcode].name);
    }
    tw_verify(b->at.function);
    c->text = tw_print(b->at.function);
}

tilewright_error *tilewright_finish(tilewright_builder *builder, const char **ir) {
    call c = {builder};
    attempt(finish, &c);
    *ir = c.text;
    return builder ? tw_public_error(builder->error.status, &builder->error)
                   : tw_public_error(TW_ERROR_MEMORY, NULL);
}
