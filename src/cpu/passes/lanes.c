#include "cpu/passes/lanes.h"

#include "analysis/alias.h"
#include "cpu/passes/ahead.h"
#include "passes/build.h"
#include "passes/remarks.h"

typedef struct memo {
    tw_axes axes;
    int number; // of the nest or the vector that it holds for
    tw_lanes lanes;
    struct memo *next;
} memo;

static bool crosses_lanes(const tw_nest *nest, tw_axes axes) {
    return nest->rank > 0 && axes >> (nest->rank - 1);
}

static int first_axis(tw_axes axes) {
    return __builtin_ctz(axes);
}

static tw_value *lane_numbers(tw_nest *nest, tw_dtype dtype) {
    return tw_make(nest->r, &(tw_op_spec){TW_OP_IOTA, .type = tw_vector_type(dtype, nest->width)});
}

void tw_start_nest(tw_nest *nest, int rank) {
    nest->rank = rank;
    nest->mask = NULL;
    nest->stores.count = 0;
    nest->depth[0] = nest->r->depth;
    nest->nest_number = ++nest->vector_number;
}

void tw_start_vector(tw_nest *nest, tw_value *index, int count) {
    nest->index[nest->rank - 1] = index;
    nest->depth[nest->rank] = nest->r->depth;
    nest->mask = count < nest->width
                     ? tw_binary_with(nest->r, TW_OP_LT, lane_numbers(nest, TW_I32), count)
                     : NULL;
    nest->stores.count = 0;
    nest->vector_number++;
}

tw_value *tw_as_vector(tw_nest *nest, tw_value *value) {
    return tw_broadcast(nest->r, value, tw_vector_type(value->type.dtype, nest->width));
}

// The value as wide as an access along these axes.
static tw_value *spread(tw_nest *nest, tw_value *value, tw_axes axes) {
    return crosses_lanes(nest, axes) ? tw_as_vector(nest, value) : value;
}

static tw_value *combine(tw_nest *nest, tw_opcode opcode, tw_value *a, tw_value *b) {
    if (a->type.rank != b->type.rank) {
        a = tw_as_vector(nest, a);
        b = tw_as_vector(nest, b);
    }
    return tw_binary(nest->r, opcode, a, b);
}

static tw_value *window_offset(tw_nest *nest, tw_value *window, const tw_type *tile, tw_axes axes) {
    tw_rewriter *r = nest->r;
    tw_value *offset = tw_index(r, 0);
    for (int axis = 0; axis < tile->rank; axis++) {
        if (tile->shape[axis] > 1) {
            tw_value *stride = axis == tw_inner_axis(tile) ? tw_index(r, tw_bytes(tile->dtype))
                                                           : tw_stride(r, window, axis);
            tw_value *step = tw_binary(r, TW_OP_MUL, nest->index[first_axis(axes)], stride);
            offset = tw_binary(r, TW_OP_ADD, offset, step);
            axes &= axes - 1;
        }
    }
    return offset;
}

// A read, given its padding, or a write, given its value. The mask may be NULL.
static tw_op *emit_access(tw_nest *nest, tw_opcode opcode, tw_value *array, tw_value *offset,
                          tw_value *mask, tw_value *value, tw_axes axes) {
    if (nest->mask && crosses_lanes(nest, axes)) {
        mask = mask ? combine(nest, TW_OP_AND, mask, nest->mask) : nest->mask;
    }
    value = spread(nest, value, axes);
    tw_value *operands[] = {array, offset, mask ? spread(nest, mask, axes) : value, value};
    int count = mask ? 4 : opcode == TW_OP_WRITE ? 3 : 2;
    return tw_emit(nest->r, &(tw_op_spec){opcode, {operands, count, 0}, .type = value->type});
}

tw_value *tw_read_lanes(tw_nest *nest, tw_value *window, const tw_type *tile, tw_axes axes) {
    tw_value *offset = window_offset(nest, window, tile, axes);
    tw_value *zero = tw_const(nest->r, tw_scalar_type(tile->dtype), 0);
    return tw_result(emit_access(nest, TW_OP_READ, window, offset, NULL, zero, axes));
}

void tw_write_lanes(tw_nest *nest, tw_value *window, const tw_type *tile, tw_axes axes,
                    tw_value *value) {
    emit_access(nest, TW_OP_WRITE, window, window_offset(nest, window, tile, axes), NULL, value,
                axes);
}

// A load, given its padding, or a store, given its value.
static tw_op *access_window(tw_nest *nest, const tw_op *op, tw_value *value, tw_axes axes) {
    tw_rewriter *r = nest->r;
    const tw_window *window = nest->windows[op->id];
    tw_value *mask = NULL;
    if (window->count && !tw_fact_about(nest->interior, op, 0)) {
        tw_value *place = tw_cast(
            r, tw_binary(r, TW_OP_SUB, nest->index[first_axis(axes)], window->first), TW_I32);
        place = crosses_lanes(nest, axes)
                    ? combine(nest, TW_OP_ADD, place, lane_numbers(nest, TW_I32))
                    : place;
        mask = tw_in_range(r, place, window->count);
    }
    tw_value *offset = window_offset(nest, window->array, tw_accessed_tile(op), axes);
    return emit_access(nest, op->opcode == TW_OP_LOAD ? TW_OP_READ : TW_OP_WRITE, window->array,
                       offset, mask, value, axes);
}

void tw_store_lanes(tw_nest *nest, const tw_op *store, tw_value *value) {
    tw_op *write = access_window(nest, store, value, tw_all_axes(nest));
    write->attrs[TW_ATTR_STREAM] = nest->streaming[store->id];
    TW_PUSH(nest->r->context, &nest->stores, store);
}

// A gather or a scatter. It is one contiguous access if only an axis of adjacent elements moves
// across the lanes, and by one element a lane.
static tw_op *access_indexed(tw_nest *nest, const tw_op *op, tw_axes axes) {
    tw_rewriter *r = nest->r;
    tw_value *array = tw_mapped_operand(r, op, 0);
    int rank = array->type.rank;
    tw_lanes indices[TW_MAX_RANK];
    int moving = 0;
    int contiguous = 0;
    for (int axis = 0; axis < rank; axis++) {
        indices[axis] = tw_lanes_of(nest, tw_operand(op, 1 + axis), axes);
        int64_t stride = 0;
        moving += indices[axis].value->type.rank;
        contiguous += indices[axis].first && tw_is_integer(tw_stride(r, array, axis), &stride) &&
                      stride == tw_bytes(array->type.dtype);
    }
    bool is_contiguous = moving == 1 && contiguous == 1;
    if (moving > 0 && !is_contiguous) {
        r->location = op->location;
        tw_remark(r, "the %s is not contiguous in %s, so it moves one element at a time",
                  tw_ops[op->opcode].name, tw_array_name(r, tw_operand(op, 0)));
    }
    tw_value *mask = tw_fact_about(nest->interior, op, 1 + rank)
                         ? tw_truth(r, true)
                         : tw_lanes_of(nest, tw_operand(op, 1 + rank), axes).value;
    tw_value *offset = tw_index(r, 0);
    for (int axis = 0; axis < rank; axis++) {
        tw_value *index = indices[axis].value;
        if (!tw_fact_about(nest->interior, op, 1 + axis)) {
            mask = combine(nest, TW_OP_AND, mask, tw_in_range(r, index, tw_dim(r, array, axis)));
        }
        index =
            tw_cast(r, is_contiguous && indices[axis].first ? indices[axis].first : index, TW_I64);
        offset = combine(nest, TW_OP_ADD, offset,
                         combine(nest, TW_OP_MUL, index, tw_stride(r, array, axis)));
    }
    // Whatever picks the indices, they most likely go on along the row.
    if (is_contiguous && !tw_defined_by(tw_root_array(array), TW_OP_ALLOC)) {
        tw_value *later = tw_binary_with(r, TW_OP_ADD, offset, TW_BYTES_AHEAD);
        tw_emit(r, &(tw_op_spec){TW_OP_PREFETCH, TW_VALUES(array, later),
                                 .attrs[TW_ATTR_STREAM] = nest->streaming[op->id]});
    }
    return emit_access(nest, op->opcode == TW_OP_GATHER ? TW_OP_READ : TW_OP_WRITE, array,
                       is_contiguous ? offset : spread(nest, offset, axes), mask,
                       tw_lanes_of(nest, tw_last_operand(op), axes).value, axes);
}

void tw_scatter_lanes(tw_nest *nest, const tw_op *scatter) {
    tw_op *write = access_indexed(nest, scatter, tw_all_axes(nest));
    write->attrs[TW_ATTR_STREAM] = nest->streaming[scatter->id];
}

void tw_add_lanes(tw_nest *nest, const tw_op *atomic) {
    tw_op_spec spec = tw_spec_like(atomic);
    tw_value *x[TW_ATOMIC_FALLBACK + 1] = {tw_mapped_operand(nest->r, atomic, 0)};
    for (int i = TW_ATOMIC_OFFSET; i <= TW_ATOMIC_FALLBACK; i++) {
        x[i] =
            tw_as_vector(nest, tw_lanes_of(nest, tw_operand(atomic, i), tw_all_axes(nest)).value);
    }
    if (nest->mask) {
        x[TW_ATOMIC_MASK] = tw_binary(nest->r, TW_OP_AND, x[TW_ATOMIC_MASK], nest->mask);
    }
    spec.operands = (tw_values){x, TW_COUNT(x), 0};
    spec.type = x[TW_ATOMIC_VALUE]->type;
    nest->r->location = atomic->location;
    tw_emit(nest->r, &spec);
}

static tw_lanes load_lanes(tw_nest *nest, const tw_op *load, tw_axes axes) {
    for (int i = 0; i < nest->stores.count; i++) {
        if (tw_same_place(load, nest->stores.items[i])) {
            return tw_lanes_of(nest, tw_last_operand(nest->stores.items[i]), axes);
        }
    }
    tw_value *padding = tw_mapped(nest->r, tw_last_operand(load));
    return (tw_lanes){.value = tw_result(access_window(nest, load, padding, axes))};
}

static tw_lanes iota_lanes(tw_nest *nest, tw_dtype dtype, tw_axes axes) {
    tw_value *index = tw_cast(nest->r, nest->index[first_axis(axes)], dtype);
    if (!crosses_lanes(nest, axes)) {
        return (tw_lanes){.value = index};
    }
    // A signed index that wraps is negative, and so masked; an unsigned one is back in the array.
    return (tw_lanes){combine(nest, TW_OP_ADD, index, lane_numbers(nest, dtype)),
                      tw_dtype_in(dtype, TW_SIGNED) ? index : NULL};
}

static bool is_multiple(const tw_nest *nest, const tw_value *value, int budget) {
    int64_t integer = 0;
    const tw_op *op = value->op;
    if (value == nest->index[nest->rank - 1] || tw_is_integer(value, &integer)) {
        return integer % nest->width == 0;
    }
    if (!op || budget == 0 || !tw_dtype_in(value->type.dtype, TW_INTEGERS) ||
        (op->opcode != TW_OP_MUL && op->opcode != TW_OP_ADD && op->opcode != TW_OP_CAST)) {
        return false;
    }
    int multiples = 0;
    for (int i = 0; i < op->operands.count; i++) {
        multiples += is_multiple(nest, tw_operand(op, i), budget - 1);
    }
    return multiples >= (op->opcode == TW_OP_ADD ? 2 : 1);
}

static tw_value *first_lane(tw_nest *nest, const tw_op *op, const tw_lanes *x) {
    tw_dtype dtype = tw_result(op)->type.dtype;
    bool adds = op->opcode == TW_OP_ADD;
    TW_INVARIANT(!(adds || op->opcode == TW_OP_SUB) || (x[0].value && x[1].value));
    if ((adds || op->opcode == TW_OP_SUB) && x[0].first && x[1].value->type.rank == 0) {
        return tw_binary(nest->r, op->opcode, x[0].first, x[1].value);
    }
    if (adds && x[1].first && x[0].value->type.rank == 0) {
        return tw_binary(nest->r, TW_OP_ADD, x[0].value, x[1].first);
    }
    // Lanes that start at a multiple of their number cannot have wrapped before the cast.
    bool keeps_steps = op->opcode == TW_OP_CAST && x[0].first && tw_dtype_in(dtype, TW_SIGNED) &&
                       is_multiple(nest, x[0].first, 6);
    return keeps_steps ? tw_cast(nest->r, x[0].first, dtype) : NULL;
}

static tw_lanes elementwise_lanes(tw_nest *nest, const tw_op *op, tw_axes axes) {
    tw_lanes x[3] = {0};
    tw_value *operands[3];
    int count = op->operands.count;
    bool varies = false;
    for (int i = 0; i < count; i++) {
        x[i] = tw_lanes_of(nest, tw_operand(op, i), axes);
        varies |= x[i].value->type.rank > 0;
    }
    for (int i = 0; i < count; i++) {
        operands[i] = varies ? tw_as_vector(nest, x[i].value) : x[i].value;
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.operands = (tw_values){operands, count, 0};
    spec.type =
        varies ? tw_vector_type(spec.type.dtype, nest->width) : tw_scalar_type(spec.type.dtype);
    nest->r->location = op->location;
    return (tw_lanes){tw_make(nest->r, &spec), first_lane(nest, op, x)};
}

static tw_axes axes_before_broadcast(const tw_type *from, const tw_type *to, tw_axes axes) {
    tw_axes kept = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        if (to->shape[axis] > 1) {
            kept |= from->shape[axis] > 1 ? 1U << first_axis(axes) : 0;
            axes &= axes - 1;
        }
    }
    return kept;
}

tw_lanes tw_compute_lanes(tw_nest *nest, const tw_op *op, tw_axes axes) {
    const tw_type *type = &tw_result(op)->type;
    nest->r->location = op->location;
    switch (op->opcode) {
    case TW_OP_CONST:
        return (tw_lanes){.value = tw_const(nest->r, tw_scalar_type(type->dtype),
                                            (uint64_t)op->attrs[TW_ATTR_VALUE])};
    case TW_OP_IOTA:
        return iota_lanes(nest, type->dtype, axes);
    case TW_OP_BROADCAST:
        return tw_lanes_of(nest, tw_operand(op, 0),
                           axes_before_broadcast(&tw_operand(op, 0)->type, type, axes));
    case TW_OP_RESHAPE:
        return tw_lanes_of(nest, tw_operand(op, 0), axes);
    case TW_OP_LOAD:
        return load_lanes(nest, op, axes);
    case TW_OP_GATHER:
        return (tw_lanes){.value = tw_result(access_indexed(nest, op, axes))};
    default: {
        const tw_fact *condition = tw_fact_about(nest->interior, op, 0);
        return condition ? tw_lanes_of(nest, tw_operand(op, condition->truth ? 1 : 2), axes)
                         : elementwise_lanes(nest, op, axes);
    }
    }
}

tw_lanes tw_lanes_of(tw_nest *nest, const tw_value *old, tw_axes axes) {
    tw_rewriter *r = nest->r;
    if (tw_is_scalar(&old->type)) {
        return (tw_lanes){.value = tw_mapped(r, old)};
    }
    int number = crosses_lanes(nest, axes) ? nest->vector_number : nest->nest_number;
    memo *entry = tw_table_at(r->context, &nest->memos, old->id, sizeof *entry);
    while (entry->number >= nest->nest_number && entry->axes != axes) {
        entry = entry->next ? entry->next : (entry->next = TW_NEW(r->context, memo, 1));
    }
    if (entry->number != number) {
        // What does not depend on the inner loops is computed outside them.
        int depth = r->depth;
        r->depth = nest->depth[axes ? 32 - __builtin_clz(axes) : 0];
        entry->lanes = tw_compute_lanes(nest, old->op, axes);
        entry->axes = axes;
        entry->number = number;
        r->depth = depth;
    }
    return entry->lanes;
}
