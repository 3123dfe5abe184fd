// Parses a function: its parameters, its regions, and the names of its values.
#include <string.h>

#include "base/text.h"
#include "ir/scanner.h"
#include "ir/text.h"
#include "ir/verify.h"

typedef struct named_value {
    const char *name;
    tw_value *value;
    struct named_value *next;
} named_value;

typedef struct {
    tw_scanner *in;
    const tw_block *open[TW_MAX_NESTING + 1]; // outermost first
    int depth;
    tw_function *function;
    named_value **names; // hashed
    int name_count, bucket_count;
} parser;

static const char *parse_value_name(parser *p) {
    tw_expect(p->in, "%");
    return tw_scan_word(p->in);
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
    p->names = TW_NEW(p->in->context, named_value *, p->bucket_count);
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
        tw_refuse_text(p->in, "a second definition of %", name);
    }
    *link = TW_NEW(p->in->context, named_value, 1);
    **link = (named_value){.name = name, .value = value};
}

static tw_value *parse_use(parser *p) {
    const char *name = parse_value_name(p);
    const named_value *entry = *find_name(p, name);
    if (!entry) {
        tw_refuse_text(p->in, "no definition of %", name);
    }
    for (int i = 0; i < p->depth; i++) {
        if (p->open[i] == entry->value->block) {
            return entry->value;
        }
    }
    tw_refuse_text(p->in, tw_format(p->in->context, "%%%s", name), " is not in scope");
}

static void parse_op(parser *p, tw_block *block);

static void parse_body(parser *p, tw_block *block) {
    if (p->depth > TW_MAX_NESTING) {
        tw_fail(p->in->context, TW_ERROR_LIMIT, TW_NOWHERE,
                "control flow is nested more than %d deep", TW_MAX_NESTING);
    }
    p->open[p->depth++] = block;
    tw_expect(p->in, "{");
    for (tw_skip_lines(p->in); !tw_accept(p->in, "}"); tw_skip_lines(p->in)) {
        parse_op(p, block);
        if (tw_peek(p->in) != '\n' && tw_peek(p->in) != '}') {
            tw_refuse_text(p->in, "expected the end of the line", "");
        }
    }
    p->depth--;
}

static tw_block *parse_region(parser *p) {
    tw_block *block = tw_new_block(p->function);
    if (tw_accept(p->in, "(")) {
        do {
            const char *name = parse_value_name(p);
            tw_expect(p->in, ":");
            define(p, name, tw_add_argument(p->function, block, tw_scan_type(p->in)));
        } while (tw_accept(p->in, ","));
        tw_expect(p->in, ")");
    }
    parse_body(p, block);
    return block;
}

static void parse_op(parser *p, tw_block *block) {
    int line = p->in->line;
    struct {
        const char **items;
        int count, capacity;
    } names = {0};
    if (tw_peek(p->in) == '%') {
        do {
            TW_PUSH(p->in->context, &names, parse_value_name(p));
        } while (tw_accept(p->in, ","));
        tw_expect(p->in, "=");
    }
    tw_builder builder = {.function = p->function, .block = block};
    tw_op_spec spec = {0};
    spec.opcode = tw_scan_opcode(p->in);
    for (bool more = tw_peek(p->in) == '%'; more; more = tw_accept(p->in, ",")) {
        TW_PUSH(p->in->context, &spec.operands, parse_use(p));
    }
    tw_scan_attrs_and_type(p->in, &spec);
    if (tw_accept(p->in, "@")) {
        builder.location.file = tw_scan_string(p->in);
        tw_expect(p->in, ":");
        builder.location.line = tw_scan_int(p->in);
    }
    if (tw_peek(p->in) == '(' || tw_peek(p->in) == '{') {
        spec.regions[0] = parse_region(p);
        spec.regions[1] = tw_accept(p->in, "else") ? parse_region(p) : NULL;
    }
    // What is wrong with the op as a whole is reported at its first line.
    int last_line = p->in->line;
    p->in->line = line;
    const tw_op *op = tw_append(&builder, &spec);
    if (op->opcode == TW_OP_YIELD && block == p->function->body) {
        tw_refuse_text(p->in, "a function yields nothing", "");
    }
    if (names.count != op->results.count) {
        tw_refuse_text(p->in, "wrong number of results for ", tw_ops[op->opcode].name);
    }
    for (int i = 0; i < names.count; i++) {
        define(p, names.items[i], op->results.items[i]);
    }
    p->in->line = last_line;
}

static tw_value *parse_parameter_type(parser *p, const char *name) {
    tw_parameter parameter = {.name = name};
    tw_type type = tw_scan_type(p->in);
    parameter.alias_class = tw_accept(p->in, "alias") ? tw_scan_int(p->in) : 0;
    parameter.unit_axis = tw_accept(p->in, "unit") ? tw_scan_int(p->in) : -1;
    return tw_add_parameter(p->function, type, parameter);
}

static void parse_parameter(parser *p) {
    const char *name = parse_value_name(p);
    const char *own_name = tw_peek(p->in) == '"' ? tw_scan_string(p->in) : name;
    tw_expect(p->in, ":");
    define(p, name, parse_parameter_type(p, own_name));
}

static void parse_function(void *argument) {
    parser *p = argument;
    add_buckets(p);
    tw_skip_lines(p->in);
    tw_expect(p->in, "tilewright");
    if (tw_scan_int(p->in) != TW_IR_VERSION) {
        tw_refuse_text(p->in, "this release reads only version ",
                       tw_format(p->in->context, "%d", TW_IR_VERSION));
    }
    tw_skip_lines(p->in);
    tw_expect(p->in, "function");
    p->function = tw_new_function(p->in->context, tw_scan_string(p->in));
    tw_expect(p->in, "(");
    for (int i = 0; !tw_accept(p->in, ")"); i++) {
        if (i > 0) {
            tw_expect(p->in, ",");
        }
        tw_skip_lines(p->in);
        parse_parameter(p);
    }
    parse_body(p, p->function->body);
    tw_skip_lines(p->in);
    if (tw_peek(p->in)) {
        tw_refuse_text(p->in, "text follows the function", "");
    }
    tw_verify(p->function);
}

tw_function *tw_parse(tw_context *context, const char *text) {
    tw_scanner in = {.context = context, .cursor = text, .line = 1};
    parser p = {.in = &in};
    tw_error error;
    if (tw_try(context, &error, parse_function, &p) != TW_OK) {
        tw_fail(context, error.status, (tw_location){error.line ? error.file : NULL, error.line},
                "line %d of the IR text: %s", in.line, error.message);
    }
    return p.function;
}

tw_value *tw_parse_parameter(tw_function *function, const char *name, const char *text) {
    tw_scanner in = {.context = function->context, .cursor = text, .part = text};
    parser p = {.in = &in, .function = function};
    tw_value *value = parse_parameter_type(&p, name);
    tw_expect_end(&in);
    return value;
}
