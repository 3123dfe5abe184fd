// Cuts a loop over a flat index into the rows that its quotient and remainder stand for. In each
// piece the quotient is a scalar and the remainder counts up, so that the gathers and scatters
// which they address are contiguous. Take a tile of 256 that starts at 1000, and rows of 100:
//
//   places 0 to 99 are row 10;  100 to 199 are row 11;  200 to 255 are the start of row 12.
//
// The whole loop stays too, for short rows and indices that overflow. An `if [split]` chooses.
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"
#include "passes/affine.h"
#include "passes/remarks.h"

// A round splits each loop by one divisor, and its pieces are split again in the next.
enum { MOST_ROUNDS = 3, LONGEST_ROW = 1 << 30 };

typedef struct {
    tw_indices indices;
    int shortest_row;
    bool *is_in_address; // by value id
    bool has_split;
    // In the piece being built.
    const tw_op *division;
    tw_value *dividend, *quotient, *remainder;
} splitter;

static void note_address(splitter *s, const tw_value *value, const tw_block *body) {
    if (value->op && value->block == body && !s->is_in_address[value->id]) {
        s->is_in_address[value->id] = true;
        for (int i = 0; i < value->op->operands.count; i++) {
            note_address(s, tw_operand(value->op, i), body);
        }
    }
}

static bool is_division(const tw_op *op) {
    return (op->opcode == TW_OP_FLOORDIV || op->opcode == TW_OP_MOD) &&
           tw_bytes(tw_result(op)->type.dtype) >= 4;
}

// Whether its pieces can run one after another, and have not been tried.
static bool may_split(const tw_op *loop) {
    bool may = !loop->attrs[TW_ATTR_ORDERED] && tw_split_of(loop) != TW_KEPT_WHOLE;
    for (int i = 0; i < loop->results.count; i++) {
        may &= tw_combining_op(loop, i) != NULL;
    }
    return may;
}

// In an innermost loop, the first division of a count that an address depends on; or NULL.
static const tw_op *find_division(const tw_rewriter *r, const tw_op *loop) {
    splitter *s = r->state;
    const tw_block *body = loop->regions[0];
    if (!may_split(loop) || tw_iteration_bound(&s->indices, loop) < 4L * s->shortest_row) {
        return NULL;
    }
    TW_FOR_EACH_OP (op, body) {
        if (r->live.ops[op->id] &&
            (op->opcode == TW_OP_READ || op->opcode == TW_OP_WRITE || op->opcode == TW_OP_ATOMIC)) {
            note_address(s, tw_operand(op, 1), body);
        }
    }
    TW_FOR_EACH_OP (op, body) {
        if (is_division(op) && s->is_in_address[tw_result(op)->id] &&
            tw_operand(op, 1)->block != body) {
            tw_step step = tw_step_with(&s->indices, tw_operand(op, 0), tw_loop_index(loop));
            if (step.kind == TW_STEP_KNOWN && step.amount == 1 &&
                tw_facts_of(&s->indices, tw_operand(op, 1))->high >= s->shortest_row) {
                return op;
            }
        }
    }
    return NULL;
}

static tw_value *clamp(tw_rewriter *r, tw_value *x, int64_t high) {
    return tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_MIN, x, high), 0);
}

// These are i64, and clamped so that their ranges show that nothing overflows.
typedef struct {
    tw_value *start, *count;
    tw_value *dividend, *quotient, *remainder; // at its first place
} piece;

static tw_values emit_piece(tw_rewriter *r, const tw_op *loop, const tw_op *division, piece p) {
    splitter *s = r->state;
    tw_dtype dtype = tw_result(division)->type.dtype;
    tw_loop places = tw_begin_range(r, tw_index(r, 0), p.count, 1, tw_initial_values(r, loop));
    places.spec.attrs[TW_ATTR_NEST] = true;
    s->division = division;
    s->dividend = tw_cast(r, tw_binary(r, TW_OP_ADD, p.dividend, places.index), dtype);
    s->quotient = tw_cast(r, p.quotient, dtype);
    s->remainder = tw_cast(r, tw_binary(r, TW_OP_ADD, p.remainder, places.index), dtype);
    tw_map_iteration(r, loop, tw_binary(r, TW_OP_ADD, p.start, places.index), places.carried);
    tw_values next = tw_rewrite_iteration(r, loop);
    s->division = NULL;
    r->location = loop->location;
    return tw_end_loop(r, &places, next);
}

// `first` is the dividend at the loop's first place.
static tw_values emit_pieces(tw_rewriter *r, const tw_op *loop, const tw_op *division,
                             tw_value *first, tw_value *length) {
    const splitter *s = r->state;
    int64_t bound = tw_iteration_bound(&s->indices, loop);
    tw_value *end = tw_mapped_operand(r, loop, TW_FOR_END);
    tw_value *skipped = tw_binary(r, TW_OP_MOD, first, length);
    tw_value *count = tw_binary(r, TW_OP_CEILDIV, tw_binary(r, TW_OP_ADD, skipped, end), length);
    tw_loop rows = tw_begin_range(r, tw_index(r, 0), clamp(r, count, bound / s->shortest_row + 2),
                                  1, tw_initial_values(r, loop));
    tw_value *row_start =
        tw_binary(r, TW_OP_SUB, tw_binary(r, TW_OP_MUL, rows.index, length), skipped);
    tw_value *start = clamp(r, row_start, bound);
    tw_value *stop = tw_binary(r, TW_OP_MIN, tw_binary(r, TW_OP_ADD, row_start, length), end);
    piece p = {start, clamp(r, tw_binary(r, TW_OP_SUB, stop, start), bound),
               tw_binary(r, TW_OP_ADD, first, start),
               tw_binary(r, TW_OP_ADD, tw_binary(r, TW_OP_FLOORDIV, first, length), rows.index),
               clamp(r, tw_unary(r, TW_OP_NEG, row_start), LONGEST_ROW)};
    tw_values totals = emit_piece(r, loop, division, p);
    tw_values next = {0};
    for (int i = 0; i < loop->results.count; i++) {
        if (tw_result_is_live(&r->live, loop, i)) {
            tw_value *total = tw_binary(r, tw_combining_op(loop, i)->opcode,
                                        rows.carried.items[next.count], totals.items[next.count]);
            TW_PUSH(r->context, &next, total);
        }
    }
    return tw_end_loop(r, &rows, next);
}

static tw_values emit_whole(tw_rewriter *r, const tw_op *loop) {
    tw_clone(r, loop);
    return r->open[r->depth]->last->results;
}

static bool split_loop(tw_rewriter *r, const tw_op *loop, const tw_op *division) {
    splitter *s = r->state;
    tw_domain domain = tw_tile_domain(r, &s->indices, tw_vector_type(TW_I1, 1));
    int64_t bound = tw_iteration_bound(&s->indices, loop);
    tw_extend_domain(&domain, loop, 0, tw_index(r, bound));
    tw_affine dividend;
    if (!tw_find_affine(&domain, tw_operand(division, 0), tw_same_axes(&domain), TW_EXACT,
                        &dividend)) {
        return false;
    }
    tw_value *length = tw_cast(r, tw_mapped_operand(r, division, 1), TW_I64);
    int64_t greatest =
        tw_bytes(tw_result(division)->type.dtype) == 4 ? INT32_MAX - 2 * bound : INT64_C(1) << 60;
    tw_value *first = clamp(r, dividend.first, greatest);
    tw_value *usual_length = tw_binary_with(
        r, TW_OP_MAX, tw_binary_with(r, TW_OP_MIN, length, LONGEST_ROW), s->shortest_row);
    tw_value *is_usual = tw_binary(r, TW_OP_AND, tw_binary(r, TW_OP_EQ, first, dividend.first),
                                   tw_binary(r, TW_OP_EQ, length, usual_length));
    tw_op_spec choice = {TW_OP_IF, TW_VALUES(tw_binary(r, TW_OP_AND, dividend.holds, is_usual)),
                         .attrs[TW_ATTR_SPLIT] = true};
    choice.regions[0] = tw_open_block(r);
    tw_close_block(r, emit_pieces(r, loop, division, first, usual_length));
    choice.regions[1] = tw_open_block(r);
    r->is_parallel[r->depth] = true; // so that nothing is worked out for it in vain
    tw_close_block(r, emit_whole(r, loop));
    tw_map_results(r, loop, tw_emit(r, &choice)->results);
    if (!tw_defined_by(length, TW_OP_CONST)) {
        r->location = division->location;
        tw_remark(r,
                  "only the run knows the divisor of a flat index, and one under %d moves one "
                  "element at a time",
                  s->shortest_row);
    }
    s->has_split = true;
    return true;
}

static void delinearize(tw_rewriter *r, const tw_op *op) {
    const splitter *s = r->state;
    if (s->division && op == tw_operand(s->division, 0)->op) {
        tw_map(r, tw_result(op), s->dividend);
        return;
    }
    if (s->division && is_division(op) && tw_operand(op, 0) == tw_operand(s->division, 0) &&
        tw_operand(op, 1) == tw_operand(s->division, 1)) {
        tw_map(r, tw_result(op), op->opcode == TW_OP_MOD ? s->remainder : s->quotient);
        return;
    }
    const tw_op *inner = tw_is_nest_loop(op) ? tw_inner_loop(op) : NULL;
    const tw_op *division = tw_is_nest_loop(op) && !inner ? find_division(r, op) : NULL;
    if (!division || !split_loop(r, op, division)) {
        tw_clone(r, op);
    }
    // The loops round a split one are no longer a nest.
    tw_op *made = inner ? r->open[r->depth]->last : NULL;
    if (made && !tw_inner_loop(made)) {
        made->attrs[TW_ATTR_NEST] = false;
    }
}

tw_function *tw_delinearize(const tw_function *function, const tw_machine_model *model) {
    for (int round = 1;; round++) {
        splitter s = {tw_analyze_indices(function), model->lanes,
                      TW_NEW(function->context, bool, function->value_count)};
        tw_function *made = tw_rewrite(tw_new_rewriter(function, delinearize, &s));
        if (!s.has_split || round == MOST_ROUNDS) {
            return made;
        }
        function = made;
    }
}
