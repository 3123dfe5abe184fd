#include "runtime/standalone.h"

#include <stdbool.h>
#include <string.h>

#include "runtime/launch.h"
#include "runtime/pool.h"

static _Thread_local tw_error latest_error;

const char *tilewright_kernel_error(void) {
    return latest_error.message;
}

tw_status tw_exported_isa(const tw_exported *exported, const tw_isa **isa, tw_error *error) {
    for (int i = 0; (*isa = tw_host_isa(i)); i++) {
        if (strcmp((*isa)->name, exported->isa) == 0) {
            return TW_OK;
        }
    }
    return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                        "the kernel needs %s, which this processor lacks", exported->isa);
}

int tw_check_exported(const tw_exported *exported) {
    const tw_isa *isa = NULL;
    return (int)tw_exported_isa(exported, &isa, &latest_error);
}

static tw_status check_extents(const tw_exported *exported, const tw_argument *arguments) {
    for (int i = 0; i < exported->parameter_count; i++) {
        for (int axis = 0; axis < exported->parameters[i].rank; axis++) {
            if (arguments[i].array.dim[axis] < 0) {
                return tw_set_error(&latest_error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                                    "array %d has a negative extent", i + 1);
            }
        }
    }
    return TW_OK;
}

int tw_call_exported(const tw_exported *exported, const tw_argument *arguments) {
    const tw_isa *isa = NULL;
    int threads = 1;
    if (tw_exported_isa(exported, &isa, &latest_error) != TW_OK ||
        tw_thread_count(&threads, &latest_error) != TW_OK ||
        check_extents(exported, arguments) != TW_OK) {
        return (int)latest_error.status;
    }
    tw_machine_code code = {exported->entry, &isa->support, exported->scratch_bytes, threads};
    return (int)tw_run_machine_code(&code, arguments, NULL, &latest_error);
}

typedef struct {
    uintptr_t low, high;
} span;

// An empty array may be taken for a small one.
static span span_of(const tw_view *view, const tw_exported_parameter *parameter) {
    span bytes = {(uintptr_t)view->data, (uintptr_t)view->data + (uintptr_t)parameter->bytes};
    for (int axis = 0; axis < parameter->rank && view->dim[axis] > 0; axis++) {
        uintptr_t reach = (uintptr_t)(view->dim[axis] - 1) * (uintptr_t)view->stride[axis];
        *(view->stride[axis] < 0 ? &bytes.low : &bytes.high) += reach;
    }
    return bytes;
}

int tw_arguments_overlap(const tw_exported *exported, const tw_argument *arguments) {
    const tw_exported_parameter *parameters = exported->parameters;
    for (int i = 0; i < exported->parameter_count; i++) {
        for (int k = 0; parameters[i].is_written && k < exported->parameter_count; k++) {
            if (k == i || parameters[k].rank < 0) {
                continue;
            }
            span written = span_of(&arguments[i].array, &parameters[i]);
            span other = span_of(&arguments[k].array, &parameters[k]);
            if (written.low < other.high && other.low < written.high) {
                return true;
            }
        }
    }
    return false;
}
