#include "base/error.h"

#include <stdio.h>

tw_status tw_set_error_list(tw_error *error, tw_status status, tw_location where,
                            const char *format, va_list arguments) {
    error->status = status;
    error->line = where.file ? where.line : 0;
    (void)snprintf(error->file, sizeof error->file, "%s", where.file ? where.file : "");
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    return status;
}

tw_status tw_set_error(tw_error *error, tw_status status, tw_location where, const char *format,
                       ...) {
    va_list arguments;
    va_start(arguments, format);
    tw_set_error_list(error, status, where, format, arguments);
    va_end(arguments);
    return status;
}

tw_status tw_out_of_memory(tw_error *error) {
    return tw_set_error(error, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory");
}

tw_message tw_describe_error(const tw_error *error) {
    tw_message message;
    int used = error->line ? sprintf(message.text, "%s:%d: ", error->file, error->line) : 0;
    (void)sprintf(message.text + used, "%s", error->message);
    return message;
}
