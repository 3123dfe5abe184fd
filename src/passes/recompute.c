#include "passes/recompute.h"

#include "passes/build.h"

enum { MAX_VISITS = 400 };

typedef struct {
    tw_rewriter *r;
    const tw_point *point;
    int visits;
} walk;

int tw_operand_axis(const tw_op *op, int axis) {
    const tw_type *from = &tw_operand(op, 0)->type;
    const tw_type *to = &tw_result(op)->type;
    if (axis < 0 || to->shape[axis] == 1) {
        return -1;
    }
    if (op->opcode == TW_OP_PERMUTE) {
        return tw_order_axis(op->attrs[TW_ATTR_ORDER], axis);
    }
    if (op->opcode == TW_OP_BROADCAST) {
        return from->rank > 0 && from->shape[axis] > 1 ? axis : -1;
    }
    int source = -1;
    for (int passed = 0; passed <= axis && tw_same_layout(from, to); passed++) {
        while (to->shape[passed] > 1 && from->shape[++source] == 1) {
        }
    }
    return source;
}

static tw_value *as_it_stands(const walk *w, const tw_value *old) {
    for (int i = 0; i < w->point->count; i++) {
        if (w->point->bindings[i].old == old) {
            return w->point->bindings[i].now;
        }
    }
    tw_value *mapped = tw_mapped(w->r, old);
    bool is_stale = w->point->scope && tw_defined_inside(old, w->point->scope);
    return mapped && !is_stale && tw_is_in_scope(w->r, mapped) ? mapped : NULL;
}

static tw_value *whole(walk *w, const tw_value *old) {
    const tw_op *op = old->op;
    if (w->point->avoids_tiles && tw_is_tile(&old->type)) {
        return NULL;
    }
    tw_value *known = as_it_stands(w, old);
    if (known || !op || !tw_is_pure(op->opcode) || w->visits++ > MAX_VISITS) {
        return known;
    }
    // Arrays are looked into, but tiles only for what each element is.
    if (op->operands.count > 0 && !tw_is_elementwise(op->opcode) && !tw_only_rearranges(op) &&
        !tw_operand(op, 0)->type.is_array) {
        return NULL;
    }
    tw_op_spec spec = tw_spec_like(op);
    for (int i = 0; i < op->operands.count; i++) {
        tw_value *operand = whole(w, tw_operand(op, i));
        if (!operand) {
            return NULL;
        }
        TW_PUSH(w->r->context, &spec.operands, operand);
    }
    return tw_make(w->r, &spec);
}

static tw_value *element(walk *w, const tw_value *old, int axis) {
    const tw_op *op = old->op;
    tw_type scalar = tw_scalar_type(old->type.dtype);
    if (!tw_is_tile(&old->type)) {
        return old->type.is_tensor ? NULL : whole(w, old);
    }
    if (!op || w->visits++ > MAX_VISITS) {
        return NULL;
    }
    if (op->opcode == TW_OP_CONST || op->opcode == TW_OP_IOTA) {
        return tw_const(w->r, scalar,
                        op->opcode == TW_OP_IOTA ? axis == 0 : (uint64_t)op->attrs[TW_ATTR_VALUE]);
    }
    if (tw_only_rearranges(op)) {
        int source = tw_operand_axis(op, axis);
        bool is_lost =
            axis >= 0 && source < 0 && op->opcode == TW_OP_RESHAPE && old->type.shape[axis] > 1;
        return is_lost ? NULL : element(w, tw_operand(op, 0), source);
    }
    if (!tw_is_elementwise(op->opcode)) {
        tw_value *tile = tw_elements(&old->type) == 1 ? as_it_stands(w, old) : NULL;
        return tile ? tw_reshape(w->r, tile, scalar) : NULL;
    }
    tw_value *operands[3];
    for (int i = 0; i < op->operands.count; i++) {
        operands[i] = element(w, tw_operand(op, i), axis);
        if (!operands[i]) {
            return NULL;
        }
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.operands = (tw_values){operands, op->operands.count, 0};
    spec.type = scalar;
    return tw_make(w->r, &spec);
}

tw_value *tw_remake(tw_rewriter *r, const tw_value *old, const tw_point *point) {
    return whole(&(walk){r, point}, old);
}

tw_value *tw_remake_element(tw_rewriter *r, const tw_value *old, const tw_point *point, int axis) {
    return element(&(walk){r, point}, old, axis);
}
