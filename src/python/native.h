// What the parts of the extension share. python/tilewright/_native.pyi describes it from outside.
#ifndef TW_PYTHON_NATIVE_H
#define TW_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "ir/ir.h"

typedef struct {
    PyObject ob_base;
    tw_context context;
    tw_function *function;
    // Python's handles are positions in these.
    tw_values values;
    struct {
        tw_block **items;
        int count, capacity;
    } blocks;
    const char *file; // the latest, which the next op is likely to share
    bool is_finished; // and so never changes again
} tw_py_function;

extern PyTypeObject tw_py_function_type, tw_py_executable_type, tw_py_dispatcher_type;
extern PyObject *tw_py_error_type;

// Each raises _native.Error and returns NULL.
PyObject *tw_py_raise(const tw_error *error);
PyObject *tw_py_refuse(const char *format, ...) TW_PRINTF(1);

PyObject *tw_py_parse(PyObject *module, PyObject *text);
PyObject *tw_py_evaluate(PyObject *module, PyObject *arguments);
PyObject *tw_py_lowering(PyObject *module, PyObject *arguments);
PyObject *tw_py_compile(PyObject *module, PyObject *arguments, PyObject *keywords);
PyObject *tw_py_describe(PyObject *module, PyObject *arguments);

#endif
