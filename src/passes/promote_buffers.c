// Replaces a local buffer of one element by SSA values, which ifs yield and loops carry. Later
// passes can then see through the variables of a dialect that keeps them in memory.
#include "passes/build.h"
#include "passes/passes.h"

typedef struct {
    const tw_liveness *live;
    tw_context *context;
    bool *is_promoted;   // by the id of an alloc's result
    tw_values *written;  // by op id: the allocs outside the op that are written inside it
    const tw_op **noted; // by the id of an alloc's result: the latest op to write it
    tw_value **contents; // likewise: the new value that it now holds
} promoter;

static bool carries_values(const tw_op *op) {
    return op->opcode == TW_OP_IF || op->opcode == TW_OP_FOR || op->opcode == TW_OP_WHILE;
}

static bool is_scalar_access(const tw_op *op) {
    int64_t mask = 0;
    return (op->opcode == TW_OP_GATHER || op->opcode == TW_OP_SCATTER) &&
           tw_is_scalar(&tw_last_operand(op)->type) && tw_is_zero(tw_operand(op, 1)) &&
           tw_is_integer(tw_operand(op, 2), &mask) && mask;
}

static bool is_inside(const tw_op *op, const tw_op *owner) {
    while (op && op != owner) {
        op = op->block->owner;
    }
    return op != NULL;
}

static void note_write(const promoter *p, const tw_op *write) {
    tw_value *alloc = tw_operand(write, 0);
    // The ops round an earlier write have the alloc listed already.
    for (const tw_block *block = write->block;
         block != alloc->block && !is_inside(p->noted[alloc->id], block->owner);
         block = block->owner->block) {
        p->is_promoted[alloc->id] &= carries_values(block->owner);
        TW_PUSH(p->context, &p->written[block->owner->id], alloc);
    }
    p->noted[alloc->id] = write;
}

static void note_uses(tw_op *op, void *state) {
    const promoter *p = state;
    if (!p->live->ops[op->id]) {
        return;
    }
    if (op->opcode == TW_OP_ALLOC) {
        const tw_type *type = &tw_result(op)->type;
        p->is_promoted[tw_result(op)->id] =
            type->rank == 1 && type->shape[0] == 1 && !*tw_text_of(op);
    }
    for (int i = 0; i < op->operands.count; i++) {
        bool *is_promoted = &p->is_promoted[tw_operand(op, i)->id];
        *is_promoted = *is_promoted && is_scalar_access(op);
        if (*is_promoted && op->opcode == TW_OP_SCATTER) {
            note_write(p, op);
        }
    }
}

static tw_values promoted_among(const promoter *p, tw_values allocs) {
    tw_values promoted = {0};
    for (int i = 0; i < allocs.count; i++) {
        if (p->is_promoted[allocs.items[i]->id]) {
            TW_PUSH(p->context, &promoted, allocs.items[i]);
        }
    }
    return promoted;
}

static void append_contents(const promoter *p, tw_values allocs, tw_values *values) {
    for (int i = 0; i < allocs.count; i++) {
        TW_PUSH(p->context, values, p->contents[allocs.items[i]->id]);
    }
}

static tw_block *promote_in_region(tw_rewriter *r, const tw_op *op, const tw_block *region,
                                   tw_values allocs, tw_values before) {
    const promoter *p = r->state;
    tw_block *block = tw_open_region(r, op);
    for (int i = 0; tw_is_loop(op) && i < op->results.count; i++) {
        if (tw_result_is_live(&r->live, op, i)) {
            tw_type type = tw_mapped(r, tw_initial(op, i))->type;
            tw_map(r, tw_carried(op, i), tw_add_argument(r->to, block, type));
        }
    }
    for (int i = 0; i < allocs.count; i++) {
        tw_value *held = before.items[i];
        p->contents[allocs.items[i]->id] =
            tw_is_loop(op) ? tw_add_argument(r->to, block, held->type) : held;
    }
    tw_rewrite_ops(r, region);
    tw_values yielded = tw_mapped_spec(r, region->last).operands;
    append_contents(p, allocs, &yielded);
    tw_close_block(r, yielded);
    return block;
}

// Result `index` of a new if or loop, or the one value that it can be.
static tw_value *merged(const tw_op *op, int index) {
    tw_value *first = tw_yielded(op, 0, index);
    tw_value *other = tw_is_loop(op) ? tw_initial(op, index) : tw_yielded(op, 1, index);
    return first == other ? first : op->results.items[index];
}

// The contents of the allocs follow the op's own results.
static void promote_through(tw_rewriter *r, const tw_op *op, tw_values allocs) {
    const promoter *p = r->state;
    tw_values before = {0};
    append_contents(p, allocs, &before);
    tw_op_spec spec = tw_mapped_spec(r, op);
    if (tw_is_loop(op)) {
        append_contents(p, allocs, &spec.operands);
    }
    for (int i = 0; i < op->region_count; i++) {
        spec.regions[i] = promote_in_region(r, op, op->regions[i], allocs, before);
    }
    r->location = op->location;
    const tw_op *made = tw_emit(r, &spec);
    int next = 0;
    for (int i = 0; i < op->results.count; i++) {
        if (tw_result_is_live(&r->live, op, i)) {
            tw_map(r, op->results.items[i], made->results.items[next++]);
        }
    }
    for (int i = 0; i < allocs.count; i++) {
        p->contents[allocs.items[i]->id] = merged(made, next++);
    }
}

static void promote(tw_rewriter *r, const tw_op *op) {
    const promoter *p = r->state;
    tw_values allocs = promoted_among(p, p->written[op->id]);
    bool is_decided =
        op->opcode == TW_OP_IF && tw_defined_by(tw_mapped_operand(r, op, 0), TW_OP_CONST);
    if (op->opcode == TW_OP_ALLOC && p->is_promoted[tw_result(op)->id]) {
        p->contents[tw_result(op)->id] = tw_const(r, tw_scalar_type(tw_result(op)->type.dtype), 0);
    } else if (op->opcode == TW_OP_GATHER && p->is_promoted[tw_operand(op, 0)->id]) {
        tw_map(r, tw_result(op), p->contents[tw_operand(op, 0)->id]);
    } else if (op->opcode == TW_OP_SCATTER && p->is_promoted[tw_operand(op, 0)->id]) {
        p->contents[tw_operand(op, 0)->id] = tw_mapped(r, tw_last_operand(op));
    } else if (allocs.count > 0 && !is_decided) {
        promote_through(r, op, allocs);
    } else {
        tw_clone(r, op);
    }
}

tw_function *tw_promote_buffers(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    tw_context *context = function->context;
    promoter p = {.context = context,
                  .is_promoted = TW_NEW(context, bool, function->value_count),
                  .written = TW_NEW(context, tw_values, function->op_count),
                  .noted = TW_NEW(context, const tw_op *, function->value_count),
                  .contents = TW_NEW(context, tw_value *, function->value_count)};
    tw_rewriter *r = tw_new_rewriter(function, promote, &p);
    p.live = &r->live;
    tw_walk(function->body, note_uses, &p);
    return tw_rewrite(r);
}
