#include "runtime/buffers.h"

#include <stdlib.h>

#include "base/context.h"
#include "cpu/abi.h"

enum { KEPT_BYTES = 128 << 20 };

struct tw_buffer {
    char *data;
    int64_t bytes;
};

char *tw_reserve_buffer(tw_buffers *buffers, int number, const int64_t *dims, int rank,
                        int element_bytes) {
    int64_t bytes = element_bytes;
    for (int axis = 0; axis < rank; axis++) {
        if (__builtin_mul_overflow(bytes, tw_max(dims[axis], 0), &bytes) || bytes > INT64_MAX / 2) {
            return NULL;
        }
    }
    if (number >= buffers->count) {
        struct tw_buffer *items = realloc(buffers->items, (size_t)(number + 1) * sizeof *items);
        if (!items) {
            return NULL;
        }
        for (buffers->items = items; buffers->count <= number; buffers->count++) {
            items[buffers->count] = (struct tw_buffer){0};
        }
    }
    struct tw_buffer *buffer = &buffers->items[number];
    bytes = tw_round_up(tw_max(bytes, 1), TW_SCRATCH_ALIGNMENT);
    if (bytes > buffer->bytes) {
        free(buffer->data);
        buffer->data = aligned_alloc(TW_SCRATCH_ALIGNMENT, (size_t)bytes);
        bytes = buffer->data ? bytes : 0;
        buffers->total_bytes += bytes - buffer->bytes;
        buffer->bytes = bytes;
    }
    return buffer->data;
}

void tw_trim_buffers(tw_buffers *buffers) {
    if (buffers->total_bytes > KEPT_BYTES) {
        tw_release_buffers(buffers);
    }
}

void tw_release_buffers(tw_buffers *buffers) {
    for (int i = 0; i < buffers->count; i++) {
        free(buffers->items[i].data);
    }
    free(buffers->items);
    *buffers = (tw_buffers){0};
}
