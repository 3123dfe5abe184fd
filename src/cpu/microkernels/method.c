// Chooses a product's instruction, and what its lanes hold. A sum along K may be taken in any
// order, so the lanes are whichever elements are adjacent in the weights' memory.
#include <stdlib.h>

#include "cpu/microkernels/microkernel.h"

enum { MOST_UNROLLED = 3 }; // digits of K

static int64_t magnitude(const tw_index_facts *range, int64_t added) {
    return tw_max(tw_max(-(range->low + added), range->high + added), 1);
}

// One factor is taken as it is, and the other shifted into the type that the instruction wants.
// That is the one whose shift costs nothing: an input that is packed anyway, or else weights whose
// own zero point it undoes.
static void choose_instruction(const tw_microkernel *m, tw_contraction_plan *c, bool has_panels) {
    tw_method *t = &c->method;
    tw_byte_dot dot = m->model->byte_dot;
    t->shifted = has_panels ? TW_INPUT : TW_WEIGHTS;
    const tw_index_facts *kept = tw_facts_of(m->indices, c->factors[!t->shifted]);
    const tw_index_facts *shifted = tw_facts_of(m->indices, c->factors[t->shifted]);
    bool keeps_signed = kept->high <= INT8_MAX;
    bool shifts_to_signed = keeps_signed == (dot == TW_SAME_SIGN_DOT);
    t->dtypes[!t->shifted] = keeps_signed ? TW_I8 : TW_U8;
    t->dtypes[t->shifted] = shifts_to_signed ? TW_I8 : TW_U8;
    t->zero_point = shifts_to_signed ? (shifted->high > INT8_MAX ? INT8_MIN : 0)
                                     : (int)tw_max(-shifted->low, 0);
    int64_t greatest_pair =
        2 * magnitude(kept, 0) * tw_max(magnitude(shifted, t->zero_point), llabs(t->zero_point));
    t->short_steps = dot == TW_PAIR_DOT ? (int)(INT16_MAX / greatest_pair) : 0;
    if (dot == TW_NO_BYTE_DOT || (dot == TW_PAIR_DOT && t->short_steps == 0)) {
        *t = (tw_method){{TW_I16, TW_I16}, 2};
    }
}

// The labels of the weights' digits that are adjacent in memory, up to a vector's worth.
static tw_lanes adjacent_labels(const tw_microkernel *m, const tw_source *s) {
    const tw_type *tile = &s->value->type;
    tw_lanes found = {0};
    while (s->unit_axis >= 0 &&
           found.count < tw_min(TW_MAX_LANE_BITS, tw_log2(tile->shape[s->unit_axis]))) {
        const tw_digit *d = &s->position.digits[tw_first_digit(tile, s->unit_axis) + found.count];
        tw_origin origin = tw_origin_of(m, d);
        if (origin != TW_BY_DEPTH && (origin != TW_BY_COLUMN || d->number >= m->model->lanes)) {
            break;
        }
        found.labels[found.count++] =
            tw_log2(d->number) + (origin == TW_BY_COLUMN ? TW_COLUMN_LABEL : 0);
    }
    return found;
}

static void take_label(tw_lanes *lanes, int label, uint64_t *taken) {
    lanes->labels[lanes->count++] = label;
    *taken |= UINT64_C(1) << label;
}

// Gives the labels that it has used.
static uint64_t choose_lanes(const tw_microkernel *m, tw_contraction_plan *c,
                             const tw_lanes *adjacent, bool has_panels) {
    tw_method *t = &c->method;
    int group_bits = t->dtypes[TW_WEIGHTS] == TW_F32 ? 0 : 2;
    int lane_bits = tw_lane_bits_of(m);
    int depth_bits = tw_log2(c->depth);
    bool has_bytes = tw_bytes(c->packed->value->type.dtype) == 1;
    uint64_t taken = 0;
    for (int i = 0, left = depth_bits; i < adjacent->count; i++) {
        bool is_depth = adjacent->labels[i] < TW_COLUMN_LABEL;
        if (is_depth && has_bytes && t->group.count < group_bits) {
            take_label(&t->group, adjacent->labels[i], &taken);
        } else if (!has_panels && t->lanes.count < lane_bits &&
                   (!is_depth || left > group_bits - t->group.count)) {
            take_label(&t->lanes, adjacent->labels[i], &taken);
        }
        left = depth_bits - __builtin_popcount((uint32_t)taken & ((1U << TW_COLUMN_LABEL) - 1));
    }
    for (int i = 0; i < 2 * depth_bits && t->group.count < group_bits; i++) {
        if (!((taken | (i < depth_bits ? c->selectors : 0)) >> i % depth_bits & 1)) {
            take_label(&t->group, i % depth_bits, &taken);
        }
    }
    for (int i = t->lanes.count; t->lanes.count < lane_bits; i = (i + 1) % lane_bits) {
        if (!(taken >> (TW_COLUMN_LABEL + i) & 1)) {
            take_label(&t->lanes, TW_COLUMN_LABEL + i, &taken);
        }
    }
    return taken;
}

void tw_choose_method(const tw_microkernel *m, tw_contraction_plan *c, int rows, bool has_panels) {
    tw_method *t = &c->method;
    *t = (tw_method){{TW_F32, TW_F32}, 1};
    if (c->op->opcode == TW_OP_MMA && tw_result(c->op)->type.dtype == TW_I32) {
        choose_instruction(m, c, has_panels);
    }
    t->scales_sums = rows == 1 && !has_panels && t->dtypes[TW_WEIGHTS] == TW_F32;
    tw_lanes adjacent = adjacent_labels(m, c->packed);
    uint32_t left =
        ((1U << tw_log2(c->depth)) - 1) & ~(uint32_t)choose_lanes(m, c, &adjacent, has_panels);
    // A transpose needs to know where it is in a piece.
    for (int i = 0;
         i < adjacent.count && tw_bytes(c->packed->value->type.dtype) << i < TW_GROUP_BYTES; i++) {
        c->selectors |= adjacent.labels[i] < TW_COLUMN_LABEL ? 1U << adjacent.labels[i] : 0;
    }
    // Enough to pay for a loop, and for what follows a run of steps.
    int least = t->scales_sums || (has_panels && t->group.count)
                    ? MOST_UNROLLED
                    : 1 + (has_panels || t->short_steps);
    for (uint32_t rest = has_panels ? 0 : left & c->selectors;
         rest && __builtin_popcount(t->unrolled) < MOST_UNROLLED; rest &= rest - 1) {
        t->unrolled |= rest & -rest;
    }
    for (; left && __builtin_popcount(t->unrolled) < least; left &= left - 1) {
        t->unrolled |= left & -left;
    }
}
