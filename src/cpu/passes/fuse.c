// Turns bufferized tiles into nests of loops over their elements: see nest.h. Neighbouring writes
// of one shape share a nest, and the expressions that they write are computed inside it. A loop
// ends where all its stores do.
//
// Afterwards there are no tiles, and memory is touched only by read, write, atomic, copy and gemm.
#include "analysis/alias.h"
#include "cpu/passes/group.h"
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"
#include "ir/element.h"
#include "passes/remarks.h"

typedef struct {
    tw_nest nest;
    tw_indices indices;
    tw_write_group group;
    int lanes;
    // Of the group being emitted.
    int64_t extents[TW_MAX_RANK];
    int copies; // of the body, for the unrolled axis
} fuser;

static tw_opcode combiner_of(const tw_op *reduction) {
    TW_INVARIANT(reduction);
    return (tw_opcode)reduction->attrs[TW_ATTR_COMBINER];
}

static tw_value *identity_of(tw_rewriter *r, const tw_op *reduction) {
    TW_INVARIANT(reduction);
    tw_dtype dtype = tw_result(reduction)->type.dtype;
    return tw_const(r, tw_scalar_type(dtype), tw_identity(combiner_of(reduction), dtype, false));
}

// The nest's axis along which the write reduces, or -1.
static int reduced_axis(const tw_op *write) {
    const tw_op *reduction = tw_stored_reduction(write);
    int position = reduction ? 0 : -1;
    for (int axis = 0; reduction && axis < reduction->attrs[TW_ATTR_AXIS]; axis++) {
        position += tw_operand(reduction, 0)->type.shape[axis] > 1;
    }
    return position;
}

static tw_axes written_axes(const tw_nest *nest, const tw_op *write) {
    int axis = reduced_axis(write);
    return tw_all_axes(nest) & (axis < 0 ? ~0U : ~(1U << axis));
}

static void choose_copy(fuser *f, int copy) {
    if (f->copies > 1) {
        f->nest.index[f->nest.rank - 1] = tw_index(f->nest.r, copy);
    }
}

static void emit_atomic(tw_nest *nest, const tw_op *atomic) {
    tw_op_spec spec = tw_spec_like(atomic);
    tw_value *x[TW_ATOMIC_FALLBACK + 1] = {tw_mapped_operand(nest->r, atomic, 0)};
    for (int i = TW_ATOMIC_OFFSET; i <= TW_ATOMIC_FALLBACK; i++) {
        x[i] = tw_element_of(nest, tw_operand(atomic, i), tw_all_axes(nest));
    }
    spec.operands = (tw_values){x, TW_COUNT(x), 0};
    spec.type = x[TW_ATOMIC_VALUE]->type;
    nest->r->location = atomic->location;
    tw_emit(nest->r, &spec);
}

// A reduction across rows keeps its running result in memory, which the first row starts.
static tw_value *reduce_in_memory(tw_nest *nest, const tw_op *write, tw_pointer at, tw_value *x) {
    tw_rewriter *r = nest->r;
    const tw_op *reduction = tw_stored_reduction(write);
    tw_value *is_first = tw_binary_with(r, TW_OP_EQ, nest->index[reduced_axis(write)], 0);
    tw_value *identity = identity_of(r, reduction);
    return tw_binary(r, combiner_of(reduction),
                     tw_select(r, is_first, identity, tw_read_at(r, at, identity)), x);
}

// Whether the write carries a running result through the innermost loop.
static bool carries(const fuser *f, const tw_op *write) {
    return tw_stored_scan(write)
               ? f->copies == 1
               : tw_stored_reduction(write) && reduced_axis(write) == f->nest.vector_axis;
}

static const tw_op *combining(const tw_op *write) {
    return tw_stored_scan(write) ? tw_stored_scan(write) : tw_stored_reduction(write);
}

// Does a write's share of the innermost loop's body. All its copies are computed before any is
// written, so that the writes can become one. `partials` is for what it carries.
static void emit_write(fuser *f, const tw_op *write, tw_value **partials) {
    tw_nest *nest = &f->nest;
    tw_rewriter *r = nest->r;
    const tw_op *maker = combining(write);
    int axis = reduced_axis(write);
    bool is_across_rows = axis >= 0 && axis < nest->vector_axis;
    tw_value *x[TW_MOST_INTERLEAVED];
    tw_pointer pointers[TW_MOST_INTERLEAVED];
    int count = 0;
    tw_value *last = NULL;
    for (int copy = 0; copy < f->copies; copy++) {
        choose_copy(f, tw_runs_backwards(write) ? f->copies - 1 - copy : copy);
        if (write->opcode == TW_OP_ATOMIC) {
            emit_atomic(nest, write);
            continue;
        }
        tw_value *element = tw_element_of(nest, tw_traversed_tile(write), tw_all_axes(nest));
        r->location = (maker ? maker : write)->location;
        if (partials && carries(f, write)) {
            element = partials[copy] = tw_binary(r, combiner_of(maker), partials[copy], element);
        } else if (maker && !is_across_rows && last) {
            element = tw_binary(r, combiner_of(maker), last, element);
        }
        last = element;
        if (axis < 0 || is_across_rows || (axis > nest->vector_axis && copy == f->copies - 1)) {
            pointers[count] = tw_pointer_to(nest, write, written_axes(nest, write));
            x[count] =
                is_across_rows ? reduce_in_memory(nest, write, pointers[count], element) : element;
            count++;
        }
        if (axis < 0) {
            TW_PUSH(r->context, &nest->stored,
                    (tw_stored_element){write, nest->index[tw_max(nest->rank - 1, 0)], element});
        }
    }
    for (int i = 0; i < count; i++) {
        tw_write_at(r, pointers[i], x[i]);
    }
}

// How far along one of the nest's axes anything is written.
static tw_value *end_of_axis(fuser *f, int axis) {
    tw_nest *nest = &f->nest;
    tw_value *most = NULL;
    for (int i = 0; i < f->group.count; i++) {
        const tw_op *write = f->group.writes[i];
        tw_axes axes = written_axes(nest, write);
        if (write->opcode != TW_OP_STORE || (tw_runs_backwards(write) && axis == nest->rank - 1) ||
            !(axes >> axis & 1)) {
            return tw_index(nest->r, f->extents[axis]);
        }
        int own = -1;
        for (int passed = __builtin_popcount(axes & ((2U << axis) - 1)); passed > 0;) {
            passed -= tw_last_operand(write)->type.shape[++own] > 1;
        }
        tw_value *end = tw_valid_extent(nest, write, own);
        if (end == tw_index(nest->r, f->extents[axis])) {
            return end;
        }
        most = most && most != end ? tw_binary(nest->r, TW_OP_MAX, most, end) : end;
    }
    return most;
}

static tw_loop begin_axis(fuser *f, int axis, tw_values initial) {
    tw_nest *nest = &f->nest;
    TW_INVARIANT(axis >= 0 && axis < TW_MAX_RANK);
    nest->end[axis] = end_of_axis(f, axis);
    tw_loop loop = tw_begin_range(nest->r, tw_index(nest->r, 0), nest->end[axis], 1, initial);
    loop.spec.attrs[TW_ATTR_NEST] = true;
    nest->index[axis] = loop.index;
    nest->depth[axis + 1] = nest->r->depth;
    return loop;
}

static void emit_row(fuser *f) {
    tw_nest *nest = &f->nest;
    tw_rewriter *r = nest->r;
    tw_value *partials[TW_MAX_GROUP * TW_MOST_INTERLEAVED];
    tw_values carried = {partials};
    int first[TW_MAX_GROUP] = {0};
    bool scans = false;
    for (int i = 0; i < f->group.count; i++) {
        first[i] = carried.count;
        for (int copy = 0; copy < f->copies && carries(f, f->group.writes[i]); copy++) {
            partials[carried.count++] = identity_of(r, combining(f->group.writes[i]));
            scans |= tw_stored_scan(f->group.writes[i]) != NULL;
        }
    }
    tw_loop loop = begin_axis(f, nest->vector_axis, carried);
    loop.spec.attrs[TW_ATTR_ORDERED] = scans;
    if (scans && tw_runs_backwards(f->group.writes[0])) {
        nest->index[nest->vector_axis] =
            tw_binary(r, TW_OP_SUB, tw_index(r, f->extents[nest->vector_axis] - 1), loop.index);
    }
    for (int i = 0; i < carried.count; i++) {
        partials[i] = loop.carried.items[i];
    }
    for (int i = 0; i < f->group.count; i++) {
        emit_write(f, f->group.writes[i], partials + first[i]);
    }
    tw_value **totals = tw_end_loop(r, &loop, carried).items;
    for (int i = 0; i < f->group.count; i++) {
        const tw_op *write = f->group.writes[i];
        for (int copy = 0; copy < f->copies && reduced_axis(write) == nest->vector_axis; copy++) {
            choose_copy(f, copy);
            tw_write_at(r, tw_pointer_to(nest, write, written_axes(nest, write)),
                        totals[first[i] + copy]);
        }
    }
}

static void emit_nest(fuser *f, const tw_type *tile) {
    tw_nest *nest = &f->nest;
    int rank = 0;
    int vector_axis = -1;
    for (int axis = 0; axis < tile->rank; axis++) {
        vector_axis = axis == tw_vector_axis(tile, f->lanes) ? rank : vector_axis;
        f->extents[rank] = tile->shape[axis];
        rank += tile->shape[axis] > 1;
    }
    TW_INVARIANT((rank > 0) == (vector_axis >= 0));
    f->copies = vector_axis < rank - 1 ? (int)f->extents[rank - 1] : 1;
    if (rank > 1 && 2 * f->extents[vector_axis] <= f->lanes) {
        tw_remark(nest->r, "the tile's rows are short: they fill %d of a vector's %d lanes",
                  (int)f->extents[vector_axis], f->lanes);
    }
    tw_start_nest(nest, rank, vector_axis);
    tw_loop loops[TW_MAX_RANK];
    for (int axis = 0; axis < vector_axis; axis++) {
        loops[axis] = begin_axis(f, axis, TW_NO_VALUES);
    }
    if (rank > 0) {
        emit_row(f);
    }
    for (int i = 0; rank == 0 && i < f->group.count; i++) {
        emit_write(f, f->group.writes[i], NULL);
    }
    for (int axis = vector_axis - 1; axis >= 0; axis--) {
        tw_end_loop(nest->r, &loops[axis], TW_NO_VALUES);
    }
}

static void emit_group(fuser *f) {
    tw_rewriter *r = f->nest.r;
    if (f->group.count > 0) {
        tw_location location = r->location;
        r->location = f->group.writes[0]->location;
        emit_nest(f, &tw_traversed_tile(f->group.writes[0])->type);
        f->group.count = 0;
        r->location = location;
    }
}

static bool takes_scalar_from_tile(const tw_op *op) {
    return (op->opcode == TW_OP_LOAD || op->opcode == TW_OP_GATHER ||
            op->opcode == TW_OP_RESHAPE) &&
           tw_is_scalar(&tw_result(op)->type);
}

static void fuse(tw_rewriter *r, const tw_op *op) {
    fuser *f = r->state;
    bool is_write = tw_is_nest_write(op);
    if (is_write && tw_can_overtake(r->from, &f->group, op)) {
        tw_write_group waiting = f->group;
        f->group = (tw_write_group){{op}, 1};
        emit_group(f);
        f->group = waiting;
        return;
    }
    bool reads_now = takes_scalar_from_tile(op) || op->opcode == TW_OP_READ;
    if (is_write ? !tw_can_join(r->from, &f->indices, &f->group, op)
                 : op->results.count == 0 || op->region_count > 0 || op->opcode == TW_OP_ATOMIC ||
                       (reads_now && tw_reads_group(r->from, &f->group, op))) {
        emit_group(f);
    }
    if (is_write) {
        f->group.writes[f->group.count++] = op;
    } else if (op->attrs[TW_ATTR_VECTORS]) {
        tw_clone_whole(r, op);
    } else if (takes_scalar_from_tile(op)) {
        tw_start_nest(&f->nest, 0, -1);
        tw_map(r, tw_result(op), tw_compute_element(&f->nest, op, 0));
    } else if (op->opcode != TW_OP_REDUCE &&
               (op->results.count == 0 || !tw_is_tile(&tw_result(op)->type))) {
        tw_clone(r, op);
    }
}

tw_function *tw_fuse(const tw_function *function, const tw_machine_model *model) {
    fuser f = {.indices = tw_analyze_indices(function), .lanes = model->lanes};
    tw_rewriter *r = tw_new_rewriter(function, fuse, &f);
    f.nest = (tw_nest){r, &f.indices};
    tw_rewrite(r);
    emit_group(&f);
    return r->to;
}
