#include "interp/element.h"

#include <float.h>
#include <math.h>
#include <string.h>

static double decode_half(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double magnitude = ldexp(exponent ? fraction + 1024 : fraction, (exponent ? exponent : 1) - 25);
    if (exponent == 31) {
        magnitude = fraction == 0 ? INFINITY : NAN;
    }
    return bits >> 15 ? -magnitude : magnitude;
}

double tw_decode(tw_dtype dtype, uint64_t bits) {
    if (dtype == TW_F16) {
        return decode_half(bits);
    }
    if (dtype == TW_F64) {
        double value = 0;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    uint32_t word = (uint32_t)(dtype == TW_BF16 ? bits << 16 : bits);
    float value = 0;
    memcpy(&value, &word, sizeof value);
    return value;
}

static uint64_t encode_narrow(const tw_dtype_info *format, double value) {
    int mantissa_bits = format->mantissa_bits;
    int lowest_exponent = 2 - (1 << (format->exponent_bits - 1));
    uint64_t infinity = ((UINT64_C(1) << format->exponent_bits) - 1) << mantissa_bits;
    uint64_t magnitude = infinity;
    if (isnan(value)) {
        magnitude |= UINT64_C(1) << (mantissa_bits - 1);
    } else if (isfinite(value)) {
        int exponent = value == 0 ? lowest_exponent : (int)tw_max(ilogb(value), lowest_exponent);
        // The leading one, and a carry out of the rounding, add into the exponent field.
        uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), mantissa_bits - exponent));
        magnitude = ((uint64_t)(exponent - lowest_exponent) << mantissa_bits) + significand;
        magnitude = magnitude < infinity ? magnitude : infinity;
    }
    int width = 1 + format->exponent_bits + mantissa_bits;
    uint64_t sign = signbit(value) ? UINT64_C(1) << (width - 1) : 0;
    return (sign | magnitude) << (8 * format->bytes - width);
}

uint64_t tw_encode(tw_dtype dtype, double value) {
    if (dtype == TW_F64) {
        uint64_t bits = 0;
        memcpy(&bits, &value, sizeof bits);
        return bits;
    }
    if (dtype == TW_F32) {
        float single = (float)value;
        uint32_t bits = 0;
        memcpy(&bits, &single, sizeof bits);
        return bits;
    }
    return encode_narrow(&tw_dtypes[dtype], value);
}

uint64_t tw_bits_of(tw_dtype dtype, int64_t number) {
    return tw_dtype_in(dtype, TW_FLOATS) ? tw_encode(dtype, (double)number)
                                         : tw_wrap(dtype, (uint64_t)number);
}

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

static uint64_t single_rounded_to_odd(double value) {
    float single = (float)value;
    if (isnan(value) || single == value) {
        return tw_encode(TW_F32, value);
    }
    if (fabsf(single) > fabs(value)) {
        single = nextafterf(single, 0);
    }
    return tw_encode(TW_F32, single) | 1;
}

static uint64_t cast(const tw_element_op *op, uint64_t bits) {
    bool to_odd = op->attrs[TW_ATTR_ROUND_TO_ODD];
    if (op->from == op->to) {
        return bits;
    }
    if (tw_dtype_in(op->from, TW_FLOATS)) {
        double value = tw_decode(op->from, bits);
        if (tw_dtype_in(op->to, TW_FLOATS)) {
            return to_odd ? single_rounded_to_odd(value) : tw_encode(op->to, value);
        }
        return op->to == TW_I1 ? value != 0 : float_to_integer(op->to, value);
    }
    int64_t integer = tw_extend(op->from, bits);
    if (!tw_dtype_in(op->to, TW_FLOATS)) {
        return op->to == TW_I1 ? bits != 0 : tw_wrap(op->to, (uint64_t)integer);
    }
    bool negative = tw_dtype_in(op->from, TW_SIGNED) && integer < 0;
    uint64_t magnitude = negative ? 0 - (uint64_t)integer : bits;
    double value = op->to == TW_F64 && !to_odd ? (double)magnitude : sticky_double(magnitude);
    return tw_encode(op->to, negative ? -value : value);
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
        return flushed(op, tw_encode(op->to, float_op(op, x)));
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
