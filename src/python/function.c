// _native.Function: the IR builder, for the front ends.
#include "python/native.h"

#include <structmember.h>

#include "analysis/alias.h"
#include "ir/element.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "passes/passes.h"

// One call from Python. Its work may leave by tw_fail, so it holds no reference but `result`.
typedef struct {
    tw_py_function *self;
    PyObject *arguments;
    PyObject *result;
} call;

static PyObject *guarded(PyObject *self, PyObject *arguments, void (*work)(void *)) {
    call c = {(tw_py_function *)self, arguments};
    tw_error error;
    if (tw_try(&c.self->context, &error, work, &c) == TW_OK) {
        return c.result;
    }
    Py_XDECREF(c.result);
    return PyErr_Occurred() ? NULL : tw_py_raise(&error);
}

// A Python exception that is already set takes the place of this failure.
static void require(const call *c, bool holds, const char *what) {
    if (!holds || PyErr_Occurred()) {
        tw_fail(&c->self->context, TW_ERROR_INTERNAL, TW_NOWHERE,
                "this is a bug in Tilewright: the builder was given a wrong %s", what);
    }
}

static const char *kept(const call *c, const char *string) {
    return tw_copy_string(&c->self->context, string, strlen(string));
}

static long below(const call *c, PyObject *number, long limit) {
    long value = PyLong_AsLong(number);
    require(c, value >= 0 && value < limit, "handle");
    return value;
}

static tw_block *block_of(const call *c, PyObject *handle) {
    require(c, !c->self->is_finished, "function");
    return c->self->blocks.items[below(c, handle, c->self->blocks.count)];
}

static PyObject *handle_of(const call *c, tw_value *value) {
    TW_PUSH(&c->self->context, &c->self->values, value);
    return PyLong_FromLong(c->self->values.count - 1);
}

static tw_type type_of(const call *c, PyObject *description) {
    const char *dtype = "";
    PyObject *shape = NULL;
    int is_array = 0;
    int is_tensor = 0;
    int is_list = 0;
    require(c,
            PyArg_ParseTuple(description, "sO!ppp", &dtype, &PyTuple_Type, &shape, &is_array,
                             &is_tensor, &is_list),
            "type");
    tw_type type = {is_array, tw_dtype_named(dtype), (int)tw_min(PyTuple_GET_SIZE(shape), INT_MAX)};
    type.is_tensor = is_tensor;
    type.is_list = is_array && is_list;
    for (int axis = 0; axis < type.rank && axis < TW_MAX_RANK; axis++) {
        Py_ssize_t extent = PyNumber_AsSsize_t(PyTuple_GET_ITEM(shape, axis), NULL);
        require(c, extent >= TW_DYNAMIC, "extent");
        if (extent > INT32_MAX && !is_tensor) {
            tw_fail(&c->self->context, TW_ERROR_LIMIT, TW_NOWHERE,
                    "the tile has more than %d elements", TW_MAX_TILE_ELEMENTS);
        }
        type.shape[axis] = (int32_t)tw_min(extent, INT32_MAX);
    }
    return type;
}

static int64_t attr_value(const call *c, tw_attr_kind kind, PyObject *value) {
    if (kind == TW_KIND_AXES) {
        require(c, PyTuple_Check(value) && PyTuple_GET_SIZE(value) <= TW_MAX_RANK, "order");
        int64_t order = 0;
        for (int axis = 0; axis < PyTuple_GET_SIZE(value); axis++) {
            order = tw_order_with(order, axis,
                                  (int)below(c, PyTuple_GET_ITEM(value, axis), TW_MAX_RANK));
        }
        return order;
    }
    if (kind == TW_KIND_SIZES) {
        require(c, PyTuple_Check(value) && PyTuple_GET_SIZE(value) <= TW_MAX_RANK, "tiling");
        tw_sizes *sizes = TW_NEW(&c->self->context, tw_sizes, 1);
        for (; sizes->count < PyTuple_GET_SIZE(value); sizes->count++) {
            sizes->items[sizes->count] =
                (int32_t)below(c, PyTuple_GET_ITEM(value, sizes->count), INT32_MAX);
        }
        return sizes->count > 0 ? (intptr_t)sizes : 0;
    }
    if (kind == TW_KIND_TEXT) {
        require(c, PyBytes_Check(value), "text");
        return (intptr_t)kept(c, PyBytes_AS_STRING(value));
    }
    if (PyLong_Check(value)) {
        return (int64_t)PyLong_AsUnsignedLongLongMask(value);
    }
    const char *name = PyUnicode_AsUTF8(value);
    require(c, name, "attribute");
    switch (kind) {
    case TW_KIND_ROUNDING:
        return tw_rounding_named(name);
    case TW_KIND_OPCODE:
        return tw_opcode_named(name);
    default:
        return tw_dtype_named(name);
    }
}

static void read_attrs(const call *c, PyObject *attrs, tw_op_spec *spec) {
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(attrs, &position, &key, &value);) {
        const char *name = PyUnicode_AsUTF8(key);
        int attr = name ? tw_attr_named(name) : -1;
        require(c, attr >= 0, "attribute");
        spec->attrs[attr] = attr_value(c, tw_attrs[attr].kind, value);
    }
}

static void append_op(void *argument) {
    call *c = argument;
    tw_py_function *self = c->self;
    PyObject *block = NULL;
    PyObject *operands = NULL;
    PyObject *type = NULL;
    PyObject *attrs = NULL;
    PyObject *regions = NULL;
    const char *name = "";
    tw_location where = {0};
    require(c,
            PyArg_ParseTuple(c->arguments, "OsO!OO!O!yi", &block, &name, &PyList_Type, &operands,
                             &type, &PyDict_Type, &attrs, &PyList_Type, &regions, &where.file,
                             &where.line),
            "call");
    require(c, tw_opcode_named(name) >= 0 && PyList_GET_SIZE(regions) <= 2, "op");
    tw_op_spec spec = {(tw_opcode)tw_opcode_named(name)};
    for (int i = 0; i < PyList_GET_SIZE(operands); i++) {
        tw_value *x =
            self->values.items[below(c, PyList_GET_ITEM(operands, i), self->values.count)];
        TW_PUSH(&self->context, &spec.operands, x);
    }
    for (int i = 0; i < PyList_GET_SIZE(regions); i++) {
        spec.regions[i] = block_of(c, PyList_GET_ITEM(regions, i));
    }
    spec.type = type == Py_None ? spec.type : type_of(c, type);
    read_attrs(c, attrs, &spec);
    if (!self->file || strcmp(self->file, where.file) != 0) {
        self->file = kept(c, where.file);
    }
    where.file = self->file;
    const tw_op *op = tw_append(&(tw_builder){self->function, block_of(c, block), where}, &spec);
    c->result = PyLong_FromLong(self->values.count);
    for (int i = 0; i < op->results.count; i++) {
        TW_PUSH(&self->context, &self->values, op->results.items[i]);
    }
}

static void add_parameter(void *argument) {
    call *c = argument;
    tw_parameter parameter = {""};
    PyObject *type = NULL;
    require(c,
            PyArg_ParseTuple(c->arguments, "sOii", &parameter.name, &type, &parameter.unit_axis,
                             &parameter.alias_class) &&
                !c->self->is_finished,
            "call");
    parameter.name = kept(c, parameter.name);
    c->result = handle_of(c, tw_add_parameter(c->self->function, type_of(c, type), parameter));
}

static void add_argument(void *argument) {
    call *c = argument;
    PyObject *block = NULL;
    PyObject *type = NULL;
    require(c, PyArg_ParseTuple(c->arguments, "OO", &block, &type), "call");
    require(c, block_of(c, block) != c->self->function->body, "block");
    c->result =
        handle_of(c, tw_add_argument(c->self->function, block_of(c, block), type_of(c, type)));
}

static void new_block(void *argument) {
    call *c = argument;
    tw_block *block = tw_new_block(c->self->function);
    TW_PUSH(&c->self->context, &c->self->blocks, block);
    c->result = PyLong_FromLong(c->self->blocks.count - 1);
}

static void finish(void *argument) {
    call *c = argument;
    tw_py_function *self = c->self;
    int fuses = 0;
    require(c, PyArg_ParseTuple(c->arguments, "p", &fuses) && !self->is_finished, "call");
    tw_verify(self->function);
    self->written = tw_written_parameters(self->function);
    self->function = fuses ? tw_fuse_multiply_add(self->function) : self->function;
    self->is_finished = true;
    c->result = PyTuple_New(self->function->parameters.count);
    for (int i = 0; c->result && i < self->function->parameters.count; i++) {
        PyTuple_SET_ITEM(c->result, i, PyBool_FromLong(self->written[i]));
    }
}

static void print(void *argument) {
    call *c = argument;
    c->result = PyUnicode_FromString(tw_print(c->self->function));
}

static void start(void *argument) {
    call *c = argument;
    const char *name = "";
    require(c, PyArg_ParseTuple(c->arguments, "s", &name), "call");
    c->self->function = tw_new_function(&c->self->context, kept(c, name));
    TW_PUSH(&c->self->context, &c->self->blocks, c->self->function->body);
    c->result = Py_NewRef(c->self);
}

static void parse(void *argument) {
    call *c = argument;
    const char *text = PyUnicode_AsUTF8(c->arguments);
    require(c, text, "text");
    c->self->function = tw_parse(&c->self->context, text);
    c->self->written = tw_written_parameters(c->self->function);
    c->self->is_finished = true;
    c->result = Py_NewRef(c->self);
}

static void evaluate(void *argument) {
    call *c = argument;
    const char *names[3] = {"", "", ""};
    PyObject *attrs = NULL;
    unsigned long long bits[3] = {0};
    require(c,
            PyArg_ParseTuple(c->arguments, "sO!ssK|KK", &names[0], &PyDict_Type, &attrs, &names[1],
                             &names[2], &bits[0], &bits[1], &bits[2]),
            "call");
    tw_op_spec spec = {0};
    read_attrs(c, attrs, &spec);
    int opcode = tw_opcode_named(names[0]);
    tw_element_op op = {(tw_opcode)opcode, spec.attrs, tw_dtype_named(names[1]),
                        tw_dtype_named(names[2])};
    require(c, opcode >= 0 && tw_is_elementwise(op.opcode) && op.from && op.to, "op");
    c->result =
        PyLong_FromUnsignedLongLong(tw_evaluate(&op, (uint64_t[]){bits[0], bits[1], bits[2]}));
}

static PyObject *with_new_function(PyObject *arguments, void (*work)(void *)) {
    PyObject *self = PyType_GenericAlloc(&tw_py_function_type, 0);
    PyObject *result = self ? guarded(self, arguments, work) : NULL;
    Py_XDECREF(self);
    return result;
}

PyObject *tw_py_parse(PyObject *Py_UNUSED(module), PyObject *text) {
    return with_new_function(text, parse);
}

PyObject *tw_py_evaluate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return with_new_function(arguments, evaluate);
}

static PyObject *function_new(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                              PyObject *Py_UNUSED(keywords)) {
    return with_new_function(arguments, start);
}

static void function_dealloc(PyObject *self) {
    tw_free_gpu_program(((tw_py_function *)self)->on_gpu);
    tw_context_release(&((tw_py_function *)self)->context);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *function_str(PyObject *self) {
    return guarded(self, NULL, print);
}

#define METHOD(work)                                                      \
    static PyObject *work##_method(PyObject *self, PyObject *arguments) { \
        return guarded(self, arguments, work);                            \
    }
METHOD(append_op)
METHOD(add_parameter)
METHOD(add_argument)
METHOD(new_block)
METHOD(finish)

static PyMethodDef methods[] = {
    {"append", append_op_method, METH_VARARGS},
    {"add_parameter", add_parameter_method, METH_VARARGS},
    {"add_argument", add_argument_method, METH_VARARGS},
    {"new_block", new_block_method, METH_NOARGS},
    {"finish", finish_method, METH_VARARGS},
    {0},
};

static PyMemberDef members[] = {
    {"is_for_gpu", T_BOOL, offsetof(tw_py_function, is_for_gpu)},
    {0},
};

PyTypeObject tw_py_function_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL)},
    .tp_name = "tilewright._native.Function",
    .tp_basicsize = sizeof(tw_py_function),
    .tp_new = function_new,
    .tp_dealloc = function_dealloc,
    .tp_str = function_str,
    .tp_methods = methods,
    .tp_members = members,
};
