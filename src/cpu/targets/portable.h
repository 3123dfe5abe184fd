// Any processor. See target.h.
#include "cpu/prelude/portable.h"

#define TW_IS_SUPPORTED 1

enum {
    TW_NR_VECTORS = 2,
    TW_MR = 6,
    TW_B_BLOCK_BYTES = 128 << 10,
    TW_B_STEPS_AHEAD = 8,
    TW_UNROLLS_K = 0
};

// With these, tests reach the packing for every dot product on any machine.
#define TW_HAS_BF16_DOT 0
#define TW_HAS_BYTE_DOT 0
#define TW_HAS_BYTE_MMA 0
