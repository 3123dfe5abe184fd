// Parts the host's work from the device's. Needs the flatten pass.
//
// Afterwards, outside parallel loops there is only scalar work, control flow, allocs, asserts, and
// reads of scalars that the host must wait for. Each run of other ops is a parallel loop of one
// block, and what later ones need of its results goes through memory.
#include "cuda/passes/passes.h"
#include "passes/build.h"

enum { MAX_DEFERRED_DEPTH = 64 };

// What is known of an old value from outside the parallel loops. One that is neither the host's nor
// in memory is computed again by each kernel that needs it.
typedef struct {
    bool is_hosts;
    tw_value *memory;
    int depth; // of the ops that compute it
} source;

typedef struct {
    source *sources;  // by value id
    tw_op_spec group; // the loop of one block, if it has a region: that is open
    bool is_in_kernel;
} outliner;

static tw_value *obtain(tw_rewriter *r, const tw_value *old) {
    const outliner *o = r->state;
    tw_value *memory = o->sources[old->id].memory;
    if (tw_mapped(r, old) && tw_is_in_scope(r, tw_mapped(r, old))) {
        return tw_mapped(r, old);
    }
    if (memory && tw_is_tile(&old->type)) {
        tw_map(r, old, tw_load_whole(r, memory, old->type));
    } else if (memory) {
        tw_values x =
            TW_VALUES(memory, tw_index(r, 0), tw_truth(r, true), tw_const(r, old->type, 0));
        tw_map(r, old, tw_result(tw_emit(r, &(tw_op_spec){TW_OP_READ, x, .type = old->type})));
    } else {
        for (int i = 0; i < old->op->operands.count; i++) {
            obtain(r, tw_operand(old->op, i));
        }
        tw_clone(r, old->op);
    }
    return tw_mapped(r, old);
}

static void obtain_operands(tw_rewriter *r, const tw_op *op) {
    for (int i = 0; i < op->operands.count; i++) {
        if (tw_operand_is_live(&r->live, op, i)) {
            obtain(r, tw_operand(op, i));
        }
    }
}

typedef struct {
    tw_rewriter *r;
    const tw_op *root;
    bool (*selects)(const tw_op *op); // or NULL for all
    tw_values values;
} survey;

static void note_needs(tw_op *op, void *state) {
    survey *s = state;
    bool counts = s->r->live.ops[op->id] && (!s->selects || s->selects(op));
    for (int i = 0; counts && i < op->operands.count; i++) {
        if (tw_operand_is_live(&s->r->live, op, i) &&
            !tw_defined_inside(tw_operand(op, i), s->root)) {
            TW_PUSH(s->r->context, &s->values, tw_operand(op, i));
        }
    }
}

// What an op and its regions use from outside.
static tw_values needs_of(tw_rewriter *r, const tw_op *op, bool (*selects)(const tw_op *op)) {
    survey s = {r, op, selects};
    note_needs((tw_op *)op, &s);
    for (int i = 0; i < op->region_count; i++) {
        tw_walk(op->regions[i], note_needs, &s);
    }
    return s.values;
}

static void obtain_all(tw_rewriter *r, tw_values olds) {
    for (int i = 0; i < olds.count; i++) {
        obtain(r, olds.items[i]);
    }
}

static void close_group(tw_rewriter *r) {
    outliner *o = r->state;
    if (o->group.regions[0]) {
        tw_close_block(r, TW_NO_VALUES);
        o->group.operands = TW_VALUES(tw_index(r, 1));
        tw_emit(r, &o->group);
        o->group.regions[0] = NULL;
    }
}

static void keep_in_memory(tw_rewriter *r, const tw_value *old) {
    outliner *o = r->state;
    if (old->type.is_array) {
        tw_fail(r->context, TW_ERROR_LIMIT, r->location,
                "on a GPU, control flow outside the parallel loops cannot give both tiles and "
                "arrays");
    }
    r->depth--;
    tw_value *memory = o->sources[old->id].memory = tw_alloc(r, old->type);
    r->depth++;
    if (tw_is_tile(&old->type)) {
        tw_store_whole(r, memory, tw_mapped(r, old));
    } else {
        tw_values x = TW_VALUES(memory, tw_index(r, 0), tw_truth(r, true), tw_mapped(r, old));
        tw_emit(r, &(tw_op_spec){TW_OP_WRITE, .operands = x});
    }
}

static void add_to_group(tw_rewriter *r, const tw_op *op) {
    outliner *o = r->state;
    if (tw_contains(op, tw_is_dynamic_alloc)) {
        close_group(r);
        obtain_all(r, needs_of(r, op, tw_is_dynamic_alloc));
    }
    if (!o->group.regions[0]) {
        o->group.regions[0] = tw_open_block(r);
        r->is_parallel[r->depth] = true;
        tw_add_argument(r->to, o->group.regions[0], tw_scalar_type(TW_I64));
    }
    obtain_all(r, needs_of(r, op, NULL));
    o->is_in_kernel = true;
    tw_clone(r, op);
    o->is_in_kernel = false;
    for (int i = 0; i < op->results.count; i++) {
        if (r->live.uses[op->results.items[i]->id] > 0) {
            keep_in_memory(r, op->results.items[i]);
        }
    }
}

static void outline_parallel(tw_rewriter *r, const tw_op *op) {
    outliner *o = r->state;
    close_group(r);
    obtain_operands(r, op);
    obtain_all(r, needs_of(r, op, tw_is_dynamic_alloc));
    tw_op_spec spec = tw_mapped_spec(r, op);
    spec.regions[0] = tw_open_region(r, op);
    obtain_all(r, needs_of(r, op, NULL));
    o->is_in_kernel = true;
    tw_rewrite_ops(r, op->regions[0]);
    o->is_in_kernel = false;
    tw_close_block(r, TW_NO_VALUES);
    r->location = op->location;
    tw_emit(r, &spec);
}

static bool are_hosts(const outliner *o, tw_values olds) {
    for (int i = 0; i < olds.count; i++) {
        if (!o->sources[olds.items[i]->id].is_hosts) {
            return false;
        }
    }
    return true;
}

static void give_to_host(outliner *o, const tw_values *olds) {
    for (int i = 0; i < olds->count; i++) {
        o->sources[olds->items[i]->id].is_hosts = true;
    }
}

static bool needs_device(const tw_op *op) {
    return tw_ops[op->opcode].op_class != TW_CONTROL && !tw_is_scalar_work(op);
}

static bool suits_host(tw_rewriter *r, const tw_op *op) {
    const outliner *o = r->state;
    if (op->region_count == 0) {
        return (op->opcode == TW_OP_ALLOC && !tw_is_table(op)) || op->opcode == TW_OP_YIELD ||
               ((tw_is_scalar_work(op) || op->opcode == TW_OP_ASSERT) &&
                are_hosts(o, op->operands));
    }
    bool gives_array = false;
    for (int i = 0; i < op->results.count; i++) {
        gives_array |= op->results.items[i]->type.is_array && tw_result_is_live(&r->live, op, i);
    }
    return !tw_carries_tiles(&r->live, op) &&
           (gives_array || tw_contains(op, tw_is_parallel) ||
            tw_contains(op, tw_is_dynamic_alloc) ||
            (!tw_contains(op, needs_device) && are_hosts(o, needs_of(r, op, NULL))));
}

static void leave_to_host(tw_rewriter *r, const tw_op *op) {
    outliner *o = r->state;
    // These need not wait for the open group, so they go ahead of it.
    bool goes_ahead = (tw_is_pure(op->opcode) || op->opcode == TW_OP_ALLOC) &&
                      are_hosts(o, op->operands) && o->group.regions[0];
    if (!goes_ahead) {
        close_group(r);
    }
    r->depth -= goes_ahead;
    obtain_operands(r, op);
    give_to_host(o, &op->results);
    for (int i = 0; i < op->region_count; i++) {
        give_to_host(o, &op->regions[i]->arguments);
    }
    tw_clone(r, op);
    r->depth += goes_ahead;
}

static bool defer(outliner *o, const tw_op *op) {
    if (!tw_is_pure(op->opcode) || tw_has_trait(op->opcode, TW_REDUCES) ||
        (!tw_is_scalar_work(op) && tw_is_scalar(&tw_result(op)->type))) {
        return false;
    }
    int depth = 0;
    for (int i = 0; i < op->operands.count; i++) {
        depth = (int)tw_max(depth, o->sources[tw_operand(op, i)->id].depth + 1);
    }
    bool is_deferred = depth < MAX_DEFERRED_DEPTH || tw_result(op)->type.is_array;
    o->sources[tw_result(op)->id].depth = is_deferred ? depth : 0;
    return is_deferred;
}

static void outline(tw_rewriter *r, const tw_op *op) {
    outliner *o = r->state;
    if (o->is_in_kernel) {
        tw_clone(r, op);
    } else if (tw_is_parallel(op)) {
        outline_parallel(r, op);
    } else if (suits_host(r, op)) {
        leave_to_host(r, op);
    } else if (!tw_is_table(op) && !defer(o, op)) {
        add_to_group(r, op);
    }
}

tw_function *tw_outline(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    outliner o = {TW_NEW(function->context, source, function->value_count), {TW_OP_PARALLEL}};
    give_to_host(&o, &function->body->arguments);
    tw_rewriter *r = tw_new_rewriter(function, outline, &o);
    tw_rewrite(r);
    close_group(r);
    return r->to;
}
