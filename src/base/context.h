// A context owns the memory of one piece of work, and carries that work's failure to its caller.
//
// Everything allocated from a context is freed with it, so nothing needs unwinding: tw_fail jumps
// straight back to the innermost tw_try, which returns the status. A function that takes a context
// (or a function, builder or text, which point to one) may fail and must run under tw_try.
// One thread uses a context at a time.
#ifndef TW_BASE_CONTEXT_H
#define TW_BASE_CONTEXT_H

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/sanitizers.h"

// What holds of verified IR, which the static analyser cannot know. Sanitized builds test it.
#if defined(__clang_analyzer__) || TW_ADDRESS_SANITIZER
#define TW_INVARIANT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define TW_INVARIANT(condition) ((void)0)
#endif

#define TW_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Ready to use when zeroed.
typedef struct {
    struct tw_chunk *chunks;
    char *free;
    size_t free_bytes;
    int refills;
    jmp_buf *on_failure;
    tw_error *error;
} tw_context;

void tw_context_release(tw_context *context);

// The work runs in the default floating-point mode.
TW_MUST_USE tw_status tw_try(tw_context *context, tw_error *error, void (*work)(void *),
                             void *argument);
_Noreturn void tw_fail(tw_context *context, tw_status status, tw_location where, const char *format,
                       ...) TW_PRINTF(4);

// Zeroed memory, aligned for any scalar. Never NULL.
void *tw_allocate(tw_context *context, size_t count, size_t size) __attribute__((returns_nonnull));
#define TW_NEW(context, type, count) ((type *)tw_allocate(context, (size_t)(count), sizeof(type)))

char *tw_copy_string(tw_context *context, const char *string, size_t length);

// Returns `items`, or a larger copy of them, with room for item number `index`.
void *tw_reserve(tw_context *context, void *items, int *capacity, int index, size_t size)
    __attribute__((returns_nonnull));

// Appends to any struct that has `items`, `count` and `capacity`.
#define TW_PUSH(context, list, ...)                                                                \
    ((list)->items = (__typeof__((list)->items))tw_reserve(                                        \
         context, (void *)(list)->items, &(list)->capacity, (list)->count, sizeof *(list)->items), \
     (list)->items[(list)->count] = (__VA_ARGS__), (void)(list)->count++)

// Records by small integer key, zeroed when first asked for. Their addresses are stable.
typedef struct {
    void **records;
    int capacity;
} tw_table;

void *tw_table_at(tw_context *context, tw_table *table, int key, size_t size)
    __attribute__((returns_nonnull));

static inline int64_t tw_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t tw_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t tw_round_up(int64_t value, int64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

#endif
