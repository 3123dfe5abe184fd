// The rules of ops that make, read and write arrays.
#include <string.h>

#include "ir/verifier.h"

static bool is_mask_for(const tw_type *mask, const tw_type *tile) {
    return mask->dtype == TW_I1 && tw_same_shape(mask, tile);
}

void tw_check_array_op(const tw_verifier *check) {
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

void tw_check_list_op(const tw_verifier *check) {
    require(check, operand(check, 0)->is_list, "expected a list");
    if (check->op->opcode == TW_OP_LENGTH) {
        require(check, is_scalar_of(result(check), TW_I64), "the result must be an i64");
        return;
    }
    tw_type expected = tw_item_type(*operand(check, 0));
    require(check, is_scalar_of(operand(check, 1), TW_I64), "the index must be an i64");
    require(check, tw_same_type(result(check), &expected), "the result must be one of its arrays");
}

void tw_check_copy(const tw_verifier *check) {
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

void tw_check_gemm(const tw_verifier *check) {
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
    if (check->op->operands.count > TW_GEMM_OUTPUT) {
        array_operand(check, TW_GEMM_OUTPUT);
        require_i64(check, TW_GEMM_OUTPUT_OFFSET, 2);
        require_count(check, TW_GEMM_OUTPUT_STRIDE + 1);
    }
}

void tw_check_access(const tw_verifier *check) {
    const tw_op *op = check->op;
    const tw_type *array = array_operand(check, 0);
    int count = op->operands.count;
    const tw_type *last = operand(check, count - 1);
    const tw_type *tile = op->results.count ? result(check) : last;
    require(check, !tile->is_array && tile->dtype == array->dtype,
            "the tile must have the array's element type");
    require(check, !tile->is_tensor || tw_has_trait(op->opcode, TW_TAKES_INDICES),
            "expected a tile");
    if (tw_has_trait(op->opcode, TW_TAKES_ORIGIN)) {
        require_count(check, 2 + array->rank);
        require_i64(check, 1, array->rank);
        require(check, tile->rank == array->rank, "the tile must have the array's rank");
        require(check, op->opcode == TW_OP_STORE || is_scalar_of(last, array->dtype),
                "wrong padding type");
        return;
    }
    bool is_masked = count == 4;
    if (tw_has_trait(op->opcode, TW_TAKES_INDICES)) {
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

void tw_check_atomic(const tw_verifier *check) {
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
    bool is_adjacent = operand(check, TW_ATOMIC_OFFSET)->rank == 0;
    tw_type offsets = is_adjacent ? tw_scalar_type(TW_I64) : tw_with_dtype(*tile, TW_I64);
    require(check,
            tw_same_type(operand(check, TW_ATOMIC_OFFSET), &offsets) &&
                is_mask_for(operand(check, TW_ATOMIC_MASK), tile) &&
                tw_same_type(operand(check, TW_ATOMIC_VALUE), tile) &&
                tw_same_type(operand(check, TW_ATOMIC_FALLBACK), tile),
            "expected i64 offsets, a mask, values and fallbacks, all of the result's shape but for "
            "a scalar offset");
}
