// Launches from several threads, interrupts, and allocations that fail. Run under ASan for leaks
// and under TSan for races.
#include <pthread.h>

#include "check.h"
#include "driver/program.h"
#include "failing_allocations.h"

enum { ROWS = 8, DEPTH = 256, COLUMNS = 2048, CALLERS = 4 };

// Sets c to a b, in blocks of 64 columns. Then, unless `stays` is 0, each block loops for ever.
static const char text[] =
    "tilewright 1\n"
    "function \"product\" (%a: array<?x?xf32> unit 1, %b: array<?x?xf32> alias 1 unit 1,\n"
    "                      %c: array<?x?xf32> alias 2 unit 1, %stays: i1) {\n"
    "  %0 = const [value=0] : i64\n"
    "  %32 = const [value=32] : i64\n"
    "  %64 = const [value=64] : i64\n"
    "  %pad = const : f32\n"
    "  %zeros = const : tile<8x64xf32>\n"
    "  parallel %32 (%block: i64) {\n"
    "    %column = mul %block, %64 : i64\n"
    "    %left = load %a, %0, %0, %pad : tile<8x256xf32>\n"
    "    %right = load %b, %0, %column, %pad : tile<256x64xf32>\n"
    "    %sums = mma %left, %right, %zeros : tile<8x64xf32>\n"
    "    store %c, %0, %column, %sums\n"
    "    while {\n"
    "      fence\n"
    "      yield %stays\n"
    "    }\n"
    "    yield\n"
    "  }\n"
    "}\n";

static float a[ROWS][DEPTH], b[DEPTH][COLUMNS];

typedef struct {
    const tw_program *program;
    int launches;
    tw_status status;
    bool is_right;
    float c[ROWS][COLUMNS];
} caller;

static tw_status launch(caller *self, bool stays, const tw_interrupt *interrupt) {
    tw_argument arguments[] = {{.array = {(char *)a, {ROWS, DEPTH}, {sizeof a[0], 4}}},
                               {.array = {(char *)b, {DEPTH, COLUMNS}, {sizeof b[0], 4}}},
                               {.array = {(char *)self->c, {ROWS, COLUMNS}, {sizeof b[0], 4}}},
                               {.bits = stays}};
    tw_error error;
    return tw_launch(self->program, 0, arguments, interrupt, &error);
}

static void *call(void *argument) {
    caller *self = argument;
    self->is_right = true;
    self->status = TW_OK;
    for (int i = 0; i < self->launches && self->status == TW_OK; i++) {
        memset(self->c, 0, sizeof self->c);
        self->status = launch(self, false, NULL);
        for (int j = 0; j < ROWS * COLUMNS; j++) {
            int expected = DEPTH * (j / COLUMNS) * (j % COLUMNS);
            self->is_right &= self->c[j / COLUMNS][j % COLUMNS] == (float)expected;
        }
    }
    return NULL;
}

static void call_from_threads(caller *callers, int count) {
    pthread_t threads[CALLERS];
    for (int i = 0; i < count; i++) {
        CHECK(pthread_create(&threads[i], NULL, call, &callers[i]) == 0);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
}

static bool always(void *state) {
    (void)state;
    return true;
}

static void test_threads(const tw_function *function, bool profiles) {
    static caller callers[CALLERS];
    tw_program *program = NULL;
    tw_error error;
    tw_options options = {"cpu", .profiles = profiles};
    if (!CHECK_THAT(tw_compile(&function, 1, options, &program, &error) == TW_OK, "%s",
                    error.message)) {
        return;
    }
    for (int i = 0; i < CALLERS; i++) {
        callers[i].program = program;
        callers[i].launches = 20;
    }
    CHECK(launch(&callers[0], true, &(tw_interrupt){always}) == TW_ERROR_INTERRUPTED);
    uint64_t shared = tw_shared_loop_count();
    call_from_threads(callers, CALLERS);
    CHECK(tw_shared_loop_count() == shared + 20L * CALLERS);
    for (int i = 0; i < CALLERS; i++) {
        CHECK(callers[i].status == TW_OK && callers[i].is_right);
    }
    CHECK(!profiles || tw_profile_of(program, 0)->launches == 1 + 20 * CALLERS);
    tw_free_program(program);
}

// Fails each allocation of a compile and a launch in turn. A new thread has no memory yet.
static void test_failed_allocations(const tw_function *function, const char *target) {
    static caller one = {.launches = 1};
    int refusals = 0;
    for (int successes = 0, was_reached = true; was_reached; successes++) {
        allocations_left = successes;
        tw_program *program = NULL;
        tw_error error;
        one.status = tw_compile(&function, 1, (tw_options){target}, &program, &error);
        one.program = program;
        if (one.status == TW_OK) {
            call_from_threads(&one, 1);
        }
        was_reached = atomic_exchange(&allocations_left, -1) < 0;
        refusals += one.status == TW_ERROR_MEMORY;
        CHECK_THAT(one.status == TW_OK ? one.is_right
                                       : was_reached && one.status == TW_ERROR_MEMORY,
                   "%s, allocation %d: status %d", target, successes, one.status);
        tw_free_program(program);
    }
    CHECK(refusals >= 2);
}

static void test_all(void *context) {
    const tw_function *function = tw_parse(context, text);
    for (int k = 0; k < DEPTH; k++) {
        for (int j = 0; j < COLUMNS; j++) {
            a[j % ROWS][k] = (float)(j % ROWS);
            b[k][j] = (float)j;
        }
    }
    test_threads(function, false);
    test_threads(function, true);
    test_failed_allocations(function, "cpu");
    test_failed_allocations(function, "interp");
}

int main(void) {
    run_test(test_all);
    return check_status();
}
