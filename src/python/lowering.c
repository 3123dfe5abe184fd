// What the compiler makes of a finished Function, without running it: stages, source and remarks.
#include "python/native.h"

#include "cpu/emit.h"
#include "cpu/isa.h"
#include "cpu/lower.h"
#include "cuda/emit/emit.h"
#include "cuda/lower.h"
#include "cuda/passes/tabulate_lists.h"
#include "ir/text.h"
#include "passes/remarks.h"

// One call from Python. Its work may leave by tw_fail, so it holds no reference but `result`.
typedef struct {
    tw_context context;
    const tw_function *function;
    const tw_isa *isa;
    tw_gpu_target target;
    PyObject *result;
} call;

static PyObject *guarded(call *c, void (*work)(void *)) {
    tw_error error;
    tw_status status = c->result ? tw_try(&c->context, &error, work, c) : TW_OK;
    tw_context_release(&c->context);
    if (status != TW_OK || PyErr_Occurred()) {
        Py_CLEAR(c->result);
    }
    return status == TW_OK || PyErr_Occurred() ? c->result : tw_py_raise(&error);
}

// The arguments are the function, and perhaps the name of an instruction set.
static bool read_cpu_call(call *c, PyObject *arguments) {
    const char *name = NULL;
    tw_error error;
    return PyArg_ParseTuple(arguments, "O&|z", tw_py_finished_function, &c->function, &name) &&
           (tw_find_isa(name, &c->isa, &error) == TW_OK || tw_py_raise(&error));
}

static const tw_function *lower_for_cpu(call *c, const tw_remarks *remarks,
                                        const tw_observer *observer) {
    tw_function *function = tw_borrow(&c->context, c->function);
    function->remarks = remarks;
    tw_machine_model model = c->isa->model(true);
    return tw_lower_for_cpu(function, &model, observer);
}

static void add_text(call *c, const char *name, const char *text) {
    PyObject *string = PyErr_Occurred() ? NULL : PyUnicode_FromString(text);
    if (string) {
        PyDict_SetItemString(c->result, name, string);
        Py_DECREF(string);
    }
}

static void add_stage(void *state, const char *pass, const tw_function *function) {
    add_text(state, pass, tw_print(function));
}

static void find_stages(void *c) {
    lower_for_cpu(c, NULL, &(tw_observer){add_stage, c});
}

PyObject *tw_py_lowering(PyObject *Py_UNUSED(module), PyObject *arguments) {
    call c = {0};
    c.result = read_cpu_call(&c, arguments) ? PyDict_New() : NULL;
    return guarded(&c, find_stages);
}

static void write_c(void *argument) {
    call *c = argument;
    tw_text source = {.context = &c->context};
    tw_write(&source, "%s", c->isa->prelude);
    tw_emit_c(&source, lower_for_cpu(c, NULL, NULL), 0);
    Py_SETREF(c->result, PyUnicode_FromString(source.chars));
}

PyObject *tw_py_c_source(PyObject *Py_UNUSED(module), PyObject *arguments) {
    call c = {0};
    c.result = read_cpu_call(&c, arguments) ? Py_NewRef(Py_None) : NULL;
    return guarded(&c, write_c);
}

static void add_remark(void *list, tw_location where, const char *text) {
    if (!PyErr_Occurred()) {
        tw_py_append_new(list, Py_BuildValue("O&iO&", tw_py_text_or_none, where.file, where.line,
                                             tw_py_text_or_none, text));
    }
}

static void find_remarks(void *argument) {
    call *c = argument;
    lower_for_cpu(c, &(tw_remarks){add_remark, c->result}, NULL);
}

PyObject *tw_py_remarks(PyObject *Py_UNUSED(module), PyObject *arguments) {
    call c = {0};
    c.result = read_cpu_call(&c, arguments) ? PyList_New(0) : NULL;
    return guarded(&c, find_remarks);
}

static void lower_for_gpu(void *argument) {
    call *c = argument;
    const tw_function *function =
        tw_tabulate_lists(tw_borrow(&c->context, c->function), &c->target);
    const tw_plan *plan = tw_lower_for_gpu(function, &c->target, &(tw_observer){add_stage, c});
    add_text(c, "plan", tw_print_plan(plan));
    const char *source = tw_emit_cuda(plan);
    const char **names = TW_NEW(&c->context, const char *, plan->kernels.count);
    for (int i = 0; i < plan->kernels.count; i++) {
        names[i] = tw_kernel_name(plan, i);
    }
    PyObject *kernels = PyErr_Occurred() ? NULL : PyList_New(plan->kernels.count);
    for (int i = 0; kernels && i < plan->kernels.count; i++) {
        const tw_kernel_plan *kernel = &plan->kernels.items[i];
        PyList_SET_ITEM(kernels, i,
                        Py_BuildValue("siLL", names[i], tw_count_threads(kernel),
                                      (long long)kernel->shared_bytes,
                                      (long long)kernel->workspace_bytes));
    }
    c->result = Py_BuildValue("NsN", c->result, source, kernels);
}

PyObject *tw_py_gpu_lowering(PyObject *Py_UNUSED(module), PyObject *arguments) {
    call c = {0};
    Py_ssize_t count = 0;
    if (!PyArg_ParseTuple(arguments, "O&iy#", tw_py_finished_function, &c.function,
                          &c.target.capability, &c.target.alignments, &count)) {
        return NULL;
    }
    if (count != c.function->parameters.count) {
        return tw_py_refuse("each parameter needs an alignment");
    }
    c.target = tw_usual_gpu_target(c.target.capability, c.target.alignments);
    c.result = PyDict_New();
    return guarded(&c, lower_for_gpu);
}
