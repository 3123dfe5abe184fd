#include "codegen/names.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ir/element.h"

const char *tw_c_type(tw_context *context, const tw_type *type) {
    if (type->is_list) {
        return "tw_list";
    }
    if (type->is_array) {
        return tw_format(context, "tw_array%d", type->rank);
    }
    const char *element = tw_dtypes[type->dtype].name;
    return type->rank ? tw_format(context, "%sx%d", element, type->shape[0]) : element;
}

// Written digit by digit, because printf's %a follows the locale.
static const char *float_literal(tw_context *context, tw_dtype dtype, uint64_t bits) {
    double value = tw_decode(dtype, bits);
    if (!isfinite(value)) {
        return tw_format(context, "TW_BITCAST(%s, u%d, 0x%" PRIx64 ")", tw_dtypes[dtype].name,
                         8 * tw_bytes(dtype), bits);
    }
    if (value == 0 && signbit(value)) {
        return tw_format(context, "TW_NEGATIVE_ZERO(%s)", tw_dtypes[dtype].name);
    }
    int exponent = 0;
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(value), &exponent), 53);
    int zeros = digits ? __builtin_ctzll(digits) : 53;
    return tw_format(context, "(%s0x%" PRIx64 "p%d%s)", signbit(value) ? "-" : "", digits >> zeros,
                     exponent - 53 + zeros, dtype == TW_F64 ? "" : "F");
}

static const char *literal(tw_context *context, tw_dtype dtype, uint64_t bits) {
    if (tw_dtype_in(dtype, TW_FLOATS) && tw_bytes(dtype) >= 4) {
        return float_literal(context, dtype, bits);
    }
    const char *format = bits >> 31 ? "(%s)0x%" PRIx64 : "(%s)%" PRIu64;
    return tw_format(context, format, tw_dtypes[dtype].name, bits);
}

const char *tw_c_value(tw_context *context, const tw_value *value) {
    if (!tw_defined_by(value, TW_OP_CONST)) {
        return tw_format(context, "v%d", value->id);
    }
    const tw_type *type = &value->type;
    const char *scalar = literal(context, type->dtype, (uint64_t)value->op->attrs[TW_ATTR_VALUE]);
    if (type->rank == 0) {
        return scalar;
    }
    return tw_format(context, "TW_SPLAT(%s, %s%s)", tw_c_type(context, type),
                     type->dtype == TW_I1 ? "-" : "", scalar);
}

const char *tw_c_string(tw_context *context, const char *string) {
    tw_text text = {.context = context};
    tw_write(&text, "\"");
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        tw_write(&text, *c < ' ' || *c > '~' || strchr("\"\\?", *c) ? "\\%03o" : "%c", *c);
    }
    tw_write(&text, "\"");
    return text.chars;
}

void tw_c_define(tw_text *text, const tw_op *op) {
    tw_line(text, "%s v%d = ", tw_c_type(text->context, &tw_result(op)->type), tw_result(op)->id);
}
