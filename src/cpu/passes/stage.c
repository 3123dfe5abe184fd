// Copies a loaded or stored tile through scratch memory unless its vectors are adjacent in its
// array, or nearly so. One call then transposes it in blocks. Where only the run can tell, the tile
// is accessed in place if it proves to be contiguous and inside the array.
#include "analysis/alias.h"
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"
#include "passes/remarks.h"

typedef struct {
    tw_rewriter *r;
    const tw_op *access;
    tw_value *array;
    tw_type tile;
    int vector_axis;
} staging;

// The stride that an axis has in a dense tile. Those before the vector axis may have any.
static tw_value *stride_of(const staging *s, tw_value *array, int axis) {
    int64_t dense = tw_bytes(s->tile.dtype);
    for (int later = axis + 1; later < s->tile.rank; later++) {
        dense *= s->tile.shape[later];
    }
    return axis < s->vector_axis || s->tile.shape[axis] == 1 ? tw_stride(s->r, array, axis)
                                                             : tw_index(s->r, dense);
}

static tw_value *tile_view(const staging *s, tw_value *array, tw_value *offset) {
    tw_value *dims[TW_MAX_RANK];
    tw_value *strides[TW_MAX_RANK];
    for (int axis = 0; axis < s->tile.rank; axis++) {
        dims[axis] = tw_index(s->r, s->tile.shape[axis]);
        strides[axis] = stride_of(s, array, axis);
    }
    return tw_view_of(s->r, array, offset, s->tile.rank, dims, strides);
}

static tw_value *origin_of(const staging *s, int axis) {
    return tw_mapped_operand(s->r, s->access, 1 + axis);
}

// Whether the array is known to be contiguous along another axis than the tile's last.
static bool is_transposed(const staging *s) {
    bool is_turned = false;
    for (int axis = 0; axis < s->tile.rank; axis++) {
        int64_t stride = 0;
        is_turned |= axis != tw_inner_axis(&s->tile) &&
                     tw_is_integer(tw_stride(s->r, s->array, axis), &stride) &&
                     stride == tw_bytes(s->tile.dtype);
    }
    return is_turned;
}

static tw_value *fits_in_place(const staging *s) {
    tw_rewriter *r = s->r;
    tw_value *fits = tw_truth(r, !is_transposed(s));
    for (int axis = 0; axis < s->tile.rank; axis++) {
        tw_value *places =
            tw_binary_with(r, TW_OP_SUB, tw_dim(r, s->array, axis), s->tile.shape[axis] - 1);
        fits = tw_binary(r, TW_OP_AND, fits, tw_in_range(r, origin_of(s, axis), places));
        if (axis >= s->vector_axis) {
            fits = tw_binary(
                r, TW_OP_AND, fits,
                tw_binary(r, TW_OP_EQ, tw_stride(r, s->array, axis), stride_of(s, s->array, axis)));
        }
    }
    return fits;
}

static void copy(const staging *s, tw_value *scratch) {
    tw_rewriter *r = s->r;
    tw_op_spec spec = {.opcode = TW_OP_COPY};
    bool loads = s->access->opcode == TW_OP_LOAD;
    TW_PUSH(r->context, &spec.operands, loads ? scratch : s->array);
    TW_PUSH(r->context, &spec.operands, loads ? s->array : scratch);
    for (int axis = 0; axis < s->tile.rank; axis++) {
        TW_PUSH(r->context, &spec.operands,
                loads ? origin_of(s, axis) : tw_unary(r, TW_OP_NEG, origin_of(s, axis)));
    }
    if (loads) {
        TW_PUSH(r->context, &spec.operands, tw_mapped(r, tw_last_operand(s->access)));
    }
    tw_emit(r, &spec);
}

static tw_value *open_scratch(const staging *s) {
    tw_value *scratch = tw_alloc(s->r, s->tile);
    if (s->access->opcode == TW_OP_LOAD) {
        copy(s, scratch);
    }
    return scratch;
}

static void access_window(const staging *s, tw_value *window) {
    if (s->access->opcode == TW_OP_LOAD) {
        tw_map(s->r, tw_result(s->access), tw_load_whole(s->r, window, s->tile));
    } else {
        tw_store_whole(s->r, window, tw_mapped(s->r, tw_last_operand(s->access)));
    }
}

static void stage_unless(const staging *s, tw_value *fits) {
    tw_rewriter *r = s->r;
    tw_value *offset = tw_index(r, 0);
    for (int axis = 0; axis < s->tile.rank; axis++) {
        offset = tw_advance(r, offset, origin_of(s, axis), s->array, axis);
    }
    tw_op_spec choice = {TW_OP_IF, TW_VALUES(fits), .regions = {tw_open_block(r)}};
    tw_close_block(r, TW_VALUES(tile_view(s, s->array, offset)));
    choice.regions[1] = tw_open_block(r);
    tw_close_block(r, TW_VALUES(tile_view(s, open_scratch(s), tw_index(r, 0))));
    tw_value *window = tile_view(s, tw_result(tw_emit(r, &choice)), tw_index(r, 0));
    access_window(s, window);
    if (s->access->opcode == TW_OP_STORE) {
        choice.regions[0] = tw_open_block(r);
        tw_close_block(r, TW_NO_VALUES);
        choice.regions[1] = tw_open_block(r);
        copy(s, window);
        tw_close_block(r, TW_NO_VALUES);
        tw_emit(r, &choice);
    }
}

// Whether the coalesce pass makes vectors of such elements. Stores must leave no gaps.
static bool has_cheap_vectors(const staging *s) {
    int64_t bytes = tw_bytes(s->tile.dtype);
    int64_t stride = 0;
    int64_t row =
        s->vector_axis == tw_inner_axis(&s->tile) ? 1 : s->tile.shape[tw_inner_axis(&s->tile)];
    return tw_is_integer(tw_stride(s->r, s->array, s->vector_axis), &stride) &&
           stride % bytes == 0 &&
           (stride == bytes || stride == -bytes || stride == row * bytes ||
            (s->access->opcode == TW_OP_LOAD && stride >= 0 &&
             stride <= TW_MOST_INTERLEAVED * bytes));
}

static void stage(tw_rewriter *r, const tw_op *op) {
    const tw_machine_model *model = r->state;
    if ((op->opcode != TW_OP_LOAD && op->opcode != TW_OP_STORE) ||
        tw_inner_axis(tw_accessed_tile(op)) < 0) {
        tw_clone(r, op);
        return;
    }
    staging s = {r, op, tw_mapped_operand(r, op, 0), *tw_accessed_tile(op),
                 tw_vector_axis(tw_accessed_tile(op), model->lanes)};
    if (has_cheap_vectors(&s)) {
        tw_clone(r, op);
        return;
    }
    tw_value *fits = fits_in_place(&s);
    if (!tw_defined_by(tw_root_array(s.array), TW_OP_ALLOC)) {
        tw_remark(r,
                  tw_is_zero(fits)
                      ? "the tile's rows are not contiguous in %s, so it goes through a copy"
                      : "the tile goes through a copy unless it is whole and dense in %s",
                  tw_array_name(r, tw_operand(op, 0)));
    }
    if (!tw_is_zero(fits)) {
        stage_unless(&s, fits);
        return;
    }
    tw_value *scratch = open_scratch(&s);
    access_window(&s, scratch);
    if (op->opcode == TW_OP_STORE) {
        copy(&s, scratch);
    }
}

tw_function *tw_stage(const tw_function *function, const tw_machine_model *model) {
    return tw_rewrite(tw_new_rewriter(function, stage, (void *)model));
}
