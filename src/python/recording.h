// _native.Launch: what a launch leaves, instead of running, while its thread records a graph.
#ifndef TW_PYTHON_RECORDING_H
#define TW_PYTHON_RECORDING_H

#include "python/arrays.h"
#include "python/signature.h"

typedef struct {
    PyObject *object; // borrowed from the launch
    tw_py_memory memory;
    const char *function, *parameter;
    bool is_written, is_tensor;
} tw_py_recorded_array;

typedef struct {
    PyObject ob_base;
    PyObject *executable;
    PyObject *kernel, *arguments; // the dispatcher, if there was one, and what it was given
    PyObject *owners;             // of the arrays, and of the views in `values`
    long variant;
    tw_argument *values;
    tw_py_recorded_array *arrays;
    Py_ssize_t array_count;
} tw_py_launch;

extern PyTypeObject tw_py_launch_type;

// The list to which this thread's launches are added, or NULL if they run.
extern _Thread_local PyObject *tw_py_recorded_steps;

PyObject *tw_py_recording(PyObject *module, PyObject *none);
PyObject *tw_py_set_recording(PyObject *module, PyObject *steps);

// Adds a launch to the signature's `recording`. The signature is bound.
PyObject *tw_py_record(PyObject *executable, const tw_signature *signature, PyObject *arguments);
// Says which kernel made the latest launch, so that a failure can be put in its dialect's terms.
void tw_py_attribute_launch(PyObject *steps, PyObject *kernel, PyObject *arguments);

#endif
