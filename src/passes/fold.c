#include "passes/fold.h"

#include "ir/element.h"
#include "passes/build.h"

static tw_value *fold_constants(tw_rewriter *r, const tw_op_spec *spec) {
    uint64_t bits[3] = {0};
    for (int i = 0; i < spec->operands.count; i++) {
        if (!tw_is_const(spec->operands.items[i], &bits[i])) {
            return NULL;
        }
    }
    tw_dtype from = spec->operands.items[spec->operands.count - 1]->type.dtype;
    tw_element_op op = {spec->opcode, spec->attrs, from, spec->type.dtype};
    return tw_const(r, spec->type, tw_evaluate(&op, bits));
}

// Integers and truth values only: a float's x + 0 and x * 0 depend on its sign and on NaN.
static tw_value *fold_identity(tw_opcode opcode, tw_value *x, tw_value *other) {
    uint64_t bits = 0;
    if (!tw_is_const(other, &bits) || !tw_dtype_in(x->type.dtype, TW_LOGICAL)) {
        return NULL;
    }
    bool is_all_ones = bits == tw_wrap(x->type.dtype, UINT64_MAX);
    switch (opcode) {
    case TW_OP_ADD:
    case TW_OP_SUB:
    case TW_OP_XOR:
    case TW_OP_SHL:
    case TW_OP_SHR:
        return bits == 0 ? x : NULL;
    case TW_OP_MUL:
    case TW_OP_DIV:
    case TW_OP_FLOORDIV:
    case TW_OP_CEILDIV:
        return bits == 1 ? x : bits == 0 ? other : NULL;
    case TW_OP_AND:
        return is_all_ones ? x : bits == 0 ? other : NULL;
    case TW_OP_OR:
        return bits == 0 ? x : is_all_ones ? other : NULL;
    default:
        return NULL;
    }
}

static tw_value *fold_elementwise(tw_rewriter *r, const tw_op_spec *spec) {
    tw_value **x = spec->operands.items;
    uint64_t bits = 0;
    if (spec->opcode == TW_OP_SELECT && (tw_is_const(x[0], &bits) || x[1] == x[2])) {
        return bits ? x[1] : x[2];
    }
    bool converts = spec->opcode == TW_OP_CAST || spec->opcode == TW_OP_BITCAST;
    if (converts && x[0]->type.dtype == spec->type.dtype) {
        return x[0];
    }
    tw_value *folded = fold_constants(r, spec);
    if (folded || spec->operands.count != 2) {
        return folded;
    }
    bool swaps = tw_has_trait(spec->opcode, TW_COMMUTES) && tw_is_const(x[0], &bits);
    return fold_identity(spec->opcode, x[swaps], x[!swaps]);
}

static bool keeps_axis_order(const tw_op_spec *permute) {
    int previous = -1;
    for (int axis = 0; axis < permute->type.rank; axis++) {
        int source = tw_order_axis(permute->attrs[TW_ATTR_ORDER], axis);
        if (permute->type.shape[axis] > 1) {
            if (source < previous) {
                return false;
            }
            previous = source;
        }
    }
    return true;
}

static tw_value *fold_rearrangement(tw_rewriter *r, const tw_op_spec *spec) {
    tw_value *x = spec->operands.items[0];
    uint64_t bits = 0;
    if (tw_is_const(x, &bits)) {
        return tw_const(r, spec->type, bits);
    }
    if (tw_defined_by(x, TW_OP_BROADCAST) && tw_is_scalar(&tw_operand(x->op, 0)->type)) {
        return tw_broadcast(r, tw_operand(x->op, 0), spec->type);
    }
    if (spec->opcode == TW_OP_PERMUTE) {
        return keeps_axis_order(spec) ? tw_reshape(r, x, spec->type) : NULL;
    }
    if (tw_same_shape(&x->type, &spec->type)) {
        return x;
    }
    if (spec->opcode == TW_OP_RESHAPE && tw_is_scalar(&x->type)) {
        return tw_broadcast(r, x, spec->type);
    }
    if (tw_defined_by(x, spec->opcode)) {
        return tw_make(r, &(tw_op_spec){spec->opcode, x->op->operands, .type = spec->type});
    }
    return NULL;
}

// Whether the part that an extract or an insert names is the whole tile.
static bool covers_first_operand(const tw_op_spec *spec, const tw_type *part) {
    bool covers = tw_same_shape(&spec->operands.items[0]->type, part);
    for (int axis = 0; covers && axis < part->rank; axis++) {
        covers = tw_is_zero(spec->operands.items[1 + axis]);
    }
    return covers;
}

// An extract that lies inside one part of a concatenation comes from that part.
static tw_value *fold_extract(tw_rewriter *r, const tw_op_spec *spec) {
    tw_value *x = spec->operands.items[0];
    if (covers_first_operand(spec, &spec->type)) {
        return x;
    }
    const tw_op *concat = tw_defined_by(x, TW_OP_CONCAT);
    int axis = concat ? (int)concat->attrs[TW_ATTR_AXIS] : 0;
    int64_t start = -1;
    if (!concat || !tw_is_integer(spec->operands.items[1 + axis], &start)) {
        return NULL;
    }
    for (int i = 0; i < concat->operands.count && start >= 0; i++) {
        tw_value *part = tw_operand(concat, i);
        if (start <= part->type.shape[axis] - spec->type.shape[axis]) {
            tw_value *operands[1 + TW_MAX_RANK] = {part};
            for (int k = 1; k < spec->operands.count; k++) {
                operands[k] = k == 1 + axis ? tw_index(r, start) : spec->operands.items[k];
            }
            return tw_make(r, &(tw_op_spec){TW_OP_EXTRACT,
                                            {operands, spec->operands.count, 0},
                                            .type = spec->type});
        }
        start -= part->type.shape[axis];
    }
    return NULL;
}

static tw_value *fold_pack(tw_rewriter *r, const tw_op_spec *spec) {
    tw_value *x = spec->operands.items[0];
    if (tw_same_type(&x->type, &spec->type)) {
        return x;
    }
    return spec->operands.count == 1 && tw_defined_by(x, TW_OP_PACK)
               ? tw_make(r, &(tw_op_spec){TW_OP_PACK, x->op->operands, .type = spec->type})
               : NULL;
}

// dim and stride.
static tw_value *fold_extent(tw_rewriter *r, const tw_op_spec *spec) {
    const tw_value *array = spec->operands.items[0];
    const tw_type *type = &array->type;
    int axis = (int)spec->attrs[TW_ATTR_AXIS];
    bool is_stride = spec->opcode == TW_OP_STRIDE;
    if (tw_defined_by(array, TW_OP_VIEW)) {
        return tw_operand(array->op, 2 + axis + (is_stride ? type->rank : 0));
    }
    const tw_op *alloc = tw_defined_by(array, TW_OP_ALLOC);
    if (!is_stride && type->shape[axis] == TW_DYNAMIC) {
        return alloc ? tw_operand(alloc, axis) : NULL;
    }
    if (!is_stride) {
        return tw_index(r, type->shape[axis]);
    }
    int64_t stride = tw_bytes(type->dtype);
    if (alloc) {
        tw_value *dense = tw_index(r, stride);
        for (int later = axis + 1; later < type->rank; later++) {
            dense = tw_binary(r, TW_OP_MUL, dense, tw_dim(r, tw_result(alloc), later));
        }
        return dense;
    }
    array = tw_defined_by(array, TW_OP_ITEM) ? tw_operand(array->op, 0) : array;
    bool is_unit = !array->op && array->block == r->to->body &&
                   r->to->parameters.items[array->index].unit_axis == axis;
    return is_unit ? tw_index(r, stride) : NULL;
}

static tw_value *fold_view(tw_rewriter *r, const tw_op_spec *spec) {
    tw_value **x = spec->operands.items;
    const tw_op *inner = tw_defined_by(x[0], TW_OP_VIEW);
    if (!inner) {
        return NULL;
    }
    tw_value *operands[2 + 2 * TW_MAX_RANK] = {tw_operand(inner, 0),
                                               tw_binary(r, TW_OP_ADD, tw_operand(inner, 1), x[1])};
    for (int i = 2; i < spec->operands.count; i++) {
        operands[i] = x[i];
    }
    return tw_make(
        r, &(tw_op_spec){TW_OP_VIEW, {operands, spec->operands.count, 0}, .type = spec->type});
}

tw_value *tw_fold(tw_rewriter *r, const tw_op_spec *spec) {
    if (spec->type.is_tensor ||
        (spec->operands.count > 0 && spec->operands.items[0]->type.is_tensor)) {
        return NULL;
    }
    if (tw_has_trait(spec->opcode, TW_REARRANGES)) {
        return fold_rearrangement(r, spec);
    }
    switch (spec->opcode) {
    case TW_OP_IOTA:
        return spec->type.shape[0] == 1 ? tw_const(r, spec->type, 0) : NULL;
    case TW_OP_EXTRACT:
        return fold_extract(r, spec);
    case TW_OP_INSERT:
        return covers_first_operand(spec, &spec->operands.items[spec->operands.count - 1]->type)
                   ? spec->operands.items[spec->operands.count - 1]
                   : NULL;
    case TW_OP_PACK:
        return fold_pack(r, spec);
    case TW_OP_CONCAT:
        return spec->operands.count == 1 ? spec->operands.items[0] : NULL;
    case TW_OP_SCAN:
    case TW_OP_REDUCE: {
        tw_value *x = spec->operands.items[0];
        return x->type.shape[spec->attrs[TW_ATTR_AXIS]] == 1 ? tw_reshape(r, x, spec->type) : NULL;
    }
    case TW_OP_DIM:
    case TW_OP_STRIDE:
        return spec->attrs[TW_ATTR_NEEDED] ? NULL : fold_extent(r, spec);
    case TW_OP_VIEW:
        return fold_view(r, spec);
    default:
        return tw_is_elementwise(spec->opcode) ? fold_elementwise(r, spec) : NULL;
    }
}
