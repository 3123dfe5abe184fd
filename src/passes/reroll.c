// Turns a long run of repeated ops, such as a front end's unrolled loop leaves, into a loop, since
// the compilers of C and CUDA choke on long functions. A constant that steps evenly is worked out
// from the index, and any other is read from a table.
#include <string.h>

#include "base/text.h"
#include "passes/build.h"
#include "passes/passes.h"
#include "passes/reroll_search.h"

// Each round rolls up one level of a nest.
enum { MAX_ROUNDS = 4 };

typedef struct {
    tw_runs runs;
    int *latest_slots; // by the id of an old value: a slot that has it
    const tw_run *run; // whose loop is being built
    tw_value **values; // by slot: its new value, if that is known on entry to an iteration
    tw_values saved;   // pairs: an old value whose mapping the loop changes, and that mapping
} roller;

static bool steps_evenly(const tw_slot *slot, int count) {
    tw_dtype dtype = slot->value->type.dtype;
    const uint64_t *bits = slot->bits.items;
    uint64_t step = tw_dtype_in(dtype, TW_INTEGERS) ? bits[1] - bits[0] : 0;
    for (int i = 1; i < count; i++) {
        if (bits[i] != tw_wrap(dtype, bits[i - 1] + step)) {
            return false;
        }
    }
    return true;
}

static tw_value *make_table(tw_rewriter *r, const tw_slot *slot, int count) {
    tw_type type = tw_vector_type(slot->value->type.dtype, count);
    type.is_array = true;
    tw_text digits = {.context = r->context};
    for (int i = 0; i < count; i++) {
        for (int byte = 0; byte < tw_bytes(type.dtype); byte++) {
            tw_write(&digits, "%02x", (unsigned)(slot->bits.items[i] >> 8 * byte & 0xff));
        }
    }
    tw_op_spec spec = {TW_OP_ALLOC, .type = type,
                       .attrs = {[TW_ATTR_TEXT] = (intptr_t)digits.chars}};
    return tw_result(tw_emit(r, &spec));
}

// `table` is NULL if the constant steps evenly.
static tw_value *constant_at(tw_rewriter *r, const tw_slot *slot, tw_value *table,
                             tw_value *index) {
    tw_type type = tw_scalar_type(slot->value->type.dtype);
    const uint64_t *bits = slot->bits.items;
    tw_value *scalar = tw_const(r, type, bits[0]);
    if (table) {
        tw_op_spec spec = {TW_OP_GATHER, TW_VALUES(table, index, tw_truth(r, true), scalar), type};
        scalar = tw_result(tw_emit(r, &spec));
    } else if (bits[1] != bits[0]) {
        tw_value *step = tw_const(r, type, tw_wrap(type.dtype, bits[1] - bits[0]));
        tw_value *distance = tw_binary(r, TW_OP_MUL, tw_cast(r, index, type.dtype), step);
        scalar = tw_binary(r, TW_OP_ADD, scalar, distance);
    }
    return tw_is_scalar(&slot->value->type) ? scalar : tw_broadcast(r, scalar, slot->value->type);
}

// The new value of the slot at the cursor, which moves past it and its operands' slots.
static tw_value *take_slot(tw_rewriter *r, int *cursor) {
    const roller *state = r->state;
    int index = (*cursor)++;
    const tw_slot *slot = &state->run->slots.items[index];
    if (slot->kind == TW_SLOT_LOCAL) {
        return tw_mapped(r, slot->value);
    }
    if (slot->kind != TW_SLOT_COMPUTED) {
        return state->values[index];
    }
    tw_op_spec spec = tw_spec_like(slot->value->op);
    for (int i = 0; i < slot->value->op->operands.count; i++) {
        tw_value *operand = take_slot(r, cursor);
        TW_PUSH(r->context, &spec.operands, operand);
    }
    return tw_make(r, &spec);
}

// The rule inside a loop that is being built.
static void copy_into_loop(tw_rewriter *r, const tw_op *op) {
    roller *state = r->state;
    if (state->runs.is_floating[op->id]) {
        return;
    }
    int cursor = state->runs.first_slot[op->id];
    for (int i = 0; i < op->operands.count; i++) {
        if (tw_operand_is_live(&r->live, op, i)) {
            TW_PUSH(r->context, &state->saved, tw_operand(op, i));
            TW_PUSH(r->context, &state->saved, tw_mapped_operand(r, op, i));
            tw_map(r, tw_operand(op, i), take_slot(r, &cursor));
        }
    }
    tw_clone(r, op);
}

static bool are_equal(const tw_slot *a, const tw_slot *b, int count) {
    if (a->kind != b->kind || a->kind == TW_SLOT_CARRIED) {
        return a->kind == b->kind && a->source == b->source;
    }
    return a->kind == TW_SLOT_CONSTANT &&
           memcmp(a->bits.items, b->bits.items, (size_t)count * sizeof(uint64_t)) == 0;
}

// By slot: an earlier one that always has the same value, or else itself.
static int *find_originals(tw_context *context, const tw_run *run, int *latest_by_value) {
    int *originals = TW_NEW(context, int, run->slots.count);
    for (int i = 0; i < run->slots.count; i++) {
        const tw_slot *slot = &run->slots.items[i];
        int *latest = &latest_by_value[slot->value->id];
        bool is_copy = *latest < i && run->slots.items[*latest].value == slot->value &&
                       are_equal(&run->slots.items[*latest], slot, run->count);
        originals[i] = *latest = is_copy ? *latest : i;
    }
    return originals;
}

// Opens the loop, and gives the slots their values in it. Lists the sources of what it carries.
static tw_loop begin_loop(tw_rewriter *r, const tw_run *run, tw_values *sources) {
    roller *state = r->state;
    const int *originals = find_originals(r->context, run, state->latest_slots);
    tw_value **values = state->values = TW_NEW(r->context, tw_value *, run->slots.count);
    tw_values initial = {0};
    for (int i = 0; i < run->slots.count; i++) {
        const tw_slot *slot = &run->slots.items[i];
        if (originals[i] != i) {
            continue;
        }
        if (slot->kind == TW_SLOT_INVARIANT) {
            values[i] = tw_mapped(r, slot->value);
        } else if (slot->kind == TW_SLOT_CARRIED) {
            TW_PUSH(r->context, &initial, tw_mapped(r, slot->value));
            TW_PUSH(r->context, sources, slot->source);
        } else if (slot->kind == TW_SLOT_CONSTANT && !steps_evenly(slot, run->count)) {
            values[i] = make_table(r, slot, run->count);
        }
    }
    tw_loop loop = tw_begin_loop(r, run->count, 1, initial);
    loop.spec.attrs[TW_ATTR_ORDERED] = true;
    for (int i = 0, carried = 0; i < run->slots.count; i++) {
        const tw_slot *slot = &run->slots.items[i];
        if (originals[i] != i) {
            values[i] = values[originals[i]];
        } else if (slot->kind == TW_SLOT_CARRIED) {
            values[i] = loop.carried.items[carried++];
        } else if (slot->kind == TW_SLOT_CONSTANT) {
            values[i] = constant_at(r, slot, values[i], loop.index);
        }
    }
    return loop;
}

static void make_loop(tw_rewriter *r, const tw_run *run) {
    roller *state = r->state;
    tw_rule *rule = r->rule;
    tw_values sources = {0};
    r->location = run->ops[0]->location;
    tw_loop loop = begin_loop(r, run, &sources);
    state->run = run;
    r->rule = copy_into_loop;
    for (int i = 0; i < run->period; i++) {
        r->location = run->ops[i]->location;
        copy_into_loop(r, run->ops[i]);
    }
    r->rule = rule;
    for (; state->saved.count > 0; state->saved.count -= 2) {
        tw_value **pair = &state->saved.items[state->saved.count - 2];
        tw_map(r, pair[0], pair[1]);
    }
    tw_values next = {0};
    for (int i = 0; i < sources.count; i++) {
        TW_PUSH(r->context, &next, tw_mapped(r, sources.items[i]));
    }
    r->location = run->ops[0]->location;
    tw_values results = tw_end_loop(r, &loop, next);
    const int *position = state->runs.position;
    for (int i = 0; i < sources.count; i++) {
        int offset = position[sources.items[i]->op->id] - position[run->ops[0]->id];
        const tw_op *last = run->ops[(run->count - 1) * run->period + offset];
        tw_map(r, last->results.items[sources.items[i]->index], results.items[i]);
    }
}

static void reroll(tw_rewriter *r, const tw_op *op) {
    const roller *state = r->state;
    const tw_run *run = state->runs.run_of[op->id];
    if (!run) {
        tw_clone(r, op);
    } else if (op == run->ops[run->count * run->period - 1]) {
        make_loop(r, run); // at the end, where the floating ops that it starts from are all there
    }
}

tw_function *tw_reroll(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    tw_function *rolled = NULL;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        roller state = {.latest_slots = TW_NEW(function->context, int, function->value_count)};
        tw_rewriter *r = tw_new_rewriter(function, reroll, &state);
        state.runs = tw_find_runs(function, &r->live);
        function = rolled = tw_rewrite(r);
        if (state.runs.run_count == 0) {
            break;
        }
    }
    return rolled;
}
