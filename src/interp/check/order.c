// Which accesses of different blocks are certain to come in one order, by C11's rule: one block
// passes a fence and then writes atomically, and another reads that and then passes a fence.
#include "interp/check/watch.h"

static int add_segment(tw_checker *checker, int64_t block, int a, int b) {
    TW_PUSH(checker->context, &checker->segments, (tw_segment){block, {a, b}});
    return checker->segments.count - 1;
}

void tw_watch_loop(tw_checker *checker) {
    checker->first_of_loop = checker->segments.count;
}

void tw_watch_block(tw_machine *machine, tw_checker *checker, int64_t block) {
    if (!machine->watcher) {
        machine->watcher = TW_NEW(checker->context, tw_watcher, 1);
    }
    *machine->watcher = (tw_watcher){checker, block, add_segment(checker, block, 0, 0)};
}

static bool directly_follows(const tw_checker *checker, int later, int earlier) {
    const int *edges = checker->segments.items[later].earlier;
    return !earlier || later == earlier || edges[0] == earlier || edges[1] == earlier;
}

int tw_join(tw_checker *checker, int a, int b) {
    // The elements of a tile mostly ask for the same join, one after another.
    int latest = checker->segments.count - 1;
    const tw_segment *last = &checker->segments.items[latest];
    if (directly_follows(checker, a, b)) {
        return a;
    }
    if (directly_follows(checker, b, a)) {
        return b;
    }
    bool is_made = last->block == TW_NO_BLOCK && last->earlier[0] == a && last->earlier[1] == b;
    return is_made ? latest : add_segment(checker, TW_NO_BLOCK, a, b);
}

void tw_pass_fence(tw_watcher *watcher) {
    watcher->has_acquired |= watcher->seen != 0;
    watcher->released = tw_join(watcher->checker, watcher->now, watcher->seen);
    watcher->now = add_segment(watcher->checker, watcher->block, watcher->released, 0);
    watcher->seen = 0;
}

bool tw_happened_before(const tw_watcher *watcher, int segment) {
    tw_checker *checker = watcher->checker;
    tw_segment *all = checker->segments.items;
    if (watcher->block == TW_NO_BLOCK || segment < checker->first_of_loop ||
        all[segment].block == watcher->block) {
        return true;
    }
    if (!watcher->has_acquired) {
        return false;
    }
    if (checker->searched_from != watcher->now) {
        checker->searched_from = checker->searched_down_to = watcher->now;
        all[watcher->now].search = ++checker->search;
    }
    // Edges lead to lower numbers, so one sweep downwards reaches everything.
    for (; checker->searched_down_to > segment; checker->searched_down_to--) {
        const tw_segment *s = &all[checker->searched_down_to];
        if (s->search == checker->search) {
            all[s->earlier[0]].search = all[s->earlier[1]].search = checker->search;
        }
    }
    return all[segment].search == checker->search;
}
