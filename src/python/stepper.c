// _native.Stepper: the interpreter under a debugger's control.
#include "interp/stepper.h"
#include "python/native.h"
#include "python/signature.h"

typedef struct {
    PyObject ob_base;
    tw_stepper *stepper;
    PyObject *kept; // the function, and whatever owns the arrays
} stepper_object;

static tw_stepper *stepper_of(PyObject *self) {
    return ((stepper_object *)self)->stepper;
}

static PyObject *number_or_none(int64_t number) {
    return number < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(number);
}

static bool start(stepper_object *self, PyObject *arguments, const tw_function *function,
                  tw_signature *signature) {
    self->kept = Py_BuildValue("OO", arguments, signature->owners ? signature->owners : Py_None);
    if (!self->kept || !tw_bind_signature(signature, function)) {
        return false;
    }
    tw_error error;
    return tw_new_stepper(function, signature->arguments, &self->stepper, &error) == TW_OK ||
           tw_py_raise(&error);
}

static PyObject *stepper_new(PyTypeObject *type, PyObject *arguments,
                             PyObject *Py_UNUSED(keywords)) {
    const tw_function *function = NULL;
    PyObject *values = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O", tw_py_finished_function, &function, &values)) {
        return NULL;
    }
    tw_signature signature;
    PyObject *self =
        tw_read_signature(&signature, values, Py_False) ? type->tp_alloc(type, 0) : NULL;
    if (self && !start((stepper_object *)self, arguments, function, &signature)) {
        Py_CLEAR(self);
    }
    tw_release_signature(&signature);
    return self;
}

static void stepper_dealloc(PyObject *self) {
    tw_free_stepper(stepper_of(self));
    Py_XDECREF(((stepper_object *)self)->kept);
    Py_TYPE(self)->tp_free(self);
}

static bool signal_raises(void *Py_UNUSED(state)) {
    return PyErr_CheckSignals() != 0;
}

static PyObject *resume(PyObject *self, PyObject *wanted) {
    Py_buffer bytes;
    if (PyObject_GetBuffer(wanted, &bytes, PyBUF_SIMPLE) < 0) {
        return NULL;
    }
    tw_error error;
    int64_t mark = TW_NO_MARK;
    tw_status status = tw_resume(stepper_of(self), (tw_stops){bytes.buf, bytes.len},
                                 &(tw_interrupt){signal_raises}, &mark, &error);
    PyBuffer_Release(&bytes);
    return status == TW_OK ? number_or_none(mark) : tw_py_raise(&error);
}

static PyObject *block(PyObject *self, PyObject *Py_UNUSED(none)) {
    return number_or_none(tw_current_block(stepper_of(self)));
}

static PyObject *block_states(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *states = PyBytes_FromStringAndSize(NULL, tw_block_count(stepper_of(self)));
    for (Py_ssize_t i = 0; states && i < PyBytes_GET_SIZE(states); i++) {
        PyBytes_AS_STRING(states)[i] = (char)tw_state_of_block(stepper_of(self), i);
    }
    return states;
}

static PyObject *switch_block(PyObject *self, PyObject *argument) {
    int64_t number = PyLong_AsLongLong(argument);
    if (PyErr_Occurred()) {
        return NULL;
    }
    tw_error error;
    int64_t mark = TW_NO_MARK;
    return tw_switch_block(stepper_of(self), number, &mark, &error) == TW_OK ? number_or_none(mark)
                                                                             : tw_py_raise(&error);
}

static PyObject *tuple_of(const int64_t *numbers, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

static PyObject *operands(PyObject *self, PyObject *argument) {
    const tw_op *mark = tw_find_mark(stepper_of(self), PyLong_AsLongLong(argument));
    if (!mark) {
        return PyErr_Occurred() ? NULL : tw_py_refuse("there is no such mark");
    }
    PyObject *list = PyList_New(mark->operands.count);
    for (int i = 0; list && i < mark->operands.count; i++) {
        const tw_type *type = &tw_operand(mark, i)->type;
        tw_elements_in_memory found = tw_inspect(stepper_of(self), tw_operand(mark, i));
        PyObject *entry =
            Py_BuildValue("s(NL)LNN", tw_dtypes[type->dtype].name, PyLong_FromVoidPtr(found.buffer),
                          (long long)found.buffer_bytes, (long long)found.offset,
                          tuple_of(found.dim, type->rank), tuple_of(found.stride, type->rank));
        if (!entry || PyList_SetItem(list, i, entry) < 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static PyMethodDef methods[] = {
    {"resume", resume, METH_O},
    {"block", block, METH_NOARGS},
    {"block_states", block_states, METH_NOARGS},
    {"switch", switch_block, METH_O},
    {"operands", operands, METH_O},
    {0},
};

PyTypeObject tw_py_stepper_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL)},
    .tp_name = "tilewright._native.Stepper",
    .tp_basicsize = sizeof(stepper_object),
    .tp_new = stepper_new,
    .tp_dealloc = stepper_dealloc,
    .tp_methods = methods,
};
