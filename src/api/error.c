#include "api/error.h"

#include <stdio.h>
#include <stdlib.h>

struct tilewright_error {
    tilewright_error_kind kind;
    char *message;
};

// Needs no memory of its own, and is never freed.
static tilewright_error out_of_memory = {TILEWRIGHT_ERROR_MEMORY, "out of memory"};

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
    made->kind = kind_of(status);
    int length = error->line ? asprintf(&made->message, "%s:%d: %s", error->file, error->line,
                                        error->message)
                             : asprintf(&made->message, "%s", error->message);
    if (length < 0) {
        free(made);
        return &out_of_memory;
    }
    return made;
}

tilewright_error_kind tilewright_error_kind_of(const tilewright_error *error) {
    return error->kind;
}

const char *tilewright_error_message(const tilewright_error *error) {
    return error->message;
}

void tilewright_error_free(tilewright_error *error) {
    if (error && error != &out_of_memory) {
        free(error->message);
        free(error);
    }
}
