// The public API, through the shared library.
#include <pthread.h>

#include "check.h"
#include "tilewright/tilewright.h"

#define VALUES TILEWRIGHT_VALUES
#define CHECK_OK(error) check_error(__LINE__, error, 0, "")
#define CHECK_ERROR(error, kind, words) check_error(__LINE__, error, TILEWRIGHT_ERROR_##kind, words)

static void check_error(int line, tilewright_error *error, int kind, const char *words) {
    const char *message = error ? tilewright_error_message(error) : "";
    check_at(__FILE__, line,
             (error ? (int)tilewright_error_kind_of(error) : 0) == kind && strstr(message, words),
             "the error is '%s'", message);
    tilewright_error_free(error);
}

// Frees the builder.
static tilewright_error *finish(tilewright_builder *builder, const char *target,
                                tilewright_kernel **kernel) {
    const char *ir = NULL;
    tilewright_error *error = tilewright_finish(builder, &ir);
    error = error ? error : tilewright_compile(ir, target, kernel);
    tilewright_builder_free(builder);
    return error;
}

// Counts the steps of Collatz's sequence from n to 1.
static tilewright_builder *collatz(void) {
    tilewright_builder *b = tilewright_builder_new("collatz");
    tilewright_value n = tilewright_parameter(b, "n", "i32");
    tilewright_value out = tilewright_parameter(b, "out", "array<i32>");
    tilewright_value zero = tilewright_constant(b, "i32", 0);
    tilewright_value one = tilewright_constant(b, "i32", 1);
    tilewright_value minus_three = tilewright_op(b, "const [value=-3] : i32", 0, NULL);
    tilewright_value is_above_one = tilewright_op(b, "lt : i1", VALUES(one, n));
    tilewright_op(tilewright_at(b, "collatz.c", 12), "assert [text=\"too small\"]",
                  VALUES(is_above_one));
    tilewright_value x = tilewright_begin(b, "while", VALUES(n, zero));
    tilewright_value is_odd =
        tilewright_op(b, "cast : i1", VALUES(tilewright_op(b, "and", VALUES(x, one))));
    tilewright_begin(b, "if", VALUES(is_odd));
    tilewright_value negated = tilewright_op(b, "mul", VALUES(x, minus_three));
    tilewright_else(b, VALUES(tilewright_op(b, "sub", VALUES(one, negated))));
    tilewright_value next = tilewright_end(b, VALUES(tilewright_op(b, "shr", VALUES(x, one))));
    tilewright_value goes_on = tilewright_op(b, "ne : i1", VALUES(next, one));
    tilewright_value steps = tilewright_op(b, "add", VALUES(x + 1, one));
    tilewright_value last = tilewright_end(b, VALUES(goes_on, next, steps));
    tilewright_begin(b, "if", VALUES(is_above_one));
    CHECK(tilewright_op(b, "store", VALUES(out, last + 1)) == 0);
    tilewright_end(b, 0, NULL);
    return b;
}

static void test_control_flow_and_assertions(const char *target) {
    tilewright_kernel *kernel = NULL;
    CHECK_OK(finish(collatz(), target, &kernel));
    int32_t n = 27;
    int32_t steps = 0;
    const tilewright_argument arguments[] = {{"i32", &n}, {"i32", &steps}};
    CHECK_OK(tilewright_launch(kernel, 2, arguments));
    CHECK(steps == 111);
    n = -1;
    CHECK_ERROR(tilewright_launch(kernel, 2, arguments), ASSERTION, "collatz.c:12: too small");
    tilewright_kernel_free(kernel);
}

// The greatest square of 0 to 6 modulo 7 is 4, and it first comes from 2.
static void test_a_combiner(const char *target) {
    tilewright_builder *b = tilewright_builder_new("argmax");
    tilewright_value out = tilewright_parameter(b, "out", "array<i32>");
    tilewright_value roots = tilewright_op(b, "iota : tile<7xi32>", 0, NULL);
    tilewright_value squares = tilewright_op(b, "mul", VALUES(roots, roots));
    tilewright_value seven = tilewright_constant(b, "tile<7xi32>", 7);
    tilewright_value residues = tilewright_op(b, "mod", VALUES(squares, seven));
    tilewright_value first = tilewright_begin(b, "reduce_with [axis=0]", VALUES(residues, roots));
    tilewright_value second = first + 2;
    tilewright_value is_greater = tilewright_op(b, "lt : i1", VALUES(first, second));
    tilewright_value best = tilewright_op(b, "max", VALUES(first, second));
    tilewright_value root = tilewright_op(b, "select", VALUES(is_greater, second + 1, first + 1));
    tilewright_value found = tilewright_end(b, VALUES(best, root));
    tilewright_op(b, "store", VALUES(out, found + 1));
    tilewright_kernel *kernel = NULL;
    CHECK_OK(finish(b, target, &kernel));
    int32_t result = 0;
    CHECK_OK(tilewright_launch(kernel, 1, (tilewright_argument[]){{"i32", &result}}));
    CHECK(result == 2);
    tilewright_kernel_free(kernel);
}

static tilewright_error *mistake(const char *op, tilewright_value operand) {
    tilewright_builder *b = tilewright_builder_new("mistaken");
    tilewright_value x = tilewright_parameter(b, "x", "f32");
    tilewright_op(tilewright_at(b, "user.c", 7), op, VALUES(x, operand));
    CHECK(tilewright_constant(tilewright_at(b, "user.c", 8), "i8", 1000) == 0);
    return finish(b, "interp", &(tilewright_kernel *){0});
}

static void test_the_builder_keeps_its_first_error(void) {
    CHECK_ERROR(mistake("add", 1), PROGRAM, "user.c:8: 1000 is not an i8");
    CHECK_ERROR(mistake("add", 2), PROGRAM, "user.c:7: 2 is not a value");
    CHECK_ERROR(mistake("and", 1), PROGRAM, "user.c:7: and: not defined for this element type");
    CHECK_ERROR(mistake("plus", 1), PROGRAM, "user.c:7: in \"plus\": unknown op plus");
    CHECK_ERROR(mistake("add : f32 f32", 1), PROGRAM, "expected the end");
    CHECK_ERROR(mistake("add : tile<4097x4096xf32>", 1), LIMIT, "more than 16777216 elements");
    CHECK_ERROR(mistake("yield", 1), PROGRAM, "for control flow");
    CHECK_ERROR(mistake(NULL, 1), PROGRAM, "a string is NULL");
    CHECK(tilewright_constant(NULL, "i8", 1) == 0);
    CHECK_ERROR(finish(NULL, NULL, &(tilewright_kernel *){0}), MEMORY, "out of memory");
}

static void test_regions_must_nest(void) {
    static const char *const messages[] = {"user.c:3: the parallel has not been ended",
                                           "not the first branch", "no region is open",
                                           "not in scope"};
    for (int i = 0; i < TW_COUNT(messages); i++) {
        tilewright_builder *b = tilewright_at(tilewright_builder_new("nested"), "user.c", 3);
        tilewright_value n = tilewright_parameter(b, "n", "i64");
        tilewright_value index = tilewright_begin(b, "parallel", VALUES(n));
        tilewright_at(b, "user.c", 4);
        if (i == 1) {
            tilewright_else(b, 0, NULL);
        } else if (i > 1) {
            tilewright_end(b, 0, NULL);
            (void)(i == 2 ? tilewright_end(b, 0, NULL) : tilewright_op(b, "neg", VALUES(index)));
        }
        CHECK_ERROR(finish(b, "interp", &(tilewright_kernel *){0}), PROGRAM, messages[i]);
    }
}

static const char scale[] =
    "tilewright 1\n"
    "function \"scale\" (%x: array<?xf32> alias 0, %y: array<?xf32> alias 1 unit 0, %by: f32) {\n"
    "  %origin = const [value=0] : i64\n"
    "  %tile = load %x, %origin, %by : tile<4xf32>\n"
    "  %factor = broadcast %by : tile<4xf32>\n"
    "  %scaled = mul %tile, %factor : tile<4xf32>\n"
    "  store %y, %origin, %scaled\n"
    "}\n";

static void test_arguments(const char *target) {
    tilewright_kernel *kernel = NULL;
    CHECK_OK(tilewright_compile(scale, target, &kernel));
    float x[] = {1, 2, 3, 4, 5};
    float y[] = {0, 0, 0, -1};
    float by = 10;
    const int64_t three[] = {3};
    tilewright_argument given[] = {
        {"f32", x + 4, 1, three, (int64_t[]){-8}}, {"f32", y, 1, three}, {"f32", &by}};
    CHECK_OK(tilewright_launch(kernel, 3, given));
    CHECK(y[0] == 50 && y[1] == 30 && y[2] == 10 && y[3] == -1);
    CHECK_ERROR(tilewright_launch(kernel, 2, given), ARGUMENT,
                "scale: expected 3 arguments, not 2");
    CHECK_ERROR(tilewright_launch(NULL, 3, given), ARGUMENT, "the kernel is NULL");

    const struct {
        tilewright_argument y;
        const char *words;
    } refused[] = {
        {{"f16", y, 1, three}, "y must be f32, of rank 1"},
        {{"f32", y, 0}, "y must be f32, of rank 1"},
        {{"f32", y, 1, (int64_t[]){-1}}, "y cannot have the extent -1"},
        {{"f32", y, 1, (int64_t[]){INT64_MAX}}, "y cannot have the extent"},
        {{"f32", y, 1, three, (int64_t[]){0}}, "must be adjacent along axis 0"},
        {{"f32", NULL, 1, three}, "the data of y is NULL"},
        {{"f32", x + 1, 1, three}, "y is written and overlaps x"},
    };
    for (int i = 0; i < TW_COUNT(refused); i++) {
        given[1] = refused[i].y;
        CHECK_ERROR(tilewright_launch(kernel, 3, given), ARGUMENT, refused[i].words);
    }
    given[1] = (tilewright_argument){"f32", NULL, 1, (int64_t[]){0}};
    CHECK_OK(tilewright_launch(kernel, 3, given));
    tilewright_kernel_free(kernel);
}

static const char bump_rows[] = "tilewright 1\n"
                                "function \"bump_rows\" (%x: array<?x?xi32> alias 0 unit 1) {\n"
                                "  %zero = const [value=0] : i64\n"
                                "  %padding = const [value=0] : i32\n"
                                "  %one = const [value=1] : tile<4x16xi32>\n"
                                "  %tile = load %x, %zero, %zero, %padding : tile<4x16xi32>\n"
                                "  %bumped = add %tile, %one : tile<4x16xi32>\n"
                                "  store %x, %zero, %zero, %bumped\n"
                                "}\n";

// The whole tile is loaded before any of it is stored, so no element is bumped twice.
static void test_output_that_overlaps_itself(const char *target) {
    tilewright_kernel *kernel = NULL;
    CHECK_OK(tilewright_compile(bump_rows, target, &kernel));
    for (int64_t step = 0; step <= 16; step += 8) {
        int32_t x[64] = {0};
        const tilewright_argument given = {"i32", x, 2, (int64_t[]){4, 16},
                                           (int64_t[]){4 * step, 4}};
        CHECK_OK(tilewright_launch(kernel, 1, &given));
        for (int i = 0; i < TW_COUNT(x); i++) {
            CHECK(x[i] == (i < 3 * step + 16));
        }
    }
    tilewright_kernel_free(kernel);
}

static void test_many_arguments(void) {
    enum { COUNT = 40 };
    tilewright_builder *b = tilewright_builder_new("total");
    uint8_t numbers[COUNT] = {0};
    tilewright_argument given[COUNT] = {{"u8", numbers}};
    tilewright_value out = tilewright_parameter(b, "out", "array<u8>");
    tilewright_value sum = tilewright_constant(b, "u8", 200);
    for (int i = 1; i < COUNT; i++) {
        numbers[i] = (uint8_t)i;
        given[i] = (tilewright_argument){"u8", &numbers[i]};
        sum = tilewright_op(b, "add", VALUES(sum, tilewright_parameter(b, "term", "u8")));
    }
    tilewright_op(b, "store", VALUES(out, sum));
    tilewright_kernel *kernel = NULL;
    CHECK_OK(finish(b, "interp", &kernel));
    CHECK_OK(tilewright_launch(kernel, COUNT, given));
    CHECK(numbers[0] == (200 + 39 * 40 / 2) % 256);
    tilewright_kernel_free(kernel);
}

static void test_failures_to_compile(void) {
    tilewright_kernel *kernel = NULL;
    CHECK_ERROR(tilewright_compile("tilewright 1\nfunction \"f\" () {\n  jump\n}", NULL, &kernel),
                PROGRAM, "line 3 of the IR text: unknown op jump");
    CHECK_ERROR(
        tilewright_compile("tilewright 1 function \"f\" (%n: i64) { tally %n }", NULL, &kernel),
        PROGRAM, "only for the profiler");
    CHECK_ERROR(
        tilewright_compile("tilewright 1 function \"f\" (%x: list<?xf32>) {}", NULL, &kernel),
        PROGRAM, "x is a list");
    CHECK_ERROR(tilewright_compile(NULL, NULL, &kernel), ARGUMENT, "NULL");
    CHECK_ERROR(tilewright_compile(scale, "abacus", &kernel), ARGUMENT, "abacus");
    setenv("TILEWRIGHT_CC", "false", 1);
    CHECK_ERROR(tilewright_compile(scale, "cpu", &kernel), TOOLCHAIN, "failed with status 1");
    unsetenv("TILEWRIGHT_CC");
    CHECK(!kernel);
}

// Gives the kernel if every launch was right.
static void *launch_often(void *kernel) {
    for (int i = 0; i < 1000; i++) {
        float x = (float)i;
        float y = 0;
        const int64_t one[] = {1};
        const tilewright_argument given[] = {{"f32", &x, 1, one}, {"f32", &y, 1, one}, {"f32", &x}};
        if (tilewright_launch(kernel, 3, given) || y != x * x) {
            return NULL;
        }
    }
    return kernel;
}

static void test_threads_share_a_kernel(void) {
    tilewright_kernel *kernel = NULL;
    CHECK_OK(tilewright_compile(scale, "cpu", &kernel));
    pthread_t other = {0};
    void *outcome = NULL;
    CHECK(pthread_create(&other, NULL, launch_often, kernel) == 0);
    CHECK(launch_often(kernel));
    CHECK(pthread_join(other, &outcome) == 0 && outcome);
    tilewright_kernel_free(kernel);
}

int main(void) {
    static const char *const targets[] = {"cpu", "interp"};
    for (int i = 0; i < TW_COUNT(targets); i++) {
        test_control_flow_and_assertions(targets[i]);
        test_a_combiner(targets[i]);
        test_arguments(targets[i]);
        test_output_that_overlaps_itself(targets[i]);
    }
    test_the_builder_keeps_its_first_error();
    test_regions_must_nest();
    test_many_arguments();
    test_failures_to_compile();
    test_threads_share_a_kernel();
    return check_status();
}
