// The interpreter against results worked out by hand. The Python tests compare it with NumPy.
#include <inttypes.h>

#include "base/text.h"
#include "check.h"
#include "interp/interp.h"
#include "ir/element.h"

#define MINUS(number) (0 - UINT64_C(number))
#define F32_NAN 0x7fc00000
#define F32_ONE 0x3f800000

// The results that docs/ir.md defines where C does not, and the corners of rounding.
static const struct {
    tw_opcode opcode;
    tw_dtype from, to;
    uint64_t a, b, expected;
    tw_attr flag; // TW_ATTR_VALUE for none
    tw_rounding rounding;
} elements[] = {
    {TW_OP_ADD, TW_I8, TW_I8, 127, 1, 0x80},
    {TW_OP_ABS, TW_I8, TW_I8, 0x80, 0, 0x80},
    {TW_OP_DIV, TW_I64, TW_I64, MINUS(7), 2, MINUS(3)},
    {TW_OP_FLOORDIV, TW_I64, TW_I64, MINUS(7), 2, MINUS(4)},
    {TW_OP_CEILDIV, TW_I64, TW_I64, MINUS(7), 2, MINUS(3)},
    {TW_OP_MOD, TW_I64, TW_I64, 7, MINUS(2), MINUS(1)},
    {TW_OP_DIV, TW_I64, TW_I64, UINT64_C(1) << 63, MINUS(1), UINT64_C(1) << 63},
    {TW_OP_DIV, TW_U8, TW_U8, 200, 0, 0},
    {TW_OP_MOD, TW_I32, TW_I32, 5, 0, 0},
    {TW_OP_SHL, TW_I32, TW_I32, 1, 32, 0},
    {TW_OP_SHR, TW_I8, TW_I8, 0x80, 0xff, 0xff},
    {TW_OP_SHR, TW_U64, TW_U64, MINUS(1), 64, 0},
    {TW_OP_LT, TW_U32, TW_I1, 1, 0xffffffff, 1},
    {TW_OP_LT, TW_I32, TW_I1, 1, 0xffffffff, 0},
    {TW_OP_NE, TW_F32, TW_I1, F32_NAN, F32_NAN, 1},
    {TW_OP_MAX, TW_F32, TW_F32, F32_NAN, F32_ONE, F32_ONE},
    {TW_OP_MAX, TW_F32, TW_F32, F32_ONE, F32_NAN, F32_NAN, TW_ATTR_PROPAGATE_NAN},
    {TW_OP_MIN, TW_F16, TW_F16, 0, 0x8000, 0x8000},
    {TW_OP_MOD, TW_F16, TW_F16, 0xbc00, 0x4200, 0x4000}, // -1 % 3
    {TW_OP_ADD, TW_F16, TW_F16, 0x6800, 0x3c00, 0x6800}, // 2048 + 1, a tie
    {TW_OP_MUL, TW_F32, TW_F32, 0x80000001, F32_ONE, 0x80000000, TW_ATTR_FLUSH},
    {TW_OP_CAST, TW_F32, TW_I8, 0x43960000, 0, 127},  // 300
    {TW_OP_CAST, TW_F32, TW_I8, 0xbfc00000, 0, 0xff}, // -1.5
    {TW_OP_CAST, TW_F32, TW_U64, 0x7f800000, 0, UINT64_MAX},
    {TW_OP_CAST, TW_F32, TW_I32, F32_NAN, 0, 0},
    {TW_OP_CAST, TW_F32, TW_I1, F32_NAN, 0, 1},
    {TW_OP_CAST, TW_F32, TW_F16, 0x477ff000, 0, 0x7c00},          // 65520 overflows
    {TW_OP_CAST, TW_F32, TW_F16, 0x33000001, 0, 1},               // just over 2^-25
    {TW_OP_CAST, TW_F32, TW_TF32, 0x3f801000, 0, F32_ONE},        // 1 + 2^-11, a tie
    {TW_OP_CAST, TW_I64, TW_BF16, 0x4040000000000001, 0, 0x5e81}, // a tie if rounded twice
    {TW_OP_CAST, TW_F64, TW_F32, 0x3ff0000000000001, 0, F32_ONE + 1, .rounding = TW_ROUND_ODD},
};

static void check_elements(void) {
    for (int i = 0; i < TW_COUNT(elements); i++) {
        int64_t attrs[TW_ATTR_COUNT] = {[TW_ATTR_ROUNDING] = elements[i].rounding};
        attrs[elements[i].flag] = true;
        tw_element_op op = {elements[i].opcode, attrs, elements[i].from, elements[i].to};
        uint64_t found = tw_evaluate(&op, (uint64_t[3]){elements[i].a, elements[i].b});
        CHECK_THAT(found == elements[i].expected, "row %d, %s: 0x%" PRIx64, i,
                   tw_ops[op.opcode].name, found);
    }
}

// Each program gets %in, the matrix (1 2 3; 4 5 6), and %out, of that shape and filled with -1.
enum { ROWS = 2, COLUMNS = 3 };
static const char preamble[] =
    "tilewright 1\nfunction \"f\" (%in: array<?x?xi32>, %out: array<?x?xi32> alias 1) {\n"
    "%0 = const [value=0] : i64\n%1 = const [value=1] : i64\n%2 = const [value=2] : i64\n"
    "%3 = const [value=3] : i64\n%back = const [value=-1] : i64\n%pad = const [value=9] : i32\n"
    "%all = load %in, %0, %0, %pad : tile<2x3xi32>\n";

static const struct {
    const char *name, *body;
    int32_t expected[ROWS * COLUMNS];
} programs[] = {
    {"a scan runs backward",
     "%r = scan %all [axis=1, combiner=mul, reverse] : tile<2x3xi32>\nstore %out, %0, %0, %r",
     {6, 6, 3, 120, 30, 6}},
    {"an extract is zero outside its tile",
     "%r = extract %all, %back, %1 : tile<2x3xi32>\nstore %out, %0, %0, %r",
     {0, 0, 0, 2, 3, 0}},
    {"an insert drops what overhangs",
     "%r = insert %all, %1, %back, %all : tile<2x3xi32>\nstore %out, %0, %0, %r",
     {1, 2, 3, 2, 3, 6}},
    {"parts of different widths are joined",
     "%nines = broadcast %pad : tile<2x1xi32>\n"
     "%r = concat %nines, %all [axis=1] : tile<2x4xi32>\nstore %out, %0, %0, %r",
     {9, 1, 2, 9, 4, 5}},
    {"equal elements keep their order in a descending sort",
     "%two = const [value=2] : tile<2x3xi32>\n%odd = mod %all, %two : tile<2x3xi32>\n"
     "%r = argsort %odd [axis=1, descending] : tile<2x2xi32>\nstore %out, %0, %0, %r",
     {0, 2, -1, 1, 0, -1}},
    {"a reduction joins neighbours first", // ((1 - 2) - (3 - 4)) - (5 - 6)
     "%flat = reshape %all : tile<1x6xi32>\n"
     "%r = reduce_with %flat [axis=1] (%a: i32, %b: i32) {\n%c = sub %a, %b : i32\nyield %c\n}\n"
     "%s = reshape %r : tile<1x1xi32>\nstore %out, %0, %0, %s",
     {1, -1, -1, -1, -1, -1}},
    {"a scan joins elements one apart, then two", // 1, 1 - 2, 1 - (2 - 3)
     "%r = scan_with %all [axis=1] (%a: i32, %b: i32) {\n%c = sub %a, %b : i32\nyield %c\n}\n"
     "store %out, %0, %0, %r",
     {1, -1, 2, 4, -1, 5}},
    {"a load pads",
     "%t = load %in, %back, %1, %pad : tile<2x3xi32>\nstore %out, %0, %0, %t",
     {9, 9, 9, 2, 3, 9}},
    {"a store clips", "store %out, %1, %back, %all", {-1, -1, -1, 2, 3, -1}},
    {"permute and reshape",
     "%p = permute %all [order=(1, 0)] : tile<3x2xi32>\n%t = reshape %p : tile<2x3xi32>\n"
     "store %out, %0, %0, %t",
     {1, 4, 2, 5, 3, 6}},
    {"reduce and broadcast",
     "%p = reduce %all [axis=1, combiner=mul] : tile<2xi32>\n%c = reshape %p : tile<2x1xi32>\n"
     "%t = broadcast %c : tile<2x3xi32>\nstore %out, %0, %0, %t",
     {6, 6, 6, 120, 120, 120}},
    {"mma",
     "%a = cast %all : tile<2x3xi8>\n%b = permute %a [order=(1, 0)] : tile<3x2xi8>\n"
     "%c = const [value=100] : tile<2x2xi32>\n%t = mma %a, %b, %c : tile<2x2xi32>\n"
     "store %out, %0, %0, %t",
     {114, 132, -1, 132, 177, -1}},
    {"gather and scatter test each axis and the mask",
     "%i = iota : tile<4xi8>\n%j = const [value=1] : tile<4xi8>\n%k = sub %i, %j : tile<4xi8>\n"
     "%every = const [value=1] : tile<4xi1>\n%some = ne %i, %j : tile<4xi1>\n"
     "%pads = broadcast %pad : tile<4xi32>\n%t = gather %in, %j, %k, %every, %pads : tile<4xi32>\n"
     "scatter %out, %j, %i, %some, %t",
     {-1, -1, -1, 9, -1, 5}},
    {"carried values swap at once",
     "%z = const : tile<2x3xi32>\n"
     "%r, %s = for %0, %3, %1, %z, %all (%i: i64, %a: tile<2x3xi32>, %b: tile<2x3xi32>) {\n"
     "yield %b, %a\n}\nstore %out, %0, %0, %r",
     {1, 2, 3, 4, 5, 6}},
    {"a loop's index does not wrap",
     "%low = const [value=100] : i8\n%high = const [value=127] : i8\n"
     "%r = for %low, %high, %low, %0 (%i: i8, %n: i64) {\n%m = add %n, %1 : i64\nyield %m\n}\n"
     "store %out, %0, %r, %all",
     {-1, 1, 2, -1, 4, 5}},
    {"a loop with no step makes no trip",
     "for %0, %3, %0 (%i: i64) {\nstore %out, %0, %0, %all\nyield\n}",
     {-1, -1, -1, -1, -1, -1}},
    {"while yields its last values",
     "%r = while %0 (%i: i64) {\n%j = add %i, %1 : i64\n%more = lt %j, %2 : i1\n"
     "yield %more, %j\n}\nstore %out, %0, %r, %all",
     {-1, -1, 1, -1, -1, 4}},
    {"parallel and if",
     "parallel %2, %3 (%i: i64, %j: i64) {\n%below = lt %j, %i : i1\n"
     "%x = if %below {\nyield %back\n} else {\nyield %j\n}\n"
     "%y = cast %x : i32\n%t = reshape %y : tile<1x1xi32>\nstore %out, %i, %j, %t\nyield\n}",
     {0, 1, 2, -1, 1, 2}},
    {"view and copy",
     "%down = stride %in [axis=0] : i64\n%right = stride %in [axis=1] : i64\n"
     "%v = view %in, %right, %2, %2, %right, %down : array<?x?xi32>\n"
     "copy %out, %v, %0, %back, %pad",
     {9, 2, 5, 9, 3, 6}},
    {"read and write count bytes",
     "%at = const [value=8] : i64\n%t = read %in, %at : tile<3xi32>\nwrite %out, %0, %t",
     {3, 4, 5, -1, -1, -1}},
    {"gemm reads zeros outside its factors",
     "%m = alloc : array<2x3xi8>\n%t = cast %all : tile<2x3xi8>\nstore %m, %0, %0, %t\n"
     "gemm %out, %m, %m, %0, %0, %0, %1, %3 [accumulate]",
     {11, 14, -1, 32, 41, -1}},
    {"a pack joins bytes, the least significant first",
     "%flat = reshape %all : tile<6xi32>\n%a = cast %flat : tile<6xi8>\n%b = neg %a : tile<6xi8>\n"
     "%p = pack %a, %b : tile<3xi32>\n%t = reshape %p : tile<1x3xi32>\nstore %out, %0, %0, %t",
     {0x04030201, (int32_t)0xfeff0605, (int32_t)0xfafbfcfd, -1, -1, -1}},
    {"a pack splits scalars",
     "%a = const [value=0x12345678] : i32\n%b = const [value=-2] : i32\n"
     "%p = pack %a, %pad, %b : tile<6xu16>\n%c = cast %p : tile<6xi32>\n"
     "%t = reshape %c : tile<2x3xi32>\nstore %out, %0, %0, %t",
     {0x5678, 0x1234, 9, 0, 0xfffe, 0xffff}},
    {"a dot sums neighbours, each with its own sign", // 1000 + 255 * -1 + 254 * -2
     "%flat = reshape %all : tile<6xi32>\n%n = neg %flat : tile<6xi32>\n"
     "%a = cast %n : tile<6xu8>\n%b = cast %n : tile<6xi8>\n%c = const [value=1000] : tile<3xi32>\n"
     "%d = dot %a, %b, %c : tile<3xi32>\n%t = reshape %d : tile<1x3xi32>\nstore %out, %0, %0, %t",
     {237, -767, -1755, -1, -1, -1}},
    {"a dot of floats needs no addend",
     "%flat = reshape %all : tile<6xi32>\n%a = cast %flat : tile<6xf32>\n"
     "%d = dot %a, %a : tile<2xf32>\n%c = cast %d : tile<2xi32>\n"
     "%t = reshape %c : tile<1x2xi32>\nstore %out, %0, %0, %t",
     {14, 77, -1, -1, -1, -1}},
    {"flatten joins two axes in row-major order",
     "%t = fetch %in, %0, %1, %2, %2 : tensor<?x2xi32>\n%f = flatten %t : tensor<?xi32>\n"
     "%r = reshape %f : tensor<1x?xi32>\nassign %out, %0, %0, %r\nassign %out, %1, %back, %r",
     {2, 3, 5, 3, 5, 6}},
};

static tw_status interpret(tw_context *context, const char *body, int32_t *out, tw_error *error) {
    int32_t in[] = {1, 2, 3, 4, 5, 6};
    memset(out, -1, sizeof in);
    tw_argument arguments[2] = {{.array = {(char *)in, {ROWS, COLUMNS}, {4L * COLUMNS, 4}}},
                                {.array = {(char *)out, {ROWS, COLUMNS}, {4L * COLUMNS, 4}}}};
    const tw_function *function = tw_parse(context, tw_format(context, "%s%s\n}", preamble, body));
    return tw_interpret(function, arguments, NULL, error);
}

static void programs_give_their_results(void *context) {
    for (int i = 0; i < TW_COUNT(programs); i++) {
        int32_t out[ROWS * COLUMNS];
        tw_error error;
        CHECK_THAT(interpret(context, programs[i].body, out, &error) == TW_OK, "%s", error.message);
        CHECK_THAT(memcmp(out, programs[i].expected, sizeof out) == 0, "%s: %d %d %d %d %d %d",
                   programs[i].name, out[0], out[1], out[2], out[3], out[4], out[5]);
    }
}

static void an_access_outside_a_buffer_is_an_error(void *context) {
    int32_t out[ROWS * COLUMNS];
    tw_error error;
    CHECK(interpret(context, "write %out, %1, %all @ \"k.py\":5", out, &error) == TW_ERROR_PROGRAM);
    CHECK_TEXT(error.message, "write reaches byte 21 of a buffer of 24 bytes");
    CHECK(error.line == 5);
    CHECK(interpret(context, "%x = read %in, %back : i32", out, &error) == TW_ERROR_PROGRAM);
}

static void flatten_needs_a_whole_inner_axis(void *context) {
    const char *body =
        "%t = fetch %in, %0, %0, %2, %2 : tensor<?x3xi32>\n%f = flatten %t : tensor<?xi32>\n"
        "%r = reshape %f : tensor<1x?xi32>\nassign %out, %0, %0, %r";
    int32_t out[ROWS * COLUMNS];
    tw_error error = {0};
    CHECK(interpret(context, body, out, &error) == TW_ERROR_PROGRAM);
    CHECK(strstr(error.message, "short of its bound"));
}

int main(void) {
    check_elements();
    run_test(programs_give_their_results);
    run_test(an_access_outside_a_buffer_is_an_error);
    run_test(flatten_needs_a_whole_inner_axis);
    return check_status();
}
