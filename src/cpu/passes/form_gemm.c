// Turns a loop that adds up products of tiles into gemms that run far along K, and choose their own
// blocking whatever the author's tile.
//
// An operand that lies in an array is read there. Any other, such as gathered rows or weights that
// are unpacked and scaled, has a producer: the loop's own body, which fills a panel with the tiles
// of several iterations for one gemm.
#include "analysis/alias.h"
#include "cpu/passes/contraction.h"
#include "cpu/passes/passes.h"
#include "passes/build.h"
#include "passes/remarks.h"

// A panel of A is read for every strip of columns, so it only has to stay in the level-2 cache. One
// of B is read once, and best from the level-1 cache.
enum {
    LEAST_DEPTH = 256,
    GREATEST_DEPTH = 1024,
    A_PANEL_BYTES = 256 << 10,
    B_PANEL_BYTES = 32 << 10
};

typedef struct {
    tw_indices indices;
    const bool *written;
    bool *is_carried;
} former;

typedef struct {
    tw_rewriter *r;
    const tw_op *loop;
    tw_value *iterations;
    tw_value **sums; // by the loop's result
} summation;

static bool is_true(const tw_value *condition) {
    return tw_defined_by(condition, TW_OP_CONST) && !tw_is_zero(condition);
}

// The first gemm of each sum starts it, unless `accumulate`.
static void multiply(const summation *s, const tw_contractions *list, tw_value *iterations,
                     bool accumulate) {
    const former *f = s->r->state;
    for (int i = 0; i < list->count; i++) {
        const tw_contraction *c = &list->items[i];
        tw_value *depth = tw_binary_with(s->r, TW_OP_MUL, iterations, tw_tile_depth(c->product));
        tw_emit_gemm(s->r, s->sums[c->result], c->product, c->operands, depth,
                     accumulate || (i > 0 && c[-1].result == c->result), f->written);
    }
}

static int64_t iterations_in_panel(const summation *s, const tw_contractions *list) {
    const former *f = s->r->state;
    int64_t count = tw_iteration_bound(&f->indices, s->loop);
    for (int i = 0; i < list->count; i++) {
        int64_t step = tw_tile_depth(list->items[i].product);
        for (int side = 0; side < 2; side++) {
            const tw_type *tile = &list->items[i].operands[side].form.tile->type;
            int64_t bytes = tw_elements(tile) / step * tw_max(tw_bytes(tile->dtype), 2);
            int64_t depth =
                tw_min(tw_max((side ? B_PANEL_BYTES : A_PANEL_BYTES) / bytes, LEAST_DEPTH),
                       GREATEST_DEPTH);
            depth = tw_min(depth, 4L * A_PANEL_BYTES / bytes);
            count = is_true(list->items[i].holds[side]) ? count : tw_min(count, depth / step);
        }
    }
    return count;
}

typedef struct {
    const tw_value *tile;
    int axis;
    tw_value *array;
} panel;

typedef struct {
    panel *items;
    int count, capacity;
} panels;

static tw_value *panel_for(tw_rewriter *r, panels *all, const tw_value *tile, int axis,
                           int64_t count) {
    for (int i = 0; i < all->count; i++) {
        if (all->items[i].tile == tile && all->items[i].axis == axis) {
            return all->items[i].array;
        }
    }
    tw_type type = tile->type;
    type.dtype = tw_dtype_in(type.dtype, TW_TINY_FLOATS) ? TW_F32 : type.dtype;
    type.shape[axis] *= (int32_t)count;
    TW_PUSH(r->context, all, (panel){tile, axis, tw_alloc(r, type)});
    return all->items[all->count - 1].array;
}

// Runs so many iterations from the `first` on. What they do besides is dead.
static void produce(const summation *s, const panels *all, tw_value *first, tw_value *count) {
    tw_rewriter *r = s->r;
    const tw_op *loop = s->loop;
    tw_loop place = tw_begin_range(r, tw_index(r, 0), count, 1, TW_NO_VALUES);
    tw_value *index = tw_index_in_iteration(r, loop, tw_binary(r, TW_OP_ADD, first, place.index));
    tw_map_iteration(r, loop, index, tw_initial_values(r, loop));
    tw_rewrite_iteration(r, loop);
    for (const panel *p = all->items; p < all->items + all->count; p++) {
        tw_gemm_operand to = tw_operand_in(r, p->array, (tw_traced_operand){0});
        to.origin[p->axis] =
            tw_binary_with(r, TW_OP_MUL, place.index, p->tile->type.shape[p->axis]);
        tw_store(r, p->array, to.origin, tw_cast(r, tw_mapped(r, p->tile), p->array->type.dtype));
    }
    tw_end_loop(r, &place, TW_NO_VALUES);
}

static void multiply_by_panels(const summation *s, tw_contractions *list) {
    tw_rewriter *r = s->r;
    int64_t most = tw_max(iterations_in_panel(s, list), 1);
    // Even with no iterations, one gemm has to clear the sums.
    tw_loop chunks = tw_begin_range(
        r, tw_index(r, 0), tw_binary_with(r, TW_OP_MAX, s->iterations, 1), most, TW_NO_VALUES);
    tw_value *count =
        tw_binary_with(r, TW_OP_MIN, tw_binary(r, TW_OP_SUB, s->iterations, chunks.index), most);
    panels all = {0};
    for (int i = 0; i < 2 * list->count; i++) {
        tw_contraction *c = &list->items[i / 2];
        tw_gemm_operand *operand = &c->operands[i % 2];
        int axis = tw_depth_axis(operand, i % 2);
        if (is_true(c->holds[i % 2])) {
            operand->origin[axis] =
                tw_binary(r, TW_OP_ADD, operand->origin[axis],
                          tw_binary_with(r, TW_OP_MUL, chunks.index, tw_tile_depth(c->product)));
        } else {
            *operand =
                tw_operand_in(r, panel_for(r, &all, operand->form.tile, axis, most), operand->form);
        }
    }
    produce(s, &all, chunks.index, count);
    tw_op_spec choice = {TW_OP_IF,
                         .operands = TW_VALUES(tw_binary_with(r, TW_OP_EQ, chunks.index, 0))};
    for (int is_later = 0; is_later < 2; is_later++) {
        choice.regions[is_later] = tw_open_block(r);
        multiply(s, list, count, is_later);
        tw_close_block(r, TW_NO_VALUES);
    }
    tw_emit(r, &choice);
    tw_end_loop(r, &chunks, TW_NO_VALUES);
}

static tw_value *lies_in_arrays(tw_rewriter *r, const tw_contractions *list, int result) {
    tw_value *holds = tw_truth(r, true);
    for (int i = 0; i < list->count; i++) {
        for (int side = 0; side < 2 && (result < 0 || list->items[i].result == result); side++) {
            holds = tw_binary(r, TW_OP_AND, holds, list->items[i].holds[side]);
        }
    }
    return holds;
}

static void multiply_in_place_or_by_panels(const summation *s, tw_contractions *list) {
    tw_rewriter *r = s->r;
    tw_value *holds = lies_in_arrays(r, list, -1);
    if (tw_is_zero(holds)) {
        multiply_by_panels(s, list);
        return;
    }
    tw_op_spec choice = {TW_OP_IF, TW_VALUES(holds), .regions = {tw_open_block(r)}};
    multiply(s, list, s->iterations, false);
    tw_close_block(r, TW_NO_VALUES);
    choice.regions[1] = tw_open_block(r);
    multiply_by_panels(s, list);
    tw_close_block(r, TW_NO_VALUES);
    tw_emit(r, &choice);
}

// The initial value is added afterwards, since a gemm has quicker ways when it starts from nothing.
static void map_result(const summation *s, int result) {
    tw_rewriter *r = s->r;
    tw_value *initial = tw_mapped(r, tw_initial(s->loop, result));
    tw_type type = s->sums[result]->type;
    type.is_array = false;
    tw_value *total = tw_reshape(r, tw_load_whole(r, s->sums[result], type), initial->type);
    if (!tw_is_zero(initial)) {
        tw_value *has_run =
            tw_broadcast(r, tw_binary_with(r, TW_OP_NE, s->iterations, 0), initial->type);
        tw_value *before = tw_cast(r, initial, type.dtype);
        total = tw_select(r, has_run, tw_binary(r, TW_OP_ADD, before, total), before);
    }
    tw_map(r, s->loop->results.items[result], tw_cast(r, total, initial->type.dtype));
}

static void add_contraction(const summation *s, tw_contractions *list, const tw_contraction *c) {
    TW_PUSH(s->r->context, list, *c);
    tw_type type = tw_result(c->product)->type;
    type.dtype = type.dtype == TW_F16 ? TW_F32 : type.dtype;
    if (!s->sums[c->result]) {
        s->sums[c->result] = tw_alloc(s->r, type);
    }
}

static bool is_carried_by_while(const tw_value *sum) {
    return !sum->op && sum->block->owner && sum->block->owner->opcode == TW_OP_WHILE;
}

// The loop stays for its other results, and is dead if it has none.
static void replace_sums(tw_rewriter *r, const tw_op *loop) {
    const former *f = r->state;
    tw_contractions all = tw_find_contractions(r, &f->indices, loop, f->is_carried);
    if (all.count == 0) {
        return;
    }
    summation s = {r, loop, tw_count_iterations(r, loop),
                   TW_NEW(r->context, tw_value *, loop->results.count)};
    tw_contractions in_place = {0};
    tw_contractions produced = {0};
    for (const tw_contraction *c = all.items; c < all.items + all.count; c++) {
        if (is_true(lies_in_arrays(r, &all, c->result))) {
            add_contraction(&s, &in_place, c);
        } else if (!all.has_other_results) {
            add_contraction(&s, &produced, c);
        } else {
            tw_remark(r, "the loop multiplies tile by tile, since it computes an operand and has "
                         "other results too");
        }
    }
    multiply(&s, &in_place, s.iterations, false);
    if (produced.count > 0) {
        multiply_in_place_or_by_panels(&s, &produced);
    }
    for (int i = 0; i < loop->results.count; i++) {
        if (s.sums[i]) {
            map_result(&s, i);
        }
    }
}

static void form_gemms(tw_rewriter *r, const tw_op *op) {
    tw_clone(r, op);
    if (op->opcode == TW_OP_FOR && tw_loop_index(op)->type.dtype != TW_U64) {
        replace_sums(r, op);
    } else if (op->opcode == TW_OP_MMA && is_carried_by_while(tw_operand(op, 2))) {
        tw_remark(r, "the loop multiplies tile by tile, since it does not count up to a fixed end");
    }
}

tw_function *tw_form_gemm(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    former f = {tw_analyze_indices(function), tw_written_parameters(function),
                TW_NEW(function->context, bool, function->value_count)};
    return tw_rewrite(tw_new_rewriter(function, form_gemms, &f));
}
