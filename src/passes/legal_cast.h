// Any cast, in terms of those that a CPU has: between wide floats and integers; between f32 and a
// narrow float; and with rounding to odd, from f64 to f32 and from a 64-bit integer to f64.
#ifndef TW_PASSES_LEGAL_CAST_H
#define TW_PASSES_LEGAL_CAST_H

#include "passes/rewriter.h"

tw_value *tw_legal_cast(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding);

// To f32, from the bits of a float of one byte: a u8, or the low ones of an i32, or if the float
// has a sign of an i16.
tw_value *tw_widen_tiny(tw_rewriter *r, tw_value *code, tw_dtype from);

// A GPU also has these: from a wide float to any integer, toward zero, to the nearest, down or up;
// and for the floats of one byte that have a sign, from f32 to the nearest, and to f16.
tw_value *tw_legal_gpu_cast(tw_rewriter *r, tw_value *x, tw_dtype to, tw_rounding rounding);

#endif
