#include "cpu/microkernels/position.h"

#include <string.h>

static bool is_power_of_two(int64_t x) {
    return (x & (x - 1)) == 0;
}

int tw_digits_in(int32_t extent) {
    return tw_log2(extent) + !is_power_of_two(extent);
}

int tw_first_digit(const tw_type *tile, int axis) {
    int count = 0;
    while (++axis < tile->rank) {
        count += tw_digits_in(tile->shape[axis]);
    }
    return count;
}

tw_position tw_counted(tw_value *counter, int32_t extent) {
    tw_position p = {.count = tw_digits_in(extent)};
    for (int i = 0; i < p.count; i++) {
        p.digits[i] =
            (tw_digit){TW_COUNTED, i < tw_log2(extent) ? 2 : extent >> i, 1 << i, extent, counter};
    }
    return p;
}

tw_position tw_splice(tw_position p, int at, int removed, const tw_position *inserted) {
    int added = inserted ? inserted->count : 0;
    TW_INVARIANT(p.count - removed + added <= TW_MAX_DIGITS);
    memmove(p.digits + at + added, p.digits + at + removed,
            (size_t)(p.count - at - removed) * sizeof p.digits[0]);
    for (int i = 0; i < added; i++) {
        p.digits[at + i] = inserted->digits[i];
    }
    p.count += added - removed;
    return p;
}

int32_t tw_count_through(tw_position *p, uint32_t is_counted, tw_value *counter) {
    int32_t bound = 1;
    for (int i = 0; i < p->count; i++) {
        bound *= is_counted >> i & 1 ? p->digits[i].extent : 1;
    }
    for (int i = 0, divisor = 1; counter && i < p->count; i++) {
        if (is_counted >> i & 1) {
            p->digits[i] = (tw_digit){TW_COUNTED, p->digits[i].extent, divisor, bound, counter};
            divisor *= p->digits[i].extent;
        }
    }
    return bound;
}

void tw_fix_digits(tw_position *p, uint32_t is_fixed, int number) {
    for (; is_fixed; is_fixed &= is_fixed - 1, number >>= 1) {
        p->digits[tw_log2(is_fixed)] = tw_fixed_bit(number);
    }
}

bool tw_same_position(const tw_position *a, const tw_position *b) {
    bool is_same = a->lane_bits == b->lane_bits && a->count == b->count;
    for (const tw_digit *x = a->digits, *y = b->digits; is_same && x < a->digits + a->count;
         x++, y++) {
        is_same = x->kind == y->kind && x->extent == y->extent && x->number == y->number &&
                  x->counter == y->counter;
    }
    return is_same;
}

static bool is_aligned_part(const tw_op *extract) {
    const tw_type *whole = &tw_operand(extract, 0)->type;
    const tw_type *part = &tw_result(extract)->type;
    bool is_aligned = is_power_of_two(tw_elements(whole) * tw_elements(part));
    for (int axis = 0; is_aligned && axis < whole->rank; axis++) {
        int64_t origin = -1;
        is_aligned = tw_is_integer(tw_operand(extract, 1 + axis), &origin) && origin >= 0 &&
                     origin <= whole->shape[axis] - part->shape[axis] &&
                     origin % part->shape[axis] == 0;
    }
    return is_aligned;
}

static tw_position digits_of(const tw_type *tile) {
    tw_position all = {0};
    for (int axis = 0; axis < tile->rank; axis++) {
        tw_position own = tw_counted(NULL, tile->shape[axis]);
        all = tw_splice(all, 0, 0, &own);
    }
    return all;
}

static bool has_same_digits(const tw_type *a, const tw_type *b) {
    tw_position x = digits_of(a);
    tw_position y = digits_of(b);
    bool is_same = x.count == y.count;
    for (int i = 0; is_same && i < x.count; i++) {
        is_same = x.digits[i].extent == y.digits[i].extent;
    }
    return is_same;
}

bool tw_moves_digits(const tw_op *op) {
    if (op->operands.count == 0) {
        return false;
    }
    const tw_type *from = &tw_operand(op, 0)->type;
    switch (op->opcode) {
    case TW_OP_RESHAPE:
        return has_same_digits(from, &tw_result(op)->type);
    case TW_OP_EXTRACT:
        return is_aligned_part(op);
    case TW_OP_CONCAT:
        return op->operands.count == 2 && tw_same_shape(from, &tw_operand(op, 1)->type) &&
               is_power_of_two(from->shape[op->attrs[TW_ATTR_AXIS]]);
    default:
        return tw_has_trait(op->opcode, TW_REARRANGES);
    }
}

static int selecting_digit(const tw_op *concat) {
    return tw_first_digit(&tw_result(concat)->type, (int)concat->attrs[TW_ATTR_AXIS] - 1) - 1;
}

tw_digit tw_selector(const tw_op *concat, const tw_position *p) {
    return p->digits[selecting_digit(concat)];
}

static int result_axis(const tw_op *op, int axis) {
    int own = 0;
    while (op->opcode == TW_OP_PERMUTE && tw_order_axis(op->attrs[TW_ATTR_ORDER], own) != axis) {
        own++;
    }
    return op->opcode == TW_OP_PERMUTE ? own : axis;
}

tw_position tw_operand_position(const tw_op *op, tw_position p) {
    if (op->opcode == TW_OP_CONCAT) {
        return tw_splice(p, selecting_digit(op), 1, NULL);
    }
    if (op->opcode == TW_OP_RESHAPE || tw_is_elementwise(op->opcode)) {
        return p;
    }
    const tw_type *from = &tw_operand(op, 0)->type;
    const tw_type *to = &tw_result(op)->type;
    tw_position source = {p.lane_bits};
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        int own = result_axis(op, axis);
        int64_t origin = 0;
        bool is_part =
            op->opcode == TW_OP_EXTRACT && tw_is_integer(tw_operand(op, 1 + axis), &origin);
        for (int i = 0; i < tw_digits_in(from->shape[axis]); i++) {
            source.digits[source.count++] = is_part && i >= tw_digits_in(to->shape[own])
                                                ? tw_fixed_bit((int)(origin >> i))
                                                : p.digits[tw_first_digit(to, own) + i];
        }
    }
    return source;
}
