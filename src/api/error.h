// Turns the library's errors into those of the public API.
#ifndef TW_API_ERROR_H
#define TW_API_ERROR_H

#include "base/error.h"
#include "tilewright/tilewright.h"

// NULL if the status is TW_OK, and then `error` is not read.
tilewright_error *tw_public_error(tw_status status, const tw_error *error);

#endif
