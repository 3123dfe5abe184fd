#include "ir/element.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

static uint64_t highest(tw_dtype dtype) {
    return tw_wrap(dtype, UINT64_MAX) >> tw_dtype_in(dtype, TW_SIGNED);
}

static uint64_t lowest(tw_dtype dtype) {
    return tw_wrap(dtype, ~highest(dtype));
}

uint64_t tw_identity(tw_opcode combiner, tw_dtype dtype, bool propagate_nan) {
    bool is_float = tw_dtype_in(dtype, TW_FLOATS);
    if (combiner == TW_OP_MUL) {
        return tw_bits_of(dtype, 1);
    }
    if (combiner == TW_OP_ADD) {
        return is_float ? tw_encode(dtype, -0.0) : 0;
    }
    if (!is_float) {
        return combiner == TW_OP_MIN ? highest(dtype) : lowest(dtype);
    }
    if (!propagate_nan) {
        return tw_encode(dtype, NAN);
    }
    return tw_encode(dtype, combiner == TW_OP_MIN ? INFINITY : -INFINITY);
}

static uint64_t float_to_integer(tw_dtype to, double value) {
    if (isnan(value)) {
        return 0;
    }
    if (value >= (double)highest(to)) {
        return highest(to);
    }
    if (value <= (double)tw_extend(to, lowest(to))) {
        return lowest(to);
    }
    return value < 0 ? tw_wrap(to, (uint64_t)(int64_t)value) : (uint64_t)value;
}

// The integer, with a sticky bit in place of whatever a double cannot hold.
static double sticky_double(uint64_t magnitude) {
    int shift = 0;
    for (; magnitude >> DBL_MANT_DIG; shift++) {
        magnitude = magnitude >> 1 | (magnitude & 1);
    }
    return ldexp((double)magnitude, shift);
}

static uint64_t cast(const tw_element_op *op, uint64_t bits) {
    tw_rounding rounding = (tw_rounding)op->attrs[TW_ATTR_ROUNDING];
    if (op->from == op->to) {
        return bits;
    }
    if (tw_dtype_in(op->from, TW_FLOATS)) {
        double value = tw_decode(op->from, bits);
        if (tw_dtype_in(op->to, TW_FLOATS)) {
            return tw_encode_rounded(op->to, value, rounding);
        }
        return op->to == TW_I1
                   ? value != 0
                   : float_to_integer(op->to, rounding ? tw_round_whole(value, rounding) : value);
    }
    int64_t integer = tw_extend(op->from, bits);
    if (!tw_dtype_in(op->to, TW_FLOATS)) {
        return op->to == TW_I1 ? bits != 0 : tw_wrap(op->to, (uint64_t)integer);
    }
    bool negative = tw_dtype_in(op->from, TW_SIGNED) && integer < 0;
    uint64_t magnitude = negative ? 0 - (uint64_t)integer : bits;
    double value = op->to == TW_F64 && !rounding ? (double)magnitude : sticky_double(magnitude);
    return tw_encode_rounded(op->to, negative ? -value : value, rounding);
}

static uint64_t divide(tw_opcode opcode, bool is_signed, uint64_t a, uint64_t b) {
    if (b == 0) {
        return 0;
    }
    bool a_negative = is_signed && (int64_t)a < 0;
    bool b_negative = is_signed && (int64_t)b < 0;
    uint64_t a_magnitude = a_negative ? 0 - a : a;
    uint64_t b_magnitude = b_negative ? 0 - b : b;
    bool negative = a_negative != b_negative;
    bool away_from_zero = opcode != TW_OP_DIV && negative != (opcode == TW_OP_CEILDIV);
    uint64_t magnitude =
        a_magnitude / b_magnitude + (away_from_zero && a_magnitude % b_magnitude != 0);
    uint64_t quotient = negative ? 0 - magnitude : magnitude;
    return opcode == TW_OP_MOD ? a - quotient * b : quotient;
}

// The operands are extended to 64 bits, and the caller wraps the result.
static uint64_t integer_op(tw_opcode opcode, bool is_signed, uint64_t a, uint64_t b) {
    bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    bool negative = is_signed && (int64_t)a < 0;
    switch (opcode) {
    case TW_OP_ADD:
        return a + b;
    case TW_OP_SUB:
        return a - b;
    case TW_OP_MUL:
        return a * b;
    case TW_OP_MIN:
        return less ? a : b;
    case TW_OP_MAX:
        return less ? b : a;
    case TW_OP_NEG:
        return 0 - a;
    case TW_OP_ABS:
        return negative ? 0 - a : a;
    case TW_OP_AND:
        return a & b;
    case TW_OP_OR:
        return a | b;
    case TW_OP_XOR:
        return a ^ b;
    case TW_OP_NOT:
        return ~a;
    case TW_OP_SHL:
        return b < 64 ? a << b : 0;
    case TW_OP_SHR: {
        uint64_t fill = negative ? UINT64_MAX : 0;
        return b < 64 ? (a ^ fill) >> b ^ fill : fill;
    }
    case TW_OP_EQ:
        return a == b;
    case TW_OP_NE:
        return a != b;
    case TW_OP_LT:
        return less;
    case TW_OP_LE:
        return less || a == b;
    default:
        return divide(opcode, is_signed, a, b);
    }
}

static double extremum(const tw_element_op *op, double a, double b) {
    if (isnan(a) || isnan(b)) {
        return isnan(a) == (op->attrs[TW_ATTR_PROPAGATE_NAN] != 0) ? a : b;
    }
    bool a_is_lower = a == b ? signbit(a) : a < b;
    return a_is_lower == (op->opcode == TW_OP_MIN) ? a : b;
}

static double modulo(double a, double b) {
    double rest = copysign(fmod(a, b), a);
    if (signbit(a) == signbit(b) || isnan(rest)) {
        return rest;
    }
    return rest == 0 ? -rest : rest + b;
}

static double reciprocal_sqrt(double x) {
    return 1 / sqrt(x);
}

// A double holds over twice the digits of any narrower float, so rounding its sum, product,
// quotient or root a second time still gives the correctly rounded result.
static double float_op(const tw_element_op *op, const double x[3]) {
    static double (*const unary[TW_OP_COUNT])(double) = {
        [TW_OP_FLOOR] = floor, [TW_OP_CEIL] = ceil,
        [TW_OP_SQRT] = sqrt,   [TW_OP_EXP] = exp,
        [TW_OP_EXP2] = exp2,   [TW_OP_LOG] = log,
        [TW_OP_LOG2] = log2,   [TW_OP_SIN] = sin,
        [TW_OP_COS] = cos,     [TW_OP_TAN] = tan,
        [TW_OP_SINH] = sinh,   [TW_OP_COSH] = cosh,
        [TW_OP_TANH] = tanh,   [TW_OP_RSQRT] = reciprocal_sqrt,
    };
    switch (op->opcode) {
    case TW_OP_ADD:
        return x[0] + x[1];
    case TW_OP_SUB:
        return x[0] - x[1];
    case TW_OP_MUL:
        return x[0] * x[1];
    case TW_OP_DIV:
        return x[0] / x[1];
    case TW_OP_MOD:
        return modulo(x[0], x[1]);
    case TW_OP_FMA:
        return op->to == TW_F32 ? fmaf((float)x[0], (float)x[1], (float)x[2])
                                : fma(x[0], x[1], x[2]);
    case TW_OP_MIN:
    case TW_OP_MAX:
        return extremum(op, x[0], x[1]);
    case TW_OP_POW:
        return pow(x[0], x[1]);
    case TW_OP_ATAN2:
        return atan2(x[0], x[1]);
    default:
        return unary[op->opcode](x[0]);
    }
}

// Rounding twice in one direction is rounding once.
static uint64_t directed_op(const tw_element_op *op, const double x[3]) {
    static const int modes[] = {
        [TW_ROUND_ZERO] = FE_TOWARDZERO, [TW_ROUND_DOWN] = FE_DOWNWARD, [TW_ROUND_UP] = FE_UPWARD};
    // The compiler may not move a call through this pointer past the changes of mode.
    static double (*const volatile compute)(const tw_element_op *, const double *) = float_op;
    tw_rounding rounding = (tw_rounding)op->attrs[TW_ATTR_ROUNDING];
    int before = fegetround();
    fesetround(modes[rounding]);
    double result = compute(op, x);
    fesetround(before);
    return tw_encode_rounded(op->to, result, rounding);
}

static uint64_t flushed(const tw_element_op *op, uint64_t bits) {
    bool is_subnormal = (bits & 0x7f800000) == 0;
    return op->attrs[TW_ATTR_FLUSH] && is_subnormal ? bits & 0x80000000 : bits;
}

static uint64_t evaluate_float(const tw_element_op *op, const uint64_t operands[3]) {
    uint64_t sign = UINT64_C(1) << (8 * tw_bytes(op->from) - 1);
    double x[3] = {0};
    for (int i = 0; i < tw_ops[op->opcode].operand_count; i++) {
        x[i] = tw_decode(op->from, flushed(op, operands[i]));
    }
    switch (op->opcode) {
    case TW_OP_NEG:
        return operands[0] ^ sign;
    case TW_OP_ABS:
        return operands[0] & ~sign;
    case TW_OP_EQ:
        return x[0] == x[1];
    case TW_OP_NE:
        return x[0] != x[1];
    case TW_OP_LT:
        return x[0] < x[1];
    case TW_OP_LE:
        return x[0] <= x[1];
    default:
        return flushed(op, op->attrs[TW_ATTR_ROUNDING] > TW_ROUND_NEAREST
                               ? directed_op(op, x)
                               : tw_encode_rounded(op->to, float_op(op, x), TW_ROUND_DEFAULT));
    }
}

uint64_t tw_evaluate(const tw_element_op *op, const uint64_t operands[3]) {
    switch (op->opcode) {
    case TW_OP_SELECT:
        return operands[0] ? operands[1] : operands[2];
    case TW_OP_BITCAST:
        return operands[0];
    case TW_OP_CAST:
        return cast(op, operands[0]);
    default:
        break;
    }
    if (tw_dtype_in(op->from, TW_FLOATS)) {
        return evaluate_float(op, operands);
    }
    return tw_wrap(op->to, integer_op(op->opcode, tw_dtype_in(op->from, TW_SIGNED),
                                      (uint64_t)tw_extend(op->from, operands[0]),
                                      (uint64_t)tw_extend(op->from, operands[1])));
}

uint64_t tw_trip_count(tw_dtype dtype, int64_t start, int64_t end, int64_t step) {
    bool runs = tw_dtype_in(dtype, TW_SIGNED) ? start < end && step > 0
                                              : (uint64_t)start < (uint64_t)end && step != 0;
    return runs ? ((uint64_t)end - (uint64_t)start - 1) / (uint64_t)step + 1 : 0;
}
