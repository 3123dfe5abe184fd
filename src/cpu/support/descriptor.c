#include "cpu/isa.h"
#include "cpu/support/support.h"
// After the target.
#include "cpu/prelude/dots.h"

static const char prelude[] = {
#include "prelude.inc"
};

TW_FOR_ANY_PROCESSOR static bool is_supported(void) {
    return TW_IS_SUPPORTED;
}

TW_FOR_ANY_PROCESSOR static tw_machine_model model(bool for_this_processor) {
    bool has_dot = for_this_processor && is_supported() && TW_HAS_BYTE_DOT;
    static const tw_byte_dot dots[] = {TW_SURE_BYTE_DOT, TW_OPTIONAL_BYTE_DOT};
    return (tw_machine_model){TW_LANES, .registers = TW_REGISTERS, .byte_dot = dots[has_dot]};
}

const tw_isa TW_SUFFIXED(tw_isa, TW_ISA) = {
    TW_ISA_NAME,
    is_supported,
    model,
    TW_LANES,
    TW_ISA_FLAGS,
    prelude,
    {tw_copy, tw_gemm, tw_add_atomically, tw_add_later, tw_settle_sums, &tw_maths},
    tw_spin_arithmetic,
    tw_sweep_memory};
