#include "runtime/graph.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/pool.h"

typedef struct tw_graph_node {
    tw_graph_step step;
    tw_argument *arguments; // the items of their lists follow
} node;

typedef struct {
    const tw_graph *graph;
    int next;
    tw_watch watch;
    tw_status status;
    tw_error *error;
} replay;

static bool is_list(const tw_function *function, int parameter) {
    return function->body->arguments.items[parameter]->type.is_list;
}

// NULL if memory ran out.
static tw_argument *copy_arguments(const tw_function *function, const tw_argument *arguments) {
    int count = function->parameters.count;
    size_t views = 0;
    for (int i = 0; i < count; i++) {
        views += is_list(function, i) ? (size_t)arguments[i].list.count : 0;
    }
    tw_argument *copy = malloc((size_t)count * sizeof *copy + views * sizeof(tw_view));
    if (!copy) {
        return NULL;
    }
    tw_view *items = (tw_view *)(copy + count);
    for (int i = 0; i < count; i++) {
        copy[i] = arguments[i];
        if (is_list(function, i)) {
            tw_list list = arguments[i].list;
            copy[i].list.items = memcpy(items, list.items, (size_t)list.count * sizeof *items);
            items += list.count;
        }
    }
    return copy;
}

static bool make_room(tw_graph *graph) {
    if (graph->count < graph->capacity) {
        return true;
    }
    int capacity = (int)tw_min(2 * (int64_t)graph->capacity + 16, INT_MAX);
    node *nodes =
        capacity > graph->count ? realloc(graph->nodes, (size_t)capacity * sizeof *nodes) : NULL;
    if (nodes) {
        graph->nodes = nodes;
        graph->capacity = capacity;
    }
    return nodes;
}

tw_status tw_add_step(tw_graph *graph, tw_graph_step step, const tw_function *function,
                      const tw_argument *arguments, tw_error *error) {
    if (!make_room(graph)) {
        return tw_out_of_memory(error);
    }
    bool has_arguments = function && function->parameters.count > 0;
    tw_argument *copy = has_arguments ? copy_arguments(function, arguments) : NULL;
    if (has_arguments && !copy) {
        return tw_out_of_memory(error);
    }
    graph->nodes[graph->count++] = (node){step, copy};
    return TW_OK;
}

void tw_release_graph(tw_graph *graph) {
    for (int i = 0; i < graph->count; i++) {
        free(graph->nodes[i].arguments);
    }
    free(graph->nodes);
    *graph = (tw_graph){0};
}

// NULL at the end, and after a failure.
static const tw_graph_step *next_step(const replay *r) {
    return r->status == TW_OK && r->next < r->graph->count ? &r->graph->nodes[r->next].step : NULL;
}

static const tw_machine_code *next_code(const replay *r) {
    const tw_graph_step *step = next_step(r);
    return step ? step->code : NULL;
}

static void run_next(replay *r) {
    const node *n = &r->graph->nodes[r->next];
    const tw_interrupt *interrupt = r->watch.interrupt;
    // A launch listens only once it has run for a while, which each of many may never do.
    if (tw_is_interrupted(&r->watch)) {
        r->status = tw_set_error(r->error, TW_ERROR_INTERRUPTED, TW_NOWHERE, "interrupted");
    } else if (n->step.code) {
        r->status = tw_run_machine_code(n->step.code, n->arguments, interrupt, r->error);
    } else {
        r->status = n->step.callback(n->step.state, n->arguments, interrupt, r->error);
    }
    r->next += r->status == TW_OK;
}

static void run_until_callback(void *argument) {
    while (next_code(argument)) {
        run_next(argument);
    }
}

// Threads are held from the first launch that shares its work, so a graph of small ones wakes none.
// They are let go for a callback, which may need them for another library.
tw_status tw_replay(const tw_graph *graph, const tw_interrupt *interrupt, int *finished,
                    tw_error *error) {
    replay r = {graph, 0, {interrupt}, TW_OK, error};
    while (next_step(&r)) {
        bool is_launch = next_code(&r);
        uint64_t shared = tw_shared_loop_count();
        run_next(&r);
        if (is_launch && next_code(&r) && tw_shared_loop_count() != shared) {
            tw_hold_threads(run_until_callback, &r, next_code(&r)->threads);
        }
    }
    *finished = r.next;
    return r.status;
}
