#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/alias.h"
#include "api/error.h"
#include "driver/program.h"
#include "ir/text.h"
#include "runtime/arguments.h"
#include "runtime/span.h"

struct tilewright_kernel {
    tw_context context;
    const char *ir; // only while it is parsed
    const tw_function *function;
    const bool *written;
    tw_program *program;
};

// Only a profile's launch has anywhere to count.
static void refuse_tally(tw_op *op, void *context) {
    if (op->opcode == TW_OP_TALLY) {
        tw_fail(context, TW_ERROR_PROGRAM, op->location, "tally is only for the profiler");
    }
}

static void parse(void *argument) {
    tilewright_kernel *kernel = argument;
    if (!kernel->ir) {
        tw_fail(&kernel->context, TW_ERROR_ARGUMENT, TW_NOWHERE, "the IR text is NULL");
    }
    kernel->function = tw_parse(&kernel->context, kernel->ir);
    tw_walk(kernel->function->body, refuse_tally, &kernel->context);
    int list = tw_first_list(kernel->function);
    if (list >= 0) {
        tw_fail(&kernel->context, TW_ERROR_PROGRAM, TW_NOWHERE,
                "%s is a list, which tilewright_launch cannot pass; give each array a parameter",
                kernel->function->parameters.items[list].name);
    }
    kernel->written = tw_written_parameters(kernel->function);
    kernel->ir = NULL;
}

tilewright_error *tilewright_compile(const char *ir, const char *target,
                                     tilewright_kernel **kernel) {
    tilewright_kernel *made = *kernel = calloc(1, sizeof *made);
    if (!made) {
        return tw_public_error(TW_ERROR_MEMORY, NULL);
    }
    made->ir = ir;
    tw_error error;
    tw_status status = tw_try(&made->context, &error, parse, made);
    if (status == TW_OK) {
        status =
            tw_compile(&made->function, 1, (tw_options){.target = target}, &made->program, &error);
    }
    if (status != TW_OK) {
        tilewright_kernel_free(made);
        *kernel = NULL;
    }
    return tw_public_error(status, &error);
}

void tilewright_kernel_free(tilewright_kernel *kernel) {
    if (kernel) {
        tw_free_program(kernel->program);
        tw_context_release(&kernel->context);
    }
    free(kernel);
}

typedef struct {
    tw_context context;
    const tilewright_kernel *kernel;
    int count;
    const tilewright_argument *given;
    tw_argument *arguments;
    tw_span *spans;
} binding;

#define REFUSE(b, format, ...)                                           \
    tw_fail(&(b)->context, TW_ERROR_ARGUMENT, TW_NOWHERE, "%s: " format, \
            (b)->kernel->function->name, __VA_ARGS__)

static const tw_type *type_of(const binding *b, int index) {
    return &b->kernel->function->body->arguments.items[index]->type;
}

static const tw_parameter *parameter_of(const binding *b, int index) {
    return &b->kernel->function->parameters.items[index];
}

static void bind_array(binding *b, int index) {
    const tilewright_argument *given = &b->given[index];
    const tw_type *type = type_of(b, index);
    const tw_parameter *parameter = parameter_of(b, index);
    tw_view *view = &b->arguments[index].array;
    view->data = given->data;
    int64_t dense = tw_bytes(type->dtype);
    double reach = 0;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the rank has been checked
        int64_t extent = view->dim[axis] = given->extents[axis];
        int64_t stride = given->byte_strides ? given->byte_strides[axis] : dense;
        // With no second element along an axis, any stride keeps the promise.
        view->stride[axis] = extent > 1 ? stride : tw_bytes(type->dtype);
        reach += (double)extent * __builtin_fabs((double)view->stride[axis]);
        if (extent < 0 || (type->shape[axis] != TW_DYNAMIC && extent != type->shape[axis]) ||
            __builtin_mul_overflow(dense, extent, &dense) || reach > 0x1p62) {
            REFUSE(b, "%s cannot have the extent %" PRId64 " on axis %d", parameter->name, extent,
                   axis);
        }
    }
    int unit = parameter->unit_axis;
    if (dense > 0 && unit >= 0 && view->stride[unit] != tw_bytes(type->dtype)) {
        REFUSE(b, "the elements of %s must be adjacent along axis %d", parameter->name, unit);
    }
    b->spans[index] = tw_span_of(view, type->rank, tw_bytes(type->dtype));
}

static void bind_argument(binding *b, int index) {
    const tilewright_argument *given = &b->given[index];
    const tw_type *type = type_of(b, index);
    const char *name = parameter_of(b, index)->name;
    if (!given->element_type || strcmp(given->element_type, tw_dtypes[type->dtype].name) != 0 ||
        given->rank != type->rank || (given->rank > 0 && !given->extents)) {
        REFUSE(b, "%s must be %s, of rank %d, with its extents", name, tw_dtypes[type->dtype].name,
               type->rank);
    }
    if (type->is_array) {
        bind_array(b, index);
    }
    if (!given->data && (!type->is_array || b->spans[index].low != b->spans[index].high)) {
        REFUSE(b, "the data of %s is NULL", name);
    }
    if (!type->is_array) {
        uint64_t bits = 0;
        memcpy(&bits, given->data, (size_t)tw_bytes(type->dtype));
        b->arguments[index].bits = type->dtype == TW_I1 ? bits != 0 : bits;
    }
}

static void require_apart(binding *b, int written, int other) {
    if (tw_spans_meet(b->spans[written], b->spans[other]) &&
        parameter_of(b, written)->alias_class != parameter_of(b, other)->alias_class) {
        REFUSE(b, "%s is written and overlaps %s, so they need one alias class",
               parameter_of(b, written)->name, parameter_of(b, other)->name);
    }
}

static void bind_arguments(void *argument) {
    binding *b = argument;
    int wanted = b->kernel->function->parameters.count;
    if (b->count != wanted || (wanted > 0 && !b->given)) {
        REFUSE(b, "expected %d arguments, not %d", wanted, b->given ? b->count : 0);
    }
    if (!b->arguments) {
        b->arguments = TW_NEW(&b->context, tw_argument, wanted);
        b->spans = TW_NEW(&b->context, tw_span, wanted);
    }
    for (int i = 0; i < wanted; i++) {
        bind_argument(b, i);
    }
    for (int i = 0; i < wanted; i++) {
        for (int k = 0; b->kernel->written[i] && k < wanted; k++) {
            require_apart(b, i, k);
        }
    }
}

tilewright_error *tilewright_launch(const tilewright_kernel *kernel, int count,
                                    const tilewright_argument *arguments) {
    tw_error error;
    if (!kernel) {
        return tw_public_error(
            tw_set_error(&error, TW_ERROR_ARGUMENT, TW_NOWHERE, "the kernel is NULL"), &error);
    }
    // A usual launch allocates nothing.
    enum { USUAL_COUNT = 16 };
    tw_argument usual[USUAL_COUNT];
    tw_span spans[USUAL_COUNT] = {0};
    binding b = {{0}, kernel, count, arguments, count <= USUAL_COUNT ? usual : NULL, spans};
    tw_status status = tw_try(&b.context, &error, bind_arguments, &b);
    if (status == TW_OK) {
        status = tw_launch(kernel->program, 0, b.arguments, NULL, &error);
    }
    tw_context_release(&b.context);
    return tw_public_error(status, &error);
}
