// A sequence of launches that is recorded once and replayed, as a CUDA graph is.
#ifndef TW_RUNTIME_GRAPH_H
#define TW_RUNTIME_GRAPH_H

#include "ir/ir.h"
#include "runtime/launch.h"

// Runs on the replaying thread, in its floating-point mode, and may launch kernels itself.
typedef tw_status tw_callback(const void *state, const tw_argument *arguments,
                              const tw_interrupt *interrupt, tw_error *error);

// Machine code, or if that is NULL a callback. Either must outlive the graph.
typedef struct {
    const tw_machine_code *code;
    tw_callback *callback;
    const void *state;
} tw_graph_step;

// Empty when zeroed.
typedef struct {
    struct tw_graph_node *nodes;
    int count, capacity;
} tw_graph;

// Copies the arguments for the function's parameters, with the items of lists, but not the arrays'
// elements. The function is NULL for a callback that takes none.
TW_MUST_USE tw_status tw_add_step(tw_graph *graph, tw_graph_step step, const tw_function *function,
                                  const tw_argument *arguments, tw_error *error);
void tw_release_graph(tw_graph *graph);

// Runs the steps in order until one fails, and sets *finished to how many did not. Any number of
// threads may replay a graph at once.
TW_MUST_USE tw_status tw_replay(const tw_graph *graph, const tw_interrupt *interrupt, int *finished,
                                tw_error *error);

#endif
