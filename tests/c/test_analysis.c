// Holds the index analysis and the prover to brute force, on random integer expressions.
#include "analysis/prover.h"
#include "check.h"
#include "ir/element.h"
#include "random.h"

// Each function is one loop that carries a tile, and whose body makes tiles of ROWS x COLUMNS.
enum { FUNCTIONS = 4000, RUNS = 3, OPS = 14, MAX_VALUES = 128, MAX_ITERATIONS = 5 };
enum { ROWS = 2, COLUMNS = 4, PLACES = ROWS * COLUMNS };

__extension__ typedef __int128 wide;

#define PICK(random, ...) \
    ((const int64_t[]){__VA_ARGS__})[random_below(random, TW_COUNT(((int64_t[]){__VA_ARGS__})))]

typedef struct {
    uint64_t random;
    tw_builder builder;
    tw_values tiles;
    const tw_op *loop;
    tw_indices indices;
    int iterations;
    uint64_t bits[MAX_ITERATIONS + 1][MAX_VALUES][PLACES]; // by iteration, id and place
} trial;

// How many claims were tested that say something.
static int ranges_seen, zeros_seen, steps_seen, differences_seen, bounds_seen;

static tw_dtype random_dtype(trial *t) {
    return (tw_dtype)PICK(&t->random, TW_I8, TW_U8, TW_I16, TW_I32, TW_I32, TW_U32, TW_I64, TW_U64);
}

static uint64_t random_bits(trial *t, tw_dtype dtype) {
    uint64_t top = UINT64_C(1) << (8 * tw_bytes(dtype) - 1);
    uint64_t small = (uint64_t)PICK(&t->random, 0, 1, 1, 2, 3, 4, 5, 7, 8, 15, 16, 64, -1, -4);
    return tw_wrap(dtype, random_below(&t->random, 8) ? small : top - small);
}

static tw_value *make(trial *t, tw_opcode opcode, tw_values operands, tw_type type) {
    return tw_result(tw_append(&t->builder, &(tw_op_spec){opcode, operands, type}));
}

static tw_type tile_of(tw_dtype dtype, int rows, int columns) {
    return (tw_type){.dtype = dtype, .rank = 2, .shape = {rows, columns}};
}

static tw_value *constant(trial *t, tw_type type, uint64_t bits) {
    tw_op_spec spec = {TW_OP_CONST, .type = type, .attrs = {[TW_ATTR_VALUE] = (int64_t)bits}};
    return tw_result(tw_append(&t->builder, &spec));
}

static tw_value *spread(trial *t, tw_value *x) {
    return make(t, TW_OP_BROADCAST, TW_VALUES(x), tile_of(x->type.dtype, ROWS, COLUMNS));
}

static tw_value *positions(trial *t, tw_dtype dtype, int rows, int columns) {
    tw_value *iota = make(t, TW_OP_IOTA, (tw_values){0}, tw_vector_type(dtype, rows * columns));
    return spread(t, make(t, TW_OP_RESHAPE, TW_VALUES(iota), tile_of(dtype, rows, columns)));
}

// Each row joins the last two axes of a tile that counts along only one of them.
static tw_value *joined_axes(trial *t, tw_dtype dtype) {
    tw_value *iota = make(t, TW_OP_IOTA, (tw_values){0}, tw_vector_type(dtype, COLUMNS / 2));
    tw_value *row = make(t, TW_OP_RESHAPE, TW_VALUES(iota), tile_of(dtype, 1, COLUMNS / 2));
    tw_value *rows =
        make(t, TW_OP_BROADCAST, TW_VALUES(row), tile_of(dtype, 2 * ROWS, COLUMNS / 2));
    return make(t, TW_OP_RESHAPE, TW_VALUES(rows), tile_of(dtype, ROWS, COLUMNS));
}

static tw_value *random_tile(trial *t) {
    int reach = random_below(&t->random, 2) ? 3 : t->tiles.count;
    return t->tiles.items[t->tiles.count - 1 - random_below(&t->random, reach)];
}

static tw_value *random_operand(trial *t, tw_type type) {
    if (random_below(&t->random, 2)) {
        return constant(t, type, random_bits(t, type.dtype));
    }
    tw_value *x = random_tile(t);
    return x->type.dtype == type.dtype ? x : make(t, TW_OP_CAST, TW_VALUES(x), type);
}

static tw_value *random_op(trial *t) {
    tw_opcode opcode =
        (tw_opcode)PICK(&t->random, TW_OP_ADD, TW_OP_ADD, TW_OP_ADD, TW_OP_SUB, TW_OP_MUL,
                        TW_OP_MUL, TW_OP_DIV, TW_OP_FLOORDIV, TW_OP_CEILDIV, TW_OP_MOD, TW_OP_MIN,
                        TW_OP_MAX, TW_OP_AND, TW_OP_OR, TW_OP_XOR, TW_OP_SHL, TW_OP_SHR, TW_OP_NEG,
                        TW_OP_ABS, TW_OP_NOT, TW_OP_SELECT, TW_OP_CAST, TW_OP_CAST, TW_OP_BITCAST);
    tw_value *x = random_tile(t);
    tw_type type = x->type;
    if (opcode == TW_OP_CAST) {
        type.dtype = random_dtype(t);
    } else if (opcode == TW_OP_BITCAST) {
        type.dtype =
            tw_integer_dtype(TW_INTEGERS ^ tw_dtypes[type.dtype].set, tw_bytes(type.dtype));
    }
    if (tw_ops[opcode].operand_count == 1) {
        return make(t, opcode, TW_VALUES(x), type);
    }
    tw_value *y = random_operand(t, type);
    if (opcode == TW_OP_SELECT) {
        tw_value *test =
            make(t, TW_OP_LT, TW_VALUES(random_operand(t, type), x), tw_with_dtype(type, TW_I1));
        return make(t, opcode, TW_VALUES(test, x, y), type);
    }
    return make(t, opcode, random_below(&t->random, 5) ? TW_VALUES(x, y) : TW_VALUES(y, x), type);
}

static void build(trial *t, tw_context *context) {
    tw_function *function = tw_new_function(context, "random");
    tw_dtype dtype = random_dtype(t);
    tw_type scalar = tw_scalar_type(dtype);
    tw_type tile = tile_of(dtype, ROWS, COLUMNS);
    t->builder = (tw_builder){function, function->body};
    tw_value *x[TW_FOR_INITIAL + 1];
    for (int i = 0; i < TW_FOR_INITIAL; i++) {
        x[i] = tw_add_parameter(function, scalar, (tw_parameter){"", -1});
    }
    tw_value *unknown = spread(t, x[0]);
    for (int i = 0; i < TW_FOR_INITIAL; i++) {
        x[i] = random_below(&t->random, 4) ? constant(t, scalar, random_bits(t, dtype)) : x[i];
    }
    x[TW_FOR_INITIAL] = constant(t, tile, random_bits(t, dtype));
    tw_block *body = t->builder.block = tw_new_block(function);
    tw_value *index = tw_add_argument(function, body, scalar);
    tw_value *leaves[] = {tw_add_argument(function, body, tile),
                          unknown,
                          joined_axes(t, dtype),
                          positions(t, dtype, ROWS, 1),
                          positions(t, dtype, ROWS, COLUMNS),
                          positions(t, dtype, 1, COLUMNS),
                          spread(t, index)};
    t->tiles = (tw_values){0};
    for (int i = 0; i < TW_COUNT(leaves) + OPS; i++) {
        tw_value *made = i < TW_COUNT(leaves) ? leaves[i] : random_op(t);
        TW_PUSH(context, &t->tiles, made);
    }
    tw_value *next = make(t, TW_OP_ADD, TW_VALUES(leaves[0], random_operand(t, tile)), tile);
    tw_append(&t->builder, &(tw_op_spec){TW_OP_YIELD, TW_VALUES(next)});
    t->builder.block = function->body;
    t->loop = tw_append(&t->builder, &(tw_op_spec){TW_OP_FOR, {x, TW_COUNT(x)}, .regions = {body}});
    t->indices = tw_analyze_indices(function);
}

static uint64_t evaluate_place(const tw_op *op, uint64_t (*bits)[PLACES], int place) {
    if (op->operands.count == 0) {
        return op->opcode == TW_OP_IOTA ? (uint64_t)place : (uint64_t)op->attrs[TW_ATTR_VALUE];
    }
    if (op->opcode == TW_OP_BROADCAST) {
        const tw_type *from = &tw_operand(op, 0)->type;
        int width = tw_result(op)->type.shape[1];
        place = from->rank == 0 ? 0
                                : place / width % from->shape[0] * from->shape[1] +
                                      place % width % from->shape[1];
    }
    uint64_t x[3] = {0};
    for (int i = 0; i < op->operands.count; i++) {
        x[i] = bits[tw_operand(op, i)->id][place];
    }
    tw_element_op element = {op->opcode, op->attrs, tw_last_operand(op)->type.dtype,
                             tw_result(op)->type.dtype};
    return tw_is_elementwise(op->opcode) ? tw_evaluate(&element, x) : x[0];
}

static void evaluate_block(const tw_block *block, uint64_t (*bits)[PLACES]) {
    for (const tw_op *op = block->first; op != block->last; op = op->next) {
        for (int place = 0; place < PLACES; place++) {
            bits[tw_result(op)->id][place] = evaluate_place(op, bits, place);
        }
    }
}

static wide number_of(tw_dtype dtype, uint64_t bits) {
    return dtype == TW_U64 ? (wide)bits : tw_extend(dtype, bits);
}

static void run(trial *t) {
    const tw_block *outer = t->builder.function->body;
    tw_dtype dtype = tw_loop_index(t->loop)->type.dtype;
    for (int i = 0; i < outer->arguments.count; i++) {
        t->bits[0][outer->arguments.items[i]->id][0] = random_bits(t, dtype);
    }
    evaluate_block(outer, t->bits[0]);
    wide x[TW_FOR_INITIAL];
    for (int i = 0; i < TW_FOR_INITIAL; i++) {
        x[i] = number_of(dtype, t->bits[0][tw_operand(t->loop, i)->id][0]);
    }
    const tw_value *carried = tw_initial(t->loop, 0);
    t->iterations = 0;
    for (wide index = x[TW_FOR_START];
         x[TW_FOR_STEP] > 0 && index < x[TW_FOR_END] && t->iterations < MAX_ITERATIONS;
         index += x[TW_FOR_STEP]) {
        uint64_t (*bits)[PLACES] = t->bits[t->iterations++];
        bits[tw_loop_index(t->loop)->id][0] = tw_wrap(dtype, (uint64_t)index);
        memcpy(bits[tw_carried(t->loop, 0)->id], bits[carried->id], sizeof *bits);
        evaluate_block(t->loop->regions[0], bits);
        memcpy(t->bits[t->iterations], bits, sizeof t->bits[0]);
        carried = tw_yielded(t->loop, 0, 0);
    }
}

// `line` has the value at evenly spaced settings of a variable, `distance` apart.
static bool step_holds(tw_step step, tw_dtype dtype, const uint64_t *line, int count,
                       wide distance) {
    bool holds = true;
    for (int i = 1; i < count && !step.is_conditional; i++) {
        if (step.kind == TW_STEP_IRREGULAR && (step.run == 0 || i % step.run == 0)) {
            continue;
        }
        wide error =
            number_of(dtype, line[i]) - number_of(dtype, line[i - 1]) -
            (step.kind != TW_STEP_SYMBOLIC ? step.amount * distance
                                           : number_of(dtype, line[1]) - number_of(dtype, line[0]));
        holds &= step.may_overflow ? tw_wrap(dtype, (uint64_t)error) == 0 : error == 0;
        steps_seen += !tw_stays(step);
    }
    return holds;
}

static bool steps_hold(const trial *t, const tw_value *x, int iteration, int place) {
    const uint64_t *tile = t->bits[iteration][x->id];
    const tw_value *index = tw_loop_index(t->loop);
    uint64_t column[ROWS] = {tile[place % COLUMNS], tile[COLUMNS + place % COLUMNS]};
    uint64_t history[MAX_ITERATIONS];
    for (int i = 0; i < t->iterations; i++) {
        history[i] = t->bits[i][x->id][place];
    }
    wide distance =
        number_of(index->type.dtype, t->bits[0][tw_operand(t->loop, TW_FOR_STEP)->id][0]);
    return step_holds(tw_step_along(&t->indices, x, 0), x->type.dtype, column, ROWS, 1) &&
           step_holds(tw_step_along(&t->indices, x, 1), x->type.dtype,
                      &tile[place - place % COLUMNS], COLUMNS, 1) &&
           step_holds(tw_step_with(&t->indices, x, index), x->type.dtype, history, t->iterations,
                      distance);
}

static bool has_zeros(uint64_t bits, int zeros) {
    return bits == 0 || __builtin_ctzll(bits) >= zeros;
}

static bool sums_hold(const trial *t, const tw_value *x, int iteration) {
    const uint64_t (*bits)[PLACES] = t->bits[iteration];
    tw_linear_form sum = {0};
    bool is_sum = tw_add_to_linear(&t->indices, &sum, x, 1, false);
    uint64_t total = (uint64_t)sum.constant;
    for (int i = 0; i < sum.count; i++) {
        const tw_value *term = sum.terms[i].value;
        total += (uint64_t)sum.terms[i].factor *
                 (uint64_t)tw_extend(term->type.dtype, bits[term->id][0]);
    }
    bool holds = !is_sum || tw_wrap(x->type.dtype, total) == bits[x->id][0];
    for (int i = 0; iteration == 0 && t->tiles.items[i] != x; i++) {
        const tw_value *y = t->tiles.items[i];
        int64_t difference = 0;
        bool is_known = tw_find_difference(&t->indices, x, y, &difference);
        differences_seen += is_known;
        for (int place = 0; is_known && place < PLACES; place++) {
            holds &= tw_wrap(x->type.dtype, bits[x->id][place] + (uint64_t)difference) ==
                     bits[y->id][place];
        }
    }
    return holds;
}

// Names a claim about the value that is false, or gives NULL.
static const char *false_claim(const trial *t, const tw_value *x) {
    const tw_index_facts *facts = tw_facts_of(&t->indices, x);
    for (int i = 0; i < t->iterations * PLACES; i++) {
        uint64_t bits = t->bits[i / PLACES][x->id][i % PLACES];
        int64_t number = tw_extend(x->type.dtype, bits);
        ranges_seen += facts->low > INT8_MIN && facts->high < INT8_MAX;
        zeros_seen += facts->zeros > 0;
        if (number < facts->low || number > facts->high) {
            return "range";
        }
        if (!has_zeros(bits, facts->zeros) ||
            (i % PLACES == 0 && !has_zeros(bits, facts->first_zeros))) {
            return "zeros";
        }
        if (!steps_hold(t, x, i / PLACES, i % PLACES)) {
            return "steps";
        }
        if (i % PLACES == 0 && !sums_hold(t, x, i / PLACES)) {
            return "linear form";
        }
    }
    return t->iterations > tw_iteration_bound(&t->indices, t->loop) ? "iteration bound" : NULL;
}

static uint64_t seed;

static void test_function(void *context) {
    trial *t = TW_NEW(context, trial, 1);
    t->random = seed;
    build(t, context);
    for (int i = 0; i < RUNS; i++) {
        run(t);
        for (int k = 0; k < t->tiles.count; k++) {
            const char *claim = false_claim(t, t->tiles.items[k]);
            if (claim) {
                CHECK_THAT(false, "seed %d: the %s of value %d in\n%s", (int)seed, claim,
                           t->tiles.items[k]->id, tw_print(t->builder.function));
                return;
            }
        }
    }
}

// Of an extent n that is not negative, an index from 0 to n - 1, and an integer that is free.
static void test_prover(void *context) {
    enum { EXTENTS = 7, FREE = 5, POINTS = EXTENTS * EXTENTS * FREE, FORMS = 3 + OPS };
    uint64_t random = seed;
    tw_prover p = {context};
    tw_form zero = tw_constant_form(&p, 0);
    tw_form forms[FORMS] = {tw_unknown_form(&p, zero, TW_NO_FORM)};
    forms[1] =
        tw_unknown_form(&p, zero, tw_result_form(&p, TW_OP_SUB, forms[0], tw_constant_form(&p, 1)));
    forms[2] = tw_unknown_form(&p, TW_NO_FORM, TW_NO_FORM);
    int64_t numbers[FORMS][POINTS];
    for (int i = 0; i < POINTS; i++) {
        numbers[0][i] = 1 + i % EXTENTS;
        numbers[1][i] = i / EXTENTS % EXTENTS % numbers[0][i];
        numbers[2][i] = 3 * (i / EXTENTS / EXTENTS) - FREE;
    }
    for (int made = 3; made < FORMS; made++) {
        tw_opcode opcode = (tw_opcode)PICK(&random, TW_OP_ADD, TW_OP_SUB, TW_OP_MUL, TW_OP_MIN,
                                           TW_OP_MAX, TW_OP_FLOORDIV, TW_OP_MOD);
        int a = random_below(&random, made);
        // A product's second operand is small, so that nothing overflows.
        int b =
            random_below(&random, 2) ? random_below(&random, opcode == TW_OP_MUL ? 3 : made) : -1;
        int64_t number = random_below(&random, 8) - 2;
        forms[made] =
            tw_result_form(&p, opcode, forms[a], b < 0 ? tw_constant_form(&p, number) : forms[b]);
        tw_element_op op = {opcode, (int64_t[TW_ATTR_COUNT]){0}, TW_I64, TW_I64};
        for (int i = 0; i < POINTS; i++) {
            uint64_t x[3] = {(uint64_t)numbers[a][i], (uint64_t)(b < 0 ? number : numbers[b][i])};
            numbers[made][i] = (int64_t)tw_evaluate(&op, x);
        }
    }
    for (int pair = 0; pair < FORMS * FORMS; pair++) {
        int a = pair / FORMS;
        int b = pair % FORMS;
        int64_t most = INT64_MIN;
        for (int i = 0; i < POINTS; i++) {
            most = tw_max(most, numbers[a][i] - numbers[b][i]);
        }
        int64_t bound = tw_greatest_difference(&p, forms[a], forms[b]);
        bounds_seen += a != b && bound == most;
        CHECK_THAT(most <= bound, "seed %d: form %d less form %d", (int)seed, a, b);
    }
}

// A loop of n // 16 iterations has whole tiles of 16, and one of (n + 15) // 16 may not.
static void test_tails(void *context) {
    tw_prover p = {context};
    tw_form zero = tw_constant_form(&p, 0);
    tw_form size = tw_constant_form(&p, 16);
    tw_form n = tw_unknown_form(&p, zero, TW_NO_FORM);
    for (int extra = 0; extra <= 15; extra += 15) {
        tw_form padded = tw_result_form(&p, TW_OP_ADD, n, tw_constant_form(&p, extra));
        tw_form count = tw_result_form(&p, TW_OP_FLOORDIV, padded, size);
        CHECK(count == tw_result_form(&p, TW_OP_FLOORDIV, padded, size));
        tw_form one = tw_constant_form(&p, 1);
        tw_form i = tw_unknown_form(&p, zero, tw_result_form(&p, TW_OP_SUB, count, one));
        tw_form end = tw_result_form(&p, TW_OP_MUL, tw_result_form(&p, TW_OP_ADD, i, one), size);
        CHECK(tw_result_form(&p, TW_OP_SUB, end, tw_result_form(&p, TW_OP_MUL, size, i)) == size);
        CHECK(tw_greatest_difference(&p, end, n) == extra);
    }
}

int main(void) {
    for (seed = 0; seed < FUNCTIONS && failed_checks < 5; seed++) {
        run_test(test_function);
        if (seed % 8 == 0) {
            run_test(test_prover);
        }
    }
    run_test(test_tails);
    CHECK(ranges_seen > FUNCTIONS && zeros_seen > FUNCTIONS && steps_seen > FUNCTIONS);
    CHECK(differences_seen > FUNCTIONS / 2 && bounds_seen > FUNCTIONS);
    return check_status();
}
