#include "runtime/overlap.h"

#include <stdlib.h>

#include "runtime/arguments.h"

// The exact question is NP-hard. An array that needs more steps is taken to overlap.
enum { MAX_SEARCH_STEPS = 1 << 16 };

typedef struct {
    int64_t stride, last; // the stride's magnitude, and the greatest index
    int64_t inner_span;   // the bytes that one element and the axes of smaller strides span
} sorted_axis;

// Whether two indices that differ on axes[0] to axes[top], and whose other axes put them `distance`
// bytes apart, can come closer than an element's size. With `has_moved` they need not differ.
static bool can_meet(const sorted_axis *axes, int top, int64_t distance, bool has_moved,
                     int *steps) {
    if (top < 0) {
        return has_moved;
    }
    sorted_axis axis = axes[top];
    int64_t low = tw_max((-distance - axis.inner_span) / axis.stride, has_moved ? -axis.last : 0);
    int64_t high = tw_min((-distance + axis.inner_span) / axis.stride, axis.last);
    for (int64_t move = low; move <= high; move++) {
        int64_t left = distance + move * axis.stride;
        if (--*steps < 0 || (llabs(left) < axis.inner_span &&
                             can_meet(axes, top - 1, left, has_moved || move != 0, steps))) {
            return true;
        }
    }
    return false;
}

static bool overlaps_itself(const tw_view *view, int rank, int element_bytes) {
    sorted_axis axes[TW_VIEW_RANK];
    int count = 0;
    for (int i = 0; i < rank; i++) {
        if (view->dim[i] == 0) {
            return false;
        }
        if (view->dim[i] > 1) {
            sorted_axis axis = {llabs(view->stride[i]), view->dim[i] - 1};
            int place = count++;
            for (; place > 0 && axes[place - 1].stride > axis.stride; place--) {
                axes[place] = axes[place - 1];
            }
            axes[place] = axis;
        }
    }
    // In any slice or transpose of a dense array, each axis steps over all of the smaller ones.
    bool is_nested = true;
    int64_t span = element_bytes;
    for (int i = 0; i < count; i++) {
        is_nested &= axes[i].stride >= span;
        axes[i].inner_span = span;
        span += axes[i].stride * axes[i].last;
    }
    return !is_nested && (axes[0].stride < element_bytes ||
                          can_meet(axes, count - 1, 0, false, &(int){MAX_SEARCH_STEPS}));
}

int tw_find_self_overlap(const tw_function *function, const bool *among,
                         const tw_argument *arguments) {
    for (int i = 0; i < function->parameters.count; i++) {
        const tw_type *type = &function->body->arguments.items[i]->type;
        tw_list arrays = !among || among[i] ? tw_arrays_in(function, arguments, i) : (tw_list){0};
        for (int64_t k = 0; k < arrays.count; k++) {
            if (overlaps_itself(&arrays.items[k], type->rank, tw_bytes(type->dtype))) {
                return i;
            }
        }
    }
    return -1;
}
