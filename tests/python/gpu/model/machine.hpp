// What the parts of the model share.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <deque>
#include <vector>

#include "interface.hpp"

namespace model {

constexpr int WARP = 32;

// The driver's names for what can go wrong in a kernel.
enum Fault { ILLEGAL_ADDRESS = 700, ASSERT = 710, MISALIGNED_ADDRESS = 716, LAUNCH_FAILED = 719 };

[[noreturn]] void fail(Fault fault, const char *format, ...) __attribute__((format(printf, 2, 3)));

// The latest threads to touch a byte, and between which barriers they did.
struct Visit {
    uint32_t interval;
    int16_t thread;
};

struct History {
    Visit write, read;
};

struct Region {
    char *start;
    size_t bytes;
    std::vector<History> history;

    bool holds(const void *address, size_t size) const {
        return address >= start && (const char *)address + size <= start + bytes;
    }
};

// A cp.async that has not arrived.
struct Copy {
    char *to;
    const char *from;
    int bytes, size;
};

struct Block;

struct Thread {
    enum State { READY, AT_BARRIER, AT_WARP_INSTRUCTION, FINISHED } state;
    Block *block;
    int index;
    char *stack;
    jmp_buf place;

    int barrier;
    const char *instruction;
    Operand *operands;
    std::deque<std::vector<Copy>> groups; // the last is not committed yet
};

struct Block {
    Index index;
    std::vector<Thread *> threads;
    Region shared;
    uint32_t interval; // a number of its own for each stretch between barriers

    std::vector<int> order; // in which the threads run; a warp's are together
    size_t next;
    int at_barrier, finished;
    bool gives_way;
};

constexpr size_t STACK_BYTES = 1 << 20;

extern Thread *running;

// machine.cpp: once all of the warp's lanes have come to the instruction, runs it for them.
void join_warp(const char *instruction, Operand *operands, void (*run)(Thread *const *lanes));
void let_other_blocks_run();

// memory.cpp: fails unless the running thread may touch these bytes now.
void check_access(const void *address, size_t bytes, size_t alignment, bool writes);

} // namespace model
