// Replays, and the threads that they hold. Run under ASan for leaks and under TSan for races.
#include <sched.h>

#include "check.h"
#include "driver/program.h"
#include "failing_allocations.h"
#include "runtime/gate.h"
#include "runtime/pool.h"

enum { THREADS = 3, TILE = 256, BLOCKS = 512, LAUNCHES = 40, CALLERS = 3, ASSERTION_LINE = 5 };

// Sets the second array of the list to the first plus 1, with its tiles in the opposite order, so
// that each thread reads what another wrote.
static const char text[] =
    "tilewright 1\n"
    "function \"advance\" (%pair: list<?xi32> unit 0, %blocks: i64, %passes: i1) {\n"
    "  %0 = const [value=0] : i64\n"
    "  %1 = const [value=1] : i64\n"
    "  %256 = const [value=256] : i64\n"
    "  %pad = const : i32\n"
    "  %ones = const [value=1] : tile<256xi32>\n"
    "  %from = item %pair, %0 : array<?xi32>\n"
    "  %to = item %pair, %1 : array<?xi32>\n"
    "  %last = sub %blocks, %1 : i64\n"
    "  parallel %blocks (%block: i64) {\n"
    "    assert %passes [text=\"failing\"] @ \"advance.py\":5\n"
    "    %other = sub %last, %block : i64\n"
    "    %source = mul %other, %256 : i64\n"
    "    %target = mul %block, %256 : i64\n"
    "    %old = load %from, %source, %pad : tile<256xi32>\n"
    "    %new = add %old, %ones : tile<256xi32>\n"
    "    store %to, %target, %new\n"
    "    yield\n"
    "  }\n"
    "}\n";

static tw_program *program;

typedef struct {
    tw_graph graph;
    int32_t large[2][BLOCKS * TILE], small[2][TILE];
    tw_status status;
} chain;

// The arguments are gone when this returns.
static tw_status record(chain *c, int launch, bool is_large, bool passes) {
    int64_t blocks = is_large ? BLOCKS : 1;
    tw_view pair[2];
    for (int i = 0; i < 2; i++) {
        int32_t *data = is_large ? c->large[(launch + i) % 2] : c->small[(launch + i) % 2];
        pair[i] = (tw_view){(char *)data, {blocks * TILE}, {sizeof *data}};
    }
    tw_argument arguments[] = {{.list = {pair, 2}}, {.bits = (uint64_t)blocks}, {.bits = passes}};
    tw_error error;
    return tw_record_launch(&c->graph, program, 0, arguments, &error);
}

static void record_chain(chain *c) {
    for (int i = 0; i < LAUNCHES; i++) {
        CHECK(record(c, i, true, true) == TW_OK && record(c, i, false, true) == TW_OK);
    }
}

static bool has_advanced(const chain *c, int launches) {
    bool is_right = true;
    for (int i = 0; i < BLOCKS * TILE; i++) {
        is_right &= c->large[0][i] == launches && c->small[0][i % TILE] == launches;
    }
    return is_right;
}

static void reset(chain *c) {
    tw_release_graph(&c->graph);
    memset(c, 0, sizeof *c);
}

static void *replay_twice(void *argument) {
    chain *c = argument;
    for (int i = 0; i < 2 && c->status == TW_OK; i++) {
        c->status = tw_replay(&c->graph, NULL, &(int){0}, &(tw_error){0});
    }
    return NULL;
}

static void test_callers(void) {
    static chain chains[CALLERS];
    pthread_t threads[CALLERS];
    uint64_t shared = tw_shared_loop_count();
    for (int i = 0; i < CALLERS; i++) {
        record_chain(&chains[i]);
        CHECK(has_advanced(&chains[i], 0));
        CHECK(pthread_create(&threads[i], NULL, replay_twice, &chains[i]) == 0);
    }
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(threads[i], NULL);
        CHECK(chains[i].status == TW_OK && has_advanced(&chains[i], 2 * LAUNCHES));
        reset(&chains[i]);
    }
    CHECK(tw_shared_loop_count() == shared + 2L * LAUNCHES * CALLERS);
}

typedef struct {
    atomic_int arrived;
    int visits[THREADS]; // plain, so that TSan judges the hand-over
} meeting;

static void meet(void *argument, int thread) {
    meeting *m = argument;
    m->visits[thread]++;
    for (m->arrived++; m->arrived < THREADS;) {
        sched_yield();
    }
}

static void *hold_meetings(void *argument) {
    meeting m = {0};
    for (int i = 1; i <= 20; i++) {
        m.arrived = 0;
        tw_run_on_threads(meet, &m, THREADS);
        *(bool *)argument &= m.visits[0] == i && m.visits[1] == i && m.visits[2] == i;
    }
    return NULL;
}

static void hold_meetings_inside(void *argument) {
    hold_meetings(argument);
}

static void hold_again(void *argument) {
    tw_hold_threads(hold_meetings_inside, argument, THREADS);
    hold_meetings(argument);
}

static void test_every_held_thread_takes_part(void) {
    bool is_right = true;
    tw_hold_threads(hold_again, &is_right, THREADS);
    CHECK(is_right);
}

// Another thread's meetings could not end if the replay still held the pool.
static tw_status look_and_meet(const void *state, const tw_argument *arguments,
                               const tw_interrupt *interrupt, tw_error *error) {
    (void)arguments, (void)interrupt, (void)error;
    bool is_right = has_advanced(state, LAUNCHES);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, hold_meetings, &is_right) == 0);
    pthread_join(thread, NULL);
    CHECK(is_right);
    return TW_OK;
}

static void test_callback_and_failure(chain *c) {
    tw_error error;
    record_chain(c);
    tw_graph_step callback = {NULL, look_and_meet, c};
    CHECK(tw_add_step(&c->graph, callback, NULL, NULL, &error) == TW_OK);
    record_chain(c);
    CHECK(record(c, 0, true, false) == TW_OK);
    record_chain(c);
    int finished = 0;
    CHECK(tw_replay(&c->graph, NULL, &finished, &error) == TW_ERROR_ASSERTION);
    CHECK(finished == 4 * LAUNCHES + 1 && error.line == ASSERTION_LINE);
    CHECK(has_advanced(c, 2 * LAUNCHES));
    reset(c);
}

static void test_failed_allocations(chain *c) {
    int refusals = 0;
    for (int i = 0; i < LAUNCHES; i++) {
        tw_status status = TW_ERROR_MEMORY;
        for (int successes = 0; status == TW_ERROR_MEMORY; successes++) {
            allocations_left = successes;
            status = record(c, i, false, true);
            refusals += status == TW_ERROR_MEMORY;
        }
        allocations_left = -1;
    }
    replay_twice(c);
    CHECK(refusals > LAUNCHES && c->status == TW_OK && c->small[0][0] == 2 * LAUNCHES);
    reset(c);
}

static void *serve(void *gate) {
    tw_serve_gate(gate, 1, 1000);
    return NULL;
}

static void await_sleeper(tw_gate *gate) {
    while (gate->sleepers == 0) {
        sched_yield();
    }
}

static void test_a_waiting_thread_sleeps_and_is_woken(void) {
    tw_gate gate = TW_CLOSED_GATE;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, serve, &gate) == 0);
    await_sleeper(&gate);
    meeting m = {THREADS - 2};
    tw_open_gate(&gate, meet, &m);
    meet(&m, 0);
    tw_close_gate(&gate);
    CHECK(m.visits[1] == 1);
    await_sleeper(&gate);
    tw_retire_gate(&gate);
    pthread_join(thread, NULL);
}

static void test_all(void *context) {
    static chain one;
    const tw_function *function = tw_parse(context, text);
    tw_error error;
    if (!CHECK_THAT(tw_compile(&function, 1, (tw_options){"cpu"}, &program, &error) == TW_OK, "%s",
                    error.message)) {
        return;
    }
    test_failed_allocations(&one);
    test_callers();
    test_callback_and_failure(&one);
    test_every_held_thread_takes_part();
    test_a_waiting_thread_sleeps_and_is_woken();
    tw_free_program(program);
}

int main(void) {
    run_test(test_all);
    return check_status();
}
