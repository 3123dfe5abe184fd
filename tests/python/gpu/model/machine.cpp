// Runs a grid: a few blocks at a time, each thread a fibre.
//
// A thread runs until it must wait, and a warp runs until it meets a barrier, so whatever lacks a
// barrier is as far out of step as it can be. The order of warps and lanes changes at each barrier.
#include "machine.hpp"

#include <algorithm>
#include <cfenv>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <sys/mman.h>
#include <ucontext.h>
#include <utility>

namespace model {

Thread *running;

namespace {

constexpr int RESIDENT_BLOCKS = 3;
constexpr uint64_t MOST_TURNS = 20'000'000;
constexpr size_t MOST_SHARED_BYTES = 256 << 10;
constexpr char UNDEFINED_BYTE = 0x7b;

using Entry = void (*)(const void *arguments);

struct Launch {
    Entry entry;
    const void *arguments;
    Index grid;
    std::mt19937 random;
    int fault;
    char message[1024];
} launch;

jmp_buf scheduler;
uint32_t intervals;
alignas(1024) char shared_memories[RESIDENT_BLOCKS][MOST_SHARED_BYTES];
std::deque<Thread> fibres;

// These jumps, unlike swapcontext, make no system call.
void suspend() {
    if (_setjmp(running->place) == 0) {
        _longjmp(scheduler, 1);
    }
}

void resume(Thread *thread) {
    running = thread;
    if (_setjmp(scheduler) == 0) {
        _longjmp(thread->place, 1);
    }
}

void serve() {
    for (;;) {
        suspend();
        launch.entry(launch.arguments);
        running->state = Thread::FINISHED;
        running->block->finished++;
    }
}

void start(Thread *thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = thread->stack, .ss_flags = 0, .ss_size = STACK_BYTES};
    makecontext(&context, serve, 0);
    running = thread;
    if (_setjmp(scheduler) == 0) {
        setcontext(&context);
    }
}

Thread *fibre(size_t number) {
    if (number == fibres.size()) {
        fibres.emplace_back().stack =
            (char *)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
    // It is new, or a fault left it in the middle of a kernel.
    if (fibres[number].state != Thread::FINISHED) {
        start(&fibres[number]);
        fibres[number].state = Thread::FINISHED;
    }
    return &fibres[number];
}

std::vector<int> some_order(int count) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    if (unsigned kind = launch.random() % 3; kind == 1) {
        std::reverse(order.begin(), order.end());
    } else if (kind == 2) {
        std::shuffle(order.begin(), order.end(), launch.random);
    }
    return order;
}

void begin_interval(Block &block) {
    block.interval = ++intervals;
    block.order.clear();
    block.next = block.at_barrier = 0;
    std::vector<int> lanes = some_order(WARP);
    for (int warp : some_order((int)block.threads.size() / WARP)) {
        for (int lane : lanes) {
            block.order.push_back(warp * WARP + lane);
            block.threads[block.order.back()]->state = Thread::READY;
        }
    }
}

void begin_block(Block &block, uint64_t number) {
    const Index &grid = launch.grid;
    block.index = {unsigned(number % grid.x), unsigned(number / grid.x % grid.y),
                   unsigned(number / grid.x / grid.y)};
    block.finished = 0;
    memset(block.shared.start, UNDEFINED_BYTE, block.shared.bytes);
    for (Thread *thread : block.threads) {
        thread->groups.assign(1, {});
    }
    begin_interval(block);
}

void note_fault(Fault fault, const char *message) {
    launch.fault = fault;
    snprintf(launch.message, sizeof launch.message, "%s", message);
}

// Until the block passes a barrier, finishes, or gives way.
void take_turn(Block &block) {
    while (block.next < block.order.size()) {
        Thread *thread = block.threads[block.order[block.next]];
        if (thread->state != Thread::READY) {
            block.next++;
            continue;
        }
        resume(thread);
        if (launch.fault || std::exchange(block.gives_way, false)) {
            return;
        }
    }
    auto is_with_first = [&](Thread *t) { return t->barrier == block.threads[0]->barrier; };
    if (block.at_barrier == (int)block.threads.size() &&
        std::all_of(block.threads.begin(), block.threads.end(), is_with_first)) {
        begin_interval(block);
    } else if (block.finished < (int)block.threads.size()) {
        note_fault(LAUNCH_FAILED, "the threads of a block wait in different places");
    }
}

void run_grid(int threads, size_t shared_bytes) {
    uint64_t count = uint64_t(launch.grid.x) * launch.grid.y * launch.grid.z;
    std::vector<Block> blocks(std::min<uint64_t>(RESIDENT_BLOCKS, count));
    uint64_t begun = 0;
    for (Block &block : blocks) {
        block.shared = {shared_memories[begun], shared_bytes, std::vector<History>(shared_bytes)};
        for (int i = 0; i < threads; i++) {
            Thread *thread = block.threads.emplace_back(fibre(begun * threads + i));
            thread->block = &block;
            thread->index = i;
        }
        begin_block(block, begun++);
    }
    for (uint64_t ended = 0, turns = 0; ended < count && !launch.fault; turns++) {
        Block &block = blocks[launch.random() % blocks.size()];
        if (turns == MOST_TURNS) {
            note_fault(LAUNCH_FAILED, "the kernel does not end");
        } else if (block.finished < threads) {
            take_turn(block);
            if (block.finished == threads && ++ended && begun < count) {
                begin_block(block, begun++);
            }
        }
    }
}

} // namespace

void fail(Fault fault, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    launch.fault = fault;
    snprintf(launch.message, sizeof launch.message, "thread %d of block %u: %s", running->index,
             running->block->index.x, cause);
    _longjmp(scheduler, 1);
}

void fail_assertion(const char *text, const char *file, unsigned line) {
    fail(ASSERT, "%s:%u: %s", file, line, text);
}

Index thread_index() {
    return {unsigned(running->index), 0, 0};
}

Index block_index() {
    return running->block->index;
}

Index grid_extents() {
    return launch.grid;
}

void pass_barrier(int number) {
    running->state = Thread::AT_BARRIER;
    running->barrier = number;
    running->block->at_barrier++;
    suspend();
}

void join_warp(const char *instruction, Operand *operands, void (*run)(Thread *const *lanes)) {
    Thread *self = running;
    Block &block = *self->block;
    self->state = Thread::AT_WARP_INSTRUCTION;
    self->instruction = instruction;
    self->operands = operands;
    // The lanes run in order, so the last to come is the last in that order.
    Thread *const *lanes = &block.threads[self->index / WARP * WARP];
    auto is_here = [&](Thread *t) {
        return t->state == self->state && t->instruction == instruction;
    };
    if (block.next % WARP == WARP - 1 && std::all_of(lanes, lanes + WARP, is_here)) {
        run(lanes);
        running = self;
        std::for_each(lanes, lanes + WARP, [](Thread *t) { t->state = Thread::READY; });
        block.next -= WARP - 1;
    }
    suspend();
}

void let_other_blocks_run() {
    running->block->gives_way = true;
    suspend();
}

void set_rounding(char mode) {
    fesetround(mode == 'z'   ? FE_TOWARDZERO
               : mode == 'd' ? FE_DOWNWARD
               : mode == 'u' ? FE_UPWARD
                             : FE_TONEAREST);
}

// Gives the driver's result.
extern "C" int model_launch(Entry entry, const void *arguments, const unsigned grid[3], int threads,
                            size_t shared_bytes, unsigned seed) {
    launch = {entry, arguments, {grid[0], grid[1], grid[2]}, std::mt19937(seed)};
    run_grid(threads, shared_bytes);
    fflush(stdout);
    return launch.fault;
}

extern "C" const char *model_message() {
    return launch.message;
}

} // namespace model

char (*shared_memory()) [] { return (char (*)[])model::running->block->shared.start; }
