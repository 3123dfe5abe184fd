// Elements become unsigned keys, of which the least comes first. A tournament picks them one at a
// time, in vectors; where a CPU wants much of a line, a radix sort is quicker. Keys are held in
// 32-bit words, since most vector units cannot take the minimum of wider ones.
#include "passes/sorter.h"

#include <math.h>

#include "ir/element.h"

enum {
    CPU_FAN_OUT = 64,
    GPU_FAN_OUT = 1024,
    UNBOUNDED_FAN_OUT = 32, // on a CPU
    LEAST_FAN_OUT = 8,
    MAX_STATIC_ELEMENTS = 1 << 16, // of a buffer that is placed in scratch
    WORD_BITS = 32,
    RADIX_BITS = 8,
    RADIX = 1 << RADIX_BITS,
    // In what a radix pass spends on one element: a pass's fixed cost, and that of one pick.
    PASS_COST = 100,
    PICK_COST = 16,
};

static tw_dtype element_of(const tw_sorter *s) {
    return tw_operand(s->op, 0)->type.dtype;
}

static int count_key_words(const tw_sorter *s) {
    return tw_bytes(element_of(s)) == sizeof(uint64_t) ? 2 : 1;
}

// With one zero and one NaN, which are both positive.
static tw_value *canonical(tw_rewriter *r, tw_value *x) {
    tw_value *zero = tw_const(r, x->type, 0);
    tw_value *nan = tw_const(r, x->type, tw_encode(x->type.dtype, fabs((double)NAN)));
    return tw_select(r, tw_binary(r, TW_OP_NE, x, x), nan,
                     tw_select(r, tw_binary(r, TW_OP_EQ, x, zero), zero, x));
}

static void find_keys(const tw_sorter *s, tw_value *x, tw_value *words[2]) {
    tw_rewriter *r = s->r;
    tw_dtype dtype = x->type.dtype;
    bool is_float = tw_dtype_in(dtype, TW_FLOATS);
    tw_dtype unsigned_dtype = tw_integer_dtype(TW_UNSIGNED, tw_bytes(dtype));
    tw_value *bits =
        is_float ? tw_bitcast(r, canonical(r, x), unsigned_dtype) : tw_cast(r, x, unsigned_dtype);
    int count = count_key_words(s);
    words[0] = tw_cast(r, tw_binary_with(r, TW_OP_SHR, bits, count == 2 ? WORD_BITS : 0), TW_U32);
    words[1] = tw_cast(r, bits, TW_U32);
    int64_t sign = INT64_C(1) << (8 * tw_bytes(dtype) / count - 1);
    if (is_float) {
        // A negative float falls as its bits rise.
        tw_value *is_positive = tw_binary_with(r, TW_OP_LT, words[0], sign);
        words[0] =
            tw_select(r, is_positive, words[0], tw_binary_with(r, TW_OP_XOR, words[0], sign - 1));
        words[1] = tw_select(r, is_positive, words[1], tw_unary(r, TW_OP_NOT, words[1]));
    }
    if (is_float || tw_dtype_in(dtype, TW_SIGNED)) {
        words[0] = tw_binary_with(r, TW_OP_XOR, words[0], sign);
    }
    for (int i = 0; i < 2 && s->op->attrs[TW_ATTR_DESCENDING]; i++) {
        words[i] = tw_unary(r, TW_OP_NOT, words[i]);
    }
}

// The least power of two that gives a tournament as few levels as the widest would.
static int choose_fan_out(const tw_sorter *s) {
    int widest = s->model->gpu_capability ? GPU_FAN_OUT : CPU_FAN_OUT;
    if (s->length.bound == TW_DYNAMIC) {
        return s->model->gpu_capability ? GPU_FAN_OUT : UNBOUNDED_FAN_OUT;
    }
    int bits = s->length.bound > 1 ? 32 - __builtin_clz((unsigned)s->length.bound - 1) : 1;
    int levels = (bits - 1) / __builtin_ctz((unsigned)widest) + 1;
    return (int)tw_max(1 << ((bits - 1) / levels + 1), LEAST_FAN_OUT);
}

static tw_value *count_matches(const tw_sorter *s, tw_value *length) {
    tw_rewriter *r = s->r;
    tw_value *losers = tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_SUB, length, 1), 1);
    return tw_binary_with(r, TW_OP_CEILDIV, losers, s->fan_out - 1);
}

static tw_value *room_for(tw_rewriter *r, tw_bounded number) {
    bool is_small = number.bound != TW_DYNAMIC && number.bound <= MAX_STATIC_ELEMENTS;
    return is_small ? tw_index(r, number.bound) : number.value;
}

static tw_value *new_matrix(tw_rewriter *r, tw_value *rows, tw_value *columns) {
    int64_t height = 0;
    int64_t width = 0;
    if (tw_is_integer(rows, &height) && tw_is_integer(columns, &width) && height > 0 && width > 0 &&
        width <= MAX_STATIC_ELEMENTS / height) {
        return tw_alloc(
            r, (tw_type){.dtype = TW_U32, .rank = 2, .shape = {(int32_t)height, (int32_t)width}});
    }
    return tw_result(tw_emit(
        r, &(tw_op_spec){TW_OP_ALLOC, TW_VALUES(rows, columns), .type = tw_array_type(TW_U32, 2)}));
}

// For a line's tournament, and a match more. If the length is unknown, this has a form from which
// a GPU's host can bound it.
static tw_value *room_for_entries(const tw_sorter *s) {
    tw_rewriter *r = s->r;
    tw_value *length = room_for(r, s->length);
    if (!tw_defined_by(length, TW_OP_CONST)) {
        return tw_binary_with(r, TW_OP_MUL, tw_binary_with(r, TW_OP_MAX, length, 4L * s->fan_out),
                              2);
    }
    tw_value *matches = tw_binary_with(r, TW_OP_ADD, count_matches(s, length), 1);
    return tw_binary_with(r, TW_OP_MUL, matches, s->fan_out);
}

void tw_begin_sort(tw_sorter *s) {
    static const char message[] = "an axis that is sorted must have fewer than 2^31 elements";
    tw_rewriter *r = s->r;
    if (s->length.bound == TW_DYNAMIC) {
        tw_value *fits = tw_binary_with(r, TW_OP_LE, s->length.value, INT32_MAX);
        tw_emit(r, &(tw_op_spec){TW_OP_ASSERT, TW_VALUES(fits),
                                 .attrs = {[TW_ATTR_TEXT] = (intptr_t)message}});
    }
    s->fan_out = choose_fan_out(s);
    tw_value *rows = room_for(r, s->lines);
    for (int i = 0; i < count_key_words(s); i++) {
        s->keys[i] = new_matrix(r, rows, room_for_entries(s));
    }
    s->order = new_matrix(r, rows, room_for(r, s->count));
}

// Moves an axis of a tile to another place.
static tw_value *move_axis(tw_rewriter *r, tw_value *x, int from, int to) {
    tw_op_spec spec = {TW_OP_PERMUTE, TW_VALUES(x), .type = x->type};
    for (int axis = 0, next = 0; axis < x->type.rank; axis++) {
        next += next == from;
        int source = axis == to ? from : next++;
        spec.type.shape[axis] = x->type.shape[source];
        spec.attrs[TW_ATTR_ORDER] = tw_order_with(spec.attrs[TW_ATTR_ORDER], axis, source);
    }
    return tw_make(r, &spec);
}

static tw_type as_lines(const tw_type *tile, int axis) {
    int32_t length = tile->shape[axis];
    return (tw_type){
        .dtype = TW_U32, .rank = 2, .shape = {(int32_t)(tw_elements(tile) / length), length}};
}

void tw_add_to_sort(const tw_sorter *s, tw_value *tile, tw_value *start) {
    tw_rewriter *r = s->r;
    int axis = (int)s->op->attrs[TW_ATTR_AXIS];
    tw_value *words[2];
    find_keys(s, tile, words);
    for (int i = 0; i < count_key_words(s); i++) {
        tw_value *lines = move_axis(r, words[i], axis, tile->type.rank - 1);
        tw_store(r, s->keys[i], (tw_value *[]){tw_index(r, 0), start},
                 tw_reshape(r, lines, as_lines(&tile->type, axis)));
    }
}

tw_value *tw_sorted_indices(const tw_sorter *s, tw_type tile, tw_value *start) {
    tw_rewriter *r = s->r;
    int axis = (int)s->op->attrs[TW_ATTR_AXIS];
    tw_value *lines =
        tw_load(r, s->order, (tw_value *[]){tw_index(r, 0), start}, as_lines(&tile, axis));
    tw_type turned = tw_without_axis(tile, axis);
    turned.shape[turned.rank++] = tile.shape[axis];
    return tw_cast(r, move_axis(r, tw_reshape(r, lines, turned), tile.rank - 1, axis), tile.dtype);
}

// One row of a matrix of words.
typedef struct {
    tw_value *array, *index;
} row;

static row new_row(tw_rewriter *r, tw_value *length) {
    return (row){new_matrix(r, tw_index(r, 1), length), tw_index(r, 0)};
}

static tw_value *offset_in(tw_rewriter *r, row line, tw_value *column) {
    tw_value *start = tw_advance(r, tw_index(r, 0), line.index, line.array, 0);
    return tw_advance(r, start, tw_cast(r, column, TW_I64), line.array, 1);
}

static tw_value *get(tw_rewriter *r, row line, tw_value *column) {
    return tw_result(
        tw_emit(r, &(tw_op_spec){TW_OP_READ, TW_VALUES(line.array, offset_in(r, line, column)),
                                 .type = tw_scalar_type(TW_U32)}));
}

static void put(tw_rewriter *r, row line, tw_value *column, tw_value *word) {
    tw_emit(r, &(tw_op_spec){TW_OP_WRITE,
                             .operands = TW_VALUES(line.array, offset_in(r, line, column), word)});
}

static tw_type span_of(int32_t width) {
    return (tw_type){.dtype = TW_U32, .rank = 2, .shape = {1, width}};
}

static tw_loop begin_counting(tw_rewriter *r, tw_value *end, int64_t step) {
    return tw_begin_range(r, tw_index(r, 0), end, step, TW_NO_VALUES);
}

// A line's entries, which are ordered by their fields in turn: the words of the key, and then the
// place where the element stood.
typedef struct {
    row fields[3];
    int key_words;
} entries;

static row places_of(const entries *e) {
    return e->fields[e->key_words];
}

// The entries of a tournament are its leaves, and then the winners of its matches. Match m is among
// the entries from m * fan_out on, and its winner is entry leaves + m. With 10 leaves and a fan-out
// of 4, entry 10 wins 0 to 3, entry 11 wins 4 to 7, and entry 12, the last, wins 8 to 11.
static void play(const tw_sorter *s, const entries *e, tw_value *leaves, tw_value *match) {
    tw_rewriter *r = s->r;
    tw_type span = span_of(s->fan_out);
    tw_value *first = tw_binary_with(r, TW_OP_MUL, match, s->fan_out);
    tw_value *is_tied = tw_const(r, tw_with_dtype(span, TW_I1), true);
    tw_value *least[TW_COUNT(e->fields)];
    for (int i = 0; i <= e->key_words; i++) {
        row field = e->fields[i];
        tw_value *words = tw_load(r, field.array, (tw_value *[]){field.index, first}, span);
        tw_value *tied = tw_select(r, is_tied, words, tw_const(r, span, UINT32_MAX));
        least[i] = tw_reshape(r, tw_reduce(r, tied, 1, TW_OP_MIN), tw_scalar_type(TW_U32));
        is_tied = tw_binary(r, TW_OP_AND, is_tied,
                            tw_binary(r, TW_OP_EQ, words, tw_broadcast(r, least[i], span)));
    }
    for (int i = 0; i <= e->key_words; i++) {
        put(r, e->fields[i], tw_binary(r, TW_OP_ADD, leaves, match), least[i]);
    }
}

// Plays again the matches from a leaf up to the last entry.
static void replay(const tw_sorter *s, const entries *e, tw_value *leaves, tw_value *last,
                   tw_value *leaf) {
    tw_rewriter *r = s->r;
    tw_block *body = tw_open_block(r);
    tw_value *entry = tw_add_argument(r->to, body, leaf->type);
    tw_value *match = tw_binary_with(r, TW_OP_SHR, entry, __builtin_ctz((unsigned)s->fan_out));
    play(s, e, leaves, match);
    tw_value *winner = tw_binary(r, TW_OP_ADD, leaves, match);
    tw_close_block(r, TW_VALUES(tw_binary(r, TW_OP_LT, winner, last), winner));
    tw_emit(r, &(tw_op_spec){TW_OP_WHILE, TW_VALUES(leaf), .regions = {body}});
}

// A leaf that is spare or taken has the greatest key and a place past the line's, so it never wins.
static void run_tournament(const tw_sorter *s, const entries *e, row order) {
    tw_rewriter *r = s->r;
    tw_value *matches = count_matches(s, s->length.value);
    tw_value *last = tw_binary_with(r, TW_OP_MUL, matches, s->fan_out);
    tw_value *leaves = tw_binary_with(r, TW_OP_ADD, tw_binary(r, TW_OP_SUB, last, matches), 1);
    for (const row *key = e->fields; key < e->fields + e->key_words; key++) {
        tw_store(r, key->array, (tw_value *[]){key->index, s->length.value},
                 tw_const(r, span_of(s->fan_out), UINT32_MAX));
    }
    tw_loop loop = begin_counting(r, matches, 1);
    play(s, e, leaves, loop.index);
    tw_end_loop(r, &loop, TW_NO_VALUES);

    loop = begin_counting(r, s->count.value, 1);
    tw_value *leaf = get(r, places_of(e), last);
    put(r, order, loop.index, leaf);
    for (int i = 0; i <= e->key_words; i++) {
        put(r, e->fields[i], leaf, tw_const(r, leaf->type, UINT32_MAX));
    }
    replay(s, e, leaves, last, tw_cast(r, leaf, TW_I64));
    tw_end_loop(r, &loop, TW_NO_VALUES);
}

// Adds 1 to the counter of the word's digit, and gives its old value.
static tw_value *count_digit(tw_rewriter *r, row counters, tw_value *word, tw_value *shift) {
    tw_value *digit = tw_binary_with(r, TW_OP_AND, tw_binary(r, TW_OP_SHR, word, shift), RADIX - 1);
    tw_value *count = get(r, counters, digit);
    put(r, counters, digit, tw_binary_with(r, TW_OP_ADD, count, 1));
    return count;
}

// A stable counting sort by one digit of a field. The lower words of the key are done with.
static void run_radix_pass(const tw_sorter *s, const entries *to, const entries *from, int field,
                           tw_value *shift) {
    tw_rewriter *r = s->r;
    row counters = new_row(r, tw_index(r, RADIX));
    tw_store_whole(r, counters.array, tw_const(r, span_of(RADIX), 0));
    shift = tw_cast(r, shift, TW_U32);
    tw_loop loop = begin_counting(r, s->length.value, 1);
    count_digit(r, counters, get(r, from->fields[field], loop.index), shift);
    tw_end_loop(r, &loop, TW_NO_VALUES);

    tw_values initial = TW_VALUES(tw_const(r, shift->type, 0));
    loop = tw_begin_loop(r, RADIX, 1, initial);
    tw_value *count = get(r, counters, loop.index);
    put(r, counters, loop.index, loop.carried.items[0]);
    tw_end_loop(r, &loop, TW_VALUES(tw_binary(r, TW_OP_ADD, loop.carried.items[0], count)));

    loop = begin_counting(r, s->length.value, 1);
    tw_value *target = count_digit(r, counters, get(r, from->fields[field], loop.index), shift);
    for (int i = 0; i <= field; i++) {
        put(r, to->fields[i], target, get(r, from->fields[i], loop.index));
    }
    put(r, places_of(to), target, get(r, places_of(from), loop.index));
    tw_end_loop(r, &loop, TW_NO_VALUES);
}

// Even for each word, so that the entries end where they began.
static int64_t count_radix_passes(const tw_sorter *s) {
    return tw_round_up(tw_bytes(element_of(s)), 2);
}

static void run_radix_sort(const tw_sorter *s, const entries *e, row order) {
    tw_rewriter *r = s->r;
    entries spare = *e;
    for (int i = 0; i <= e->key_words; i++) {
        spare.fields[i] = new_row(r, room_for(r, s->length));
    }
    int64_t bits = tw_min(count_radix_passes(s) * RADIX_BITS, WORD_BITS);
    for (int field = e->key_words - 1; field >= 0; field--) {
        tw_loop shifts = tw_begin_loop(r, bits, 2L * RADIX_BITS, TW_NO_VALUES);
        run_radix_pass(s, &spare, e, field, shifts.index);
        run_radix_pass(s, e, &spare, field, tw_binary_with(r, TW_OP_ADD, shifts.index, RADIX_BITS));
        tw_end_loop(r, &shifts, TW_NO_VALUES);
    }
    tw_loop loop = begin_counting(r, s->count.value, 1);
    put(r, order, loop.index, get(r, places_of(e), loop.index));
    tw_end_loop(r, &loop, TW_NO_VALUES);
}

static tw_value *prefers_radix_sort(const tw_sorter *s) {
    tw_rewriter *r = s->r;
    int64_t passes = count_radix_passes(s);
    int64_t most = s->count.bound;
    if (s->model->gpu_capability ||
        (most != TW_DYNAMIC && most * PICK_COST <= (most + PASS_COST) * passes)) {
        return tw_truth(r, false);
    }
    tw_value *pass = tw_binary_with(r, TW_OP_ADD, s->length.value, PASS_COST);
    return tw_binary(r, TW_OP_LT, tw_binary_with(r, TW_OP_MUL, pass, passes),
                     tw_binary_with(r, TW_OP_MUL, s->count.value, PICK_COST));
}

static void number_places(const tw_sorter *s, row places) {
    tw_rewriter *r = s->r;
    tw_type span = span_of(s->fan_out);
    tw_value *end = tw_binary_with(r, TW_OP_MUL, count_matches(s, s->length.value), s->fan_out);
    tw_loop loop = begin_counting(r, end, s->fan_out);
    tw_value *first = tw_broadcast(r, tw_cast(r, loop.index, TW_U32), span);
    tw_store(r, places.array, (tw_value *[]){places.index, loop.index},
             tw_binary(r, TW_OP_ADD, tw_positions(r, TW_U32, span, 1), first));
    tw_end_loop(r, &loop, TW_NO_VALUES);
}

void tw_sort_lines(const tw_sorter *s) {
    tw_rewriter *r = s->r;
    row places = new_row(r, room_for_entries(s));
    tw_loop lines = s->lines.bound == 1 ? tw_begin_loop(r, 1, 1, TW_NO_VALUES)
                                        : begin_counting(r, s->lines.value, 1);
    entries e = {{{s->keys[0], lines.index}, {s->keys[1], lines.index}}, count_key_words(s)};
    e.fields[e.key_words] = places;
    row order = {s->order, lines.index};
    number_places(s, places);
    tw_op_spec choice = {TW_OP_IF, .operands = TW_VALUES(prefers_radix_sort(s))};
    int64_t is_radix = 0;
    if (tw_is_integer(choice.operands.items[0], &is_radix)) {
        (is_radix ? run_radix_sort : run_tournament)(s, &e, order);
    } else {
        for (int branch = 0; branch < 2; branch++) {
            choice.regions[branch] = tw_open_block(r);
            (branch == 0 ? run_radix_sort : run_tournament)(s, &e, order);
            tw_close_block(r, TW_NO_VALUES);
        }
        tw_emit(r, &choice);
    }
    tw_end_loop(r, &lines, TW_NO_VALUES);
}
