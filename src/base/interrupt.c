#include "base/interrupt.h"

#include <time.h>

enum { INTERVAL_MILLISECONDS = 100 };

bool tw_is_interrupted(tw_watch *watch) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    int64_t now = time.tv_sec * INT64_C(1000) + time.tv_nsec / 1000000;
    bool is_due = watch->last_asked && now - watch->last_asked >= INTERVAL_MILLISECONDS;
    if (is_due || !watch->last_asked) {
        watch->last_asked = now;
    }
    return is_due && watch->interrupt && watch->interrupt->is_requested(watch->interrupt->state);
}
