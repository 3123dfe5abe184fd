// Prints the C function by which other programs call an exported kernel.
#ifndef TW_CPU_EMIT_INTERFACE_H
#define TW_CPU_EMIT_INTERFACE_H

#include "base/text.h"
#include "ir/ir.h"

// After the function's name, that of its tw_exported.
#define TW_DESCRIPTOR_SUFFIX "_descriptor"

typedef struct {
    const char *symbol, *abi, *isa;
    int64_t scratch_bytes;
    const char *entries[2]; // for arrays that are apart, and for any
} tw_interface;

bool tw_is_identifier(const char *name);

// Appends the function and its tw_exported to source that defines the entries.
void tw_emit_interface(tw_text *source, const tw_function *function, const tw_interface *interface);
void tw_emit_header(tw_text *header, const tw_function *function, const char *symbol,
                    const char *isa);

#endif
