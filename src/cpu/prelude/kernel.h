// Arrays and loops in generated code. Follows cpu/abi.h and an instruction set's header.
#ifndef TW_PRELUDE_KERNEL_H
#define TW_PRELUDE_KERNEL_H

// What the rows of an argument are aligned to, up to a line; or 0 if the caches should keep it.
static __attribute__((noinline, pure, unused)) int
tw_streaming_of(const tw_worker *worker, const tw_view *view, int rank, int bytes) {
    u64 size = (u64)bytes;
    u64 starts = (uintptr_t)view->data | 64;
    for (int axis = 0; axis < rank; axis++) {
        size *= (u64)view->dim[axis];
        starts |= view->stride[axis] == bytes || view->dim[axis] == 1 ? 0 : (u64)view->stride[axis];
    }
    return size >= worker->least_streamed_bytes ? (int)(starts & -starts) : 0;
}

// A view has the `streaming` of its array.
#define TW_ARRAY_TYPE(rank)                                             \
    typedef struct {                                                    \
        char *data;                                                     \
        i64 dim[(rank) + !(rank)], stride[(rank) + !(rank)];            \
        i64 streaming;                                                  \
    } tw_array##rank;                                                   \
    TW_INLINE tw_array##rank tw_array##rank##_of(const tw_view *view) { \
        tw_array##rank array = {view->data};                            \
        for (int axis = 0; axis < (rank); axis++) {                     \
            array.dim[axis] = view->dim[axis];                          \
            array.stride[axis] = view->stride[axis];                    \
        }                                                               \
        return array;                                                   \
    }

TW_ARRAY_TYPE(0)
TW_ARRAY_TYPE(1)
TW_ARRAY_TYPE(2)
TW_ARRAY_TYPE(3)
TW_ARRAY_TYPE(4)
TW_ARRAY_TYPE(5)
TW_ARRAY_TYPE(6)
TW_ARRAY_TYPE(7)
TW_ARRAY_TYPE(8)
TW_ARRAY_TYPE(9)
TW_ARRAY_TYPE(10)
TW_ARRAY_TYPE(11)
TW_ARRAY_TYPE(12)

// Any index is safe, since an item may be computed ahead of the test of its index.
TW_INLINE const tw_view *tw_item(tw_list list, i64 index) {
    return &list.items[(u64)index < (u64)list.count ? index : list.count - 1];
}

#define TW_MATRIX(x) {(x).data, (x).dim[0], (x).dim[1], (x).stride[0], (x).stride[1]}
#define TW_COPY_AXIS(to, from, axis, origin) \
    {(to).dim[axis], (to).stride[axis], (from).dim[axis], (from).stride[axis], origin}

// A long file is compiled several times at once, and each piece defines some of its functions.
#ifdef TW_PIECES
#define TW_DEFINES(function) ((function) % TW_PIECES == TW_PIECE)
#define TW_LOCAL __attribute__((noinline, visibility("hidden")))
#else
#define TW_DEFINES(function) 1
#define TW_LOCAL static __attribute__((noinline))
#endif

// A long body is mostly calls, and takes far longer to optimise than to run.
#if defined(__clang__)
#define TW_UNOPTIMIZED __attribute__((noinline, optnone))
#else
#define TW_UNOPTIMIZED __attribute__((noinline, optimize("O0")))
#endif

// Of a print or an assertion, in a routine that serves several.
typedef struct {
    const char *text, *file;
    int line;
} tw_message_site;

// Lets a failed assertion or the host end work that may be long, once in so many instructions.
#define TW_POLL(cost, interval)                                                                    \
    if (__builtin_expect((spent += (cost)) >= (interval), 0) && (spent = 0, worker->poll(worker))) \
    return 1

// Adds a value's bytes to a hash, by which a loop that waits compares its iterations.
TW_INLINE u64 tw_hashed(u64 hash, const void *value, u64 bytes) {
    for (u64 at = 0; at < bytes; at += 8) {
        u64 word = 0;
        __builtin_memcpy(&word, (const char *)value + at, bytes < 8 ? bytes : 8);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    return hash + 1;
}

#define TW_HASH(hash, value)                          \
    __extension__({                                   \
        __typeof__(value) copy = (value);             \
        (hash) = tw_hashed(hash, &copy, sizeof copy); \
    })

// Gives what was there before.
#define TW_COMPARE_AND_SWAP(type, address, expected, desired)                                      \
    __extension__({                                                                                \
        type seen = (expected);                                                                    \
        __atomic_compare_exchange((type *)(address), &seen, &(type){desired}, 0, __ATOMIC_RELAXED, \
                                  __ATOMIC_RELAXED);                                               \
        seen;                                                                                      \
    })

#define TW_TRIPS(start, end, step) \
    ((start) < (end) && (step) > 0 ? ((u64)(end) - (u64)(start) - 1) / (u64)(step) + 1 : 0)

#endif
