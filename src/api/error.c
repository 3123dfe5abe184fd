#include "api/error.h"

#include <stdlib.h>

struct tilewright_error {
    tilewright_error_kind kind;
    tw_message message;
};

// Needs no memory of its own, and is never freed.
static tilewright_error out_of_memory = {TILEWRIGHT_ERROR_MEMORY, {"out of memory"}};

static tilewright_error_kind kind_of(tw_status status) {
    switch (status) {
    case TW_ERROR_PROGRAM:
        return TILEWRIGHT_ERROR_PROGRAM;
    case TW_ERROR_LIMIT:
        return TILEWRIGHT_ERROR_LIMIT;
    case TW_ERROR_ARGUMENT:
        return TILEWRIGHT_ERROR_ARGUMENT;
    case TW_ERROR_NO_COMPILER:
    case TW_ERROR_TOOLCHAIN:
    case TW_ERROR_TIMEOUT:
    case TW_ERROR_DEVICE:
        return TILEWRIGHT_ERROR_TOOLCHAIN;
    case TW_ERROR_ASSERTION:
        return TILEWRIGHT_ERROR_ASSERTION;
    default:
        return TILEWRIGHT_ERROR_INTERNAL;
    }
}

tilewright_error *tw_public_error(tw_status status, const tw_error *error) {
    if (status == TW_OK) {
        return NULL;
    }
    tilewright_error *made = status == TW_ERROR_MEMORY ? NULL : malloc(sizeof *made);
    if (!made) {
        return &out_of_memory;
    }
    *made = (tilewright_error){kind_of(status), tw_describe_error(error)};
    return made;
}

tilewright_error_kind tilewright_error_kind_of(const tilewright_error *error) {
    return error->kind;
}

const char *tilewright_error_message(const tilewright_error *error) {
    return error->message.text;
}

void tilewright_error_free(tilewright_error *error) {
    if (error != &out_of_memory) {
        free(error);
    }
}
