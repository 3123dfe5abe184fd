#include <inttypes.h>

#include "base/text.h"
#include "ir/text.h"

typedef struct {
    tw_text text;
    int *numbers; // by value id; values are numbered in order of appearance
    int next_number;
    tw_op_note *note;
    const void *state;
} printer;

static void print_type(printer *p, const tw_value *value) {
    tw_write(&p->text, "%s", tw_type_name(p->text.context, &value->type));
}

static void print_definition(printer *p, const tw_value *value) {
    p->numbers[value->id] = p->next_number++;
    tw_write(&p->text, "%%%d", p->numbers[value->id]);
}

static void print_attr_value(printer *p, const tw_op *op, tw_attr_kind kind, int64_t value) {
    tw_text *text = &p->text;
    if (kind == TW_KIND_NUMBER || kind == TW_KIND_HINT) {
        tw_write(text, "%" PRId64, value);
    } else if (kind == TW_KIND_OPCODE) {
        tw_write(text, "%s", tw_ops[value].name);
    } else if (kind == TW_KIND_DTYPE) {
        tw_write(text, "%s", tw_dtypes[value].name);
    } else if (kind == TW_KIND_ROUNDING) {
        tw_write(text, "%s", tw_rounding_names[value]);
    } else if (kind == TW_KIND_TEXT) {
        tw_write_quoted(text, tw_text_of(op));
    } else if (kind == TW_KIND_SIZES) {
        for (int i = 0; i < tw_tiling_of(op)->count; i++) {
            tw_write(text, "%s%d", i ? ", " : "(", tw_tiling_of(op)->items[i]);
        }
        tw_write(text, ")");
    } else if (kind == TW_KIND_AXES) {
        tw_write(text, "(");
        for (int axis = 0; axis < tw_result(op)->type.rank; axis++) {
            tw_write(text, "%s%d", axis ? ", " : "", tw_order_axis(value, axis));
        }
        tw_write(text, ")");
    } else if (tw_dtype_in(tw_result(op)->type.dtype, TW_FLOATS)) {
        tw_write(text, "0x%" PRIx64, (uint64_t)value);
    } else if (tw_dtype_in(tw_result(op)->type.dtype, TW_UNSIGNED)) {
        tw_write(text, "%" PRIu64, (uint64_t)value);
    } else {
        tw_write(text, "%" PRId64, tw_extend(tw_result(op)->type.dtype, (uint64_t)value));
    }
}

static void print_attrs(printer *p, const tw_op *op) {
    int printed = 0;
    for (int attr = 0; attr < TW_ATTR_COUNT; attr++) {
        tw_attr_kind kind = tw_attrs[attr].kind;
        bool is_optional = kind == TW_KIND_FLAG || kind == TW_KIND_DTYPE ||
                           kind == TW_KIND_ROUNDING || kind == TW_KIND_SIZES ||
                           kind == TW_KIND_TEXT || kind == TW_KIND_HINT;
        if (!(tw_allowed_attrs(op->opcode) >> attr & 1) || (is_optional && !op->attrs[attr])) {
            continue;
        }
        tw_write(&p->text, "%s%s", printed++ ? ", " : " [", tw_attrs[attr].name);
        if (kind != TW_KIND_FLAG) {
            tw_write(&p->text, "=");
            print_attr_value(p, op, kind, op->attrs[attr]);
        }
    }
    tw_write(&p->text, "%s", printed ? "]" : "");
}

static void print_op(printer *p, const tw_op *op);

static void print_body(printer *p, const tw_block *block) {
    tw_open_brace(&p->text);
    TW_FOR_EACH_OP (op, block) {
        print_op(p, op);
    }
    tw_close_brace(&p->text);
}

static void print_region(printer *p, const tw_block *region) {
    for (int i = 0; i < region->arguments.count; i++) {
        tw_write(&p->text, "%s", i ? ", " : " (");
        print_definition(p, region->arguments.items[i]);
        tw_write(&p->text, ": ");
        print_type(p, region->arguments.items[i]);
    }
    tw_write(&p->text, "%s", region->arguments.count ? ")" : "");
    print_body(p, region);
}

static void print_op(printer *p, const tw_op *op) {
    tw_text *text = &p->text;
    const char *note = p->note ? p->note(op, p->state) : NULL;
    if (note) {
        tw_line(text, "// %s", note);
    }
    tw_line(text, "%s", "");
    for (int i = 0; i < op->results.count; i++) {
        print_definition(p, op->results.items[i]);
        tw_write(text, "%s", i + 1 < op->results.count ? ", " : " = ");
    }
    tw_write(text, "%s", tw_ops[op->opcode].name);
    for (int i = 0; i < op->operands.count; i++) {
        tw_write(text, "%s%%%d", i ? ", " : " ", p->numbers[tw_operand(op, i)->id]);
    }
    print_attrs(p, op);
    if (op->results.count > 0 && op->region_count == 0) {
        tw_write(text, " : ");
        print_type(p, tw_result(op));
    }
    if (op->location.file) {
        tw_write(text, " @ ");
        tw_write_quoted(text, op->location.file);
        tw_write(text, ":%d", op->location.line);
    }
    for (int i = 0; i < op->region_count; i++) {
        tw_write(text, "%s", i ? " else" : "");
        print_region(p, op->regions[i]);
    }
}

const char *tw_print(const tw_function *function) {
    return tw_print_with_notes(function, NULL, NULL);
}

const char *tw_print_with_notes(const tw_function *function, tw_op_note *note, const void *state) {
    printer p = {.text = {.context = function->context},
                 .note = note,
                 .state = state,
                 .numbers = TW_NEW(function->context, int, function->value_count)};
    tw_write(&p.text, "tilewright %d\nfunction ", TW_IR_VERSION);
    tw_write_quoted(&p.text, function->name);
    tw_write(&p.text, " (");
    for (int i = 0; i < function->parameters.count; i++) {
        const tw_value *value = function->body->arguments.items[i];
        const tw_parameter *parameter = &function->parameters.items[i];
        tw_write(&p.text, "%s\n    ", i ? "," : "");
        print_definition(&p, value);
        tw_write(&p.text, " ");
        tw_write_quoted(&p.text, parameter->name);
        tw_write(&p.text, ": ");
        print_type(&p, value);
        if (value->type.is_array) {
            tw_write(&p.text, " alias %d", parameter->alias_class);
        }
        if (parameter->unit_axis >= 0) {
            tw_write(&p.text, " unit %d", parameter->unit_axis);
        }
    }
    tw_write(&p.text, ")");
    print_body(&p, function->body);
    tw_write(&p.text, "\n");
    return p.text.chars;
}
