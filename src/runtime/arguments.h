// The arrays among a launch's arguments.
#ifndef TW_RUNTIME_ARGUMENTS_H
#define TW_RUNTIME_ARGUMENTS_H

#include "cpu/abi.h"
#include "ir/ir.h"

// None for a scalar, one for an array, and the items of a list.
static inline tw_list tw_arrays_in(const tw_function *function, const tw_argument *arguments,
                                   int parameter) {
    const tw_type *type = &function->body->arguments.items[parameter]->type;
    return type->is_list ? arguments[parameter].list
                         : (tw_list){&arguments[parameter].array, type->is_array};
}

// The position of the first parameter that is a list, or -1.
static inline int tw_first_list(const tw_function *function) {
    for (int i = 0; i < function->parameters.count; i++) {
        if (function->body->arguments.items[i]->type.is_list) {
            return i;
        }
    }
    return -1;
}

#endif
