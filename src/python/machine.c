// What the library finds of the machine and its settings.
#include "python/native.h"

#include "cpu/isa.h"
#include "driver/cache_directory.h"
#include "driver/toolchain.h"
#include "runtime/limits.h"
#include "runtime/pool.h"

typedef struct {
    tw_context context;
    const char *compiler, *cache;
    int64_t cache_limit;
} settings;

static void find_settings(void *argument) {
    settings *s = argument;
    s->cache = tw_cache_root(&s->context);
    s->cache_limit = tw_cache_limit(&s->context);
    s->compiler = tw_find_compiler(&s->context, "").path;
}

PyObject *tw_py_settings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    const tw_isa *isa = NULL;
    int threads = 0;
    tw_error error;
    if (tw_find_isa(NULL, &isa, &error) != TW_OK || tw_thread_count(&threads, &error) != TW_OK) {
        return tw_py_raise(&error);
    }
    settings s = {0};
    tw_status status = tw_try(&s.context, &error, find_settings, &s);
    PyObject *result =
        status == TW_OK || status == TW_ERROR_NO_COMPILER
            ? Py_BuildValue("siO&O&L", isa->name, tw_threads_at_hand(threads), tw_py_text_or_none,
                            s.compiler, tw_py_text_or_none, s.cache, (long long)s.cache_limit)
            : tw_py_raise(&error);
    tw_context_release(&s.context);
    return result;
}

PyObject *tw_py_measure_limits(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    tw_limits limits;
    tw_error error;
    PyThreadState *thread = PyEval_SaveThread();
    tw_status status = tw_measure_limits(&limits, &error);
    PyEval_RestoreThread(thread);
    return status == TW_OK ? Py_BuildValue("dd", limits.operations, limits.bytes)
                           : tw_py_raise(&error);
}
