// One thread's memory for arrays whose size is known only at run time. It is kept from launch to
// launch, up to a limit, since fresh pages cost more than most kernels.
#ifndef TW_RUNTIME_BUFFERS_H
#define TW_RUNTIME_BUFFERS_H

#include <stdint.h>

// Ready to use when zeroed.
typedef struct {
    struct tw_buffer *items;
    int count;
    int64_t total_bytes;
} tw_buffers;

// As tw_worker's `reserve`.
char *tw_reserve_buffer(tw_buffers *buffers, int number, const int64_t *dims, int rank,
                        int element_bytes);
// Releases them if they are past the limit.
void tw_trim_buffers(tw_buffers *buffers);
void tw_release_buffers(tw_buffers *buffers);

#endif
