#include "runtime/standalone.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "runtime/launch.h"
#include "runtime/pool.h"
#include "runtime/span.h"

tw_status tw_exported_isa(const tw_exported *exported, const tw_isa **isa, tw_error *error) {
    *isa = tw_host_isa(0);
    for (int next = 1; *isa && strcmp((*isa)->name, exported->isa) != 0; next++) {
        *isa = tw_host_isa(next);
    }
    if (!*isa) {
        return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                            "the kernel needs %s, which this processor lacks", exported->isa);
    }
    // A prelude names its digest in its first line.
    if (!strstr((*isa)->prelude, exported->abi)) {
        return tw_set_error(error, TW_ERROR_TOOLCHAIN, TW_NOWHERE,
                            "another version of Tilewright built the kernel; build it again");
    }
    return TW_OK;
}

static tw_status lay_out(const tw_exported_parameter *parameter, tw_view *view, tw_error *error) {
    int64_t stride = parameter->bytes;
    int64_t most = parameter->is_narrow ? INT32_MAX : INT64_MAX;
    for (int axis = parameter->rank - 1; axis >= 0; axis--) {
        int64_t extent = view->dim[axis];
        int64_t required = parameter->dim[axis];
        if (required >= 0 && extent != required) {
            return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                                "%s must have the extent %" PRId64 " on axis %d, not %" PRId64,
                                parameter->name, required, axis, extent);
        }
        view->stride[axis] = stride;
        if (extent < 0 || extent > most || stride / parameter->bytes > most ||
            __builtin_mul_overflow(stride, extent, &stride)) {
            return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE, "%s %s", parameter->name,
                                extent < 0 ? "has a negative extent" : "is too large");
        }
    }
    if (parameter->rank >= 0 && stride > 0 && !view->data) {
        return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE, "%s is NULL", parameter->name);
    }
    return TW_OK;
}

static tw_status call(const tw_exported *exported, tw_argument *arguments, tw_error *error) {
    const tw_isa *isa = NULL;
    int threads = 1;
    if (tw_exported_isa(exported, &isa, error) != TW_OK ||
        tw_thread_count(&threads, error) != TW_OK) {
        return error->status;
    }
    for (int i = 0; i < exported->parameter_count; i++) {
        if (lay_out(&exported->parameters[i], &arguments[i].array, error) != TW_OK) {
            return error->status;
        }
    }
    tw_machine_code code = {exported->entry, &isa->support, exported->scratch_bytes, threads};
    return tw_run_machine_code(&code, arguments, NULL, error);
}

const char *tw_call_exported(const tw_exported *exported, tw_argument *arguments) {
    static _Thread_local tw_message message;
    tw_error error;
    if (call(exported, arguments, &error) == TW_OK) {
        return NULL;
    }
    message = tw_describe_error(&error);
    return message.text;
}

static tw_span span_of(const tw_argument *argument, const tw_exported_parameter *parameter) {
    return tw_span_of(&argument->array, parameter->rank, parameter->bytes);
}

int tw_arguments_overlap(const tw_exported *exported, const tw_argument *arguments) {
    const tw_exported_parameter *parameters = exported->parameters;
    for (int i = 0; i < exported->parameter_count; i++) {
        for (int k = 0; parameters[i].is_written && k < exported->parameter_count; k++) {
            if (k == i || parameters[k].rank < 0) {
                continue;
            }
            if (tw_spans_meet(span_of(&arguments[i], &parameters[i]),
                              span_of(&arguments[k], &parameters[k]))) {
                return true;
            }
        }
    }
    return false;
}
