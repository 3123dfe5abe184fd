// With many rows, what they share is computed once, into panels: the weights and the scales of a
// group of columns, in the order in which they are multiplied. So is an input that has to be
// converted, which all the groups share.
#include "cpu/microkernels/microkernel.h"
#include "passes/recompute.h"

enum { CACHE_LINE = 64, MOST_UNROLLED = 5 };

typedef struct {
    const tw_value *value;
    tw_contraction_plan *product; // if it is a factor
    int side;
    tw_position position; // surveyed
    int rows;             // at most
    // The digits in the order of memory. Those of the rows and of the group are left out.
    int order[TW_MAX_DIGITS], count;
    uint32_t listed;
} panel;

// Lists the digit from that origin with this number, or else all of them.
static void list_digits(const tw_microkernel *m, panel *p, tw_origin origin, int number) {
    for (int i = 0; i < p->position.count; i++) {
        const tw_digit *d = &p->position.digits[i];
        if (!(p->listed >> i & 1) && tw_origin_of(m, d) == origin &&
            (number < 0 || d->number == 1 << number)) {
            p->order[p->count++] = i;
            p->listed |= 1U << i;
        }
    }
}

static void choose_order(const tw_microkernel *m, panel *p, int within) {
    for (int i = 0; p->product && i < p->product->method.group.count; i++) {
        list_digits(m, p, TW_BY_DEPTH, p->product->method.group.labels[i]);
    }
    for (int i = 0; p->product && i < p->product->method.lanes.count; i++) {
        int label = p->product->method.lanes.labels[i];
        if (label < TW_COLUMN_LABEL) {
            list_digits(m, p, TW_BY_DEPTH, label);
        }
    }
    for (int i = 0; i < within; i++) {
        list_digits(m, p, TW_BY_COLUMN, i);
    }
    list_digits(m, p, TW_BY_DEPTH, -1);
    list_digits(m, p, TW_BY_OTHER, -1);
}

// The first digits are lanes. If there are too few, the vector is written with its repeats.
static int lane_digits(const panel *p, int lane_bits) {
    int count = 0;
    while (count < tw_min(lane_bits, p->count) && p->position.digits[p->order[count]].extent == 2) {
        count++;
    }
    return count;
}

static tw_layout *new_layouts(tw_microkernel *m, const panel *p, tw_dtype dtype, int lane_bits,
                              int64_t capacity) {
    tw_rewriter *r = m->r;
    int parts = p->product ? p->product->method.parts : 1;
    tw_layout *layouts = TW_NEW(r->context, tw_layout, parts);
    tw_layout *l = layouts;
    int64_t bytes = tw_bytes(dtype);
    int64_t vector_bytes = bytes << lane_bits;
    for (int i = 0, lanes = lane_digits(p, lane_bits); i <= p->count; i++) {
        bytes = i == lanes ? vector_bytes * parts : bytes;
        if (i < p->count) {
            l->strides[p->order[i]].factor = bytes;
            bytes *= p->position.digits[p->order[i]].extent;
        }
    }
    // An odd number of lines spreads the rows over the cache's sets.
    int64_t row_bytes = tw_round_up(bytes * capacity, CACHE_LINE) | CACHE_LINE;
    uint32_t rows = tw_digits_from(m, &p->position, TW_BY_ROW);
    for (int i = 0; i < p->position.count; i++) {
        l->strides[i].factor =
            rows >> i & 1 ? row_bytes * p->position.digits[i].number : l->strides[i].factor;
    }
    l->array = tw_alloc(
        r, tw_vector_type(dtype, (int)(row_bytes * (rows ? p->rows : 1) / tw_bytes(dtype))));
    l->dtype = dtype;
    l->advance = tw_index(r, bytes);
    for (int part = 0; part < parts; part++) {
        layouts[part] = *l;
        layouts[part].offset = tw_index(r, part * vector_bytes);
    }
    return layouts;
}

// `outer` has the digits of the row, or of the group of columns.
static void fill_iteration(tw_microkernel *m, const panel *p, const tw_layout *layouts,
                           int lane_bits, const tw_position *outer) {
    tw_position at = p->position;
    at.lane_bits = lane_bits;
    uint32_t unrolled = 0;
    uint32_t rolled = 0;
    for (int i = 0; i < at.count; i++) {
        at.digits[i] =
            p->listed >> i & 1 ? at.digits[i] : outer->digits[tw_log2(at.digits[i].number)];
    }
    for (int i = 0; i < p->count; i++) {
        tw_digit *d = &at.digits[p->order[i]];
        bool selects = p->product && tw_origin_of(m, d) == TW_BY_DEPTH &&
                       p->product->selectors & (uint32_t)d->number;
        if (i < lane_digits(p, lane_bits)) {
            *d = tw_lane_bit(i);
        } else {
            *(selects && __builtin_popcount(unrolled) < MOST_UNROLLED ? &unrolled : &rolled) |=
                1U << p->order[i];
        }
    }
    tw_loop loop = tw_begin_loop(m->r, tw_count_through(&at, rolled, NULL), 1, TW_NO_VALUES);
    tw_count_through(&at, rolled, loop.index);
    for (int step = 0; step < 1 << __builtin_popcount(unrolled); step++) {
        tw_fix_digits(&at, unrolled, step);
        for (int part = 0; part < (p->product ? p->product->method.parts : 1); part++) {
            tw_write_lanes(m->r, &layouts[part], m->iteration, &at,
                           p->product ? tw_factor_vector(m, p->product, p->side, part, &at)
                                      : tw_evaluate_lanes(m, p->value, &at));
        }
    }
    tw_end_loop(m->r, &loop, TW_NO_VALUES);
}

// For so many rows, or else for one group of columns.
static tw_layout *pack(tw_microkernel *m, panel p, tw_value *rows, const tw_position *column,
                       int within, int64_t capacity) {
    tw_rewriter *r = m->r;
    int group_bits = p.product ? p.product->method.group.count : 0;
    int lane_bits = tw_lane_bits_of(m) + group_bits;
    choose_order(m, &p, within);
    tw_layout *layouts = new_layouts(m, &p, group_bits ? TW_U8 : TW_F32, lane_bits, capacity);
    tw_loop row = rows ? tw_begin_range(r, tw_index(r, 0), rows, 1, TW_NO_VALUES) : (tw_loop){0};
    tw_position outer = rows ? tw_counted(row.index, m->rows) : *column;
    tw_loop iterations = tw_begin_range(r, tw_index(r, 0), m->count, 1, TW_NO_VALUES);
    m->iteration = iterations.index;
    if (p.product && !rows) {
        tw_prefetch_weights(m, p.product->packed, column);
    }
    fill_iteration(m, &p, layouts, lane_bits, &outer);
    tw_end_loop(r, &iterations, TW_NO_VALUES);
    tw_end_loop(r, &row, TW_NO_VALUES);
    return layouts;
}

// Whether its vectors can be read as they lie.
static bool is_ready(tw_microkernel *m, const tw_contraction_plan *c) {
    const tw_method *t = &c->method;
    const tw_value *x = c->factors[TW_INPUT];
    while (tw_node_of(m, x)->role == TW_COMPUTED && tw_only_rearranges(x->op)) {
        x = tw_operand(x->op, 0);
    }
    bool is_in_order = true;
    for (int i = 0; i < t->group.count + t->lanes.count; i++) {
        int label = i < t->group.count ? t->group.labels[i] : t->lanes.labels[i - t->group.count];
        is_in_order &= label == i || label >= TW_COLUMN_LABEL;
    }
    return tw_node_of(m, x)->source && is_in_order &&
           tw_bytes(x->type.dtype) == tw_bytes(t->dtypes[TW_INPUT]) && t->parts == 1 &&
           (t->shifted != TW_INPUT || t->zero_point == 0);
}

static bool has_same_input(const tw_contraction_plan *a, const tw_contraction_plan *b) {
    const tw_method *s = &a->method;
    const tw_method *t = &b->method;
    return a->factors[TW_INPUT] == b->factors[TW_INPUT] &&
           tw_same_position(&a->positions[TW_INPUT], &b->positions[TW_INPUT]) &&
           s->dtypes[TW_INPUT] == t->dtypes[TW_INPUT] && s->zero_point == t->zero_point &&
           s->group.labels[0] == t->group.labels[0] && s->group.labels[1] == t->group.labels[1];
}

void tw_pack_inputs(tw_microkernel *m, tw_value *rows, int most_rows, int64_t capacity) {
    for (int i = 0; i < m->products.count; i++) {
        tw_contraction_plan *c = m->products.items[i];
        for (int earlier = 0; earlier < i; earlier++) {
            if (has_same_input(m->products.items[earlier], c)) {
                c->panels[TW_INPUT] = m->products.items[earlier]->panels[TW_INPUT];
            }
        }
        if (!c->panels[TW_INPUT] && !is_ready(m, c)) {
            panel p = {c->factors[TW_INPUT], c, TW_INPUT, c->positions[TW_INPUT], most_rows};
            c->panels[TW_INPUT] = pack(m, p, rows, NULL, 0, capacity);
        }
    }
}

void tw_pack_weights(tw_microkernel *m, const tw_position *column, int within, int64_t capacity) {
    for (int i = 0; i < m->products.count; i++) {
        tw_contraction_plan *c = m->products.items[i];
        panel p = {c->factors[TW_WEIGHTS], c, TW_WEIGHTS, c->positions[TW_WEIGHTS]};
        c->panels[TW_WEIGHTS] = pack(m, p, NULL, column, within, capacity);
    }
    for (int i = 0; i < m->column_values.count; i++) {
        const tw_value *value = m->column_values.items[i];
        tw_node *node = tw_node_of(m, value);
        if (!node->is_irregular &&
            tw_dtype_in(value->type.dtype, TW_NARROW_FLOATS) + (value->type.dtype == TW_F32)) {
            node->memory =
                pack(m, (panel){value, .position = node->position}, NULL, column, within, capacity);
        }
    }
}

void tw_drop_panels(tw_microkernel *m) {
    for (int i = 0; i < m->products.count; i++) {
        m->products.items[i]->panels[TW_INPUT] = m->products.items[i]->panels[TW_WEIGHTS] = NULL;
    }
    for (int i = 0; i < m->column_values.count; i++) {
        tw_node_of(m, m->column_values.items[i])->memory = NULL;
    }
}
