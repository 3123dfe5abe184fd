#include "base/context.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/float_mode.h"
#include "base/sanitizers.h"

// Under AddressSanitizer every allocation is its own chunk, so that overruns show.
#if TW_ADDRESS_SANITIZER
enum { CHUNK_BYTES = 0 };
#else
enum { CHUNK_BYTES = 64 << 10 };
#endif

// Past its first chunks a context maps its own, so that a large compilation's memory goes back to
// the system, and not only to malloc.
enum { MALLOC_CHUNKS = 8, MAPPED_CHUNK_BYTES = 1 << 20 };

struct tw_chunk {
    struct tw_chunk *next;
    bool is_mapped;
    max_align_t bytes[];
};

void tw_context_release(tw_context *context) {
    while (context->chunks) {
        struct tw_chunk *next = context->chunks->next;
        if (context->chunks->is_mapped) {
            munmap(context->chunks, sizeof *next + MAPPED_CHUNK_BYTES);
        } else {
            free(context->chunks);
        }
        context->chunks = next;
    }
    *context = (tw_context){0};
}

tw_status tw_try(tw_context *context, tw_error *error, void (*work)(void *), void *argument) {
    jmp_buf *outer_handler = context->on_failure;
    tw_error *outer_error = context->error;
    jmp_buf handler;
    context->on_failure = &handler;
    context->error = error;
    error->status = TW_OK;
    bool is_outermost = tw_enter_default_float_mode();
    if (setjmp(handler) == 0) {
        work(argument);
    }
    tw_leave_default_float_mode(is_outermost);
    context->on_failure = outer_handler;
    context->error = outer_error;
    return error->status;
}

void tw_fail(tw_context *context, tw_status status, tw_location where, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tw_set_error_list(context->error, status, where, format, arguments);
    va_end(arguments);
    longjmp(*context->on_failure, 1);
}

static _Noreturn void fail_allocation(tw_context *context) {
    tw_fail(context, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory");
}

static char *add_chunk(tw_context *context, size_t bytes, bool is_mapped) {
    struct tw_chunk *chunk = is_mapped ? mmap(NULL, sizeof *chunk + bytes, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                       : calloc(1, sizeof *chunk + bytes);
    if (!chunk || chunk == MAP_FAILED) {
        fail_allocation(context);
    }
    *chunk = (struct tw_chunk){context->chunks, is_mapped};
    context->chunks = chunk;
    return (char *)chunk->bytes;
}

void *tw_allocate(tw_context *context, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) {
        fail_allocation(context);
    }
    if (4 * bytes + 1 > CHUNK_BYTES) {
        return add_chunk(context, bytes, false);
    }
    bytes = (size_t)tw_round_up(tw_max((int64_t)bytes, 1), _Alignof(max_align_t));
    if (bytes > context->free_bytes) {
        bool is_mapped = context->refills++ >= MALLOC_CHUNKS;
        size_t chunk_bytes = is_mapped ? MAPPED_CHUNK_BYTES : CHUNK_BYTES;
        context->free = add_chunk(context, chunk_bytes, is_mapped);
        context->free_bytes = chunk_bytes;
    }
    char *start = context->free;
    context->free += bytes;
    context->free_bytes -= bytes;
    return start;
}

char *tw_copy_string(tw_context *context, const char *string, size_t length) {
    return memcpy(tw_allocate(context, length + 1, 1), string, length);
}

void *tw_reserve(tw_context *context, void *items, int *capacity, int index, size_t size) {
    if (index < *capacity) {
        return items;
    }
    if (index > INT_MAX / 4) {
        fail_allocation(context);
    }
    int larger = 2 * index + 4;
    void *copy = tw_allocate(context, (size_t)larger, size);
    if (items) {
        memcpy(copy, items, (size_t)*capacity * size);
    }
    *capacity = larger;
    return copy;
}

void *tw_table_at(tw_context *context, tw_table *table, int key, size_t size) {
    table->records =
        (void **)tw_reserve(context, (void *)table->records, &table->capacity, key, sizeof(void *));
    if (!table->records[key]) {
        table->records[key] = tw_allocate(context, 1, size);
    }
    return table->records[key];
}
