// The walk that prints blocks, control flow and carried values, in C and in CUDA.
#ifndef TW_CODEGEN_WALK_H
#define TW_CODEGEN_WALK_H

#include "analysis/liveness.h"
#include "base/text.h"

typedef struct tw_walker tw_walker;

// How one language differs from another.
typedef struct {
    const char *(*scalar)(const tw_walker *w, const tw_value *value);
    // `initial` may be NULL.
    void (*declare)(const tw_walker *w, const tw_value *variable, const tw_value *initial);
    void (*assign)(const tw_walker *w, const tw_value *variable, const tw_value *value);
    // What comes before the brace of a `for`.
    void (*begin_for)(const tw_walker *w, const tw_op *loop);
    // Either may be NULL. At the end, a `while` is known to go on.
    void (*begin_iteration)(const tw_walker *w, const tw_op *loop);
    void (*end_iteration)(const tw_walker *w, const tw_op *loop);
    // Prints an op, or a run that starts with it, and gives the last op that it printed. It is not
    // given constants, which are written out where they are used. A yield's values are not its job.
    const tw_op *(*emit_op)(const tw_walker *w, const tw_op *op);
} tw_syntax;

struct tw_walker {
    const tw_syntax *syntax;
    tw_text *text;
    const tw_liveness *live;
    const void *state; // the language's own
};

// The ops of one block from `first` to `last`.
void tw_emit_run(const tw_walker *w, const tw_op *first, const tw_op *last);
void tw_emit_block(const tw_walker *w, const tw_block *block);
// An `if`, a `for` or a `while`.
void tw_emit_control(const tw_walker *w, const tw_op *op);

#endif
