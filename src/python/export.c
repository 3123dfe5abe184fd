// _native.export and _native.load.
#include "python/native.h"

#include "driver/export.h"

// NULL, with an exception set, unless the list has an entry to suit each parameter.
static tw_required_shape *read_shapes(PyObject *list, const tw_values *parameters) {
    tw_required_shape *shapes = PyMem_Calloc((size_t)parameters->count, sizeof *shapes);
    if (!shapes) {
        return (void *)PyErr_NoMemory();
    }
    for (int i = 0; i < parameters->count && !PyErr_Occurred(); i++) {
        PyObject *entry = PyList_GetItem(list, i);
        PyObject *extents = NULL;
        int is_narrow = 0;
        bool ok = entry && PyArg_ParseTuple(entry, "Op", &extents, &is_narrow);
        for (int axis = 0; ok && axis < parameters->items[i]->type.rank; axis++) {
            PyObject *extent = PyTuple_GetItem(extents, axis);
            shapes[i].extents[axis] = extent ? PyLong_AsLongLong(extent) : 0;
            ok = !PyErr_Occurred();
        }
        shapes[i].is_narrow = is_narrow;
    }
    if (PyErr_Occurred()) {
        PyMem_Free(shapes);
        return NULL;
    }
    return shapes;
}

PyObject *tw_py_export(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tw_function *function = NULL;
    PyObject *list = NULL;
    PyObject *directory = NULL;
    tw_export_names names = {0};
    tw_options options = {0};
    if (!PyArg_ParseTuple(arguments, "O&OO&ssz", tw_py_finished_function, &function, &list,
                          PyUnicode_FSConverter, &directory, &names.stem, &names.symbol,
                          &options.isa)) {
        return NULL;
    }
    tw_required_shape *shapes = read_shapes(list, &function->body->arguments);
    if (!shapes) {
        Py_DECREF(directory);
        return NULL;
    }
    names.directory = PyBytes_AS_STRING(directory);
    const char *isa = NULL;
    tw_error error;
    PyThreadState *thread = PyEval_SaveThread();
    options.interrupt = &(tw_interrupt){tw_py_signal_raises, (void *)&thread};
    tw_status status = tw_export(function, shapes, names, options, &isa, &error);
    PyEval_RestoreThread(thread);
    PyMem_Free(shapes);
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
    if (!ok && error.status == TW_ERROR_TOOLCHAIN) {
        Py_RETURN_NONE;
    }
    return ok ? tw_py_executable_of(program, PyTuple_GET_ITEM(arguments, 0)) : tw_py_raise(&error);
}
