#include "passes/legal_atomic.h"

#include "passes/build.h"
#include "passes/remarks.h"

static tw_value *combined(tw_rewriter *r, tw_opcode combiner, tw_value *old, tw_value *value) {
    tw_dtype dtype = old->type.dtype;
    tw_dtype wide = tw_dtype_in(dtype, TW_NARROW_FLOATS) ? TW_F32 : dtype;
    return combiner == TW_OP_WRITE
               ? value
               : tw_cast(r, tw_binary(r, combiner, tw_cast(r, old, wide), tw_cast(r, value, wide)),
                         dtype);
}

static tw_value *scalar_atomic(tw_rewriter *r, tw_opcode combiner, tw_value *const *x,
                               bool is_used) {
    tw_type type = x[TW_ATOMIC_VALUE]->type;
    tw_value *operands[] = {x[0], x[TW_ATOMIC_OFFSET], x[TW_ATOMIC_MASK], x[TW_ATOMIC_VALUE],
                            x[TW_ATOMIC_FALLBACK]};
    tw_op_spec swap = {TW_OP_ATOMIC,
                       {operands, TW_COUNT(operands), 0},
                       type,
                       .attrs = {[TW_ATTR_COMBINER] = TW_OP_EQ}};
    if (combiner == TW_OP_EQ) {
        return tw_result(tw_emit(r, &swap));
    }
    tw_values read = TW_VALUES(x[0], x[TW_ATOMIC_OFFSET], x[TW_ATOMIC_MASK], x[TW_ATOMIC_FALLBACK]);
    tw_value *guess = tw_result(tw_emit(r, &(tw_op_spec){TW_OP_READ, read, .type = type}));
    tw_block *body = tw_open_block(r);
    tw_value *expected = operands[TW_ATOMIC_FALLBACK] = tw_add_argument(r->to, body, type);
    operands[TW_ATOMIC_VALUE] = combined(r, combiner, expected, x[TW_ATOMIC_VALUE]);
    tw_dtype bits = tw_integer_dtype(TW_UNSIGNED, tw_bytes(type.dtype));
    // Most maxima change nothing. A result that is used may be a wait's, which must read afresh.
    if (!is_used) {
        tw_value *changes = tw_binary(r, TW_OP_NE, tw_bitcast(r, operands[TW_ATOMIC_VALUE], bits),
                                      tw_bitcast(r, expected, bits));
        operands[TW_ATOMIC_MASK] = tw_binary(r, TW_OP_AND, x[TW_ATOMIC_MASK], changes);
    }
    tw_value *seen = tw_result(tw_emit(r, &swap));
    tw_close_block(r, TW_VALUES(tw_binary(r, TW_OP_NE, tw_bitcast(r, seen, bits),
                                          tw_bitcast(r, expected, bits)),
                                seen));
    return tw_result(tw_emit(r, &(tw_op_spec){TW_OP_WHILE, TW_VALUES(guess), .regions = {body}}));
}

tw_value *tw_legal_atomic(tw_rewriter *r, tw_op_spec atomic, bool is_used) {
    tw_opcode combiner = (tw_opcode)atomic.attrs[TW_ATTR_COMBINER];
    tw_value **x = atomic.operands.items;
    if (tw_elements(&atomic.type) == 1) {
        for (int i = TW_ATOMIC_OFFSET; i <= TW_ATOMIC_FALLBACK; i++) {
            x[i] = tw_reshape(r, x[i], tw_scalar_type(TW_I1));
        }
        return tw_reshape(r, scalar_atomic(r, combiner, x, is_used), atomic.type);
    }
    tw_remark(r, "the atomic goes one element at a time, since %s",
              is_used ? "its old values are used" : "it is not a sum of 32 or 64 bits");
    for (int i = TW_ATOMIC_OFFSET; i <= TW_ATOMIC_FALLBACK; i++) {
        tw_value *memory = tw_alloc(r, x[i]->type);
        tw_store_whole(r, memory, x[i]);
        x[i] = memory;
    }
    tw_value *results = tw_alloc(r, atomic.type);
    tw_loop loop = tw_begin_loop(r, tw_elements(&atomic.type), 1, TW_NO_VALUES);
    tw_value *offset = NULL;
    for (int i = TW_ATOMIC_OFFSET; i <= TW_ATOMIC_FALLBACK; i++) {
        tw_dtype dtype = x[i]->type.dtype;
        offset = tw_binary_with(r, TW_OP_MUL, loop.index, tw_bytes(dtype));
        x[i] = tw_result(tw_emit(
            r, &(tw_op_spec){TW_OP_READ, TW_VALUES(x[i], offset), .type = tw_scalar_type(dtype)}));
    }
    tw_emit(r, &(tw_op_spec){
                   TW_OP_WRITE,
                   .operands = TW_VALUES(results, offset, scalar_atomic(r, combiner, x, is_used))});
    tw_end_loop(r, &loop, TW_NO_VALUES);
    return tw_load_whole(r, results, atomic.type);
}

bool tw_is_plain_sum(const tw_liveness *live, const tw_op *atomic) {
    const tw_value *old = tw_result(atomic);
    tw_dtype dtype = old->type.dtype;
    return atomic->attrs[TW_ATTR_COMBINER] == TW_OP_ADD && !live->uses[old->id] &&
           tw_elements(&old->type) > 1 && tw_bytes(dtype) >= 4;
}
