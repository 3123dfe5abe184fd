#include "cpu/passes/streaming.h"

#include "analysis/alias.h"

enum {
    LINE_BYTES = 64,
    PIECE_BYTES = 16,     // the least that one instruction streams
    LONG_ROW_BYTES = 1024 // beside this, a broken line at each end costs little
};

typedef struct {
    const tw_function *function;
    bool *is_read; // by the id of a root array
    bool has_product;
    int *alignments;
} survey;

static bool only_writes(const tw_op *op, int operand) {
    return operand == 0 && (op->opcode == TW_OP_STORE || op->opcode == TW_OP_SCATTER);
}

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
    s->has_product |= op->opcode == TW_OP_GEMM;
    for (int i = 0; (op_class == TW_READS || op_class == TW_WRITES) && i < op->operands.count;
         i++) {
        if (tw_operand(op, i)->type.is_array && !only_writes(op, i)) {
            note_read(s, tw_root_array(tw_operand(op, i)));
        }
    }
}

static void note_write(tw_op *op, void *state) {
    survey *s = state;
    const tw_value *root = only_writes(op, 0) ? tw_root_array(tw_operand(op, 0)) : NULL;
    if (!root || root->op || root->block != s->function->body || s->is_read[root->id]) {
        return;
    }
    const tw_type *tile = &tw_last_operand(op)->type;
    int inner = tw_inner_axis(tile);
    int64_t row_bytes = inner < 0 ? 1 : (int64_t)tile->shape[inner] * tw_bytes(tile->dtype);
    // With one axis, the next tile goes on where this one ends.
    bool is_long = row_bytes >= LONG_ROW_BYTES || (root->type.rank == 1 && tile->rank == 1);
    s->alignments[op->id] = row_bytes % LINE_BYTES ? 0 : is_long ? PIECE_BYTES : LINE_BYTES;
}

const int *tw_plan_streaming(const tw_function *function) {
    survey s = {function, TW_NEW(function->context, bool, function->value_count),
                .alignments = TW_NEW(function->context, int, function->op_count)};
    tw_walk(function->body, note_reads, &s);
    // A product fetches its output while it computes, which costs no time at all.
    if (!s.has_product) {
        tw_walk(function->body, note_write, &s);
    }
    return s.alignments;
}
