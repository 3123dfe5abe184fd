// What a kernel prints. A message is gathered and written whole, so that threads do not mix theirs.
#ifndef TW_BASE_PRINTER_H
#define TW_BASE_PRINTER_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef enum {
    TW_PRINTS_NOTHING,
    TW_PRINTS_SIGNED,
    TW_PRINTS_UNSIGNED,
    TW_PRINTS_FLOAT
} tw_conversion;

// What the text prints if it is exactly one numeric conversion of printf, with no length modifier
// and at most three digits of width and of precision.
tw_conversion tw_conversion_of(const char *text);

// Ready to use when zeroed.
typedef struct {
    FILE *stream;
    char *chars;
    size_t length;
} tw_printer;

// Adds the text itself or, given a value's bits, the value under that conversion. False if memory
// ran out.
bool tw_print_piece(tw_printer *printer, const char *text, const uint64_t *value, bool finishes);
// Drops an unfinished message.
void tw_release_printer(tw_printer *printer);

#endif
