// One thread's share of the atomic sums that a launch may defer. It mirrors pages of the arrays:
// an element's sum lies at its address modulo the size of the mirror. A page whose place is taken
// is not deferred.
#ifndef TW_CPU_PRIVATE_SUMS_H
#define TW_CPU_PRIVATE_SUMS_H

#include <stdint.h>

enum { TW_SUM_PAGE_BYTES = 4096, TW_SUM_PAGES = 2048 };

typedef struct {
    uintptr_t tag;  // the page's address plus the elements' type, or 0
    uint64_t lines; // of 64 bytes, a bit each, that may have sums
} tw_sum_page;

// Ready to use when zeroed, which is how adding its sums to the arrays leaves it. So that zeros
// can stand for nothing, a float is held negated: only -0 leaves every other unchanged.
typedef struct tw_private_sums {
    char sums[TW_SUM_PAGES][TW_SUM_PAGE_BYTES];
    tw_sum_page pages[TW_SUM_PAGES];
    uint16_t used[TW_SUM_PAGES];
    int used_count;
    uintptr_t row, row_stride, next; // of the latest run of adjacent elements
} tw_private_sums;

#endif
