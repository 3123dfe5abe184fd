// The text form: round trips, refusals, and damaged text.
#include "base/text.h"
#include "check.h"
#include "random.h"

#define HEADER "tilewright 1\nfunction \"f\" (%a: array<?xf32>, %n: i64) {\n"

// Every piece of syntax and every kind of attribute, as the printer writes them.
static const char sample[] =
    "tilewright 1\n"
    "function \"a \\x22name\\x22\" (\n"
    "    %0 \"x\": array<?x8xf32> alias 0 unit 1,\n"
    "    %1 \"y\": array<?x?xf16> alias 1,\n"
    "    %2 \"n\": i64) {\n"
    "  %3 = const [value=-128] : i8 @ \"my kernel.py\":3\n"
    "  %4 = const [value=18446744073709551615] : u64\n"
    "  %5 = const [value=0xffc00001] : f32\n"
    "  %6 = const [value=1] : i1\n"
    "  parallel %2, %2 [work=7] @ \"k.py\":4 (%7: i64, %8: i64) {\n"
    "    %9 = load %0, %7, %8, %5 : tile<4x8xf32>\n"
    "    %10 = permute %9 [order=(1, 0)] : tile<8x4xf32>\n"
    "    %11 = reduce %10 [axis=1, combiner=max, propagate_nan] : tile<8xf32>\n"
    "    %12, %13 = for %7, %2, %8, %9, %3 (%14: i64, %15: tile<4x8xf32>, %16: i8) {\n"
    "      %17 = if %6 {\n"
    "        %18 = add %15, %9 [flush] : tile<4x8xf32>\n"
    "        yield %18\n"
    "      } else {\n"
    "        yield %15\n"
    "      }\n"
    "      yield %17, %16\n"
    "    }\n"
    "    store %0, %7, %8, %12\n"
    "    yield\n"
    "  }\n"
    "  %19 = while %2 (%20: i64) {\n"
    "    %21 = lt %20, %2 : i1\n"
    "    yield %21, %20\n"
    "  }\n"
    "  %22 = alloc [placed, offset=64] : array<4x4xf32>\n"
    "  gemm %22, %0, %1, %2, %2, %2, %2, %19 [accumulate, round_a=tf32, constant_b]\n"
    "  %23 = view %0, %2, %2, %2, %2, %2 : array<?x?xf32>\n"
    "  copy %22, %23, %2, %2, %5\n"
    "  %24 = gather %0, %3, %4, %6, %5 : f32\n"
    "  write %23, %2, %6, %24\n"
    "  prefetch %0, %2 [stream=64]\n"
    "}\n";

static void printing_gives_back_the_text(void *context) {
    CHECK_TEXT(tw_print(tw_parse(context, sample)), sample);
}

static void written_text_may_be_loose(void *context) {
    const char *loose = "// A comment.\n\ntilewright 1\r\n"
                        "function \"f\"(%in:array<?xu8>){ // Another.\n\n"
                        "\t%all_ones=const[value=0xff]:tile<i8>\n"
                        "}";
    CHECK_TEXT(tw_print(tw_parse(context, loose)), "tilewright 1\nfunction \"f\" (\n"
                                                   "    %0 \"in\": array<?xu8> alias 0) {\n"
                                                   "  %1 = const [value=-1] : i8\n"
                                                   "}\n");
}

static void mistakes_are_reported_with_their_line(void *context) {
    static const struct {
        const char *text;
        int line;
        const char *message;
    } cases[] = {
        {"", 1, "expected tilewright"},
        {"\ntilewright 2", 2, "reads only version 1"},
        {"tilewright 1\nfunction \"f (", 2, "the string does not end"},
        {"tilewright 1\nfunction \"\\n\"", 2, "two hexadecimal digits"},
        {"tilewright 1\nfunction \"f\" (\n%t: tile<4xf32>) {\n}", 3, "an array or a list"},
        {"tilewright 1\nfunction \"f\" (\n%t: tensor<?xf32>) {\n}", 3, "an array or a list"},
        {"tilewright 1\nfunction \"f\" (\n%a: array<?xf32> unit 1) {\n}", 3, "a unit axis"},
        {HEADER "}\n}", 4, "text follows the function"},
        {HEADER "\nfrobnicate\n}", 4, "unknown op frobnicate"},
        {HEADER "%x = neg %y : i64\n}", 3, "no definition of %y"},
        {HEADER "%n = neg %n : i64\n}", 3, "a second definition of %n"},
        {HEADER "neg %n : i64\n}", 3, "wrong number of results for neg"},
        {HEADER "%x = neg %n : i65\n}", 3, "unknown element type i65"},
        {HEADER "%x = neg %n [fast] : i64\n}", 3, "unknown attribute fast"},
        {HEADER "%x = cast %n [rounding=sideways] : f32\n}", 3, "unknown rounding sideways"},
        {HEADER "%x = neg %n : i64 %y = neg %n : i64\n}", 3, "expected the end of the line"},
        {HEADER "%x = const [value=18446744073709551616] : u64\n}", 3, "at most 64 bits"},
        {HEADER "%x = iota : tile<4294967297xi32>\n}", 3, "too large"},
        {HEADER "parallel %n (%i: tile<0xi64>) {\nyield\n}\n}", 3, "must be positive"},
        {HEADER "parallel %n (%i: i64) {\nyield\n}\n%x = neg %i : i64\n}", 6, "%i is not in scope"},
        {HEADER "parallel %n (%i: i32) {\nyield\n}\n}", 3, "indices must be i64"},
        {HEADER "yield\n}", 3, "a function yields nothing"},
    };
    for (int i = 0; i < TW_COUNT(cases); i++) {
        tw_error error = {0};
        const char *start = tw_format(context, "line %d of the IR text: ", cases[i].line);
        bool is_refused = !try_parse(context, cases[i].text, &error);
        CHECK_THAT(is_refused && error.status == TW_ERROR_PROGRAM &&
                       strstr(error.message, start) == error.message &&
                       strstr(error.message, cases[i].message),
                   "expected '%s%s', found '%s'", start, cases[i].message, error.message);
    }
}

static const char *nested_loops(tw_context *context, int depth) {
    tw_text text = {.context = context};
    tw_write(&text, "%s", HEADER);
    for (int i = 0; i < depth; i++) {
        tw_write(&text, "for %%n, %%n, %%n (%%i%d: i64) {\n", i);
    }
    for (int i = 0; i < depth; i++) {
        tw_write(&text, "yield\n}\n");
    }
    tw_write(&text, "}\n");
    return text.chars;
}

static bool is_past_limit(tw_context *context, const char *text, const char *words) {
    tw_error error;
    return !try_parse(context, text, &error) && error.status == TW_ERROR_LIMIT &&
           strstr(error.message, words);
}

static void limits_are_as_stated(void *context) {
    tw_error error;
    CHECK(try_parse(context, nested_loops(context, 200), &error));
    CHECK(is_past_limit(context, nested_loops(context, 201), "nested more than 200"));
    CHECK(is_past_limit(context, nested_loops(context, 100000), "nested more than 200"));
    CHECK(
        try_parse(context, HEADER "%x = const : tile<1x1x1x1x1x1x1x1x1x1x4096x4096xi8>}", &error));
    CHECK(is_past_limit(context, HEADER "%x = const : tile<1x1x1x1x1x1x1x1x1x1x1x1x1xi8>}", "12"));
    CHECK(is_past_limit(context, HEADER "%x = const : tile<16777217xi8>}", "16777216 elements"));
}

// A copy of exactly that length, so that AddressSanitizer sees a read past its end.
static char *sample_prefix(tw_context *context, size_t length) {
    return tw_copy_string(context, sample, length);
}

static void truncated_text_is_refused(void *context) {
    for (size_t length = 0; length < strlen(sample) - 1; length++) {
        tw_error error;
        CHECK_THAT(!try_parse(context, sample_prefix(context, length), &error), "%zu", length);
    }
}

static uint64_t seed;
static int accepted_mutants;

// Most changes keep the syntax, so that they reach the verifier.
static void mutate(char *text) {
    static const char digits[] = "0123456789";
    int length = (int)strlen(text);
    char *place = text + random_below(&seed, length);
    char *digit = strpbrk(place, digits);
    int kind = random_below(&seed, 8);
    if (kind == 0) {
        *place = (char)(1 + random_below(&seed, 255));
    } else if (kind == 1) {
        *place = text[random_below(&seed, length)];
    } else if (kind == 2) {
        const char *rest = place + 1 + strcspn(place + 1, random_below(&seed, 2) ? ",\n" : " ");
        memmove(place, rest, strlen(rest) + 1);
    } else if (digit) {
        *digit = digits[random_below(&seed, 10)];
    }
}

static void a_mutant_is_refused_or_round_trips(void *context) {
    char *text = sample_prefix(context, strlen(sample));
    for (int changes = random_below(&seed, 3); changes >= 0; changes--) {
        mutate(text);
    }
    tw_error error;
    const tw_function *function = try_parse(context, text, &error);
    if (function) {
        const char *printed = tw_print(function);
        CHECK_TEXT(tw_print(tw_parse(context, printed)), printed);
        accepted_mutants++;
    } else {
        CHECK_THAT(strstr(error.message, "line ") == error.message, "%s", error.message);
    }
}

int main(void) {
    enum { MUTANTS = 10000 };
    run_test(printing_gives_back_the_text);
    run_test(written_text_may_be_loose);
    run_test(mistakes_are_reported_with_their_line);
    run_test(limits_are_as_stated);
    run_test(truncated_text_is_refused);
    for (int i = 0; i < MUTANTS && !failed_checks; i++) {
        run_test(a_mutant_is_refused_or_round_trips);
    }
    CHECK(accepted_mutants > MUTANTS / 100 && accepted_mutants < MUTANTS / 2);
    return check_status();
}
