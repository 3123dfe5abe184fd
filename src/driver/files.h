// Whole files and directories. Each function that can fail leaves the cause in errno.
#ifndef TW_DRIVER_FILES_H
#define TW_DRIVER_FILES_H

#include <stdbool.h>

#include "base/context.h"

// The contents with a NUL after them, or NULL.
char *tw_read_file(tw_context *context, const char *path, size_t *size);
// Creates the file if there is none.
bool tw_append_to_file(const char *path, const void *data, size_t size);

// Makes the directory, and any missing parent, private to the user.
bool tw_make_directories(tw_context *context, const char *path);
// Whether it is on a file system from which no code can be loaded.
bool tw_is_noexec(const char *path);
// Removes a directory that holds only files.
void tw_remove_directory(const char *path);

#endif
