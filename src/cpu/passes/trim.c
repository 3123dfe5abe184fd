// Computes only the part of a tile that is needed: see demand.h. Stores to scratch memory and the
// results of gemms go through views that end there, and what lies past them is left as it was.
#include "analysis/alias.h"
#include "cpu/passes/demand.h"
#include "cpu/passes/group.h"
#include "cpu/passes/passes.h"
#include "passes/box.h"
#include "passes/build.h"

typedef struct {
    tw_demands *demands;
    int lanes;
    tw_value *ends[TW_MAX_LIMITS]; // where each was last worked out
} trimmer;

static tw_value *end_of_store(tw_rewriter *r, const tw_limit *limit, tw_value *array) {
    const tw_value *old = tw_operand(limit->write, 1 + limit->axis);
    tw_value *origin = tw_remake(r, old, &(tw_point){0});
    if (!origin) {
        return NULL;
    }
    int64_t extent = tw_last_operand(limit->write)->type.shape[limit->axis];
    tw_value *reach = tw_index_reach(r, old, array, limit->axis);
    origin = tw_binary_with(r, TW_OP_MAX, tw_binary(r, TW_OP_MIN, origin, reach), -extent);
    return tw_binary(r, TW_OP_SUB, reach, origin);
}

// One past the last row that is written.
static tw_value *end_of_scatter(tw_rewriter *r, const tw_limit *limit, tw_value *array) {
    tw_value *rows = tw_remake(r, limit->rows, &(tw_point){0});
    if (!rows) {
        return NULL;
    }
    tw_type type = tw_vector_type(TW_I32, (int)tw_elements(&rows->type));
    rows = tw_reshape(r, rows, type);
    tw_value *is_written = limit->indexed < array->type.rank
                               ? tw_in_range(r, rows, tw_dim(r, array, limit->indexed))
                               : rows;
    tw_value *ends =
        tw_select(r, is_written, tw_binary_with(r, TW_OP_ADD, tw_positions(r, TW_I32, type, 0), 1),
                  tw_number(r, type, 0));
    tw_value *memory = tw_alloc(r, tw_scalar_type(TW_I32));
    tw_store_whole(r, memory, tw_reduce(r, ends, 0, TW_OP_MAX));
    return tw_cast(r, tw_load_whole(r, memory, tw_scalar_type(TW_I32)), TW_I64);
}

// NULL for the whole axis, or if only later ops can tell.
static tw_value *needed_extent(tw_rewriter *r, tw_demand demand) {
    trimmer *t = r->state;
    tw_value *most = NULL;
    for (; demand && !(demand & TW_WHOLE_AXIS); demand &= demand - 1) {
        const tw_limit *limit = &t->demands->limits[__builtin_ctzll(demand)];
        tw_value **end = &t->ends[__builtin_ctzll(demand)];
        if (!*end || !tw_is_in_scope(r, *end)) {
            tw_value *array = tw_remake(r, tw_operand(limit->write, 0), &(tw_point){0});
            *end = !array        ? NULL
                   : limit->rows ? end_of_scatter(r, limit, array)
                                 : end_of_store(r, limit, array);
        }
        if (!*end) {
            return NULL;
        }
        most = most ? tw_binary(r, TW_OP_MAX, most, *end) : *end;
    }
    return most;
}

// The axis `in_vectors`, unless it is -1, ends with a whole vector, and so needs no masks.
static tw_value *trimmed(tw_rewriter *r, tw_value *array, const tw_demand *demands,
                         int in_vectors) {
    const trimmer *t = r->state;
    tw_value *dims[TW_MAX_RANK];
    tw_value *strides[TW_MAX_RANK];
    bool is_shorter = false;
    for (int axis = 0; axis < array->type.rank; axis++) {
        tw_value *whole = tw_dim(r, array, axis);
        tw_value *end = needed_extent(r, demands[axis]);
        if (end && axis == in_vectors) {
            end = tw_binary_with(r, TW_OP_AND, tw_binary_with(r, TW_OP_ADD, end, t->lanes - 1),
                                 -t->lanes);
        }
        dims[axis] = end ? tw_binary(r, TW_OP_MIN, end, whole) : whole;
        strides[axis] = tw_stride(r, array, axis);
        is_shorter |= dims[axis] != whole;
    }
    return is_shorter ? tw_view_of(r, array, tw_index(r, 0), array->type.rank, dims, strides)
                      : array;
}

static void trim(tw_rewriter *r, const tw_op *op) {
    const trimmer *t = r->state;
    if (op->attrs[TW_ATTR_NEEDED]) {
        int axis = (int)op->attrs[TW_ATTR_AXIS];
        tw_value *whole = tw_dim(r, tw_mapped_operand(r, op, 0), axis);
        tw_value *end = needed_extent(r, tw_demand_on(t->demands, tw_operand(op, 0), axis, NULL));
        tw_map(r, tw_result(op), end ? tw_binary(r, TW_OP_MIN, end, whole) : whole);
        return;
    }
    if (op->opcode != TW_OP_STORE && op->opcode != TW_OP_GEMM) {
        tw_clone(r, op);
        return;
    }
    const tw_value *array = tw_operand(op, 0);
    tw_demand demands[TW_MAX_RANK] = {0};
    for (int axis = 0; axis < array->type.rank; axis++) {
        demands[axis] = tw_demand_on(t->demands, array, axis,
                                     op->opcode == TW_OP_STORE ? tw_operand(op, 1 + axis) : NULL);
    }
    tw_op_spec spec = tw_mapped_spec(r, op);
    tw_value **x = spec.operands.items;
    int inner = op->opcode == TW_OP_GEMM  ? 1
                : tw_stored_reduction(op) ? -1
                                          : tw_inner_axis(tw_accessed_tile(op));
    x[0] = trimmed(r, x[0], demands, inner);
    // A gemm chooses its method by the rows that A has.
    if (op->opcode == TW_OP_GEMM && tw_defined_by(tw_root_array(x[TW_GEMM_A]), TW_OP_ALLOC) &&
        tw_is_zero(x[TW_GEMM_A_ROW])) {
        x[TW_GEMM_A] = trimmed(r, x[TW_GEMM_A], (tw_demand[]){demands[0], TW_WHOLE_AXIS}, -1);
    }
    tw_emit(r, &spec);
}

tw_function *tw_trim(const tw_function *function, const tw_machine_model *model) {
    trimmer t = {.lanes = model->lanes};
    tw_rewriter *r = tw_new_rewriter(function, trim, &t);
    t.demands = tw_find_demands(function, &r->live, model->lanes);
    return tw_rewrite(r);
}
