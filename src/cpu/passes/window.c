#include "cpu/passes/window.h"

#include "analysis/alias.h"
#include "passes/build.h"
#include "passes/remarks.h"

static tw_value *fits_directly(tw_rewriter *r, const tw_op *access) {
    tw_value *array = tw_mapped_operand(r, access, 0);
    tw_type tile = *tw_accessed_tile(access);
    int inner = tw_inner_axis(&tile);
    tw_value *fits =
        inner < 0 ? tw_truth(r, true)
                  : tw_binary_with(r, TW_OP_EQ, tw_stride(r, array, inner), tw_bytes(tile.dtype));
    for (int axis = 0; axis < tile.rank; axis++) {
        tw_value *places =
            tw_binary_with(r, TW_OP_SUB, tw_dim(r, array, axis), tile.shape[axis] - 1);
        fits = tw_binary(r, TW_OP_AND, fits,
                         tw_in_range(r, tw_mapped_operand(r, access, 1 + axis), places));
    }
    return fits;
}

static tw_value *tile_view(tw_rewriter *r, tw_value *array, tw_value *offset, tw_type tile) {
    tw_value *dims[TW_MAX_RANK];
    tw_value *strides[TW_MAX_RANK];
    for (int axis = 0; axis < tile.rank; axis++) {
        dims[axis] = tw_index(r, tile.shape[axis]);
        strides[axis] = tw_stride(r, array, axis);
    }
    return tw_view_of(r, array, offset, tile.rank, dims, strides);
}

static tw_value *direct_window(tw_rewriter *r, const tw_op *access) {
    tw_value *array = tw_mapped_operand(r, access, 0);
    tw_value *offset = tw_index(r, 0);
    for (int axis = 0; axis < array->type.rank; axis++) {
        offset = tw_advance(r, offset, tw_mapped_operand(r, access, 1 + axis), array, axis);
    }
    return tile_view(r, array, offset, *tw_accessed_tile(access));
}

static void copy(tw_rewriter *r, const tw_op *access, tw_value *scratch) {
    tw_op_spec spec = {.opcode = TW_OP_COPY};
    bool loads = access->opcode == TW_OP_LOAD;
    tw_value *array = tw_mapped_operand(r, access, 0);
    TW_PUSH(r->context, &spec.operands, loads ? scratch : array);
    TW_PUSH(r->context, &spec.operands, loads ? array : scratch);
    for (int axis = 0; axis < array->type.rank; axis++) {
        tw_value *origin = tw_mapped_operand(r, access, 1 + axis);
        TW_PUSH(r->context, &spec.operands, loads ? origin : tw_unary(r, TW_OP_NEG, origin));
    }
    if (loads) {
        TW_PUSH(r->context, &spec.operands, tw_mapped(r, tw_last_operand(access)));
    }
    tw_emit(r, &spec);
}

static tw_value *scratch_window(tw_rewriter *r, const tw_op *access) {
    tw_value *scratch = tw_alloc(r, *tw_accessed_tile(access));
    if (access->opcode == TW_OP_LOAD) {
        copy(r, access, scratch);
    }
    return tile_view(r, scratch, tw_index(r, 0), *tw_accessed_tile(access));
}

static void remark_on_strides(const tw_rewriter *r, const tw_op *access) {
    const tw_value *array = tw_operand(access, 0);
    tw_type tile = *tw_accessed_tile(access);
    int inner = tw_inner_axis(&tile);
    if (inner >= 0 && !array->op && array->block == r->from->body &&
        r->from->parameters.items[array->index].unit_axis != inner) {
        tw_remark(r, "the tile's rows are not contiguous in %s, so it goes through a copy",
                  tw_array_name(r, array));
    }
}

// A row that is padded to a power of two overhangs in every block. Masks then cost less than
// copies, if the processor has them for such elements.
static bool is_better_masked(tw_rewriter *r, const tw_op *access, int lanes) {
    const tw_type *tile = tw_accessed_tile(access);
    int inner = tw_inner_axis(tile);
    int bytes = tw_bytes(tile->dtype);
    int64_t stride = 0;
    return (lanes == 16 ? bytes <= 4 : lanes == 8 && bytes == 4) && inner >= 0 &&
           tile->shape[inner] == tw_elements(tile) &&
           tile->shape[inner] >= TW_LEAST_VERSIONED_VECTORS * lanes &&
           !tw_defined_by(tw_root_array(tw_operand(access, 0)), TW_OP_ALLOC) &&
           tw_is_integer(tw_stride(r, tw_mapped_operand(r, access, 0), inner), &stride) &&
           stride == bytes;
}

static void clip_row(tw_rewriter *r, const tw_op *access, tw_window *window) {
    tw_value *array = tw_mapped_operand(r, access, 0);
    const tw_type *tile = tw_accessed_tile(access);
    int inner = tw_inner_axis(tile);
    tw_value *extent = tw_dim(r, array, inner);
    tw_value *origin = tw_binary(r, TW_OP_MIN, tw_mapped_operand(r, access, 1 + inner), extent);
    origin = tw_binary_with(r, TW_OP_MAX, origin, -tile->shape[inner]);
    tw_value *end =
        tw_binary_with(r, TW_OP_MIN, tw_binary(r, TW_OP_SUB, extent, origin), tile->shape[inner]);
    window->first = tw_binary_with(r, TW_OP_MAX, tw_unary(r, TW_OP_NEG, origin), 0);
    window->count = tw_binary(r, TW_OP_SUB, end, window->first);
    for (int axis = 0; axis < tile->rank; axis++) {
        if (axis != inner) {
            tw_value *is_inside =
                tw_in_range(r, tw_mapped_operand(r, access, 1 + axis), tw_dim(r, array, axis));
            window->count = tw_select(r, is_inside, window->count, tw_index(r, 0));
        }
    }
}

tw_window tw_open_window(tw_rewriter *r, const tw_op *access, int lanes) {
    remark_on_strides(r, access);
    tw_window window = {.is_direct = fits_directly(r, access)};
    int64_t is_direct = 0;
    if (tw_is_integer(window.is_direct, &is_direct)) {
        window.array = is_direct ? direct_window(r, access) : scratch_window(r, access);
        return window;
    }
    if (is_better_masked(r, access, lanes)) {
        window.array = direct_window(r, access);
        clip_row(r, access, &window);
        return window;
    }
    tw_op_spec choice = {TW_OP_IF, .operands = TW_VALUES(window.is_direct)};
    choice.regions[0] = tw_open_block(r);
    tw_close_block(r, TW_VALUES(direct_window(r, access)));
    choice.regions[1] = tw_open_block(r);
    tw_close_block(r, TW_VALUES(scratch_window(r, access)));
    window.array = tw_result(tw_emit(r, &choice));
    return window;
}

void tw_write_back(tw_rewriter *r, const tw_op *store, const tw_window *window) {
    int64_t is_direct = 0;
    if (window->count || (tw_is_integer(window->is_direct, &is_direct) && is_direct)) {
        return;
    }
    tw_op_spec choice = {TW_OP_IF, .operands = TW_VALUES(window->is_direct)};
    choice.regions[0] = tw_open_block(r);
    tw_close_block(r, TW_NO_VALUES);
    choice.regions[1] = tw_open_block(r);
    copy(r, store, window->array);
    tw_close_block(r, TW_NO_VALUES);
    tw_emit(r, &choice);
}
