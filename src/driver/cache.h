// Compiled kernels on disk, shared by all of a user's processes.
//
// An entry is a shared library followed by its own SHA-256, and is named after the SHA-256 of its
// source and compiler. It is built aside and renamed into place, so nothing needs a lock.
#ifndef TW_DRIVER_CACHE_H
#define TW_DRIVER_CACHE_H

#include "driver/toolchain.h"

// Gives a handle from dlopen, compiling the source only if the cache lacks it.
void *tw_load_library(tw_context *context, const tw_compiler *compiler, const char *source);

// Entries that hold other code, by any text that tells them apart. The first gives NULL if there is
// none; the second does nothing if the cache cannot be written.
const char *tw_read_cached(tw_context *context, const char *key, const char *suffix, size_t *size);
void tw_write_cached(tw_context *context, const char *key, const char *suffix, const char *data,
                     size_t size);

#endif
