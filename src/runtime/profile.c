#include "runtime/profile.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/float_mode.h"
#include "runtime/arguments.h"
#include "runtime/pool.h"

typedef struct {
    tw_tracer tracer; // first, so that the runtime's pointer to it leads here
    tw_profile *profile;
} recorder;

static void note(tw_tracer *tracer, const tw_stint *stint) {
    tw_profile *p = ((recorder *)tracer)->profile;
    static _Thread_local int thread;
    thread = thread ? thread : gettid();
    pthread_mutex_lock(&p->lock);
    if (p->event_count == p->event_capacity && p->event_count < TW_MAX_EVENTS) {
        int capacity = (int)tw_min(2 * (int64_t)p->event_count + 256, TW_MAX_EVENTS);
        tw_event *larger = realloc(p->events, (size_t)capacity * sizeof *larger);
        p->events = larger ? larger : p->events;
        p->event_capacity = larger ? capacity : p->event_capacity;
    }
    if (p->event_count < p->event_capacity) {
        p->events[p->event_count++] = (tw_event){*stint, thread};
    }
    pthread_mutex_unlock(&p->lock);
}

static double distinct_bytes(const tw_type *type, const tw_view *view) {
    double bytes = tw_bytes(type->dtype);
    for (int axis = 0; axis < type->rank; axis++) {
        bytes *= (double)(view->stride[axis] ? view->dim[axis] : tw_min(view->dim[axis], 1));
    }
    return bytes;
}

static double traffic(const tw_function *function, const tw_argument *arguments,
                      const tw_tracer *tracer) {
    double bytes = 0;
    for (int i = TW_TRAFFIC_TALLIES; i < tracer->tally_count; i++) {
        int parameter = (i - TW_TRAFFIC_TALLIES) / 2;
        const tw_type *type = &function->body->arguments.items[parameter]->type;
        tw_list arrays = tw_arrays_in(function, arguments, parameter);
        double most = 0;
        for (int64_t k = 0; k < arrays.count; k++) {
            most += distinct_bytes(type, &arrays.items[k]);
        }
        bytes += fmin((double)tracer->tallies[i], most);
    }
    return bytes;
}

tw_status tw_run_profiled(tw_profile *profile, const tw_function *function, tw_machine_code code,
                          const tw_argument *arguments, const tw_interrupt *interrupt,
                          tw_error *error) {
    int count = TW_TALLY_COUNT(function->parameters.count);
    recorder r = {{note, calloc((size_t)count, sizeof *r.tracer.tallies), count}, profile};
    if (!r.tracer.tallies) {
        return tw_out_of_memory(error);
    }
    code.tracer = &r.tracer;
    bool is_outermost = tw_enter_default_float_mode();
    tw_stint whole = {.started = tw_nanoseconds()};
    tw_status status = tw_run_machine_code(&code, arguments, interrupt, error);
    whole.finished = tw_nanoseconds();
    note(&r.tracer, &whole);
    pthread_mutex_lock(&profile->lock);
    profile->launches++;
    profile->nanoseconds += whole.finished - whole.started;
    profile->operations += (double)r.tracer.tallies[TW_ARITHMETIC_TALLY];
    profile->bytes += traffic(function, arguments, &r.tracer);
    pthread_mutex_unlock(&profile->lock);
    tw_leave_default_float_mode(is_outermost);
    free((void *)r.tracer.tallies);
    return status;
}
