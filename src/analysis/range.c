#include "analysis/range.h"

__extension__ typedef __int128 wide;

typedef struct {
    wide low, high;
} interval;

// A u64 counts as an i64 here, and is unknown if it may be "negative".
static interval whole_type(tw_dtype dtype) {
    int bits = dtype == TW_I1 ? 1 : 8 * tw_bytes(dtype);
    if (tw_dtype_in(dtype, TW_SIGNED)) {
        return (interval){-((wide)1 << (bits - 1)), ((wide)1 << (bits - 1)) - 1};
    }
    return (interval){0, bits == 64 ? INT64_MAX : ((wide)1 << bits) - 1};
}

void tw_set_unknown_range(tw_index_facts *facts, tw_dtype dtype) {
    interval whole =
        whole_type(dtype == TW_U64 || !tw_dtype_in(dtype, TW_LOGICAL) ? TW_I64 : dtype);
    facts->low = (int64_t)whole.low;
    facts->high = (int64_t)whole.high;
}

bool tw_fills_zeros(const tw_index_facts *a, const tw_index_facts *b) {
    return b->low >= 0 && (a->zeros >= 63 || b->high >> a->zeros == 0);
}

static wide least(wide a, wide b) {
    return a < b ? a : b;
}

static wide greatest(wide a, wide b) {
    return a > b ? a : b;
}

static wide floor_quotient(wide a, wide b) {
    return a / b - (a % b < 0);
}

static interval product(interval a, interval b) {
    wide p[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    return (interval){least(least(p[0], p[1]), least(p[2], p[3])),
                      greatest(greatest(p[0], p[1]), greatest(p[2], p[3]))};
}

// Covers rounding either way. Division by zero gives 0.
static interval quotient(interval a, interval b, bool rounds_down) {
    wide divisor = greatest(b.low, 1);
    wide high = floor_quotient(a.high + (rounds_down ? 0 : divisor - 1), divisor);
    wide low = floor_quotient(a.low, divisor);
    return b.low == b.high && b.low > 0 ? (interval){low, high}
                                        : (interval){least(low, 0), greatest(high, 0)};
}

// Gives false if the op has no rule.
static bool combine(tw_opcode opcode, interval a, interval b, interval *result) {
    bool is_small_count = b.low == b.high && b.low >= 0 && b.low < 63;
    interval power = {(wide)1 << (is_small_count ? b.low : 0),
                      (wide)1 << (is_small_count ? b.low : 0)};
    switch (opcode) {
    case TW_OP_ADD:
        *result = (interval){a.low + b.low, a.high + b.high};
        return true;
    case TW_OP_SUB:
        *result = (interval){a.low - b.high, a.high - b.low};
        return true;
    case TW_OP_NEG:
        *result = (interval){-a.high, -a.low};
        return true;
    case TW_OP_MUL:
    case TW_OP_SHL:
        *result = product(a, opcode == TW_OP_SHL ? power : b);
        return opcode == TW_OP_MUL || is_small_count;
    case TW_OP_SHR:
        *result = quotient(a, power, true);
        return is_small_count;
    case TW_OP_DIV:
    case TW_OP_FLOORDIV:
    case TW_OP_CEILDIV:
        *result = quotient(a, b, opcode == TW_OP_FLOORDIV || (opcode == TW_OP_DIV && a.low >= 0));
        return b.low >= 0;
    case TW_OP_MOD:
        *result = (interval){0, greatest(b.high - 1, 0)};
        return b.low >= 0;
    case TW_OP_AND:
        *result = (interval){0, a.low < 0 ? b.high : b.low < 0 ? a.high : least(a.high, b.high)};
        return a.low >= 0 || b.low >= 0;
    case TW_OP_OR:
    case TW_OP_XOR:
        *result = (interval){0, a.high + b.high};
        return a.low >= 0 && b.low >= 0;
    case TW_OP_MIN:
        *result = (interval){least(a.low, b.low), least(a.high, b.high)};
        return true;
    case TW_OP_MAX:
        *result = (interval){greatest(a.low, b.low), greatest(a.high, b.high)};
        return true;
    case TW_OP_SELECT:
        *result = (interval){least(a.low, b.low), greatest(a.high, b.high)};
        return true;
    case TW_OP_CAST:
    case TW_OP_BITCAST:
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
    case TW_OP_PERMUTE:
        *result = a;
        return true;
    default:
        return false;
    }
}

static void describe_source(const tw_op *op, tw_index_facts *result) {
    const tw_type *type = &tw_result(op)->type;
    int64_t number = tw_extend(type->dtype, (uint64_t)op->attrs[TW_ATTR_VALUE]);
    int64_t last = op->opcode == TW_OP_CONST ? number : type->shape[0] - 1;
    if (last >= whole_type(type->dtype).low && last <= whole_type(type->dtype).high) {
        result->low = number;
        result->high = last;
    }
}

bool tw_find_range(const tw_indices *indices, const tw_op *op, tw_index_facts *result) {
    tw_dtype dtype = tw_result(op)->type.dtype;
    interval whole = whole_type(dtype);
    tw_set_unknown_range(result, dtype);
    if (op->opcode == TW_OP_CONST || op->opcode == TW_OP_IOTA) {
        describe_source(op, result);
        return op->opcode == TW_OP_IOTA && tw_result(op)->type.shape[0] - 1 > whole.high;
    }
    const tw_value *last = tw_last_operand(op);
    if (op->opcode == TW_OP_DIM && !last->op && !last->block->owner) {
        result->low = 0;
    }
    if (last->type.is_array || !tw_dtype_in(last->type.dtype, TW_LOGICAL) || dtype == TW_I1) {
        return true;
    }
    const tw_index_facts *a =
        tw_facts_of(indices, tw_operand(op, (int)tw_max(op->operands.count - 2, 0)));
    const tw_index_facts *b = tw_facts_of(indices, last);
    interval found;
    if ((last->type.dtype == TW_U64 && op->opcode != TW_OP_AND && (a->low < 0 || b->low < 0)) ||
        !combine(op->opcode, (interval){a->low, a->high}, (interval){b->low, b->high}, &found)) {
        return true;
    }
    if (found.low >= whole.low && found.high <= whole.high) {
        result->low = (int64_t)found.low;
        result->high = (int64_t)found.high;
        return false;
    }
    bool has_no_carry = op->opcode == TW_OP_ADD && (tw_fills_zeros(a, b) || tw_fills_zeros(b, a));
    result->low = has_no_carry ? (int64_t)found.low : result->low;
    return !has_no_carry;
}
