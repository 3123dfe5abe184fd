// _native.Executable: a compiled or intercepted Function.
#ifndef TW_PYTHON_EXECUTABLE_H
#define TW_PYTHON_EXECUTABLE_H

#include "python/signature.h"

// Runs one on the signature that was read from `arguments`. The stream may be NULL.
PyObject *tw_py_run(PyObject *self, tw_signature *signature, PyObject *arguments, PyObject *stream);

#endif
