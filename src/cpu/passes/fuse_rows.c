// Takes a large tile through a run of ops a few rows at a time, if each row of what they store
// needs only that row of what they load. Several reductions along the rows then find them in the
// level-1 cache, and what lies between them needs scratch memory for those rows alone.
#include "analysis/alias.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"
#include "passes/recompute.h"

enum {
    LEAST_TILE_ELEMENTS = 16 << 10,
    BAND_ELEMENTS = 2 << 10,
    MAX_ACCESSES = 32,
    MAX_DEPTH = 128
};

// Ops in a row, of which only stores and scatters have effects.
typedef struct {
    tw_op_list reads, writes;
    int32_t rows, band_rows;
    tw_value *first; // row of the band being built; NULL while it is only tried
} run;

typedef struct {
    const run *of; // these are void for another run, and once the band is being built
    const tw_value *first;
    tw_value *along[TW_MAX_RANK];
} bands;

typedef struct {
    const bool *written;
    run **runs; // by the id of a write that waits for the last of its run
    bool *is_surveyed;
    tw_table bands; // by value id
} fuser;

static int first_long_axis(const tw_type *tile) {
    int axis = 0;
    while (axis < tile->rank && tile->shape[axis] == 1) {
        axis++;
    }
    return axis;
}

static tw_value *band_of(tw_rewriter *r, const run *s, const tw_value *old, int axis, int depth);

// The operands of an op on the band along this axis of its tile. While the run is only tried, they
// are the old ones.
static bool take_operands(tw_rewriter *r, const run *s, const tw_op *op, int axis, int depth,
                          tw_op_spec *spec) {
    int along = tw_only_rearranges(op)       ? tw_operand_axis(op, axis)
                : op->opcode == TW_OP_REDUCE ? axis + (axis >= op->attrs[TW_ATTR_AXIS])
                                             : axis;
    for (int i = 0; i < op->operands.count; i++) {
        tw_value *old = tw_operand(op, i);
        tw_value *x = tw_is_tile(&old->type) && along >= 0 ? band_of(r, s, old, along, depth + 1)
                      : s->first                           ? tw_mapped(r, old)
                                                           : old;
        if (!x) {
            return false;
        }
        bool is_origin = s->first && tw_has_trait(op->opcode, TW_TAKES_ORIGIN) && i == 1 + axis;
        TW_PUSH(r->context, &spec->operands, is_origin ? tw_binary(r, TW_OP_ADD, x, s->first) : x);
    }
    return true;
}

static bool keeps_rows_apart(const tw_rewriter *r, const run *s, const tw_op *op, int axis) {
    const fuser *f = r->state;
    switch (op->opcode) {
    case TW_OP_LOAD:
    case TW_OP_GATHER:
        for (int i = 0; i < s->reads.count; i++) {
            if (s->reads.items[i] == op) {
                return true;
            }
        }
        return tw_is_constant_array(r->from, f->written, tw_operand(op, 0));
    case TW_OP_RESHAPE:
        return tw_operand_axis(op, axis) >= 0;
    case TW_OP_SCAN:
        return op->attrs[TW_ATTR_AXIS] != axis;
    default:
        return op->operands.count == 0 || op->opcode == TW_OP_REDUCE || tw_only_rearranges(op) ||
               tw_is_elementwise(op->opcode);
    }
}

// NULL if it needs other rows.
static tw_value *band_of(tw_rewriter *r, const run *s, const tw_value *old, int axis, int depth) {
    fuser *f = r->state;
    bands *known = tw_table_at(r->context, &f->bands, old->id, sizeof *known);
    if (known->of != s || known->first != s->first) {
        *known = (bands){s, s->first};
    }
    const tw_op *op = old->op;
    if (known->along[axis] || !op || depth == MAX_DEPTH || !keeps_rows_apart(r, s, op, axis)) {
        return known->along[axis];
    }
    tw_op_spec spec = tw_spec_like(op);
    spec.type.shape[axis] = s->band_rows;
    if (!take_operands(r, s, op, axis, depth, &spec)) {
        return NULL;
    }
    r->location = op->location;
    tw_value *band = !s->first                ? (tw_value *)old
                     : tw_is_pure(op->opcode) ? tw_make(r, &spec)
                                              : tw_result(tw_emit(r, &spec));
    if (s->first && op->opcode == TW_OP_IOTA) {
        band = tw_binary(r, TW_OP_ADD, band,
                         tw_broadcast(r, tw_cast(r, s->first, old->type.dtype), band->type));
    }
    return known->along[axis] = band;
}

// Whether the band of a tile was asked for along another axis than its first.
static bool is_turned(const tw_rewriter *r, const run *s, const tw_value *tile) {
    fuser *f = r->state;
    const bands *known = tw_table_at(r->context, &f->bands, tile->id, sizeof *known);
    bool is_other = false;
    for (int axis = first_long_axis(&tile->type) + 1; known->of == s && axis < tile->type.rank;
         axis++) {
        is_other |= known->along[axis] != NULL;
    }
    return is_other;
}

// A band's loads all come before its stores, but after those of the bands before it.
static bool has_hazard(const tw_rewriter *r, const run *s, const tw_op *write) {
    bool has = false;
    for (int i = 0; i < s->reads.count; i++) {
        const tw_op *read = s->reads.items[i];
        has |= tw_may_alias(r->from, tw_operand(read, 0), tw_operand(write, 0)) &&
               !(tw_same_place(read, write) && read->id < write->id &&
                 !is_turned(r, s, tw_result(read)));
    }
    for (int i = 0; i < s->writes.count; i++) {
        has |= s->writes.items[i] != write &&
               tw_may_alias(r->from, tw_operand(s->writes.items[i], 0), tw_operand(write, 0));
    }
    return has;
}

static void note_reduction(run *s, const tw_op *reduction) {
    const tw_type *tile = &tw_operand(reduction, 0)->type;
    int axis = first_long_axis(tile);
    if (tw_elements(tile) > LEAST_TILE_ELEMENTS && axis < reduction->attrs[TW_ATTR_AXIS]) {
        s->rows = s->band_rows = tile->shape[axis];
        while (s->band_rows % 2 == 0 &&
               tw_elements(tile) / s->rows * s->band_rows > BAND_ELEMENTS) {
            s->band_rows /= 2;
        }
    }
}

static run *find_run(tw_rewriter *r, const tw_op *start) {
    fuser *f = r->state;
    run *s = TW_NEW(r->context, run, 1);
    for (const tw_op *op = start; op; op = op->next) {
        bool writes = op->opcode == TW_OP_STORE || op->opcode == TW_OP_SCATTER;
        bool accesses = writes || tw_ops[op->opcode].op_class == TW_READS;
        f->is_surveyed[op->id] = true;
        if (!r->live.ops[op->id]) {
            continue;
        }
        if (accesses) {
            tw_op_list *list = writes ? &s->writes : &s->reads;
            TW_PUSH(r->context, list, op);
        } else if (op->opcode == TW_OP_REDUCE) {
            note_reduction(s, op);
        } else if (!tw_is_pure(op->opcode)) {
            break;
        }
    }
    return s;
}

static bool is_fusable(tw_rewriter *r, const run *s) {
    bool is_so = s->band_rows < s->rows && s->reads.count + s->writes.count <= MAX_ACCESSES;
    for (int i = 0; is_so && i < s->writes.count; i++) {
        const tw_op *write = s->writes.items[i];
        const tw_type *tile = tw_accessed_tile(write);
        int axis = first_long_axis(tile);
        is_so = axis < tile->rank && tile->shape[axis] == s->rows &&
                take_operands(r, s, write, axis, 0, &(tw_op_spec){0});
    }
    for (int i = 0; is_so && i < s->writes.count; i++) {
        is_so = !has_hazard(r, s, s->writes.items[i]);
    }
    return is_so;
}

static void emit_bands(tw_rewriter *r, run *s) {
    tw_loop loop = tw_begin_loop(r, s->rows, s->band_rows, TW_NO_VALUES);
    tw_op_spec *writes = TW_NEW(r->context, tw_op_spec, s->writes.count);
    s->first = loop.index;
    for (int i = 0; i < s->writes.count; i++) {
        const tw_op *write = s->writes.items[i];
        writes[i] = tw_spec_like(write);
        take_operands(r, s, write, first_long_axis(tw_accessed_tile(write)), 0, &writes[i]);
    }
    for (int i = 0; i < s->writes.count; i++) {
        r->location = s->writes.items[i]->location;
        tw_emit(r, &writes[i]);
    }
    tw_end_loop(r, &loop, TW_NO_VALUES);
}

// The ops on whole tiles stay, and are dead unless something else uses them.
static void fuse_rows(tw_rewriter *r, const tw_op *op) {
    const fuser *f = r->state;
    run *found = f->is_surveyed[op->id] ? NULL : find_run(r, op);
    for (int i = found && is_fusable(r, found) ? found->writes.count : 0; i > 0; i--) {
        f->runs[found->writes.items[i - 1]->id] = found;
    }
    run *s = f->runs[op->id];
    if (!s) {
        tw_clone(r, op);
    } else if (op == s->writes.items[s->writes.count - 1]) {
        emit_bands(r, s);
    }
}

tw_function *tw_fuse_rows(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    fuser f = {tw_written_parameters(function),
               TW_NEW(function->context, run *, function->op_count),
               TW_NEW(function->context, bool, function->op_count)};
    return tw_rewrite(tw_new_rewriter(function, fuse_rows, &f));
}
