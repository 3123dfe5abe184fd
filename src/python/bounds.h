// _native.Prover: bounds on run-time integers, for the front ends. See analysis/prover.h.
#ifndef TW_PYTHON_BOUNDS_H
#define TW_PYTHON_BOUNDS_H

#include "python/native.h"

extern PyTypeObject tw_py_prover_type;

#endif
