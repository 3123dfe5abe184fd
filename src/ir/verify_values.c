// The rules of ops that compute tiles and tensors.
#include <string.h>

#include "ir/verifier.h"

tw_dtype tw_accumulator_dtype(tw_dtype element) {
    if (tw_dtype_in(element, TW_FLOATS)) {
        return element == TW_F64 ? TW_F64 : TW_F32;
    }
    return element == TW_I8 || element == TW_U8 ? TW_I32 : TW_NO_DTYPE;
}

static void check_rounding(const tw_verifier *check, tw_dtype from, tw_dtype to) {
    int64_t rounding = check->op->attrs[TW_ATTR_ROUNDING];
    bool is_allowed = tw_dtype_in(to, TW_FLOATS) && rounding <= TW_ROUND_UP;
    if (check->op->opcode == TW_OP_CAST) {
        bool is_long = from == TW_I64 || from == TW_U64;
        is_allowed = to != TW_I1 && (tw_dtype_in(from, TW_FLOATS) || tw_dtype_in(to, TW_FLOATS)) &&
                     (!is_long || to != TW_F64 || rounding == TW_ROUND_ODD);
    }
    require(check, !rounding || is_allowed, "this rounding does not suit these types");
}

static void check_elementwise(const tw_verifier *check) {
    const tw_op *op = check->op;
    const tw_type *last = operand(check, op->operands.count - 1);
    require(check, tw_dtype_in(last->dtype, tw_ops[op->opcode].dtypes),
            "not defined for this element type");
    for (int i = 0; i < op->operands.count; i++) {
        bool is_condition = op->opcode == TW_OP_SELECT && i == 0;
        require(check, tw_same_shape(operand(check, i), result(check)), "the shapes must be equal");
        require(check, operand(check, i)->dtype == (is_condition ? TW_I1 : last->dtype),
                "the element types must agree");
    }
    tw_dtype from = last->dtype;
    tw_dtype to = result(check)->dtype;
    check_rounding(check, from, to);
    if (op->opcode == TW_OP_BITCAST) {
        require(check, to != TW_I1 && to != TW_TF32 && tw_bytes(to) == tw_bytes(from),
                "the widths must be equal, and the result neither i1 nor tf32");
    } else if (op->opcode != TW_OP_CAST) {
        require(check, op->opcode == TW_OP_SELECT || !tw_dtype_in(from, TW_TINY_FLOATS),
                "not defined for this element type");
        require(check, to == (tw_ops[op->opcode].op_class == TW_COMPARE ? TW_I1 : from),
                "wrong result type");
    }
}

static void check_broadcast(const tw_verifier *check) {
    const tw_type *from = operand(check, 0);
    require(check, from->rank == 0 || from->rank == result(check)->rank,
            "the operand must be a scalar or have the result's rank");
    for (int axis = 0; axis < from->rank; axis++) {
        require(check, from->shape[axis] == 1 || from->shape[axis] == result(check)->shape[axis],
                "only an axis of extent 1 can grow");
    }
}

static void check_reshape(const tw_verifier *check) {
    tw_type from = *operand(check, 0);
    if (!tw_involves_tensors(check->op)) {
        require(check, tw_elements(&from) == tw_elements(result(check)),
                "the number of elements cannot change");
        return;
    }
    bool is_tensor = from.is_tensor;
    from.is_tensor = result(check)->rank > 0;
    require(check, is_tensor && tw_same_layout(&from, result(check)),
            "a tensor can only gain or lose axes of extent 1, or become a scalar");
}

static void check_flatten(const tw_verifier *check) {
    const tw_type *from = operand(check, 0);
    int64_t axis = check->op->attrs[TW_ATTR_AXIS];
    require(check, from->is_tensor && axis < from->rank - 1 && from->shape[axis + 1] != TW_DYNAMIC,
            "the operand must be a tensor, with a bounded axis after that one");
    tw_type expected = tw_without_axis(*from, (int)axis + 1);
    int64_t bound = result(check)->shape[axis];
    bool is_bound =
        bound == TW_DYNAMIC || (from->shape[axis] != TW_DYNAMIC &&
                                bound == (int64_t)from->shape[axis] * from->shape[axis + 1]);
    expected.shape[axis] = (int32_t)bound;
    require(check, is_bound && tw_same_type(&expected, result(check)),
            "the result must have one axis in place of the two");
}

static void check_permute(const tw_verifier *check) {
    const tw_type *from = operand(check, 0);
    int64_t order = check->op->attrs[TW_ATTR_ORDER];
    require(check, from->rank == result(check)->rank && order >> 4 * from->rank == 0,
            "the ranks and the order's length must be equal");
    unsigned seen = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        int source = tw_order_axis(order, axis);
        require(check, source < from->rank && !(seen >> source & 1),
                "the order must name each axis");
        require(check, result(check)->shape[axis] == from->shape[source], "wrong result shape");
        seen |= 1U << source;
    }
}

static void check_shuffle(const tw_verifier *check) {
    const tw_type *from = operand(check, 0);
    int lanes[TW_MAX_LANES];
    int count = tw_shuffled_lanes(check->op, lanes);
    require(check, tw_is_tile(from) && from->rank == 1 && tw_same_type(from, operand(check, 1)),
            "the operands must be tiles of rank 1 and of one type");
    tw_type scalar = tw_scalar_type(from->dtype);
    require(check,
            tw_same_type(result(check), count == 1 ? &scalar : from) &&
                count == tw_elements(result(check)),
            "the text must list one lane, for a scalar, or as many as an operand has");
    for (int i = 0; i < count; i++) {
        require(check, lanes[i] < 2 * from->shape[0], "no such lane");
    }
}

static void check_pack(const tw_verifier *check) {
    int count = check->op->operands.count;
    require(check, count > 0 && count <= TW_MAX_LANES, "it takes 1 to 64 operands");
    const tw_type *piece = operand(check, 0);
    for (int i = 1; i < count; i++) {
        require(check, tw_same_type(piece, operand(check, i)), "the operands must have one type");
    }
    const tw_type *whole = result(check);
    require(check, piece->rank <= 1 && tw_is_tile(whole) && whole->rank == 1,
            "it makes a tile of rank 1, from such tiles or from scalars");
    require(check,
            piece->dtype != TW_I1 && count * tw_elements(piece) * tw_bytes(piece->dtype) ==
                                         tw_elements(whole) * tw_bytes(whole->dtype),
            "the operands' bytes must fill the result");
}

static void check_dot(const tw_verifier *check) {
    int count = check->op->operands.count;
    const tw_type *c = result(check);
    require(check, count == 2 || (count == 3 && tw_same_type(operand(check, 2), c)),
            "it takes two factors, and may take an addend like the result");
    const tw_type *a = operand(check, 0);
    const tw_type *b = operand(check, 1);
    require(check,
            tw_is_tile(c) && c->rank == 1 && a->rank == 1 && tw_same_shape(a, b) &&
                a->shape[0] % c->shape[0] == 0,
            "the factors must have the same number of elements for each of the result's");
    int set = c->dtype == TW_F32 ? TW_WIDE_FLOATS : TW_INTEGERS;
    require(check,
            tw_dtype_in(a->dtype, set) && tw_dtype_in(b->dtype, set) && tw_dtype_in(c->dtype, set),
            "the factors' types do not suit the result's");
}

void tw_check_combiner_attrs(const tw_verifier *check) {
    const int64_t *attrs = check->op->attrs;
    int64_t combiner = attrs[TW_ATTR_COMBINER];
    bool is_extremum = combiner == TW_OP_MIN || combiner == TW_OP_MAX;
    require(check, is_extremum || combiner == TW_OP_ADD || combiner == TW_OP_MUL,
            "the combiner must be add, mul, min or max");
    require(check, is_extremum || !attrs[TW_ATTR_PROPAGATE_NAN],
            "propagate_nan is for min and max");
    require(check, attrs[TW_ATTR_AXIS] < operand(check, 0)->rank, "no such axis");
    require(check, tw_dtype_in(result(check)->dtype, TW_NUMBERS & ~TW_TINY_FLOATS),
            "not defined for this element type");
}

static void check_reduce(const tw_verifier *check) {
    tw_check_combiner_attrs(check);
    tw_type expected = tw_without_axis(*operand(check, 0), (int)check->op->attrs[TW_ATTR_AXIS]);
    require(check, tw_same_type(&expected, result(check)), "the result must lack just that axis");
}

static void check_mma(const tw_verifier *check) {
    const tw_type *a = operand(check, 0);
    const tw_type *b = operand(check, 1);
    const tw_type *c = result(check);
    int rank = c->rank;
    require(check, tw_same_type(operand(check, 2), c), "the result must be like the accumulator");
    require(check, rank >= 2 && (rank <= 3 || c->is_tensor) && a->rank == rank && b->rank == rank,
            "the operands must all have rank 2 or all rank 3");
    size_t batch = (size_t)(rank - 2) * sizeof c->shape[0];
    require(check, memcmp(a->shape, c->shape, batch) == 0 && memcmp(b->shape, c->shape, batch) == 0,
            "the batch extents must be equal");
    require(check,
            a->shape[rank - 2] == c->shape[rank - 2] && a->shape[rank - 1] == b->shape[rank - 2] &&
                b->shape[rank - 1] == c->shape[rank - 1],
            "the shapes must be M x K, K x N and M x N");
    tw_dtype sum = c->dtype == TW_F16 ? TW_F32 : c->dtype;
    require(check, tw_accumulator_dtype(a->dtype) == sum && tw_accumulator_dtype(b->dtype) == sum,
            "the accumulator's type does not suit the operands'");
}

void tw_check_tile_op(const tw_verifier *check) {
    const tw_op *op = check->op;
    require(check, !result(check)->is_array, "the result cannot be an array");
    for (int i = 0; i < op->operands.count; i++) {
        require(check, !operand(check, i)->is_array, "an operand cannot be an array");
        require(check,
                operand(check, i)->is_tensor == result(check)->is_tensor ||
                    op->opcode == TW_OP_RESHAPE,
                "tiles and tensors cannot be mixed");
    }
    if (tw_is_elementwise(op->opcode)) {
        check_elementwise(check);
        return;
    }
    require(check, tw_dtype_in(result(check)->dtype, tw_ops[op->opcode].dtypes),
            "not defined for this element type");
    require(check,
            op->operands.count != 1 || op->opcode == TW_OP_PACK ||
                operand(check, 0)->dtype == result(check)->dtype,
            "the element type cannot change");
    require(check,
            !result(check)->is_tensor || (op->operands.count > 0 && op->opcode != TW_OP_BROADCAST),
            "a tensor is made by fetch, expand or count_up");
    uint64_t bits = (uint64_t)op->attrs[TW_ATTR_VALUE];
    switch (op->opcode) {
    case TW_OP_CONST:
        require(check,
                tw_wrap(result(check)->dtype, bits) == bits &&
                    (result(check)->dtype != TW_TF32 || (bits & 0x1fff) == 0),
                "the value does not fit the type");
        break;
    case TW_OP_IOTA:
        require(check, result(check)->rank == 1, "the result must have rank 1");
        break;
    case TW_OP_BROADCAST:
        check_broadcast(check);
        break;
    case TW_OP_RESHAPE:
        check_reshape(check);
        break;
    case TW_OP_FLATTEN:
        check_flatten(check);
        break;
    case TW_OP_PERMUTE:
        check_permute(check);
        break;
    case TW_OP_SHUFFLE:
        check_shuffle(check);
        break;
    case TW_OP_PACK:
        check_pack(check);
        break;
    case TW_OP_DOT:
        check_dot(check);
        break;
    case TW_OP_REDUCE:
        check_reduce(check);
        break;
    default:
        check_mma(check);
    }
}

void tw_check_tensor_op(const tw_verifier *check) {
    const tw_op *op = check->op;
    const tw_type *first = operand(check, 0);
    const tw_type *tensor = op->opcode == TW_OP_ASSIGN ? &tw_last_operand(op)->type : result(check);
    require(check, tensor->is_tensor, "expected a tensor");
    int rank = tensor->rank;
    if (op->opcode == TW_OP_COUNT_UP) {
        require(check, rank == 1 && tw_dtype_in(tensor->dtype, TW_INTEGERS),
                "the result must be integers of rank 1");
        require_i64(check, 0, 1);
        return;
    }
    bool is_expand = op->opcode == TW_OP_EXPAND;
    bool is_access = op->opcode == TW_OP_FETCH || op->opcode == TW_OP_ASSIGN;
    int numbers = is_expand || op->opcode == TW_OP_ASSIGN ? rank : 2 * rank;
    require_count(check, 1 + numbers + (op->opcode == TW_OP_ASSIGN));
    require_i64(check, 1, numbers);
    require(check,
            first->dtype == tensor->dtype &&
                ((is_expand && tw_is_scalar(first)) ||
                 ((is_access ? first->is_array : first->is_tensor) && first->rank == rank)),
            "the first operand must have the tensor's element type and rank");
}
