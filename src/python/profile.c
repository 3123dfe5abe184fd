// What the profiler reads: the record of an Executable's launches, and the passes' remarks.
#include "python/native.h"

#include "cpu/isa.h"
#include "passes/passes.h"
#include "passes/remarks.h"

static void append_new(PyObject *list, PyObject *item) {
    if (item) {
        PyList_Append(list, item);
        Py_DECREF(item);
    }
}

PyObject *tw_py_take_profile(tw_profile *profile) {
    if (!profile) {
        return Py_NewRef(Py_None);
    }
    pthread_mutex_lock(&profile->lock);
    tw_profile taken = *profile;
    profile->launches = profile->nanoseconds = profile->event_count = profile->event_capacity = 0;
    profile->operations = profile->bytes = 0;
    profile->events = NULL;
    pthread_mutex_unlock(&profile->lock);
    PyObject *events = PyList_New(0);
    for (int i = 0; i < taken.event_count && !PyErr_Occurred(); i++) {
        const tw_stint *s = &taken.events[i].stint;
        append_new(events,
                   Py_BuildValue("O&illlll", tw_py_text_or_none, s->loop, taken.events[i].thread,
                                 s->started, s->finished, s->begin, s->end, s->count));
    }
    free(taken.events);
    if (PyErr_Occurred()) {
        Py_CLEAR(events);
    }
    return Py_BuildValue("llddN", taken.launches, taken.nanoseconds, taken.operations, taken.bytes,
                         events);
}

static void add_remark(void *list, tw_location where, const char *text) {
    if (!PyErr_Occurred()) {
        append_new(list, Py_BuildValue("O&iO&", tw_py_text_or_none, where.file, where.line,
                                       tw_py_text_or_none, text));
    }
}

typedef struct {
    tw_function function;
    const tw_isa *isa;
} lowering;

static void lower(void *argument) {
    lowering *l = argument;
    tw_lower_for_cpu(&l->function, &(tw_machine_model){l->isa->lanes}, NULL);
}

PyObject *tw_py_remarks(PyObject *Py_UNUSED(module), PyObject *source) {
    const tw_function *function = NULL;
    PyObject *list = tw_py_finished_function(source, (void *)&function) ? PyList_New(0) : NULL;
    if (!list) {
        return NULL;
    }
    tw_context context = {0};
    lowering l = {*function};
    l.function.context = &context;
    l.function.remarks = &(tw_remarks){add_remark, list};
    tw_error error;
    if (tw_find_isa(NULL, &l.isa, &error) != TW_OK ||
        tw_try(&context, &error, lower, &l) != TW_OK) {
        tw_py_raise(&error);
    }
    tw_context_release(&context);
    if (PyErr_Occurred()) {
        Py_CLEAR(list);
    }
    return list;
}
