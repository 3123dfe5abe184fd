// The addresses that an array's elements lie between.
#ifndef TW_RUNTIME_SPAN_H
#define TW_RUNTIME_SPAN_H

#include <stdbool.h>
#include <stddef.h>

#include "cpu/abi.h"

typedef struct {
    uintptr_t low, high; // both 0 if the array is empty, so that it meets no other
} tw_span;

static inline tw_span tw_span_of(const tw_view *view, int rank, int element_bytes) {
    tw_span span = {(uintptr_t)view->data, (uintptr_t)view->data + (uintptr_t)element_bytes};
    for (int axis = 0; axis < rank; axis++) {
        if (view->dim[axis] == 0) {
            return (tw_span){0};
        }
        uintptr_t reach = (uintptr_t)(view->dim[axis] - 1) * (uintptr_t)view->stride[axis];
        span.low += view->stride[axis] < 0 ? reach : 0;
        span.high += view->stride[axis] < 0 ? 0 : reach;
    }
    return span;
}

static inline bool tw_spans_meet(tw_span a, tw_span b) {
    return a.low < b.high && b.low < a.high;
}

typedef struct {
    tw_span span;
    int owner; // the caller's number for it
} tw_owned_span;

// Sorts the spans, and widens each to the hull of all that it meets, directly or through others.
// So those that belong together follow each other, and meet.
void tw_merge_spans(tw_owned_span *spans, size_t count);

#endif
