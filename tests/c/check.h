// What the C tests share. A failed check is reported and the test goes on; main returns
// check_status().
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/text.h"

#define CHECK(holds) check_at(__FILE__, __LINE__, holds, "%s", #holds)
#define CHECK_THAT(holds, ...) check_at(__FILE__, __LINE__, holds, __VA_ARGS__)
#define CHECK_TEXT(found, expected) check_text_at(__FILE__, __LINE__, found, expected)

static int failed_checks;

TW_PRINTF(4)
static inline bool check_at(const char *file, int line, bool holds, const char *format, ...) {
    if (!holds) {
        va_list arguments;
        va_start(arguments, format);
        printf("%s:%d: failed: ", file, line);
        vprintf(format, arguments);
        printf("\n");
        va_end(arguments);
        failed_checks++;
    }
    return holds;
}

static inline void check_text_at(const char *file, int line, const char *found,
                                 const char *expected) {
    check_at(file, line, strcmp(found, expected) == 0, "found\n%s\nexpected\n%s", found, expected);
}

static inline int check_status(void) {
    return failed_checks ? EXIT_FAILURE : EXIT_SUCCESS;
}

// Runs a test with a fresh context as its argument. A failure that reaches here fails the test.
static inline void run_test(void (*test)(void *context)) {
    tw_context context = {0};
    tw_error error;
    CHECK_THAT(tw_try(&context, &error, test, &context) == TW_OK, "%s", error.message);
    tw_context_release(&context);
}

typedef struct {
    tw_context *context;
    const char *text;
    tw_function *function;
} parse_call;

static inline void call_parser(void *argument) {
    parse_call *call = argument;
    call->function = tw_parse(call->context, call->text);
}

// NULL if the text is refused.
static inline tw_function *try_parse(tw_context *context, const char *text, tw_error *error) {
    parse_call call = {context, text};
    return tw_try(context, error, call_parser, &call) == TW_OK ? call.function : NULL;
}

#endif
