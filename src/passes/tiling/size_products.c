// Gives a product of tensors a tile that suits a block's registers and shared memory, or the
// author's if that is smaller. The tiling pass would choose for a CPU's caches.
#include "passes/passes.h"
#include "passes/tiling/tiling.h"

enum {
    SIDE = 128,
    DEPTH_BYTES = 128,
    FEWEST_ROWS = 16,
    KEPT_ELEMENTS = 16 << 10, // what a block's registers hold comfortably
    MAX_SEARCH_DEPTH = 6,
};

static bool follows_reduction(const tw_value *tensor, int depth) {
    const tw_op *op = tensor->op;
    if (!op || !tensor->type.is_tensor || op->opcode == TW_OP_MMA || depth == MAX_SEARCH_DEPTH) {
        return false;
    }
    bool follows = op->opcode == TW_OP_REDUCE;
    for (int i = 0; !follows && i < op->operands.count; i++) {
        follows = follows_reduction(tw_operand(op, i), depth + 1);
    }
    return follows;
}

// A factor such as a softmax is computed in whole rows, so long ones must be few.
static int32_t rows_of(const tw_value *factor, int32_t rows) {
    int64_t length = follows_reduction(factor, 0) ? factor->type.shape[factor->type.rank - 1] : 0;
    while (rows > FEWEST_ROWS && rows * length > KEPT_ELEMENTS) {
        rows /= 2;
    }
    return rows;
}

static void size_product(tw_rewriter *r, const tw_op *op) {
    if (op->opcode != TW_OP_MMA || !tw_involves_tensors(op)) {
        tw_clone(r, op);
        return;
    }
    int bytes = tw_bytes(tw_operand(op, 0)->type.dtype);
    int32_t side = bytes == sizeof(double) ? SIDE / 2 : SIDE;
    int32_t depth = DEPTH_BYTES / bytes;
    int32_t rows = rows_of(tw_operand(op, 0), side);
    tw_sizes *sizes = TW_NEW(r->context, tw_sizes, 1);
    *sizes = (tw_sizes){TW_PRODUCT_SIZES, {rows, rows, depth, depth, side, side}};
    for (int i = 0; tw_tiling_of(op) && i < TW_PRODUCT_SIZES; i++) {
        sizes->items[i] = (int32_t)tw_min(sizes->items[i], tw_tiling_of(op)->items[i]);
    }
    tw_op_spec spec = tw_mapped_spec(r, op);
    spec.attrs[TW_ATTR_TILING] = (intptr_t)sizes;
    spec.attrs[TW_ATTR_SPLIT] = tw_splits_depth(op);
    tw_map(r, tw_result(op), tw_make(r, &spec));
}

tw_function *tw_size_products(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    return tw_rewrite(tw_new_rewriter(function, size_product, NULL));
}
