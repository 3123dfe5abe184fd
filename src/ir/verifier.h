// What the verifier's files share: the op under test, and the words in which rules are written.
#ifndef TW_IR_VERIFIER_H
#define TW_IR_VERIFIER_H

#include "ir/verify.h"

typedef struct {
    tw_context *context;
    const tw_op *op;
} tw_verifier;

// Fails with the op's name, the rule that it breaks and its types.
_Noreturn void tw_refuse_op(const tw_verifier *check, const char *rule);

// verify_values.c
void tw_check_tile_op(const tw_verifier *check);
void tw_check_tensor_op(const tw_verifier *check); // fetch, assign, slice, expand and count_up

void tw_check_combiner_attrs(const tw_verifier *check); // of a reduce or a scan

// verify_composite.c
void tw_check_composite(const tw_verifier *check);

// verify_memory.c
void tw_check_array_op(const tw_verifier *check); // alloc, view, dim and stride
void tw_check_list_op(const tw_verifier *check);  // length and item
void tw_check_access(const tw_verifier *check);   // load, store, gather, scatter, read and write
void tw_check_copy(const tw_verifier *check);
void tw_check_gemm(const tw_verifier *check);
void tw_check_atomic(const tw_verifier *check);

static inline void require(const tw_verifier *check, bool holds, const char *rule) {
    if (!holds) {
        tw_refuse_op(check, rule);
    }
}

static inline const tw_type *operand(const tw_verifier *check, int index) {
    require(check, index >= 0 && index < check->op->operands.count, "too few operands");
    return &tw_operand(check->op, index)->type;
}

static inline const tw_type *result(const tw_verifier *check) {
    return &tw_result(check->op)->type;
}

static inline void require_count(const tw_verifier *check, int count) {
    require(check, check->op->operands.count == count, "wrong number of operands");
}

static inline bool is_scalar_of(const tw_type *type, tw_dtype dtype) {
    return tw_is_scalar(type) && type->dtype == dtype;
}

static inline void require_i64(const tw_verifier *check, int first, int count) {
    for (int i = first; i < first + count; i++) {
        require(check, is_scalar_of(operand(check, i), TW_I64),
                "offsets, extents and strides must be i64 scalars");
    }
}

static inline const tw_type *array_operand(const tw_verifier *check, int index) {
    require(check, operand(check, index)->is_array, "expected an array");
    return operand(check, index);
}

#endif
