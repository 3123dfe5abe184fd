// _native.Graph: recorded launches in a tw_graph, and the arrays that must stay where they were.
#include "python/executable.h"
#include "python/recording.h"
#include "python/torch.h"

typedef struct {
    PyObject ob_base;
    PyObject *launches, *executables; // tuples of one length
    tw_graph graph;
    tw_py_recorded_array *arrays; // each once
    Py_ssize_t array_count;
} graph_object;

static tw_py_launch *launch_at(const graph_object *self, Py_ssize_t position) {
    return (tw_py_launch *)PyTuple_GET_ITEM(self->launches, position);
}

static tw_status hand_over(const void *state, const tw_argument *Py_UNUSED(arguments),
                           const tw_interrupt *Py_UNUSED(interrupt), tw_error *error) {
    tw_py_launch *launch = (tw_py_launch *)state;
    PyGILState_STATE lock = PyGILState_Ensure();
    PyObject *result = tw_py_hand_over(launch->executable, launch->values, (PyObject *)launch);
    bool has_raised = !result;
    Py_XDECREF(result);
    PyGILState_Release(lock);
    return has_raised ? tw_set_error(error, TW_ERROR_INTERRUPTED, TW_NOWHERE, "Python raised")
                      : TW_OK;
}

static bool add_launch(graph_object *self, Py_ssize_t position) {
    const tw_py_launch *launch = launch_at(self, position);
    const tw_py_executable *recorded = (tw_py_executable *)launch->executable;
    const tw_py_executable *e = (tw_py_executable *)PyTuple_GET_ITEM(self->executables, position);
    if (!Py_IS_TYPE(launch, &tw_py_launch_type) || !Py_IS_TYPE(e, &tw_py_executable_type) ||
        e->source != recorded->source || (e != recorded && !tw_py_program_of(e))) {
        PyErr_SetString(PyExc_TypeError, "expected a Launch, and an Executable of its Function");
        return false;
    }
    tw_error error;
    const tw_program *program = tw_py_program_of(e);
    tw_status status =
        program ? tw_record_launch(&self->graph, program, e->index, launch->values, &error)
                : tw_add_step(&self->graph, (tw_graph_step){NULL, hand_over, launch}, NULL, NULL,
                              &error);
    return status == TW_OK || tw_py_raise(&error);
}

static bool is_same_memory(const tw_py_memory *a, const tw_py_memory *b) {
    return a->data == b->data && a->bytes == b->bytes;
}

// `positions` gives, by an object's address, where it is in the graph's arrays.
static bool add_array(graph_object *self, const tw_py_recorded_array *array, PyObject *positions) {
    PyObject *address = PyLong_FromVoidPtr(array->object);
    PyObject *end = address ? PyLong_FromSsize_t(self->array_count) : NULL;
    PyObject *position = end ? PyDict_SetDefault(positions, address, end) : NULL;
    if (position) {
        tw_py_recorded_array *known = &self->arrays[PyLong_AsSsize_t(position)];
        if (known == &self->arrays[self->array_count] ||
            !is_same_memory(&known->memory, &array->memory)) {
            self->arrays[self->array_count++] = *array;
        } else if (array->is_written) {
            *known = *array;
        }
    }
    Py_XDECREF(address);
    Py_XDECREF(end);
    return position;
}

static bool build(graph_object *self) {
    size_t most = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self->launches); i++) {
        if (!add_launch(self, i)) {
            return false;
        }
        most += (size_t)launch_at(self, i)->array_count;
    }
    self->arrays = PyMem_New(tw_py_recorded_array, most);
    PyObject *positions = self->arrays ? PyDict_New() : PyErr_NoMemory();
    bool ok = positions;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(self->launches); i++) {
        for (Py_ssize_t k = 0; ok && k < launch_at(self, i)->array_count; k++) {
            ok = add_array(self, &launch_at(self, i)->arrays[k], positions);
        }
    }
    Py_XDECREF(positions);
    return ok;
}

static PyObject *graph_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(names)) {
    PyObject *launches = NULL;
    PyObject *executables = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &launches, &PyTuple_Type,
                          &executables)) {
        return NULL;
    }
    if (PyTuple_GET_SIZE(launches) != PyTuple_GET_SIZE(executables)) {
        return PyErr_Format(PyExc_TypeError, "expected an Executable for each Launch");
    }
    graph_object *self = (graph_object *)PyType_GenericAlloc(type, 0);
    if (self) {
        self->launches = Py_NewRef(launches);
        self->executables = Py_NewRef(executables);
        if (!build(self)) {
            Py_CLEAR(self);
        }
    }
    return (PyObject *)self;
}

static bool is_in_place(const tw_py_recorded_array *array) {
    tw_py_memory now;
    if (!tw_py_find_memory(array->object, &now)) {
        return false;
    }
    const char *change = !is_same_memory(&now, &array->memory)   ? "has been resized or moved"
                         : array->is_written && now.is_read_only ? "has been made read-only"
                                                                 : NULL;
    if (change) {
        PyErr_Format(PyExc_RuntimeError,
                     "cannot replay the graph: the array that %s took as %s %s since it was "
                     "recorded; change arrays in place, or record another graph",
                     array->function, array->parameter, change);
    }
    return !change;
}

static bool are_in_place(const graph_object *self) {
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < self->array_count; i++) {
        ok = is_in_place(&self->arrays[i]);
    }
    return ok;
}

static PyObject *check_arrays(PyObject *self, PyObject *Py_UNUSED(none)) {
    return are_in_place((graph_object *)self) ? Py_NewRef(Py_None) : NULL;
}

static bool note_writes(const graph_object *self) {
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < self->array_count; i++) {
        const tw_py_recorded_array *array = &self->arrays[i];
        ok = !array->is_tensor || !array->is_written || tw_py_note_write(array->object);
    }
    return ok;
}

static PyObject *replay(PyObject *object, PyObject *failed) {
    const graph_object *self = (graph_object *)object;
    if (!are_in_place(self) || !note_writes(self)) {
        return NULL;
    }
    tw_error error;
    int finished = 0;
    PyThreadState *thread = PyEval_SaveThread();
    tw_interrupt interrupt = {tw_py_signal_raises, (void *)&thread};
    tw_status status = tw_replay(&self->graph, &interrupt, &finished, &error);
    PyEval_RestoreThread(thread);
    if (status != TW_OK) {
        return PyList_Append(failed, (PyObject *)launch_at(self, finished)) == 0
                   ? tw_py_raise(&error)
                   : NULL;
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static int graph_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((graph_object *)self)->launches);
    return 0;
}

static void graph_dealloc(PyObject *object) {
    graph_object *self = (graph_object *)object;
    PyObject_GC_UnTrack(object);
    tw_release_graph(&self->graph);
    PyMem_Free(self->arrays);
    Py_XDECREF(self->launches);
    Py_XDECREF(self->executables);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef graph_methods[] = {
    {"check_arrays", check_arrays, METH_NOARGS},
    {"replay", replay, METH_O},
    {0},
};

PyTypeObject tw_py_graph_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL)},
    .tp_name = "tilewright._native.Graph",
    .tp_basicsize = sizeof(graph_object),
    .tp_flags = Py_TPFLAGS_HAVE_GC,
    .tp_new = graph_new,
    .tp_traverse = graph_traverse,
    .tp_dealloc = graph_dealloc,
    .tp_methods = graph_methods,
};
