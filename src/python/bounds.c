#include "python/bounds.h"

#include <math.h>

#include "analysis/prover.h"

typedef struct {
    PyObject ob_base;
    tw_context context;
    tw_prover prover;
} py_prover;

// One call from Python. `number` is its argument or its result.
typedef struct {
    tw_prover *prover;
    tw_opcode opcode;
    tw_form a, b;
    int64_t number;
} call;

static void make_constant(void *argument) {
    call *c = argument;
    c->number = tw_constant_form(c->prover, c->number);
}

static void make_unknown(void *argument) {
    call *c = argument;
    c->number = tw_unknown_form(c->prover, c->a, c->b);
}

static void make_result(void *argument) {
    call *c = argument;
    c->number = tw_result_form(c->prover, c->opcode, c->a, c->b);
}

static void find_greatest(void *argument) {
    call *c = argument;
    c->number = tw_greatest_difference(c->prover, c->a, c->b);
}

static bool is_form(PyObject *self, tw_form form, bool is_optional) {
    return (form >= 0 && form < ((py_prover *)self)->prover.forms.count) ||
           (is_optional && form == TW_NO_FORM) || tw_py_refuse("not a form of this prover");
}

static PyObject *run(PyObject *object, void (*work)(void *), call c) {
    py_prover *self = (py_prover *)object;
    tw_error error;
    self->prover.context = &self->context;
    c.prover = &self->prover;
    if (tw_try(&self->context, &error, work, &c) != TW_OK) {
        return tw_py_raise(&error);
    }
    return c.number == INT64_MAX ? PyFloat_FromDouble(INFINITY) : PyLong_FromLongLong(c.number);
}

// Nothing is known of a number that needs more than 64 bits.
static PyObject *constant(PyObject *self, PyObject *number) {
    int overflows = 0;
    call c = {.a = TW_NO_FORM, .b = TW_NO_FORM};
    c.number = PyLong_AsLongLongAndOverflow(number, &overflows);
    return PyErr_Occurred() ? NULL : run(self, overflows ? make_unknown : make_constant, c);
}

static PyObject *unknown(PyObject *self, PyObject *arguments) {
    call c = {.a = TW_NO_FORM, .b = TW_NO_FORM};
    return PyArg_ParseTuple(arguments, "|ii", &c.a, &c.b) && is_form(self, c.a, true) &&
                   is_form(self, c.b, true)
               ? run(self, make_unknown, c)
               : NULL;
}

static PyObject *result(PyObject *self, PyObject *arguments) {
    const char *name = "";
    call c = {0};
    if (!PyArg_ParseTuple(arguments, "sii", &name, &c.a, &c.b) || !is_form(self, c.a, false) ||
        !is_form(self, c.b, false)) {
        return NULL;
    }
    int opcode = tw_opcode_named(name);
    if (opcode < 0 || !tw_is_elementwise((tw_opcode)opcode)) {
        return tw_py_refuse("%s is not an elementwise op", name);
    }
    c.opcode = (tw_opcode)opcode;
    return run(self, make_result, c);
}

static PyObject *greatest_difference(PyObject *self, PyObject *arguments) {
    call c = {0};
    return PyArg_ParseTuple(arguments, "ii", &c.a, &c.b) && is_form(self, c.a, false) &&
                   is_form(self, c.b, false)
               ? run(self, find_greatest, c)
               : NULL;
}

// None unless the form is a constant.
static PyObject *number_of(PyObject *self, PyObject *arguments) {
    tw_form form = 0;
    if (!PyArg_ParseTuple(arguments, "i", &form) || !is_form(self, form, false)) {
        return NULL;
    }
    const tw_linear_form *sum = tw_linear_of(&((py_prover *)self)->prover, form);
    return sum->count == 0 ? PyLong_FromLongLong(sum->constant) : Py_NewRef(Py_None);
}

static void prover_dealloc(PyObject *self) {
    tw_context_release(&((py_prover *)self)->context);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
    {"constant", constant, METH_O},
    {"unknown", unknown, METH_VARARGS},
    {"result", result, METH_VARARGS},
    {"greatest_difference", greatest_difference, METH_VARARGS},
    {"number_of", number_of, METH_VARARGS},
    {0},
};

PyTypeObject tw_py_prover_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL)},
    .tp_name = "tilewright._native.Prover",
    .tp_basicsize = sizeof(py_prover),
    .tp_new = PyType_GenericNew,
    .tp_dealloc = prover_dealloc,
    .tp_methods = methods,
};
