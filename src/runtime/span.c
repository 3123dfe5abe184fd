#include "runtime/span.h"

#include <stdlib.h>

static int compare_starts(const void *a, const void *b) {
    uintptr_t first = ((const tw_owned_span *)a)->span.low;
    uintptr_t second = ((const tw_owned_span *)b)->span.low;
    return (first > second) - (first < second);
}

static void sort_by_start(tw_owned_span *spans, size_t count) {
    enum { FEW = 16 }; // as in most launches, for which a call of qsort is too dear
    if (count > FEW) {
        qsort(spans, count, sizeof *spans, compare_starts);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        tw_owned_span moved = spans[i];
        size_t place = i;
        for (; place > 0 && spans[place - 1].span.low > moved.span.low; place--) {
            spans[place] = spans[place - 1];
        }
        spans[place] = moved;
    }
}

void tw_merge_spans(tw_owned_span *spans, size_t count) {
    sort_by_start(spans, count);
    for (size_t first = 0; first < count;) {
        tw_span hull = spans[first].span;
        size_t end = first + 1;
        for (; end < count && tw_spans_meet(hull, spans[end].span); end++) {
            hull.high = spans[end].span.high > hull.high ? spans[end].span.high : hull.high;
        }
        for (; first < end; first++) {
            spans[first].span = hull;
        }
    }
}
