#include "codegen/merge.h"

#include <string.h>

static void add_word(tw_merger *m, int64_t word) {
    TW_PUSH(m->capturer->context, &m->scratch.signature, word);
    uint64_t hash = (m->scratch.hash ^ (uint64_t)word) * UINT64_C(0x9e3779b97f4a7c15);
    m->scratch.hash = hash ^ hash >> 32;
}

static void add_value(tw_merger *m, const tw_value *value) {
    const tw_type *type = &value->type;
    add_word(m, tw_defined_by(value, TW_OP_CONST) ? -1 : tw_number_in_run(m->capturer, value));
    add_word(m, (int)type->dtype << 16 | type->rank << 2 | type->is_list << 1 | type->is_array);
    for (int axis = 0; axis < type->rank; axis++) {
        add_word(m, type->shape[axis]);
    }
}

static void add_values(tw_merger *m, tw_values values) {
    add_word(m, values.count);
    for (int i = 0; i < values.count; i++) {
        add_value(m, values.items[i]);
    }
}

static bool has_message(const tw_op *op) {
    return op->opcode == TW_OP_PRINT || op->opcode == TW_OP_ASSERT;
}

static void add_attributes(tw_merger *m, const tw_op *op) {
    for (int attr = 0; attr < TW_ATTR_COUNT; attr++) {
        if (op->attrs[attr] && attr != TW_ATTR_TEXT) {
            add_word(m, attr);
            add_word(m, op->attrs[attr]);
        }
    }
    add_word(m, -1);
    for (const char *c = has_message(op) ? "" : tw_text_of(op); *c; c++) {
        add_word(m, *c);
    }
    add_word(m, 0);
}

static void add_op(tw_merger *m, const tw_op *op, tw_literals *literals) {
    const tw_liveness *live = m->capturer->live;
    if (!live->ops[op->id] || op->opcode == TW_OP_CONST) {
        return;
    }
    add_word(m, op->opcode);
    // The body of a parallel loop is a function already, which is named after it.
    add_word(m, op->opcode == TW_OP_PARALLEL ? op->id : m->rules.variant(m->rules.state, op));
    if (has_message(op)) {
        TW_PUSH(m->capturer->context, &literals->messages, op);
    }
    add_attributes(m, op);
    add_word(m, op->operands.count);
    for (int i = 0; i < op->operands.count; i++) {
        bool is_live = tw_operand_is_live(live, op, i);
        add_word(m, is_live);
        if (is_live) {
            add_value(m, tw_operand(op, i));
        }
        if (is_live && tw_defined_by(tw_operand(op, i), TW_OP_CONST)) {
            TW_PUSH(m->capturer->context, &literals->constants, tw_operand(op, i));
        }
    }
    for (int i = 0; i < op->region_count; i++) {
        add_values(m, op->regions[i]->arguments);
        TW_FOR_EACH_OP (inner, op->regions[i]) {
            add_op(m, inner, literals);
        }
    }
    add_values(m, op->results);
}

static size_t signature_bytes(const tw_run_class *class) {
    return (size_t)class->signature.count * sizeof(int64_t);
}

// The entry that holds the class, or the empty one where it belongs.
static tw_run_class **find_class(const tw_merger *m, const tw_run_class *wanted) {
    for (uint64_t at = wanted->hash;; at++) {
        tw_run_class **entry = &m->classes[at & (uint64_t)(m->capacity - 1)];
        if (!*entry || ((*entry)->signature.count == wanted->signature.count &&
                        memcmp((*entry)->signature.items, wanted->signature.items,
                               signature_bytes(wanted)) == 0)) {
            return entry;
        }
    }
}

static void grow(tw_merger *m) {
    tw_run_class **old = m->classes;
    int old_capacity = m->capacity;
    m->capacity = old ? 4 * old_capacity : 256;
    m->classes = TW_NEW(m->capturer->context, tw_run_class *, m->capacity);
    for (int i = 0; old && i < old_capacity; i++) {
        if (old[i]) {
            *find_class(m, old[i]) = old[i];
        }
    }
}

static tw_run_class *new_class(tw_merger *m, const tw_op *first, const tw_op *last,
                               tw_values constants) {
    tw_context *context = m->capturer->context;
    tw_run_class *class = TW_NEW(context, tw_run_class, 1);
    *class = (tw_run_class){.hash = m->scratch.hash,
                            .first = first,
                            .last = last,
                            .constants = constants,
                            .varies = TW_NEW(context, bool, constants.count)};
    class->signature.count = m->scratch.signature.count;
    class->signature.items = TW_NEW(context, int64_t, class->signature.count);
    memcpy(class->signature.items, m->scratch.signature.items, signature_bytes(class));
    m->count++;
    return class;
}

tw_run_class *tw_classify_run(tw_merger *merger, const tw_op *first, const tw_op *last,
                              tw_literals *literals) {
    merger->scratch.signature.count = 0;
    merger->scratch.hash = 0;
    add_values(merger, tw_find_captures(merger->capturer, first, last).outputs);
    for (const tw_op *op = first; op != last->next; op = op->next) {
        add_op(merger, op, literals);
    }
    if (2 * merger->count >= merger->capacity) {
        grow(merger);
    }
    const tw_values *constants = &literals->constants;
    tw_run_class **entry = find_class(merger, &merger->scratch);
    tw_run_class *class = *entry = *entry ? *entry : new_class(merger, first, last, *constants);
    class->run_count++;
    for (int i = 0; i < constants->count; i++) {
        class->varies[i] |= constants->items[i]->op->attrs[TW_ATTR_VALUE] !=
                            class->constants.items[i]->op->attrs[TW_ATTR_VALUE];
    }
    return class;
}

typedef struct {
    tw_context *context;
    const tw_liveness *live;
    const bool *varies; // from the next use of a constant on
    int next_id;
    tw_values *parameters;
} copier;

static void copy_operands(copier *c, tw_op *op) {
    tw_values operands = {0};
    for (int i = 0; i < op->operands.count; i++) {
        tw_value *x = tw_operand(op, i);
        if (tw_defined_by(x, TW_OP_CONST) && tw_operand_is_live(c->live, op, i) && *c->varies++) {
            tw_value *parameter = TW_NEW(c->context, tw_value, 1);
            *parameter = (tw_value){.type = x->type, .id = c->next_id++, .block = x->block};
            TW_PUSH(c->context, c->parameters, parameter);
            x = parameter;
        }
        TW_PUSH(c->context, &operands, x);
    }
    op->operands = operands;
}

// Sets the block's first and last ops.
static void copy_run(copier *c, const tw_op *first, const tw_op *last, tw_block *block) {
    tw_op **link = &block->first;
    for (const tw_op *op = first; op != last->next; op = op->next) {
        if (!c->live->ops[op->id] || op->opcode == TW_OP_CONST) {
            continue;
        }
        tw_op *copy = block->last = *link = TW_NEW(c->context, tw_op, 1);
        *copy = *op;
        copy->next = NULL;
        link = &copy->next;
        copy_operands(c, copy);
        for (int i = 0; i < op->region_count; i++) {
            copy->regions[i] = TW_NEW(c->context, tw_block, 1);
            *copy->regions[i] = *op->regions[i];
            copy_run(c, op->regions[i]->first, op->regions[i]->last, copy->regions[i]);
        }
    }
}

void tw_generalize(const tw_merger *merger, const tw_run_class *class, int first_id,
                   tw_routine *routine) {
    copier c = {merger->capturer->context, merger->capturer->live, class->varies, first_id,
                &routine->literals.constants};
    tw_block copies = {0};
    copy_run(&c, class->first, class->last, &copies);
    routine->first = copies.first;
    routine->last = copies.last;
}
