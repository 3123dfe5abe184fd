// Fetches ahead of a micro-kernel, in each of the rows that it reads side by side.
#include "cpu/microkernels/microkernel.h"

// Along a row of weights; for weights that lie across the columns; and along a row of the input,
// which is in the level-2 cache.
enum { BYTES_AHEAD = 512, BYTES_IN_FLIGHT = 4096, INPUT_BYTES_AHEAD = 128 };

bool tw_runs_along_columns(const tw_microkernel *m, const tw_source *s) {
    return s->unit_axis >= 0 &&
           tw_origin_of(m, &s->position.digits[tw_first_digit(&s->value->type, s->unit_axis)]) ==
               TW_BY_COLUMN;
}

// The offset of a group's first column. The one after the last starts the next block's tile.
static tw_value *start_of_group(const tw_microkernel *m, const tw_source *s,
                                const tw_position *column, int64_t later) {
    tw_rewriter *r = m->r;
    tw_position p = s->position;
    tw_value *is_past = tw_truth(r, later > 0);
    tw_value *past = tw_index(r, 0);
    for (int i = 0; i < p.count; i++) {
        tw_digit *d = &p.digits[i];
        bool is_column = tw_origin_of(m, d) == TW_BY_COLUMN;
        const tw_digit_stride *stride = &s->layout.strides[i];
        if (is_column && d->number * d->extent == m->columns && stride->unit) {
            past = tw_binary_with(r, TW_OP_MUL, stride->unit, stride->factor * d->extent);
        }
        *d = is_column ? column->digits[tw_log2(d->number)] : tw_fixed_bit(0);
        if (d->kind == TW_COUNTED) {
            d->counter = tw_binary_with(r, TW_OP_ADD, d->counter, later);
            is_past = tw_binary_with(r, TW_OP_EQ, d->counter, d->bound);
        }
    }
    return tw_select(r, is_past, past, tw_weigh_digits(r, s->layout.strides, &p, tw_index(r, 0)));
}

void tw_prefetch_weights(tw_microkernel *m, tw_source *s, const tw_position *column) {
    tw_rewriter *r = m->r;
    tw_layout *l = &s->layout;
    const tw_type *tile = &s->value->type;
    int64_t bytes = tw_elements(tile) * tw_bytes(tile->dtype);
    if (!s->array || tw_runs_along_columns(m, s)) {
        l->ahead =
            s->array ? tw_binary_with(r, TW_OP_MUL, l->advance, 1 + BYTES_IN_FLIGHT / bytes) : NULL;
        return;
    }
    // After a group's last iteration comes the next group's first.
    tw_value *iterations = tw_binary_with(r, TW_OP_MIN, m->count,
                                          tw_max((int64_t)BYTES_AHEAD * m->columns / bytes, 1));
    tw_value *jump =
        tw_binary(r, TW_OP_SUB, start_of_group(m, s, column, 1), start_of_group(m, s, column, 0));
    jump = tw_binary(r, TW_OP_SUB, jump, tw_binary(r, TW_OP_MUL, m->count, l->advance));
    tw_value *ahead = tw_binary(r, TW_OP_MUL, iterations, l->advance);
    l->ahead = tw_select(
        r, tw_binary(r, TW_OP_LT, m->iteration, tw_binary(r, TW_OP_SUB, m->count, iterations)),
        ahead, tw_binary(r, TW_OP_ADD, ahead, jump));
}

void tw_prefetch_inputs(tw_microkernel *m) {
    for (int i = 0; i < m->sources.count; i++) {
        tw_source *s = m->sources.items[i];
        if (tw_digits_from(m, &s->position, TW_BY_ROW) &&
            tw_digits_from(m, &s->position, TW_BY_DEPTH)) {
            s->layout.ahead = tw_index(m->r, INPUT_BYTES_AHEAD);
        }
    }
}
