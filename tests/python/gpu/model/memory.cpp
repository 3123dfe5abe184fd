// Watches every load and store of a kernel: it must be inside an array or shared memory, be aligned
// to its size, and have a barrier between it and a conflicting one by another thread of the block.
//
// Kernels are compiled with -fsanitize=thread, which makes them call the functions at the end of
// this file. ThreadSanitizer's own library is not used.
#include <algorithm>
#include <dlfcn.h>

#include "machine.hpp"

namespace model {

namespace {

constexpr int16_t SEVERAL_THREADS = -1;

std::vector<Region> regions;
bool watches_races = true;

Region *region_of(const void *address, size_t bytes) {
    if (running->block->shared.holds(address, bytes)) {
        return &running->block->shared;
    }
    for (Region &region : regions) {
        if (region.holds(address, bytes)) {
            return &region;
        }
    }
    return nullptr;
}

bool is_by_another(Visit visit) {
    return visit.interval == running->block->interval && visit.thread != running->index;
}

// Two writes do not conflict, since a scatter lets either win.
void note_visit(History &history, bool writes) {
    if (is_by_another(writes ? history.read : history.write)) {
        fail(LAUNCH_FAILED, "it %s what another thread %s, with no barrier between",
             writes ? "writes" : "reads", writes ? "read" : "wrote");
    }
    Visit &visit = writes ? history.write : history.read;
    visit = {running->block->interval,
             is_by_another(visit) ? SEVERAL_THREADS : int16_t(running->index)};
}

bool is_in_a_module(const void *address) {
    Dl_info found;
    Dl_info own;
    return dladdr(address, &found) && dladdr((void *)is_in_a_module, &own) &&
           found.dli_fbase != own.dli_fbase;
}

} // namespace

void check_access(const void *address, size_t bytes, size_t alignment, bool writes) {
    if (size_t((const char *)address - running->stack) < STACK_BYTES) {
        return;
    }
    if ((uintptr_t)address % alignment != 0) {
        fail(MISALIGNED_ADDRESS, "%zu bytes at %p are misaligned", bytes, address);
    }
    Region *region = region_of(address, bytes);
    if (!region && !is_in_a_module(address)) {
        fail(ILLEGAL_ADDRESS, "it %s %zu bytes at %p, outside every array",
             writes ? "writes" : "reads", bytes, address);
    }
    for (size_t i = 0; watches_races && region && i < bytes; i++) {
        note_visit(region->history[(const char *)address - region->start + i], writes);
    }
}

unsigned shared_offset(const void *pointer) {
    const Region &shared = running->block->shared;
    if (!shared.holds(pointer, 1)) {
        fail(ILLEGAL_ADDRESS, "%p is not in shared memory", pointer);
    }
    return unsigned((const char *)pointer - shared.start);
}

// An atomic on a small element takes the whole word, which may reach past the array.
void begin_atomic(void *address, int bytes) {
    let_other_blocks_run();
    if ((uintptr_t)address % bytes != 0) {
        fail(MISALIGNED_ADDRESS, "an atomic at %p is misaligned", address);
    }
    char *byte = (char *)address;
    while (byte < (char *)address + bytes - 1 && !region_of(byte, 1)) {
        byte++;
    }
    check_access(byte, 1, 1, true);
}

extern "C" void model_watch_races(bool watches) {
    watches_races = watches;
}

extern "C" void model_expose(char *start, size_t bytes) {
    regions.push_back({start, bytes, std::vector<History>(bytes)});
}

// Every region that starts among these bytes.
extern "C" void model_withdraw(char *start, size_t bytes) {
    auto is_among = [&](const Region &r) { return size_t(r.start - start) < bytes; };
    regions.erase(std::remove_if(regions.begin(), regions.end(), is_among), regions.end());
}

} // namespace model

#define HOOKS(size)                                      \
    extern "C" void __tsan_read##size(void *address) {   \
        model::check_access(address, size, size, false); \
    }                                                    \
    extern "C" void __tsan_write##size(void *address) {  \
        model::check_access(address, size, size, true);  \
    }                                                    \
    extern "C" void __tsan_volatile_read##size(void *) { \
        model::let_other_blocks_run();                   \
    }
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

extern "C" void __tsan_read_range(void *address, size_t bytes) {
    model::check_access(address, bytes, 1, false);
}

extern "C" void __tsan_write_range(void *address, size_t bytes) {
    model::check_access(address, bytes, 1, true);
}

extern "C" void __tsan_init() {
}
