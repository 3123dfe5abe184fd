#include "passes/reroll_search.h"

#include <string.h>

#include "analysis/alias.h"

// Weights stand for the time that compiling an op takes. A light run is left as it is, since it
// compiles quickly and its constants make better code.
enum { LOOP_WEIGHT = 16, READ_WEIGHT = 4, MIN_WEIGHT = 512, MIN_ITERATIONS = 3 };
enum {
    MAX_EXPRESSION = 32, // ops in a floating expression, written out as a tree
    MAX_PERIODS = 4,     // that are tried at one op
};

typedef struct {
    const tw_value *value; // in the iteration being compared
    int attempt;           // in which it was set
} twin;

typedef struct {
    tw_context *context;
    const tw_liveness *live;
    tw_runs runs;
    int *size;       // by op id: of its expression, if that may be looked into; or 0
    int64_t *weight; // by op id, with its regions
    int *last_use;   // by value id: the position of the last op in its own block that needs it
    twin *twins;     // by the id of a value in a run's first iteration
    int attempt;
} finder;

static bool is_fixed(const finder *f, const tw_op *op) {
    return f->live->ops[op->id] && !f->runs.is_floating[op->id];
}

static int size_of(const finder *f, const tw_value *value) {
    return value->op ? f->size[value->op->id] : 0;
}

// The rewriter copies a combiner's yield itself, so there that can only take fixed, local values.
static bool is_in_combiner(const tw_op *op) {
    return op->block->owner && tw_has_combiner(op->block->owner);
}

static void classify(const finder *f, const tw_op *op) {
    if (!tw_is_pure(op->opcode) || op->region_count > 0 || op->results.count != 1) {
        return;
    }
    int size = 1;
    bool floats = !is_in_combiner(op);
    for (int i = 0; i < op->operands.count; i++) {
        const tw_value *x = tw_operand(op, i);
        size += (int)tw_max(size_of(f, x), 1);
        floats &= !x->op || x->block != op->block || f->runs.is_floating[x->op->id];
    }
    f->size[op->id] = size <= MAX_EXPRESSION ? size : 0;
    f->runs.is_floating[op->id] = floats && size <= MAX_EXPRESSION;
}

static int own_weight(const tw_op *op) {
    tw_op_class op_class = tw_ops[op->opcode].op_class;
    if (op_class == TW_READS) {
        return tw_is_scalar(&tw_result(op)->type) ? 1 : READ_WEIGHT;
    }
    bool writes_tile = op_class == TW_WRITES &&
                       (op->opcode == TW_OP_COPY || !tw_is_scalar(&tw_last_operand(op)->type));
    return writes_tile || tw_has_trait(op->opcode, TW_REDUCES) ||
                   tw_has_trait(op->opcode, TW_COMPOSITE)
               ? LOOP_WEIGHT
               : 1;
}

static void note_uses(const finder *f, const tw_op *op) {
    for (int i = 0; i < op->operands.count; i++) {
        const tw_value *x = tw_operand(op, i);
        const tw_op *user = op;
        while (user->block != x->block) {
            user = user->block->owner;
        }
        if (tw_operand_is_live(f->live, op, i)) {
            f->last_use[x->id] = f->runs.position[user->id];
        }
    }
}

// Gives the block's weight.
static int64_t survey(const finder *f, const tw_block *block) {
    int position = 0;
    int64_t total = 0;
    TW_FOR_EACH_OP (op, block) {
        if (!f->live->ops[op->id]) {
            continue;
        }
        classify(f, op);
        f->runs.position[op->id] = position;
        note_uses(f, op);
        if (is_fixed(f, op)) {
            position++;
            f->weight[op->id] = own_weight(op);
            for (int i = 0; i < op->region_count; i++) {
                f->weight[op->id] += survey(f, op->regions[i]);
            }
            total += f->weight[op->id];
        }
    }
    return total;
}

// Compares a run's first iteration with a later one. The second iteration decides the slots.
typedef struct {
    finder *f;
    const tw_block *block;
    tw_run *run;
    int start, iteration, next_slot;
} comparison;

static bool have_same_attr(const tw_op *a, const tw_op *b, int attr) {
    if (a->attrs[attr] == b->attrs[attr]) {
        return true;
    }
    if (attr == TW_ATTR_TILING) {
        const tw_sizes *x = tw_tiling_of(a);
        const tw_sizes *y = tw_tiling_of(b);
        return x && y && memcmp(x, y, sizeof *x) == 0;
    }
    return attr == TW_ATTR_TEXT && strcmp(tw_text_of(a), tw_text_of(b)) == 0;
}

// Whether a message at run time may give the op's line.
static bool shows_location(const tw_op *op) {
    return tw_ops[op->opcode].op_class == TW_EFFECT || op->opcode == TW_OP_WHILE ||
           (op->opcode == TW_OP_ALLOC && op->operands.count > 0);
}

static bool is_same_location(tw_location a, tw_location b) {
    return a.line == b.line &&
           (a.file == b.file || (a.file && b.file && strcmp(a.file, b.file) == 0));
}

static bool are_alike(const tw_op *a, const tw_op *b) {
    bool alike = a->opcode == b->opcode && a->operands.count == b->operands.count &&
                 a->results.count == b->results.count && a->region_count == b->region_count &&
                 (!shows_location(a) || is_same_location(a->location, b->location));
    for (int attr = 0; alike && attr < TW_ATTR_COUNT; attr++) {
        alike = have_same_attr(a, b, attr);
    }
    return alike;
}

static bool is_local(const comparison *c, const tw_value *value) {
    return c->f->twins[value->id].attempt == c->f->attempt;
}

static bool is_in_first_iteration(const comparison *c, const tw_value *value) {
    return value->op && value->block == c->block && is_fixed(c->f, value->op) &&
           c->f->runs.position[value->op->id] >= c->start &&
           c->f->runs.position[value->op->id] < c->start + c->run->period;
}

// What stands for a value of the first iteration in another.
static const tw_value *counterpart(const comparison *c, const tw_value *value, int iteration) {
    int offset = c->f->runs.position[value->op->id] - c->start;
    return c->run->ops[iteration * c->run->period + offset]->results.items[value->index];
}

static bool is_expression(const comparison *c, const tw_value *value) {
    return size_of(c->f, value) > 0 &&
           (c->f->runs.is_floating[value->op->id] || value->block != c->block);
}

static tw_slot_kind kind_of(const comparison *c, const tw_value *a, const tw_value *b) {
    if (is_local(c, a)) {
        return TW_SLOT_LOCAL;
    }
    if (is_in_first_iteration(c, b)) {
        return TW_SLOT_CARRIED;
    }
    return tw_defined_by(a, TW_OP_CONST) ? TW_SLOT_CONSTANT
           : is_expression(c, a)         ? TW_SLOT_COMPUTED
                                         : TW_SLOT_INVARIANT;
}

static bool is_visible_in(const tw_block *block, const tw_value *value) {
    while (block != value->block && block->owner) {
        block = block->owner->block;
    }
    return block == value->block;
}

static bool operands_match(comparison *c, tw_value *a, tw_value *b) {
    tw_context *context = c->f->context;
    if (c->iteration == 1) {
        TW_PUSH(context, &c->run->slots, (tw_slot){kind_of(c, a, b), a, b});
    }
    tw_slot *slot = &c->run->slots.items[c->next_slot++];
    uint64_t bits = 0;
    if (!tw_same_type(&a->type, &b->type)) {
        return false;
    }
    switch (slot->kind) {
    case TW_SLOT_INVARIANT:
        return a == b;
    case TW_SLOT_LOCAL:
        return c->f->twins[a->id].value == b;
    case TW_SLOT_CARRIED:
        // An array that a loop carries could be any, as far as the later passes can tell.
        return !a->type.is_array && is_visible_in(c->block, a) &&
               b == counterpart(c, slot->source, c->iteration - 1);
    case TW_SLOT_CONSTANT:
        if (c->iteration == 1 && tw_is_const(a, &bits)) {
            TW_PUSH(context, &slot->bits, bits);
        }
        if (!tw_is_const(b, &bits)) {
            return false;
        }
        TW_PUSH(context, &slot->bits, bits);
        return true;
    case TW_SLOT_COMPUTED:
        break;
    }
    bool matches = is_expression(c, b) && are_alike(a->op, b->op);
    for (int i = 0; matches && i < a->op->operands.count; i++) {
        matches = operands_match(c, tw_operand(a->op, i), tw_operand(b->op, i));
    }
    return matches;
}

static bool pair_up(const comparison *c, const tw_values *a, const tw_values *b) {
    bool matches = a->count == b->count;
    for (int i = 0; matches && i < a->count; i++) {
        c->f->twins[a->items[i]->id] = (twin){b->items[i], c->f->attempt};
        matches = tw_same_type(&a->items[i]->type, &b->items[i]->type);
    }
    return matches;
}

// The op is rebuilt by mapping its operands, so one value cannot stand for two.
static bool repeats_operands_alike(const tw_op *a, const tw_op *b, int index) {
    for (int i = 0; i < index; i++) {
        if (tw_operand(a, i) == tw_operand(a, index)) {
            return tw_operand(b, i) == tw_operand(b, index);
        }
    }
    return true;
}

static const tw_op *next_fixed(const finder *f, const tw_op *op) {
    while (op && !is_fixed(f, op)) {
        op = op->next;
    }
    return op;
}

static bool ops_match(comparison *c, const tw_op *a, const tw_op *b);

static bool regions_match(comparison *c, const tw_block *first, const tw_block *other) {
    bool matches = pair_up(c, &first->arguments, &other->arguments);
    const tw_op *a = next_fixed(c->f, first->first);
    const tw_op *b = next_fixed(c->f, other->first);
    for (; matches && a && b; a = next_fixed(c->f, a->next), b = next_fixed(c->f, b->next)) {
        matches = ops_match(c, a, b);
    }
    return matches && a == b;
}

static bool ops_match(comparison *c, const tw_op *a, const tw_op *b) {
    const tw_liveness *live = c->f->live;
    // A back end gives each parallel loop a launch or a schedule of its own.
    bool matches = a->opcode != TW_OP_PARALLEL && are_alike(a, b);
    c->f->runs.first_slot[a->id] = c->next_slot;
    for (int i = 0; a->opcode == TW_OP_YIELD && is_in_combiner(a) && i < a->operands.count; i++) {
        matches &= is_local(c, tw_operand(a, i));
    }
    for (int i = 0; matches && i < a->operands.count; i++) {
        bool is_live = tw_operand_is_live(live, a, i);
        matches = is_live == tw_operand_is_live(live, b, i) &&
                  (!is_live || (repeats_operands_alike(a, b, i) &&
                                operands_match(c, tw_operand(a, i), tw_operand(b, i))));
    }
    for (int i = 0; matches && i < a->region_count; i++) {
        matches = regions_match(c, a->regions[i], b->regions[i]);
    }
    return matches && pair_up(c, &a->results, &b->results);
}

static bool iteration_matches(comparison *c) {
    const tw_run *run = c->run;
    c->f->attempt++;
    c->next_slot = 0;
    bool matches = true;
    for (int i = 0; matches && i < run->period; i++) {
        matches = ops_match(c, run->ops[i], run->ops[c->iteration * run->period + i]);
    }
    return matches;
}

// Whether a value of the iteration is used `distance` or more iterations later. Values that have a
// twin in this attempt do not count.
static bool is_used_beyond(const comparison *c, int iteration, int distance) {
    const tw_run *run = c->run;
    for (int i = 0; i < run->period; i++) {
        const tw_values *results = &run->ops[iteration * run->period + i]->results;
        for (int j = 0; j < results->count; j++) {
            if (c->f->last_use[results->items[j]->id] >=
                    c->start + (iteration + distance) * run->period &&
                !is_local(c, results->items[j])) {
                return true;
            }
        }
    }
    return false;
}

// Sets the run's count, to at most `most`.
static void extend(comparison *c, int most) {
    tw_run *run = c->run;
    for (c->iteration = 1; c->iteration < most; c->iteration++) {
        c->f->attempt++;
        if (is_used_beyond(c, c->iteration - 1, 2) || !iteration_matches(c)) {
            break;
        }
    }
    run->count = c->iteration;
    // The last iteration stays outside the loop if it leaves more than the loop carries.
    c->f->attempt++;
    for (int i = 0; run->count > 1 && i < run->slots.count; i++) {
        const tw_slot *slot = &run->slots.items[i];
        if (slot->kind == TW_SLOT_CARRIED) {
            c->f->twins[counterpart(c, slot->source, run->count - 1)->id].attempt = c->f->attempt;
        }
    }
    run->count -= run->count > 1 && is_used_beyond(c, run->count - 1, 1);
}

// The fixed ops of one block. Each of the arrays is by position.
typedef struct {
    const tw_block *block;
    tw_op_list ops;
    uint64_t *hash, *power; // of the tokens before it, and HASH_BASE to that power
    int64_t *weight;        // of the ops before it
    int *next_alike;        // the next position with the same token, or 0
    int *crossing;          // values that are defined before it, and used from it on
    int *retry_at;          // by period: where the latest failure leaves off
} sequence;

static const uint64_t HASH_BASE = UINT64_C(0x9e3779b97f4a7c15);

static uint64_t mix(uint64_t hash, int64_t word) {
    hash = (hash ^ (uint64_t)word) * HASH_BASE;
    return hash ^ hash >> 32;
}

// Equal for ops that may match.
static uint64_t token_of(const finder *f, const tw_op *op) {
    uint64_t token = mix(mix(1, op->opcode), f->weight[op->id]);
    token = mix(token, shows_location(op) ? op->location.line : 0);
    for (int i = 0; i < op->operands.count; i++) {
        const tw_value *x = tw_root_array(tw_operand(op, i));
        bool is_shared = x->type.is_array && (!x->op || x->block != op->block);
        token = mix(mix(token, x->type.dtype), is_shared ? x->id : tw_elements(&x->type));
    }
    return token;
}

static void link_alike(tw_context *context, const sequence *s, const uint64_t *tokens) {
    uint64_t capacity = 2 * (uint64_t)s->ops.count + 1;
    int *nearest = TW_NEW(context, int, capacity); // a hash table of positions
    for (int i = s->ops.count - 1; i >= 0; i--) {
        uint64_t entry = tokens[i] % capacity;
        while (nearest[entry] && tokens[nearest[entry]] != tokens[i]) {
            entry = (entry + 1) % capacity;
        }
        s->next_alike[i] = nearest[entry];
        nearest[entry] = i;
    }
}

static sequence sequence_of(const finder *f, const tw_block *block) {
    tw_context *context = f->context;
    sequence s = {block};
    TW_FOR_EACH_OP (op, block) {
        if (is_fixed(f, op)) {
            TW_PUSH(context, &s.ops, op);
        }
    }
    int count = s.ops.count + 1;
    uint64_t *tokens = TW_NEW(context, uint64_t, count);
    s.hash = TW_NEW(context, uint64_t, count);
    s.power = TW_NEW(context, uint64_t, count);
    s.weight = TW_NEW(context, int64_t, count);
    s.next_alike = TW_NEW(context, int, count);
    s.crossing = TW_NEW(context, int, count);
    s.retry_at = TW_NEW(context, int, count);
    s.power[0] = 1;
    for (int i = 0; i < s.ops.count; i++) {
        const tw_op *op = s.ops.items[i];
        tokens[i] = token_of(f, op);
        s.hash[i + 1] = s.hash[i] * HASH_BASE + tokens[i];
        s.power[i + 1] = s.power[i] * HASH_BASE;
        s.weight[i + 1] = s.weight[i] + f->weight[op->id];
        s.crossing[i + 1] += s.crossing[i] + op->results.count;
        for (int j = 0; j < op->results.count; j++) {
            s.crossing[tw_max(f->last_use[op->results.items[j]->id], i) + 1]--;
        }
    }
    link_alike(context, &s, tokens);
    return s;
}

static uint64_t hash_of(const sequence *s, int start, int length) {
    return s->hash[start + length] - s->hash[start] * s->power[length];
}

// The run of this period that starts within one period of `from`, or NULL.
static tw_run *run_near(finder *f, const sequence *s, int from, int period) {
    int64_t weight = s->weight[from + period] - s->weight[from];
    int needed = (int)tw_max(MIN_ITERATIONS, (MIN_WEIGHT + weight - 1) / weight);
    int length = (needed - 1) * period;
    if (from < s->retry_at[period] || from + period + length > s->ops.count ||
        hash_of(s, from, length) != hash_of(s, from + period, length)) {
        return NULL;
    }
    // Iterations are cut where the fewest values would have to be carried.
    int start = from;
    for (int i = from; i < from + period; i++) {
        start = s->crossing[i + period] < s->crossing[start + period] ? i : start;
    }
    tw_run *run = TW_NEW(f->context, tw_run, 1);
    *run = (tw_run){s->ops.items + start, period};
    extend(&(comparison){f, s->block, run, start}, (s->ops.count - start) / period);
    s->retry_at[period] = start + (run->count - 1) * period + 1;
    return run->count >= needed ? run : NULL;
}

static tw_run *run_from(finder *f, const sequence *s, int from) {
    tw_run *run = NULL;
    int alike = s->next_alike[from];
    for (int i = 0; !run && alike && i < MAX_PERIODS; i++, alike = s->next_alike[alike]) {
        run = run_near(f, s, from, alike - from);
    }
    return run;
}

static void search(finder *f, const tw_block *block) {
    sequence s = sequence_of(f, block);
    for (int from = 0; from < s.ops.count; from++) {
        tw_run *run = run_from(f, &s, from);
        if (run) {
            f->runs.run_count++;
            for (int i = 0; i < run->count * run->period; i++) {
                f->runs.run_of[run->ops[i]->id] = run;
                from = f->runs.position[run->ops[i]->id];
            }
        }
    }
    TW_FOR_EACH_OP (op, block) {
        bool may_have_runs = f->weight[op->id] >= MIN_WEIGHT && !f->runs.run_of[op->id];
        for (int i = 0; may_have_runs && i < op->region_count; i++) {
            search(f, op->regions[i]);
        }
    }
}

tw_runs tw_find_runs(const tw_function *function, const tw_liveness *live) {
    tw_context *context = function->context;
    int ops = function->op_count;
    finder f = {context,
                live,
                {TW_NEW(context, bool, ops), TW_NEW(context, int, ops), TW_NEW(context, int, ops),
                 TW_NEW(context, tw_run *, ops)},
                .size = TW_NEW(context, int, ops),
                .weight = TW_NEW(context, int64_t, ops),
                .last_use = TW_NEW(context, int, function->value_count),
                .twins = TW_NEW(context, twin, function->value_count)};
    if (survey(&f, function->body) >= MIN_WEIGHT) {
        search(&f, function->body);
    }
    return f.runs;
}
