// Atomic sums that a thread gathers first: see cpu/private_sums.h. Follows memory.h and cpu/abi.h.
#ifndef TW_PRELUDE_SUMS_H
#define TW_PRELUDE_SUMS_H

// Floats are held negated.
#define TW_MIRRORED_f32(sum, x) (-((x) - (sum)))
#define TW_MIRRORED_f64 TW_MIRRORED_f32
#define TW_MIRRORED_u32(sum, x) ((sum) + (x))
#define TW_MIRRORED_u64 TW_MIRRORED_u32
#define TW_ADD_TO_MIRROR(element, type, at, x) \
    (TW_UNALIGNED(type, at) = TW_MIRRORED_##element(TW_UNALIGNED(type, at), x))

// Each adds a vector in the mirror if it lies in the window, and otherwise gives false.
#define TW_ADD_IN_WINDOW(element)                                                                  \
    TW_INLINE int tw_add_adjacent_##element(const tw_worker *worker, int window, const char *data, \
                                            v##element x, vi1 mask) {                              \
        const tw_sum_window *w = worker->sums ? (const tw_sum_window *)worker->sums + window : 0;  \
        u64 at = w ? (uintptr_t)data - w->start : 0;                                               \
        if (!w || !tw_all(mask) || at >= w->bytes || at + sizeof x > w->bytes ||                   \
            at % sizeof(element)) {                                                                \
            return 0;                                                                              \
        }                                                                                          \
        TW_ADD_TO_MIRROR(element, v##element, w->mirror + at, x);                                  \
        return 1;                                                                                  \
    }                                                                                              \
    TW_INLINE int tw_add_scattered_##element(const tw_worker *worker, int window,                  \
                                             const char *data, hi64 low, hi64 high, v##element x,  \
                                             vi1 mask) {                                           \
        const tw_sum_window *w = worker->sums ? (const tw_sum_window *)worker->sums + window : 0;  \
        if (!w || !tw_all(mask)) {                                                                 \
            return 0;                                                                              \
        }                                                                                          \
        i64 first = (i64)(w->start - (uintptr_t)data);                                             \
        i64 last = first + (i64)w->bytes - 1;                                                      \
        hi64 faults = (low - first) | (high - first) | (last - low) | (last - high) |              \
                      -((low | high | first) & (i64)(sizeof(element) - 1));                        \
        if (tw_any((vi1)(faults < 0))) {                                                           \
            return 0;                                                                              \
        }                                                                                          \
        char *mirror = w->mirror - first;                                                          \
        _Pragma("GCC unroll 16") TW_EACH_LANE(lane) {                                              \
            TW_ADD_TO_MIRROR(element, element, mirror + TW_OFFSET(lane), x[lane]);                 \
        }                                                                                          \
        return 1;                                                                                  \
    }
TW_ADD_IN_WINDOW(f32)
TW_ADD_IN_WINDOW(f64)
TW_ADD_IN_WINDOW(u32)
TW_ADD_IN_WINDOW(u64)

#endif
