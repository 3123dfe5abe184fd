#include "passes/ahead.h"

#include "passes/build.h"
#include "passes/memory.h"

enum { MAX_DEPTH = 8, LARGEST_TILE_BYTES = 64 << 10 };

static bool is_write(const tw_op *op) {
    return op->opcode == TW_OP_STORE || op->opcode == TW_OP_SCATTER;
}

// The write whose nest takes longest; or the yield, if the block does so much else that what is
// fetched would be gone before its use.
static const tw_op *find_host(const tw_rewriter *r, const tw_block *block) {
    const tw_op *host = block->last;
    int64_t most = 0;
    TW_FOR_EACH_OP (op, block) {
        if (r->live.ops[op->id] && (tw_is_loop(op) || op->opcode == TW_OP_GEMM)) {
            return block->last;
        }
        if (r->live.ops[op->id] && is_write(op)) {
            int64_t cost =
                tw_group_cost(&(tw_group){{op}, 1}) * tw_elements(&tw_traversed_tile(op)->type);
            host = cost > most ? op : host;
            most = tw_max(most, cost);
        }
    }
    return host;
}

// What the old value will be when the loop's last index is `later`; or NULL if only running the
// loop would tell.
static tw_value *value_at(tw_rewriter *r, const tw_value *old, const tw_op *loop, tw_value *later,
                          int depth) {
    const tw_values *arguments = &loop->regions[0]->arguments;
    int indices = arguments->count - loop->results.count;
    if (old == arguments->items[indices - 1]) {
        return later;
    }
    if (!tw_defined_inside(old, loop) || (!old->op && old->index < indices)) {
        return tw_mapped(r, old);
    }
    if (!old->op || depth == MAX_DEPTH || !tw_is_scalar(&old->type) ||
        !tw_is_pure(old->op->opcode) || old->op->operands.count > 3) {
        return NULL;
    }
    tw_value *operands[3];
    tw_op_spec spec = tw_spec_like(old->op);
    spec.operands = (tw_values){operands, old->op->operands.count, 0};
    for (int i = 0; i < spec.operands.count; i++) {
        const tw_value *x = tw_operand(old->op, i);
        operands[i] = tw_is_tile(&x->type) ? NULL : value_at(r, x, loop, later, depth + 1);
        if (!operands[i]) {
            return NULL;
        }
    }
    return tw_make(r, &spec);
}

static tw_value *offset_after(tw_rewriter *r, const tw_op *access, const tw_op *loop,
                              int64_t trips) {
    const tw_values *arguments = &loop->regions[0]->arguments;
    tw_value *index = tw_mapped(r, arguments->items[arguments->count - loop->results.count - 1]);
    tw_value *step =
        loop->opcode == TW_OP_FOR ? tw_mapped_operand(r, loop, TW_FOR_STEP) : tw_index(r, 1);
    tw_value *later = tw_binary(r, TW_OP_ADD, index, tw_binary_with(r, TW_OP_MUL, step, trips));
    tw_value *array = tw_mapped_operand(r, access, 0);
    tw_value *offset = tw_index(r, 0);
    for (int axis = 0; axis < array->type.rank; axis++) {
        tw_value *origin = value_at(r, tw_operand(access, 1 + axis), loop, later, 0);
        if (!origin) {
            return NULL;
        }
        offset = tw_advance(r, offset, origin, array, axis);
    }
    return offset;
}

// A tile of one row, or of several, that moves through an argument from trip to trip.
static bool find_stream(tw_rewriter *r, const tw_op *access, const tw_type *tile,
                        tw_stream *stream) {
    const tw_op *loop = access->block->owner;
    int64_t bytes = tw_elements(tile) * tw_bytes(tile->dtype);
    if (tw_defined_inside(tw_operand(access, 0), loop) || bytes > LARGEST_TILE_BYTES ||
        tw_defined_by(tw_root_array(tw_operand(access, 0)), TW_OP_ALLOC)) {
        return false;
    }
    *stream = (tw_stream){tw_mapped_operand(r, access, 0)};
    for (int axis = 0; axis < tile->rank; axis++) {
        tw_value *stride = tw_stride(r, stream->array, axis);
        int64_t known = 0;
        if (tile->shape[axis] == 1) {
            continue;
        }
        if (!stream->row_length && tw_is_integer(stride, &known) &&
            known == tw_bytes(tile->dtype)) {
            stream->row_length = tile->shape[axis];
        } else if (stream->row_stride) {
            return false;
        } else {
            stream->row_stride = stride;
        }
    }
    stream->offset = offset_after(r, access, loop, (TW_BYTES_AHEAD + bytes - 1) / bytes);
    return stream->row_length && stream->offset &&
           stream->offset != offset_after(r, access, loop, 0);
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
    for (const tw_op *op = is_host ? block->first : NULL; op; op = op->next) {
        if (r->live.ops[op->id] && (op->opcode == TW_OP_LOAD || op->opcode == TW_OP_STORE)) {
            const tw_type *tile = &(op->results.count ? tw_result(op) : tw_last_operand(op))->type;
            tw_stream stream;
            if (tw_elements(tile) == tw_elements(&tw_traversed_tile(*host)->type) &&
                find_stream(r, op, tile, &stream)) {
                add_stream(&streams, &stream);
            }
        }
    }
    return streams;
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
        offset = tw_binary(r, TW_OP_ADD, offset,
                           tw_binary_with(r, TW_OP_MUL, column, tw_bytes(s->array->type.dtype)));
        tw_emit(r, &(tw_op_spec){TW_OP_PREFETCH, TW_VALUES(s->array, offset)});
    }
}
