// Prints the C function by which other programs call an exported kernel.
#ifndef TW_CPU_EMIT_INTERFACE_H
#define TW_CPU_EMIT_INTERFACE_H

#include "base/text.h"
#include "ir/ir.h"

// After the function's name, that of its tw_exported.
#define TW_DESCRIPTOR_SUFFIX "_descriptor"

// What the code assumes of an array, besides that it is contiguous and in row-major order.
typedef struct {
    int64_t extents[TW_MAX_RANK]; // TW_DYNAMIC where any will do
    bool is_narrow;               // they, and its strides in elements, fit 32 bits
} tw_required_shape;

typedef struct {
    const tw_function *function;
    const tw_required_shape *shapes; // by parameter
    const char *symbol, *isa;
} tw_interface;

typedef struct {
    const char *for_apart, *for_any; // whether or not arrays overlap
    int64_t scratch_bytes;
} tw_entries;

bool tw_is_identifier(const char *name);

// Appends the function and its tw_exported to source that defines the entries.
void tw_emit_interface(tw_text *source, const tw_interface *interface, const tw_entries *entries);
void tw_emit_header(tw_text *header, const tw_interface *interface);

#endif
