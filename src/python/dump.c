#include "python/dump.h"

#include "cpu/emit.h"
#include "cpu/isa.h"
#include "cuda/emit/emit.h"
#include "cuda/lower.h"
#include "cuda/runtime/nvrtc.h"
#include "ir/text.h"
#include "python/gpu.h"

static PyObject *launch_watcher;

PyObject *tw_py_watch_launches(PyObject *Py_UNUSED(module), PyObject *watcher) {
    Py_XSETREF(launch_watcher, watcher == Py_None ? NULL : Py_NewRef(watcher));
    Py_RETURN_NONE;
}

bool tw_py_announce_launch(tw_py_function *source, const tw_signature *signature) {
    if (!launch_watcher) {
        return true;
    }
    const tw_function *function = source->function;
    PyObject *alignments = PyBytes_FromStringAndSize(NULL, function->parameters.count);
    if (!alignments) {
        return false;
    }
    tw_find_alignments(function, signature->arguments, (uint8_t *)PyBytes_AS_STRING(alignments));
    PyObject *result = PyObject_CallFunction(launch_watcher, "sON", function->name,
                                             (PyObject *)source, alignments);
    Py_XDECREF(result);
    return result;
}

// One call from Python. Its work may leave by tw_fail, so it holds no reference but `result`.
typedef struct {
    tw_context context;
    const tw_function *function;
    tw_gpu_target target;
    const char *source, *directories;
    tw_nvrtc_outputs made;
    PyObject *result;
} call;

static PyObject *guarded(call *c, void (*work)(void *)) {
    tw_error error;
    tw_status status = tw_try(&c->context, &error, work, c);
    tw_context_release(&c->context);
    if (status != TW_OK || PyErr_Occurred()) {
        Py_CLEAR(c->result);
    }
    return status == TW_OK || PyErr_Occurred() ? c->result : tw_py_raise(&error);
}

static const tw_function *borrowed(call *c) {
    tw_function *function = TW_NEW(&c->context, tw_function, 1);
    *function = *c->function;
    function->context = &c->context;
    return function;
}

static void write_c(void *argument) {
    call *c = argument;
    const tw_isa *isa = NULL;
    tw_error error;
    if (tw_find_isa(NULL, &isa, &error) != TW_OK) {
        tw_py_raise(&error);
        return;
    }
    tw_text source = {.context = &c->context};
    tw_write(&source, "%s", isa->prelude);
    tw_emit_c(&source, tw_lower_for_cpu(borrowed(c), &(tw_machine_model){isa->lanes}, NULL), 0);
    c->result = PyUnicode_FromString(source.chars);
}

PyObject *tw_py_c_source(PyObject *Py_UNUSED(module), PyObject *function) {
    call c = {0};
    return tw_py_finished_function(function, (void *)&c.function) ? guarded(&c, write_c) : NULL;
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

static void lower_for_gpu(void *argument) {
    call *c = argument;
    const tw_plan *plan = tw_lower_for_gpu(borrowed(c), &c->target, &(tw_observer){add_stage, c});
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
                        Py_BuildValue("siLL", names[i], 1 << kernel->thread_bits,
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
    c.result = PyDict_New();
    return c.result ? guarded(&c, lower_for_gpu) : NULL;
}

static void run_nvrtc(void *argument) {
    call *c = argument;
    tw_nvrtc nvrtc =
        tw_find_nvrtc(&c->context, c->directories, c->target.capability, TW_NEWEST_NVRTC);
    c->made = tw_run_nvrtc(&c->context, &nvrtc, c->source);
}

PyObject *tw_py_run_nvrtc(PyObject *Py_UNUSED(module), PyObject *arguments) {
    call c = {0};
    PyObject *directories = PyArg_ParseTuple(arguments, "si", &c.source, &c.target.capability)
                                ? tw_py_nvrtc_directories()
                                : NULL;
    c.directories = directories ? PyBytes_AsString(directories) : NULL;
    if (c.directories) {
        tw_error error;
        PyThreadState *thread = PyEval_SaveThread();
        tw_status status = tw_try(&c.context, &error, run_nvrtc, &c);
        PyEval_RestoreThread(thread);
        c.result = status == TW_OK
                       ? Py_BuildValue("y#ss", c.made.cubin.data, (Py_ssize_t)c.made.cubin.size,
                                       c.made.ptx.data, c.made.log.data)
                       : tw_py_raise(&error);
    }
    tw_context_release(&c.context);
    Py_XDECREF(directories);
    return c.result;
}
