// Makes a function count its arithmetic and its traffic to each parameter, for a profile. It needs
// bufferized tiles. Tallies go only where a nest of loops ends anyway, so the rest of the code
// stays as it would be without them. Micro-kernels have theirs already.
#include "cpu/passes/count_work.h"

#include "analysis/alias.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"

void tw_tally(tw_rewriter *r, int counter, tw_value *amount) {
    if (counter >= 0 && !tw_is_zero(amount)) {
        tw_emit(r, &(tw_op_spec){TW_OP_TALLY, TW_VALUES(amount),
                                 .attrs = {[TW_ATTR_NUMBER] = counter}});
    }
}

int tw_traffic_counter(const tw_function *function, const tw_value *array, bool writes) {
    const tw_value *root = tw_root_array(array);
    bool is_parameter = !root->op && root->block == function->body;
    return is_parameter ? TW_TRAFFIC_TALLIES + 2 * root->index + writes : -1;
}

static int64_t arithmetic_of(const tw_op *op) {
    tw_opcode opcode = op->opcode;
    bool computes =
        tw_ops[opcode].op_class == TW_UNIFORM || opcode == TW_OP_REDUCE || opcode == TW_OP_SCAN;
    const tw_type *type = computes ? &tw_operand(op, 0)->type : NULL;
    return type && tw_dtype_in(type->dtype, TW_FLOATS)
               ? tw_elements(type) * (opcode == TW_OP_FMA ? 2 : 1)
               : 0;
}

// Tallies the block's own ops of static size, for so many runs of it.
static void tally_block(tw_rewriter *r, const tw_block *block, tw_value *runs) {
    int64_t *amounts = r->state;
    TW_FOR_EACH_OP (op, block) {
        tw_op_class op_class = tw_ops[op->opcode].op_class;
        bool accesses = (op_class == TW_READS || op_class == TW_WRITES) &&
                        op->opcode != TW_OP_GEMM && op->opcode != TW_OP_COPY;
        if (!r->live.ops[op->id]) {
            continue;
        }
        amounts[TW_ARITHMETIC_TALLY] += arithmetic_of(op);
        int counter =
            accesses ? tw_traffic_counter(r->from, tw_operand(op, 0), op_class == TW_WRITES) : -1;
        if (counter >= 0) {
            const tw_type *type = &(op->results.count ? tw_result(op) : tw_last_operand(op))->type;
            amounts[counter] += tw_elements(type) * tw_bytes(type->dtype);
        }
    }
    for (int i = 0; i < TW_TALLY_COUNT(r->from->parameters.count); amounts[i++] = 0) {
        if (amounts[i]) {
            tw_tally(r, i, tw_binary_with(r, TW_OP_MUL, runs, amounts[i]));
        }
    }
}

// How much of `length` elements from `origin` on comes before the end of the axis.
static tw_value *clipped(tw_rewriter *r, tw_value *length, tw_value *array, int axis,
                         tw_value *origin) {
    tw_value *left = tw_binary(r, TW_OP_SUB, tw_dim(r, array, axis), origin);
    return tw_binary_with(r, TW_OP_MAX, tw_binary(r, TW_OP_MIN, length, left), 0);
}

static void tally_traffic(tw_rewriter *r, const tw_op *op, int operand, tw_value *elements) {
    const tw_value *array = tw_operand(op, operand);
    tw_tally(r, tw_traffic_counter(r->from, array, operand == 0),
             tw_binary_with(r, TW_OP_MUL, elements, tw_bytes(array->type.dtype)));
}

static void tally_gemm(tw_rewriter *r, const tw_op *op) {
    tw_value **x = tw_mapped_spec(r, op).operands.items;
    tw_value *m = clipped(r, tw_dim(r, x[TW_GEMM_C], 0), x[TW_GEMM_A], 0, x[TW_GEMM_A_ROW]);
    tw_value *n = clipped(r, tw_dim(r, x[TW_GEMM_C], 1), x[TW_GEMM_B], 1, x[TW_GEMM_B_COLUMN]);
    tw_value *k = clipped(r, x[TW_GEMM_DEPTH], x[TW_GEMM_A], 1, x[TW_GEMM_A_COLUMN]);
    tw_value *left = tw_binary(r, TW_OP_MUL, m, k);
    tally_traffic(r, op, TW_GEMM_A, left);
    tally_traffic(r, op, TW_GEMM_B, tw_binary(r, TW_OP_MUL, k, n));
    tally_traffic(r, op, TW_GEMM_C, tw_binary(r, TW_OP_MUL, m, n));
    tw_tally(r, TW_ARITHMETIC_TALLY,
             tw_binary_with(r, TW_OP_MUL, tw_binary(r, TW_OP_MUL, left, n), 2));
}

static void tally_copy(tw_rewriter *r, const tw_op *op) {
    tw_value **x = tw_mapped_spec(r, op).operands.items;
    tw_value *elements = tw_index(r, 1);
    for (int axis = 0; axis < x[0]->type.rank; axis++) {
        tw_value *length = tw_binary(r, TW_OP_MIN, tw_dim(r, x[0], axis), tw_dim(r, x[1], axis));
        elements = tw_binary(r, TW_OP_MUL, elements, length);
    }
    tally_traffic(r, op, 0, elements);
    tally_traffic(r, op, 1, elements);
}

static void count(tw_rewriter *r, const tw_op *op) {
    if (op->opcode == TW_OP_COPY) {
        tally_copy(r, op);
    } else if (op->opcode == TW_OP_PARALLEL) {
        tw_value *blocks = tw_index(r, 1);
        for (int axis = 0; axis < op->operands.count; axis++) {
            tw_value *extent = tw_binary_with(r, TW_OP_MAX, tw_mapped_operand(r, op, axis), 0);
            blocks = tw_binary(r, TW_OP_MUL, blocks, extent);
        }
        tally_block(r, op->regions[0], blocks);
    }
    tw_clone(r, op);
    // Afterwards, since a block may be run up to its product just to find out what that is.
    if (op->opcode == TW_OP_GEMM) {
        tally_gemm(r, op);
    }
}

static void begin_region(tw_rewriter *r, const tw_block *block) {
    if (!r->has_vectors[r->depth] && (!block->owner || block->owner->opcode != TW_OP_PARALLEL)) {
        tally_block(r, block, tw_index(r, 1));
    }
}

tw_function *tw_count_work(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    tw_rewriter *r = tw_new_rewriter(
        function, count,
        TW_NEW(function->context, int64_t, TW_TALLY_COUNT(function->parameters.count)));
    r->begin_region = begin_region;
    return tw_rewrite(r);
}
