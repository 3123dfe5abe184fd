// Results are the same in any floating-point mode of the caller, who gets that mode back.
#include <fenv.h>

#include "check.h"
#include "driver/program.h"
#include "ir/element.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

enum { SIZE = 1 << 18, ROWS = 5 };

// The rows of `out` are half a subnormal, a constant one, a third rounded down and then to the
// nearest, and a quotient by zero. Then it loops for as long as `stays`.
static const char text[] = "tilewright 1\n"
                           "function \"f\" (%x: array<?x?xf32> unit 1, %out: array<?x?xf32> alias "
                           "1 unit 1, %stays: i1) {\n"
                           "  %0 = const [value=0] : i64\n"
                           "  %1 = const [value=1] : i64\n"
                           "  %2 = const [value=2] : i64\n"
                           "  %3 = const [value=3] : i64\n"
                           "  %4 = const [value=4] : i64\n"
                           "  %512 = const [value=512] : i64\n"
                           "  %pad = const : f32\n"
                           "  %zero = const : tile<1x512xf32>\n"
                           "  %half = const [value=0x3f000000] : tile<1x512xf32>\n"
                           "  %three = const [value=0x40400000] : tile<1x512xf32>\n"
                           "  %tiny = const [value=0x5] : tile<1x512xf32>\n"
                           "  parallel %512 (%block: i64) {\n"
                           "    %at = mul %block, %512 : i64\n"
                           "    %small = load %x, %0, %at, %pad : tile<1x512xf32>\n"
                           "    %one = load %x, %1, %at, %pad : tile<1x512xf32>\n"
                           "    %halved = mul %small, %half : tile<1x512xf32>\n"
                           "    store %out, %0, %at, %halved\n"
                           "    %folded = mul %tiny, %half : tile<1x512xf32>\n"
                           "    store %out, %1, %at, %folded\n"
                           "    %below = div %one, %three [rounding=down] : tile<1x512xf32>\n"
                           "    store %out, %2, %at, %below\n"
                           "    %third = div %one, %three : tile<1x512xf32>\n"
                           "    store %out, %3, %at, %third\n"
                           "    %infinite = div %one, %zero : tile<1x512xf32>\n"
                           "    store %out, %4, %at, %infinite\n"
                           "    yield\n"
                           "  }\n"
                           "  while {\n"
                           "    fence\n"
                           "    yield %stays\n"
                           "  }\n"
                           "}\n";

// 9/2 and 5/2 units go to the even neighbour.
static const uint32_t expected[ROWS] = {4, 2, 0x3eaaaaaa, 0x3eaaaaab, 0x7f800000};

static uint64_t control_bits(void) {
#if defined(__x86_64__)
    return (uint64_t)fegetround() << 32 | (_mm_getcsr() & ~0x3fU);
#elif defined(__aarch64__)
    uint64_t bits = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
#else
    return (uint64_t)fegetround();
#endif
}

static void flush_subnormals(void) {
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(control_bits() | 1 << 24));
#endif
}

static void round_up(void) {
    fesetround(FE_UPWARD);
}

static void round_to_zero(void) {
    fesetround(FE_TOWARDZERO);
}

static void trap(void) {
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_ALL_EXCEPT);
}

static bool note_mode_and_change_it(void *bits) {
    *(uint64_t *)bits = control_bits();
    fesetround(FE_DOWNWARD);
    return true;
}

static void test_mode(const tw_function *function, const char *target, void (*set_mode)(void)) {
    static uint32_t x[2][SIZE];
    static uint32_t out[ROWS][SIZE];
    for (int i = 0; i < SIZE; i++) {
        x[0][i] = 9;
        x[1][i] = 0x3f800000;
    }
    memset(out, 0, sizeof out);
    tw_argument arguments[] = {{.array = {(char *)x, {2, SIZE}, {sizeof x[0], 4}}},
                               {.array = {(char *)out, {ROWS, SIZE}, {sizeof x[0], 4}}},
                               {.bits = 0}};
    set_mode();
    uint64_t mode = control_bits();
    tw_program *program = NULL;
    tw_error error;
    if (CHECK_THAT(tw_compile(&function, 1, (tw_options){target}, &program, &error) == TW_OK, "%s",
                   error.message)) {
        CHECK(tw_launch(program, 0, arguments, NULL, &error) == TW_OK);
        CHECK(tw_encode(TW_F32, 0x9p-150) == 4 && tw_encode(TW_F16, 1 + 0x3p-11) == 0x3c02);
        CHECK(tw_bits_of(TW_F32, (1 << 24) + 1) == 0x4b800000);
        CHECK(control_bits() == mode);
        for (int row = 0; row < ROWS; row++) {
            int wrong = 0;
            for (int i = 0; i < SIZE; i++) {
                wrong += out[row][i] != expected[row];
            }
            CHECK_THAT(wrong == 0, "%s, row %d: %d wrong", target, row, wrong);
        }
        uint64_t in_handler = ~mode;
        arguments[2].bits = 1;
        CHECK(tw_launch(program, 0, arguments,
                        &(tw_interrupt){note_mode_and_change_it, &in_handler},
                        &error) == TW_ERROR_INTERRUPTED);
        CHECK(in_handler == mode && fegetround() == FE_DOWNWARD);
    }
    fesetenv(FE_DFL_ENV);
    tw_free_program(program);
}

int main(void) {
    // Not under run_test, whose work is in the default mode as far as the library knows.
    tw_context context = {0};
    tw_error error;
    const tw_function *function = try_parse(&context, text, &error);
    void (*const modes[])(void) = {flush_subnormals, round_up, round_to_zero, trap};
    for (int i = 0; i < TW_COUNT(modes) && CHECK_THAT(function, "%s", error.message); i++) {
        test_mode(function, "cpu", modes[i]);
        test_mode(function, "interp", modes[i]);
    }
    tw_context_release(&context);
    return check_status();
}
