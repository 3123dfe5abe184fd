#include "cpu/microkernels/layout.h"

#include <string.h>

enum { CACHE_LINE = 64, WORD_BYTES = 4 };

// A way to read memory: as the layout's elements, or as words of several.
typedef struct {
    tw_rewriter *r;
    tw_layout *l;
    tw_dtype dtype;
    tw_value *start;
} reader;

tw_value **tw_recall(tw_rewriter *r, tw_memo **list, const tw_position *p, int variant) {
    while (*list && ((*list)->variant != variant || !tw_same_position(&(*list)->position, p))) {
        list = &(*list)->next;
    }
    if (!*list) {
        *list = TW_NEW(r->context, tw_memo, 1);
        **list = (tw_memo){*p, variant};
    }
    tw_value **vector = &(*list)->vector;
    *vector = *vector && tw_is_in_scope(r, *vector) ? *vector : NULL;
    return vector;
}

void tw_lay_out_axis(tw_layout *l, const tw_type *tile, int axis, tw_value *stride) {
    int64_t known = 1;
    bool is_known = tw_is_integer(stride, &known) && known > -INT32_MAX && known < INT32_MAX;
    for (int i = 0; i < tw_digits_in(tile->shape[axis]); i++) {
        l->strides[tw_first_digit(tile, axis) + i] =
            (tw_digit_stride){is_known ? NULL : stride, (is_known ? known : 1) * (1 << i)};
    }
}

static tw_value *add_term(tw_rewriter *r, tw_value *sum, tw_value *x, tw_digit_stride stride) {
    x = tw_binary_with(r, TW_OP_MUL, x, stride.factor);
    return tw_binary(r, TW_OP_ADD, sum, stride.unit ? tw_binary(r, TW_OP_MUL, x, stride.unit) : x);
}

// Neighbouring digits of a counter whose strides grow as they do count as one.
static int add_run(tw_rewriter *r, const tw_digit_stride *strides, const tw_position *p, int first,
                   tw_value **sum) {
    const tw_digit *d = p->digits;
    int32_t extent = 1;
    int end = first;
    for (; end < p->count && d[end].counter == d[first].counter &&
           d[end].number == d[first].number * extent && strides[end].unit == strides[first].unit &&
           strides[end].factor == strides[first].factor * extent;
         end++) {
        extent *= d[end].extent;
    }
    tw_value *x = tw_binary_with(r, TW_OP_FLOORDIV, d[first].counter, d[first].number);
    x = d[first].number * extent < d[first].bound ? tw_binary_with(r, TW_OP_MOD, x, extent) : x;
    *sum = add_term(r, *sum, x, strides[first]);
    return end;
}

// What is fixed comes last, so that the vectors of an unrolled body share the rest.
tw_value *tw_weigh_digits(tw_rewriter *r, const tw_digit_stride *strides, const tw_position *p,
                          tw_value *start) {
    for (int i = 0; i < p->count;) {
        i = p->digits[i].kind == TW_COUNTED ? add_run(r, strides, p, i, &start) : i + 1;
    }
    int64_t known = 0;
    int64_t units = 0;
    for (int i = 0; i < p->count; i++) {
        int64_t term = p->digits[i].kind == TW_FIXED ? p->digits[i].number * strides[i].factor : 0;
        *(strides[i].unit ? &units : &known) += term;
        if (units && (i + 1 == p->count || strides[i + 1].unit != strides[i].unit)) {
            start = add_term(r, start, tw_index(r, units), (tw_digit_stride){strides[i].unit, 1});
            units = 0;
        }
    }
    return tw_binary_with(r, TW_OP_ADD, start, known);
}

tw_value *tw_weigh_lanes(tw_rewriter *r, const int64_t *weights, int lane_bits) {
    tw_value *lanes[TW_MAX_LANES];
    bool is_zero = true;
    for (int lane = 0; lane < 1 << lane_bits; lane++) {
        int64_t sum = 0;
        for (int bit = 0; bit < lane_bits; bit++) {
            sum += (lane >> bit & 1) * weights[bit];
        }
        is_zero &= sum == 0;
        lanes[lane] = tw_number(r, tw_scalar_type(TW_I32), sum);
    }
    return is_zero ? tw_const(r, tw_vector_type(TW_I32, 1 << lane_bits), 0)
                   : tw_pack_pieces(r, (tw_values){lanes, 1 << lane_bits, 0}, TW_I32);
}

int tw_find_label(const tw_lanes *lanes, int label) {
    for (int i = 0; i < lanes->count && label != TW_NO_LABEL; i++) {
        if (lanes->labels[i] == label) {
            return i;
        }
    }
    return -1;
}

tw_lanes tw_exchange_label(tw_lanes lanes, int at, int label, tw_dtype dtype) {
    int group = (int)tw_min(tw_log2(TW_GROUP_BYTES / tw_bytes(dtype)), lanes.count);
    for (; at + 1 < group; at++) {
        lanes.labels[at] = lanes.labels[at + 1];
    }
    lanes.labels[at] = label;
    return lanes;
}

tw_value *tw_move_lanes(tw_rewriter *r, tw_value *const x[2], int chooser, const tw_lanes *from,
                        const tw_lanes *to, int dropped) {
    int count = 1 << to->count;
    int sources[TW_MAX_LANES];
    bool moves = false;
    for (int lane = 0; lane < count; lane++) {
        sources[lane] = 0;
        for (int bit = 0; bit <= from->count; bit++) {
            int label = bit < from->count ? from->labels[bit] : chooser;
            int at = tw_find_label(to, label);
            // Where the bit makes no difference, the lane stays where it is.
            int otherwise = label == TW_NO_LABEL ? lane >> bit & 1 : dropped;
            sources[lane] |= (at < 0 ? otherwise : lane >> at & 1) << bit;
        }
        moves |= sources[lane] != lane;
    }
    if (!moves) {
        return x[0];
    }
    // x86 has shuffles of two sources for floats that it lacks for integers.
    tw_dtype dtype = x[0]->type.dtype;
    tw_dtype moved = tw_dtype_in(dtype, TW_INTEGERS) && tw_bytes(dtype) == 4 ? TW_F32 : dtype;
    return tw_bitcast(
        r,
        tw_shuffle_lanes(r, tw_bitcast(r, x[0], moved), tw_bitcast(r, x[1], moved), sources, count),
        dtype);
}

static tw_value *first_offset(tw_rewriter *r, const tw_layout *l, tw_value *iteration) {
    return tw_binary(r, TW_OP_ADD, l->offset, tw_binary(r, TW_OP_MUL, iteration, l->advance));
}

static tw_value *typed(tw_rewriter *r, tw_value *array, tw_dtype dtype) {
    return array->type.dtype == dtype
               ? array
               : tw_make(r, &(tw_op_spec){TW_OP_VIEW, TW_VALUES(array, tw_index(r, 0)),
                                          tw_array_type(dtype, 0)});
}

// The binary digit that has this stride and that no loop counts, or TW_NO_LABEL.
static int digit_with_stride(const tw_layout *l, const tw_position *p, int64_t bytes) {
    for (int i = 0; i < p->count; i++) {
        if (!l->strides[i].unit && l->strides[i].factor == bytes &&
            p->digits[i].kind != TW_COUNTED) {
            return i;
        }
    }
    return TW_NO_LABEL;
}

// Each is labelled with its digit.
static tw_lanes lanes_of(const tw_position *p) {
    tw_lanes lanes = {p->lane_bits};
    memset(lanes.labels, TW_NO_LABEL, sizeof lanes.labels);
    for (int i = 0; i < p->count; i++) {
        if (p->digits[i].kind == TW_LANE) {
            lanes.labels[p->digits[i].number] = i;
        }
    }
    return lanes;
}

static tw_position with_lanes(tw_position p, const tw_lanes *lanes) {
    for (int bit = 0; bit < lanes->count; bit++) {
        if (lanes->labels[bit] != TW_NO_LABEL) {
            p.digits[lanes->labels[bit]] = tw_lane_bit(bit);
        }
    }
    return p;
}

static bool starts_line(const tw_layout *l, const tw_position *p) {
    bool starts = true;
    for (int i = 0; i < p->count; i++) {
        starts &= l->strides[i].unit || l->strides[i].factor >= CACHE_LINE ||
                  p->digits[i].kind != TW_FIXED || p->digits[i].number == 0;
    }
    return starts;
}

// All its lanes are adjacent. One that is shorter than a group is a scalar, unless it `is_whole`.
static tw_value *read_piece(const reader *s, const tw_position *p, bool is_whole) {
    tw_rewriter *r = s->r;
    int bytes = tw_bytes(s->dtype) << p->lane_bits;
    tw_type type =
        is_whole || bytes >= TW_GROUP_BYTES
            ? tw_vector_type(s->dtype, 1 << p->lane_bits)
            : tw_scalar_type(p->lane_bits ? tw_integer_dtype(TW_UNSIGNED, bytes) : s->dtype);
    tw_value **piece = tw_recall(r, &s->l->reads, p, -2 * (int)s->dtype - is_whole);
    if (!*piece) {
        tw_value *offset = tw_weigh_digits(r, s->l->strides, p, s->start);
        if (s->l->ahead && starts_line(s->l, p)) {
            tw_value *start = tw_binary(r, TW_OP_ADD, s->start, s->l->ahead);
            tw_value *soon = tw_weigh_digits(r, s->l->strides, p, start);
            tw_emit(r, &(tw_op_spec){TW_OP_PREFETCH, TW_VALUES(s->l->array, soon),
                                     .attrs = {[TW_ATTR_NEAR] = true}});
        }
        *piece = tw_read_at(r, (tw_pointer){typed(r, s->l->array, type.dtype), offset},
                            tw_const(r, type, 0));
    }
    return *piece;
}

// The first so many lane bits are adjacent in memory.
static tw_value *read_pieces(const reader *s, tw_position p, int adjacent) {
    tw_lanes lanes = lanes_of(&p);
    int count = 1 << (lanes.count - adjacent);
    tw_value *pieces[TW_MAX_LANES];
    p.lane_bits = adjacent;
    for (int i = 0; i < count; i++) {
        for (int bit = adjacent; bit < lanes.count; bit++) {
            if (lanes.labels[bit] != TW_NO_LABEL) {
                p.digits[lanes.labels[bit]] = tw_fixed_bit(i >> (bit - adjacent));
            }
        }
        pieces[i] = read_piece(s, &p, count == 1);
    }
    for (; count > 2 && tw_is_tile(&pieces[0]->type); count /= 2) {
        for (int i = 0; i < count; i += 2) {
            pieces[i / 2] = tw_pack_pieces(s->r, (tw_values){pieces + i, 2, 0}, s->dtype);
        }
    }
    return tw_pack_pieces(s->r, (tw_values){pieces, count, 0}, s->dtype);
}

// The lanes in the order in which they are read: those that are adjacent in memory, then the rest.
static tw_lanes in_memory_order(const reader *s, const tw_position *p, const tw_lanes *lanes,
                                int *adjacent) {
    tw_lanes ordered = {0};
    for (int digit = 0; ordered.count < lanes->count;) {
        digit = digit_with_stride(s->l, p, (int64_t)tw_bytes(s->dtype) << ordered.count);
        if (tw_find_label(lanes, digit) < 0) {
            break;
        }
        ordered.labels[ordered.count++] = digit;
    }
    *adjacent = ordered.count;
    for (int bit = 0; bit < lanes->count; bit++) {
        if (tw_find_label(&ordered, lanes->labels[bit]) < 0) {
            ordered.labels[ordered.count++] = lanes->labels[bit];
        }
    }
    return ordered;
}

// The lane bit that should give way to the next digit in memory, or -1. That is the furthest of
// those that skip elements of a row; or else, while pieces are short, the first that crosses rows.
static int bit_to_exchange(const reader *s, const tw_lanes *lanes, int adjacent) {
    int64_t piece_bytes = (int64_t)tw_bytes(s->dtype) << adjacent;
    int64_t furthest = piece_bytes;
    int found = -1;
    for (int bit = lanes->count - 1; bit >= 0; bit--) {
        const tw_digit_stride *stride =
            lanes->labels[bit] == TW_NO_LABEL ? NULL : &s->l->strides[lanes->labels[bit]];
        if (stride && !stride->unit && stride->factor > furthest) {
            furthest = stride->factor;
            found = bit;
        } else if (stride && stride->unit && furthest == piece_bytes &&
                   piece_bytes < TW_GROUP_BYTES) {
            found = bit;
        }
    }
    return found;
}

// A transpose is a butterfly, each of whose vectors serves two of the next stage.
static tw_value *read_vector(const reader *s, const tw_position *p) {
    tw_value **vector = tw_recall(s->r, &s->l->reads, p, (int)s->dtype);
    if (*vector) {
        return *vector;
    }
    int adjacent = 0;
    tw_lanes lanes = lanes_of(p);
    tw_lanes source = in_memory_order(s, p, &lanes, &adjacent);
    int next = digit_with_stride(s->l, p, (int64_t)tw_bytes(s->dtype) << adjacent);
    int bit = next == TW_NO_LABEL ? -1 : bit_to_exchange(s, &lanes, adjacent);
    tw_value *x[2];
    if (bit < 0) {
        x[0] = x[1] = read_pieces(s, with_lanes(*p, &source), adjacent);
        return *vector = tw_move_lanes(s->r, x, TW_NO_LABEL, &source, &lanes, 0);
    }
    source = tw_exchange_label(lanes, bit, next, s->dtype);
    tw_lanes ordered = in_memory_order(s, p, &source, &adjacent);
    source = bit_to_exchange(s, &source, adjacent) < 0 ? ordered : source;
    for (int half = 0; half < 2; half++) {
        tw_position part = with_lanes(*p, &source);
        part.digits[lanes.labels[bit]] = tw_fixed_bit(half);
        x[half] = read_vector(s, &part);
    }
    return *vector =
               tw_move_lanes(s->r, x, lanes.labels[bit], &source, &lanes, p->digits[next].number);
}

// Also fixes the digits that make no difference.
static reader begin_reading(tw_rewriter *r, tw_layout *l, tw_value *iteration, tw_position *p) {
    l->reads = l->iteration == iteration ? l->reads : NULL;
    l->iteration = iteration;
    for (int i = 0; i < p->count; i++) {
        p->digits[i] =
            l->strides[i].factor ? p->digits[i] : (tw_digit){TW_COUNTED, 1, 1, 1, tw_index(r, 0)};
    }
    return (reader){r, l, l->dtype, first_offset(r, l, iteration)};
}

tw_value *tw_read_lanes(tw_rewriter *r, tw_layout *l, tw_value *iteration, tw_position p) {
    reader s = begin_reading(r, l, iteration, &p);
    return read_vector(&s, &p);
}

// Elements that are not adjacent are best moved as words, and then shifted out of them.
tw_value *tw_read_extended(tw_rewriter *r, tw_layout *l, tw_value *iteration, tw_position p) {
    reader s = begin_reading(r, l, iteration, &p);
    s.dtype = tw_dtype_in(s.dtype, TW_TINY_FLOATS) ? TW_I8 : s.dtype;
    int adjacent = 0;
    tw_lanes lanes = lanes_of(&p);
    tw_lanes ordered = in_memory_order(&s, &p, &lanes, &adjacent);
    bool by_words = adjacent < lanes.count ||
                    memcmp(&ordered, &lanes, sizeof(int) * (size_t)(1 + lanes.count)) != 0;
    tw_position word = p;
    int64_t lane_shifts[TW_MAX_LANE_BITS] = {0};
    int64_t shift = 0;
    for (int64_t bytes = tw_bytes(l->dtype); by_words && bytes < WORD_BYTES; bytes *= 2) {
        int i = digit_with_stride(l, &p, bytes);
        by_words = i != TW_NO_LABEL;
        if (by_words) {
            const tw_digit *d = &p.digits[i];
            *(d->kind == TW_LANE ? &lane_shifts[d->number] : &shift) +=
                8 * bytes * (d->kind == TW_LANE ? 1 : d->number);
            word.digits[i] = tw_fixed_bit(0);
        }
    }
    if (!by_words) {
        return tw_cast(r, read_vector(&s, &p), TW_I32);
    }
    s.dtype = TW_I32;
    tw_value *x = read_vector(&s, &word);
    tw_value *low =
        tw_binary_with(r, TW_OP_ADD, tw_weigh_lanes(r, lane_shifts, p.lane_bits), shift);
    int bits = 8 * tw_bytes(l->dtype);
    if (tw_dtype_in(l->dtype, TW_UNSIGNED)) {
        return tw_binary_with(r, TW_OP_AND, tw_binary(r, TW_OP_SHR, x, low), (1 << bits) - 1);
    }
    x = tw_binary(r, TW_OP_SHL, x, tw_binary(r, TW_OP_SUB, tw_number(r, x->type, 32 - bits), low));
    return tw_binary_with(r, TW_OP_SHR, x, 32 - bits);
}

void tw_write_lanes(tw_rewriter *r, const tw_layout *l, tw_value *iteration, const tw_position *p,
                    tw_value *vector) {
    tw_pointer at = {typed(r, l->array, vector->type.dtype)};
    tw_lanes lanes = lanes_of(p);
    bool is_adjacent =
        lanes.labels[0] == TW_NO_LABEL || l->strides[lanes.labels[0]].factor == tw_bytes(l->dtype);
    for (int lane = 0; lane < (is_adjacent ? 1 : 1 << lanes.count); lane++) {
        tw_position element = *p;
        for (int bit = 0; !is_adjacent && bit < lanes.count; bit++) {
            element.digits[lanes.labels[bit]] = tw_fixed_bit(lane >> bit);
        }
        at.offset = tw_weigh_digits(r, l->strides, &element, first_offset(r, l, iteration));
        tw_write_at(r, at, is_adjacent ? vector : tw_shuffle_lanes(r, vector, vector, &lane, 1));
    }
}
