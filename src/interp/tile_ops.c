// Ops that make a tile or a scalar from others.
#include <string.h>

#include "interp/check/watch.h"
#include "interp/machine.h"
#include "ir/element.h"

tw_wide tw_widen(tw_dtype dtype, uint64_t bits) {
    return tw_dtype_in(dtype, TW_FLOATS) ? (tw_wide){.real = tw_decode(dtype, bits)}
                                         : (tw_wide){.integer = (uint64_t)tw_extend(dtype, bits)};
}

uint64_t tw_narrow(tw_dtype dtype, tw_wide value) {
    return tw_dtype_in(dtype, TW_FLOATS) ? tw_encode_rounded(dtype, value.real, TW_ROUND_DEFAULT)
                                         : tw_wrap(dtype, value.integer);
}

void tw_add_scaled(tw_dtype dtype, tw_wide *sums, tw_wide factor, const tw_wide *row,
                   int64_t count) {
    if (tw_dtype_in(dtype, TW_FLOATS)) {
        for (int64_t j = 0; j < count; j++) {
            sums[j].real += factor.real * row[j].real;
        }
    } else {
        for (int64_t j = 0; j < count; j++) {
            sums[j].integer += factor.integer * row[j].integer;
        }
    }
}

static void run_elementwise(tw_machine *machine, const tw_op *op, uint64_t *result) {
    const tw_type *type = &tw_result(op)->type;
    tw_element_op element_op = {op->opcode, op->attrs, tw_last_operand(op)->type.dtype,
                                type->dtype};
    const uint64_t *tiles[3];
    for (int i = 0; i < 3; i++) {
        tiles[i] = tw_tile_of(machine, tw_operand(op, i < op->operands.count ? i : 0));
    }
    for (int64_t e = 0, count = tw_elements(type); e < count; e++) {
        tw_spend(machine, 1);
        result[e] = tw_evaluate(&element_op, (uint64_t[]){tiles[0][e], tiles[1][e], tiles[2][e]});
    }
}

void tw_rearrange(tw_machine *machine, const tw_op *op, const uint64_t *tile, uint64_t *result) {
    const tw_type *from = &tw_operand(op, 0)->type;
    const tw_type *to = &tw_result(op)->type;
    if (op->opcode == TW_OP_RESHAPE) {
        memcpy(result, tile, (size_t)tw_elements(to) * sizeof *result);
        tw_spend(machine, tw_elements(to));
        return;
    }
    // The others read the operand with strides of their own.
    int64_t source_strides[TW_MAX_RANK + 1] = {0};
    int64_t stride = 1;
    for (int axis = from->rank - 1; axis >= 0; stride *= from->shape[axis--]) {
        source_strides[axis] = from->shape[axis] == 1 ? 0 : stride;
    }
    int64_t strides[TW_MAX_RANK];
    int64_t extents[TW_MAX_RANK];
    for (int axis = 0; axis < to->rank; axis++) {
        int source =
            op->opcode == TW_OP_PERMUTE ? tw_order_axis(op->attrs[TW_ATTR_ORDER], axis) : axis;
        strides[axis] = source_strides[source];
        extents[axis] = to->shape[axis];
    }
    int64_t index[TW_MAX_RANK] = {0};
    do {
        int64_t position = 0;
        for (int axis = 0; axis < to->rank; axis++) {
            position += index[axis] * strides[axis];
        }
        *result++ = tile[position];
        tw_spend(machine, 1);
    } while (tw_next_index(index, extents, to->rank));
}

static void run_shuffle(tw_machine *machine, const tw_op *op, uint64_t *result) {
    int width = tw_operand(op, 0)->type.shape[0];
    int lanes[TW_MAX_LANES];
    for (int i = 0, count = tw_shuffled_lanes(op, lanes); i < count; i++) {
        result[i] = tw_tile_of(machine, tw_operand(op, lanes[i] / width))[lanes[i] % width];
    }
}

// Bytes count from the least significant.
static void run_pack(tw_machine *machine, const tw_op *op, uint64_t *result) {
    const tw_type *piece = &tw_operand(op, 0)->type;
    int from = tw_bytes(piece->dtype);
    int to = tw_bytes(tw_result(op)->type.dtype);
    int64_t at = 0;
    for (int i = 0; i < op->operands.count; i++) {
        const uint64_t *x = tw_tile_of(machine, tw_operand(op, i));
        for (int64_t byte = 0; byte < tw_elements(piece) * from; byte++, at++) {
            tw_spend(machine, 1);
            uint64_t bits = x[byte / from] >> 8 * (byte % from) & 255;
            result[at / to] = (at % to ? result[at / to] : 0) | bits << 8 * (at % to);
        }
    }
}

static void run_dot(tw_machine *machine, const tw_op *op, uint64_t *result) {
    const tw_value *a = tw_operand(op, 0);
    const tw_value *b = tw_operand(op, 1);
    const tw_type *c = &tw_result(op)->type;
    const uint64_t *addend = op->operands.count > 2 ? tw_tile_of(machine, tw_operand(op, 2)) : NULL;
    int64_t group = a->type.shape[0] / c->shape[0];
    for (int64_t lane = 0; lane < c->shape[0]; lane++) {
        tw_wide sum = tw_widen(c->dtype, addend ? addend[lane] : 0);
        for (int64_t e = lane * group; e < (lane + 1) * group; e++) {
            tw_spend(machine, 1);
            tw_wide right = tw_widen(b->type.dtype, tw_tile_of(machine, b)[e]);
            tw_add_scaled(c->dtype, &sum, tw_widen(a->type.dtype, tw_tile_of(machine, a)[e]),
                          &right, 1);
        }
        result[lane] = tw_narrow(c->dtype, sum);
    }
}

// Floats are combined in double and rounded once. A scan also wants the `running` totals, which are
// spaced as the line is.
static uint64_t combine_line(tw_machine *machine, const tw_op *op, const uint64_t *line,
                             int64_t count, int64_t stride, uint64_t *running) {
    tw_dtype dtype = tw_result(op)->type.dtype;
    tw_dtype wide = tw_dtype_in(dtype, TW_FLOATS) ? TW_F64 : dtype;
    const tw_element_op widen = {TW_OP_CAST, op->attrs, dtype, wide};
    const tw_element_op combine = {(tw_opcode)op->attrs[TW_ATTR_COMBINER], op->attrs, wide, wide};
    const tw_element_op narrow = {TW_OP_CAST, op->attrs, wide, dtype};
    uint64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        tw_spend(machine, 1);
        uint64_t next = tw_evaluate(&widen, (uint64_t[3]){line[i * stride]});
        total = i == 0 ? next : tw_evaluate(&combine, (uint64_t[3]){total, next});
        if (running) {
            running[i * stride] = tw_evaluate(&narrow, (uint64_t[3]){total});
        }
    }
    return tw_evaluate(&narrow, (uint64_t[3]){total});
}

int64_t tw_elements_after(const tw_type *type, int axis) {
    int64_t count = 1;
    for (int later = axis + 1; later < type->rank; later++) {
        count *= type->shape[later];
    }
    return count;
}

int64_t tw_line_start(const tw_type *type, int axis, int64_t line) {
    int64_t inner = tw_elements_after(type, axis);
    return line / inner * inner * type->shape[axis] + line % inner;
}

static void run_reduce_or_scan(tw_machine *machine, const tw_op *op, uint64_t *result) {
    const tw_type *from = &tw_operand(op, 0)->type;
    const uint64_t *tile = tw_tile_of(machine, tw_operand(op, 0));
    int axis = (int)op->attrs[TW_ATTR_AXIS];
    int64_t length = from->shape[axis];
    int64_t inner = tw_elements_after(from, axis);
    bool is_reversed = op->attrs[TW_ATTR_REVERSE];
    for (int64_t line = 0, lines = tw_elements(from) / length; line < lines; line++) {
        int64_t first = tw_line_start(from, axis, line) + (is_reversed ? (length - 1) * inner : 0);
        if (op->opcode == TW_OP_SCAN) {
            combine_line(machine, op, tile + first, length, is_reversed ? -inner : inner,
                         result + first);
        } else {
            result[line] = combine_line(machine, op, tile + first, length, inner, NULL);
        }
    }
}

static void run_mma(tw_machine *machine, const tw_op *op, uint64_t *result) {
    const tw_type *a_type = &tw_operand(op, 0)->type;
    const tw_type *b_type = &tw_operand(op, 1)->type;
    const tw_type *c_type = &tw_result(op)->type;
    int64_t rows = c_type->shape[c_type->rank - 2];
    int64_t columns = c_type->shape[c_type->rank - 1];
    int64_t depth = a_type->shape[a_type->rank - 1];
    int64_t b_count = tw_elements(b_type);
    tw_wide *b = tw_table_at(machine->context, &machine->workspaces, tw_result(op)->id,
                             (size_t)(b_count + columns) * sizeof *b);
    tw_wide *sums = b + b_count;
    const uint64_t *b_bits = tw_tile_of(machine, tw_operand(op, 1));
    for (int64_t e = 0; e < b_count; e++) {
        tw_spend(machine, 1);
        b[e] = tw_widen(b_type->dtype, b_bits[e]);
    }
    const uint64_t *a = tw_tile_of(machine, tw_operand(op, 0));
    const uint64_t *c = tw_tile_of(machine, tw_operand(op, 2));
    for (int64_t row = 0; row < tw_elements(c_type) / columns; row++) {
        for (int64_t j = 0; j < columns; j++) {
            tw_spend(machine, 1);
            sums[j] = tw_widen(c_type->dtype, c[row * columns + j]);
        }
        for (int64_t k = 0; k < depth; k++) {
            tw_spend(machine, columns);
            tw_add_scaled(c_type->dtype, sums, tw_widen(a_type->dtype, a[row * depth + k]),
                          b + (row / rows * depth + k) * columns, columns);
        }
        for (int64_t j = 0; j < columns; j++) {
            tw_spend(machine, 1);
            result[row * columns + j] = tw_narrow(c_type->dtype, sums[j]);
        }
    }
}

void tw_run_tile_op(tw_machine *machine, const tw_op *op) {
    const tw_type *type = &tw_result(op)->type;
    uint64_t *result = tw_tile_of(machine, tw_result(op));
    switch (op->opcode) {
    case TW_OP_CONST:
    case TW_OP_IOTA:
        for (int64_t e = 0, count = tw_elements(type); e < count; e++) {
            tw_spend(machine, 1);
            result[e] = op->opcode == TW_OP_IOTA ? tw_wrap(type->dtype, (uint64_t)e)
                                                 : (uint64_t)op->attrs[TW_ATTR_VALUE];
        }
        break;
    case TW_OP_EXTRACT:
    case TW_OP_INSERT:
    case TW_OP_CONCAT:
        tw_move_parts(machine, op, tw_tile_of);
        break;
    case TW_OP_SHUFFLE:
        run_shuffle(machine, op, result);
        break;
    case TW_OP_PACK:
        run_pack(machine, op, result);
        break;
    case TW_OP_DOT:
        run_dot(machine, op, result);
        break;
    case TW_OP_REDUCE:
    case TW_OP_SCAN:
        run_reduce_or_scan(machine, op, result);
        break;
    case TW_OP_ARGSORT:
        tw_run_argsort(machine, op);
        break;
    case TW_OP_MMA:
        run_mma(machine, op, result);
        break;
    default:
        if (tw_has_trait(op->opcode, TW_REARRANGES)) {
            tw_rearrange(machine, op, tw_tile_of(machine, tw_operand(op, 0)), result);
        } else {
            run_elementwise(machine, op, result);
        }
    }
    if (machine->watcher) {
        tw_spread_doubts(machine, op);
    }
}
