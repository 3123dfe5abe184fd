// Gives each iteration of an outermost loop its own copy of a local buffer, if the iteration
// overwrites all of it before reading it and nothing reads what the loop leaves there. The buffer
// then no longer makes the iterations depend on each other.
//
// A copy from a buffer that nothing writes makes the contents undefined. That is how a front end
// says that they are about to be overwritten in pieces. Afterwards there are no such copies.
#include "analysis/alias.h"
#include "passes/build.h"
#include "passes/passes.h"

typedef struct {
    int uses;
    bool escapes;              // into control flow, where its accesses cannot be followed
    const tw_op *kill;         // the outermost op so far that ends the life of its contents
    const tw_op *unread_store; // the latest access, if that is a store
    const tw_op *exposed_in;   // the latest loop that reads what was there before its iteration
    tw_op_list loops;          // those that can have their own copy
    tw_op_list views;          // those outside every loop
} buffer;

typedef struct {
    tw_context *context;
    buffer **buffers; // by the id of a static alloc's result
    tw_op_list allocs;
    bool *is_dropped;     // by op id
    tw_op_list *privates; // by the op id of a loop: the allocs that it copies
} survey;

static buffer *buffer_of(const survey *s, const tw_value *array) {
    return s->buffers[tw_root_array(array)->id];
}

static void count_uses(tw_op *op, void *state) {
    survey *s = state;
    if (op->opcode == TW_OP_ALLOC && op->operands.count == 0 && !*tw_text_of(op)) {
        s->buffers[tw_result(op)->id] = TW_NEW(s->context, buffer, 1);
        TW_PUSH(s->context, &s->allocs, op);
    }
    for (int i = 0; i < op->operands.count; i++) {
        buffer *b = buffer_of(s, tw_operand(op, i));
        if (b) {
            b->uses++;
            b->escapes |= tw_ops[op->opcode].op_class == TW_CONTROL;
        }
    }
}

static bool is_discard(const survey *s, const tw_op *op) {
    if (op->opcode != TW_OP_COPY) {
        return false;
    }
    const tw_value *to = tw_operand(op, 0);
    const tw_value *from = tw_operand(op, 1);
    const buffer *source = s->buffers[from->id];
    bool discards =
        source && source->uses == 1 && s->buffers[to->id] && tw_same_shape(&to->type, &from->type);
    for (int axis = 0; discards && axis < to->type.rank; axis++) {
        discards = tw_is_zero(tw_operand(op, 2 + axis));
    }
    return discards;
}

static const tw_op *outermost_loop(const tw_op *op) {
    const tw_op *loop = NULL;
    for (op = op->block->owner; op; op = op->block->owner) {
        loop = tw_is_loop(op) ? op : loop;
    }
    return loop;
}

// Whether the buffer is always killed before `op` runs, in the same iteration of `loop`.
static bool is_killed_before(const buffer *b, const tw_op *op, const tw_op *loop) {
    for (; b->kill && loop && op != loop; op = op->block->owner) {
        if (op->block == b->kill->block) {
            return true;
        }
    }
    return false;
}

static void note_kill(const survey *s, buffer *b, const tw_op *op) {
    const tw_op *loop = outermost_loop(op);
    if (b->unread_store && b->unread_store->block == op->block && !b->escapes) {
        s->is_dropped[b->unread_store->id] = true;
    }
    if (!is_killed_before(b, op, loop)) {
        b->kill = op;
    }
    bool is_listed = b->loops.count > 0 && b->loops.items[b->loops.count - 1] == loop;
    if (loop && loop->opcode == TW_OP_FOR && !loop->attrs[TW_ATTR_ORDERED] && !is_listed &&
        b->exposed_in != loop && !tw_defined_inside(tw_operand(op, 0), loop)) {
        TW_PUSH(s->context, &b->loops, loop);
    }
}

static void note_read(buffer *b, const tw_op *op) {
    const tw_op *loop = outermost_loop(op);
    b->unread_store = NULL;
    if (!is_killed_before(b, op, loop)) {
        b->loops.count = 0;
        b->exposed_in = loop;
    }
}

static void note_accesses(tw_op *op, void *state) {
    const survey *s = state;
    s->is_dropped[op->id] = is_discard(s, op);
    for (int i = 0; i < op->operands.count; i++) {
        buffer *b = buffer_of(s, tw_operand(op, i));
        if (!b) {
            continue;
        }
        if (op->opcode == TW_OP_VIEW) {
            if (!outermost_loop(op)) {
                TW_PUSH(s->context, &b->views, op);
            }
        } else if (i == 0 && (op->opcode == TW_OP_STORE || s->is_dropped[op->id])) {
            if (op->opcode == TW_OP_COPY || tw_is_whole_alloc(op)) {
                note_kill(s, b, op);
            }
            b->unread_store = op;
        } else if (i > 0 || (op->opcode != TW_OP_SCATTER && op->opcode != TW_OP_COPY)) {
            note_read(b, op);
        }
    }
}

// Makes the op again at the current place, and lists its result and what that was mapped to.
static void shadow(tw_rewriter *r, const tw_op *op, tw_values *shadowed) {
    tw_value *outer = tw_mapped(r, tw_result(op));
    if (outer && tw_is_in_scope(r, outer)) {
        TW_PUSH(r->context, shadowed, tw_result(op));
        TW_PUSH(r->context, shadowed, outer);
        tw_clone(r, op);
    }
}

typedef struct {
    survey survey;
    tw_values shadowed; // in the current outermost loop
} privatizer;

static void make_copies(tw_rewriter *r, const tw_block *old) {
    privatizer *p = r->state;
    const tw_op_list *allocs = old->owner ? &p->survey.privates[old->owner->id] : NULL;
    for (int i = 0; allocs && i < allocs->count; i++) {
        const tw_op_list *views = &buffer_of(&p->survey, tw_result(allocs->items[i]))->views;
        shadow(r, allocs->items[i], &p->shadowed);
        for (int j = 0; j < views->count; j++) {
            shadow(r, views->items[j], &p->shadowed);
        }
    }
}

static void privatize(tw_rewriter *r, const tw_op *op) {
    privatizer *p = r->state;
    if (!p->survey.is_dropped[op->id]) {
        tw_clone(r, op);
    }
    if (p->survey.privates[op->id].count > 0) {
        for (int i = 0; i < p->shadowed.count; i += 2) {
            tw_map(r, p->shadowed.items[i], p->shadowed.items[i + 1]);
        }
        p->shadowed.count = 0;
    }
}

tw_function *tw_privatize_buffers(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    tw_context *context = function->context;
    privatizer p = {{context, TW_NEW(context, buffer *, function->value_count),
                     .is_dropped = TW_NEW(context, bool, function->op_count),
                     .privates = TW_NEW(context, tw_op_list, function->op_count)}};
    survey *s = &p.survey;
    tw_walk(function->body, count_uses, s);
    tw_walk(function->body, note_accesses, s);
    for (int i = 0; i < s->allocs.count; i++) {
        const buffer *b = buffer_of(s, tw_result(s->allocs.items[i]));
        for (int j = 0; !b->escapes && j < b->loops.count; j++) {
            TW_PUSH(context, &s->privates[b->loops.items[j]->id], s->allocs.items[i]);
        }
    }
    tw_rewriter *r = tw_new_rewriter(function, privatize, &p);
    r->begin_region = make_copies;
    return tw_rewrite(r);
}
