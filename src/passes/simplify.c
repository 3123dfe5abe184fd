// Brings different wordings of one computation to the form that later passes look for.
#include "analysis/alias.h"
#include "ir/element.h"
#include "passes/build.h"
#include "passes/passes.h"

// c + mma(a, b, 0) is mma(a, b, c): a matrix product may reassociate.
static tw_value *accumulate_in_product(tw_rewriter *r, const tw_op *sum) {
    for (int side = 0; side < 2 && !sum->attrs[TW_ATTR_FLUSH] && !sum->attrs[TW_ATTR_ROUNDING];
         side++) {
        const tw_op *product = tw_defined_by(tw_mapped_operand(r, sum, side), TW_OP_MMA);
        if (product && product->block == r->open[r->depth] && tw_is_zero(tw_operand(product, 2)) &&
            r->live.uses[tw_operand(sum, side)->id] == 1) {
            tw_values operands = TW_VALUES(tw_operand(product, 0), tw_operand(product, 1),
                                           tw_mapped_operand(r, sum, 1 - side));
            tw_op_spec spec = tw_spec_like(product);
            spec.operands = operands;
            return tw_make(r, &spec);
        }
    }
    return NULL;
}

// A batch of one is a plain product.
static tw_value *drop_batch(tw_rewriter *r, const tw_op *product) {
    const tw_type *type = &tw_result(product)->type;
    if (type->is_tensor || type->rank != 3 || type->shape[0] != 1) {
        return NULL;
    }
    tw_op_spec spec = tw_mapped_spec(r, product);
    for (int i = 0; i < spec.operands.count; i++) {
        tw_value **x = &spec.operands.items[i];
        *x = tw_reshape(r, *x, tw_without_axis((*x)->type, 0));
    }
    spec.type = tw_without_axis(*type, 0);
    return tw_reshape(r, tw_make(r, &spec), *type);
}

// Both are the correctly rounded square.
static tw_value *square(tw_rewriter *r, const tw_op *power) {
    tw_value *base = tw_mapped_operand(r, power, 0);
    uint64_t bits = 0;
    bool is_square = tw_is_const(tw_mapped_operand(r, power, 1), &bits) &&
                     bits == tw_bits_of(base->type.dtype, 2);
    return is_square ? tw_binary(r, TW_OP_MUL, base, base) : NULL;
}

// A tile that fills an alloc is stored as it was before a reshape, which on a CPU would need
// memory of its own.
static bool store_unreshaped(tw_rewriter *r, const tw_op *store) {
    const tw_machine_model *model = r->state;
    const tw_op *reshape = tw_defined_by(tw_mapped(r, tw_last_operand(store)), TW_OP_RESHAPE);
    if (!reshape || model->gpu_capability || tw_operand(reshape, 0)->type.is_tensor ||
        !tw_is_whole_alloc(store) ||
        tw_same_layout(&tw_operand(reshape, 0)->type, &tw_result(reshape)->type)) {
        return false;
    }
    tw_value *tile = tw_operand(reshape, 0);
    tw_store_whole(r, tw_dense_view(r, tw_mapped_operand(r, store, 0), tile->type), tile);
    return true;
}

static void simplify(tw_rewriter *r, const tw_op *op) {
    tw_value *simpler = NULL;
    if (op->opcode == TW_OP_MARK || op->opcode == TW_OP_TALLY || op->opcode == TW_OP_PREFETCH) {
        return; // these are for a debugger, or from an earlier lowering
    }
    if (op->opcode == TW_OP_STORE && store_unreshaped(r, op)) {
        return;
    }
    if (op->opcode == TW_OP_ADD) {
        simpler = accumulate_in_product(r, op);
    } else if (op->opcode == TW_OP_MMA) {
        simpler = drop_batch(r, op);
    } else if (op->opcode == TW_OP_POW) {
        simpler = square(r, op);
    }
    if (simpler) {
        tw_map(r, tw_result(op), simpler);
    } else {
        tw_clone(r, op);
    }
}

tw_function *tw_simplify(const tw_function *function, const tw_machine_model *model) {
    return tw_rewrite(tw_new_rewriter(function, simplify, (void *)model));
}
