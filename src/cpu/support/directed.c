// Arithmetic under another rounding mode of the processor. Kernels seldom ask for it.
#include <fenv.h>

#include "cpu/support/support.h"
#include "ir/ops.h"

static hf64 compute(int opcode, const char *operands) {
    hf64 a = TW_UNALIGNED(hf64, operands);
    if (opcode == TW_OP_SQRT) {
        return tw_sqrt_hf64(a);
    }
    hf64 b = TW_UNALIGNED(hf64, operands + sizeof(vf64));
    switch (opcode) {
    case TW_OP_ADD:
        return a + b;
    case TW_OP_SUB:
        return a - b;
    case TW_OP_MUL:
        return a * b;
    case TW_OP_DIV:
        return a / b;
    default:
        return tw_fma_hf64(a, b, TW_UNALIGNED(hf64, operands + 2 * sizeof(vf64)));
    }
}

// The changes of mode might touch the operands, for all that a compiler knows, so the work stays
// between them.
void tw_directed(int opcode, int rounding, int dtype, void *operands) {
    int before = fegetround();
    fesetround(rounding == TW_ROUND_UP     ? FE_UPWARD
               : rounding == TW_ROUND_DOWN ? FE_DOWNWARD
                                           : FE_TOWARDZERO);
    tw_f64_halves result = {
        .half = {compute(opcode, operands), compute(opcode, (char *)operands + sizeof(hf64))}};
    if (dtype == TW_F32) {
        TW_UNALIGNED(vf32, operands) = TW_CONVERT(result.whole, vf32);
    } else {
        TW_UNALIGNED(vf64, operands) = result.whole;
    }
    fesetround(before);
}
