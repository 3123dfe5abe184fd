// Launches on a GPU.
#ifndef TW_PYTHON_GPU_H
#define TW_PYTHON_GPU_H

#include "python/signature.h"

// Runs a function with the bound signature of arrays that are on a GPU. The stream may be NULL or
// None, for the one that the arrays' library is using.
PyObject *tw_py_launch_on_gpu(tw_py_function *source, const tw_signature *signature,
                              PyObject *stream);

// A new reference to the bytes that tw_find_nvrtc takes as its directories.
PyObject *tw_py_nvrtc_directories(void);

#endif
