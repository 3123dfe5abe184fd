// Blocks that wait for each other, on fibres and in the interpreter. Run under ASan for leaks and
// under TSan for races.
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sanitizers.h"
#include "check.h"
#include "driver/program.h"
#include "failing_allocations.h"

// TSan takes megabytes for each fibre.
enum { MOST_BLOCKS = TW_THREAD_SANITIZER ? 200 : 1024, LANES = 64, WAIT_LINE = 7 };

// Each block keeps a tile, a buffer and half a message across a barrier that opens at `arrivals`.
static const char text[] =
    "tilewright 1\n"
    "function \"barrier\" (%count: array<?xi32> unit 0, %x: array<?xi32> alias 1 unit 0,\n"
    "                      %blocks: i64, %arrivals: i32, %prints: i1, %failing: i64) {\n"
    "  %0 = const [value=0] : i64\n"
    "  %64 = const [value=64] : i64\n"
    "  %on = const [value=1] : i1\n"
    "  %none = const : i32\n"
    "  %one = const [value=1] : i32\n"
    "  parallel %blocks (%block: i64) {\n"
    "    %start = mul %block, %64 : i64\n"
    "    %own = load %x, %start, %none : tile<64xi32>\n"
    "    %buffer = alloc %64 : array<?xi32>\n"
    "    store %buffer, %0, %own\n"
    "    %blank = const : tile<64xi32>\n"
    "    store %x, %start, %blank\n"
    "    if %prints {\n"
    "      print %block [text=\"%d\"]\n"
    "      yield\n"
    "    } else {\n"
    "      yield\n"
    "    }\n"
    "    %is_sound = ne %block, %failing : i1\n"
    "    assert %is_sound [text=\"failing\"]\n"
    "    %before = atomic %count, %0, %on, %one, %none [combiner=add] : i32\n"
    "    while @ \"barrier.py\":7 {\n"
    "      %seen = atomic %count, %0, %on, %none, %none [combiner=add] : i32\n"
    "      %waits = lt %seen, %arrivals : i1\n"
    "      yield %waits\n"
    "    }\n"
    "    if %prints {\n"
    "      print %block [text=\"%2d\"]\n"
    "      print [text=\",\", finish]\n"
    "      yield\n"
    "    } else {\n"
    "      yield\n"
    "    }\n"
    "    %kept = load %buffer, %0, %none : tile<64xi32>\n"
    "    %sum = add %own, %kept : tile<64xi32>\n"
    "    store %x, %start, %sum\n"
    "    yield\n"
    "  }\n"
    "}\n";

typedef struct {
    const tw_program *program;
    int blocks, missing; // the barrier waits for so many more than there are
    bool prints, fails;
    const tw_interrupt *interrupt;
    tw_error error;
} launch;

static void *run(void *argument) {
    static int32_t x[MOST_BLOCKS * LANES];
    launch *l = argument;
    int32_t count = 0;
    int size = l->blocks * LANES;
    for (int i = 0; i < size; i++) {
        x[i] = i;
    }
    tw_argument arguments[] = {{.array = {(char *)&count, {1}, {4}}},
                               {.array = {(char *)x, {size}, {4}}},
                               {.bits = (uint64_t)l->blocks},
                               {.bits = (uint64_t)l->blocks + (uint64_t)l->missing},
                               {.bits = l->prints},
                               {.bits = (uint64_t)l->blocks - l->fails}};
    l->error.status = tw_launch(l->program, 0, arguments, l->interrupt, &l->error);
    int wrong = 0;
    for (int i = 0; l->error.status == TW_OK && i < size; i++) {
        wrong += x[i] != 2 * i;
    }
    CHECK_THAT(wrong == 0, "%d blocks: %d wrong", l->blocks, wrong);
    return NULL;
}

// Which has no fibres yet, and releases them as it ends.
static tw_status run_on_new_thread(launch *l) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, l) == 0);
    pthread_join(thread, NULL);
    return l->error.status;
}

// A fibre's stack is nowhere near the thread's.
static bool is_on_threads_stack(void *result) {
    pthread_attr_t attributes;
    void *stack = NULL;
    size_t bytes = 0;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &stack, &bytes);
    pthread_attr_destroy(&attributes);
    *(bool *)result = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack < bytes;
    return true;
}

static void test_messages(const tw_program *program) {
    int file = memfd_create("messages", 0);
    (void)fflush(stdout);
    int saved = dup(STDOUT_FILENO);
    if (file < 0 || saved < 0) {
        CHECK_THAT(false, "standard output cannot be captured");
        return;
    }
    dup2(file, STDOUT_FILENO);
    run(&(launch){program, 3, .prints = true});
    dup2(saved, STDOUT_FILENO);
    close(saved);
    char found[64] = "";
    CHECK(pread(file, found, sizeof found - 1, 0) == 12);
    CHECK_THAT(strstr(found, "0 0,") && strstr(found, "1 1,") && strstr(found, "2 2,"), "%s",
               found);
    close(file);
}

static void test_failures(const tw_program *program) {
    launch l = {program, 100, .fails = true};
    CHECK(run_on_new_thread(&l) == TW_ERROR_ASSERTION);
    CHECK_TEXT(l.error.message, "failing");

    bool was_on_stack = false;
    l = (launch){program, 100, 1, .interrupt = &(tw_interrupt){is_on_threads_stack, &was_on_stack}};
    CHECK(run_on_new_thread(&l) == TW_ERROR_INTERRUPTED && was_on_stack);

    l = (launch){program, 100, 1};
    CHECK(run_on_new_thread(&l) == TW_ERROR_ASSERTION);
    CHECK(strstr(l.error.message, "deadlock") && l.error.line == WAIT_LINE);

    int refusals = 0;
    for (int successes = 0, was_reached = true; was_reached; successes++) {
        allocations_left = successes;
        tw_status status = run_on_new_thread(&(launch){program, 4});
        was_reached = atomic_exchange(&allocations_left, -1) < 0;
        refusals += status == TW_ERROR_MEMORY;
        CHECK(status == TW_OK || (was_reached && status == TW_ERROR_MEMORY));
    }
    CHECK(refusals > 0);
}

static void test_target(const tw_function *function, tw_options options) {
    tw_program *program = NULL;
    tw_error error;
    if (!CHECK_THAT(tw_compile(&function, 1, options, &program, &error) == TW_OK, "%s",
                    error.message)) {
        return;
    }
    const int sizes[] = {1, 2, 3, 4, MOST_BLOCKS, 50, MOST_BLOCKS};
    for (int i = 0; i < TW_COUNT(sizes); i++) {
        launch l = {program, sizes[i]};
        run(&l);
        CHECK_THAT(l.error.status == TW_OK, "%s", l.error.message);
    }
    if (!options.profiles) {
        test_messages(program);
        test_failures(program);
    }
    tw_free_program(program);
}

static void test_all(void *context) {
    const tw_function *function = tw_parse(context, text);
    test_target(function, (tw_options){"cpu"});
    test_target(function, (tw_options){"cpu", .profiles = true});
    test_target(function, (tw_options){"interp"});
}

int main(void) {
    run_test(test_all);
    return check_status();
}
