// Finds the ops that have a cheaper form in C than their opcode alone allows.
#ifndef TW_CPU_EMIT_IDIOMS_H
#define TW_CPU_EMIT_IDIOMS_H

#include "ir/ir.h"

typedef enum {
    TW_NO_IDIOM,
    TW_DIVIDES_BY_POSITIVE, // an integer `div` that cannot trap
    TW_ROUNDS_TO_BF16,      // a cast that widens what the cast before it narrowed
    TW_INDEX_CANNOT_WRAP,   // a `for` that need not count its iterations
    TW_NEVER_STREAMS, // in a long function, where that choice would double the time of a compile
} tw_idiom;

// By op id. An idiom spans two ops only if no outlining could part them.
const tw_idiom *tw_find_idioms(const tw_function *function, bool is_outlined);

#endif
