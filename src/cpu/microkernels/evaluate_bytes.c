// Computes the factors of an integer product, four bytes to a lane. What has no instruction for
// bytes is computed in 32 bits.
#include "cpu/microkernels/evaluate.h"

// Where one of a lane's four bytes comes from.
static tw_position position_of_byte(tw_position p, int byte) {
    p.lane_bits -= 2;
    for (tw_digit *d = p.digits; d < p.digits + p.count; d++) {
        if (d->kind == TW_LANE) {
            *d = d->number < 2 ? tw_fixed_bit(byte >> d->number) : tw_lane_bit(d->number - 2);
        }
    }
    return p;
}

// Each of a lane's four bytes is computed in 32 bits.
static tw_value *join_bytes(tw_microkernel *m, const tw_value *old, const tw_position *p) {
    tw_rewriter *r = m->r;
    tw_value *words = NULL;
    for (int byte = 0; byte < 4; byte++) {
        tw_position part = position_of_byte(*p, byte);
        tw_value *x = tw_evaluate_lanes(m, old, &part);
        x = byte == 3 || tw_facts_of(m->indices, old)->low >= 0 ? x : tw_wrapped(r, x, TW_U8);
        x = tw_binary_with(r, TW_OP_SHL, x, 8L * byte);
        words = words ? tw_binary(r, TW_OP_OR, words, x) : x;
    }
    return tw_pack_pieces(r, TW_VALUES(words), old->type.dtype);
}

static bool is_byte(const tw_value *x) {
    return tw_dtype_in(x->type.dtype, TW_INTEGERS) && tw_bytes(x->type.dtype) == 1;
}

// The constant that the tile is in all these lanes of bytes, as a narrower vector; or NULL.
static tw_value *constant_at(tw_microkernel *m, const tw_value *old, const tw_position *p) {
    tw_value *x = NULL;
    for (int byte = 0; byte < 4; byte++) {
        tw_position part = position_of_byte(*p, byte);
        tw_value *own = tw_evaluate_lanes(m, old, &part);
        if (!tw_defined_by(own, TW_OP_CONST) ||
            (x && x->op->attrs[TW_ATTR_VALUE] != own->op->attrs[TW_ATTR_VALUE])) {
            return NULL;
        }
        x = own;
    }
    return x;
}

// Whether a vector of bytes has an instruction or two for the op.
static bool works_on_bytes(tw_microkernel *m, const tw_op *op, const tw_position *p) {
    switch (op->opcode) {
    case TW_OP_ADD:
    case TW_OP_SUB:
    case TW_OP_AND:
    case TW_OP_OR:
    case TW_OP_XOR:
    case TW_OP_CONST:
        return true;
    case TW_OP_SHL:
    case TW_OP_SHR:
        return constant_at(m, tw_operand(op, 1), p);
    case TW_OP_SELECT:
        return constant_at(m, tw_operand(op, 0), p);
    case TW_OP_CAST:
    case TW_OP_BITCAST:
        return is_byte(tw_operand(op, 0));
    default:
        return tw_moves_digits(op) &&
               (op->opcode != TW_OP_CONCAT || tw_selector(op, p).kind != TW_COUNTED);
    }
}

tw_value *tw_compute_bytes(tw_microkernel *m, const tw_value *old, const tw_position *p) {
    tw_rewriter *r = m->r;
    const tw_node *node = tw_node_of(m, old);
    const tw_op *op = old->op;
    if (node->source) {
        return tw_read_lanes(r, &node->source->layout, m->iteration, *p);
    }
    if (node->role == TW_SCALAR) {
        tw_value *word = tw_cast(r, tw_cast(r, tw_evaluate_scalar(m, old), TW_U8), TW_U32);
        word = tw_broadcast(r, tw_binary_with(r, TW_OP_MUL, word, 0x01010101),
                            tw_vector_type(TW_U32, 1 << (p->lane_bits - 2)));
        return tw_pack_pieces(r, TW_VALUES(word), old->type.dtype);
    }
    if (!works_on_bytes(m, op, p)) {
        return join_bytes(m, old, p);
    }
    if (tw_moves_digits(op)) {
        return tw_evaluate_moved(m, op, p, tw_evaluate_bytes);
    }
    if (op->opcode == TW_OP_SELECT) {
        return tw_evaluate_bytes(
            m, tw_operand(op, 1 + tw_is_zero(constant_at(m, tw_operand(op, 0), p))), p);
    }
    tw_value *x[2] = {0};
    for (int i = 0; i < op->operands.count; i++) {
        int64_t number = 0;
        const tw_value *known = i == 1 && (op->opcode == TW_OP_SHL || op->opcode == TW_OP_SHR)
                                    ? constant_at(m, tw_operand(op, i), p)
                                    : NULL;
        x[i] = known && tw_is_integer(known, &number) ? tw_number(r, x[0]->type, number)
                                                      : tw_evaluate_bytes(m, tw_operand(op, i), p);
    }
    r->location = op->location;
    return op->opcode == TW_OP_CONST
               ? tw_const(r, tw_vector_type(old->type.dtype, 1 << p->lane_bits),
                          (uint64_t)op->attrs[TW_ATTR_VALUE])
           : op->operands.count == 1 ? tw_pack_pieces(r, TW_VALUES(x[0]), old->type.dtype)
                                     : tw_binary(r, op->opcode, x[0], x[1]);
}
