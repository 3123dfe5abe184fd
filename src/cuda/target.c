#include "cuda/target.h"

#include "runtime/arguments.h"

static uint8_t alignment_of(const tw_function *function, const tw_argument *arguments, int index) {
    const tw_type *type = &function->body->arguments.items[index]->type;
    tw_list arrays = tw_arrays_in(function, arguments, index);
    int unit_axis = function->parameters.items[index].unit_axis;
    if (!type->is_array) {
        return 0;
    }
    uint64_t bits = 0;
    int64_t unit_extents = 0;
    for (const tw_view *view = arrays.items; view < arrays.items + arrays.count; view++) {
        bits |= (uintptr_t)view->data;
        for (int axis = 0; axis < type->rank; axis++) {
            bits |= axis == unit_axis ? 0 : (uint64_t)view->stride[axis];
            unit_extents |= axis == unit_axis ? view->dim[axis] : 0;
        }
    }
    int bytes = tw_bytes(type->dtype);
    // Steps between these two would cost a compilation each, for little.
    if (unit_axis < 0 || tw_alignment_zeros(bits) < TW_VECTOR_ZEROS) {
        return (uint8_t)tw_alignment_zeros(bits | (uint64_t)bytes);
    }
    bool is_whole = unit_extents % (TW_VECTOR_BYTES / bytes) == 0;
    return TW_VECTOR_ZEROS + (is_whole ? TW_WHOLE_VECTORS : 0);
}

void tw_find_alignments(const tw_function *function, const tw_argument *arguments,
                        uint8_t *alignments) {
    for (int i = 0; i < function->parameters.count; i++) {
        alignments[i] = alignment_of(function, arguments, i);
    }
}

bool tw_has_alignments(const tw_function *function, const tw_argument *arguments,
                       const uint8_t *alignments) {
    for (int i = 0; i < function->parameters.count; i++) {
        if (alignments[i] != alignment_of(function, arguments, i)) {
            return false;
        }
    }
    return true;
}

// From the table of compute capabilities in the CUDA programming guide.
int tw_shared_limit(int capability) {
    switch (capability) {
    case 75:
        return 64 << 10;
    case 80:
    case 87:
        return 163 << 10;
    case 90:
    case 100:
    case 103:
    case 110:
        return 227 << 10;
    default:
        return 99 << 10;
    }
}
