// How doubt arises in arithmetic, and passes from operands to results. It is harmless until it is
// stored or steers something, since padded lanes compute rubbish all the time.
#include <math.h>

#include "interp/check/watch.h"

static bool is_nan(tw_dtype dtype, uint64_t bits) {
    return tw_dtype_in(dtype, TW_FLOATS) && isnan(tw_decode(dtype, bits));
}

uint64_t tw_bits_in_doubt(tw_doubt doubt, tw_dtype dtype) {
    return doubt && tw_bytes(dtype) == 8 ? UINT64_MAX : tw_wrap(dtype, doubt & UINT32_MAX);
}

tw_doubt tw_doubt_in_bits(tw_doubt doubt, uint64_t mask, tw_dtype dtype, uint64_t bits) {
    if (!doubt || !mask || (tw_cause_of(doubt) == TW_NEW_NAN && !is_nan(dtype, bits))) {
        return 0;
    }
    bool is_by_bit = tw_dtype_in(dtype, TW_INTEGERS) && tw_bytes(dtype) < 8;
    return doubt >> TW_CAUSE_SHIFT << TW_CAUSE_SHIFT | (is_by_bit ? mask & UINT32_MAX : UINT32_MAX);
}

// A NaN's doubt ends with the NaN, so any other must take precedence.
static tw_doubt graver(tw_doubt a, tw_doubt b) {
    return b && (!a || (tw_cause_of(a) == TW_NEW_NAN && tw_cause_of(b) != TW_NEW_NAN)) ? b : a;
}

// The bits of an integer result that its operands' doubtful bits can change.
static uint64_t affected_bits(const tw_element_op *op, const uint64_t x[3], const tw_doubt d[3]) {
    if (!tw_dtype_in(op->from, TW_LOGICAL) || !tw_dtype_in(op->to, TW_LOGICAL)) {
        return UINT64_MAX;
    }
    uint64_t a = tw_bits_in_doubt(d[0], op->from);
    uint64_t b = tw_bits_in_doubt(d[1], op->from);
    switch (op->opcode) {
    case TW_OP_AND:
        return (a & b) | (a & x[1]) | (b & x[0]);
    case TW_OP_OR:
        return (a & b) | (a & ~x[1]) | (b & ~x[0]);
    case TW_OP_XOR:
    case TW_OP_NOT:
    case TW_OP_BITCAST:
        return a | b;
    case TW_OP_ADD: // with no carries
        return (a | x[0]) & (b | x[1]) ? UINT64_MAX : a | b;
    case TW_OP_MUL:
        return (a | x[0]) && (b | x[1]) ? UINT64_MAX : 0;
    case TW_OP_SHL:
    case TW_OP_SHR:
    case TW_OP_CAST:
        return b ? UINT64_MAX : tw_evaluate(op, (uint64_t[3]){a, x[1]});
    default:
        return UINT64_MAX;
    }
}

static bool overflows(const tw_element_op *op, const uint64_t x[3], uint64_t result) {
    int64_t a = tw_extend(op->from, x[0]);
    int64_t b = tw_extend(op->from, x[1]);
    int64_t found = tw_extend(op->to, result);
    int64_t exact = 0;
    switch (op->opcode) {
    case TW_OP_ADD:
        return __builtin_add_overflow(a, b, &exact) || exact != found;
    case TW_OP_SUB:
        return __builtin_sub_overflow(a, b, &exact) || exact != found;
    case TW_OP_MUL:
        return __builtin_mul_overflow(a, b, &exact) || exact != found;
    case TW_OP_NEG:
    case TW_OP_ABS:
        return a < 0 && found < 0;
    case TW_OP_DIV:
    case TW_OP_FLOORDIV:
    case TW_OP_CEILDIV:
        return a < 0 && b < 0 && found < 0;
    default:
        return false;
    }
}

// Each gives the cause of a new doubt, or 0.
static int integer_fault(const tw_element_op *op, const uint64_t x[3], uint64_t result) {
    tw_opcode code = op->opcode;
    if (tw_has_trait(code, TW_DIVIDES) && x[1] == 0) {
        return TW_ZERO_DIVISOR;
    }
    if ((code == TW_OP_SHL || code == TW_OP_SHR) && x[1] / 8 >= (uint64_t)tw_bytes(op->from)) {
        return TW_WIDE_SHIFT;
    }
    return tw_dtype_in(op->from, TW_SIGNED) && overflows(op, x, result) ? TW_OVERFLOW : 0;
}

static int float_fault(const tw_check_options *options, const tw_element_op *op,
                       const uint64_t x[3], uint64_t result) {
    if (op->opcode == TW_OP_CAST && tw_dtype_in(op->to, TW_INTEGERS) && !options->saturates) {
        double whole =
            tw_dtype_in(op->to, TW_SIGNED) ? (double)tw_extend(op->to, result) : (double)result;
        return fabs(tw_decode(op->from, x[0]) - whole) < 1 ? 0 : TW_OUT_OF_RANGE;
    }
    bool is_new = options->finds_nan && is_nan(op->to, result);
    for (int i = 0; is_new && i < tw_ops[op->opcode].operand_count; i++) {
        is_new = !is_nan(op->from, x[i]);
    }
    return is_new ? TW_NEW_NAN : 0;
}

tw_doubt tw_element_doubt(const tw_checker *checker, const tw_op *op, const tw_element_op *meaning,
                          const uint64_t operands[3], const tw_doubt doubts[3], uint64_t result) {
    if (meaning->opcode == TW_OP_SELECT) {
        bool is_either = !doubts[1] && !doubts[2] && operands[1] == operands[2];
        return doubts[0] && !is_either ? doubts[0] : doubts[operands[0] ? 1 : 2];
    }
    tw_doubt doubt = graver(graver(doubts[0], doubts[1]), doubts[2]);
    if (doubt) {
        uint64_t mask = tw_wrap(meaning->to, affected_bits(meaning, operands, doubts));
        doubt = tw_doubt_in_bits(doubt, mask, meaning->to, result);
    }
    if (doubt) {
        return doubt;
    }
    int cause = tw_dtype_in(meaning->from, TW_FLOATS)
                    ? float_fault(&checker->options, meaning, operands, result)
                    : integer_fault(meaning, operands, result);
    return cause ? tw_new_doubt((tw_cause)cause, op) : 0;
}

// A value's elements, or some that are evenly spaced.
typedef struct {
    tw_machine *machine;
    tw_dtype dtype;
    uint64_t *bits;
    tw_doubt *doubts;
    int64_t count, stride;
} line;

static line whole(tw_machine *machine, const tw_value *value) {
    return (line){machine,
                  value->type.dtype,
                  tw_tile_of(machine, value),
                  tw_doubts_of(machine, value),
                  tw_elements(&value->type),
                  1};
}

static line part(const line *all, int64_t first, int64_t count, int64_t stride) {
    return (line){all->machine, all->dtype, all->bits + first, all->doubts + first, count, stride};
}

static tw_doubt gravest(const line *l) {
    tw_doubt doubt = 0;
    for (int64_t i = 0; i < l->count; i++) {
        doubt = graver(doubt, l->doubts[i * l->stride]);
    }
    tw_spend(l->machine, l->count);
    return doubt;
}

static bool has_nan(const line *l) {
    for (int64_t i = 0; i < l->count; i++) {
        tw_spend(l->machine, 1);
        if (is_nan(l->dtype, l->bits[i * l->stride])) {
            return true;
        }
    }
    return false;
}

static void spread_elementwise(tw_machine *machine, const tw_op *op, const line *result) {
    tw_element_op meaning = {op->opcode, op->attrs, tw_last_operand(op)->type.dtype, result->dtype};
    line operands[3];
    for (int i = 0; i < op->operands.count; i++) {
        operands[i] = whole(machine, tw_operand(op, i));
    }
    for (int64_t e = 0; e < result->count; e++) {
        tw_spend(machine, 1);
        uint64_t x[3] = {0};
        tw_doubt d[3] = {0};
        for (int i = 0; i < op->operands.count; i++) {
            x[i] = operands[i].bits[e];
            d[i] = operands[i].doubts[e];
        }
        result->doubts[e] =
            tw_element_doubt(machine->watcher->checker, op, &meaning, x, d, result->bits[e]);
    }
}

// Lowered ops are not followed lane by lane: any doubt reaches all of the result.
static void spread_everywhere(tw_machine *machine, const tw_op *op, const line *result) {
    tw_doubt doubt = 0;
    for (int i = 0; i < op->operands.count; i++) {
        line operand = whole(machine, tw_operand(op, i));
        doubt = graver(doubt, gravest(&operand));
    }
    for (int64_t e = 0; e < result->count; e++) {
        result->doubts[e] = tw_doubt_in_bits(doubt, UINT64_MAX, result->dtype, result->bits[e]);
    }
}

// The doubt of a float that is combined from elements whose gravest doubt is `inherited`.
static tw_doubt combined_float(const tw_checker *checker, const tw_op *op, tw_doubt inherited,
                               bool had_nan, uint64_t result) {
    tw_dtype dtype = tw_result(op)->type.dtype;
    tw_doubt doubt = tw_doubt_in_bits(inherited, UINT64_MAX, dtype, result);
    bool is_new = checker->options.finds_nan && is_nan(dtype, result) && !had_nan;
    return !doubt && is_new ? tw_new_doubt(TW_NEW_NAN, op) : doubt;
}

// `totals` are a scan's running ones, or a reduction's one total with a stride of 0.
static void spread_along(const tw_op *op, const line *l, const line *totals) {
    const tw_checker *checker = l->machine->watcher->checker;
    tw_element_op combine = {(tw_opcode)op->attrs[TW_ATTR_COMBINER], op->attrs, l->dtype, l->dtype};
    uint64_t total = l->bits[0];
    tw_doubt doubt = l->doubts[0];
    bool had_nan = false;
    for (int64_t i = 0; i < l->count; i++) {
        tw_spend(l->machine, 1);
        uint64_t x[3] = {total, l->bits[i * l->stride]};
        tw_doubt d[3] = {doubt, l->doubts[i * l->stride]};
        int64_t place = i * totals->stride;
        if (tw_dtype_in(l->dtype, TW_FLOATS)) {
            doubt = graver(d[0], d[1]);
            had_nan |= is_nan(l->dtype, x[1]);
            totals->doubts[place] =
                combined_float(checker, op, doubt, had_nan, totals->bits[place]);
            continue;
        }
        if (i > 0) {
            total = tw_evaluate(&combine, x);
            doubt = tw_element_doubt(checker, op, &combine, x, d, total);
        }
        totals->doubts[place] = doubt;
    }
}

// Any element of a line can change every index of its order.
static void spread_to_order(const line *l, const line *order) {
    tw_doubt doubt = gravest(l);
    for (int64_t i = 0; i < order->count; i++) {
        order->doubts[i * order->stride] =
            tw_doubt_in_bits(doubt, UINT64_MAX, order->dtype, order->bits[i * order->stride]);
    }
}

// Line `number` along the op's axis, in the order in which the op takes it.
static line line_of(tw_machine *machine, const tw_op *op, const tw_value *value, int64_t number) {
    int axis = (int)op->attrs[TW_ATTR_AXIS];
    line all = whole(machine, value);
    int64_t first = tw_line_start(&value->type, axis, number);
    int64_t count = value->type.shape[axis];
    int64_t stride = tw_elements_after(&value->type, axis);
    return op->attrs[TW_ATTR_REVERSE] ? part(&all, first + (count - 1) * stride, count, -stride)
                                      : part(&all, first, count, stride);
}

static void spread_by_lines(tw_machine *machine, const tw_op *op, const line *result) {
    const tw_type *from = &tw_operand(op, 0)->type;
    int64_t lines = tw_elements(from) / from->shape[op->attrs[TW_ATTR_AXIS]];
    for (int64_t n = 0; n < lines; n++) {
        line l = line_of(machine, op, tw_operand(op, 0), n);
        line made = op->opcode == TW_OP_REDUCE ? part(result, n, 1, 0)
                                               : line_of(machine, op, tw_result(op), n);
        if (op->opcode == TW_OP_ARGSORT) {
            spread_to_order(&l, &made);
        } else {
            spread_along(op, &l, &made);
        }
    }
}

// Zero times rubbish is zero only for integers: the rubbish could be a NaN.
static tw_doubt integer_product(const line *row, const line *column) {
    tw_spend(row->machine, row->count);
    for (int64_t k = 0; k < row->count; k++) {
        tw_doubt a = row->doubts[k];
        tw_doubt b = column->doubts[k * column->stride];
        if ((a || b) && (a || row->bits[k]) && (b || column->bits[k * column->stride])) {
            return graver(a, b);
        }
    }
    return 0;
}

static void spread_mma(tw_machine *machine, const tw_op *op, const line *result) {
    const tw_type *type = &tw_result(op)->type;
    int64_t rows = type->shape[type->rank - 2];
    int64_t columns = type->shape[type->rank - 1];
    int64_t depth = tw_operand(op, 0)->type.shape[type->rank - 1];
    line a = whole(machine, tw_operand(op, 0));
    line b = whole(machine, tw_operand(op, 1));
    line c = whole(machine, tw_operand(op, 2));
    bool finds_nan = machine->watcher->checker->options.finds_nan;
    // The op has finished with its workspace, which is long enough.
    tw_doubt *of_columns = machine->workspaces.records[tw_result(op)->id];
    for (int64_t i = 0, e = 0; e < result->count; i++) {
        line row = part(&a, i * depth, depth, 1);
        tw_doubt of_row = gravest(&row);
        for (int64_t j = 0; j < columns; j++, e++) {
            tw_spend(machine, 1);
            line column = part(&b, i / rows * depth * columns + j, depth, columns);
            if (i % rows == 0) {
                of_columns[j] = gravest(&column);
            }
            tw_doubt doubt = graver(of_row, of_columns[j]);
            if (doubt && tw_dtype_in(a.dtype, TW_INTEGERS)) {
                doubt = integer_product(&row, &column);
            }
            doubt = graver(c.doubts[e], doubt);
            if (doubt) {
                doubt = tw_doubt_in_bits(doubt, UINT64_MAX, c.dtype, result->bits[e]);
            } else if (finds_nan && is_nan(c.dtype, result->bits[e]) &&
                       !is_nan(c.dtype, c.bits[e]) && !has_nan(&row) && !has_nan(&column)) {
                doubt = tw_new_doubt(TW_NEW_NAN, op);
            }
            result->doubts[e] = doubt;
        }
    }
}

void tw_spread_doubts(tw_machine *machine, const tw_op *op) {
    line result = whole(machine, tw_result(op));
    switch (op->opcode) {
    case TW_OP_CONST:
    case TW_OP_IOTA:
        break;
    case TW_OP_EXTRACT:
    case TW_OP_INSERT:
    case TW_OP_CONCAT:
        tw_move_parts(machine, op, tw_doubts_of);
        break;
    case TW_OP_REDUCE:
    case TW_OP_SCAN:
    case TW_OP_ARGSORT:
        spread_by_lines(machine, op, &result);
        break;
    case TW_OP_MMA:
        spread_mma(machine, op, &result);
        break;
    default:
        if (tw_has_trait(op->opcode, TW_REARRANGES)) {
            tw_rearrange(machine, op, tw_doubts_of(machine, tw_operand(op, 0)), result.doubts);
        } else if (tw_has_trait(op->opcode, TW_LOWERED)) {
            spread_everywhere(machine, op, &result);
        } else {
            spread_elementwise(machine, op, &result);
        }
    }
}
