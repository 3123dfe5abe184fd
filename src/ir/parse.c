#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "ir/text.h"
#include "ir/verify.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define WORD_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

typedef struct named_value {
    const char *name;
    tw_value *value;
    struct named_value *next;
} named_value;

typedef struct {
    tw_context *context;
    const char *cursor;
    int line;
    const tw_block *open[TW_MAX_NESTING + 1]; // outermost first
    int depth;
    tw_function *function;
    named_value **names; // hashed
    int name_count, bucket_count;
    const char *part; // the whole text, if it is less than a function
} parser;

static _Noreturn void fail(const parser *p, const char *problem, const char *detail) {
    tw_fail(p->context, TW_ERROR_PROGRAM, TW_NOWHERE, "%s%s%s",
            p->part ? tw_format(p->context, "in \"%s\": ", p->part) : "", problem, detail);
}

static void require_rank(const parser *p, int rank) {
    if (rank > TW_MAX_RANK) {
        tw_fail(p->context, TW_ERROR_LIMIT, TW_NOWHERE, "the highest rank is %d", TW_MAX_RANK);
    }
}

// Skips blanks and a comment, but not the end of the line: that ends an op.
static char peek(parser *p) {
    p->cursor += strspn(p->cursor, " \t\r");
    if (p->cursor[0] == '/' && p->cursor[1] == '/') {
        p->cursor += strcspn(p->cursor, "\n");
    }
    return *p->cursor;
}

static void skip_lines(parser *p) {
    for (; peek(p) == '\n'; p->cursor++) {
        p->line++;
    }
}

static bool accept(parser *p, const char *token) {
    peek(p);
    if (strncmp(p->cursor, token, strlen(token)) != 0) {
        return false;
    }
    p->cursor += strlen(token);
    return true;
}

static void expect(parser *p, const char *token) {
    if (!accept(p, token)) {
        fail(p, "expected ", token);
    }
}

static const char *parse_word(parser *p) {
    peek(p);
    size_t length = strspn(p->cursor, WORD_CHARACTERS);
    if (length == 0) {
        fail(p, "expected a name", "");
    }
    p->cursor += length;
    return tw_copy_string(p->context, p->cursor - length, length);
}

static uint64_t parse_unsigned(parser *p, int base) {
    peek(p);
    size_t length = strspn(p->cursor, base == 16 ? HEX_DIGITS : DIGITS);
    errno = 0;
    uint64_t value = strtoull(tw_copy_string(p->context, p->cursor, length), NULL, base);
    if (length == 0 || errno) {
        fail(p, "expected a number of at most 64 bits", "");
    }
    p->cursor += length;
    return value;
}

static int parse_int(parser *p) {
    uint64_t value = parse_unsigned(p, 10);
    if (value > INT_MAX) {
        fail(p, "the number is too large", "");
    }
    return (int)value;
}

static const char *parse_string(parser *p) {
    expect(p, "\"");
    char *string = TW_NEW(p->context, char, strcspn(p->cursor, "\"\n") + 1);
    for (char *end = string; *p->cursor != '"'; end++) {
        const char *c = p->cursor;
        if (c[0] == '\0' || c[0] == '\n') {
            fail(p, "the string does not end", "");
        }
        if (c[0] != '\\') {
            *end = *p->cursor++;
        } else if (c[1] == 'x' && c[2] && c[3] && strchr(HEX_DIGITS, c[2]) &&
                   strchr(HEX_DIGITS, c[3])) {
            *end = (char)strtol((char[]){c[2], c[3], '\0'}, NULL, 16);
            p->cursor += 4;
        } else {
            fail(p, "expected \\x and two hexadecimal digits", "");
        }
    }
    p->cursor++;
    return string;
}

static tw_dtype parse_dtype(parser *p) {
    const char *name = parse_word(p);
    tw_dtype dtype = tw_dtype_named(name);
    if (dtype == TW_NO_DTYPE) {
        fail(p, "unknown element type ", name);
    }
    return dtype;
}

static tw_type parse_type(parser *p) {
    tw_type type = {.is_array = accept(p, "array<")};
    type.is_tensor = !type.is_array && accept(p, "tensor<");
    if (!type.is_array && !type.is_tensor && !accept(p, "tile<")) {
        return tw_scalar_type(parse_dtype(p));
    }
    while (peek(p) && strchr("?" DIGITS, *p->cursor)) {
        require_rank(p, type.rank + 1);
        type.shape[type.rank++] = accept(p, "?") ? TW_DYNAMIC : parse_int(p);
        expect(p, "x");
    }
    type.dtype = parse_dtype(p);
    expect(p, ">");
    return type;
}

static const char *parse_value_name(parser *p) {
    expect(p, "%");
    return parse_word(p);
}

static named_value **find_name(const parser *p, const char *name) {
    unsigned hash = 0;
    for (const char *c = name; *c; c++) {
        hash = hash * 31 + (unsigned char)*c;
    }
    named_value **link = &p->names[hash % (unsigned)p->bucket_count];
    while (*link && strcmp((*link)->name, name) != 0) {
        link = &(*link)->next;
    }
    return link;
}

// Keeps the chains short, so that parsing takes linear time.
static void add_buckets(parser *p) {
    named_value **old = p->names;
    int old_count = p->bucket_count;
    p->bucket_count = 4 * old_count + 255;
    p->names = TW_NEW(p->context, named_value *, p->bucket_count);
    for (int i = 0; i < old_count; i++) {
        for (named_value *entry = old[i], *next = NULL; entry; entry = next) {
            next = entry->next;
            entry->next = NULL;
            *find_name(p, entry->name) = entry;
        }
    }
}

static void define(parser *p, const char *name, tw_value *value) {
    if (++p->name_count > p->bucket_count) {
        add_buckets(p);
    }
    named_value **link = find_name(p, name);
    if (*link) {
        fail(p, "a second definition of %", name);
    }
    *link = TW_NEW(p->context, named_value, 1);
    **link = (named_value){.name = name, .value = value};
}

static tw_value *parse_use(parser *p) {
    const char *name = parse_value_name(p);
    const named_value *entry = *find_name(p, name);
    if (!entry) {
        fail(p, "no definition of %", name);
    }
    for (int i = 0; i < p->depth; i++) {
        if (p->open[i] == entry->value->block) {
            return entry->value;
        }
    }
    fail(p, tw_format(p->context, "%%%s", name), " is not in scope");
}

static int parse_opcode(parser *p) {
    const char *name = parse_word(p);
    int opcode = tw_opcode_named(name);
    if (opcode < 0) {
        fail(p, "unknown op ", name);
    }
    return opcode;
}

static int64_t parse_order(parser *p) {
    int64_t order = 0;
    expect(p, "(");
    for (int axis = 0; !accept(p, ")"); axis++) {
        if (axis > 0) {
            expect(p, ",");
        }
        int source = parse_int(p);
        require_rank(p, axis + 1);
        if (source >= TW_MAX_RANK) {
            fail(p, "no such axis", "");
        }
        order = tw_order_with(order, axis, source);
    }
    return order;
}

static const tw_sizes *parse_sizes(parser *p) {
    tw_sizes *sizes = TW_NEW(p->context, tw_sizes, 1);
    expect(p, "(");
    do {
        require_rank(p, sizes->count + 1);
        sizes->items[sizes->count++] = parse_int(p);
    } while (accept(p, ","));
    expect(p, ")");
    return sizes;
}

static int64_t parse_attr_value(parser *p, tw_attr_kind kind) {
    if (kind == TW_KIND_FLAG) {
        return 1;
    }
    expect(p, "=");
    switch (kind) {
    case TW_KIND_AXES:
        return parse_order(p);
    case TW_KIND_OPCODE:
        return parse_opcode(p);
    case TW_KIND_DTYPE:
        return parse_dtype(p);
    case TW_KIND_ROUNDING:
        return tw_rounding_named(parse_word(p));
    case TW_KIND_SIZES:
        return (intptr_t)parse_sizes(p);
    case TW_KIND_TEXT:
        return (intptr_t)parse_string(p);
    default:
        if (accept(p, "-")) {
            return (int64_t)(0 - parse_unsigned(p, 10));
        }
        return (int64_t)parse_unsigned(p, accept(p, "0x") ? 16 : 10);
    }
}

static void parse_attrs(parser *p, tw_op_spec *spec) {
    if (!accept(p, "[")) {
        return;
    }
    do {
        const char *name = parse_word(p);
        int attr = tw_attr_named(name);
        if (attr < 0) {
            fail(p, "unknown attribute ", name);
        }
        spec->attrs[attr] = parse_attr_value(p, tw_attrs[attr].kind);
    } while (accept(p, ","));
    expect(p, "]");
}

// A negative constant is kept as the bits of its type.
static void parse_result_type(parser *p, tw_op_spec *spec) {
    if (accept(p, ":")) {
        spec->type = parse_type(p);
        int64_t *value = &spec->attrs[TW_ATTR_VALUE];
        uint64_t bits = tw_wrap(spec->type.dtype, (uint64_t)*value);
        *value = tw_extend(spec->type.dtype, bits) == *value ? (int64_t)bits : *value;
    }
}

static void parse_op(parser *p, tw_block *block);

static void parse_body(parser *p, tw_block *block) {
    if (p->depth > TW_MAX_NESTING) {
        tw_fail(p->context, TW_ERROR_LIMIT, TW_NOWHERE, "control flow is nested more than %d deep",
                TW_MAX_NESTING);
    }
    p->open[p->depth++] = block;
    expect(p, "{");
    for (skip_lines(p); !accept(p, "}"); skip_lines(p)) {
        parse_op(p, block);
        if (peek(p) != '\n' && peek(p) != '}') {
            fail(p, "expected the end of the line", "");
        }
    }
    p->depth--;
}

static tw_block *parse_region(parser *p) {
    tw_block *block = tw_new_block(p->function);
    if (accept(p, "(")) {
        do {
            const char *name = parse_value_name(p);
            expect(p, ":");
            define(p, name, tw_add_argument(p->function, block, parse_type(p)));
        } while (accept(p, ","));
        expect(p, ")");
    }
    parse_body(p, block);
    return block;
}

static void parse_op(parser *p, tw_block *block) {
    int line = p->line;
    struct {
        const char **items;
        int count, capacity;
    } names = {0};
    if (peek(p) == '%') {
        do {
            TW_PUSH(p->context, &names, parse_value_name(p));
        } while (accept(p, ","));
        expect(p, "=");
    }
    tw_builder builder = {.function = p->function, .block = block};
    tw_op_spec spec = {0};
    spec.opcode = (tw_opcode)parse_opcode(p);
    for (bool more = peek(p) == '%'; more; more = accept(p, ",")) {
        TW_PUSH(p->context, &spec.operands, parse_use(p));
    }
    parse_attrs(p, &spec);
    parse_result_type(p, &spec);
    if (accept(p, "@")) {
        builder.location.file = parse_string(p);
        expect(p, ":");
        builder.location.line = parse_int(p);
    }
    if (peek(p) == '(' || peek(p) == '{') {
        spec.regions[0] = parse_region(p);
        spec.regions[1] = accept(p, "else") ? parse_region(p) : NULL;
    }
    // What is wrong with the op as a whole is reported at its first line.
    int last_line = p->line;
    p->line = line;
    const tw_op *op = tw_append(&builder, &spec);
    if (op->opcode == TW_OP_YIELD && block == p->function->body) {
        fail(p, "a function yields nothing", "");
    }
    if (names.count != op->results.count) {
        fail(p, "wrong number of results for ", tw_ops[op->opcode].name);
    }
    for (int i = 0; i < names.count; i++) {
        define(p, names.items[i], op->results.items[i]);
    }
    p->line = last_line;
}

static tw_value *parse_parameter_type(parser *p, const char *name) {
    tw_parameter parameter = {.name = name};
    tw_type type = parse_type(p);
    parameter.alias_class = accept(p, "alias") ? parse_int(p) : 0;
    parameter.unit_axis = accept(p, "unit") ? parse_int(p) : -1;
    return tw_add_parameter(p->function, type, parameter);
}

static void parse_parameter(parser *p) {
    const char *name = parse_value_name(p);
    const char *own_name = peek(p) == '"' ? parse_string(p) : name;
    expect(p, ":");
    define(p, name, parse_parameter_type(p, own_name));
}

static void parse_function(void *argument) {
    parser *p = argument;
    add_buckets(p);
    skip_lines(p);
    expect(p, "tilewright");
    if (parse_int(p) != TW_IR_VERSION) {
        fail(p, "this release reads only version ", tw_format(p->context, "%d", TW_IR_VERSION));
    }
    skip_lines(p);
    expect(p, "function");
    p->function = tw_new_function(p->context, parse_string(p));
    expect(p, "(");
    for (int i = 0; !accept(p, ")"); i++) {
        if (i > 0) {
            expect(p, ",");
        }
        skip_lines(p);
        parse_parameter(p);
    }
    parse_body(p, p->function->body);
    skip_lines(p);
    if (peek(p)) {
        fail(p, "text follows the function", "");
    }
    tw_verify(p->function);
}

tw_function *tw_parse(tw_context *context, const char *text) {
    parser p = {.context = context, .cursor = text, .line = 1};
    tw_error error;
    if (tw_try(context, &error, parse_function, &p) != TW_OK) {
        tw_fail(context, error.status, (tw_location){error.line ? error.file : NULL, error.line},
                "line %d of the IR text: %s", p.line, error.message);
    }
    return p.function;
}

static void end_part(parser *p) {
    if (peek(p)) {
        fail(p, "expected the end, not ", p->cursor);
    }
}

tw_type tw_parse_type(tw_context *context, const char *text) {
    parser p = {.context = context, .cursor = text, .part = text};
    tw_type type = parse_type(&p);
    end_part(&p);
    return type;
}

tw_op_spec tw_parse_spec(tw_context *context, const char *text) {
    parser p = {.context = context, .cursor = text, .part = text};
    tw_op_spec spec = {.opcode = (tw_opcode)parse_opcode(&p)};
    parse_attrs(&p, &spec);
    parse_result_type(&p, &spec);
    end_part(&p);
    return spec;
}

tw_value *tw_parse_parameter(tw_function *function, const char *name, const char *text) {
    parser p = {.context = function->context, .cursor = text, .function = function, .part = text};
    tw_value *value = parse_parameter_type(&p, name);
    end_part(&p);
    return value;
}
