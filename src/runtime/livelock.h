// Tells progress from a livelock. Blocks that each change a value and put it back, as at a
// semaphore, see one another's changes. So what they read keeps changing, among a few values.
#ifndef TW_RUNTIME_LIVELOCK_H
#define TW_RUNTIME_LIVELOCK_H

#include <string.h>

#include "base/wait_queue.h"
#include "cpu/abi.h"

enum { TW_HISTORY_SLOTS = 512, TW_MOST_FAMILIAR_CHANGES = 1 << 14 };

// Of all the blocks of one thread. Ready to use when zeroed.
typedef struct {
    uint64_t hashes[TW_HISTORY_SLOTS]; // a set with open addressing, emptied when half full
    int count;
    int64_t familiar_changes; // since one was new, or a block finished
} tw_history;

// Adds the hash unless it is there.
static inline bool tw_is_new(tw_history *history, uint64_t hash) {
    uint64_t slot = hash % TW_HISTORY_SLOTS;
    while (history->hashes[slot] && history->hashes[slot] != hash) {
        slot = (slot + 1) % TW_HISTORY_SLOTS;
    }
    if (history->hashes[slot] == hash) {
        return false;
    }
    history->hashes[slot] = hash;
    if (++history->count == TW_HISTORY_SLOTS / 2) {
        memset(history, 0, sizeof *history);
    }
    return true;
}

static inline tw_progress tw_progress_of(tw_history *history, const tw_iteration *i) {
    if (!i->has_advanced && !i->has_seen && !i->has_counted) {
        return TW_REPEATED;
    }
    bool is_new = i->has_advanced || (i->has_seen && tw_is_new(history, i->seen_hash)) ||
                  (i->has_counted && tw_is_new(history, i->count_hash));
    history->familiar_changes = is_new ? 0 : history->familiar_changes + 1;
    if (history->familiar_changes > TW_MOST_FAMILIAR_CHANGES) {
        return TW_REPEATED;
    }
    return i->has_advanced || i->has_seen ? TW_ADVANCED : TW_COUNTED;
}

#endif
