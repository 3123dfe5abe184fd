#include "python/signature.h"

#include "ir/element.h"
#include "python/arrays.h"
#include "python/guards.h"
#include "python/torch.h"
#include "runtime/span.h"

_Static_assert(sizeof(tw_leaf) == 16, "leaves are compared as bytes");

enum { MAX_TUPLE_DEPTH = 32 };

static bool keep(PyObject **list, PyObject *object) {
    *list = *list ? *list : PyList_New(0);
    return *list && PyList_Append(*list, object) == 0;
}

static bool make_room(tw_signature *s) {
    if (s->count < s->capacity) {
        return true;
    }
    if (s->capacity == TW_MAX_LEAVES) {
        return tw_py_refuse("a launch can have at most %d arguments", TW_MAX_LEAVES);
    }
    tw_argument *arguments =
        PyMem_Malloc(TW_MAX_LEAVES * (sizeof(tw_argument) + sizeof(tw_leaf) + sizeof(PyObject *)));
    if (!arguments) {
        return PyErr_NoMemory();
    }
    s->arguments = memcpy(arguments, s->usual_arguments, sizeof s->usual_arguments);
    s->leaves = memcpy(arguments + TW_MAX_LEAVES, s->usual_leaves, sizeof s->usual_leaves);
    s->tensors = (PyObject **)memcpy(s->leaves + TW_MAX_LEAVES, (void *)s->usual_tensors,
                                     sizeof s->usual_tensors);
    s->capacity = TW_MAX_LEAVES;
    return true;
}

static tw_dtype narrowest_integer(int64_t value) {
    return value == (int32_t)value ? TW_I32 : TW_I64;
}

// TW_NO_DTYPE for anything that is not a number of at most 64 bits.
static tw_dtype read_number(PyObject *object, uint64_t *bits) {
    if (PyFloat_Check(object)) {
        *bits = tw_encode(TW_F64, PyFloat_AS_DOUBLE(object));
        return TW_F64;
    }
    if (!PyLong_Check(object)) {
        return TW_NO_DTYPE;
    }
    int overflow = 0;
    int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    *bits = overflow ? PyLong_AsUnsignedLongLong(object) : (uint64_t)value;
    if (overflow && PyErr_Occurred()) {
        PyErr_Clear();
        return TW_NO_DTYPE;
    }
    if (PyBool_Check(object)) {
        return TW_I1;
    }
    return overflow ? TW_U64 : narrowest_integer(value);
}

// The address is the key, so that the dispatcher does not keep the object alive.
static bool read_identity(tw_signature *s, PyObject *object) {
    s->leaves[s->count++] = (tw_leaf){TW_LEAF_OBJECT, .bits = (uintptr_t)object};
    return object == Py_None || keep(&s->objects, object);
}

static bool read_keyed(tw_signature *s, PyObject *object) {
    s->leaves[s->count++] = (tw_leaf){TW_LEAF_KEYED};
    if (PyUnicode_CheckExact(object)) {
        return keep(&s->keys, object);
    }
    if (PyObject_Hash(object) == -1) {
        if (PyErr_ExceptionMatches(PyExc_TypeError)) {
            PyErr_Clear();
            tw_py_refuse(
                "a constant argument must be hashable, as numbers, strings and tuples are");
        }
        return false;
    }
    s->objects = s->objects ? s->objects : PyList_New(0);
    PyObject *key = s->objects ? tw_py_ask_keys("key_of", object, s->objects) : NULL;
    bool is_kept = key && keep(&s->keys, key);
    Py_XDECREF(key);
    return is_kept;
}

static bool read_constant(tw_signature *s, PyObject *object) {
    tw_leaf *leaf = &s->leaves[s->count++];
    *leaf = (tw_leaf){TW_LEAF_CONSTANT};
    if (PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyBool_Check(object)) {
        leaf->dtype = (uint8_t)read_number(object, &leaf->bits);
    }
    if (leaf->dtype) {
        return true;
    }
    s->count--;
    bool equals_only_itself =
        object == Py_None || Py_TYPE(object)->tp_richcompare == PyBaseObject_Type.tp_richcompare;
    return equals_only_itself ? read_identity(s, object) : read_keyed(s, object);
}

// Producers give an empty array any strides, which would select a kernel of its own.
static void make_dense_if_empty(const tw_py_array *array, tw_view *view) {
    bool is_empty = false;
    for (int axis = 0; axis < array->rank; axis++) {
        is_empty |= view->dim[axis] == 0;
    }
    int64_t stride = tw_bytes(array->dtype);
    for (int axis = array->rank - 1; is_empty && axis >= 0; stride *= view->dim[axis--]) {
        view->stride[axis] = stride;
    }
}

static void read_array(tw_signature *s, const tw_py_array *array, tw_view *view) {
    make_dense_if_empty(array, view);
    tw_leaf *leaf = &s->leaves[s->count++];
    *leaf = (tw_leaf){TW_LEAF_ARRAY,       (uint8_t)array->dtype,   (uint8_t)array->rank, -1,
                      array->is_read_only, .bits = array->is_on_gpu};
    int64_t bytes = tw_bytes(array->dtype);
    for (int axis = 0; axis < array->rank; axis++) {
        leaf->unit_axis = (int8_t)(view->stride[axis] == bytes ? axis : leaf->unit_axis);
        leaf->is_large |=
            view->dim[axis] > INT32_MAX || llabs(view->stride[axis]) > INT32_MAX * bytes;
    }
}

PyObject *tw_py_tuple_of(const int64_t *numbers, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

static bool add_extents(tw_signature *s, PyObject *rule, const tw_view *view, int rank) {
    PyObject *part = PyObject_CallFunction(rule, "NN", tw_py_tuple_of(view->dim, rank),
                                           tw_py_tuple_of(view->stride, rank));
    bool is_kept = part && keep(&s->keys, part);
    Py_XDECREF(part);
    return is_kept;
}

static bool note_place(tw_signature *s, PyObject *object, const tw_py_array *array,
                       Py_ssize_t position) {
    if (!s->first_array) {
        s->first_array = object;
        s->first_position = position;
        s->is_on_gpu = array->is_on_gpu;
        s->device = array->device;
    } else if (array->is_on_gpu != s->is_on_gpu) {
        return tw_py_refuse("argument %zd is in the host's memory, but argument %zd is on a GPU",
                            1 + (s->is_on_gpu ? position : s->first_position),
                            1 + (s->is_on_gpu ? s->first_position : position));
    } else if (array->device != s->device) {
        s->device = TW_FIND_DEVICE;
    }
    return true;
}

// False with an exception set.
static bool note_tensor(tw_signature *s, PyObject *object, tw_py_array *array) {
    int is_tensor = array->fault ? 0 : tw_py_is_torch_tensor(object);
    if (is_tensor > 0) {
        s->tensors[s->argument_count - 1] = object;
        if (tw_py_is_negated(object)) {
            array->fault = "PyTorch has yet to negate its elements; pass its resolve_neg()";
        }
    }
    return is_tensor >= 0;
}

// Where the kernel sees a number's class, NumPy's select the code, and others' are constants.
static bool read_scalar(tw_signature *s, PyObject *object, tw_dtype dtype, bool shows_class) {
    if (!shows_class) {
        s->leaves[s->count++] = (tw_leaf){dtype ? TW_LEAF_SCALAR : TW_LEAF_OTHER, (uint8_t)dtype};
        return true;
    }
    if (!dtype || !(PyLong_CheckExact(object) || PyFloat_CheckExact(object) ||
                    PyBool_Check(object) || tw_py_is_numpy_scalar(object))) {
        s->argument_count--;
        return read_constant(s, object);
    }
    s->leaves[s->count++] = (tw_leaf){TW_LEAF_SCALAR, (uint8_t)(dtype == TW_I32 ? TW_I64 : dtype),
                                      .bits = (uintptr_t)Py_TYPE(object)};
    return true;
}

static bool read_value(tw_signature *s, PyObject *object, PyObject *rule, Py_ssize_t position) {
    s->tensors[s->argument_count] = NULL;
    tw_argument *argument = &s->arguments[s->argument_count++];
    tw_dtype dtype =
        tw_py_is_usual_array(object) ? TW_NO_DTYPE : read_number(object, &argument->bits);
    tw_py_array array = {0};
    int found = dtype ? 0 : tw_py_view_array(object, &array, &argument->array);
    bool is_kept = !array.owner || keep(&s->owners, array.owner);
    Py_XDECREF(array.owner);
    if (found < 0 || !is_kept || (found && !note_tensor(s, object, &array))) {
        return false;
    }
    if (array.fault) {
        return tw_py_refuse("argument %zd cannot be passed to a kernel: %s", position + 1,
                            array.fault);
    }
    if (found) {
        read_array(s, &array, &argument->array);
        return note_place(s, object, &array, position) &&
               (!PyCallable_Check(rule) || add_extents(s, rule, &argument->array, array.rank));
    }
    if (!dtype) {
        PyObject *number = tw_py_plain_number(object);
        if (!number) {
            return false;
        }
        dtype = read_number(number, &argument->bits);
        Py_DECREF(number);
    }
    return read_scalar(s, object, dtype, PyCallable_Check(rule));
}

static PyObject *field_values(PyObject *record) {
    PyObject *module = PyImport_ImportModule("dataclasses");
    PyObject *fields = module ? PyObject_CallMethod(module, "fields", "(O)", record) : NULL;
    PyObject *values = fields ? PyTuple_New(PyTuple_Size(fields)) : NULL;
    for (Py_ssize_t i = 0; values && i < PyTuple_GET_SIZE(values); i++) {
        PyObject *name = PyObject_GetAttrString(PyTuple_GET_ITEM(fields, i), "name");
        PyObject *value = name ? PyObject_GetAttr(record, name) : NULL;
        Py_XDECREF(name);
        if (!value || PyTuple_SetItem(values, i, value) < 0) {
            Py_CLEAR(values);
        }
    }
    Py_XDECREF(fields);
    Py_XDECREF(module);
    return values;
}

// Asked last, so that arrays and numbers do not pay for it. Takes back the leaf just read.
static bool turns_out_a_dataclass(tw_signature *s, PyObject *object) {
    if (s->leaves[s->count - 1].kind != TW_LEAF_OTHER ||
        !PyObject_HasAttrString((PyObject *)Py_TYPE(object), "__dataclass_fields__")) {
        return false;
    }
    s->count--;
    s->argument_count--;
    return true;
}

static bool read_tuple(tw_signature *s, PyObject *tuple, PyObject *constants, Py_ssize_t position,
                       int depth);

// Takes `items`, the contents of a list, a dataclass or a subclass of tuple.
static bool read_container(tw_signature *s, PyTypeObject *type, PyObject *items, PyObject *rule,
                           Py_ssize_t position, int depth) {
    bool ok = items && keep(&s->owners, items) && read_identity(s, (PyObject *)type) &&
              make_room(s) && read_tuple(s, items, rule, position, depth + 1);
    Py_XDECREF(items);
    return ok;
}

static bool read_item(tw_signature *s, PyObject *item, PyObject *rule, Py_ssize_t position,
                      int depth) {
    if (PyTuple_CheckExact(item)) {
        return read_tuple(s, item, rule, position, depth + 1);
    }
    if (PyTuple_Check(item) || (PyList_Check(item) && rule != Py_True)) {
        PyObject *items = PyTuple_Check(item) ? Py_NewRef(item) : PyList_AsTuple(item);
        return read_container(s, Py_TYPE(item), items, rule, position, depth);
    }
    if (!(rule == Py_True ? read_constant(s, item) : read_value(s, item, rule, position))) {
        return false;
    }
    return !turns_out_a_dataclass(s, item) ||
           read_container(s, Py_TYPE(item), field_values(item), rule, position, depth);
}

static bool read_tuple(tw_signature *s, PyObject *tuple, PyObject *constants, Py_ssize_t position,
                       int depth) {
    if (depth > MAX_TUPLE_DEPTH) {
        return tw_py_refuse("argument %zd nests tuples more than %d deep", position + 1,
                            MAX_TUPLE_DEPTH);
    }
    Py_ssize_t length = PyTuple_GET_SIZE(tuple);
    s->leaves[s->count++] = (tw_leaf){TW_LEAF_TUPLE, .bits = (uint64_t)length};
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < length; i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        PyObject *rule = PyTuple_Check(constants) && i < PyTuple_GET_SIZE(constants)
                             ? PyTuple_GET_ITEM(constants, i)
                             : constants;
        rule = PyList_Check(constants) && PyList_GET_SIZE(constants) > 0
                   ? PyList_GET_ITEM(constants, 0)
                   : rule;
        position = depth == 0 ? i : position;
        ok = make_room(s) && read_item(s, item, rule, position, depth);
    }
    return ok;
}

static bool is_passed(const tw_leaf *leaf) {
    return leaf->kind <= TW_LEAF_OTHER;
}

typedef struct {
    tw_leaf *leaf;
    tw_span span;
} placed;

static void merge_classes(placed *arrays, int count, uint16_t a, uint16_t b) {
    for (int i = 0; a != b && i < count; i++) {
        uint16_t *class = &arrays[i].leaf->alias_class;
        *class = *class == tw_max(a, b) ? (uint16_t)tw_min(a, b) : *class;
    }
}

// Arrays whose spans of bytes meet, directly or through others, get the number of the first.
static bool find_alias_classes(tw_signature *s) {
    placed usual[TW_USUAL_LEAVES];
    placed *arrays = s->count <= TW_USUAL_LEAVES ? usual : PyMem_New(placed, (size_t)s->count);
    if (!arrays) {
        return PyErr_NoMemory();
    }
    int count = 0;
    const tw_argument *argument = s->arguments;
    for (tw_leaf *leaf = s->leaves; leaf < s->leaves + s->count; argument += is_passed(leaf++)) {
        if (leaf->kind != TW_LEAF_ARRAY) {
            continue;
        }
        tw_span span = tw_span_of(&argument->array, leaf->rank, tw_bytes(leaf->dtype));
        arrays[count] = (placed){leaf, span};
        leaf->alias_class = (uint16_t)count++;
        for (int i = 0; i < count - 1; i++) {
            if (tw_spans_meet(span, arrays[i].span)) {
                merge_classes(arrays, count, leaf->alias_class, arrays[i].leaf->alias_class);
            }
        }
    }
    if (arrays != usual) {
        PyMem_Free(arrays);
    }
    return true;
}

bool tw_read_signature(tw_signature *s, PyObject *arguments, PyObject *constants) {
    s->leaves = s->usual_leaves;
    s->arguments = s->usual_arguments;
    s->tensors = s->usual_tensors;
    s->count = s->argument_count = 0;
    s->capacity = TW_USUAL_LEAVES;
    s->keys = s->objects = s->owners = s->first_array = NULL;
    s->is_on_gpu = false;
    if (!PyTuple_Check(arguments)) {
        return tw_py_refuse("the kernel's arguments must be a tuple, not %s",
                            Py_TYPE(arguments)->tp_name);
    }
    return read_tuple(s, arguments, constants, 0, 0) && find_alias_classes(s);
}

void tw_release_signature(tw_signature *s) {
    if (s->arguments != s->usual_arguments) {
        PyMem_Free(s->arguments);
    }
    Py_XDECREF(s->keys);
    Py_XDECREF(s->objects);
    Py_XDECREF(s->owners);
}

bool tw_add_scalar(tw_signature *s, int64_t value) {
    if (!make_room(s)) {
        return false;
    }
    s->leaves[s->count++] = (tw_leaf){TW_LEAF_SCALAR, (uint8_t)narrowest_integer(value)};
    s->tensors[s->argument_count] = NULL;
    s->arguments[s->argument_count++].bits = (uint64_t)value;
    return true;
}

PyObject *tw_signature_key(const tw_signature *s, PyObject **latest) {
    Py_ssize_t bytes = s->count * (Py_ssize_t)sizeof(tw_leaf);
    if (!*latest || PyBytes_GET_SIZE(*latest) != bytes ||
        memcmp(PyBytes_AS_STRING(*latest), s->leaves, (size_t)bytes) != 0) {
        Py_XSETREF(*latest, PyBytes_FromStringAndSize((char *)s->leaves, bytes));
    }
    PyObject *leaves = Py_XNewRef(*latest);
    return s->keys ? Py_BuildValue("NN", leaves, PyList_AsTuple(s->keys)) : leaves;
}

PyObject *tw_describe_signature(const tw_signature *s) {
    PyObject *list = PyList_New(0);
    const tw_argument *argument = s->arguments;
    for (const tw_leaf *leaf = s->leaves; list && leaf < s->leaves + s->count; leaf++) {
        if (!is_passed(leaf)) {
            continue;
        }
        const tw_view *view = &(argument++)->array;
        PyObject *entry = Py_BuildValue(
            "zNNNiiNNN", leaf->dtype ? tw_dtypes[leaf->dtype].name : NULL,
            PyBool_FromLong(leaf->kind == TW_LEAF_ARRAY), tw_py_tuple_of(view->dim, leaf->rank),
            tw_py_tuple_of(view->stride, leaf->rank), leaf->unit_axis, leaf->alias_class,
            PyBool_FromLong(leaf->is_read_only), PyBool_FromLong(leaf->is_large),
            PyBool_FromLong(s->is_on_gpu));
        if (!entry || PyList_Append(list, entry) < 0) {
            Py_CLEAR(list);
        }
        Py_XDECREF(entry);
    }
    return list;
}

static bool bind(const tw_leaf *leaf, const tw_type *type, const tw_parameter *promise,
                 tw_argument *argument) {
    if (type->is_array) {
        return leaf->kind == TW_LEAF_ARRAY && leaf->dtype == type->dtype &&
               leaf->rank == type->rank &&
               (promise->unit_axis < 0 || leaf->unit_axis == promise->unit_axis);
    }
    if (leaf->dtype == TW_F64) {
        argument->bits = tw_encode(type->dtype, tw_decode(TW_F64, argument->bits));
    } else {
        argument->bits = tw_bits_of(type->dtype, (int64_t)argument->bits);
    }
    return leaf->kind == TW_LEAF_SCALAR;
}

bool tw_bind_signature(tw_signature *s, const tw_function *function) {
    if (s->argument_count != function->parameters.count) {
        return tw_py_refuse("%s takes %d arguments, not %d", function->name,
                            function->parameters.count, s->argument_count);
    }
    int index = 0;
    for (const tw_leaf *leaf = s->leaves; leaf < s->leaves + s->count; index += is_passed(leaf++)) {
        if (is_passed(leaf) && !bind(leaf, &function->body->arguments.items[index]->type,
                                     &function->parameters.items[index], &s->arguments[index])) {
            return tw_py_refuse("%s was compiled for another kind of %s", function->name,
                                function->parameters.items[index].name);
        }
    }
    return true;
}
