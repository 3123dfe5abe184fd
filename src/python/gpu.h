// Launches on a GPU, and NVRTC.
#ifndef TW_PYTHON_GPU_H
#define TW_PYTHON_GPU_H

#include "python/signature.h"

// Runs a function with the bound signature of arrays that are on a GPU. The stream may be NULL or
// None, for the one that the arrays' library is using.
PyObject *tw_py_launch_on_gpu(tw_py_function *source, const tw_signature *signature,
                              PyObject *stream);

PyObject *tw_py_run_nvrtc(PyObject *module, PyObject *arguments);

#endif
