// Turns a gather or a scatter of a box into a load or a store. A product can then read it in place,
// a transposed one is copied in blocks, and later passes know where it ends.
#include "passes/box.h"
#include "passes/build.h"
#include "passes/passes.h"

// What a GPU's thread moves at once is 16 bytes.
enum { GPU_VECTOR_ZEROS = 4 };

typedef struct {
    tw_indices indices;
    const tw_op **raised; // by the id of an old op: the load or the store that it became
    bool *is_refused;     // likewise
} raiser;

// Rows that repeat are cheaper as a gather, and so are elements that are a few places apart.
static bool is_worth_raising(tw_rewriter *r, const tw_box *box, const tw_type *tile) {
    int64_t bytes = tw_bytes(tile->dtype);
    for (int axis = 0; axis < tile->rank; axis++) {
        int64_t stride = 0;
        if (tile->shape[axis] > 1 && tw_is_integer(tw_stride(r, box->view, axis), &stride) &&
            (stride == 0 || (axis == tw_inner_axis(tile) && stride != bytes &&
                             stride <= TW_MOST_INTERLEAVED * bytes && stride >= -bytes))) {
            return false;
        }
    }
    return true;
}

static bool raise_access(tw_rewriter *r, const tw_op *op) {
    raiser *state = r->state;
    const tw_indices *indices = &state->indices;
    tw_type tile = tw_last_operand(op)->type;
    tw_domain domain = tw_tile_domain(r, indices, tile);
    tw_value *last = tw_mapped(r, tw_last_operand(op));
    if (op->opcode == TW_OP_GATHER) {
        last = tw_is_uniform(indices, tw_last_operand(op))
                   ? tw_remake_element(r, tw_last_operand(op), &(tw_point){0}, -1)
                   : NULL;
    }
    tw_box box;
    if (!last || state->is_refused[op->id] ||
        !tw_find_box(&domain, op, tw_same_axes(&domain), &box) ||
        !tw_defined_by(box.holds, TW_OP_CONST) || !is_worth_raising(r, &box, &tile)) {
        return false;
    }
    tw_op_spec spec = {op->opcode == TW_OP_GATHER ? TW_OP_LOAD : TW_OP_STORE, .type = tile};
    for (int i = 0; i < tile.rank + 2; i++) {
        TW_PUSH(r->context, &spec.operands,
                i == 0           ? box.view
                : i <= tile.rank ? box.origin[i - 1]
                                 : last);
    }
    const tw_op *made = state->raised[op->id] = tw_emit(r, &spec);
    if (op->opcode == TW_OP_GATHER) {
        tw_map(r, tw_result(op), tw_result(made));
    }
    return true;
}

static void raise_accesses(tw_rewriter *r, const tw_op *op) {
    bool is_indexed = op->opcode == TW_OP_GATHER || op->opcode == TW_OP_SCATTER;
    if (!is_indexed || tw_elements(&tw_last_operand(op)->type) == 1 || !raise_access(r, op)) {
        tw_clone(r, op);
    }
}

// A GPU tests a gather's alignment when it runs, but must know a load's beforehand. Refuses the
// accesses that would lose their vectors even on aligned arrays, and gives whether there are any.
static bool refuse_unaligned(raiser *state, int op_count, const tw_function *made) {
    tw_alignment *alignments = TW_NEW(made->context, tw_alignment, made->parameters.count);
    for (int i = 0; i < made->parameters.count; i++) {
        alignments[i].zeros = made->body->arguments.items[i]->type.is_array ? GPU_VECTOR_ZEROS : 0;
    }
    tw_indices indices = tw_analyze_aligned_indices(made, alignments);
    bool has_any = false;
    for (int i = 0; i < op_count; i++) {
        int unit_axis = -1;
        state->is_refused[i] =
            state->raised[i] &&
            tw_row_zeros(&indices, state->raised[i], &unit_axis) < GPU_VECTOR_ZEROS &&
            unit_axis >= 0;
        has_any |= state->is_refused[i];
    }
    return has_any;
}

tw_function *tw_raise_accesses(const tw_function *function, const tw_machine_model *model) {
    raiser state = {tw_analyze_indices(function),
                    TW_NEW(function->context, const tw_op *, function->op_count),
                    TW_NEW(function->context, bool, function->op_count)};
    tw_function *made = tw_rewrite(tw_new_rewriter(function, raise_accesses, &state));
    return model->gpu_capability && refuse_unaligned(&state, function->op_count, made)
               ? tw_rewrite(tw_new_rewriter(function, raise_accesses, &state))
               : made;
}
