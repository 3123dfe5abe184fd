// Turns a `for` outside the author's parallel loops into one, if its trips are independent: it
// carries nothing, and each array that it writes is cut along one axis into a part for each trip.
#include <stdlib.h>

#include "analysis/alias.h"
#include "passes/build.h"
#include "passes/passes.h"
#include "passes/remarks.h"

enum { MAX_TERMS = 8, MAX_DEPTH = 16, MAX_NUMBER = 1 << 30 };

// slope * index + the terms + something from `low` to `high`.
typedef struct {
    int64_t slope, low, high;
    int count;
    struct {
        const tw_value *value; // the same in every trip
        int64_t factor;
    } terms[MAX_TERMS];
} linear;

static bool add_term(linear *sum, const tw_value *value, int64_t factor) {
    int i = 0;
    while (i < sum->count && sum->terms[i].value != value) {
        i++;
    }
    if (i == MAX_TERMS) {
        return false;
    }
    sum->count += i == sum->count;
    sum->terms[i].value = value;
    sum->terms[i].factor += factor;
    return true;
}

static bool is_small(const tw_value *value, int64_t *number) {
    return tw_is_integer(value, number) && *number > -MAX_NUMBER && *number < MAX_NUMBER;
}

// The index of an inner loop, if its bounds are known.
static bool add_inner_index(linear *sum, const tw_value *index, int64_t factor) {
    const tw_op *inner = index->block->owner;
    int64_t first = 0;
    int64_t end = 0;
    int64_t step = 1;
    bool is_known = inner->opcode == TW_OP_PARALLEL
                        ? is_small(tw_operand(inner, index->index), &end)
                        : inner->opcode == TW_OP_FOR && index->index == 0 &&
                              is_small(tw_operand(inner, TW_FOR_START), &first) &&
                              is_small(tw_operand(inner, TW_FOR_END), &end) &&
                              is_small(tw_operand(inner, TW_FOR_STEP), &step) && step > 0;
    int64_t last = is_known ? first + tw_max(end - first - 1, 0) / step * step : 0;
    sum->low += tw_min(first * factor, last * factor);
    sum->high += tw_max(first * factor, last * factor);
    return is_known;
}

// Adds factor * value. An index that overflows its type is taken not to: it is far outside any
// array.
static bool add_value(linear *sum, const tw_op *loop, const tw_value *value, int64_t factor,
                      int depth) {
    const tw_op *op = value->op;
    int64_t number = 0;
    if (llabs(factor) >= MAX_NUMBER || depth == MAX_DEPTH || tw_bytes(value->type.dtype) < 4 ||
        !tw_dtype_in(value->type.dtype, TW_INTEGERS) ||
        llabs(sum->low) + llabs(sum->high) > INT64_MAX / 4) {
        return false;
    }
    if (is_small(value, &number)) {
        sum->low += factor * number;
        sum->high += factor * number;
        return true;
    }
    if (!tw_defined_inside(value, loop)) {
        return add_term(sum, value, factor);
    }
    if (value == loop->regions[0]->arguments.items[0]) {
        sum->slope += factor;
        return true;
    }
    if (!op) {
        return add_inner_index(sum, value, factor);
    }
    switch (op->opcode) {
    case TW_OP_ADD:
    case TW_OP_SUB:
        return add_value(sum, loop, tw_operand(op, 0), factor, depth + 1) &&
               add_value(sum, loop, tw_operand(op, 1), op->opcode == TW_OP_SUB ? -factor : factor,
                         depth + 1);
    case TW_OP_MUL:
        for (int side = 0; side < 2; side++) {
            if (is_small(tw_operand(op, side), &number)) {
                return add_value(sum, loop, tw_operand(op, 1 - side), factor * number, depth + 1);
            }
        }
        return false;
    case TW_OP_CAST:
        return add_value(sum, loop, tw_operand(op, 0), factor, depth + 1);
    default:
        return false;
    }
}

static bool have_same_terms(linear a, const linear *b) {
    bool same = a.slope == b->slope;
    for (int i = 0; same && i < b->count; i++) {
        same = add_term(&a, b->terms[i].value, -b->terms[i].factor);
    }
    for (int i = 0; same && i < a.count; i++) {
        same = a.terms[i].factor == 0;
    }
    return same;
}

// The elements that a load, store, fetch or assign may touch along an axis.
static bool find_reach(const tw_op *loop, const tw_op *access, int axis, linear *reach) {
    const tw_value *moved = access->results.count > 0 ? tw_result(access) : tw_last_operand(access);
    *reach = (linear){.high = moved->type.shape[axis] - 1};
    return moved->type.shape[axis] != TW_DYNAMIC &&
           add_value(reach, loop, tw_operand(access, 1 + axis), 1, 0);
}

static bool is_cut_along(const tw_op *loop, const tw_op_list *accesses, int axis) {
    linear whole = {0};
    for (int i = 0; i < accesses->count; i++) {
        linear reach;
        if (!find_reach(loop, accesses->items[i], axis, &reach) ||
            (i > 0 && !have_same_terms(reach, &whole))) {
            return false;
        }
        reach.low = i > 0 ? tw_min(reach.low, whole.low) : reach.low;
        reach.high = i > 0 ? tw_max(reach.high, whole.high) : reach.high;
        whole = reach;
    }
    int64_t step = 0;
    step = is_small(tw_operand(loop, TW_FOR_STEP), &step) ? step : 1;
    return accesses->count > 0 && step > 0 && (whole.high - whole.low) / step < llabs(whole.slope);
}

typedef struct {
    tw_rewriter *r;
    const tw_op *loop;
    tw_op_list accesses; // of memory that outlives a trip
    bool has_order;      // that a user can see
} survey;

static void note_access(tw_op *op, void *state) {
    survey *s = state;
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    if (!s->r->live.ops[op->id]) {
        return;
    }
    s->has_order |= (op_class == TW_EFFECT && op->opcode != TW_OP_ASSERT) ||
                    op->opcode == TW_OP_COPY || op->opcode == TW_OP_GEMM;
    if (op_class == TW_READS || op_class == TW_WRITES) {
        const tw_value *root = tw_root_array(tw_operand(op, 0));
        if (!tw_defined_by(root, TW_OP_ALLOC) || !tw_defined_inside(root, s->loop)) {
            TW_PUSH(s->r->context, &s->accesses, op);
        }
    }
}

static bool has_origin(const tw_op *op) {
    return op->opcode == TW_OP_LOAD || op->opcode == TW_OP_STORE || op->opcode == TW_OP_FETCH ||
           op->opcode == TW_OP_ASSIGN;
}

static bool is_cut(const survey *s, const tw_value *array) {
    tw_op_list same = {0};
    for (int i = 0; i < s->accesses.count; i++) {
        const tw_op *access = s->accesses.items[i];
        if (tw_may_alias(s->r->from, array, tw_operand(access, 0))) {
            if (tw_operand(access, 0) != array || !has_origin(access)) {
                return false;
            }
            TW_PUSH(s->r->context, &same, access);
        }
    }
    for (int axis = 0; axis < array->type.rank && !tw_defined_inside(array, s->loop); axis++) {
        if (is_cut_along(s->loop, &same, axis)) {
            return true;
        }
    }
    return false;
}

static bool is_independent(tw_rewriter *r, const tw_op *loop) {
    if (loop->attrs[TW_ATTR_ORDERED]) {
        tw_remark(r, "the loop runs in order, as it asks to");
        return false;
    }
    for (int i = 0; i < loop->results.count; i++) {
        if (tw_result_is_live(&r->live, loop, i)) {
            tw_remark(r, "the loop runs in order: it carries a value from one trip to the next");
            return false;
        }
    }
    survey s = {r, loop};
    tw_walk(loop->regions[0], note_access, &s);
    if (s.has_order) {
        tw_remark(r, "the loop runs in order: it prints, or has another effect whose order shows");
        return false;
    }
    const tw_value *checked = NULL;
    for (int i = 0; i < s.accesses.count; i++) {
        const tw_op *access = s.accesses.items[i];
        if (tw_ops[access->opcode].op_class == TW_WRITES && tw_operand(access, 0) != checked) {
            checked = tw_operand(access, 0);
            if (!is_cut(&s, checked)) {
                tw_remark(r, "the loop runs in order: one trip may touch what another writes in %s",
                          tw_array_name(r, checked));
                return false;
            }
        }
    }
    return checked;
}

static bool is_under_parallel(const tw_op *op) {
    while (op && op->opcode != TW_OP_PARALLEL) {
        op = op->block->owner;
    }
    return op != NULL;
}

static void parallelize(tw_rewriter *r, const tw_op *op) {
    if (op->opcode != TW_OP_FOR || is_under_parallel(op) ||
        tw_operand(op, TW_FOR_START)->type.dtype == TW_U64 || !is_independent(r, op)) {
        tw_clone(r, op);
        return;
    }
    tw_value *start = tw_cast(r, tw_mapped_operand(r, op, TW_FOR_START), TW_I64);
    tw_value *step = tw_cast(r, tw_mapped_operand(r, op, TW_FOR_STEP), TW_I64);
    tw_value *span =
        tw_binary(r, TW_OP_SUB, tw_cast(r, tw_mapped_operand(r, op, TW_FOR_END), TW_I64), start);
    tw_value *trips = tw_binary(r, TW_OP_CEILDIV, span, tw_binary_with(r, TW_OP_MAX, step, 0));
    tw_op_spec spec = {TW_OP_PARALLEL, TW_VALUES(trips), .regions = {tw_open_block(r)},
                       .attrs = {[TW_ATTR_TEXT] = op->attrs[TW_ATTR_TEXT]}};
    r->is_parallel[r->depth] = true;
    tw_value *trip = tw_add_argument(r->to, spec.regions[0], trips->type);
    const tw_value *index = op->regions[0]->arguments.items[0];
    tw_map(r, index,
           tw_cast(r, tw_binary(r, TW_OP_ADD, start, tw_binary(r, TW_OP_MUL, trip, step)),
                   index->type.dtype));
    tw_rewrite_ops(r, op->regions[0]);
    tw_close_block(r, TW_NO_VALUES);
    r->location = op->location;
    tw_emit(r, &spec);
}

tw_function *tw_parallelize(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    return tw_rewrite(tw_new_rewriter(function, parallelize, NULL));
}
