// One thread's share of the atomic sums that a launch may defer. It mirrors pages of the arrays:
// an element's sum lies at its address modulo the size of the mirror. A page whose place is taken
// is not deferred, nor is an element that is unaligned.
#ifndef TW_CPU_PRIVATE_SUMS_H
#define TW_CPU_PRIVATE_SUMS_H

#include <stdbool.h>

#include "cpu/abi.h"

enum {
    TW_SUM_PAGE_BYTES = 4096,
    TW_SUM_LINE_BYTES = 64,
    TW_SUM_PAGES = 2048,
    TW_SUM_BYTES = TW_SUM_PAGES * TW_SUM_PAGE_BYTES
};

// Ready to use when zeroed, which is how adding its sums to the arrays leaves it. So that zeros
// can stand for nothing, a float is held negated: only -0 leaves every other unchanged.
typedef struct tw_private_sums {
    tw_sum_window windows[TW_SUM_WINDOWS]; // their lines are all dirty
    _Alignas(TW_SUM_LINE_BYTES) char sums[TW_SUM_BYTES];
    uint8_t is_dirty[TW_SUM_BYTES / TW_SUM_LINE_BYTES];
    uintptr_t tags[TW_SUM_PAGES]; // a page's address plus its elements' type, or 0
    uint16_t used[TW_SUM_PAGES];
    int used_count;
    bool is_crowded; // so the sums are too sparse to repay their mirror, and no more are deferred
} tw_private_sums;

#endif
