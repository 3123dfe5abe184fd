// Parses what an op says of itself: its name, its attributes and its type.
#include <string.h>

#include "ir/scanner.h"
#include "ir/text.h"

static void require_rank(const tw_scanner *in, int rank) {
    if (rank > TW_MAX_RANK) {
        tw_fail(in->context, TW_ERROR_LIMIT, TW_NOWHERE, "the highest rank is %d", TW_MAX_RANK);
    }
}

static tw_dtype parse_dtype(tw_scanner *in) {
    const char *name = tw_scan_word(in);
    tw_dtype dtype = tw_dtype_named(name);
    if (dtype == TW_NO_DTYPE) {
        tw_refuse_text(in, "unknown element type ", name);
    }
    return dtype;
}

tw_type tw_scan_type(tw_scanner *in) {
    tw_type type = {.is_list = tw_accept(in, "list<")};
    type.is_array = type.is_list || tw_accept(in, "array<");
    type.is_tensor = !type.is_array && tw_accept(in, "tensor<");
    if (!type.is_array && !type.is_tensor && !tw_accept(in, "tile<")) {
        return tw_scalar_type(parse_dtype(in));
    }
    while (tw_peek(in) && strchr("?0123456789", *in->cursor)) {
        require_rank(in, type.rank + 1);
        type.shape[type.rank++] = tw_accept(in, "?") ? TW_DYNAMIC : tw_scan_int(in);
        tw_expect(in, "x");
    }
    type.dtype = parse_dtype(in);
    tw_expect(in, ">");
    return type;
}

tw_opcode tw_scan_opcode(tw_scanner *in) {
    const char *name = tw_scan_word(in);
    int opcode = tw_opcode_named(name);
    if (opcode < 0) {
        tw_refuse_text(in, "unknown op ", name);
    }
    return (tw_opcode)opcode;
}

static int parse_rounding(tw_scanner *in) {
    const char *name = tw_scan_word(in);
    int rounding = tw_rounding_named(name);
    if (rounding < 0) {
        tw_refuse_text(in, "unknown rounding ", name);
    }
    return rounding;
}

static int64_t parse_order(tw_scanner *in) {
    int64_t order = 0;
    tw_expect(in, "(");
    for (int axis = 0; !tw_accept(in, ")"); axis++) {
        if (axis > 0) {
            tw_expect(in, ",");
        }
        int source = tw_scan_int(in);
        require_rank(in, axis + 1);
        if (source >= TW_MAX_RANK) {
            tw_refuse_text(in, "no such axis", "");
        }
        order = tw_order_with(order, axis, source);
    }
    return order;
}

static const tw_sizes *parse_sizes(tw_scanner *in) {
    tw_sizes *sizes = TW_NEW(in->context, tw_sizes, 1);
    tw_expect(in, "(");
    do {
        require_rank(in, sizes->count + 1);
        sizes->items[sizes->count++] = tw_scan_int(in);
    } while (tw_accept(in, ","));
    tw_expect(in, ")");
    return sizes;
}

static int64_t parse_attr_value(tw_scanner *in, tw_attr_kind kind) {
    if (kind == TW_KIND_FLAG) {
        return 1;
    }
    tw_expect(in, "=");
    switch (kind) {
    case TW_KIND_AXES:
        return parse_order(in);
    case TW_KIND_OPCODE:
        return tw_scan_opcode(in);
    case TW_KIND_DTYPE:
        return parse_dtype(in);
    case TW_KIND_ROUNDING:
        return parse_rounding(in);
    case TW_KIND_SIZES:
        return (intptr_t)parse_sizes(in);
    case TW_KIND_TEXT:
        return (intptr_t)tw_scan_string(in);
    default:
        if (tw_accept(in, "-")) {
            return (int64_t)(0 - tw_scan_unsigned(in, 10));
        }
        return (int64_t)tw_scan_unsigned(in, tw_accept(in, "0x") ? 16 : 10);
    }
}

static void parse_attrs(tw_scanner *in, tw_op_spec *spec) {
    if (!tw_accept(in, "[")) {
        return;
    }
    do {
        const char *name = tw_scan_word(in);
        int attr = tw_attr_named(name);
        if (attr < 0) {
            tw_refuse_text(in, "unknown attribute ", name);
        }
        spec->attrs[attr] = parse_attr_value(in, tw_attrs[attr].kind);
    } while (tw_accept(in, ","));
    tw_expect(in, "]");
}

void tw_scan_attrs_and_type(tw_scanner *in, tw_op_spec *spec) {
    parse_attrs(in, spec);
    if (tw_accept(in, ":")) {
        spec->type = tw_scan_type(in);
        // A negative constant is kept as the bits of its type.
        int64_t *value = &spec->attrs[TW_ATTR_VALUE];
        uint64_t bits = tw_wrap(spec->type.dtype, (uint64_t)*value);
        *value = tw_extend(spec->type.dtype, bits) == *value ? (int64_t)bits : *value;
    }
}

tw_type tw_parse_type(tw_context *context, const char *text) {
    tw_scanner in = {.context = context, .cursor = text, .part = text};
    tw_type type = tw_scan_type(&in);
    tw_expect_end(&in);
    return type;
}

tw_op_spec tw_parse_spec(tw_context *context, const char *text) {
    tw_scanner in = {.context = context, .cursor = text, .part = text};
    tw_op_spec spec = {.opcode = tw_scan_opcode(&in)};
    tw_scan_attrs_and_type(&in, &spec);
    tw_expect_end(&in);
    return spec;
}
