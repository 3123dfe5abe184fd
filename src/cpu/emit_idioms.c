#include "cpu/emit_idioms.h"

typedef struct {
    tw_idiom *idioms;
    bool is_outlined;
} finder;

static bool divides_by_positive(const tw_op *op) {
    int64_t divisor = 0;
    return tw_is_integer(tw_operand(op, 1), &divisor) && divisor > 0;
}

static bool undoes_narrowing(const tw_op *cast) {
    const tw_value *x = tw_operand(cast, 0);
    return x->type.dtype == TW_BF16 && tw_defined_by(x, TW_OP_CAST) && x->op->block == cast->block;
}

static bool cannot_wrap(const tw_op *loop) {
    int64_t step = 0;
    int64_t end = TW_MAX_TILE_ELEMENTS;
    bool is_bounded =
        loop->attrs[TW_ATTR_NEST] || tw_is_integer(tw_operand(loop, TW_FOR_END), &end);
    bool is_long = tw_operand(loop, TW_FOR_START)->type.dtype == TW_I64;
    return tw_is_integer(tw_operand(loop, TW_FOR_STEP), &step) && step > 0 &&
           (step == 1 || (is_long && is_bounded && end <= INT64_MAX - step));
}

static void find_idiom(tw_op *op, void *state) {
    const finder *f = state;
    if (op->opcode == TW_OP_DIV && divides_by_positive(op)) {
        f->idioms[op->id] = TW_DIVIDES_BY_POSITIVE;
    } else if (op->opcode == TW_OP_CAST && !f->is_outlined && undoes_narrowing(op)) {
        f->idioms[op->id] = TW_ROUNDS_TO_BF16;
    } else if (op->opcode == TW_OP_FOR && cannot_wrap(op)) {
        f->idioms[op->id] = TW_INDEX_CANNOT_WRAP;
    } else if (op->attrs[TW_ATTR_STREAM] && f->is_outlined) {
        f->idioms[op->id] = TW_NEVER_STREAMS;
    }
}

const tw_idiom *tw_find_idioms(const tw_function *function, bool is_outlined) {
    finder f = {TW_NEW(function->context, tw_idiom, function->op_count), is_outlined};
    tw_walk(function->body, find_idiom, &f);
    return f.idioms;
}
