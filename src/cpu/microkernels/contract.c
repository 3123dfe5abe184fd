// Products in registers. Lanes that run along K are added up afterwards, in a transpose that leaves
// one column in each.
#include "cpu/microkernels/microkernel.h"

enum { SPARE_REGISTERS = 4 }; // for factors

tw_value *tw_factor_vector(tw_microkernel *m, tw_contraction_plan *c, int side, int part,
                           const tw_position *p) {
    tw_rewriter *r = m->r;
    const tw_method *t = &c->method;
    if (c->panels[side]) {
        tw_value *x = tw_read_lanes(r, &c->panels[side][part], m->iteration, *p);
        return tw_pack_pieces(r, TW_VALUES(x), t->dtypes[side]);
    }
    if (t->group.count == 0) {
        return tw_as_number(r, tw_evaluate_lanes(m, c->factors[side], p),
                            c->factors[side]->type.dtype);
    }
    tw_value *x = tw_evaluate_bytes(m, c->factors[side], p);
    if (t->parts == 1) {
        x = tw_binary_with(r, TW_OP_ADD, x, side == t->shifted ? t->zero_point : 0);
        return tw_pack_pieces(r, TW_VALUES(x), t->dtypes[side]);
    }
    x = tw_pack_pieces(r, TW_VALUES(x), x->type.dtype == TW_I8 ? TW_I16 : TW_U16);
    x = tw_binary_with(r, TW_OP_SHR, tw_binary_with(r, TW_OP_SHL, x, part ? 0 : 8), 8);
    return tw_pack_pieces(r, TW_VALUES(x), TW_I16);
}

typedef struct {
    tw_position result;
    bool is_correction; // its shifted factor is the zero point
    int correction;     // the accumulator to take away from this one
    tw_value *sum;
    tw_value *partial, *scale; // the sum lacks their dot product
    tw_value *unit;            // a constant that multiplies `partial` first, or NULL
} accumulator;

typedef struct {
    accumulator *items;
    int count, capacity;
} accumulators;

static tw_value *dot(tw_rewriter *r, tw_value *a, tw_value *b, tw_value *sum, tw_dtype dtype) {
    int64_t bytes = tw_elements(&a->type) * tw_bytes(a->type.dtype);
    bool swaps = b->type.dtype == TW_U8;
    tw_value *operands[] = {swaps ? b : a, swaps ? a : b, sum};
    return tw_make(r, &(tw_op_spec){TW_OP_DOT,
                                    {operands, sum ? 3 : 2, 0},
                                    tw_vector_type(dtype, (int)(bytes / tw_bytes(dtype)))});
}

static void flush(tw_rewriter *r, accumulator *a) {
    if (a->partial) {
        a->partial = a->unit ? tw_binary(r, TW_OP_MUL, a->partial, a->unit) : a->partial;
        TW_INVARIANT(a->scale);
        a->sum =
            dot(r, a->partial, a->scale, a->sum, a->scale->type.dtype == TW_F32 ? TW_F32 : TW_I32);
        a->partial = NULL;
    }
}

static bool is_spread(const tw_value *x) {
    while (tw_defined_by(x, TW_OP_RESHAPE) || tw_defined_by(x, TW_OP_PERMUTE)) {
        x = tw_operand(x->op, 0);
    }
    return tw_defined_by(x, TW_OP_BROADCAST) || tw_defined_by(x, TW_OP_CONST);
}

// If the weights are levels times a scale that many of them share, gives both.
static bool split_scale(tw_microkernel *m, const tw_value *x, tw_position p, tw_value **levels,
                        tw_value **scale) {
    for (; tw_node_of(m, x)->role == TW_COMPUTED && tw_moves_digits(x->op) &&
           x->op->opcode != TW_OP_CONCAT;
         x = tw_operand(x->op, 0)) {
        p = tw_operand_position(x->op, p);
    }
    const tw_op *op = tw_node_of(m, x)->role == TW_COMPUTED ? tw_defined_by(x, TW_OP_MUL) : NULL;
    if (!op || x->type.dtype != TW_F32 || op->attrs[TW_ATTR_FLUSH] || op->attrs[TW_ATTR_ROUNDING] ||
        is_spread(tw_operand(op, 0)) == is_spread(tw_operand(op, 1))) {
        return false;
    }
    int side = is_spread(tw_operand(op, 1));
    *levels = tw_evaluate_lanes(m, tw_operand(op, !side), &p);
    *scale = tw_evaluate_lanes(m, tw_operand(op, side), &p);
    return true;
}

static void take_step(tw_microkernel *m, tw_contraction_plan *c, accumulator *a,
                      const tw_position *depth, int part) {
    tw_rewriter *r = m->r;
    const tw_method *t = &c->method;
    tw_value *x[2] = {0};
    tw_value *scale =
        t->short_steps ? tw_number(r, tw_vector_type(TW_I16, 2 * m->model->lanes), 1) : NULL;
    for (int side = 1; side >= 0 && c->factors[side]; side--) {
        tw_position p = tw_factor_position(c, side, a->result, depth);
        if (a->is_correction && side == t->shifted) {
            x[side] =
                tw_number(r, tw_vector_type(t->dtypes[side], 1 << p.lane_bits), t->zero_point);
        } else if (side == TW_INPUT || !t->scales_sums ||
                   !split_scale(m, c->factors[side], p, &x[side], &scale)) {
            x[side] = tw_factor_vector(m, c, side, part, &p);
        }
    }
    r->location = c->op->location;
    // Tiny floats are decoded as a power of two times a float16.
    const tw_op *decoding =
        scale && t->scales_sums ? tw_defined_by(x[TW_WEIGHTS], TW_OP_MUL) : NULL;
    tw_value *unit = decoding && !decoding->attrs[TW_ATTR_FLUSH] &&
                             !decoding->attrs[TW_ATTR_ROUNDING] &&
                             tw_defined_by(tw_operand(decoding, 1), TW_OP_CONST)
                         ? tw_operand(decoding, 1)
                         : NULL;
    x[TW_WEIGHTS] = unit ? tw_operand(decoding, 0) : x[TW_WEIGHTS];
    if (scale != a->scale || unit != a->unit) {
        flush(r, a);
        a->unit = unit;
        a->scale = scale;
    }
    tw_value **sum = scale ? &a->partial : &a->sum;
    if (x[TW_INPUT]) {
        *sum = dot(r, x[0], x[1], *sum, t->short_steps ? TW_I16 : t->group.count ? TW_I32 : TW_F32);
    } else {
        *sum = *sum ? tw_binary(r, TW_OP_ADD, *sum, x[TW_WEIGHTS]) : x[TW_WEIGHTS];
    }
}

// The digits of K that lanes take. Gives those that are left for a loop.
static uint32_t place_depth(const tw_contraction_plan *c, tw_position *depth) {
    const tw_method *t = &c->method;
    *depth = tw_counted(NULL, c->depth);
    uint32_t rolled = ((1U << depth->count) - 1) & ~t->unrolled;
    for (int bit = 0; bit < t->group.count + t->lanes.count; bit++) {
        int label =
            bit < t->group.count ? t->group.labels[bit] : t->lanes.labels[bit - t->group.count];
        if (label < TW_COLUMN_LABEL) {
            depth->digits[label] = tw_lane_bit(bit);
            rolled &= ~(1U << label);
        }
    }
    return rolled;
}

// Accumulators whose kept factor is the same share one.
static void add_corrections(tw_microkernel *m, const tw_contraction_plan *c, accumulators *all,
                            const tw_position *depth) {
    int side = !c->method.shifted;
    for (int i = 0, count = all->count; c->method.zero_point && i < count; i++) {
        tw_position own = tw_factor_position(c, side, all->items[i].result, depth);
        int found = count;
        for (; found < all->count; found++) {
            tw_position other = tw_factor_position(c, side, all->items[found].result, depth);
            if (tw_same_position(&own, &other)) {
                break;
            }
        }
        if (found == all->count) {
            accumulator added = {all->items[i].result, true};
            TW_PUSH(m->r->context, all, added);
        }
        all->items[i].correction = found;
    }
}

static void accumulate(tw_microkernel *m, tw_contraction_plan *c, accumulators *all) {
    tw_rewriter *r = m->r;
    const tw_method *t = &c->method;
    tw_position depth;
    uint32_t rolled = place_depth(c, &depth);
    int32_t trips = tw_count_through(&depth, rolled, NULL);
    int count = all->count;
    add_corrections(m, c, all, &depth);
    tw_values sums = {0};
    tw_dtype dtype = tw_result(c->op)->type.dtype;
    for (int i = 0; trips > 1 && i < all->count; i++) {
        TW_PUSH(r->context, &sums,
                tw_const(
                    r,
                    tw_vector_type(tw_dtype_in(dtype, TW_FLOATS) ? TW_F32 : dtype, m->model->lanes),
                    0));
    }
    tw_loop loop = tw_begin_loop(r, trips, 1, sums);
    tw_count_through(&depth, rolled, loop.index);
    for (int i = 0; i < sums.count; i++) {
        all->items[i].sum = loop.carried.items[i];
    }
    for (int step = 0, steps = 1 << __builtin_popcount(t->unrolled); step < steps; step++) {
        tw_fix_digits(&depth, t->unrolled, step);
        for (int i = 0; i < t->parts * all->count; i++) {
            // Each part goes through all accumulators, unless the weights are unpacked for each.
            bool by_parts = c->panels[TW_WEIGHTS] != NULL;
            take_step(m, c, &all->items[by_parts ? i % all->count : i / t->parts], &depth,
                      by_parts ? i / all->count : i % t->parts);
        }
        bool is_full = step + 1 == steps || (t->short_steps && (step + 1) % t->short_steps == 0);
        for (int i = 0; is_full && i < all->count; i++) {
            flush(r, &all->items[i]);
        }
    }
    for (int i = 0; i < sums.count; i++) {
        sums.items[i] = all->items[i].sum;
    }
    sums = tw_end_loop(r, &loop, sums);
    for (int i = 0; i < sums.count; i++) {
        all->items[i].sum = sums.items[i];
    }
    for (accumulator *a = all->items; t->zero_point && a < all->items + count; a++) {
        a->sum = tw_binary(r, TW_OP_SUB, a->sum, all->items[a->correction].sum);
    }
}

// The results' lane bits that the accumulators' lanes lack.
static tw_lanes missing_lanes(const tw_method *t) {
    tw_lanes missing = {0};
    for (int label = TW_COLUMN_LABEL; label < TW_COLUMN_LABEL + t->lanes.count; label++) {
        missing.labels[missing.count] = label;
        missing.count += tw_find_label(&t->lanes, label) < 0;
    }
    return missing;
}

static tw_position accumulated_position(const tw_method *t, tw_position p, int number) {
    tw_lanes missing = missing_lanes(t);
    p.lane_bits += t->group.count;
    for (tw_digit *d = p.digits; d < p.digits + p.count; d++) {
        int label = TW_COLUMN_LABEL + d->number;
        if (d->kind == TW_LANE) {
            int bit = tw_find_label(&t->lanes, label);
            *d = bit < 0 ? tw_fixed_bit(number >> tw_find_label(&missing, label))
                         : tw_lane_bit(t->group.count + bit);
        }
    }
    return p;
}

// Each round adds pairs of lanes, and halves the number of vectors.
static tw_value *add_up_lanes(tw_rewriter *r, const tw_method *t, tw_value **x) {
    tw_lanes missing = missing_lanes(t);
    tw_lanes from = t->lanes;
    tw_lanes wanted = {from.count};
    for (int bit = 0; bit < wanted.count; bit++) {
        wanted.labels[bit] = TW_COLUMN_LABEL + bit;
    }
    for (int round = 0; round < missing.count; round++) {
        int bit = 0;
        while (from.labels[bit] >= TW_COLUMN_LABEL) {
            bit++;
        }
        int label = missing.labels[round];
        tw_lanes to = tw_exchange_label(from, bit, label, TW_I32);
        for (int i = 0; i < 1 << (missing.count - round); i += 2) {
            tw_value *even = tw_move_lanes(r, x + i, label, &from, &to, 0);
            x[i / 2] = tw_binary(r, TW_OP_ADD, even, tw_move_lanes(r, x + i, label, &from, &to, 1));
        }
        from = to;
    }
    return tw_move_lanes(r, (tw_value *[]){x[0], x[0]}, TW_NO_LABEL, &from, &wanted, 0);
}

// As many accumulators go through K together as the registers hold.
static void contract(tw_microkernel *m, tw_contraction_plan *c, tw_memo *const *wanted, int count) {
    tw_rewriter *r = m->r;
    int each = 1 << missing_lanes(&c->method).count;
    int room = (m->model->registers - SPARE_REGISTERS) / (1 + c->method.scales_sums);
    int batch = count * each;
    while (batch > room && batch > count) {
        batch /= 2;
    }
    tw_value **sums = TW_NEW(r->context, tw_value *, count * each);
    for (int first = 0; first < count * each; first += batch) {
        accumulators all = {0};
        for (int i = first; i < first + batch; i++) {
            TW_PUSH(r->context, &all,
                    (accumulator){
                        accumulated_position(&c->method, wanted[i % count]->position, i / count)});
        }
        accumulate(m, c, &all);
        for (int i = first; i < first + batch; i++) {
            sums[i % count * each + i / count] = all.items[i - first].sum;
        }
    }
    for (int i = 0; i < count; i++, sums += each) {
        wanted[i]->vector = add_up_lanes(r, &c->method, sums);
    }
}

static void note_wanted_sums(tw_microkernel *m, const tw_value *old, const tw_position *p) {
    const tw_node *node = tw_node_of(m, old);
    if (node->product) {
        tw_recall(m->r, &node->product->sums, p, 0);
    }
    const tw_value *operand = NULL;
    tw_position position;
    bool has_operands =
        node->role == TW_COMPUTED || (node->product && old->op->opcode == TW_OP_MMA);
    for (int i = 0; has_operands && tw_next_operand(old->op, p, i, &operand, &position); i++) {
        note_wanted_sums(m, operand, &position);
    }
}

// A batch of products is wanted several times for each position. Those of one matrix go together,
// since they share their factors.
static void contract_by_matrices(tw_microkernel *m, tw_contraction_plan *c, int positions) {
    int count = 0;
    for (const tw_memo *sum = c->sums; sum; sum = sum->next) {
        count++;
    }
    int matrices = count % positions ? 1 : count / positions;
    tw_memo **wanted = TW_NEW(m->r->context, tw_memo *, count);
    tw_memo *sum = c->sums;
    for (int i = 0; sum; i++, sum = sum->next) {
        wanted[i % matrices * (count / matrices) + i / matrices] = sum;
    }
    for (int i = 0; i < count; i += count / matrices) {
        contract(m, c, wanted + i, count / matrices);
    }
}

void tw_contract(tw_microkernel *m, const tw_position *positions, int count) {
    for (int i = 0; i < m->products.count; i++) {
        m->products.items[i]->sums = NULL;
    }
    for (int i = 0; i < count * m->results.count; i++) {
        note_wanted_sums(m, m->results.items[i / count], &positions[i % count]);
    }
    for (int i = 0; i < m->products.count; i++) {
        contract_by_matrices(m, m->products.items[i], count);
    }
}
