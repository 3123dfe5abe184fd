// What a running kernel asks of the model.
#pragma once

namespace model {

struct Index {
    unsigned x, y, z;
};

struct Operand {
    void *data;
    int bytes;
};

Index thread_index();
Index block_index();
Index grid_extents();

// Every thread of the block must come to the same one.
void pass_barrier(int number);
unsigned shared_offset(const void *pointer);
// Lets other blocks run first.
void begin_atomic(void *address, int bytes);
// n, z, d or u.
void set_rounding(char mode);
[[noreturn]] void fail_assertion(const char *text, const char *file, unsigned line);
// One PTX instruction, whose %0, %1 and so on are the operands.
void execute(const char *instruction, Operand *operands);

} // namespace model

char (*shared_memory())[];
