#include "python/recording.h"

#include <structmember.h>

#include "python/executable.h"
#include "python/torch.h"

_Thread_local PyObject *tw_py_recorded_steps;

PyObject *tw_py_recording(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return Py_NewRef(tw_py_recorded_steps ? tw_py_recorded_steps : Py_None);
}

PyObject *tw_py_set_recording(PyObject *Py_UNUSED(module), PyObject *steps) {
    if (steps != Py_None && !PyList_CheckExact(steps)) {
        return PyErr_Format(PyExc_TypeError, "expected a list or None, not %R", steps);
    }
    Py_XSETREF(tw_py_recorded_steps, steps == Py_None ? NULL : Py_NewRef(steps));
    Py_RETURN_NONE;
}

static bool add_array(tw_py_launch *self, tw_py_recorded_array array) {
    if (PyList_Append(self->owners, array.object) < 0 ||
        !tw_py_find_memory(array.object, &array.memory)) {
        return false;
    }
    self->arrays[self->array_count++] = array;
    return true;
}

// A NumPy view does not change when the array that it was taken from is resized, so both count.
static bool add_arrays(tw_py_launch *self, const tw_py_function *source, PyObject *arrays) {
    Py_ssize_t count = arrays ? PyList_GET_SIZE(arrays) : 0;
    self->arrays = PyMem_New(tw_py_recorded_array, 2 * (size_t)count);
    if (!self->arrays) {
        return PyErr_NoMemory();
    }
    const tw_function *function = source->function;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *object = NULL;
        int parameter = 0;
        int is_tensor = PyArg_ParseTuple(PyList_GET_ITEM(arrays, i), "Oi", &object, &parameter)
                            ? tw_py_is_torch_tensor(object)
                            : -1;
        if (is_tensor < 0) {
            return false;
        }
        const char *name = function->parameters.items[parameter].name;
        tw_py_recorded_array array = {
            object, {0}, function->name, name, source->written[parameter], is_tensor};
        tw_py_recorded_array base = {tw_py_numpy_base(object), {0}, function->name, name};
        if (!add_array(self, array) || (base.object && !add_array(self, base))) {
            return false;
        }
    }
    return true;
}

static bool freeze(tw_py_launch *self, const tw_signature *signature) {
    self->owners = signature->owners ? PySequence_List(signature->owners) : PyList_New(0);
    if (!self->owners) {
        return false;
    }
    size_t bytes = (size_t)signature->argument_count * sizeof(tw_argument);
    self->values = PyMem_Malloc(bytes);
    if (!self->values) {
        return PyErr_NoMemory();
    }
    memcpy(self->values, signature->arguments, bytes);
    return add_arrays(self, ((tw_py_executable *)self->executable)->source, signature->arrays);
}

PyObject *tw_py_record(PyObject *executable, const tw_signature *signature, PyObject *arguments) {
    if (signature->is_on_gpu) {
        return tw_py_refuse("a tilewright.Graph records only launches on arrays in the host's "
                            "memory, and these are on a GPU");
    }
    tw_py_launch *self = (tw_py_launch *)PyType_GenericAlloc(&tw_py_launch_type, 0);
    if (!self) {
        return NULL;
    }
    self->executable = Py_NewRef(executable);
    self->arguments = Py_NewRef(arguments);
    self->variant = tw_py_variant();
    bool ok = freeze(self, signature) && PyList_Append(signature->recording, (PyObject *)self) == 0;
    Py_DECREF(self);
    return ok ? Py_NewRef(Py_None) : NULL;
}

void tw_py_attribute_launch(PyObject *steps, PyObject *kernel, PyObject *arguments) {
    Py_ssize_t count = PyList_GET_SIZE(steps);
    if (count > 0 && Py_IS_TYPE(PyList_GET_ITEM(steps, count - 1), &tw_py_launch_type)) {
        tw_py_launch *self = (tw_py_launch *)PyList_GET_ITEM(steps, count - 1);
        Py_XSETREF(self->kernel, Py_NewRef(kernel));
        Py_SETREF(self->arguments, Py_NewRef(arguments));
    }
}

// It never changes once it is recorded, so like a tuple it leaves cycles for others to break.
static int launch_traverse(PyObject *object, visitproc visit, void *arg) {
    const tw_py_launch *self = (tw_py_launch *)object;
    Py_VISIT(self->kernel);
    Py_VISIT(self->arguments);
    Py_VISIT(self->owners);
    return 0;
}

static void launch_dealloc(PyObject *object) {
    tw_py_launch *self = (tw_py_launch *)object;
    PyObject_GC_UnTrack(object);
    Py_XDECREF(self->executable);
    Py_XDECREF(self->kernel);
    Py_XDECREF(self->arguments);
    Py_XDECREF(self->owners);
    PyMem_Free(self->values);
    PyMem_Free(self->arrays);
    Py_TYPE(object)->tp_free(object);
}

static PyMemberDef launch_members[] = {
    {"executable", T_OBJECT, offsetof(tw_py_launch, executable), READONLY},
    {"kernel", T_OBJECT, offsetof(tw_py_launch, kernel), READONLY},
    {"arguments", T_OBJECT, offsetof(tw_py_launch, arguments), READONLY},
    {"variant", T_LONG, offsetof(tw_py_launch, variant), READONLY},
    {0},
};

PyTypeObject tw_py_launch_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL)},
    .tp_name = "tilewright._native.Launch",
    .tp_basicsize = sizeof(tw_py_launch),
    .tp_flags = Py_TPFLAGS_HAVE_GC,
    .tp_traverse = launch_traverse,
    .tp_dealloc = launch_dealloc,
    .tp_members = launch_members,
};
