#include "arguments.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/element.h"
#include "random.h"

static uint64_t small_element(uint64_t *seed, tw_dtype dtype) {
    return tw_bits_of(dtype, random_below(seed, 4) - !tw_dtype_in(dtype, TW_UNSIGNED));
}

static uint64_t wild_element(uint64_t *seed, tw_dtype dtype) {
    static const double specials[] = {NAN, INFINITY, -INFINITY, -0.0, 1e-39, -1e-39, 300.5};
    int kind = random_below(seed, 4);
    if (kind == 0) {
        return tw_bits_of(dtype, random_below(seed, 80) - 10);
    }
    if (kind == 1) {
        return small_element(seed, dtype);
    }
    if (kind == 2 && tw_dtype_in(dtype, TW_FLOATS)) {
        return tw_encode(dtype, specials[random_below(seed, TW_COUNT(specials))]);
    }
    // Just off a tie, for any rounding of any type.
    uint64_t top = UINT64_C(1) << (8 * tw_bytes(dtype) - 1 - random_below(seed, 2));
    uint64_t near_tie = top + (top >> random_below(seed, 26)) + (uint64_t)random_below(seed, 2);
    return tw_wrap(dtype, random_below(seed, 2) ? near_tie : next_random(seed));
}

static int64_t read_number(tw_context *context, const char **cursor) {
    char *end = NULL;
    int64_t number = strtoll(*cursor, &end, 10);
    if (end == *cursor) {
        tw_fail(context, TW_ERROR_ARGUMENT, TW_NOWHERE, "the arguments need another number");
    }
    *cursor = end + (*end == 'x');
    return number;
}

// Sets the strides, and gives the number of elements spanned.
static int64_t lay_out(tw_view *view, const tw_type *type, int unit_axis) {
    int64_t span = unit_axis < 0 ? 2 : view->dim[unit_axis];
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the rank has been checked
        view->stride[axis] = (axis == unit_axis ? 1 : span) * tw_bytes(type->dtype);
        span *= axis == unit_axis ? 1 : view->dim[axis];
    }
    return span;
}

static tw_dtype dtype_of(const test_arguments *arguments, int parameter) {
    return arguments->function->body->arguments.items[parameter]->type.dtype;
}

static void fill_alias_class(const test_arguments *arguments, int alias_class, const char *words) {
    const tw_function *function = arguments->function;
    int64_t room = function->parameters.count;
    for (int i = 0; i < function->parameters.count; i++) {
        room += arguments->element_counts[i];
    }
    char *data = (char *)TW_NEW(function->context, uint64_t, room);
    uint64_t seed = (uint64_t)alias_class;
    for (int i = 0; i < function->parameters.count; i++) {
        if (arguments->element_counts[i] &&
            function->parameters.items[i].alias_class == alias_class) {
            tw_dtype dtype = dtype_of(arguments, i);
            int bytes = tw_bytes(dtype);
            bool is_wild = strstr(words, "wild") ||
                           (strstr(words, "quantised") && tw_dtype_in(dtype, TW_INTEGERS));
            for (int64_t e = 0; e < arguments->element_counts[i]; e++) {
                uint64_t bits = (is_wild ? wild_element : small_element)(&seed, dtype);
                memcpy(data + e * bytes, &bits, (size_t)bytes);
            }
            arguments->values[i].array.data = data;
            data += bytes;
        }
    }
}

test_arguments make_arguments(const tw_function *function, const char *description) {
    tw_context *context = function->context;
    int count = function->parameters.count;
    test_arguments arguments = {function, TW_NEW(context, tw_argument, count),
                                TW_NEW(context, int64_t, count)};
    for (int i = 0; i < count; i++) {
        const tw_type *type = &function->body->arguments.items[i]->type;
        tw_view *view = &arguments.values[i].array;
        for (int axis = 0; axis < type->rank; axis++) {
            view->dim[axis] = read_number(context, &description);
        }
        if (type->is_array) {
            arguments.element_counts[i] =
                lay_out(view, type, function->parameters.items[i].unit_axis);
        } else {
            arguments.values[i].bits = tw_bits_of(type->dtype, read_number(context, &description));
        }
    }
    for (int alias_class = 0; alias_class < count; alias_class++) {
        fill_alias_class(&arguments, alias_class, description);
    }
    return arguments;
}

static uint64_t canonical_element(const test_arguments *arguments, int parameter, int64_t e) {
    tw_dtype dtype = dtype_of(arguments, parameter);
    uint64_t bits = 0;
    memcpy(&bits, arguments->values[parameter].array.data + e * tw_bytes(dtype),
           (size_t)tw_bytes(dtype));
    return tw_dtype_in(dtype, TW_FLOATS) && isnan(tw_decode(dtype, bits)) ? UINT64_MAX : bits;
}

int first_difference(const test_arguments *a, const test_arguments *b) {
    for (int i = 0; i < a->function->parameters.count; i++) {
        for (int64_t e = 0; e < a->element_counts[i]; e++) {
            if (canonical_element(a, i, e) != canonical_element(b, i, e)) {
                return i;
            }
        }
    }
    return -1;
}
