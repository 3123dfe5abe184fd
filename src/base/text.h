// Growing text, with the indentation of printed IR and generated source.
#ifndef TW_BASE_TEXT_H
#define TW_BASE_TEXT_H

#include "base/context.h"

// Ready to use once `context` is set. `chars` is NUL-terminated after the first write.
typedef struct {
    tw_context *context;
    char *chars;
    int length, capacity;
    int depth;
} tw_text;

void tw_write(tw_text *text, const char *format, ...) TW_PRINTF(2);
// Starts a new line at the current depth.
void tw_line(tw_text *text, const char *format, ...) TW_PRINTF(2);
// Ends the line with a brace and indents what follows, until the matching tw_close_brace.
void tw_open_brace(tw_text *text);
void tw_close_brace(tw_text *text);
// Writes a string in double quotes. Any byte that could end a string, a line or a C comment is
// written as \xNN, so users' text stays text.
void tw_write_quoted(tw_text *text, const char *string);

const char *tw_format(tw_context *context, const char *format, ...) TW_PRINTF(2);

#endif
