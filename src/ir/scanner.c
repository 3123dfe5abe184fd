#include "ir/scanner.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define WORD_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

_Noreturn void tw_refuse_text(const tw_scanner *in, const char *problem, const char *detail) {
    tw_fail(in->context, TW_ERROR_PROGRAM, TW_NOWHERE, "%s%s%s",
            in->part ? tw_format(in->context, "in \"%s\": ", in->part) : "", problem, detail);
}

char tw_peek(tw_scanner *in) {
    in->cursor += strspn(in->cursor, " \t\r");
    if (in->cursor[0] == '/' && in->cursor[1] == '/') {
        in->cursor += strcspn(in->cursor, "\n");
    }
    return *in->cursor;
}

void tw_skip_lines(tw_scanner *in) {
    for (; tw_peek(in) == '\n'; in->cursor++) {
        in->line++;
    }
}

bool tw_accept(tw_scanner *in, const char *token) {
    tw_peek(in);
    if (strncmp(in->cursor, token, strlen(token)) != 0) {
        return false;
    }
    in->cursor += strlen(token);
    return true;
}

void tw_expect(tw_scanner *in, const char *token) {
    if (!tw_accept(in, token)) {
        tw_refuse_text(in, "expected ", token);
    }
}

void tw_expect_end(tw_scanner *in) {
    if (tw_peek(in)) {
        tw_refuse_text(in, "expected the end, not ", in->cursor);
    }
}

const char *tw_scan_word(tw_scanner *in) {
    tw_peek(in);
    size_t length = strspn(in->cursor, WORD_CHARACTERS);
    if (length == 0) {
        tw_refuse_text(in, "expected a name", "");
    }
    in->cursor += length;
    return tw_copy_string(in->context, in->cursor - length, length);
}

uint64_t tw_scan_unsigned(tw_scanner *in, int base) {
    tw_peek(in);
    size_t length = strspn(in->cursor, base == 16 ? HEX_DIGITS : DIGITS);
    errno = 0;
    uint64_t value = strtoull(tw_copy_string(in->context, in->cursor, length), NULL, base);
    if (length == 0 || errno) {
        tw_refuse_text(in, "expected a number of at most 64 bits", "");
    }
    in->cursor += length;
    return value;
}

int tw_scan_int(tw_scanner *in) {
    uint64_t value = tw_scan_unsigned(in, 10);
    if (value > INT_MAX) {
        tw_refuse_text(in, "the number is too large", "");
    }
    return (int)value;
}

const char *tw_scan_string(tw_scanner *in) {
    tw_expect(in, "\"");
    char *string = TW_NEW(in->context, char, strcspn(in->cursor, "\"\n") + 1);
    for (char *end = string; *in->cursor != '"'; end++) {
        const char *c = in->cursor;
        if (c[0] == '\0' || c[0] == '\n') {
            tw_refuse_text(in, "the string does not end", "");
        }
        if (c[0] != '\\') {
            *end = *in->cursor++;
        } else if (c[1] == 'x' && c[2] && c[3] && strchr(HEX_DIGITS, c[2]) &&
                   strchr(HEX_DIGITS, c[3])) {
            *end = (char)strtol((char[]){c[2], c[3], '\0'}, NULL, 16);
            in->cursor += 4;
        } else {
            tw_refuse_text(in, "expected \\x and two hexadecimal digits", "");
        }
    }
    in->cursor++;
    return string;
}
