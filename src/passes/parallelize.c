// Turns a `for` outside the author's parallel loops into one, if its trips are independent: it
// carries nothing, and each array that it writes is cut along one axis into a part for each trip.
#include <stdlib.h>

#include "analysis/alias.h"
#include "analysis/linear.h"
#include "passes/build.h"
#include "passes/passes.h"
#include "passes/remarks.h"

// Products of two such numbers, and sums of TW_MAX_TERMS of those, fit an i64.
enum { MAX_NUMBER = 1 << 29 };

typedef struct {
    const tw_value *array;
    bool writes;
    tw_value *const *origin; // NULL unless it touches one block
    const tw_type *block;
} access;

typedef struct {
    access *items;
    int count, capacity;
} accesses;

typedef struct {
    tw_rewriter *r;
    const tw_op *loop;
    accesses shared; // of memory that outlives a trip
    bool has_order;  // that a user can see
} survey;

// slope * index + `fixed` + something from `low` to `high`.
typedef struct {
    int64_t slope, low, high;
    tw_linear_form fixed; // terms that are the same in every trip
} reach;

static bool is_small(int64_t number) {
    return number > -MAX_NUMBER && number < MAX_NUMBER;
}

// The elements that an access may touch along an axis.
static bool find_reach(const survey *s, const access *a, int axis, reach *found) {
    const tw_indices *indices = s->r->state;
    tw_linear_form sum = {0};
    if (a->block->shape[axis] == TW_DYNAMIC ||
        !tw_add_to_linear(indices, &sum, a->origin[axis], 1, true) ||
        !is_small(sum.constant / MAX_NUMBER)) {
        return false;
    }
    *found = (reach){0, sum.constant, sum.constant + a->block->shape[axis] - 1};
    for (int i = 0; i < sum.count; i++) {
        const tw_value *x = sum.terms[i].value;
        const tw_index_facts *facts = tw_facts_of(indices, x);
        int64_t factor = sum.terms[i].factor;
        if (!is_small(factor)) {
            return false;
        }
        if (x == tw_loop_index(s->loop)) {
            found->slope = factor;
        } else if (!tw_defined_inside(x, s->loop)) {
            tw_add_term(&found->fixed, x, (uint64_t)factor);
        } else if (is_small(facts->low) && is_small(facts->high)) {
            found->low += tw_min(facts->low * factor, facts->high * factor);
            found->high += tw_max(facts->low * factor, facts->high * factor);
        } else {
            return false;
        }
    }
    return true;
}

static bool is_cut_along(const survey *s, const accesses *same, int axis) {
    reach whole = {0};
    for (int i = 0; i < same->count; i++) {
        reach own;
        if (!find_reach(s, &same->items[i], axis, &own) ||
            (i > 0 &&
             (own.slope != whole.slope || !tw_have_same_terms(&own.fixed, &whole.fixed)))) {
            return false;
        }
        own.low = i > 0 ? tw_min(own.low, whole.low) : own.low;
        own.high = i > 0 ? tw_max(own.high, whole.high) : own.high;
        whole = own;
    }
    int64_t step = tw_max(tw_facts_of(s->r->state, tw_operand(s->loop, TW_FOR_STEP))->low, 1);
    return (whole.high - whole.low) / step < llabs(whole.slope);
}

static void add_if_shared(survey *s, access a) {
    const tw_value *root = tw_root_array(a.array);
    if (!tw_defined_by(root, TW_OP_ALLOC) || !tw_defined_inside(root, s->loop)) {
        TW_PUSH(s->r->context, &s->shared, a);
    }
}

static void note_access(tw_op *op, void *state) {
    survey *s = state;
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    if (!s->r->live.ops[op->id]) {
        return;
    }
    s->has_order |=
        (op_class == TW_EFFECT && op->opcode != TW_OP_ASSERT) || op->opcode == TW_OP_GEMM;
    if (op_class != TW_READS && op_class != TW_WRITES) {
        return;
    }
    tw_value *const *x = op->operands.items;
    const tw_value *moved = op->results.count > 0 ? tw_result(op) : tw_last_operand(op);
    bool has_origin = tw_has_trait(op->opcode, TW_TAKES_ORIGIN) && op->opcode != TW_OP_COPY;
    add_if_shared(s,
                  (access){x[0], op_class == TW_WRITES, has_origin ? x + 1 : NULL, &moved->type});
    if (op->opcode == TW_OP_COPY) {
        add_if_shared(s, (access){x[1], false, x + 2, &x[0]->type});
    }
}

static bool is_cut(const survey *s, const tw_value *array) {
    accesses same = {0};
    for (int i = 0; i < s->shared.count; i++) {
        const access *a = &s->shared.items[i];
        if (tw_may_alias(s->r->from, array, a->array)) {
            if (a->array != array || !a->origin) {
                return false;
            }
            TW_PUSH(s->r->context, &same, *a);
        }
    }
    for (int axis = 0; axis < array->type.rank && !tw_defined_inside(array, s->loop); axis++) {
        if (is_cut_along(s, &same, axis)) {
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
    for (int i = 0; i < s.shared.count; i++) {
        const access *a = &s.shared.items[i];
        if (a->writes && a->array != checked) {
            checked = a->array;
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
    const tw_value *index = tw_loop_index(op);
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
    tw_indices indices = tw_analyze_indices(function);
    return tw_rewrite(tw_new_rewriter(function, parallelize, &indices));
}
