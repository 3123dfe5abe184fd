// Turns a read or a write with an offset for each lane into whole vectors, where the offsets are
// equal, adjacent, reversed, or a few elements apart. The last kind are shuffled: reads of the even
// and the odd elements share two vectors, and writes of both become two.
#include "analysis/alias.h"
#include "analysis/linear.h"
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"
#include "passes/recompute.h"
#include "passes/remarks.h"

typedef struct {
    tw_indices indices;
    int lanes;
    // By op id: for a write that waits to be merged with others, those of its group in order.
    const tw_op ***groups;
} coalescer;

// An old access whose lanes are `step` elements apart.
typedef struct {
    const tw_op *op;
    tw_pointer at; // of the first lane
    int64_t bytes, step;
} strided;

static bool is_masked(const tw_op *op) {
    return op->operands.count >= 4;
}

static tw_pointer moved(tw_rewriter *r, const strided *s, int64_t elements) {
    tw_pointer at = s->at;
    at.offset = tw_binary_with(r, TW_OP_ADD, at.offset, elements * s->bytes);
    return at;
}

// Whether the other is such an access too, less than a step away; and if so, how many elements.
static bool is_sibling(const tw_rewriter *r, const strided *s, const tw_op *other,
                       int64_t *distance) {
    const coalescer *c = r->state;
    bool is_near =
        r->live.ops[other->id] && other->opcode == s->op->opcode && !is_masked(other) &&
        tw_operand(other, 0) == tw_operand(s->op, 0) &&
        tw_find_difference(&c->indices, tw_operand(s->op, 1), tw_operand(other, 1), distance) &&
        *distance % s->bytes == 0;
    *distance = is_near ? *distance / s->bytes : 0;
    return is_near && *distance > -s->step && *distance < s->step;
}

// Lane i is lane picks[i] of vector sources[i].
static tw_value *assemble(tw_rewriter *r, tw_value *const *vectors, int count, const int *sources,
                          const int *picks) {
    const coalescer *c = r->state;
    tw_value *result = vectors[0];
    for (int v = 1; v < count; v++) {
        int lanes[TW_MAX_LANES];
        for (int i = 0; i < c->lanes; i++) {
            lanes[i] = sources[i] == v             ? c->lanes + picks[i]
                       : v == 1 && sources[i] == 0 ? picks[i]
                                                   : i;
        }
        result = tw_shuffle_lanes(r, result, vectors[v], lanes, c->lanes);
    }
    return result;
}

// The even or the odd lanes of a followed by b, where a vector has two halves of four lanes. Moves
// across halves are slow, unless they take a whole one; and these two serve both kinds of lane.
static tw_value *alternate_lanes(tw_rewriter *r, tw_value *a, tw_value *b, int first) {
    int lanes[] = {0, 2, 8, 10, 4, 6, 12, 14};
    for (int i = 0; i < TW_COUNT(lanes); i++) {
        lanes[i] += first;
    }
    tw_value *low = tw_shuffle_lanes(r, a, b, (int[]){0, 1, 2, 3, 8, 9, 10, 11}, TW_COUNT(lanes));
    tw_value *high =
        tw_shuffle_lanes(r, a, b, (int[]){4, 5, 6, 7, 12, 13, 14, 15}, TW_COUNT(lanes));
    return tw_shuffle_lanes(r, low, high, lanes, TW_COUNT(lanes));
}

// Nothing is read before the first or after the last element that it or a sibling needs.
static tw_value *read_strided(tw_rewriter *r, const strided *s) {
    const coalescer *c = r->state;
    int64_t first = 0;
    int64_t last = 0;
    strided base = *s; // siblings share it, so that the C compiler sees their reads to be the same
    int64_t base_distance = 0;
    TW_FOR_EACH_OP (other, s->op->block) {
        int64_t distance = 0;
        if (is_sibling(r, s, other, &distance)) {
            tw_value *offset = distance < first
                                   ? tw_remake_element(r, tw_operand(other, 1), &(tw_point){0}, -1)
                                   : NULL;
            base.at.offset = offset ? offset : base.at.offset;
            base_distance = offset ? distance : base_distance;
            first = tw_min(first, distance);
            last = tw_max(last, distance);
        }
    }
    int64_t last_start = last + (s->step - 1) * (c->lanes - 1);
    tw_value *zero = tw_const(r, tw_result(s->op)->type, 0);
    tw_value *vectors[TW_MOST_INTERLEAVED];
    int sources[TW_MAX_LANES] = {0};
    int picks[TW_MAX_LANES] = {0};
    for (int v = 0; v < s->step; v++) {
        int64_t start = tw_min(first + (int64_t)v * c->lanes, last_start);
        vectors[v] = tw_read_at(r, moved(r, &base, start - base_distance), zero);
        for (int i = 0; i < c->lanes; i++) {
            if (i * s->step >= first + (int64_t)v * c->lanes) {
                sources[i] = v;
                picks[i] = (int)(i * s->step - start);
            }
        }
    }
    bool is_pair = s->step == 2 && last - first == 1;
    return is_pair && s->bytes == 4 && c->lanes == 8
               ? alternate_lanes(r, vectors[0], vectors[1], (int)-first)
               : assemble(r, vectors, (int)s->step, sources, picks);
}

// The writes from this one on that together leave no gaps, if nothing between them touches their
// memory. Reads of a sibling's other elements would do no harm, but are not told apart.
static const tw_op **find_group(tw_rewriter *r, const strided *s) {
    const tw_op *near[2 * TW_MOST_INTERLEAVED] = {0};
    int64_t least = 0;
    int count = 0;
    for (const tw_op *op = s->op; op && count < s->step; op = op->next) {
        int64_t distance = 0;
        if (is_sibling(r, s, op, &distance) && !near[TW_MOST_INTERLEAVED + distance]) {
            near[TW_MOST_INTERLEAVED + distance] = op;
            least = tw_min(least, distance);
            count++;
        } else if (r->live.ops[op->id] && op->opcode != TW_OP_PREFETCH && op->operands.count > 0 &&
                   tw_operand(op, 0)->type.is_array &&
                   tw_may_alias(r->from, tw_operand(op, 0), tw_operand(s->op, 0))) {
            break;
        }
    }
    const tw_op **group = TW_NEW(r->context, const tw_op *, s->step);
    for (int i = 0; i < s->step; i++) {
        group[i] = near[TW_MOST_INTERLEAVED + least + i];
        if (!group[i]) {
            return NULL;
        }
    }
    return group;
}

// The last of a group writes for them all.
static bool write_strided(tw_rewriter *r, const strided *s) {
    const coalescer *c = r->state;
    const tw_op **group = c->groups[s->op->id] ? c->groups[s->op->id] : find_group(r, s);
    tw_value *vectors[TW_MOST_INTERLEAVED];
    int own = 0;
    for (int i = 0; group && i < s->step; i++) {
        c->groups[group[i]->id] = group;
        own = group[i] == s->op ? i : own;
        vectors[i] = tw_mapped(r, tw_last_operand(group[i]));
    }
    for (const tw_op *later = s->op->next; group && later; later = later->next) {
        if (c->groups[later->id] == group) {
            return true;
        }
    }
    for (int v = 0; group && v < s->step; v++) {
        int sources[TW_MAX_LANES] = {0};
        int picks[TW_MAX_LANES] = {0};
        for (int i = 0; i < c->lanes; i++) {
            sources[i] = (int)((v * c->lanes + i) % s->step);
            picks[i] = (int)((v * c->lanes + i) / s->step);
        }
        tw_write_at(r, moved(r, s, (int64_t)v * c->lanes - own),
                    assemble(r, vectors, (int)s->step, sources, picks));
    }
    return group != NULL;
}

static tw_value *reversed(tw_rewriter *r, tw_value *x) {
    int lanes[TW_MAX_LANES];
    for (int i = 0; i < x->type.shape[0]; i++) {
        lanes[i] = x->type.shape[0] - 1 - i;
    }
    return tw_shuffle_lanes(r, x, x, lanes, x->type.shape[0]);
}

// One element for all lanes, if they also share their mask and their padding; or NULL.
static tw_value *read_once(tw_rewriter *r, const strided *s) {
    const coalescer *c = r->state;
    tw_type type = tw_result(s->op)->type;
    tw_value *x[] = {tw_truth(r, true), tw_const(r, tw_scalar_type(type.dtype), 0)};
    for (int i = 0; i < 2 && is_masked(s->op); i++) {
        const tw_value *old = tw_operand(s->op, 2 + i);
        x[i] =
            tw_is_uniform(&c->indices, old) ? tw_remake_element(r, old, &(tw_point){0}, -1) : NULL;
    }
    return x[0] && x[1]
               ? tw_broadcast(r, tw_read_at(r, (tw_pointer){s->at.array, s->at.offset, x[0]}, x[1]),
                              type)
               : NULL;
}

static tw_value *read_vectors(tw_rewriter *r, const strided *s) {
    tw_type type = tw_result(s->op)->type;
    if (s->step == 0) {
        return read_once(r, s);
    }
    return s->step < 0
               ? reversed(r, tw_read_at(r, moved(r, s, 1 - type.shape[0]), tw_const(r, type, 0)))
               : read_strided(r, s);
}

static bool coalesce_access(tw_rewriter *r, const tw_op *op) {
    const coalescer *c = r->state;
    tw_step step = tw_step_along(&c->indices, tw_operand(op, 1), 0);
    strided s = {op, {tw_mapped_operand(r, op, 0)}, tw_bytes(tw_operand(op, 0)->type.dtype)};
    s.step = step.amount / s.bytes;
    if (!tw_is_certain(step) || step.amount % s.bytes || s.step < -1 ||
        s.step > TW_MOST_INTERLEAVED ||
        (s.step == 0 ? op->opcode != TW_OP_READ : s.step != 1 && is_masked(op))) {
        return false;
    }
    s.at.offset = tw_remake_element(r, tw_operand(op, 1), &(tw_point){0}, -1);
    if (!s.at.offset) {
        return false;
    }
    tw_value *read = NULL;
    if (s.step == 1) {
        tw_op_spec spec = tw_mapped_spec(r, op);
        spec.operands.items[1] = s.at.offset;
        read = tw_access_memory(r, spec);
    } else if (op->opcode == TW_OP_READ) {
        read = read_vectors(r, &s);
    } else if (s.step < 0) {
        tw_write_at(r, moved(r, &s, 1 - c->lanes), reversed(r, tw_mapped(r, tw_last_operand(op))));
    } else {
        return write_strided(r, &s);
    }
    if (op->opcode == TW_OP_READ) {
        tw_map(r, tw_result(op), read);
    }
    return op->opcode != TW_OP_READ || read;
}

static void coalesce(tw_rewriter *r, const tw_op *op) {
    bool is_indexed =
        (op->opcode == TW_OP_READ || op->opcode == TW_OP_WRITE || op->opcode == TW_OP_ATOMIC) &&
        tw_operand(op, 1)->type.rank > 0 && tw_is_nest_loop(op->block->owner);
    if (is_indexed && coalesce_access(r, op)) {
        return;
    }
    if (is_indexed && !op->block->owner->attrs[TW_ATTR_ORDERED] &&
        tw_split_of(op) != TW_KEPT_WHOLE) {
        tw_remark(r, "the %s is not contiguous in %s, so it moves one element at a time",
                  op->opcode == TW_OP_READ    ? "gather"
                  : op->opcode == TW_OP_WRITE ? "scatter"
                                              : "atomic sum",
                  tw_array_name(r, tw_operand(op, 0)));
    }
    tw_clone(r, op);
}

tw_function *tw_coalesce(const tw_function *function, const tw_machine_model *model) {
    coalescer c = {tw_analyze_indices(function), model->lanes,
                   TW_NEW(function->context, const tw_op **, function->op_count)};
    tw_rewriter *r = tw_new_rewriter(function, coalesce, &c);
    r->hoists_tiles = true;
    return tw_rewrite(r);
}
