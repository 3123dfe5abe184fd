#include "ir/verify.h"

#include <string.h>

#include "base/printer.h"
#include "base/text.h"

typedef struct {
    tw_context *context;
    const tw_op *op;
} checker;

static _Noreturn void refuse(const checker *check, const char *rule) {
    const tw_op *op = check->op;
    tw_text found = {.context = check->context};
    tw_write(&found, "(");
    for (int i = 0; i < op->operands.count; i++) {
        tw_write(&found, "%s%s", i ? ", " : "",
                 tw_type_name(check->context, &tw_operand(op, i)->type));
    }
    tw_write(&found, ")");
    for (int i = 0; i < op->results.count; i++) {
        tw_write(&found, "%s%s", i ? ", " : " -> ",
                 tw_type_name(check->context, &op->results.items[i]->type));
    }
    tw_fail(check->context, TW_ERROR_PROGRAM, op->location, "%s: %s; found %s",
            tw_ops[op->opcode].name, rule, found.chars);
}

static void require(const checker *check, bool holds, const char *rule) {
    if (!holds) {
        refuse(check, rule);
    }
}

static const tw_type *operand(const checker *check, int index) {
    require(check, index >= 0 && index < check->op->operands.count, "too few operands");
    return &tw_operand(check->op, index)->type;
}

static const tw_type *result(const checker *check) {
    return &tw_result(check->op)->type;
}

static void require_count(const checker *check, int count) {
    require(check, check->op->operands.count == count, "wrong number of operands");
}

static bool is_scalar_of(const tw_type *type, tw_dtype dtype) {
    return tw_is_scalar(type) && type->dtype == dtype;
}

static void require_i64(const checker *check, int first, int count) {
    for (int i = first; i < first + count; i++) {
        require(check, is_scalar_of(operand(check, i), TW_I64),
                "offsets, extents and strides must be i64 scalars");
    }
}

static const tw_type *array_operand(const checker *check, int index) {
    require(check, operand(check, index)->is_array, "expected an array");
    return operand(check, index);
}

static bool is_mask_for(const tw_type *mask, const tw_type *tile) {
    return mask->dtype == TW_I1 && tw_same_shape(mask, tile);
}

void tw_check_type(tw_context *context, tw_location where, const tw_type *type) {
    if (type->dtype <= TW_NO_DTYPE || type->dtype >= TW_DTYPE_COUNT) {
        tw_fail(context, TW_ERROR_PROGRAM, where, "unknown element type");
    }
    if (type->rank < 0 || type->rank > TW_MAX_RANK) {
        tw_fail(context, TW_ERROR_LIMIT, where, "the highest rank is %d", TW_MAX_RANK);
    }
    if (type->is_tensor && (type->is_array || type->rank == 0)) {
        tw_fail(context, TW_ERROR_PROGRAM, where, "a tensor needs at least one axis");
    }
    int64_t elements = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (((type->is_array || type->is_tensor) && type->shape[axis] == TW_DYNAMIC) ||
            (type->is_tensor && type->shape[axis] > 0)) {
            continue;
        }
        elements *= type->shape[axis];
        if (elements < 1) {
            tw_fail(context, TW_ERROR_PROGRAM, where, "the extents of %s must be positive",
                    tw_type_name(context, type));
        }
        if (elements > TW_MAX_TILE_ELEMENTS) {
            tw_fail(context, TW_ERROR_LIMIT, where, "%s has more than %d elements",
                    tw_type_name(context, type), TW_MAX_TILE_ELEMENTS);
        }
    }
}

tw_dtype tw_accumulator_dtype(tw_dtype element) {
    if (tw_dtype_in(element, TW_FLOATS)) {
        return element == TW_F64 ? TW_F64 : TW_F32;
    }
    return element == TW_I8 || element == TW_U8 ? TW_I32 : TW_NO_DTYPE;
}

static void check_attrs(const checker *check) {
    const tw_op *op = check->op;
    for (int attr = 0; attr < TW_ATTR_COUNT; attr++) {
        static const uint64_t highest[] = {
            [TW_KIND_FLAG] = 1,
            [TW_KIND_NUMBER] = INT64_MAX / 2,
            [TW_KIND_BITS] = UINT64_MAX,
            [TW_KIND_AXES] = INT64_MAX,
            [TW_KIND_OPCODE] = TW_OP_COUNT - 1,
            [TW_KIND_DTYPE] = TW_DTYPE_COUNT - 1,
            [TW_KIND_ROUNDING] = TW_ROUNDING_COUNT - 1,
            [TW_KIND_TEXT] = UINT64_MAX,
            [TW_KIND_SIZES] = UINT64_MAX,
        };
        bool allowed = (tw_allowed_attrs(op->opcode) >> attr & 1) != 0;
        require(check, (uint64_t)op->attrs[attr] <= (allowed ? highest[tw_attrs[attr].kind] : 0),
                "an attribute is out of range or not one of this op's");
    }
    const tw_sizes *tiling = tw_tiling_of(op);
    for (int i = 0; tiling && i < tiling->count; i++) {
        bool is_product = op->opcode == TW_OP_MMA || op->opcode == TW_OP_GEMM;
        require(check, tiling->items[i] > 0 && (!is_product || tiling->count == TW_PRODUCT_SIZES),
                "a tiling's sizes must be positive, and a product has six");
    }
    if (op->attrs[TW_ATTR_FLUSH]) {
        require(check, result(check)->dtype == TW_F32, "only f32 can flush subnormals");
    }
}

static void check_rounding(const checker *check, tw_dtype from, tw_dtype to) {
    int64_t rounding = check->op->attrs[TW_ATTR_ROUNDING];
    bool is_allowed = tw_dtype_in(to, TW_FLOATS) && rounding <= TW_ROUND_UP;
    if (check->op->opcode == TW_OP_CAST) {
        bool is_long = from == TW_I64 || from == TW_U64;
        is_allowed = to != TW_I1 && (tw_dtype_in(from, TW_FLOATS) || tw_dtype_in(to, TW_FLOATS)) &&
                     (!is_long || to != TW_F64 || rounding == TW_ROUND_ODD);
    }
    require(check, !rounding || is_allowed, "this rounding does not suit these types");
}

static void check_elementwise(const checker *check) {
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

static void check_broadcast(const checker *check) {
    const tw_type *from = operand(check, 0);
    require(check, from->rank == 0 || from->rank == result(check)->rank,
            "the operand must be a scalar or have the result's rank");
    for (int axis = 0; axis < from->rank; axis++) {
        require(check, from->shape[axis] == 1 || from->shape[axis] == result(check)->shape[axis],
                "only an axis of extent 1 can grow");
    }
}

static void check_reshape(const checker *check) {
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

// fetch, assign, slice, expand and count_up.
static void check_tensor_op(const checker *check) {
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

static void check_permute(const checker *check) {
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

static void check_reduce(const checker *check) {
    const int64_t *attrs = check->op->attrs;
    int64_t combiner = attrs[TW_ATTR_COMBINER];
    bool is_extremum = combiner == TW_OP_MIN || combiner == TW_OP_MAX;
    require(check, is_extremum || combiner == TW_OP_ADD || combiner == TW_OP_MUL,
            "the combiner must be add, mul, min or max");
    require(check, is_extremum || !attrs[TW_ATTR_PROPAGATE_NAN],
            "propagate_nan is for min and max");
    require(check, attrs[TW_ATTR_AXIS] < operand(check, 0)->rank, "no such axis");
    require(check, !tw_dtype_in(result(check)->dtype, TW_TINY_FLOATS),
            "not defined for this element type");
    tw_type expected = tw_without_axis(*operand(check, 0), (int)attrs[TW_ATTR_AXIS]);
    require(check, tw_same_type(&expected, result(check)), "the result must lack just that axis");
}

static void check_mma(const checker *check) {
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

static void check_tile_op(const checker *check) {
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
    require(check, op->operands.count != 1 || operand(check, 0)->dtype == result(check)->dtype,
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
    case TW_OP_PERMUTE:
        check_permute(check);
        break;
    case TW_OP_REDUCE:
        check_reduce(check);
        break;
    default:
        check_mma(check);
    }
}

static void check_array_op(const checker *check) {
    const tw_type *made = result(check);
    if (check->op->opcode == TW_OP_ALLOC) {
        bool is_dynamic = check->op->operands.count > 0;
        require(check, made->is_array, "the result must be an array");
        for (int axis = 0; axis < made->rank; axis++) {
            require(check, (made->shape[axis] == TW_DYNAMIC) == is_dynamic,
                    "the shape must be static, or else all dynamic and given by operands");
        }
        require_count(check, is_dynamic ? made->rank : 0);
        require_i64(check, 0, check->op->operands.count);
        const char *digits = tw_text_of(check->op);
        require(check,
                !*digits || (!is_dynamic && strspn(digits, "0123456789abcdef") == strlen(digits) &&
                             (int64_t)strlen(digits) == 2 * tw_alloc_bytes(check->op)),
                "the text must have two hexadecimal digits for each byte");
    } else if (check->op->opcode == TW_OP_VIEW) {
        tw_type expected = tw_array_type(made->dtype, made->rank);
        array_operand(check, 0);
        require(check, tw_same_type(made, &expected), "the result must be a dynamic array");
        require_count(check, 2 + 2 * made->rank);
        require_i64(check, 1, 1 + 2 * made->rank);
    } else {
        bool measures_tensor = check->op->opcode == TW_OP_DIM && operand(check, 0)->is_tensor;
        require(check,
                check->op->attrs[TW_ATTR_AXIS] <
                    (measures_tensor ? operand(check, 0) : array_operand(check, 0))->rank,
                "no such axis");
        require(check, is_scalar_of(made, TW_I64), "the result must be an i64");
    }
}

static void check_copy(const checker *check) {
    const tw_type *to = array_operand(check, 0);
    const tw_type *from = array_operand(check, 1);
    require(check, to->dtype == from->dtype && to->rank == from->rank,
            "the arrays must have one element type and rank");
    require_i64(check, 2, to->rank);
    if (check->op->operands.count > 2 + to->rank) {
        require_count(check, 3 + to->rank);
        require(check, is_scalar_of(operand(check, 2 + to->rank), to->dtype), "wrong padding type");
    }
}

static void check_gemm(const checker *check) {
    const tw_type *c = array_operand(check, TW_GEMM_C);
    require(check, c->rank == 2, "the arrays must have rank 2");
    for (int side = 0; side < 2; side++) {
        const tw_type *factor = array_operand(check, TW_GEMM_A + side);
        tw_dtype rounded = (tw_dtype)check->op->attrs[side ? TW_ATTR_ROUND_B : TW_ATTR_ROUND_A];
        require(check, factor->rank == 2, "the arrays must have rank 2");
        require(check,
                tw_accumulator_dtype(factor->dtype) == c->dtype &&
                    !tw_dtype_in(factor->dtype, TW_TINY_FLOATS),
                "the accumulator's type does not suit the operands'");
        require(check, !rounded || (c->dtype == TW_F32 && tw_dtype_in(rounded, TW_NARROW_FLOATS)),
                "only an f32 product can round its operands, to a narrow float");
    }
    require_i64(check, TW_GEMM_A_ROW, 5);
}

// load, store, gather, scatter, read and write.
static void check_access(const checker *check) {
    const tw_op *op = check->op;
    const tw_type *array = array_operand(check, 0);
    int count = op->operands.count;
    const tw_type *last = operand(check, count - 1);
    const tw_type *tile = op->results.count ? result(check) : last;
    require(check, !tile->is_array && tile->dtype == array->dtype,
            "the tile must have the array's element type");
    require(check, !tile->is_tensor || op->opcode == TW_OP_GATHER || op->opcode == TW_OP_SCATTER,
            "expected a tile");
    if (op->opcode == TW_OP_LOAD || op->opcode == TW_OP_STORE) {
        require_count(check, 2 + array->rank);
        require_i64(check, 1, array->rank);
        require(check, tile->rank == array->rank, "the tile must have the array's rank");
        require(check, op->opcode == TW_OP_STORE || is_scalar_of(last, array->dtype),
                "wrong padding type");
        return;
    }
    bool is_masked = count == 4;
    if (op->opcode == TW_OP_GATHER || op->opcode == TW_OP_SCATTER) {
        is_masked = true;
        require_count(check, 3 + array->rank);
        for (int i = 1; i <= array->rank; i++) {
            const tw_type *index = operand(check, i);
            require(check, tw_dtype_in(index->dtype, TW_INTEGERS) && tw_same_shape(index, tile),
                    "the indices must be integers of the tile's shape");
        }
    } else {
        require(check, is_masked || count == (op->opcode == TW_OP_READ ? 2 : 3),
                "wrong number of operands");
        const tw_type *offset = operand(check, 1);
        require(check,
                offset->dtype == TW_I64 && (tw_is_scalar(offset) || tw_same_shape(offset, tile)),
                "the offset must be an i64 scalar or have the tile's shape");
    }
    if (is_masked) {
        require(check, is_mask_for(operand(check, count - 2), tile) && tw_same_type(last, tile),
                "the mask and the padding must have the tile's shape");
    }
}

static void check_atomic(const checker *check) {
    const tw_type *tile = result(check);
    int64_t combiner = check->op->attrs[TW_ATTR_COMBINER];
    bool is_bitwise = combiner == TW_OP_AND || combiner == TW_OP_OR || combiner == TW_OP_XOR;
    require(check,
            is_bitwise || combiner == TW_OP_ADD || combiner == TW_OP_MIN || combiner == TW_OP_MAX ||
                combiner == TW_OP_WRITE || combiner == TW_OP_EQ,
            "the combiner must be add, min, max, and, or, xor, write or eq");
    require(check,
            tw_dtype_in(tile->dtype, is_bitwise ? TW_INTEGERS : TW_NUMBERS & ~TW_TINY_FLOATS) &&
                tile->dtype != TW_TF32,
            "not defined for this element type");
    require(check,
            !tile->is_array && !tile->is_tensor && tile->dtype == array_operand(check, 0)->dtype,
            "the tile must have the array's element type");
    tw_type offsets = tw_with_dtype(*tile, TW_I64);
    require(check,
            tw_same_type(operand(check, TW_ATOMIC_OFFSET), &offsets) &&
                is_mask_for(operand(check, TW_ATOMIC_MASK), tile) &&
                tw_same_type(operand(check, TW_ATOMIC_VALUE), tile) &&
                tw_same_type(operand(check, TW_ATOMIC_FALLBACK), tile),
            "expected i64 offsets, a mask, values and fallbacks, all of the result's shape");
}

static void check_print(const checker *check) {
    if (check->op->operands.count == 0) {
        return;
    }
    static const tw_dtype wanted[] = {
        [TW_PRINTS_SIGNED] = TW_I64, [TW_PRINTS_UNSIGNED] = TW_U64, [TW_PRINTS_FLOAT] = TW_F64};
    require_count(check, 1);
    require(check, is_scalar_of(operand(check, 0), wanted[tw_conversion_of(tw_text_of(check->op))]),
            "the text must be one conversion of printf, for an i64, a u64 or an f64");
}

static void require_types(const checker *check, const tw_values *values, int first) {
    const tw_values *results = &check->op->results;
    require(check, values->count == first + results->count, "wrong number of carried values");
    for (int i = 0; i < results->count; i++) {
        require(check, tw_same_type(&values->items[first + i]->type, &results->items[i]->type),
                "a carried value changes type");
    }
}

static void check_control(const checker *check) {
    const tw_op *op = check->op;
    const tw_values *arguments = &op->regions[0]->arguments;
    const tw_values *yielded = &op->regions[0]->last->operands;
    switch (op->opcode) {
    case TW_OP_IF:
        require(check, is_scalar_of(operand(check, 0), TW_I1), "the condition must be an i1");
        require(check, arguments->count + op->regions[1]->arguments.count == 0,
                "the branches take no arguments");
        require_types(check, &op->regions[1]->last->operands, 0);
        break;
    case TW_OP_FOR:
        require_types(check, &op->operands, TW_FOR_INITIAL);
        require_types(check, arguments, 1);
        for (int i = 0; i < TW_FOR_INITIAL; i++) {
            const tw_type *index = &arguments->items[0]->type;
            require(check,
                    tw_same_type(operand(check, i), index) && tw_is_scalar(index) &&
                        tw_dtype_in(index->dtype, TW_INTEGERS),
                    "the bounds and the index must be integer scalars of one type");
        }
        break;
    case TW_OP_WHILE:
        require(check, yielded->count > 0 && is_scalar_of(&yielded->items[0]->type, TW_I1),
                "the body must first yield whether to go on");
        require_types(check, &op->operands, 0);
        require_types(check, arguments, 0);
        break;
    default:
        require(check, yielded->count == 0, "the body yields nothing");
        require(check, arguments->count > 0 && arguments->count <= TW_MAX_RANK, "wrong rank");
        require_count(check, arguments->count);
        require_i64(check, 0, arguments->count);
        for (int i = 0; i < arguments->count; i++) {
            require(check, is_scalar_of(&arguments->items[i]->type, TW_I64), "indices must be i64");
        }
    }
}

static void check_structure(const checker *check) {
    const tw_op *op = check->op;
    require(check,
            !op->block->owner && (!op->block->last || op->block->last->opcode != TW_OP_YIELD),
            "the block is already finished");
    require(check, op->region_count == (op->opcode == TW_OP_IF ? 2 : tw_is_loop(op)),
            "wrong number of regions");
    for (int i = 0; i < op->region_count; i++) {
        const tw_block *region = op->regions[i];
        require(check, region->last && region->last->opcode == TW_OP_YIELD,
                "a region must end in a yield");
        require(check, !region->owner && (i == 0 || region != op->regions[0]),
                "a region can have only one owner");
        if (region->height >= TW_MAX_NESTING) {
            tw_fail(check->context, TW_ERROR_LIMIT, op->location,
                    "control flow is nested more than %d deep", TW_MAX_NESTING);
        }
    }
    if (tw_ops[op->opcode].operand_count != TW_VARIADIC) {
        require_count(check, tw_ops[op->opcode].operand_count);
    }
}

void tw_check_op(tw_context *context, const tw_op *op) {
    const checker check = {context, op};
    check_structure(&check);
    check_attrs(&check);
    switch (op->opcode) {
    case TW_OP_DIM:
    case TW_OP_STRIDE:
    case TW_OP_VIEW:
    case TW_OP_ALLOC:
        check_array_op(&check);
        break;
    case TW_OP_COPY:
        check_copy(&check);
        break;
    case TW_OP_GEMM:
        check_gemm(&check);
        break;
    case TW_OP_FETCH:
    case TW_OP_ASSIGN:
    case TW_OP_SLICE:
    case TW_OP_EXPAND:
    case TW_OP_COUNT_UP:
        check_tensor_op(&check);
        break;
    case TW_OP_ATOMIC:
        check_atomic(&check);
        break;
    case TW_OP_PRINT:
        check_print(&check);
        break;
    case TW_OP_ASSERT:
        require(&check, is_scalar_of(operand(&check, 0), TW_I1), "the condition must be an i1");
        break;
    case TW_OP_PREFETCH:
        array_operand(&check, 0);
        require_i64(&check, 1, 1);
        break;
    case TW_OP_TALLY:
        require(&check, is_scalar_of(operand(&check, 0), TW_I64), "the amount must be an i64");
        break;
    case TW_OP_MARK:
        require(&check, op->attrs[TW_ATTR_NUMBER] < TW_MAX_OPS, "the number is too large");
        break;
    case TW_OP_FENCE:
    case TW_OP_YIELD:
        break;
    default:
        if (op->region_count > 0) {
            check_control(&check);
        } else if (tw_ops[op->opcode].op_class == TW_READS ||
                   tw_ops[op->opcode].op_class == TW_WRITES) {
            check_access(&check);
        } else {
            check_tile_op(&check);
        }
    }
}

static void set_visible(bool *visible, const tw_values *values, bool is_visible) {
    for (int i = 0; i < values->count; i++) {
        visible[values->items[i]->id] = is_visible;
    }
}

static void verify_block(tw_context *context, const tw_block *block, bool *visible) {
    set_visible(visible, &block->arguments, true);
    TW_FOR_EACH_OP (op, block) {
        const checker check = {context, op};
        require(&check, op->opcode != TW_OP_YIELD || block->owner, "a function yields nothing");
        for (int i = 0; i < op->operands.count; i++) {
            require(&check, visible[tw_operand(op, i)->id], "an operand is not in scope");
        }
        for (int i = 0; i < op->region_count; i++) {
            verify_block(context, op->regions[i], visible);
        }
        set_visible(visible, &op->results, true);
    }
    set_visible(visible, &block->arguments, false);
    TW_FOR_EACH_OP (op, block) {
        set_visible(visible, &op->results, false);
    }
}

void tw_verify(const tw_function *function) {
    tw_context *context = function->context;
    verify_block(context, function->body, TW_NEW(context, bool, function->value_count));
}
