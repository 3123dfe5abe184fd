// The runtime of an exported kernel. With all that it calls, it is linked into each kernel's
// object. cpu/abi.h declares the part that generated code uses.
#ifndef TW_RUNTIME_STANDALONE_H
#define TW_RUNTIME_STANDALONE_H

#include "cpu/isa.h"

// Fails if this processor does not run the kernel's instructions, or another version built it.
TW_MUST_USE tw_status tw_exported_isa(const tw_exported *exported, const tw_isa **isa,
                                      tw_error *error);

#endif
