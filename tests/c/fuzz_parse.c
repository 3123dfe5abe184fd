// A libFuzzer target: any text is either refused as the user's mistake, or is verified IR whose
// printed form parses and prints again unchanged. `make fuzz` runs it.
#include "check.h"

typedef struct {
    tw_context context;
    const char *data;
    size_t size;
} input;

static void parse_and_print(void *argument) {
    input *in = argument;
    tw_error error;
    const char *text = tw_copy_string(&in->context, in->data, in->size);
    const tw_function *function = try_parse(&in->context, text, &error);
    if (!function) {
        CHECK_THAT(error.status == TW_ERROR_PROGRAM || error.status == TW_ERROR_LIMIT, "%s",
                   error.message);
        return;
    }
    const char *printed = tw_print(function);
    CHECK_TEXT(tw_print(tw_parse(&in->context, printed)), printed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size); // NOLINT(misc-use-internal-linkage)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input in = {.data = (const char *)data, .size = size};
    tw_error error;
    CHECK_THAT(tw_try(&in.context, &error, parse_and_print, &in) == TW_OK, "%s", error.message);
    tw_context_release(&in.context);
    if (failed_checks) {
        (void)fflush(stdout);
        abort();
    }
    return 0;
}
