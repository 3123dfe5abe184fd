#include "cpu/passes/ahead.h"

#include "analysis/alias.h"
#include "passes/build.h"

enum { MAX_DEPTH = 8, LARGEST_TILE_BYTES = 64 << 10 };

// The write whose nest takes longest; or the yield, if the block does so much else that what is
// fetched would be gone before its use.
static const tw_op *find_host(const tw_rewriter *r, const tw_block *block) {
    const tw_op *host = block->last;
    int64_t most = 0;
    TW_FOR_EACH_OP (op, block) {
        if (r->live.ops[op->id] && (tw_is_loop(op) || op->opcode == TW_OP_GEMM)) {
            return block->last;
        }
        if (r->live.ops[op->id] && tw_is_nest_write(op)) {
            int64_t cost =
                tw_group_cost(&(tw_group){{op}, 1}) * tw_elements(&tw_traversed_tile(op)->type);
            host = cost > most ? op : host;
            most = tw_max(most, cost);
        }
    }
    return host;
}

// The indices of a loop, some trips on. With no loop it stands for later in the present block.
typedef struct {
    const tw_op *loop;
    tw_value *indices[TW_MAX_RANK];
} trip;

static trip trip_after(tw_rewriter *r, const tw_op *loop, int64_t trips) {
    trip t = {loop};
    int last = loop->regions[0]->arguments.count - loop->results.count - 1;
    TW_INVARIANT(last >= 0);
    for (int axis = 0; axis <= last; axis++) {
        t.indices[axis] = tw_mapped(r, loop->regions[0]->arguments.items[axis]);
    }
    tw_value *step =
        loop->opcode == TW_OP_FOR ? tw_mapped_operand(r, loop, TW_FOR_STEP) : tw_index(r, 1);
    t.indices[last] =
        tw_binary(r, TW_OP_ADD, t.indices[last], tw_binary_with(r, TW_OP_MUL, step, trips));
    // Only a short last axis ends often enough to matter, and its extent is known as a rule.
    int64_t extent = 0;
    if (last > 0 && trips > 0 && tw_is_integer(tw_mapped_operand(r, loop, last), &extent) &&
        extent > 0) {
        tw_value *carry = tw_binary_with(r, TW_OP_DIV, t.indices[last], extent);
        t.indices[last - 1] = tw_binary(r, TW_OP_ADD, t.indices[last - 1], carry);
        t.indices[last] =
            tw_binary(r, TW_OP_SUB, t.indices[last], tw_binary_with(r, TW_OP_MUL, carry, extent));
    }
    return t;
}

static bool is_known(const tw_rewriter *r, const tw_value *old, const trip *t) {
    return t->loop ? !tw_defined_inside(old, t->loop) : tw_mapped(r, old) != NULL;
}

// What the old scalar will be in that trip; or NULL if only running the loop would tell.
static tw_value *value_in(tw_rewriter *r, const tw_value *old, const trip *t, int depth) {
    if (is_known(r, old, t)) {
        return tw_mapped(r, old);
    }
    if (!old->op) {
        return old->index < TW_MAX_RANK ? t->indices[old->index] : NULL;
    }
    if (depth == MAX_DEPTH || !tw_is_scalar(&old->type) || !tw_is_pure(old->op->opcode)) {
        return NULL;
    }
    tw_op_spec spec = tw_spec_like(old->op);
    for (int i = 0; i < old->op->operands.count; i++) {
        const tw_value *x = tw_operand(old->op, i);
        tw_value *operand = tw_is_tile(&x->type) ? NULL : value_in(r, x, t, depth + 1);
        if (!operand) {
            return NULL;
        }
        TW_PUSH(r->context, &spec.operands, operand);
    }
    return tw_make(r, &spec);
}

// A view that is made in the loop is taken apart, since a later one may lie outside its buffer.
static tw_value *stride_in(tw_rewriter *r, const tw_value *array, int axis, const trip *t) {
    return !is_known(r, array, t)
               ? value_in(r, tw_operand(array->op, 2 + array->type.rank + axis), t, 0)
               : tw_stride(r, tw_mapped(r, array), axis);
}

// Finds the array from outside the loop that an access reaches, and where in it.
static bool locate(tw_rewriter *r, const tw_op *access, const trip *t, tw_stream *stream) {
    const tw_value *array = tw_operand(access, 0);
    const tw_value *base = array;
    stream->offset = tw_index(r, 0);
    for (; !is_known(r, base, t); base = tw_operand(base->op, 0)) {
        tw_value *offset =
            tw_defined_by(base, TW_OP_VIEW) ? value_in(r, tw_operand(base->op, 1), t, 0) : NULL;
        if (!offset) {
            return false;
        }
        stream->offset = tw_binary(r, TW_OP_ADD, stream->offset, offset);
    }
    for (int axis = 0; axis < array->type.rank; axis++) {
        tw_value *origin = value_in(r, tw_operand(access, 1 + axis), t, 0);
        tw_value *stride = stride_in(r, array, axis, t);
        if (!origin || !stride) {
            return false;
        }
        stream->offset =
            tw_binary(r, TW_OP_ADD, stream->offset, tw_binary(r, TW_OP_MUL, origin, stride));
    }
    stream->array = tw_mapped(r, base);
    return true;
}

// Whether the tile is one row of adjacent elements, or several.
static bool find_rows(tw_rewriter *r, const tw_op *access, const tw_type *tile, const trip *t,
                      tw_stream *stream) {
    *stream = (tw_stream){.element_bytes = tw_bytes(tile->dtype), .access = access};
    if (tw_defined_by(tw_root_array(tw_operand(access, 0)), TW_OP_ALLOC) ||
        !locate(r, access, t, stream)) {
        return false;
    }
    for (int axis = 0; axis < tile->rank; axis++) {
        tw_value *stride = stride_in(r, tw_operand(access, 0), axis, t);
        int64_t known = 0;
        if (tile->shape[axis] == 1) {
            continue;
        }
        if (!stream->row_length && tw_is_integer(stride, &known) &&
            known == stream->element_bytes) {
            stream->row_length = tile->shape[axis];
        } else if (stream->row_stride) {
            return false;
        } else {
            stream->row_stride = stride;
        }
    }
    return stream->row_length;
}

// A tile that moves through an argument from trip to trip.
static bool find_next_tile(tw_rewriter *r, const tw_op *access, tw_stream *stream) {
    const tw_type *tile = tw_accessed_tile(access);
    int64_t bytes = tw_elements(tile) * tw_bytes(tile->dtype);
    if (bytes > LARGEST_TILE_BYTES) {
        return false;
    }
    trip now = trip_after(r, access->block->owner, 0);
    trip later = trip_after(r, now.loop, (TW_BYTES_AHEAD + bytes - 1) / bytes);
    tw_stream present;
    return locate(r, access, &now, &present) && find_rows(r, access, tile, &later, stream) &&
           stream->offset != present.offset;
}

static void add_stream(tw_streams *streams, const tw_stream *stream) {
    for (int i = 0; i < streams->count; i++) {
        if (streams->items[i].array == stream->array &&
            streams->items[i].offset == stream->offset) {
            return;
        }
    }
    if (streams->count < TW_MAX_STREAMS) {
        streams->items[streams->count++] = *stream;
    }
}

tw_streams tw_plan_streams(tw_rewriter *r, const tw_group *group, const tw_op **hosts) {
    tw_streams streams = {0};
    const tw_block *block = group->writes[0]->block;
    if (!block->owner || !tw_is_loop(block->owner) || block->owner->opcode == TW_OP_WHILE) {
        return streams;
    }
    const tw_op **host = &hosts[block->last->id];
    *host = *host ? *host : find_host(r, block);
    bool is_host = false;
    for (int i = 0; i < group->count; i++) {
        is_host |= group->writes[i] == *host;
    }
    tw_stream stream;
    for (const tw_op *op = is_host ? block->first : NULL; op; op = op->next) {
        if (r->live.ops[op->id] && (op->opcode == TW_OP_LOAD || op->opcode == TW_OP_STORE) &&
            tw_elements(tw_accessed_tile(op)) == tw_elements(&tw_traversed_tile(*host)->type) &&
            find_next_tile(r, op, &stream)) {
            add_stream(&streams, &stream);
        }
    }
    return streams;
}

// The first store after the gemm of a tile like its own, unless another product comes between.
static bool find_output(tw_rewriter *r, const tw_op *gemm, tw_stream *stream) {
    tw_type c = tw_operand(gemm, TW_GEMM_C)->type;
    c.is_array = false;
    for (const tw_op *op = gemm->next; op && op->opcode != TW_OP_GEMM && !tw_is_loop(op);
         op = op->next) {
        if (op->opcode == TW_OP_STORE && tw_same_layout(tw_accessed_tile(op), &c) &&
            find_rows(r, op, tw_accessed_tile(op), &(trip){0}, stream)) {
            return stream->row_stride && stream->row_length == c.shape[1];
        }
    }
    return false;
}

void tw_clone_gemm(tw_rewriter *r, const tw_op *gemm) {
    tw_op_spec spec = tw_mapped_spec(r, gemm);
    tw_stream output;
    if (spec.operands.count == TW_GEMM_OUTPUT && find_output(r, gemm, &output)) {
        TW_PUSH(r->context, &spec.operands, output.array);
        TW_PUSH(r->context, &spec.operands, output.offset);
        TW_PUSH(r->context, &spec.operands, output.row_stride);
    }
    tw_emit(r, &spec);
}

void tw_fetch_streams(tw_nest *nest, const int64_t *extents, const tw_streams *streams) {
    tw_rewriter *r = nest->r;
    for (int i = 0; i < streams->count; i++) {
        const tw_stream *s = &streams->items[i];
        tw_value *row = tw_index(r, 0);
        for (int axis = 0; axis < nest->rank - 1; axis++) {
            row = tw_binary(r, TW_OP_ADD, tw_binary_with(r, TW_OP_MUL, row, extents[axis]),
                            nest->index[axis]);
        }
        tw_value *column = nest->index[nest->rank - 1];
        if (s->row_length != extents[nest->rank - 1]) {
            tw_value *passed = tw_binary(
                r, TW_OP_ADD, tw_binary_with(r, TW_OP_MUL, row, extents[nest->rank - 1]), column);
            row = tw_binary_with(r, TW_OP_DIV, passed, s->row_length);
            column =
                tw_binary(r, TW_OP_SUB, passed, tw_binary_with(r, TW_OP_MUL, row, s->row_length));
        }
        tw_value *offset = s->row_stride ? tw_binary(r, TW_OP_ADD, s->offset,
                                                     tw_binary(r, TW_OP_MUL, row, s->row_stride))
                                         : s->offset;
        offset =
            tw_binary(r, TW_OP_ADD, offset, tw_binary_with(r, TW_OP_MUL, column, s->element_bytes));
        tw_emit(r, &(tw_op_spec){TW_OP_PREFETCH, TW_VALUES(s->array, offset),
                                 .attrs[TW_ATTR_STREAM] = nest->streaming[s->access->id]});
    }
}
