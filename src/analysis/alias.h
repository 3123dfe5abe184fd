// What is known of the memory behind array values.
#ifndef TW_ANALYSIS_ALIAS_H
#define TW_ANALYSIS_ALIAS_H

#include "ir/ir.h"

// The array that this one is a view of: a parameter, an alloc, or a choice made by control flow.
// A list is the root of all its items, which may overlap each other.
const tw_value *tw_root_array(const tw_value *array);

bool tw_may_alias(const tw_function *function, const tw_value *a, const tw_value *b);

// Whether a load and a store have the same elements, each in the same place of its tile. A store
// to an alloc may leave some of them out.
bool tw_same_place(const tw_op *load, const tw_op *store);

// The tile that a load gives or a store takes.
const tw_type *tw_accessed_tile(const tw_op *access);
// Whether a load or a store covers an alloc exactly.
bool tw_is_whole_alloc(const tw_op *access);

// By position: whether the function may write through each parameter.
bool *tw_written_parameters(const tw_function *function);

// Whether the array views a parameter whose bytes nothing in the function writes.
bool tw_is_constant_array(const tw_function *function, const bool *written, const tw_value *array);

#endif
