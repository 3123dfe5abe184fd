// Where compiled kernels are kept, who may write there, and how much it may hold.
#ifndef TW_DRIVER_CACHE_DIRECTORY_H
#define TW_DRIVER_CACHE_DIRECTORY_H

#include "base/context.h"

// What the names of unfinished entries and of directories to compile in start with.
#define TW_UNFINISHED "tilewright-build-"

// The value of the variable with a suffix, as a path that no program can take for an option; or
// NULL if it is not set.
const char *tw_path_from(tw_context *context, const char *variable, const char *suffix);

// The directory that holds all that is cached, which may not exist. NULL if the user has no home.
const char *tw_cache_root(tw_context *context);

// Makes the directory of entries. NULL if that fails, or if another user could plant code in it.
const char *tw_open_cache(tw_context *context);

// TILEWRIGHT_CACHE_MEGABYTES, in bytes.
int64_t tw_cache_limit(tw_context *context);

// Removes the entries used longest ago until the rest fit the limit, and what killed processes
// left.
void tw_trim_cache(tw_context *context, const char *directory);

#endif
