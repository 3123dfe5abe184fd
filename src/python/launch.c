// _native.Executable and _native.Dispatcher. A launch with a known signature runs no Python.
#include "python/dump.h"
#include "python/gpu.h"
#include "python/native.h"
#include "python/signature.h"
#include "runtime/program.h"

typedef struct {
    PyObject ob_base;
    PyObject *program; // a capsule, or else a function that takes a Stepper
    tw_py_function *source;
    int index;
} executable;

typedef struct {
    PyObject ob_base;
    PyObject *constants;
    PyObject *executables; // a dict, by signature
} dispatcher;

bool tw_py_signal_raises(void *state) {
    PyThreadState **thread = (PyThreadState **)state;
    PyEval_RestoreThread(*thread);
    bool raises = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    *thread = PyEval_SaveThread();
    return raises;
}

static PyObject *hand_over(const executable *e, const tw_signature *signature,
                           PyObject *arguments) {
    PyObject *owners = PyTuple_Pack(2, arguments, signature->owners ? signature->owners : Py_None);
    PyObject *stepper = owners ? tw_py_new_stepper(e->source, signature->arguments, owners) : NULL;
    PyObject *result = stepper ? PyObject_CallOneArg(e->program, stepper) : NULL;
    Py_XDECREF(owners);
    Py_XDECREF(stepper);
    return result;
}

static PyObject *run(const executable *e, tw_signature *signature, PyObject *arguments,
                     PyObject *stream) {
    if (!tw_bind_signature(signature, e->source->function) ||
        !tw_py_announce_launch(e->source, signature)) {
        return NULL;
    }
    if (!PyCapsule_CheckExact(e->program)) {
        return signature->is_on_gpu
                   ? tw_py_refuse("the checker and the debugger need arrays in the host's memory")
                   : hand_over(e, signature, arguments);
    }
    if (signature->is_on_gpu) {
        return tw_py_launch_on_gpu(e->source, signature, stream);
    }
    const tw_program *program = PyCapsule_GetPointer(e->program, NULL);
    tw_error error;
    PyThreadState *thread = PyEval_SaveThread();
    tw_interrupt interrupt = {tw_py_signal_raises, (void *)&thread};
    tw_status status = tw_launch(program, e->index, signature->arguments, &interrupt, &error);
    PyEval_RestoreThread(thread);
    if (status != TW_OK) {
        return tw_py_raise(&error);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *executable_call(PyObject *self, PyObject *arguments,
                                 PyObject *Py_UNUSED(keywords)) {
    tw_signature signature;
    PyObject *result = tw_read_signature(&signature, arguments, Py_False)
                           ? run((executable *)self, &signature, arguments, NULL)
                           : NULL;
    tw_release_signature(&signature);
    return result;
}

static void executable_dealloc(PyObject *self) {
    Py_DECREF(((executable *)self)->program);
    Py_DECREF(((executable *)self)->source);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *take_profile(PyObject *self, PyObject *Py_UNUSED(none)) {
    const executable *e = (executable *)self;
    return tw_py_take_profile(PyCapsule_CheckExact(e->program)
                                  ? tw_profile_of(PyCapsule_GetPointer(e->program, NULL), e->index)
                                  : NULL);
}

static PyMethodDef executable_methods[] = {{"take_profile", take_profile, METH_NOARGS}, {0}};

PyTypeObject tw_py_executable_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL)},
    .tp_name = "tilewright._native.Executable",
    .tp_basicsize = sizeof(executable),
    .tp_dealloc = executable_dealloc,
    .tp_call = executable_call,
    .tp_methods = executable_methods,
};

static void free_program(PyObject *capsule) {
    tw_free_program(PyCapsule_GetPointer(capsule, NULL));
}

static PyObject *new_executable(PyObject *program, PyObject *source, int index) {
    executable *e = PyObject_New(executable, &tw_py_executable_type);
    if (e) {
        e->program = Py_NewRef(program);
        e->source = (tw_py_function *)Py_NewRef(source);
        e->index = index;
    }
    return (PyObject *)e;
}

static PyObject *capsule_of(tw_program *program) {
    PyObject *capsule = PyCapsule_New(program, NULL, free_program);
    if (!capsule) {
        tw_free_program(program);
    }
    return capsule;
}

PyObject *tw_py_executable_of(tw_program *program, PyObject *source) {
    PyObject *capsule = capsule_of(program);
    PyObject *result = capsule ? new_executable(capsule, source, 0) : NULL;
    Py_XDECREF(capsule);
    return result;
}

int tw_py_finished_function(PyObject *object, void *function) {
    if (!Py_IS_TYPE(object, &tw_py_function_type) || !((tw_py_function *)object)->is_finished) {
        PyErr_Format(PyExc_TypeError, "expected a finished Function, not %R", object);
        return 0;
    }
    *(const tw_function **)function = ((tw_py_function *)object)->function;
    return 1;
}

PyObject *tw_py_intercept(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tw_function *function = NULL;
    PyObject *driver = NULL;
    return PyArg_ParseTuple(arguments, "O&O", tw_py_finished_function, &function, &driver)
               ? new_executable(driver, PyTuple_GET_ITEM(arguments, 0), 0)
               : NULL;
}

static PyObject *compile_program(PyObject *sources, tw_options options) {
    int count = (int)PyTuple_GET_SIZE(sources);
    const tw_function **functions = PyMem_New(const tw_function *, (size_t)count);
    if (!functions) {
        return PyErr_NoMemory();
    }
    for (int i = 0; i < count; i++) {
        if (!tw_py_finished_function(PyTuple_GET_ITEM(sources, i), (void *)&functions[i])) {
            PyMem_Free((void *)functions);
            return NULL;
        }
    }
    tw_program *program = NULL;
    tw_error error;
    PyThreadState *thread = PyEval_SaveThread();
    options.interrupt = &(tw_interrupt){tw_py_signal_raises, (void *)&thread};
    tw_status status = tw_compile(functions, count, options, &program, &error);
    PyEval_RestoreThread(thread);
    PyMem_Free((void *)functions);
    return status == TW_OK ? capsule_of(program) : tw_py_raise(&error);
}

PyObject *tw_py_compile(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"target", "isa", "timeout", "profiles", NULL};
    tw_options options = {0};
    int profiles = 0;
    PyObject *none = PyTuple_New(0);
    bool ok =
        none && PyArg_ParseTupleAndKeywords(none, keywords, "|zzdp", names, &options.target,
                                            &options.isa, &options.timeout_seconds, &profiles);
    options.profiles = profiles;
    Py_XDECREF(none);
    PyObject *program = ok ? compile_program(arguments, options) : NULL;
    PyObject *list = program ? PyList_New(PyTuple_GET_SIZE(arguments)) : NULL;
    for (int i = 0; list && i < PyTuple_GET_SIZE(arguments); i++) {
        PyObject *e = new_executable(program, PyTuple_GET_ITEM(arguments, i), i);
        if (e) {
            PyList_SET_ITEM(list, i, e);
        } else {
            Py_CLEAR(list);
        }
    }
    Py_XDECREF(program);
    return list;
}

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
        if (item && !PyIndex_Check(item)) {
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

PyObject *tw_py_set_variant(PyObject *Py_UNUSED(module), PyObject *number) {
    variant = PyLong_AsLong(number);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

// A new reference.
static PyObject *find_executable(dispatcher *self, const tw_signature *signature,
                                 PyObject *arguments) {
    PyObject *key = tw_signature_key(signature);
    key = key && variant ? Py_BuildValue("Nl", key, variant) : key;
    PyObject *found = key ? Py_XNewRef(PyDict_GetItemWithError(self->executables, key)) : NULL;
    if (!found && key && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        tw_py_refuse("a constant argument must be hashable, as numbers, strings and tuples are");
    } else if (!found && !PyErr_Occurred()) {
        found = PyObject_CallMethod((PyObject *)self, "_specialize", "(O)", arguments);
        if (found && PyDict_SetItem(self->executables, key, found) < 0) {
            Py_CLEAR(found);
        }
    }
    Py_XDECREF(key);
    return found;
}

static PyObject *dispatch(PyObject *object, PyObject *const *arguments, Py_ssize_t count) {
    dispatcher *self = (dispatcher *)object;
    if (count < 1 || count > 3 || !self->executables) {
        return PyErr_Format(PyExc_TypeError, "expected arguments, and perhaps a grid and a stream");
    }
    tw_signature signature;
    bool ok = tw_read_signature(&signature, arguments[0], self->constants) &&
              (count == 1 || add_grid(&signature, arguments[1]));
    PyObject *found = ok ? find_executable(self, &signature, arguments[0]) : NULL;
    PyObject *result = NULL;
    if (found) {
        result = Py_IS_TYPE(found, &tw_py_executable_type)
                     ? run((executable *)found, &signature, arguments[0],
                           count > 2 ? arguments[2] : NULL)
                     : PyObject_CallOneArg(found, arguments[0]);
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
    Py_XSETREF(self->executables, PyDict_New());
    return self->executables ? 0 : -1;
}

static int dispatcher_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((dispatcher *)self)->executables);
    return 0;
}

static void dispatcher_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((dispatcher *)self)->constants);
    Py_XDECREF(((dispatcher *)self)->executables);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef dispatcher_methods[] = {
    {"_dispatch", (PyCFunction)(void (*)(void))dispatch, METH_FASTCALL},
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
};
