// Directed rounding without a change of the processor's mode: round to the nearest, find on which
// side of that the exact result lies, and step to the neighbour if need be.
#ifndef TW_PASSES_LEGAL_ROUNDING_H
#define TW_PASSES_LEGAL_ROUNDING_H

#include "passes/rewriter.h"

// A float's bits as a signed integer, and whether its sign bit is set.
tw_value *tw_as_bits(tw_rewriter *r, tw_value *x);
tw_value *tw_is_negative(tw_rewriter *r, tw_value *x);

// A magnitude that has been rounded to the nearest.
typedef struct {
    tw_value *code;                  // an integer that counts the representable magnitudes
    tw_value *is_negative;           // the number that it is the magnitude of
    tw_value *is_too_far, *is_short; // from zero, beside the exact magnitude
} tw_nearest;

// The code when rounded toward zero, down, up or to odd. Any other mode leaves it as it is.
tw_value *tw_redirect(tw_rewriter *r, tw_nearest nearest, tw_rounding rounding);

// An f32 or f64 as an f16, or an f64 as an f32, in one of those four modes.
tw_value *tw_narrow_by_stepping(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding);

// An add, sub, mul, div, sqrt or fma of f32 or f64 that has a directed rounding. Only an fma of f64
// keeps the attribute.
tw_value *tw_directed_arithmetic(tw_rewriter *r, tw_op_spec spec);

#endif
