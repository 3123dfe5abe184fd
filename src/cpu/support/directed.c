// Arithmetic under another rounding mode of the processor. Kernels seldom ask for it.
#include <fenv.h>
#include <math.h>

#include "cpu/support/support.h"
#include "ir/ops.h"

static double compute(int opcode, const volatile double *x) {
    switch (opcode) {
    case TW_OP_ADD:
        return x[0] + x[1];
    case TW_OP_SUB:
        return x[0] - x[1];
    case TW_OP_MUL:
        return x[0] * x[1];
    case TW_OP_DIV:
        return x[0] / x[1];
    case TW_OP_SQRT:
        return sqrt(x[0]);
    default:
        return fma(x[0], x[1], x[2]);
    }
}

double tw_directed(int opcode, int rounding, int dtype, double a, double b, double c) {
    // Volatile, so that the work stays between the changes of mode.
    volatile double x[] = {a, b, c};
    int before = fegetround();
    fesetround(rounding == TW_ROUND_UP     ? FE_UPWARD
               : rounding == TW_ROUND_DOWN ? FE_DOWNWARD
                                           : FE_TOWARDZERO);
    x[0] = dtype == TW_F32 ? (float)compute(opcode, x) : compute(opcode, x);
    fesetround(before);
    return x[0];
}
