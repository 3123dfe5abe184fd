// Writes a kernel as files that a C program can use with neither Python nor this library, and opens
// them again.
#ifndef TW_DRIVER_EXPORT_H
#define TW_DRIVER_EXPORT_H

#include "cpu/emit_interface.h"
#include "driver/program.h"

typedef struct {
    const char *directory; // an absolute path that has none of the files yet
    const char *stem;      // of the files' names; an identifier of C
    const char *symbol;    // of the function; likewise
} tw_export_names;

// Writes STEM.c, .h, .o and .so, and gives the instruction set that they need. With no compiler at
// hand it writes the first two, and fails with TW_ERROR_NO_COMPILER. The code is right even where
// arrays overlap, whatever the function's parameters promise. The instruction set may be one that
// this processor lacks.
TW_MUST_USE tw_status tw_export(const tw_function *function, const tw_required_shape *shapes,
                                tw_export_names names, tw_options options, const char **isa,
                                tw_error *error);

// Opens STEM.so, to be run by this library's threads. The caller closes it with dlclose. Fails with
// TW_ERROR_TOOLCHAIN if it was built by another version, or for another kind of system.
TW_MUST_USE tw_status tw_open_export(const char *path, const char *symbol, void **library,
                                     tw_machine_code *code, tw_error *error);

#endif
