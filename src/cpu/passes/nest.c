#include "cpu/passes/nest.h"

#include "analysis/alias.h"
#include "cpu/passes/passes.h"
#include "passes/box.h"
#include "passes/build.h"

// In a set of axes, this stands for the vector axis at its first place, wherever its loop is.
enum { AT_START = 1 << TW_MAX_RANK, GREATEST_STEP = 64 };

typedef struct memo {
    int number; // of the nest
    tw_axes axes;
    const tw_value *unrolled; // the index along the unrolled axis, if the tile has that
    tw_value *element;
    struct memo *next;
} memo;

int tw_vector_axis(const tw_type *tile, int lanes) {
    int inner = tw_inner_axis(tile);
    int before = inner - 1;
    while (before >= 0 && tile->shape[before] == 1) {
        before--;
    }
    bool is_short =
        before >= 0 && tile->shape[inner] <= TW_MOST_INTERLEAVED && tile->shape[inner] < lanes;
    return is_short && tile->shape[before] >= lanes ? before : inner;
}

const tw_op *tw_inner_loop(const tw_op *loop) {
    TW_FOR_EACH_OP (op, loop->regions[0]) {
        if (tw_is_nest_loop(op)) {
            return op;
        }
    }
    return NULL;
}

void tw_start_nest(tw_nest *nest, int rank, int vector_axis) {
    nest->rank = rank;
    nest->vector_axis = vector_axis;
    nest->stored.count = 0;
    nest->depth[0] = nest->r->depth;
    nest->number++;
}

// The nest's axis that a tile's lies along, or -1.
static int nest_axis(const tw_type *tile, int axis, tw_axes axes) {
    for (int before = 0; before < axis; before++) {
        axes &= tile->shape[before] > 1 ? axes - 1 : axes;
    }
    return tile->shape[axis] > 1 ? __builtin_ctz(axes) : -1;
}

static tw_value *index_along(const tw_nest *nest, int axis, tw_axes axes) {
    return axis < 0 || (axis == nest->vector_axis && axes & AT_START) ? tw_index(nest->r, 0)
                                                                      : nest->index[axis];
}

static tw_value *clamp(tw_rewriter *r, tw_value *x, int64_t low, int64_t high) {
    return tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_MIN, x, high), low);
}

// An index that is first + place * step, for so many places.
typedef struct {
    tw_value *first;
    int64_t step, count;
    tw_value *reach;
    bool is_natural;
} run;

static run run_from(tw_nest *nest, const tw_value *old, tw_value *first, int64_t step,
                    int64_t count, tw_value *reach) {
    const int64_t far = INT64_C(1) << 61;
    const tw_index_facts *facts = tw_facts_of(nest->indices, old);
    first = tw_cast(nest->r, first, TW_I64);
    first = facts->low < -far || facts->high > far ? clamp(nest->r, first, -far, far) : first;
    return (run){first, step, count, reach, facts->low >= 0};
}

static tw_value *end_of_run(tw_rewriter *r, const run *x) {
    tw_value *room = tw_binary(r, TW_OP_SUB, x->reach, x->first);
    return clamp(
        r, x->step == 1 ? room : tw_threshold(r, tw_binary_with(r, TW_OP_SUB, room, 1), -x->step),
        0, x->count);
}

static run run_of_window(tw_nest *nest, const tw_op *access, int axis) {
    const tw_value *origin = tw_operand(access, 1 + axis);
    tw_value *reach = tw_index_reach(nest->r, origin, tw_mapped_operand(nest->r, access, 0), axis);
    return run_from(nest, origin, tw_mapped(nest->r, origin), 1,
                    tw_accessed_tile(access)->shape[axis], reach);
}

tw_value *tw_valid_extent(tw_nest *nest, const tw_op *access, int axis) {
    run x = run_of_window(nest, access, axis);
    return end_of_run(nest->r, &x);
}

// Moves the address along an axis of its array. Places are compared in 32 bits, which suits
// vectors.
static void follow_run(tw_nest *nest, const run *x, int along, tw_axes axes, int axis,
                       tw_pointer *at) {
    tw_rewriter *r = nest->r;
    tw_value *place = index_along(nest, along, axes);
    tw_dtype dtype = along == nest->vector_axis ? TW_I32 : TW_I64;
    tw_value *end = end_of_run(r, x);
    int64_t known = 0;
    bool ends_with_loop = (along >= 0 && end == nest->end[along] && place == nest->index[along] &&
                           along <= nest->vector_axis) ||
                          (tw_is_integer(end, &known) && known == x->count);
    if (!ends_with_loop) {
        at->mask =
            tw_binary(r, TW_OP_AND, at->mask,
                      tw_binary(r, TW_OP_LT, tw_cast(r, place, dtype), tw_cast(r, end, dtype)));
    }
    if (!x->is_natural) {
        tw_value *start = clamp(r, tw_threshold(r, x->first, x->step), 0, x->count);
        at->mask =
            tw_binary(r, TW_OP_AND, at->mask,
                      tw_binary(r, TW_OP_LE, tw_cast(r, start, dtype), tw_cast(r, place, dtype)));
    }
    at->offset = tw_advance(r, at->offset, x->first, at->array, axis);
    at->offset =
        tw_advance(r, at->offset, tw_binary_with(r, TW_OP_MUL, place, x->step), at->array, axis);
}

// An index that counts up along the vector axis is a run from its row's first element, whatever
// picks that. So rows that are indirect are still read whole.
static void follow_index(tw_nest *nest, const tw_value *index, tw_axes axes, int axis,
                         tw_pointer *at) {
    tw_rewriter *r = nest->r;
    index = tw_unwidened(index);
    for (int own = 0;
         own < index->type.rank && (index->type.dtype == TW_I32 || index->type.dtype == TW_I64);
         own++) {
        tw_step step = tw_step_along(nest->indices, index, own);
        if (nest_axis(&index->type, own, axes) == nest->vector_axis && tw_is_certain(step) &&
            step.amount > 0 && step.amount <= GREATEST_STEP) {
            run x = run_from(nest, index, tw_element_of(nest, index, axes | AT_START), step.amount,
                             index->type.shape[own], tw_index_reach(r, index, at->array, axis));
            follow_run(nest, &x, nest->vector_axis, axes, axis, at);
            return;
        }
    }
    tw_value *element = tw_element_of(nest, index, axes);
    at->mask =
        tw_binary(r, TW_OP_AND, at->mask, tw_in_range(r, element, tw_dim(r, at->array, axis)));
    at->offset = tw_advance(r, at->offset, tw_cast(r, element, TW_I64), at->array, axis);
}

tw_pointer tw_pointer_to(tw_nest *nest, const tw_op *access, tw_axes axes) {
    tw_rewriter *r = nest->r;
    tw_pointer at = {tw_mapped_operand(r, access, 0), tw_index(r, 0), tw_truth(r, true)};
    bool is_indexed = access->opcode == TW_OP_GATHER || access->opcode == TW_OP_SCATTER;
    for (int axis = 0; axis < at.array->type.rank; axis++) {
        if (is_indexed) {
            follow_index(nest, tw_operand(access, 1 + axis), axes, axis, &at);
        } else {
            run x = run_of_window(nest, access, axis);
            follow_run(nest, &x, nest_axis(tw_accessed_tile(access), axis, axes), axes, axis, &at);
        }
    }
    if (is_indexed) {
        at.mask =
            tw_binary(r, TW_OP_AND, at.mask,
                      tw_element_of(nest, tw_operand(access, access->operands.count - 2), axes));
    }
    r->location = access->location;
    return at;
}

// What the nest has just stored is not read back.
static tw_value *load_element(tw_nest *nest, const tw_op *load, tw_axes axes) {
    tw_pointer at = tw_pointer_to(nest, load, axes);
    tw_value *padding = tw_mapped(nest->r, tw_last_operand(load));
    for (int i = 0; i < nest->stored.count; i++) {
        const tw_stored_element *s = &nest->stored.items[i];
        if (tw_same_place(load, s->store) && s->index == nest->index[tw_max(nest->rank - 1, 0)]) {
            return tw_select(nest->r, at.mask, s->element, padding);
        }
    }
    return tw_read_at(nest->r, at, padding);
}

static tw_axes axes_before_broadcast(const tw_op *broadcast, tw_axes axes) {
    const tw_type *from = &tw_operand(broadcast, 0)->type;
    tw_axes kept = axes & AT_START;
    for (int axis = 0; axis < from->rank; axis++) {
        int along = nest_axis(&tw_result(broadcast)->type, axis, axes);
        kept |= from->shape[axis] > 1 && along >= 0 ? 1U << along : 0;
    }
    return kept;
}

tw_value *tw_compute_element(tw_nest *nest, const tw_op *op, tw_axes axes) {
    tw_rewriter *r = nest->r;
    const tw_type *type = &tw_result(op)->type;
    r->location = op->location;
    switch (op->opcode) {
    case TW_OP_IOTA:
        return tw_cast(r, index_along(nest, nest_axis(type, 0, axes), axes), type->dtype);
    case TW_OP_BROADCAST:
        return tw_element_of(nest, tw_operand(op, 0), axes_before_broadcast(op, axes));
    case TW_OP_RESHAPE:
        return tw_element_of(nest, tw_operand(op, 0), axes);
    case TW_OP_LOAD:
        return load_element(nest, op, axes);
    case TW_OP_GATHER: {
        tw_value *padding = tw_element_of(nest, tw_last_operand(op), axes);
        return tw_read_at(r, tw_pointer_to(nest, op, axes), padding);
    }
    default:
        break;
    }
    tw_value *operands[3];
    for (int i = 0; i < op->operands.count; i++) {
        operands[i] = tw_element_of(nest, tw_operand(op, i), axes);
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.operands = (tw_values){operands, op->operands.count, 0};
    spec.type = tw_scalar_type(type->dtype);
    r->location = op->location;
    return tw_make(r, &spec);
}

tw_value *tw_element_of(tw_nest *nest, const tw_value *old, tw_axes axes) {
    tw_rewriter *r = nest->r;
    if (tw_is_scalar(&old->type)) {
        return tw_mapped(r, old);
    }
    tw_axes vector = nest->vector_axis < 0 ? 0 : 1U << nest->vector_axis;
    axes &= axes & vector ? ~0U : ~(tw_axes)AT_START;
    bool has_unrolled = nest->rank > nest->vector_axis + 1 && axes >> (nest->rank - 1) & 1;
    const tw_value *unrolled = has_unrolled ? nest->index[nest->rank - 1] : NULL;
    memo *entry = tw_table_at(r->context, &nest->memos, old->id, sizeof *entry);
    while (entry->number == nest->number && (entry->axes != axes || entry->unrolled != unrolled)) {
        entry = entry->next ? entry->next : (entry->next = TW_NEW(r->context, memo, 1));
    }
    if (entry->number != nest->number) {
        // What does not depend on the inner loops is read outside them.
        tw_axes looped = vector ? axes & (axes & AT_START ? vector - 1 : 2 * vector - 1) : 0;
        int depth = r->depth;
        *entry = (memo){nest->number, axes, unrolled, .next = entry->next};
        r->depth = nest->depth[looped ? 32 - __builtin_clz(looped) : 0];
        entry->element = tw_compute_element(nest, old->op, axes);
        r->depth = depth;
    }
    return entry->element;
}
