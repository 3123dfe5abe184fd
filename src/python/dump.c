#include "python/dump.h"

#include "cuda/lower.h"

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
