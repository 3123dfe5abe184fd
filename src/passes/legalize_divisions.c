// Rewrites floordiv, ceildiv and mod of integers as shifts, or as division that truncates.
#include "passes/build.h"
#include "passes/passes.h"

static tw_value *legal_division(tw_rewriter *r, tw_opcode opcode, tw_value *a, tw_value *b) {
    int64_t divisor = 0;
    tw_value *quotient = NULL;
    tw_value *rest = NULL;
    tw_value *rounded_up = tw_const(r, tw_with_dtype(a->type, TW_I1), false);
    if (tw_is_integer(b, &divisor) && divisor > 0 && (divisor & (divisor - 1)) == 0) {
        quotient = tw_binary_with(r, TW_OP_SHR, a, __builtin_ctzll((uint64_t)divisor));
        rest = tw_binary_with(r, TW_OP_AND, a, divisor - 1);
    } else {
        quotient = tw_binary(r, TW_OP_DIV, a, b);
        rest = tw_binary(r, TW_OP_SUB, a, tw_binary(r, TW_OP_MUL, quotient, b));
        rest = tw_select(r, tw_binary_with(r, TW_OP_EQ, b, 0), b, rest);
        if (tw_dtype_in(a->type.dtype, TW_SIGNED)) {
            rounded_up = tw_binary_with(r, TW_OP_LT, tw_binary(r, TW_OP_XOR, a, b), 0);
        }
    }
    bool wants_up = opcode == TW_OP_CEILDIV;
    tw_value *is_off = tw_binary(r, TW_OP_AND, tw_binary_with(r, TW_OP_NE, rest, 0),
                                 wants_up ? tw_unary(r, TW_OP_NOT, rounded_up) : rounded_up);
    if (opcode == TW_OP_MOD) {
        return tw_select(r, is_off, tw_binary(r, TW_OP_ADD, rest, b), rest);
    }
    return tw_select(r, is_off, tw_binary_with(r, TW_OP_ADD, quotient, wants_up ? 1 : -1),
                     quotient);
}

static void legalize_division(tw_rewriter *r, const tw_op *op) {
    if (tw_has_trait(op->opcode, TW_DIVIDES) && op->opcode != TW_OP_DIV &&
        tw_dtype_in(tw_result(op)->type.dtype, TW_INTEGERS)) {
        tw_map(r, tw_result(op),
               legal_division(r, op->opcode, tw_mapped_operand(r, op, 0),
                              tw_mapped_operand(r, op, 1)));
    } else {
        tw_clone(r, op);
    }
}

tw_function *tw_legalize_divisions(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    return tw_rewrite(tw_new_rewriter(function, legalize_division, NULL));
}
