#include "analysis/linear.h"

#include "analysis/range.h"

enum { MAX_VISITS = 128 };

typedef struct {
    const tw_indices *indices;
    tw_linear_form *sum;
    bool ignores_overflow;
    int visits;
} expansion;

bool tw_add_term(tw_linear_form *sum, const tw_value *value, uint64_t factor) {
    int i = 0;
    while (i < sum->count && sum->terms[i].value != value) {
        i++;
    }
    if (i == TW_MAX_TERMS) {
        return false;
    }
    factor += i < sum->count ? (uint64_t)sum->terms[i].factor : 0;
    sum->count += i == sum->count;
    sum->terms[i].value = value;
    sum->terms[i].factor = (int64_t)factor;
    if (factor == 0) {
        sum->terms[i] = sum->terms[--sum->count];
    }
    return true;
}

int64_t tw_factor_of(const tw_linear_form *sum, const tw_value *value) {
    for (int i = 0; i < sum->count; i++) {
        if (sum->terms[i].value == value) {
            return sum->terms[i].factor;
        }
    }
    return 0;
}

bool tw_have_same_terms(const tw_linear_form *a, const tw_linear_form *b) {
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++) {
        same = tw_factor_of(b, a->terms[i].value) == a->terms[i].factor;
    }
    return same;
}

// `is_exact` asks for the value itself, and not just for one that is congruent to it.
static bool expand(expansion *e, const tw_value *value, uint64_t factor, bool is_exact) {
    const tw_op *op = value->op;
    int64_t number = 0;
    if (tw_is_integer(value, &number) || tw_defined_by(value, TW_OP_IOTA)) {
        e->sum->constant = (int64_t)((uint64_t)e->sum->constant + factor * (uint64_t)number);
        return true;
    }
    bool is_sum = op && tw_is_pure(op->opcode) && !tw_involves_tensors(op) &&
                  e->visits++ < MAX_VISITS &&
                  tw_dtype_in(tw_last_operand(op)->type.dtype, TW_INTEGERS);
    if (!is_sum ||
        (is_exact && tw_is_elementwise(op->opcode) &&
         !(e->ignores_overflow && (value->type.dtype == TW_I32 || value->type.dtype == TW_I64)) &&
         tw_find_range(e->indices, op, &(tw_index_facts){0}))) {
        return tw_add_term(e->sum, value, factor);
    }
    const tw_value *x = tw_operand(op, 0);
    switch (op->opcode) {
    case TW_OP_ADD:
    case TW_OP_SUB:
        return expand(e, x, factor, is_exact) &&
               expand(e, tw_operand(op, 1), op->opcode == TW_OP_SUB ? -factor : factor, is_exact);
    case TW_OP_NEG:
        return expand(e, x, -factor, is_exact);
    case TW_OP_MUL:
        for (int side = 0; side < 2; side++) {
            if (tw_is_integer(tw_operand(op, side), &number)) {
                return expand(e, tw_operand(op, 1 - side), factor * (uint64_t)number, is_exact);
            }
        }
        return tw_add_term(e->sum, value, factor);
    case TW_OP_CAST:
        return !e->indices
                   ? tw_add_term(e->sum, value, factor)
                   : expand(e, x, factor,
                            is_exact || tw_bytes(x->type.dtype) < tw_bytes(value->type.dtype));
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
    case TW_OP_PERMUTE:
        return !e->indices ? tw_add_term(e->sum, value, factor) : expand(e, x, factor, is_exact);
    default:
        return tw_add_term(e->sum, value, factor);
    }
}

bool tw_add_to_linear(const tw_indices *indices, tw_linear_form *sum, const tw_value *value,
                      int64_t factor, bool ignores_overflow) {
    return expand(&(expansion){indices, sum, ignores_overflow}, value, (uint64_t)factor,
                  ignores_overflow);
}

bool tw_find_difference(const tw_indices *indices, const tw_value *a, const tw_value *b,
                        int64_t *difference) {
    if (!tw_same_type(&a->type, &b->type)) {
        return false;
    }
    for (int axis = 0; axis < a->type.rank; axis++) {
        tw_step x = tw_step_along(indices, a, axis);
        tw_step y = tw_step_along(indices, b, axis);
        if (!tw_is_certain(x) || !tw_is_certain(y) || x.amount != y.amount) {
            return false;
        }
    }
    tw_linear_form sum = {0};
    bool is_known = tw_add_to_linear(indices, &sum, b, 1, false) &&
                    tw_add_to_linear(indices, &sum, a, -1, false) && sum.count == 0;
    *difference = sum.constant;
    return is_known;
}
