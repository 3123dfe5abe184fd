// The meaning of each elementwise op, one element at a time. This is the reference: it shares no
// code with the preludes of generated kernels.
//
// tw_encode and tw_bits_of work in any floating-point mode, and the rest need the default one.
#ifndef TW_IR_ELEMENT_H
#define TW_IR_ELEMENT_H

#include "ir/ops.h"

// Between a float's bits and its value. Encoding rounds to nearest even.
double tw_decode(tw_dtype dtype, uint64_t bits);
uint64_t tw_encode(tw_dtype dtype, double value);
uint64_t tw_encode_rounded(tw_dtype dtype, double value, tw_rounding rounding);
// To a whole number; the default is to the nearest.
double tw_round_whole(double value, tw_rounding rounding);

// The bits of a small whole number in any type.
uint64_t tw_bits_of(tw_dtype dtype, int64_t number);

// How many trips a `for` with an index of this type makes.
uint64_t tw_trip_count(tw_dtype dtype, int64_t start, int64_t end, int64_t step);

typedef struct {
    tw_opcode opcode;
    const int64_t *attrs;
    tw_dtype from; // of the last operand
    tw_dtype to;
} tw_element_op;

uint64_t tw_evaluate(const tw_element_op *op, const uint64_t operands[3]);

// The element that a reduction's combiner leaves any other unchanged by.
uint64_t tw_identity(tw_opcode combiner, tw_dtype dtype, bool propagate_nan);

#endif
