// The shared matrix product of each instruction set, against three plain loops. Elements are small
// integers, so every order of summing gives the same result.
#include <math.h>

#include "check.h"
#include "cpu/isa.h"
#include "cpu/panels.h"
#include "ir/element.h"
#include "random.h"
#include "runtime/schedule.h"

typedef struct {
    tw_context context;
    uint64_t random;
} test;

static int64_t pick(test *t, const int64_t *choices, int count) {
    return choices[random_below(&t->random, count)];
}

#define PICK(t, ...) \
    pick(t, (const int64_t[]){__VA_ARGS__}, TW_COUNT(((const int64_t[]){__VA_ARGS__})))

static void put(char *at, tw_dtype dtype, int value) {
    uint64_t bits = tw_dtype_in(dtype, TW_FLOATS) ? tw_encode(dtype, value) : (uint64_t)value;
    memcpy(at, &bits, (size_t)tw_bytes(dtype));
}

static double get(const char *at, tw_dtype dtype) {
    uint64_t bits = 0;
    memcpy(&bits, at, (size_t)tw_bytes(dtype));
    return tw_dtype_in(dtype, TW_FLOATS) ? tw_decode(dtype, bits)
           : dtype == TW_I8              ? (int8_t)bits
                                         : (int32_t)bits;
}

// Has memory of its own, so that a sanitizer sees any read past its end.
static tw_matrix random_matrix(test *t, tw_dtype dtype, int64_t rows, int64_t columns, int layout) {
    int64_t bytes = tw_bytes(dtype);
    int64_t gap = PICK(t, 0, 0, 3, 600);
    tw_matrix m = {NULL, rows, columns, (columns + gap) * bytes, bytes};
    if (layout == 1) {
        m = (tw_matrix){NULL, rows, columns, bytes, (rows + gap) * bytes};
    } else if (layout == 2) {
        m = (tw_matrix){NULL, rows, columns, 2 * columns * bytes, 2 * bytes};
    }
    m.data =
        calloc(1, (size_t)((rows - 1) * m.row_stride + (columns - 1) * m.column_stride + bytes));
    for (int64_t i = 0; m.data && i < rows * columns; i++) {
        put(m.data + i / columns * m.row_stride + i % columns * m.column_stride, dtype,
            bytes == 1 ? random_below(&t->random, 256) : random_below(&t->random, 9) - 4);
    }
    return m;
}

static tw_factor random_factor(test *t, tw_dtype dtype, int64_t rows, int64_t columns) {
    tw_factor f = {
        .row = PICK(t, 0, 0, 0, 2, -1), .column = PICK(t, 0, 0, 0, 5, -3), .dtype = (int)dtype};
    f.matrix = random_matrix(t, dtype, tw_max(f.row + rows - PICK(t, 0, 0, 0, 1, 20), 1),
                             tw_max(f.column + columns - PICK(t, 0, 0, 0, 1, 20), 1),
                             (int)PICK(t, 0, 0, 0, 1, 1, 2));
    f.constant = (int)PICK(t, 1, 1, 0);
    f.rounded = dtype == TW_F32 ? (int)PICK(t, 0, 0, 0, TW_TF32, TW_F16) : 0;
    return f;
}

static double *elements_of(test *t, const tw_factor *f, int64_t rows, int64_t columns) {
    double *all = TW_NEW(&t->context, double, rows *columns);
    const tw_matrix *m = &f->matrix;
    for (int64_t i = 0; i < rows * columns; i++) {
        int64_t row = f->row + i / columns;
        int64_t column = f->column + i % columns;
        if (row >= 0 && row < m->rows && column >= 0 && column < m->columns) {
            all[i] =
                get(m->data + row * m->row_stride + column * m->column_stride, (tw_dtype)f->dtype);
        }
    }
    return all;
}

// Under a sanitizer's checks this would be most of the test's time.
__attribute__((no_sanitize("address", "undefined"))) static void
add_product(double *c, const double *a, const double *b, int64_t rows, int64_t columns,
            int64_t depth) {
    for (int64_t row = 0; row < rows; row++, c += columns) {
        for (int64_t k = 0; k < depth; k++, a++) {
            for (int64_t j = 0; j < columns; j++) {
                c[j] += *a * b[k * columns + j];
            }
        }
    }
}

// Tiles in two rows and two columns, one of which is asked for twice.
static const int tile_order[] = {3, 0, 2, 1, 0};

typedef struct {
    test *test;
    tw_product first;
    const char *isa;
    int seed;
} tiles;

static int found_ahead;

static int check_tile(tw_worker *worker, const void *captured, int64_t block, int64_t end) {
    const tiles *all = captured;
    test *t = all->test;
    tw_product p = all->first;
    int64_t rows = p.c.rows;
    int64_t columns = p.c.columns;
    p.a.row += tile_order[block] / 2 * rows;
    p.b.column += tile_order[block] % 2 * columns;
    const tw_factor c = {p.c, .dtype = p.dtype};
    double *expected = elements_of(t, p.accumulate ? &c : &(tw_factor){0}, rows, columns);
    if (worker->support->gemm(worker, &p)) {
        return 1;
    }
    add_product(expected, elements_of(t, &p.a, rows, p.depth),
                elements_of(t, &p.b, p.depth, columns), rows, columns, p.depth);
    const double *found = elements_of(t, &c, rows, columns);
    bool is_right = end == block + 1;
    for (int64_t i = 0; i < rows * columns; i++) {
        is_right &= found[i] == expected[i];
    }
    CHECK_THAT(is_right, "%s, seed %d, block %d", all->isa, all->seed, (int)block);
    found_ahead += worker->panels->ahead.c.rows > 0;
    return 0;
}

static int never_stop(tw_worker *worker) {
    (void)worker;
    return 0;
}

static void run_tiles(tw_worker *worker, const tiles *all) {
    tw_blocks blocks = {&(tw_parallel_loop){check_tile}, all};
    tw_forget_panels(worker->panels);
    if (!all->first.a.constant || !all->first.b.constant || all->first.block_rows) {
        for (int block = 0; block < TW_COUNT(tile_order); block++) {
            CHECK(check_tile(worker, all, block, block + 1) == 0);
        }
        return;
    }
    tw_schedule schedule = tw_make_schedule(worker, blocks, 0, TW_COUNT(tile_order));
    unsigned seen = 0;
    for (const tw_group *g = schedule.groups; g < schedule.groups + schedule.group_count; g++) {
        CHECK(tw_run_group(worker, blocks, g) == 0);
        for (int i = 0; i < g->count; i++) {
            seen += 1U << g->blocks[i];
        }
    }
    CHECK(seen == (1U << TW_COUNT(tile_order)) - 1);
    tw_release_schedule(&schedule);
}

// Multiplies about one element in `rarity` by a power of two, and zeroes the others.
static void rescale(test *t, const tw_matrix *m, tw_dtype dtype, int exponent, int rarity) {
    for (int64_t i = 0; i < m->rows * m->columns; i++) {
        char *at = m->data + i / m->columns * m->row_stride + i % m->columns * m->column_stride;
        double value = random_below(&t->random, rarity) ? 0 : ldexp(get(at, dtype), exponent);
        uint64_t bits = tw_encode(dtype, value);
        memcpy(at, &bits, (size_t)tw_bytes(dtype));
    }
}

// Makes one bf16 factor subnormal, or else the sums. Few elements may be left to show it.
static void make_tiny(test *t, const tw_product *p) {
    static const int exponents[][2] = {{-133, 100}, {100, -133}, {-70, -70}, {-126, -1}};
    const int *exponent = exponents[random_below(&t->random, TW_COUNT(exponents))];
    int rarity = (int)PICK(t, 1, p->depth, 4 * p->depth);
    rescale(t, &p->a.matrix, TW_BF16, exponent[0], exponent[0] < exponent[1] ? rarity : 1);
    rescale(t, &p->b.matrix, TW_BF16, exponent[1], exponent[0] < exponent[1] ? 1 : rarity);
    rescale(t, &p->c, TW_F32, exponent[0] + exponent[1], 1);
}

static void free_product(const tw_product *p) {
    free(p->a.matrix.data);
    free(p->b.matrix.data);
    free(p->c.data);
}

static void check_tiles(test *t, const tw_isa *isa, tw_worker *worker, int seed, bool is_tiny) {
    tw_dtype dtype =
        is_tiny ? TW_BF16
                : (tw_dtype)PICK(t, TW_F32, TW_F32, TW_F64, TW_F16, TW_BF16, TW_I8, TW_I8, TW_U8);
    tw_dtype sums = tw_bytes(dtype) == 1 ? TW_I32 : dtype == TW_F64 ? TW_F64 : TW_F32;
    int64_t rows = PICK(t, 1, 2, 3, 7, 8, 16, 17, 32, 53);
    int64_t columns = PICK(t, 1, 5, 16, 32, 47, 64, 128, 270);
    int64_t depth = PICK(t, 1, 2, 3, 16, 33, 130, 256, rows * columns < 600 ? 4200 : 530);
    tw_product p = {random_matrix(t, sums, rows, columns, 0),
                    random_factor(t, sums == TW_I32 ? (tw_dtype)PICK(t, TW_I8, TW_U8) : dtype,
                                  PICK(t, 1, 2) * rows, depth),
                    random_factor(t, dtype, depth, 2 * columns),
                    depth,
                    (int)sums,
                    (int)PICK(t, 0, 0, 1)};
    if (PICK(t, 0, 0, 0, 0, 1)) {
        p.block_rows = (int)PICK(t, 1, 5, 64);
        p.block_columns = (int)PICK(t, 7, 16, 100);
        p.block_depth = (int)PICK(t, 7, 64, 10000);
        p.run = (int)PICK(t, 1, 3, 48);
    }
    if (is_tiny) {
        make_tiny(t, &p);
    }
    run_tiles(worker, &(tiles){t, p, isa->name, seed});
    free_product(&p);
}

typedef struct {
    int64_t rows, columns, depth;
    int layout_of_b, block_rows;
} shape;

static void check_shape(const tw_isa *isa, tw_worker *worker, tw_dtype a, tw_dtype b, shape s) {
    int seed = (int)(1000 * s.rows + s.columns);
    test t = {.random = (uint64_t)seed};
    tw_dtype sums = tw_bytes(a) == 1 ? TW_I32 : TW_F32;
    tw_product p = {random_matrix(&t, sums, s.rows, s.columns, 0),
                    {random_matrix(&t, a, 2 * s.rows, s.depth, 0), .dtype = (int)a},
                    {random_matrix(&t, b, s.depth, 2 * s.columns, s.layout_of_b), .dtype = (int)b},
                    s.depth,
                    (int)sums,
                    (int)PICK(&t, 0, 1),
                    .block_rows = s.block_rows};
    run_tiles(worker, &(tiles){&t, p, isa->name, seed});
    free_product(&p);
    tw_context_release(&t.context);
}

// Random sizes miss many of the loops that are specialised for a number of rows or of vectors.
static void check_every_shape(const tw_isa *isa, tw_worker *worker, tw_dtype a, tw_dtype b) {
    for (int rows = 1; rows <= 8; rows++) {
        // Asking for a block's height keeps a product from counting as thin.
        for (int64_t vectors = 1; vectors <= 4; vectors++) {
            check_shape(isa, worker, a, b,
                        (shape){rows, vectors * isa->lanes, 70 + 2 * vectors, 0, 8});
        }
        check_shape(isa, worker, a, b, (shape){rows, 5, 450, 1}); // as dot products
    }
    check_shape(isa, worker, a, b, (shape){2, 520, 130}); // as a sum of B's rows
}

// Floats from 2^24 on are two apart, so adding 1 or 3 to that is a tie. Some bf16 instructions
// would round both to the odd 2^24 + 2.
static void check_rounding(const tw_isa *isa, tw_worker *worker) {
    enum { SIZE = 40 };
    uint16_t a[SIZE][2];
    uint16_t b[2][SIZE];
    float c[SIZE][SIZE];
    for (int i = 0; i < SIZE; i++) {
        put((char *)&a[i][0], TW_BF16, 1 << 12);
        put((char *)&b[0][i], TW_BF16, 1 << 12);
        put((char *)&a[i][1], TW_BF16, 1);
        put((char *)&b[1][i], TW_BF16, i % 2 ? 3 : 1);
    }
    tw_product p = {{(char *)c, SIZE, SIZE, sizeof c[0], 4},
                    {{(char *)a, SIZE, 2, sizeof a[0], 2}, .dtype = TW_BF16},
                    {{(char *)b, 2, SIZE, sizeof b[0], 2}, .dtype = TW_BF16},
                    2,
                    TW_F32};
    bool is_right = worker->support->gemm(worker, &p) == 0;
    for (int i = 0; i < SIZE * SIZE; i++) {
        is_right &= c[i / SIZE][i % SIZE] == (i % 2 ? 0x1p24F + 4 : 0x1p24F);
    }
    CHECK_THAT(is_right, "%s does not round to nearest even", isa->name);
}

int main(int count, char **arguments) {
    int seeds = count > 1 ? (int)strtol(arguments[1], NULL, 10) : 150;
    for (int i = 0; tw_host_isa(i); i++) {
        const tw_isa *isa = tw_host_isa(i);
        bool is_portable = strcmp(isa->name, "portable") == 0;
        tw_panels panels = {0};
        tw_worker worker = {.support = &isa->support, .panels = &panels, .poll = never_stop};
        CHECK(tw_reserve_panels(&panels));
        found_ahead = 0;
        for (int seed = 0; seed < 2 * seeds; seed++) {
            test t = {.random = (uint64_t)seed + 1000000 * (uint64_t)i};
            int level = is_portable ? seed % 3 : 0;
            panels.assumed_dots = (tw_dots){level > 0, level > 0, level > 1};
            check_tiles(&t, isa, &worker, seed, seed >= seeds);
            tw_context_release(&t.context);
        }
        panels.assumed_dots = (tw_dots){is_portable, is_portable, is_portable};
        check_every_shape(isa, &worker, TW_I8, TW_I8);
        check_every_shape(isa, &worker, TW_U8, TW_I8);
        check_every_shape(isa, &worker, TW_BF16, TW_BF16);
        check_rounding(isa, &worker);
        CHECK_THAT(found_ahead > 0, "%s computed no tile ahead", isa->name);
        tw_release_panels(&panels);
    }
    return check_status();
}
