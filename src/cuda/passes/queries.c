// What several of the passes ask of an op or a value.
#include "cuda/passes/passes.h"

enum { MAX_RECOMPUTED_OPS = 256 };

bool tw_is_scalar_work(const tw_op *op) {
    bool is_scalar = tw_is_pure(op->opcode) && !tw_is_tile(&tw_result(op)->type);
    for (int i = 0; is_scalar && i < op->operands.count; i++) {
        is_scalar = !tw_is_tile(&tw_operand(op, i)->type);
    }
    return is_scalar;
}

bool tw_contains(const tw_op *op, bool (*test)(const tw_op *op)) {
    for (int i = 0; i < op->region_count; i++) {
        TW_FOR_EACH_OP (inner, op->regions[i]) {
            if (tw_contains(inner, test)) {
                return true;
            }
        }
    }
    return test(op);
}

bool tw_carries_tiles(const tw_liveness *live, const tw_op *op) {
    for (int i = 0; op->region_count > 0 && i < op->results.count; i++) {
        if (tw_is_tile(&op->results.items[i]->type) && tw_result_is_live(live, op, i)) {
            return true;
        }
    }
    return false;
}

typedef struct {
    tw_rewriter *r;
    const tw_op *scope;
    const tw_value *from;
    tw_value *to;
    int ops_left;
} recomputation;

static tw_value *recompute(recomputation *c, const tw_value *old) {
    if (old == c->from) {
        return c->to;
    }
    if (!tw_defined_inside(old, c->scope)) {
        return tw_mapped(c->r, old);
    }
    if (!old->op || !tw_is_scalar_work(old->op) || c->ops_left-- <= 0) {
        return NULL;
    }
    tw_op_spec spec = tw_spec_like(old->op);
    for (int i = 0; i < old->op->operands.count; i++) {
        tw_value *operand = recompute(c, tw_operand(old->op, i));
        if (!operand) {
            return NULL;
        }
        TW_PUSH(c->r->context, &spec.operands, operand);
    }
    return tw_make(c->r, &spec);
}

tw_value *tw_recompute(tw_rewriter *r, const tw_value *old, const tw_op *scope,
                       const tw_value *from, tw_value *to) {
    return recompute(&(recomputation){r, scope, from, to, MAX_RECOMPUTED_OPS}, old);
}
