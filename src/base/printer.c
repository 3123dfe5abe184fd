#include "base/printer.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FLAGS = 5, MAX_DIGITS = 3 };

static const char *skip(const char *text, const char *allowed, size_t most) {
    size_t count = strspn(text, allowed);
    return text + (count < most ? count : most);
}

tw_conversion tw_conversion_of(const char *text) {
    if (*text != '%') {
        return TW_PRINTS_NOTHING;
    }
    text = skip(skip(text + 1, "-+ #0", MAX_FLAGS), "0123456789", MAX_DIGITS);
    text = *text == '.' ? skip(text + 1, "0123456789", MAX_DIGITS) : text;
    if (!text[0] || text[1]) {
        return TW_PRINTS_NOTHING;
    }
    if (strchr("eEfFgGaA", *text)) {
        return TW_PRINTS_FLOAT;
    }
    return strchr("di", *text)     ? TW_PRINTS_SIGNED
           : strchr("uoxX", *text) ? TW_PRINTS_UNSIGNED
                                   : TW_PRINTS_NOTHING;
}

static int print_value(FILE *stream, const char *conversion, uint64_t bits) {
    if (tw_conversion_of(conversion) == TW_PRINTS_FLOAT) {
        double value = 0;
        memcpy(&value, &bits, sizeof value);
        return fprintf(stream, conversion, value);
    }
    char widened[MAX_FLAGS + 2 * MAX_DIGITS + 8];
    int letter = (int)strlen(conversion) - 1;
    (void)snprintf(widened, sizeof widened, "%.*sll%c", letter, conversion, conversion[letter]);
    return fprintf(stream, widened, (unsigned long long)bits);
}

bool tw_print_piece(tw_printer *printer, const char *text, const uint64_t *value, bool finishes) {
    if (!printer->stream) {
        printer->stream = open_memstream(&printer->chars, &printer->length);
    }
    FILE *stream = printer->stream;
    if (!stream || (value ? print_value(stream, text, *value) : fputs(text, stream)) < 0 ||
        (finishes && fflush(stream) != 0)) {
        return false;
    }
    if (finishes) {
        (void)fwrite(printer->chars, 1, printer->length, stdout);
        (void)fflush(stdout);
        tw_release_printer(printer);
    }
    return true;
}

void tw_release_printer(tw_printer *printer) {
    if (printer->stream) {
        (void)fclose(printer->stream);
        free(printer->chars);
        *printer = (tw_printer){0};
    }
}
