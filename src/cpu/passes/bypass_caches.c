// Lets a nest write whole cache lines past the caches, if nothing reads the array. Whether it is
// large enough for that is left to the launch.
#include "analysis/alias.h"
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"

enum {
    LINE_BYTES = 64,
    PIECE_BYTES = 16,     // the least that one non-temporal store writes
    LONG_ROW_BYTES = 1024 // beside this, a broken line at each end costs little
};

typedef struct {
    const tw_function *function;
    tw_indices indices;
    bool *is_read; // by the id of a root array
    bool has_product;
} survey;

static void note_read(survey *s, const tw_value *root) {
    const tw_values *parameters = &s->function->body->arguments;
    if (s->is_read[root->id] || tw_defined_by(root, TW_OP_ALLOC)) {
        return;
    }
    s->is_read[root->id] = true;
    for (int i = 0; i < parameters->count; i++) {
        s->is_read[parameters->items[i]->id] |=
            tw_may_alias(s->function, root, parameters->items[i]);
    }
}

static void note_reads(tw_op *op, void *state) {
    survey *s = state;
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    bool only_writes = op->opcode == TW_OP_WRITE || op->opcode == TW_OP_COPY;
    s->has_product |= op->opcode == TW_OP_GEMM;
    for (int i = only_writes;
         (op_class == TW_READS || op_class == TW_WRITES) && i < op->operands.count; i++) {
        if (tw_operand(op, i)->type.is_array) {
            note_read(s, tw_root_array(tw_operand(op, i)));
        }
    }
}

// What the array's rows must start at multiples of, or 0.
static int alignment_for(const survey *s, const tw_op *write) {
    const tw_value *root = tw_root_array(tw_operand(write, 0));
    const tw_op *row = write->block->owner;
    // A product fetches its output while it computes, which costs no time at all.
    if (s->has_product || !tw_is_nest_loop(row) || tw_inner_loop(row) ||
        tw_split_of(row) != TW_UNSPLIT || root->op || root->block != s->function->body ||
        s->is_read[root->id]) {
        return 0;
    }
    int64_t bytes = tw_bytes(tw_operand(write, 0)->type.dtype);
    int64_t row_bytes = tw_iteration_bound(&s->indices, row) * bytes;
    tw_step step = tw_step_with(&s->indices, tw_operand(write, 1), tw_loop_index(row));
    // With one axis, the next tile goes on where this one ends.
    bool is_long = row_bytes >= LONG_ROW_BYTES ||
                   (root->type.rank == 1 && !tw_is_nest_loop(row->block->owner));
    return step.kind != TW_STEP_KNOWN || step.amount != bytes || row_bytes % LINE_BYTES ? 0
           : is_long ? PIECE_BYTES
                     : LINE_BYTES;
}

static void mark_write(tw_rewriter *r, const tw_op *op) {
    if (op->opcode != TW_OP_WRITE) {
        tw_clone(r, op);
        return;
    }
    tw_op_spec spec = tw_mapped_spec(r, op);
    spec.attrs[TW_ATTR_STREAM] = alignment_for(r->state, op);
    tw_emit(r, &spec);
}

tw_function *tw_bypass_caches(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    survey s = {function, tw_analyze_indices(function),
                TW_NEW(function->context, bool, function->value_count)};
    tw_walk(function->body, note_reads, &s);
    return tw_rewrite(tw_new_rewriter(function, mark_write, &s));
}
