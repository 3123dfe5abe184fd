#include "ir/types.h"

#include <string.h>

#include "base/text.h"

#define DTYPE_ROW(name, ...) [TW_##name] = {__VA_ARGS__},
const tw_dtype_info tw_dtypes[TW_DTYPE_COUNT] = {[TW_NO_DTYPE] = {.name = "none"},
                                                 TW_DTYPES(DTYPE_ROW)};

tw_dtype tw_dtype_named(const char *name) {
    for (int dtype = 0; dtype < TW_DTYPE_COUNT; dtype++) {
        if (strcmp(tw_dtypes[dtype].name, name) == 0) {
            return (tw_dtype)dtype;
        }
    }
    return TW_NO_DTYPE;
}

int tw_lowest_exponent(tw_dtype dtype) {
    const tw_dtype_info *format = &tw_dtypes[dtype];
    return (format->lacks & TW_NO_ZERO ? 1 : 2) - (1 << (format->exponent_bits - 1));
}

uint64_t tw_greatest_finite(tw_dtype dtype) {
    const tw_dtype_info *format = &tw_dtypes[dtype];
    uint64_t all_ones = (UINT64_C(1) << (format->exponent_bits + format->mantissa_bits)) - 1;
    if (format->lacks & TW_NO_INFINITY) {
        return all_ones - !(format->lacks & TW_NO_NAN);
    }
    return all_ones - (UINT64_C(1) << format->mantissa_bits);
}

tw_dtype tw_integer_dtype(int set, int bytes) {
    for (int dtype = 0; dtype < TW_DTYPE_COUNT; dtype++) {
        if (tw_dtypes[dtype].set == set && tw_dtypes[dtype].bytes == bytes) {
            return (tw_dtype)dtype;
        }
    }
    return TW_NO_DTYPE;
}

uint64_t tw_wrap(tw_dtype dtype, uint64_t integer) {
    if (dtype == TW_I1) {
        return integer & 1;
    }
    return tw_bytes(dtype) == 8 ? integer : integer & ((UINT64_C(1) << 8 * tw_bytes(dtype)) - 1);
}

int64_t tw_extend(tw_dtype dtype, uint64_t bits) {
    if (!tw_dtype_in(dtype, TW_SIGNED)) {
        return (int64_t)bits;
    }
    uint64_t sign = UINT64_C(1) << (8 * tw_bytes(dtype) - 1);
    return (int64_t)((bits ^ sign) - sign);
}

tw_type tw_scalar_type(tw_dtype dtype) {
    return (tw_type){.dtype = dtype};
}

tw_type tw_vector_type(tw_dtype dtype, int lanes) {
    return (tw_type){.dtype = dtype, .rank = 1, .shape = {lanes}};
}

tw_type tw_array_type(tw_dtype dtype, int rank) {
    tw_type type = {.is_array = true, .dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        type.shape[axis] = TW_DYNAMIC;
    }
    return type;
}

tw_type tw_with_dtype(tw_type type, tw_dtype dtype) {
    type.dtype = dtype;
    return type;
}

tw_type tw_item_type(tw_type list) {
    list.is_list = false;
    return list;
}

tw_type tw_without_axis(tw_type type, int axis) {
    type.rank--;
    for (; axis < type.rank; axis++) {
        type.shape[axis] = type.shape[axis + 1];
    }
    return type;
}

bool tw_same_shape(const tw_type *a, const tw_type *b) {
    return a->is_array == b->is_array && a->is_tensor == b->is_tensor && a->is_list == b->is_list &&
           a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof a->shape[0]) == 0;
}

bool tw_same_type(const tw_type *a, const tw_type *b) {
    return a->dtype == b->dtype && tw_same_shape(a, b);
}

static tw_type squeezed(tw_type type) {
    for (int axis = type.rank - 1; axis >= 0; axis--) {
        if (type.shape[axis] == 1) {
            type = tw_without_axis(type, axis);
        }
    }
    return type;
}

bool tw_same_layout(const tw_type *a, const tw_type *b) {
    tw_type squeezed_a = squeezed(*a);
    tw_type squeezed_b = squeezed(*b);
    return tw_same_shape(&squeezed_a, &squeezed_b);
}

int64_t tw_elements(const tw_type *type) {
    int64_t count = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        count *= type->shape[axis];
    }
    return count;
}

int tw_inner_axis(const tw_type *type) {
    int axis = type->rank - 1;
    while (axis >= 0 && type->shape[axis] == 1) {
        axis--;
    }
    return axis;
}

const char *tw_type_name(tw_context *context, const tw_type *type) {
    if (tw_is_scalar(type)) {
        return tw_dtypes[type->dtype].name;
    }
    tw_text text = {.context = context};
    tw_write(&text, "%s<",
             type->is_list     ? "list"
             : type->is_array  ? "array"
             : type->is_tensor ? "tensor"
                               : "tile");
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] == TW_DYNAMIC) {
            tw_write(&text, "?x");
        } else {
            tw_write(&text, "%dx", type->shape[axis]);
        }
    }
    tw_write(&text, "%s>", tw_dtypes[type->dtype].name);
    return text.chars;
}
