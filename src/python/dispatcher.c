// _native.Dispatcher. A launch with a known signature runs no Python.
#include "python/executable.h"

#include <structmember.h>

#include "python/guards.h"
#include "python/recording.h"

typedef struct {
    PyObject ob_base;
    PyObject *constants;
    PyObject *versions; // a dict by signature, of tuples of (Guards, executable, ...)
    PyObject *latest_leaves;
} dispatcher;

PyObject *tw_py_describe(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *values = NULL;
    PyObject *constants = NULL;
    if (!PyArg_ParseTuple(arguments, "OO", &values, &constants)) {
        return NULL;
    }
    tw_signature signature;
    PyObject *result =
        tw_read_signature(&signature, values, constants) ? tw_describe_signature(&signature) : NULL;
    tw_release_signature(&signature);
    return result;
}

static bool add_grid(tw_signature *signature, PyObject *grid) {
    enum { AXES = 3, MAX_EXTENT = (1 << 24) - 1 }; // cuTile's limits
    if (!PyTuple_Check(grid)) {
        return tw_py_refuse("the grid must be a tuple, not %s", Py_TYPE(grid)->tp_name);
    }
    if (PyTuple_GET_SIZE(grid) > AXES) {
        return tw_py_refuse("the grid must have at most 3 axes, not %zd", PyTuple_GET_SIZE(grid));
    }
    double blocks = 1;
    for (int axis = 0; axis < AXES; axis++) {
        PyObject *item = axis < PyTuple_GET_SIZE(grid) ? PyTuple_GET_ITEM(grid, axis) : NULL;
        if (item && !PyLong_CheckExact(item) && !PyIndex_Check(item)) {
            return tw_py_refuse("axis %d of the grid must be an integer, not %s", axis,
                                Py_TYPE(item)->tp_name);
        }
        Py_ssize_t extent = item ? PyNumber_AsSsize_t(item, NULL) : 1;
        if (extent == -1 && PyErr_Occurred()) {
            return false;
        }
        if (extent < 0 || extent > MAX_EXTENT) {
            return tw_py_refuse("axis %d of the grid must be from 0 to %d, not %zd", axis,
                                MAX_EXTENT, extent);
        }
        if (!tw_add_scalar(signature, extent)) {
            return false;
        }
        blocks *= (double)extent;
    }
    return blocks <= 0x1p60 || tw_py_refuse("the grid has more than 2^60 blocks");
}

// While a tool is on, kernels are built for it and kept apart from the usual ones.
static long variant;

long tw_py_variant(void) {
    return variant;
}

PyObject *tw_py_set_variant(PyObject *Py_UNUSED(module), PyObject *number) {
    variant = PyLong_AsLong(number);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

// A new reference, or NULL, perhaps with an exception set.
static PyObject *first_that_holds(PyObject *versions, PyObject *objects) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(versions); i++) {
        PyObject *version = PyTuple_GET_ITEM(versions, i);
        PyObject *guards = PyTuple_GetItem(version, 0);
        int holds = guards ? tw_py_guards_hold(guards, objects) : -1;
        if (holds != 0) {
            return holds > 0 ? Py_XNewRef(PyTuple_GetItem(version, 1)) : NULL;
        }
    }
    return NULL;
}

// A new reference.
static PyObject *find_executable(dispatcher *self, const tw_signature *signature,
                                 PyObject *arguments) {
    PyObject *key = tw_signature_key(signature, &self->latest_leaves);
    key = key && variant ? Py_BuildValue("Nl", key, variant) : key;
    PyObject *versions = key ? Py_XNewRef(PyDict_GetItemWithError(self->versions, key)) : NULL;
    PyObject *found = versions ? first_that_holds(versions, signature->objects) : NULL;
    if (!found && !PyErr_Occurred()) {
        PyObject *objects = signature->objects ? Py_NewRef(signature->objects) : PyList_New(0);
        found =
            PyObject_CallMethod((PyObject *)self, "_add_version", "OON", key, arguments, objects);
    }
    Py_XDECREF(versions);
    Py_XDECREF(key);
    return found;
}

PyObject *tw_py_dispatch(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
    dispatcher *self = (dispatcher *)object;
    if (count < 1 || count > 3 || !self->versions) {
        return PyErr_Format(PyExc_TypeError, "expected arguments, and perhaps a grid and a stream");
    }
    tw_signature signature;
    bool ok = tw_read_signature(&signature, arguments[0], self->constants) &&
              (count == 1 || add_grid(&signature, arguments[1]));
    PyObject *found = ok ? find_executable(self, &signature, arguments[0]) : NULL;
    PyObject *result = NULL;
    if (found) {
        result = Py_IS_TYPE(found, &tw_py_executable_type)
                     ? tw_py_run(found, &signature, arguments[0], count > 2 ? arguments[2] : NULL)
                     : PyObject_CallOneArg(found, arguments[0]);
    }
    if (result && signature.recording) {
        tw_py_attribute_launch(signature.recording, object, arguments[0]);
    }
    Py_XDECREF(found);
    tw_release_signature(&signature);
    return result;
}

static int dispatcher_init(PyObject *object, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    dispatcher *self = (dispatcher *)object;
    PyObject *constants = NULL;
    if (!PyArg_ParseTuple(arguments, "O", &constants)) {
        return -1;
    }
    Py_XSETREF(self->constants, Py_NewRef(constants));
    Py_XSETREF(self->versions, PyDict_New());
    return self->versions ? 0 : -1;
}

static int dispatcher_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((dispatcher *)self)->versions);
    return 0;
}

static void dispatcher_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((dispatcher *)self)->constants);
    Py_XDECREF(((dispatcher *)self)->latest_leaves);
    Py_XDECREF(((dispatcher *)self)->versions);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef dispatcher_methods[] = {
    {"_dispatch", (PyCFunction)(void (*)(void))tw_py_dispatch, METH_FASTCALL},
    {0},
};

static PyMemberDef dispatcher_members[] = {
    {"_versions", T_OBJECT_EX, offsetof(dispatcher, versions), READONLY},
    {0},
};

PyTypeObject tw_py_dispatcher_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL)},
    .tp_name = "tilewright._native.Dispatcher",
    .tp_basicsize = sizeof(dispatcher),
    .tp_flags = Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = dispatcher_init,
    .tp_traverse = dispatcher_traverse,
    .tp_dealloc = dispatcher_dealloc,
    .tp_methods = dispatcher_methods,
    .tp_members = dispatcher_members,
};
