// _native.export and _native.load.
#include "runtime/export.h"
#include "python/native.h"

PyObject *tw_py_export(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tw_function *function = NULL;
    PyObject *directory = NULL;
    tw_export_names names = {0};
    tw_options options = {0};
    if (!PyArg_ParseTuple(arguments, "O&O&ss|z", tw_py_finished_function, &function,
                          PyUnicode_FSConverter, &directory, &names.stem, &names.symbol,
                          &options.isa)) {
        return NULL;
    }
    names.directory = PyBytes_AS_STRING(directory);
    const char *isa = NULL;
    tw_error error;
    PyThreadState *thread = PyEval_SaveThread();
    options.interrupt = &(tw_interrupt){tw_py_signal_raises, (void *)&thread};
    tw_status status = tw_export(function, names, options, &isa, &error);
    PyEval_RestoreThread(thread);
    Py_DECREF(directory);
    if (status == TW_ERROR_NO_COMPILER) {
        Py_RETURN_NONE;
    }
    return status == TW_OK ? PyUnicode_FromString(isa) : tw_py_raise(&error);
}

PyObject *tw_py_load(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tw_function *function = NULL;
    PyObject *path = NULL;
    const char *symbol = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&s", tw_py_finished_function, &function,
                          PyUnicode_FSConverter, &path, &symbol)) {
        return NULL;
    }
    void *library = NULL;
    tw_machine_code code;
    tw_program *program = NULL;
    tw_error error;
    bool ok = tw_open_export(PyBytes_AS_STRING(path), symbol, &library, &code, &error) == TW_OK &&
              tw_adopt_library(function, library, &code, &program, &error) == TW_OK;
    Py_DECREF(path);
    return ok ? tw_py_executable_of(program, PyTuple_GET_ITEM(arguments, 0)) : tw_py_raise(&error);
}
