// What `tilewright dump` sees of launches.
#ifndef TW_PYTHON_DUMP_H
#define TW_PYTHON_DUMP_H

#include "python/signature.h"

// Tells the watcher of launches, if there is one. False if that raises.
bool tw_py_announce_launch(tw_py_function *source, const tw_signature *signature);

PyObject *tw_py_watch_launches(PyObject *module, PyObject *watcher);

#endif
