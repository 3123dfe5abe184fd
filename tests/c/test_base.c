// SHA-256, contexts and text.
#include "base/sha256.h"
#include "base/text.h"
#include "check.h"

static void check_digest(const char *message, const char *expected) {
    tw_digest digest = tw_sha256(message, strlen(message));
    CHECK_TEXT(digest.hex, expected);
}

static const char *letters(tw_context *context, size_t count) {
    return memset(tw_allocate(context, count + 1, 1), 'a', count);
}

static void digests_match_the_standard(void *context) {
    check_digest("", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    check_digest("abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    check_digest("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq",
                 "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
    check_digest(letters(context, 1000000),
                 "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
    // From Python's hashlib: the longest message whose padding fits its block, and the longest
    // tail.
    check_digest(letters(context, 55),
                 "9f4390f8d30c2dd92ec9f095b65e2b9ae9b0a925a5258e241c9f1e910f734318");
    check_digest(letters(context, 63),
                 "7d3e74a05d7db15bce4ad9ec0658ea98e3f06eeecf16b4c6fff2da457ddc2f34");
}

static void allocations_are_zeroed_aligned_and_apart(void *context) {
    enum { COUNT = 200, GROWTH = 101 };
    unsigned char *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        blocks[i] = tw_allocate(context, i, GROWTH);
        CHECK((uintptr_t)blocks[i] % _Alignof(max_align_t) == 0);
        for (size_t k = 0; k < i * GROWTH; k++) {
            blocks[i][k] += (unsigned char)i;
        }
    }
    int wrong_bytes = 0;
    for (size_t i = 0; i < COUNT; i++) {
        for (size_t k = 0; k < i * GROWTH; k++) {
            wrong_bytes += blocks[i][k] != i;
        }
    }
    CHECK(wrong_bytes == 0);
}

static void lists_and_tables_keep_their_contents(void *context) {
    struct {
        int *items;
        int count, capacity;
    } list = {0};
    for (int i = 0; i < 1000; i++) {
        TW_PUSH(context, &list, i * i);
    }
    CHECK(list.count == 1000 && list.items[3] == 9 && list.items[999] == 998001);

    tw_table table = {0};
    int *early = tw_table_at(context, &table, 2, sizeof(int));
    *early = 7;
    CHECK(*(int *)tw_table_at(context, &table, 5000, sizeof(int)) == 0);
    CHECK(tw_table_at(context, &table, 2, sizeof(int)) == early && *early == 7);
}

static void allocate_too_much(void *context) {
    tw_allocate(context, SIZE_MAX / 2 + 2, 2);
}

static void recover_then_fail(void *context) {
    tw_error inner;
    CHECK(tw_try(context, &inner, allocate_too_much, context) == TW_ERROR_MEMORY);
    tw_fail(context, TW_ERROR_LIMIT, (tw_location){"kernel.py", 12}, "%d is too many", 3);
}

static void a_failure_returns_to_the_innermost_try(void *context) {
    tw_error error;
    CHECK(tw_try(context, &error, recover_then_fail, context) == TW_ERROR_LIMIT);
    CHECK_TEXT(error.message, "3 is too many");
    CHECK_TEXT(error.file, "kernel.py");
    CHECK(error.line == 12);
}

static void a_long_message_is_cut(void *context) {
    tw_error error;
    const char *long_text = letters(context, 2 * sizeof error);
    tw_set_error(&error, TW_ERROR_PROGRAM, (tw_location){long_text, 1}, "%s", long_text);
    CHECK(strlen(error.file) == sizeof error.file - 1);
    CHECK(strlen(error.message) == sizeof error.message - 1);
}

static void text_indents_and_quotes(void *context) {
    tw_text text = {.context = context};
    tw_write(&text, "if (%d)", 1);
    tw_open_brace(&text);
    tw_line(&text, "say ");
    tw_write_quoted(&text, "a b\"\\\n*/?\xe9");
    tw_close_brace(&text);
    CHECK_TEXT(text.chars, "if (1) {\n  say \"a b\\x22\\x5c\\x0a\\x2a/\\x3f\\xe9\"\n}");
    CHECK_TEXT(tw_format(context, "%s", ""), "");
    CHECK(strlen(tw_format(context, "<%s>", letters(context, 100000))) == 100002);
}

int main(void) {
    run_test(digests_match_the_standard);
    run_test(allocations_are_zeroed_aligned_and_apart);
    run_test(lists_and_tables_keep_their_contents);
    run_test(a_failure_returns_to_the_innermost_try);
    run_test(a_long_message_is_cut);
    run_test(text_indents_and_quotes);
    return check_status();
}
