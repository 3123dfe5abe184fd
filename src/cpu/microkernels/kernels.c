// The loops of a micro-kernel: over groups of columns, strips of rows, and a chunk's iterations.
#include "cpu/microkernels/microkernel.h"

enum {
    MOST_ROWS = 6, // of a micro-tile
    // Bounds on what a chunk takes: a group's panels, which stay in the level-1 cache; the input,
    // for the level-2 cache; and any source, or row of the input.
    GROUP_PANEL_BYTES = 20 << 10,
    INPUT_BYTES = 256 << 10,
    SOURCE_BYTES = 1 << 20,
};

typedef struct {
    int rows, vector_bits; // the micro-tile has 2^vector_bits vectors in a row
    bool has_panels;
    bool streams; // it reads rows of weights from end to end, and keeps its sums in registers
} shape;

static int32_t group_width(const tw_microkernel *m, shape s) {
    return m->model->lanes << s.vector_bits;
}

// Chooses the products' methods too.
static shape choose_shape(tw_microkernel *m, int rows) {
    enum { ENOUGH_ACCUMULATORS = 4 };
    shape s = {rows, .has_panels = rows > TW_FEW_ROWS};
    s.streams = !s.has_panels && !tw_runs_along_columns(m, m->products.items[0]->packed);
    int most_rows = MOST_ROWS;
    for (int i = 0; i < m->products.count; i++) {
        const tw_method *t = &m->products.items[i]->method;
        tw_choose_method(m, m->products.items[i], rows, s.has_panels);
        // A zero point takes a row of registers, and products that are added apart another.
        most_rows = (int)tw_min(most_rows, MOST_ROWS - (t->zero_point != 0) -
                                               (t->short_steps || t->parts > 1));
    }
    const tw_lanes *lanes = &m->products.items[0]->method.lanes;
    int accumulators = rows;
    for (int bit = 0; bit < lanes->count; bit++) {
        accumulators <<= lanes->labels[bit] < TW_COLUMN_LABEL;
    }
    int vectors =
        s.has_panels ? m->model->registers / 8 : (int)tw_max(ENOUGH_ACCUMULATORS / accumulators, 1);
    s.vector_bits = (int)tw_min(tw_log2(vectors), tw_log2(m->columns / m->model->lanes));
    if (s.has_panels) {
        int strips = (rows + most_rows - 1) / most_rows;
        s.rows = (rows + strips - 1) / strips;
    }
    return s;
}

int64_t tw_chunk_capacity(tw_microkernel *m, bool has_many_rows) {
    int64_t count = m->loop ? tw_iteration_bound(m->indices, m->loop) : 1;
    for (int i = 0; i < m->sources.count; i++) {
        const tw_type *tile = &m->sources.items[i]->value->type;
        count = tw_min(count, SOURCE_BYTES / (tw_elements(tile) * tw_bytes(tile->dtype)));
    }
    for (int i = 0; i < m->products.count; i++) {
        const tw_value *weights = m->products.items[i]->factors[TW_WEIGHTS];
        count =
            tw_min(count, SOURCE_BYTES / 4 / tw_max(tw_elements(&weights->type) / m->columns, 1));
    }
    if (has_many_rows && m->rows > TW_FEW_ROWS && m->fits_panels) {
        int64_t width = group_width(m, choose_shape(m, m->rows));
        int64_t panel_bytes = 0;
        for (int i = 0; i < m->products.count; i++) {
            const tw_contraction_plan *c = m->products.items[i];
            int64_t bytes = tw_elements(&c->factors[TW_WEIGHTS]->type) / m->columns *
                            tw_bytes(c->method.dtypes[TW_WEIGHTS]);
            panel_bytes += width * bytes;
            count = tw_min(
                count, tw_min(GROUP_PANEL_BYTES / panel_bytes, INPUT_BYTES / (m->rows * bytes)));
        }
    }
    return tw_max(count, 1);
}

// The digits of one vector's columns. Memory is quickest when each of the rows that are read side
// by side goes on in the next group's, so the lanes of a micro-kernel that streams are far apart.
static tw_position columns_of(const tw_microkernel *m, shape s, tw_value *group, int vector) {
    tw_position p = tw_counted(group, m->columns / group_width(m, s));
    tw_position lanes = {.count = tw_lane_bits_of(m)};
    tw_position vectors = {.count = s.vector_bits};
    for (int bit = 0; bit < lanes.count; bit++) {
        lanes.digits[bit] = tw_lane_bit(bit);
    }
    tw_fix_digits(&vectors, (1U << s.vector_bits) - 1, vector);
    p.lane_bits = lanes.count;
    return tw_splice(tw_splice(p, 0, 0, &vectors),
                     s.streams ? tw_log2(m->columns) - lanes.count : 0, 0, &lanes);
}

// Rows past the last repeat it. All is read before anything is written, so they do no harm.
static tw_position *micro_tile(const tw_microkernel *m, shape s, tw_value *first_row,
                               tw_value *group) {
    tw_rewriter *r = m->r;
    tw_position *positions = TW_NEW(r->context, tw_position, s.rows << s.vector_bits);
    for (int i = 0; i < s.rows << s.vector_bits; i++) {
        tw_value *row = tw_binary_with(r, TW_OP_ADD, first_row, i >> s.vector_bits);
        row = i >> s.vector_bits
                  ? tw_binary(r, TW_OP_MIN, row, tw_binary_with(r, TW_OP_SUB, m->needed_rows, 1))
                  : row;
        tw_position rows = tw_counted(row, m->rows);
        tw_position columns = columns_of(m, s, group, i);
        positions[i] = tw_result_position(m, &rows, &columns);
    }
    return positions;
}

// Each of these lists has the micro-tile's vectors for one result after another.
static tw_values evaluate_all(tw_microkernel *m, tw_values old, const tw_position *positions,
                              int count) {
    tw_values vectors = {0};
    for (int i = 0; i < count * old.count; i++) {
        TW_PUSH(m->r->context, &vectors,
                tw_evaluate_lanes(m, old.items[i / count], &positions[i % count]));
    }
    return vectors;
}

static void write_sums(const tw_microkernel *m, tw_values vectors, const tw_position *positions,
                       int count) {
    tw_rewriter *r = m->r;
    for (int i = 0; i < vectors.count; i++) {
        const tw_layout *sums = &m->sums[i / count];
        tw_write_lanes(r, sums, tw_index(r, 0), &positions[i % count],
                       tw_cast(r, vectors.items[i], sums->dtype));
    }
}

// Takes one micro-tile through the iterations, or only through `iteration` if that is not NULL.
static void run_micro_tile(tw_microkernel *m, shape s, tw_value *first_row, tw_value *group,
                           tw_value *iteration) {
    tw_rewriter *r = m->r;
    int count = s.rows << s.vector_bits;
    const tw_position *positions = micro_tile(m, s, first_row, group);
    m->iteration = first_row; // sums do not advance, so any value will do that recalls nothing
    tw_values sums = s.streams ? evaluate_all(m, m->carried, positions, count) : TW_NO_VALUES;
    bool carries = sums.count > 0;
    tw_loop loop = iteration ? (tw_loop){.index = iteration}
                             : tw_begin_range(r, tw_index(r, 0), m->count, 1, sums);
    m->iteration = loop.index;
    for (int i = 0; i < sums.count; i++) {
        tw_assume_lanes(m, m->carried.items[i / count], &positions[i % count],
                        loop.carried.items[i]);
    }
    tw_position columns = columns_of(m, s, group, 0);
    for (int i = 0; !s.has_panels && i < m->products.count; i++) {
        tw_prefetch_weights(m, m->products.items[i]->packed, &columns);
    }
    if (s.has_panels) {
        tw_prefetch_inputs(m);
    }
    tw_contract(m, positions, count);
    sums = evaluate_all(m, m->results, positions, count);
    write_sums(m, carries ? TW_NO_VALUES : sums, positions, count);
    write_sums(m, tw_end_loop(r, &loop, carries ? sums : TW_NO_VALUES), positions, count);
}

static tw_loop begin_counting(tw_rewriter *r, tw_value *end, int step) {
    return tw_begin_range(r, tw_index(r, 0), end, step, TW_NO_VALUES);
}

// Weights that run along the columns are taken an iteration at a time, which is the order of
// memory.
static void emit_microkernel(tw_microkernel *m, int rows) {
    tw_rewriter *r = m->r;
    int64_t capacity = tw_chunk_capacity(m, rows > TW_FEW_ROWS);
    shape s = choose_shape(m, rows);
    tw_loop once = begin_counting(r, tw_index(r, 1), 1);
    once.spec.attrs[TW_ATTR_VECTORS] = r->has_vectors[r->depth] = r->is_parallel[r->depth] = true;
    if (m->fits_panels) {
        tw_pack_inputs(m, m->needed_rows, rows, capacity);
    }
    tw_loop iterations = s.has_panels || s.streams ? (tw_loop){0} : begin_counting(r, m->count, 1);
    tw_loop groups = tw_begin_loop(r, m->columns / group_width(m, s), 1, TW_NO_VALUES);
    if (s.has_panels) {
        tw_position columns = columns_of(m, s, groups.index, 0);
        tw_pack_weights(m, &columns, tw_log2(group_width(m, s)), capacity);
    }
    tw_loop strips = begin_counting(r, m->needed_rows, s.rows);
    run_micro_tile(m, s, strips.index, groups.index, iterations.index);
    tw_loop *loops[] = {&strips, &groups, &iterations, &once};
    for (int i = 0; i < TW_COUNT(loops); i++) {
        tw_end_loop(r, loops[i], TW_NO_VALUES);
    }
    tw_drop_panels(m);
}

// Chooses between the micro-kernel for up to so many rows and those for more.
static void emit_from(tw_microkernel *m, int rows) {
    tw_rewriter *r = m->r;
    if (rows >= m->rows || (rows > 1 && !m->fits_panels)) {
        emit_microkernel(m, (int)tw_min(rows, m->rows));
        return;
    }
    tw_op_spec choice = {TW_OP_IF,
                         .operands = TW_VALUES(tw_binary_with(r, TW_OP_LE, m->needed_rows, rows))};
    for (int side = 0; side < 2; side++) {
        choice.regions[side] = tw_open_block(r);
        if (side) {
            emit_from(m, rows == 1 ? TW_FEW_ROWS : m->rows);
        } else {
            emit_microkernel(m, rows);
        }
        tw_close_block(r, TW_NO_VALUES);
    }
    tw_emit(r, &choice);
}

void tw_emit_microkernels(tw_microkernel *m) {
    emit_from(m, 1);
}
