#include "passes/rewriter.h"

#include <string.h>

#include "passes/build.h"
#include "passes/fold.h"

tw_rewriter *tw_new_rewriter(const tw_function *from, tw_rule *rule, void *state) {
    tw_context *context = from->context;
    tw_rewriter *r = TW_NEW(context, tw_rewriter, 1);
    r->context = context;
    r->from = from;
    r->to = tw_new_function(context, from->name);
    r->to->remarks = from->remarks;
    r->rule = rule;
    r->state = state;
    r->live = tw_find_liveness(from);
    r->mapped = TW_NEW(context, tw_value *, from->value_count);
    r->open[0] = r->to->body;
    for (int i = 0; i < from->parameters.count; i++) {
        const tw_value *old = from->body->arguments.items[i];
        tw_map(r, old, tw_add_parameter(r->to, old->type, from->parameters.items[i]));
    }
    return r;
}

void tw_rewrite_ops(tw_rewriter *r, const tw_block *block) {
    if (r->begin_region) {
        r->begin_region(r, block);
    }
    TW_FOR_EACH_OP (op, block) {
        r->location = op->location;
        if (r->live.ops[op->id] && op->opcode != TW_OP_YIELD) {
            r->rule(r, op);
        }
    }
}

tw_function *tw_rewrite(tw_rewriter *r) {
    tw_rewrite_ops(r, r->from->body);
    return r->to;
}

tw_block *tw_open_block(tw_rewriter *r) {
    if (r->depth == TW_MAX_NESTING) {
        tw_fail(r->context, TW_ERROR_LIMIT, r->location, "control flow is nested more than %d deep",
                TW_MAX_NESTING);
    }
    r->is_parallel[++r->depth] = false;
    r->has_vectors[r->depth] = r->has_vectors[r->depth - 1];
    return r->open[r->depth] = tw_new_block(r->to);
}

void tw_close_block(tw_rewriter *r, tw_values yielded) {
    tw_emit(r, &(tw_op_spec){.opcode = TW_OP_YIELD, .operands = yielded});
    r->depth--;
}

tw_block *tw_open_region(tw_rewriter *r, const tw_op *owner) {
    tw_block *block = tw_open_block(r);
    r->is_parallel[r->depth] = owner->opcode == TW_OP_PARALLEL || owner->attrs[TW_ATTR_VECTORS];
    r->has_vectors[r->depth] |= owner->attrs[TW_ATTR_VECTORS] != 0;
    const tw_values *arguments = &owner->regions[0]->arguments;
    for (int i = 0; tw_is_loop(owner) && i < arguments->count - owner->results.count; i++) {
        tw_map(r, arguments->items[i], tw_add_argument(r->to, block, arguments->items[i]->type));
    }
    return block;
}

tw_op_spec tw_mapped_spec(tw_rewriter *r, const tw_op *op) {
    tw_op_spec spec = tw_spec_like(op);
    for (int i = 0; i < op->operands.count; i++) {
        if (tw_operand_is_live(&r->live, op, i)) {
            TW_PUSH(r->context, &spec.operands, tw_mapped_operand(r, op, i));
        }
    }
    return spec;
}

static tw_block *clone_region(tw_rewriter *r, const tw_op *op, const tw_block *region,
                              tw_value *const *operands) {
    tw_block *block = tw_open_region(r, op);
    int next = op->operands.count - op->results.count;
    for (int i = 0; tw_is_loop(op) && i < op->results.count; i++) {
        if (tw_result_is_live(&r->live, op, i)) {
            tw_type type = operands[next++]->type;
            tw_map(r, tw_carried(op, i), tw_add_argument(r->to, block, type));
        }
    }
    tw_rewrite_ops(r, region);
    r->rule(r, region->last);
    return block;
}

static void inline_branch(tw_rewriter *r, const tw_op *op, int region) {
    tw_rewrite_ops(r, op->regions[region]);
    for (int i = 0; i < op->results.count; i++) {
        tw_map(r, op->results.items[i], tw_mapped(r, tw_yielded(op, region, i)));
    }
}

static void clone_control(tw_rewriter *r, const tw_op *op, tw_op_spec *spec) {
    int64_t condition = 0;
    if (op->opcode == TW_OP_IF && tw_is_integer(spec->operands.items[0], &condition)) {
        inline_branch(r, op, condition ? 0 : 1);
        return;
    }
    for (int i = 0; i < op->region_count; i++) {
        spec->regions[i] = clone_region(r, op, op->regions[i], spec->operands.items);
    }
    r->location = op->location;
    tw_value **next = tw_emit(r, spec)->results.items;
    for (int i = 0; i < op->results.count; i++) {
        if (tw_result_is_live(&r->live, op, i)) {
            tw_map(r, op->results.items[i], *next++);
        }
    }
}

static tw_block *clone_combiner(tw_rewriter *r, const tw_block *region) {
    tw_location location = r->location;
    tw_block *block = tw_open_block(r);
    for (int i = 0; i < region->arguments.count; i++) {
        const tw_value *old = region->arguments.items[i];
        tw_map(r, old, tw_add_argument(r->to, block, old->type));
    }
    tw_rewrite_ops(r, region);
    tw_close_block(r, tw_mapped_spec(r, region->last).operands);
    r->location = location;
    return block;
}

void tw_clone(tw_rewriter *r, const tw_op *op) {
    tw_clone_as(r, op, tw_mapped_spec(r, op));
}

void tw_clone_whole(tw_rewriter *r, const tw_op *op) {
    tw_rule *rule = r->rule;
    r->rule = tw_clone;
    tw_clone(r, op);
    r->rule = rule;
}

void tw_clone_as(tw_rewriter *r, const tw_op *op, tw_op_spec spec) {
    if (op->opcode == TW_OP_YIELD) {
        tw_close_block(r, spec.operands);
    } else if (tw_ops[op->opcode].op_class == TW_CONTROL) {
        clone_control(r, op, &spec);
    } else if (tw_is_pure(op->opcode)) {
        tw_map(r, tw_result(op), tw_make(r, &spec));
    } else {
        spec.regions[0] = tw_has_combiner(op) ? clone_combiner(r, op->regions[0]) : NULL;
        const tw_op *made = tw_emit(r, &spec);
        for (int i = 0; i < op->results.count; i++) {
            tw_map(r, op->results.items[i], made->results.items[i]);
        }
    }
}

static tw_op *emit_at(tw_rewriter *r, int depth, const tw_op_spec *spec) {
    return tw_append(&(tw_builder){r->to, r->open[depth], r->location}, spec);
}

tw_op *tw_emit(tw_rewriter *r, const tw_op_spec *spec) {
    return emit_at(r, r->depth, spec);
}

// -1 if the value is out of scope.
static int depth_of(const tw_rewriter *r, const tw_value *value) {
    int depth = r->depth;
    while (depth >= 0 && r->open[depth] != value->block) {
        depth--;
    }
    return depth;
}

bool tw_is_in_scope(const tw_rewriter *r, const tw_value *value) {
    return depth_of(r, value) >= 0;
}

static uint64_t mix(uint64_t hash, int64_t word) {
    hash = (hash ^ (uint64_t)word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static bool is_same_op(const tw_op *op, const tw_op_spec *spec) {
    bool same = op->opcode == spec->opcode && op->operands.count == spec->operands.count &&
                tw_same_type(&tw_result(op)->type, &spec->type) &&
                memcmp(op->attrs, spec->attrs, sizeof op->attrs) == 0;
    for (int i = 0; same && i < op->operands.count; i++) {
        same = tw_operand(op, i) == spec->operands.items[i];
    }
    return same;
}

// The entry that holds an equal op, or the empty one where it belongs.
static tw_op **find_made(const tw_rewriter *r, const tw_op_spec *spec) {
    uint64_t hash = mix(mix(spec->opcode, spec->type.dtype), spec->attrs[TW_ATTR_VALUE]);
    hash = mix(hash, spec->type.rank > 0 ? spec->type.shape[0] : 0);
    for (int i = 0; i < spec->operands.count; i++) {
        hash = mix(hash, spec->operands.items[i]->id);
    }
    for (;; hash++) {
        tw_op **entry = &r->made.ops[hash & (uint64_t)(r->made.capacity - 1)];
        if (!*entry || is_same_op(*entry, spec)) {
            return entry;
        }
    }
}

static void grow_made(tw_rewriter *r) {
    tw_op **old = r->made.ops;
    int old_capacity = r->made.capacity;
    r->made.capacity = old ? 4 * old_capacity : 256;
    r->made.ops = TW_NEW(r->context, tw_op *, r->made.capacity);
    for (int i = 0; old && i < old_capacity; i++) {
        if (old[i]) {
            tw_op_spec spec = tw_spec_like(old[i]);
            spec.operands = old[i]->operands;
            *find_made(r, &spec) = old[i];
        }
    }
}

static int outermost_depth(const tw_rewriter *r, const tw_op_spec *spec) {
    // A scalar taken from a tile is computed where it stands.
    bool uses_tiles = tw_is_tile(&spec->type) || spec->type.is_tensor;
    int depth = r->depth;
    while (depth > 0 && !r->is_parallel[depth]) {
        depth--;
    }
    for (int i = 0; i < spec->operands.count; i++) {
        uses_tiles |= tw_is_tile(&spec->operands.items[i]->type) ||
                      (spec->operands.items[i]->type.is_tensor && spec->opcode != TW_OP_DIM);
        depth = (int)tw_max(depth, depth_of(r, spec->operands.items[i]));
    }
    return uses_tiles && !r->hoists_tiles ? r->depth : depth;
}

tw_value *tw_make(tw_rewriter *r, const tw_op_spec *spec) {
    tw_value *folded = tw_fold(r, spec);
    if (folded) {
        return folded;
    }
    if (2 * r->made.count >= r->made.capacity) {
        grow_made(r);
    }
    tw_op **entry = find_made(r, spec);
    int depth = *entry ? depth_of(r, tw_result(*entry)) : -1;
    if (depth < 0 || (tw_is_tile(&spec->type) && !r->hoists_tiles &&
                      r->has_vectors[depth] != r->has_vectors[r->depth])) {
        r->made.count += !*entry;
        *entry = emit_at(r, outermost_depth(r, spec), spec);
    }
    return tw_result(*entry);
}
