// Gives products of quantised weights micro-kernels of their own. A gemm would need the weights
// unpacked in memory, and a pass over its sums for every scale.
//
// The loop along K is turned inside out: a few rows by a few vectors of columns go through many of
// its iterations, and all that an iteration computes for them stays in registers. With few rows,
// each weight is unpacked as it is read. With many, a group of columns is unpacked into a panel
// first. How many rows are needed is known only at run time, so the code has both.
//
// The result is a `for [vectors]`, whose tiles later passes leave in registers.
#include "cpu/microkernels/microkernel.h"
#include "cpu/passes/contraction.h"
#include "cpu/passes/count_work.h"
#include "cpu/passes/passes.h"

typedef struct {
    const tw_machine_model *model;
    tw_indices indices;
    bool *is_carried;
    tw_table nodes;
} former;

static void tally_products(const tw_microkernel *m) {
    tw_rewriter *r = m->r;
    for (int i = 0; i < m->products.count; i++) {
        const tw_contraction_plan *c = m->products.items[i];
        int64_t each = 2 * tw_elements(&tw_result(c->op)->type) / m->rows * c->depth;
        tw_tally(
            r, TW_ARITHMETIC_TALLY,
            tw_binary_with(r, TW_OP_MUL, tw_binary(r, TW_OP_MUL, m->count, m->needed_rows), each));
    }
}

// The iterations that are inside every array make chunks of their own.
static void run_in_chunks(tw_microkernel *m, tw_value *iterations) {
    tw_rewriter *r = m->r;
    tw_value *inside = tw_count_inside(m, iterations, m->needed_rows);
    int64_t capacity = tw_chunk_capacity(m, false);
    tw_value *length = tw_select(r, tw_binary_with(r, TW_OP_LE, m->needed_rows, TW_FEW_ROWS),
                                 tw_index(r, capacity), tw_index(r, tw_chunk_capacity(m, true)));
    tw_loop segments = tw_begin_loop(r, m->loop ? 2 : 1, 1, TW_NO_VALUES);
    tw_value *is_inside = tw_binary_with(r, TW_OP_EQ, segments.index, 0);
    tw_value *end = m->loop ? tw_select(r, is_inside, inside, iterations) : iterations;
    tw_loop chunks =
        tw_begin_range(r, tw_select(r, is_inside, tw_index(r, 0), inside), end, 1, TW_NO_VALUES);
    chunks.spec.operands.items[TW_FOR_STEP] = length;
    m->first = chunks.index;
    m->count = tw_binary(r, TW_OP_MIN, tw_binary(r, TW_OP_SUB, end, m->first), length);
    tw_fetch_sources(m, capacity);
    r->location = m->root->location;
    if (m->model->counts_work) {
        tally_products(m);
    }
    tw_emit_microkernels(m);
    tw_end_loop(r, &chunks, TW_NO_VALUES);
    tw_end_loop(r, &segments, TW_NO_VALUES);
}

// The results are kept as matrices whose rows run along the columns.
static tw_type matrix_type(tw_dtype dtype, int32_t height, int32_t width) {
    return (tw_type){.dtype = dtype, .rank = 2, .shape = {height, width}};
}

// Into or out of that order, from a tile that would be a matrix with so many rows.
static tw_value *reordered(const tw_microkernel *m, tw_value *x, int32_t rows, tw_type to) {
    tw_rewriter *r = m->r;
    int32_t columns = (int32_t)(tw_elements(&x->type) / rows);
    if (m->row_axis > m->column_axis) {
        x = tw_reshape(r, x, matrix_type(x->type.dtype, rows, columns));
        x = tw_make(r, &(tw_op_spec){TW_OP_PERMUTE, TW_VALUES(x),
                                     matrix_type(x->type.dtype, columns, rows),
                                     .attrs = {[TW_ATTR_ORDER] = tw_order_with(0, 0, 1)}});
    }
    return tw_reshape(r, x, to);
}

static void allocate_sums(tw_microkernel *m, int index) {
    tw_rewriter *r = m->r;
    tw_type matrix = matrix_type(m->results.items[index]->type.dtype, m->rows, m->columns);
    tw_layout *l = &m->sums[index];
    *l = (tw_layout){tw_alloc(r, matrix), matrix.dtype, tw_index(r, 0), tw_index(r, 0)};
    for (int axis = 0; axis < m->tile.rank; axis++) {
        tw_lay_out_axis(l, &m->tile, axis, tw_stride(r, l->array, axis == m->column_axis));
    }
    if (m->loop) {
        tw_value *initial = tw_initial_values(r, m->loop).items[index];
        tw_store_whole(r, l->array, reordered(m, initial, m->columns, matrix));
        tw_node_of(m, m->carried.items[index])->memory = l;
    }
    tw_op_spec needed = {TW_OP_DIM, TW_VALUES(l->array), tw_scalar_type(TW_I64),
                         .attrs = {[TW_ATTR_NEEDED] = m->rows > 1 && !m->mixes_results}};
    m->needed_rows =
        tw_binary(r, TW_OP_MAX, index ? m->needed_rows : tw_index(r, 0), tw_make(r, &needed));
}

static void replace_root(tw_microkernel *m) {
    tw_rewriter *r = m->r;
    m->sums = TW_NEW(r->context, tw_layout, m->results.count);
    for (int i = 0; i < m->results.count; i++) {
        allocate_sums(m, i);
    }
    run_in_chunks(m, m->loop ? tw_count_iterations(r, m->loop) : tw_index(r, 1));
    tw_values results = {0};
    for (const tw_layout *l = m->sums; l < m->sums + m->results.count; l++) {
        tw_value *matrix = tw_load_whole(r, l->array, matrix_type(l->dtype, m->rows, m->columns));
        TW_PUSH(r->context, &results, reordered(m, matrix, m->rows, m->tile));
    }
    TW_INVARIANT(results.count > 0);
    if (m->loop) {
        tw_map_results(r, m->loop, results);
    } else {
        tw_map(r, tw_result(m->root), results.items[0]);
    }
}

// They must be tiles of numbers, of one shape.
static bool find_results(tw_microkernel *m) {
    bool are_alike = true;
    for (int i = 0; i < m->root->results.count; i++) {
        if (!m->loop || tw_result_is_live(&m->r->live, m->loop, i)) {
            tw_value *x = m->loop ? tw_yielded(m->loop, 0, i) : tw_result(m->root);
            m->tile = m->results.count ? m->tile : x->type;
            are_alike &= tw_is_tile(&x->type) && tw_same_shape(&x->type, &m->tile) &&
                         tw_bytes(x->type.dtype) > 1 && tw_bytes(x->type.dtype) <= 4;
            TW_PUSH(m->r->context, &m->results, x);
            if (m->loop) {
                TW_PUSH(m->r->context, &m->carried, tw_carried(m->loop, i));
            }
        }
    }
    return are_alike && m->results.count > 0;
}

// A gemm is quicker at bytes that need no unpacking and are only added up.
static bool is_plain_product(const tw_microkernel *m) {
    bool is_plain = true;
    for (int i = 0; i < m->products.count; i++) {
        const tw_contraction_plan *c = m->products.items[i];
        const tw_value *sum = tw_result(c->op);
        bool is_result = false;
        for (int k = 0; k < m->results.count; k++) {
            for (const tw_value *x = tw_without_reshape(m->results.items[k]);
                 tw_defined_by(x, TW_OP_MMA); x = tw_without_reshape(tw_operand(x->op, 2))) {
                is_result |= x == sum;
            }
        }
        is_plain &= is_result && sum->type.dtype == TW_I32 &&
                    tw_trace_operand(c->factors[TW_WEIGHTS]).tile == c->packed->value;
    }
    return is_plain;
}

static bool try_microkernels(tw_rewriter *r, const tw_op *root) {
    former *f = r->state;
    const tw_op *loop = root->opcode == TW_OP_FOR ? root : NULL;
    tw_microkernel start = {r, f->model, &f->indices, f->is_carried, &f->nodes, root, loop};
    if (!find_results(&start) ||
        (loop && !(tw_may_contract(loop) && tw_can_run_apart(loop, f->is_carried)))) {
        return false;
    }
    for (int axis = start.tile.rank - 1; axis >= 0; axis--) {
        tw_microkernel *m = TW_NEW(r->context, tw_microkernel, 1);
        *m = start;
        m->column_axis = axis;
        m->columns = m->tile.shape[axis];
        m->rows = (int32_t)(tw_elements(&m->tile) / m->columns);
        m->row_axis = -1;
        for (int other = 0; other < m->tile.rank && m->rows > 1; other++) {
            m->row_axis = other != axis && m->tile.shape[other] == m->rows ? other : m->row_axis;
        }
        if (m->columns % f->model->lanes == 0 && (m->rows == 1 || m->row_axis >= 0) &&
            tw_survey(m) && !is_plain_product(m)) {
            replace_root(m);
            return true;
        }
    }
    return false;
}

static void form_microkernels(tw_rewriter *r, const tw_op *op) {
    bool is_root =
        op->opcode == TW_OP_FOR ? tw_loop_index(op)->type.dtype != TW_U64 : op->opcode == TW_OP_MMA;
    tw_rule *rule = r->rule;
    r->rule = tw_clone; // for the iterations that produce panels
    bool is_formed = is_root && try_microkernels(r, op);
    r->rule = rule;
    if (!is_formed) {
        tw_clone(r, op);
    }
}

tw_function *tw_form_microkernels(const tw_function *function, const tw_machine_model *model) {
    bool has_quantised = tw_reads_quantised(function->body);
    former f = {model};
    if (has_quantised) {
        f = (former){model, tw_analyze_indices(function),
                     TW_NEW(function->context, bool, function->value_count)};
    }
    return tw_rewrite(tw_new_rewriter(function, has_quantised ? form_microkernels : tw_clone, &f));
}
