// Turns bufferized tiles into loops over vectors. Neighbouring writes of one shape share a nest,
// and the expressions that they write are computed inside it.
//
// Afterwards every tile is one vector, and memory is touched only by read, write, copy and gemm.
#include "analysis/alias.h"
#include "cpu/passes/ahead.h"
#include "cpu/passes/group.h"
#include "cpu/passes/lanes.h"
#include "cpu/passes/passes.h"
#include "cpu/passes/streaming.h"
#include "cpu/passes/window.h"
#include "ir/element.h"
#include "passes/build.h"
#include "passes/remarks.h"

// Four partial results hide the latency of a reduction's combiner, unless the rest of the work
// does so already.
enum { UNROLL = 4, MAX_UNROLLED_COST = 40 };
// A lower nest gains nothing from leaving out rows.
enum { LEAST_CLIPPED_ROWS = 16 };

typedef struct {
    tw_nest nest;
    tw_group group;
    const tw_op **hosts; // see tw_plan_streams
    bool *is_repeated;   // by an op's id: a broadcast reads its tile for many rows
    // Of the group being emitted.
    int64_t extents[TW_MAX_RANK];
    tw_streams streams;
} vectorizer;

static tw_opcode combiner_of(const tw_op *reduction) {
    return (tw_opcode)reduction->attrs[TW_ATTR_COMBINER];
}

static tw_value *identity_of(tw_rewriter *r, const tw_op *reduction) {
    tw_dtype dtype = tw_result(reduction)->type.dtype;
    return tw_const(r, tw_scalar_type(dtype), tw_identity(combiner_of(reduction), dtype, false));
}

static bool reduces_lanes(const tw_op *write) {
    const tw_op *reduction = tw_stored_reduction(write);
    return reduction &&
           reduction->attrs[TW_ATTR_AXIS] == tw_inner_axis(&tw_operand(reduction, 0)->type);
}

static tw_axes result_axes(const tw_nest *nest, const tw_op *reduction) {
    int position = 0;
    for (int axis = 0; axis < reduction->attrs[TW_ATTR_AXIS]; axis++) {
        position += tw_operand(reduction, 0)->type.shape[axis] > 1;
    }
    return tw_all_axes(nest) & ~(1U << position);
}

// A reduction across rows keeps its running result in the window, which the first row starts.
static void reduce_in_memory(tw_nest *nest, const tw_op *reduction, tw_value *window, tw_value *x) {
    tw_rewriter *r = nest->r;
    const tw_type *type = &tw_result(reduction)->type;
    tw_axes axes = result_axes(nest, reduction);
    tw_value *is_first = tw_binary_with(r, TW_OP_EQ, nest->index[__builtin_ctz(~axes)], 0);
    tw_value *so_far =
        tw_select(r, tw_as_vector(nest, is_first), tw_as_vector(nest, identity_of(r, reduction)),
                  tw_read_lanes(nest, window, type, axes));
    tw_write_lanes(nest, window, type, axes, tw_binary(r, combiner_of(reduction), so_far, x));
}

// Does each write's share of the current vector. `partials` has one for each reduction of lanes.
static void emit_vector(vectorizer *v, tw_value **partials) {
    tw_nest *nest = &v->nest;
    tw_rewriter *r = nest->r;
    for (int i = 0; i < v->group.count; i++) {
        const tw_op *write = v->group.writes[i];
        const tw_op *reduction = tw_stored_reduction(write);
        tw_value *x = tw_lanes_of(nest, tw_traversed_tile(write), tw_all_axes(nest)).value;
        r->location = write->location;
        if (write->opcode == TW_OP_SCATTER) {
            tw_scatter_lanes(nest, write);
        } else if (write->opcode == TW_OP_ATOMIC) {
            tw_add_lanes(nest, write);
        } else if (!reduction) {
            tw_store_lanes(nest, write, x);
        } else if (partials && reduces_lanes(write)) {
            x = tw_as_vector(nest, x);
            x = nest->mask
                    ? tw_select(r, nest->mask, x, tw_as_vector(nest, identity_of(r, reduction)))
                    : x;
            *partials = *partials ? tw_binary(r, combiner_of(reduction), *partials, x) : x;
            partials++;
        } else {
            reduce_in_memory(nest, reduction, nest->windows[write->id]->array,
                             tw_as_vector(nest, x));
        }
    }
}

// Emits the vectors of so many elements from `start` on, the k-th adding to the k-th set of partial
// results.
static void emit_vectors(vectorizer *v, tw_value *start, int64_t elements, tw_value **partials,
                         int per_set) {
    tw_nest *nest = &v->nest;
    for (int64_t done = 0; done < elements; done += nest->width, partials += per_set) {
        tw_start_vector(nest, tw_binary_with(nest->r, TW_OP_ADD, start, done),
                        (int)tw_min(elements - done, nest->width));
        tw_fetch_streams(nest, v->extents, &v->streams);
        emit_vector(v, partials);
    }
}

// How far along the nest's first axis anything is stored, or NULL if all of it counts.
static tw_value *needed_of_first_axis(const vectorizer *v) {
    tw_rewriter *r = v->nest.r;
    tw_value *most = NULL;
    for (int i = 0; i < v->group.count; i++) {
        const tw_op *write = v->group.writes[i];
        if (write->opcode != TW_OP_STORE || v->extents[0] < LEAST_CLIPPED_ROWS ||
            tw_defined_by(tw_root_array(tw_operand(write, 0)), TW_OP_ALLOC)) {
            return NULL;
        }
        int axis = 0;
        while (tw_last_operand(write)->type.shape[axis] == 1) {
            axis++;
        }
        tw_value *origin = tw_mapped_operand(r, write, 1 + axis);
        tw_value *room =
            tw_binary(r, TW_OP_SUB, tw_dim(r, tw_mapped_operand(r, write, 0), axis), origin);
        room =
            tw_select(r, tw_binary_with(r, TW_OP_LT, origin, 0), tw_index(r, v->extents[0]), room);
        most = most ? tw_binary(r, TW_OP_MAX, most, room) : room;
    }
    return tw_binary_with(r, TW_OP_MIN, most, v->extents[0]);
}

// Fills in and ends a loop along a row, and updates the partial results.
static void emit_loop(vectorizer *v, tw_loop loop, int64_t step, tw_values partials, int per_set) {
    for (int i = 0; i < partials.count; i++) {
        partials.items[i] = loop.carried.items[i];
    }
    emit_vectors(v, loop.index, step, partials.items, per_set);
    tw_values results = tw_end_loop(v->nest.r, &loop, partials);
    for (int i = 0; i < partials.count; i++) {
        partials.items[i] = results.items[i];
    }
}

static void emit_row(vectorizer *v) {
    tw_nest *nest = &v->nest;
    tw_rewriter *r = nest->r;
    int members[TW_MAX_GROUP];
    int count = 0;
    for (int i = 0; i < v->group.count; i++) {
        members[count] = i;
        count += reduces_lanes(v->group.writes[i]);
    }
    int unroll = count > 0 && tw_group_cost(&v->group) <= MAX_UNROLLED_COST ? UNROLL : 1;
    int64_t extent = v->extents[nest->rank - 1];
    int64_t step = (int64_t)unroll * nest->width;
    int64_t looped = extent > step ? extent / step * step : 0;
    tw_value *partials[UNROLL * TW_MAX_GROUP] = {0};
    if (looped > 0) {
        tw_values carried = {partials, unroll * count, 0};
        for (int i = 0; i < carried.count; i++) {
            const tw_op *reduction = tw_stored_reduction(v->group.writes[members[i % count]]);
            partials[i] = tw_as_vector(nest, identity_of(r, reduction));
        }
        tw_interior start = nest->rank == 1 && extent > (int64_t)UNROLL * nest->width
                                ? tw_find_interior_of_row(r, &v->group, nest->windows, step)
                                : (tw_interior){0};
        if (start.holds) {
            nest->interior = &start;
            emit_loop(v, tw_begin_range(r, tw_index(r, 0), start.length, step, carried), step,
                      carried, count);
            nest->interior = NULL;
            tw_value *end = needed_of_first_axis(v);
            end = end ? tw_binary_with(r, TW_OP_MIN, end, looped) : tw_index(r, looped);
            emit_loop(v, tw_begin_range(r, start.length, end, step, carried), step, carried, count);
        } else {
            emit_loop(v, tw_begin_loop(r, looped, step, carried), step, carried, count);
        }
    }
    emit_vectors(v, tw_index(r, looped), extent - looped, partials, count);
    for (int i = 0; i < count; i++) {
        const tw_op *reduction = tw_stored_reduction(v->group.writes[members[i]]);
        tw_value *total = partials[i];
        for (int set = 1; set < unroll && partials[set * count + i]; set++) {
            total = tw_binary(r, combiner_of(reduction), total, partials[set * count + i]);
        }
        tw_write_lanes(nest, nest->windows[v->group.writes[members[i]]->id]->array,
                       &tw_result(reduction)->type, result_axes(nest, reduction),
                       tw_reduce(r, total, 0, combiner_of(reduction)));
    }
}

static void emit_nest(vectorizer *v, const tw_type *tile) {
    tw_nest *nest = &v->nest;
    int rank = 0;
    for (int axis = 0; axis < tile->rank; axis++) {
        v->extents[rank] = tile->shape[axis];
        rank += tile->shape[axis] > 1;
    }
    if (rank > 1 && 2 * v->extents[rank - 1] <= nest->width) {
        tw_remark(nest->r, "the tile's rows are short: they fill %d of a vector's %d lanes",
                  (int)v->extents[rank - 1], nest->width);
    }
    tw_start_nest(nest, rank);
    tw_loop loops[TW_MAX_RANK];
    for (int axis = 0; axis < rank - 1; axis++) {
        tw_value *rows = axis == 0 ? needed_of_first_axis(v) : NULL;
        loops[axis] = rows ? tw_begin_range(nest->r, tw_index(nest->r, 0), rows, 1, TW_NO_VALUES)
                           : tw_begin_loop(nest->r, v->extents[axis], 1, TW_NO_VALUES);
        nest->index[axis] = loops[axis].index;
        nest->depth[axis + 1] = nest->r->depth;
    }
    if (rank > 0) {
        emit_row(v);
    } else {
        emit_vector(v, NULL);
    }
    for (int axis = rank - 2; axis >= 0; axis--) {
        tw_end_loop(nest->r, &loops[axis], TW_NO_VALUES);
    }
}

// A nest over one long row has its own way: see emit_row.
static void emit_versions(vectorizer *v, const tw_type *tile) {
    tw_rewriter *r = v->nest.r;
    bool is_large = tw_elements(tile) >= (int64_t)TW_LEAST_VERSIONED_VECTORS * v->nest.width;
    bool is_row = tw_inner_axis(tile) >= 0 &&
                  tile->shape[tw_inner_axis(tile)] == tw_elements(tile) &&
                  tw_elements(tile) > (int64_t)UNROLL * v->nest.width;
    tw_interior interior =
        is_large && !is_row ? tw_find_interior(r, &v->group, v->nest.windows) : (tw_interior){0};
    v->nest.interior = &interior;
    if (!interior.holds || tw_defined_by(interior.holds, TW_OP_CONST)) {
        emit_nest(v, tile);
    } else {
        tw_op_spec choice = {TW_OP_IF, .operands = TW_VALUES(interior.holds)};
        for (int side = 0; side < 2; side++, v->nest.interior = NULL) {
            choice.regions[side] = tw_open_block(r);
            emit_nest(v, tile);
            tw_close_block(r, TW_NO_VALUES);
        }
        tw_emit(r, &choice);
    }
    v->nest.interior = NULL;
}

static void open_window(vectorizer *v, const tw_op *access) {
    tw_nest *nest = &v->nest;
    nest->windows[access->id] = TW_NEW(nest->r->context, tw_window, 1);
    *nest->windows[access->id] =
        tw_open_window(nest->r, access, v->is_repeated[access->id] ? 0 : nest->width);
}

static void emit_group(vectorizer *v) {
    tw_rewriter *r = v->nest.r;
    if (v->group.count == 0) {
        return;
    }
    tw_location location = r->location;
    for (int i = 0; i < v->group.count; i++) {
        r->location = v->group.writes[i]->location;
        if (v->group.writes[i]->opcode == TW_OP_STORE) {
            open_window(v, v->group.writes[i]);
        }
    }
    v->streams = tw_plan_streams(r, &v->group, v->hosts);
    emit_versions(v, &tw_traversed_tile(v->group.writes[0])->type);
    for (int i = 0; i < v->group.count; i++) {
        r->location = v->group.writes[i]->location;
        if (v->group.writes[i]->opcode == TW_OP_STORE) {
            tw_write_back(r, v->group.writes[i], v->nest.windows[v->group.writes[i]->id]);
        }
    }
    v->group.count = 0;
    r->location = location;
}

static bool takes_scalar_from_tile(const tw_op *op) {
    return (op->opcode == TW_OP_LOAD || op->opcode == TW_OP_GATHER ||
            op->opcode == TW_OP_RESHAPE) &&
           tw_is_scalar(&tw_result(op)->type);
}

static void vectorize(tw_rewriter *r, const tw_op *op) {
    vectorizer *v = r->state;
    bool is_write = tw_is_nest_write(op);
    if (is_write && tw_can_overtake(r->from, &v->group, op)) {
        tw_group waiting = v->group;
        v->group = (tw_group){{op}, 1};
        emit_group(v);
        v->group = waiting;
        return;
    }
    // A whole alloc is its own window, so opening that reads nothing.
    bool reads_now = takes_scalar_from_tile(op) || op->opcode == TW_OP_READ ||
                     (op->opcode == TW_OP_LOAD && !tw_is_whole_alloc(op));
    if (is_write ? !tw_can_join(r->from, &v->group, op)
                 : op->results.count == 0 || op->region_count > 0 || op->opcode == TW_OP_ATOMIC ||
                       (reads_now && tw_reads_group(r->from, &v->group, op))) {
        emit_group(v);
    }
    if (op->opcode == TW_OP_LOAD) {
        open_window(v, op);
    }
    if (is_write) {
        v->group.writes[v->group.count++] = op;
    } else if (takes_scalar_from_tile(op)) {
        tw_start_nest(&v->nest, 0);
        tw_map(r, tw_result(op), tw_compute_lanes(&v->nest, op, 0).value);
    } else if (op->opcode == TW_OP_GEMM) {
        tw_clone_gemm(r, op);
    } else if (op->opcode != TW_OP_REDUCE &&
               (op->results.count == 0 || !tw_is_tile(&tw_result(op)->type))) {
        tw_clone(r, op);
    }
}

static void mark_repeated(const tw_value *tile, bool *is_repeated) {
    if (tw_is_tile(&tile->type) && tile->op && !is_repeated[tile->op->id]) {
        is_repeated[tile->op->id] = true;
        for (int i = 0; i < tile->op->operands.count; i++) {
            mark_repeated(tw_operand(tile->op, i), is_repeated);
        }
    }
}

static void note_broadcast(tw_op *op, void *is_repeated) {
    if (op->opcode == TW_OP_BROADCAST) {
        mark_repeated(tw_operand(op, 0), is_repeated);
    }
}

tw_function *tw_vectorize(const tw_function *function, const tw_machine_model *model) {
    vectorizer v = {.hosts = TW_NEW(function->context, const tw_op *, function->op_count),
                    .is_repeated = TW_NEW(function->context, bool, function->op_count)};
    tw_walk(function->body, note_broadcast, v.is_repeated);
    tw_rewriter *r = tw_new_rewriter(function, vectorize, &v);
    r->hoists_tiles = true;
    v.nest = (tw_nest){.r = r,
                       .width = model->lanes,
                       .windows = TW_NEW(function->context, tw_window *, function->op_count),
                       .streaming = tw_plan_streaming(function)};
    tw_rewrite(r);
    emit_group(&v);
    return r->to;
}
