// Turns a loop that walks two arrays along K, adding up the products of their tiles, into one gemm.
// The gemm then chooses its own blocking, whatever the author's tile size along K.
#include "analysis/alias.h"
#include "cpu/passes/factor.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"
#include "passes/remarks.h"

enum { MAX_INDEX_DEPTH = 8, MAX_SLOPE = 1 << 30 };

// Whether the value is the loop's index times a constant, plus something invariant. An index that
// overflows its type is taken not to: it would be far outside the array either way.
static bool find_slope(const tw_value *value, const tw_op *loop, int depth, int64_t *slope) {
    const tw_op *op = value->op;
    *slope = value == loop->regions[0]->arguments.items[0];
    if (*slope || !tw_defined_inside(value, loop)) {
        return tw_bytes(value->type.dtype) >= 4 || !*slope;
    }
    if (!op || depth == MAX_INDEX_DEPTH || !tw_is_elementwise(op->opcode) ||
        (value->type.dtype != TW_I32 && value->type.dtype != TW_I64)) {
        return false;
    }
    int64_t slopes[3] = {0};
    for (int i = 0; i < op->operands.count; i++) {
        if (!find_slope(tw_operand(op, i), loop, depth + 1, &slopes[i])) {
            return false;
        }
    }
    int64_t factor = 0;
    if (op->opcode == TW_OP_MUL &&
        (tw_is_integer(tw_operand(op, 0), &factor) || tw_is_integer(tw_operand(op, 1), &factor)) &&
        factor > 0 && factor < MAX_SLOPE) {
        *slope = (slopes[0] + slopes[1]) * factor;
    } else if (op->opcode == TW_OP_ADD || op->opcode == TW_OP_CAST) {
        *slope = slopes[0] + slopes[1];
    } else if (op->opcode == TW_OP_SUB) {
        *slope = slopes[0] - slopes[1];
    }
    return *slope > 0 && *slope < MAX_SLOPE;
}

// Whether each trip takes the next `depth` elements along one axis, and moves along no other.
static bool walks_along(const tw_factor_source *factor, int side, const tw_op *loop,
                        int64_t depth) {
    int64_t step = 0;
    if (!tw_is_integer(tw_operand(loop, TW_FOR_STEP), &step) || step <= 0 || step > depth ||
        tw_defined_inside(factor->array, loop)) {
        return false;
    }
    for (int axis = 0; axis < factor->array->type.rank; axis++) {
        int64_t slope = 0;
        if (!find_slope(factor->origin[axis], loop, 0, &slope) ||
            slope * step != (axis == factor->axes[side] ? depth : 0)) {
            return false;
        }
    }
    return true;
}

static void note_obstacle(tw_op *op, void *state) {
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    *(bool *)state |= op_class == TW_WRITES || op_class == TW_EFFECT || tw_is_loop(op);
}

// The mma that result `index` accumulates, or NULL.
static const tw_op *summed_product(const tw_op *loop, int index) {
    const tw_op *product = tw_defined_by(tw_without_reshape(tw_yielded(loop, 0, index)), TW_OP_MMA);
    return product && tw_without_reshape(tw_operand(product, 2)) == tw_carried(loop, index)
               ? product
               : NULL;
}

// That mma, if its factors walk along K.
static const tw_op *match(const tw_op *loop, int index, tw_factor_source factors[2]) {
    const tw_op *product = summed_product(loop, index);
    if (!product || tw_result(product)->type.rank != 2 ||
        tw_result(product)->type.dtype == TW_F16) {
        return NULL;
    }
    int64_t depth = tw_operand(product, 0)->type.shape[1];
    for (int i = 0; i < 2; i++) {
        if (!tw_trace_factor(tw_operand(product, i), &factors[i]) ||
            !walks_along(&factors[i], 1 - i, loop, depth)) {
            return NULL;
        }
    }
    return product;
}

static tw_value *count_trips(tw_rewriter *r, const tw_op *loop) {
    tw_value *bounds[TW_FOR_INITIAL];
    for (int i = 0; i < TW_FOR_INITIAL; i++) {
        bounds[i] = tw_cast(r, tw_mapped_operand(r, loop, i), TW_I64);
    }
    tw_value *span = tw_binary(r, TW_OP_SUB, bounds[TW_FOR_END], bounds[TW_FOR_START]);
    return tw_binary(r, TW_OP_CEILDIV, tw_binary_with(r, TW_OP_MAX, span, 0), bounds[TW_FOR_STEP]);
}

// The first trip gives the origins. The rest of what it computes is dead.
static void rewrite_first_trip(tw_rewriter *r, const tw_op *loop) {
    tw_map(r, loop->regions[0]->arguments.items[0], tw_mapped_operand(r, loop, TW_FOR_START));
    for (int i = 0; i < loop->results.count; i++) {
        tw_map(r, tw_carried(loop, i), tw_mapped(r, tw_initial(loop, i)));
    }
    tw_rewrite_ops(r, loop->regions[0]);
}

static void fold_result(tw_rewriter *r, const tw_op *loop, int index, const tw_op *product,
                        tw_factor_source factors[2]) {
    tw_value *initial = tw_mapped(r, tw_initial(loop, index));
    for (int i = 0; i < 2; i++) {
        for (int axis = 0; axis < factors[i].array->type.rank; axis++) {
            factors[i].origin[axis] = tw_mapped(r, factors[i].origin[axis]);
        }
        factors[i].array = tw_mapped(r, factors[i].array);
    }
    r->location = product->location;
    tw_type type = tw_result(product)->type;
    tw_value *sums = tw_alloc(r, type);
    tw_value *depth =
        tw_binary_with(r, TW_OP_MUL, count_trips(r, loop), tw_operand(product, 0)->type.shape[1]);
    tw_emit_gemm(r, sums, product, factors, depth, false, r->state);
    tw_value *total = tw_reshape(r, tw_load_whole(r, sums, type), initial->type);
    // Added afterwards, since a gemm has quicker ways when it starts from nothing.
    if (!tw_is_zero(initial)) {
        tw_value *has_run = tw_broadcast(r, tw_binary_with(r, TW_OP_NE, depth, 0), initial->type);
        total = tw_select(r, has_run, tw_binary(r, TW_OP_ADD, initial, total), initial);
    }
    tw_map(r, loop->results.items[index], total);
}

// The loop stays for its other results, and is dead if it has none.
static void fold_loop(tw_rewriter *r, const tw_op *loop) {
    tw_clone(r, loop);
    bool has_obstacle = loop->opcode != TW_OP_FOR;
    if (!has_obstacle) {
        tw_walk(loop->regions[0], note_obstacle, &has_obstacle);
    }
    bool has_first_trip = false;
    for (int i = 0; !has_obstacle && i < loop->results.count; i++) {
        if (!r->live.uses[loop->results.items[i]->id]) {
            continue;
        }
        tw_factor_source factors[2];
        const tw_op *product = match(loop, i, factors);
        if (product) {
            if (!has_first_trip) {
                rewrite_first_trip(r, loop);
            }
            has_first_trip = true;
            fold_result(r, loop, i, product, factors);
        } else if (summed_product(loop, i)) {
            r->location = loop->location;
            tw_remark(r, "the loop multiplies tile by tile: it is one product only if both factors "
                         "are zero-padded loads that step along K, summed in 32 or 64 bits");
        }
    }
}

tw_function *tw_fold_contractions(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    return tw_rewrite(tw_new_rewriter(function, fold_loop, tw_written_parameters(function)));
}
