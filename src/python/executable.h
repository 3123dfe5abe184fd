// _native.Executable: a compiled or intercepted Function.
#ifndef TW_PYTHON_EXECUTABLE_H
#define TW_PYTHON_EXECUTABLE_H

#include "python/signature.h"

typedef struct {
    PyObject ob_base;
    PyObject *program; // a capsule, or else a function that takes a Stepper
    tw_py_function *source;
    int index;
} tw_py_executable;

// NULL if it is intercepted.
const tw_program *tw_py_program_of(const tw_py_executable *e);
// Runs one that is intercepted. `owners` keeps the arguments' memory alive.
PyObject *tw_py_hand_over(PyObject *self, const tw_argument *arguments, PyObject *owners);

// Runs or records one on the signature that was read from `arguments`. The stream may be NULL.
PyObject *tw_py_run(PyObject *self, tw_signature *signature, PyObject *arguments, PyObject *stream);

#endif
