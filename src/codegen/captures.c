#include "codegen/captures.h"

struct tw_sighting {
    int run; // the last that mentioned the value; the rest is about that one
    int number, uses;
};

tw_capturer tw_new_capturer(const tw_function *function, const tw_liveness *live) {
    return (tw_capturer){function->context, live,
                         TW_NEW(function->context, struct tw_sighting, function->value_count)};
}

// Gives whether it is new to this run.
static bool sight(tw_capturer *c, const tw_value *value) {
    bool is_new = c->sightings[value->id].run != c->run_count;
    if (is_new) {
        c->sightings[value->id] = (struct tw_sighting){c->run_count, c->value_count++};
    }
    return is_new;
}

static void define(tw_capturer *c, tw_values values) {
    for (int i = 0; i < values.count; i++) {
        sight(c, values.items[i]);
    }
}

static void find_inputs(tw_capturer *c, const tw_op *op, tw_values *inputs) {
    if (!c->live->ops[op->id] || op->opcode == TW_OP_CONST) {
        return;
    }
    for (int i = 0; i < op->operands.count; i++) {
        tw_value *x = tw_operand(op, i);
        if (tw_operand_is_live(c->live, op, i) && !tw_defined_by(x, TW_OP_CONST)) {
            if (sight(c, x)) {
                TW_PUSH(c->context, inputs, x);
            }
            c->sightings[x->id].uses++;
        }
    }
    for (int i = 0; i < op->region_count; i++) {
        define(c, op->regions[i]->arguments);
        TW_FOR_EACH_OP (inner, op->regions[i]) {
            find_inputs(c, inner, inputs);
        }
    }
    define(c, op->results);
}

tw_captures tw_find_captures(tw_capturer *capturer, const tw_op *first, const tw_op *last) {
    tw_captures captures = {0};
    capturer->run_count++;
    capturer->value_count = 0;
    for (const tw_op *op = first; op != last->next; op = op->next) {
        find_inputs(capturer, op, &captures.inputs);
    }
    for (const tw_op *op = first; op != last->next; op = op->next) {
        for (int i = 0; op->opcode != TW_OP_CONST && i < op->results.count; i++) {
            tw_value *result = op->results.items[i];
            if (capturer->sightings[result->id].uses < capturer->live->uses[result->id]) {
                TW_PUSH(capturer->context, &captures.outputs, result);
            }
        }
    }
    return captures;
}

int tw_number_in_run(const tw_capturer *capturer, const tw_value *value) {
    return capturer->sightings[value->id].number;
}
