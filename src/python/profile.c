// What the profiler reads: the record of an Executable's launches.
#include "python/native.h"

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
        tw_py_append_new(events, Py_BuildValue("O&illlll", tw_py_text_or_none, s->loop,
                                               taken.events[i].thread, s->started, s->finished,
                                               s->begin, s->end, s->count));
    }
    free(taken.events);
    if (PyErr_Occurred()) {
        Py_CLEAR(events);
    }
    return Py_BuildValue("llddN", taken.launches, taken.nanoseconds, taken.operations, taken.bytes,
                         events);
}
