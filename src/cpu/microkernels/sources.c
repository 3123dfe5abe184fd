// The tiles that a micro-kernel reads. One is read where it lies while it is inside its array. At
// an array's edge, or if it is computed, the loop's own body produces it in a panel, with the same
// unit axis, so that one micro-kernel serves both.
#include "analysis/alias.h"
#include "cpu/microkernels/microkernel.h"
#include "cpu/passes/contraction.h"
#include "cpu/passes/count_work.h"
#include "passes/box.h"

static bool is_invariant(const tw_microkernel *m, const tw_source *s) {
    return !m->loop || !tw_defined_inside(s->value, m->loop);
}

// Whether memory holds the same when the root is reached.
static bool can_read_again(const tw_microkernel *m, const tw_op *access) {
    if (m->loop) {
        return access->block == m->loop->regions[0];
    }
    enum { MAX_DISTANCE = 256 };
    const tw_op *op = access;
    for (int i = 0; op && op != m->root && i < MAX_DISTANCE; i++) {
        tw_op_class op_class = tw_ops[op->opcode].op_class;
        bool writes = op_class == TW_WRITES &&
                      tw_may_alias(m->r->from, tw_operand(op, 0), tw_operand(access, 0));
        op = writes || op->opcode == TW_OP_FENCE || op->region_count > 0 ? NULL : op->next;
    }
    return op == m->root;
}

static bool locate_load(tw_microkernel *m, tw_source *s, const tw_op *load) {
    tw_rewriter *r = m->r;
    tw_point first = {m->loop};
    s->array = tw_remake(r, tw_operand(load, 0), &first);
    tw_value *step = tw_index(r, 0);
    if (m->loop) {
        tw_bind(&first, tw_loop_index(m->loop), tw_mapped_operand(r, m->loop, TW_FOR_START));
        step = tw_cast(r, tw_mapped_operand(r, m->loop, TW_FOR_STEP), TW_I64);
    }
    s->holds = tw_binary_with(r, TW_OP_LE, step, INT32_MAX);
    bool is_found = s->array != NULL;
    for (int axis = 0; is_found && axis < s->value->type.rank; axis++) {
        const tw_value *origin = tw_operand(load, 1 + axis);
        int64_t slope = 0;
        s->origin[axis] = tw_remake(r, origin, &first);
        is_found = s->origin[axis] &&
                   (!m->loop || tw_find_slope(m->indices, m->loop, origin, &slope)) && slope >= 0 &&
                   slope <= INT32_MAX;
        s->steps[axis] = tw_binary_with(r, TW_OP_MUL, step, slope);
        s->reach[axis] = tw_index_reach(r, tw_unwidened(origin), s->array, axis);
    }
    return is_found;
}

// Its tiles must lie end to end along the outermost axis that K runs along.
static bool locate_gather(tw_microkernel *m, tw_source *s, const tw_op *gather) {
    tw_rewriter *r = m->r;
    const tw_type *tile = &s->value->type;
    uint32_t depth = tw_digits_from(m, &s->position, TW_BY_DEPTH);
    int along = 0;
    while (along < tile->rank && !(depth >> tw_first_digit(tile, along))) {
        along++;
    }
    tw_domain domain = tw_tile_domain(r, m->indices, *tile);
    if (along == tile->rank) {
        return false;
    }
    if (m->loop) {
        tw_extend_domain(&domain, m->loop, along, tw_count_iterations(r, m->loop));
    }
    tw_box box;
    if (!tw_find_box(&domain, gather, tw_same_axes(&domain), &box)) {
        return false;
    }
    s->array = box.view;
    s->holds = box.holds;
    for (int axis = 0; axis < tile->rank; axis++) {
        s->origin[axis] = box.origin[axis];
        s->steps[axis] = tw_index(r, m->loop && axis == along ? tile->shape[axis] : 0);
        s->reach[axis] = tw_dim(r, box.view, axis);
    }
    return true;
}

void tw_locate_source(tw_microkernel *m, tw_source *s) {
    tw_rewriter *r = m->r;
    const tw_op *op = s->value->op;
    const tw_type *tile = &s->value->type;
    s->unit_axis = tw_inner_axis(tile);
    if (!op || (op->opcode != TW_OP_LOAD && op->opcode != TW_OP_GATHER) || !can_read_again(m, op) ||
        !(op->opcode == TW_OP_LOAD ? locate_load : locate_gather)(m, s, op)) {
        s->array = NULL;
        return;
    }
    TW_INVARIANT(tile->rank >= 0 && tile->rank <= TW_MAX_RANK);
    bool knows_unit = false;
    for (int axis = tile->rank - 1; axis >= 0; axis--) {
        bool is_unit = tw_stride(r, s->array, axis) == tw_index(r, tw_bytes(tile->dtype));
        if (is_unit && tile->shape[axis] > 1) {
            s->unit_axis = axis;
            return;
        }
        knows_unit |= is_unit;
    }
    // Where only the run knows the strides, the last is likely to be the unit one.
    s->unit_axis = !knows_unit && s->unit_axis == tile->rank - 1 ? s->unit_axis : -1;
    if (s->unit_axis >= 0) {
        tw_value *stride = tw_stride(r, s->array, s->unit_axis);
        s->holds = tw_binary(r, TW_OP_AND, s->holds,
                             tw_binary_with(r, TW_OP_EQ, stride, tw_bytes(tile->dtype)));
    }
}

// Whether the axis is the results' rows, and nothing else.
static bool runs_along_rows(tw_microkernel *m, const tw_source *s, int axis) {
    tw_position rows = tw_counted(&m->origins[TW_BY_ROW], m->rows);
    const tw_type *tile = &s->value->type;
    if (tile->shape[axis] != m->rows || tw_node_of(m, s->value)->is_irregular) {
        return false;
    }
    tw_position same = tw_splice(s->position, tw_first_digit(tile, axis), rows.count, &rows);
    return tw_same_position(&same, &s->position);
}

static tw_value *count_inside(tw_microkernel *m, tw_source *s, tw_value *iterations,
                              tw_value *rows) {
    tw_rewriter *r = m->r;
    tw_value *starts_inside = s->holds;
    s->bytes = tw_index(r, tw_bytes(s->value->type.dtype));
    for (int axis = 0; axis < s->value->type.rank; axis++) {
        tw_value *extent =
            runs_along_rows(m, s, axis) ? rows : tw_index(r, s->value->type.shape[axis]);
        s->bytes = tw_binary(r, TW_OP_MUL, s->bytes, extent);
        tw_value *last =
            tw_binary(r, TW_OP_SUB, tw_binary_with(r, TW_OP_MAX, s->reach[axis], 0), extent);
        starts_inside =
            tw_binary(r, TW_OP_AND, starts_inside,
                      tw_in_range(r, s->origin[axis], tw_binary_with(r, TW_OP_ADD, last, 1)));
        if (!tw_is_zero(s->steps[axis])) {
            tw_value *room = tw_binary(r, TW_OP_SUB, last, s->origin[axis]);
            iterations = tw_binary(
                r, TW_OP_MIN, iterations,
                tw_binary_with(r, TW_OP_ADD, tw_binary(r, TW_OP_DIV, room, s->steps[axis]), 1));
        }
    }
    return tw_select(r, starts_inside, tw_binary_with(r, TW_OP_MAX, iterations, 0), tw_index(r, 0));
}

tw_value *tw_count_inside(tw_microkernel *m, tw_value *iterations, tw_value *rows) {
    tw_rewriter *r = m->r;
    tw_value *least = iterations;
    for (int i = 0; i < m->sources.count; i++) {
        tw_source *s = m->sources.items[i];
        if (s->array) {
            s->inside = count_inside(m, s, iterations, rows);
            least = tw_select(r, tw_binary_with(r, TW_OP_EQ, s->inside, 0), least,
                              tw_binary(r, TW_OP_MIN, least, s->inside));
        }
    }
    return least;
}

// A source's memory for a chunk, as values that an `if` can give.
enum { ARRAY, OFFSET, ADVANCE, STRIDES };
typedef struct {
    tw_value *items[STRIDES + TW_MAX_RANK];
} memory;

static memory in_array(const tw_microkernel *m, const tw_source *s) {
    tw_rewriter *r = m->r;
    tw_value *zero = tw_index(r, 0);
    memory found = {{tw_view_of(r, s->array, zero, 0, NULL, NULL), zero, zero}};
    tw_value **x = found.items;
    for (int axis = 0; axis < s->value->type.rank; axis++) {
        x[OFFSET] = tw_advance(r, x[OFFSET], s->origin[axis], s->array, axis);
        x[ADVANCE] = tw_advance(r, x[ADVANCE], s->steps[axis], s->array, axis);
        x[STRIDES + axis] = tw_stride(r, s->array, axis);
    }
    x[OFFSET] = tw_binary(r, TW_OP_ADD, x[OFFSET], tw_binary(r, TW_OP_MUL, m->first, x[ADVANCE]));
    return found;
}

static memory new_panel(const tw_microkernel *m, const tw_source *s, int64_t capacity) {
    tw_rewriter *r = m->r;
    const tw_type *tile = &s->value->type;
    TW_INVARIANT(tile->rank >= 0 && tile->rank <= TW_MAX_RANK);
    int64_t count = is_invariant(m, s) ? 1 : capacity;
    tw_value *array = tw_alloc(r, tw_vector_type(tile->dtype, (int)(count * tw_elements(tile))));
    memory panel = {{tw_view_of(r, array, tw_index(r, 0), 0, NULL, NULL), tw_index(r, 0)}};
    int64_t bytes = tw_bytes(tile->dtype) * (s->unit_axis < 0 ? 1L : tile->shape[s->unit_axis]);
    for (int axis = tile->rank - 1; axis >= 0; axis--) {
        panel.items[STRIDES + axis] =
            tw_index(r, axis == s->unit_axis ? tw_bytes(tile->dtype) : bytes);
        bytes *= axis == s->unit_axis ? 1 : tile->shape[axis];
    }
    panel.items[ADVANCE] = tw_index(r, count > 1 ? bytes : 0);
    return panel;
}

static void store_tile(tw_rewriter *r, const tw_source *s, const memory *panel,
                       tw_value *iteration) {
    const tw_type *tile = &s->value->type;
    tw_value *dims[TW_MAX_RANK];
    for (int axis = 0; axis < tile->rank; axis++) {
        dims[axis] = tw_index(r, tile->shape[axis]);
    }
    tw_value *offset = tw_binary(r, TW_OP_MUL, iteration, panel->items[ADVANCE]);
    tw_store_whole(
        r, tw_view_of(r, panel->items[ARRAY], offset, tile->rank, dims, panel->items + STRIDES),
        tw_mapped(r, s->value));
}

// Fills the panels that have an array. What the iterations do besides is dead.
static void produce(tw_microkernel *m, tw_source *const *sources, const memory *panels,
                    int number) {
    tw_rewriter *r = m->r;
    for (int is_in_loop = 0; is_in_loop <= (m->loop != NULL); is_in_loop++) {
        tw_loop loop = {.index = tw_index(r, 0)};
        if (is_in_loop) {
            loop = tw_begin_range(r, loop.index, m->count, 1, TW_NO_VALUES);
            tw_value *iteration = tw_binary(r, TW_OP_ADD, m->first, loop.index);
            tw_map_iteration(r, m->loop, tw_index_in_iteration(r, m->loop, iteration),
                             tw_initial_values(r, m->loop));
            tw_rewrite_iteration(r, m->loop);
        }
        for (int i = 0; i < number; i++) {
            if (panels[i].items[ARRAY] && is_invariant(m, sources[i]) != is_in_loop) {
                store_tile(r, sources[i], &panels[i], loop.index);
            }
        }
        tw_end_loop(r, &loop, TW_NO_VALUES);
    }
}

static memory in_array_or_panel(tw_microkernel *m, tw_source *s, int64_t capacity) {
    tw_rewriter *r = m->r;
    int number = STRIDES + s->value->type.rank;
    memory choices[] = {in_array(m, s), new_panel(m, s, capacity)};
    tw_value *is_inside =
        tw_binary(r, TW_OP_LE, tw_binary(r, TW_OP_ADD, m->first, m->count), s->inside);
    tw_op_spec choice = {TW_OP_IF, .operands = TW_VALUES(is_inside)};
    for (int side = 0; side < 2; side++) {
        choice.regions[side] = tw_open_block(r);
        if (side) {
            produce(m, &s, &choices[side], 1);
        } else if (m->model->counts_work) {
            tw_tally(r, tw_traffic_counter(r->to, s->array, false),
                     tw_binary(r, TW_OP_MUL, m->count, s->bytes));
        }
        tw_close_block(r, (tw_values){choices[side].items, number, 0});
    }
    tw_value **chosen = tw_emit(r, &choice)->results.items;
    for (int i = 0; i < number; i++) {
        bool is_unit = i == STRIDES + s->unit_axis && s->unit_axis >= 0;
        choices[1].items[i] = is_unit ? choices[1].items[i] : chosen[i];
    }
    return choices[1];
}

void tw_fetch_sources(tw_microkernel *m, int64_t capacity) {
    memory *produced = TW_NEW(m->r->context, memory, m->sources.count);
    for (int i = 0; i < m->sources.count; i++) {
        tw_source *s = m->sources.items[i];
        const tw_type *tile = &s->value->type;
        memory found = s->array ? in_array_or_panel(m, s, capacity)
                                : (produced[i] = new_panel(m, s, capacity));
        s->layout =
            (tw_layout){found.items[ARRAY], tile->dtype, found.items[OFFSET], found.items[ADVANCE]};
        for (int axis = 0; axis < tile->rank; axis++) {
            tw_lay_out_axis(&s->layout, tile, axis, found.items[STRIDES + axis]);
        }
    }
    produce(m, m->sources.items, produced, m->sources.count);
}
