#include "cpu/isa.h"
#include "cpu/support/support.h"

static const char prelude[] = {
#include "prelude.inc"
};

TW_FOR_ANY_PROCESSOR static bool is_supported(void) {
    return TW_IS_SUPPORTED;
}

const tw_isa TW_SUFFIXED(tw_isa, TW_ISA) = {
    TW_ISA_NAME,
    is_supported,
    TW_LANES,
    TW_ISA_FLAGS,
    prelude,
    {tw_copy, tw_gemm, tw_add_atomically, tw_add_later, tw_settle_sums, &tw_maths},
    tw_spin_arithmetic,
    tw_sweep_memory};
