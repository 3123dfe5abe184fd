// Each rule of the IR, broken once.
#include "base/text.h"
#include "check.h"
#include "ir/verify.h"

static const char preamble[] =
    "tilewright 1\n"
    "function \"f\" (%row: array<?xf32>, %matrix: array<?x?xf32>, %bytes: array<?x?xi8>,\n"
    "              %n: i64, %i: i32, %x: f32, %p: i1) {\n"
    "%v = const : tile<8xf32>\n"
    "%mask = const : tile<8xi1>\n"
    "%indices = iota : tile<8xi32>\n"
    "%wide = const : tile<4x8xf32>\n"
    "%tall = const : tile<8x4xf32>\n"
    "%square = const : tile<4x4xf32>\n"
    "%sums = const : tile<4x4xi32>\n";

static const struct {
    const char *op, *rule;
} refusals[] = {
    {"%r = const : tile<0xf32>", "must be positive"},
    {"%r = const : tile<?xf32>", "must be positive"},
    {"%r = const : tile<8192x8192xf32>", "has more than 16777216 elements"},
    {"%r = const", "unknown element type"},
    {"%r = const : array<4xf32>", "cannot be an array"},
    {"%r = const [value=256] : u8", "does not fit"},
    {"%r = const [value=0x3f800001] : tf32", "does not fit"},
    {"%r = iota : tile<4xf32>", "not defined for this element type"},
    {"%r = iota : tile<4x4xi32>", "must have rank 1"},
    {"%r = add %x : f32", "wrong number of operands"},
    {"%r = add %x, %v : tile<8xf32>", "shapes must be equal; found (f32, tile<8xf32>) -> tile<8"},
    {"%r = add %n, %i : i64", "element types must agree"},
    {"%r = add %p, %p : i1", "not defined for this element type"},
    {"%r = add %row, %row : f32", "an operand cannot be an array"},
    {"%r = add %x, %x [axis=1] : f32", "not one of this op's"},
    {"%r = add %i, %i [flush] : i32", "only f32 can flush"},
    {"fence [acquire, release]", "at most one of"},
    {"%r = div %i, %i [approximate] : i32", "can be approximate"},
    {"%r = div %v, %v [full_range] : tile<8xf32>", "can be approximate"},
    {"%r = lt %x, %x : f32", "wrong result type"},
    {"%r = select %i, %x, %x : f32", "element types must agree"},
    {"%r = bitcast %x : i64", "widths must be equal"},
    {"%r = bitcast %i : tf32", "neither i1 nor tf32"},
    {"%r = add %x, %x [rounding=odd] : f32", "this rounding does not suit"},
    {"%r = broadcast %v : tile<4x8xf32>", "the result's rank"},
    {"%r = broadcast %square : tile<4x8xf32>", "only an axis of extent 1"},
    {"%r = reshape %v : tile<4x4xf32>", "number of elements"},
    {"%r = reshape %v : tile<8xi32>", "element type cannot change"},
    {"%r = permute %square [order=(1, 1)] : tile<4x4xf32>", "name each axis"},
    {"%r = permute %square [order=(1, 0, 2)] : tile<4x4xf32>", "the order's length"},
    {"%r = permute %wide [order=(1, 0)] : tile<4x8xf32>", "wrong result shape"},
    {"%r = flatten %wide : tile<32xf32>", "must be a tensor"},
    {"%t = fetch %matrix, %n, %n, %n, %n : tensor<4x?xf32>\n%r = flatten %t : tensor<?xf32>",
     "a bounded axis after"},
    {"%t = fetch %matrix, %n, %n, %n, %n : tensor<4x8xf32>\n%r = flatten %t [axis=1] : "
     "tensor<32xf32>",
     "a bounded axis after"},
    {"%t = fetch %matrix, %n, %n, %n, %n : tensor<4x8xf32>\n%r = flatten %t : tensor<16xf32>",
     "in place of the two"},
    {"%t = fetch %matrix, %n, %n, %n, %n : tensor<?x8xf32>\n%r = flatten %t : tensor<8xf32>",
     "in place of the two"},
    {"%t = fetch %matrix, %n, %n, %n, %n : tensor<4x8xf32>\n%r = flatten %t : tensor<32x1xf32>",
     "in place of the two"},
    {"%r = pack : tile<4xu8>", "1 to 64 operands"},
    {"%r = pack %x, %i : tile<8xu8>", "must have one type"},
    {"%r = pack %square : tile<64xu8>", "a tile of rank 1"},
    {"%r = pack %x : i32", "a tile of rank 1"},
    {"%r = pack %v, %v : tile<32xu8>", "must fill the result"},
    {"%r = pack %mask : tile<8xu8>", "must fill the result"},
    {"%r = dot %v : tile<8xf32>", "takes two factors"},
    {"%r = dot %v, %v, %v : tile<4xf32>", "an addend like the result"},
    {"%r = dot %v, %x : tile<8xf32>", "the same number of elements"},
    {"%r = dot %v, %v : tile<3xf32>", "the same number of elements"},
    {"%r = dot %square, %square : tile<4xf32>", "the same number of elements"},
    {"%r = dot %v, %indices : tile<8xf32>", "do not suit"},
    {"%r = dot %v, %v : tile<8xi32>", "do not suit"},
    {"%r = reduce %v [axis=1, combiner=add] : f32", "no such axis"},
    {"%r = reduce %v [combiner=sub] : f32", "the combiner must be"},
    {"%r = reduce %v [combiner=add, propagate_nan] : f32", "for min and max"},
    {"%r = reduce %wide [combiner=add] : tile<4xf32>", "lack just that axis"},
    {"%r = scan %v [axis=1, combiner=add] : tile<8xf32>", "no such axis"},
    {"%r = scan %v [combiner=xor] : tile<8xf32>", "the combiner must be"},
    {"%r = scan %mask [combiner=add] : tile<8xi1>", "not defined for this element type"},
    {"%r = scan %v [combiner=add] : f32", "wrong result type"},
    {"%r = scan %row [combiner=add] : array<?xf32>", "cannot be an array"},
    {"%r = argsort %v : tile<8xf32>", "must be i32 or i64"},
    {"%r = argsort %v : tile<9xi32>", "cannot be longer"},
    {"%r = argsort %wide [axis=1] : tile<2x2xi32>", "but for that axis"},
    {"%r = extract %wide, %n : tile<2x2xf32>", "wrong number of operands"},
    {"%r = extract %v, %i : tile<2xf32>", "must be i64 scalars"},
    {"%r = extract %v, %n : f32", "tiles of one element type and rank"},
    {"%r = extract %row, %n : tile<2xf32>", "tiles of one element type and rank"},
    {"%r = insert %v, %n, %indices : tile<8xf32>", "tiles of one element type and rank"},
    {"%r = insert %wide, %n, %n, %square : tile<4x4xf32>", "wrong result type"},
    {"%r = concat : tile<8xf32>", "too few operands"},
    {"%r = concat %wide, %square : tile<8x8xf32>", "but for that axis"},
    {"%r = concat %wide, %square [axis=1] : tile<4x16xf32>", "must fill the result"},
    {"%r = reduce_with %v", "wrong number of regions"},
    {"reduce_with {\nyield\n}", "too few operands"},
    {"%r = reduce_with %v [axis=1] (%a: f32, %b: f32) {\nyield %a\n}", "no such axis"},
    {"%r = reduce_with %v (%a: f32) {\nyield %a\n}", "two scalars for each operand"},
    {"%r = scan_with %v (%a: f32, %b: f32) {\nyield %v\n}", "the operands' element types"},
    {"%r, %s = scan_with %v, %wide (%a: f32, %b: f32, %c: f32, %d: f32) {\nyield %a, %b\n}",
     "tiles of one shape"},
    {"%r = scan_with %v (%a: f32, %b: f32) {\nfence\nyield %a\n}", "or have an effect"},
    {"%r = scan_with %v (%a: f32, %b: f32) {\n%c = neg %a : f32\n"
     "%d = broadcast %c : tile<2xf32>\nyield %a\n}",
     "only elementwise ops"},
    {"%r = scan_with %v (%a: f32, %b: f32) {\n%c = if %p {\nyield %a\n} else {\nyield %b\n}\n"
     "yield %c\n}",
     "only elementwise ops"},
    {"%r = mma %wide, %wide, %square : tile<4x4xf32>", "M x K, K x N and M x N"},
    {"%r = mma %wide, %tall, %square : tile<4x4xf64>", "like the accumulator"},
    {"%r = mma %wide, %tall, %sums : tile<4x4xi32>", "does not suit"},
    {"%r = mma %v, %v, %v : tile<8xf32>", "rank 2 or all rank 3"},
    {"%r = dim %row [axis=1] : i64", "no such axis"},
    {"%r = stride %row : i32", "must be an i64"},
    {"%r = alloc : array<?xf32>", "must be static"},
    {"%r = view %row, %n, %n : array<?xf32>", "wrong number of operands"},
    {"%r = view %row, %n, %n, %n : array<4xf32>", "a dynamic array"},
    {"%r = load : f32", "too few operands"},
    {"%r = load %v, %n, %x : tile<8xf32>", "expected an array"},
    {"%r = load %row, %i, %x : tile<8xf32>", "must be i64 scalars"},
    {"%r = load %row, %n, %i : tile<8xf32>", "wrong padding type"},
    {"store %row, %n, %wide", "the array's rank"},
    {"store %row, %n, %indices", "the array's element type"},
    {"%r = gather %row, %v, %mask, %v : tile<8xf32>", "indices must be integers"},
    {"scatter %row, %indices, %p, %v", "the mask and the padding"},
    {"%r = read %row, %indices : tile<8xf32>", "the offset must be"},
    {"write %row, %n, %mask, %mask, %v", "wrong number of operands"},
    {"copy %row, %matrix, %n", "one element type and rank"},
    {"copy %row, %row, %n, %i", "wrong padding type"},
    {"gemm %matrix, %row, %matrix, %n, %n, %n, %n, %n", "must have rank 2"},
    {"gemm %matrix, %bytes, %matrix, %n, %n, %n, %n, %n", "does not suit"},
    {"gemm %matrix, %matrix, %matrix, %n, %n, %n, %n, %n [round_b=i8]", "to a narrow float"},
    {"if %p {\nyield\n}", "wrong number of regions"},
    {"if %p {\nyield\n} else {\n}", "must end in a yield"},
    {"if %p {\nyield\nyield\n} else {\nyield\n}", "already finished"},
    {"if %i {\nyield\n} else {\nyield\n}", "must be an i1"},
    {"%r = if %p {\nyield %x\n} else {\nyield %i\n}", "changes type"},
    {"for %n, %n, %i (%k: i64) {\nyield\n}", "integer scalars of one type"},
    {"for %n, %n, %n {\nyield\n}", "wrong number of carried values"},
    {"%r = for %n, %n, %n, %x (%k: i64, %c: f32) {\nyield %v\n}", "changes type"},
    {"while {\nyield\n}", "whether to go on"},
    {"%r = parallel %n (%k: i64) {\nyield %k\n}", "yields nothing"},
    {"parallel %n, %n (%k: i64) {\nyield\n}", "wrong number of operands"},
};

static const tw_function *parse_after_preamble(tw_context *context, const char *op,
                                               tw_error *error) {
    return try_parse(context, tw_format(context, "%s%s\n}", preamble, op), error);
}

static void each_rule_is_enforced(void *context) {
    for (int i = 0; i < TW_COUNT(refusals); i++) {
        tw_error error = {0};
        bool is_refused = !parse_after_preamble(context, refusals[i].op, &error);
        CHECK_THAT(is_refused && strstr(error.message, refusals[i].rule), "%s: '%s'",
                   refusals[i].op, error.message);
    }
}

static void a_refusal_points_at_the_users_source(void *context) {
    tw_error error = {0};
    CHECK(!parse_after_preamble(context, "%r = neg %p : i1 @ \"kernel.py\":41", &error));
    CHECK(error.status == TW_ERROR_PROGRAM && error.line == 41);
    CHECK_TEXT(error.file, "kernel.py");
    CHECK_TEXT(error.message,
               "line 11 of the IR text: neg: not defined for this element type; found (i1) -> i1");
}

static void use_a_value_from_a_dropped_block(void *context) {
    tw_function *function = tw_new_function(context, "f");
    tw_type type = tw_scalar_type(TW_I32);
    tw_value *stray = tw_add_argument(function, tw_new_block(function), type);
    tw_builder builder = {function, function->body, {"kernel.py", 7}};
    tw_append(&builder, &(tw_op_spec){TW_OP_NEG, TW_VALUES(stray), .type = type});
    tw_verify(function);
}

static void built_values_must_be_in_scope(void *context) {
    tw_error error = {0};
    CHECK(tw_try(context, &error, use_a_value_from_a_dropped_block, context) == TW_ERROR_PROGRAM);
    CHECK(strstr(error.message, "not in scope") && error.line == 7);
}

int main(void) {
    run_test(each_rule_is_enforced);
    run_test(a_refusal_points_at_the_users_source);
    run_test(built_values_must_be_in_scope);
    return check_status();
}
