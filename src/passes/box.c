#include "passes/box.h"

#include "passes/build.h"

enum { GREATEST_STEP = 64 };

typedef struct {
    const tw_domain *domain;
    // NULL where nothing bounds an axis.
    tw_value *low[TW_MAX_RANK], *high[TW_MAX_RANK];
    tw_value *exists, *holds;
    // Margins that involve several axes, or an unknown step. The box must lie inside them.
    struct {
        tw_affine *items;
        int count, capacity;
    } oblique;
} solver;

const tw_value *tw_unwidened(const tw_value *index) {
    while (tw_defined_by(index, TW_OP_CAST) && index->type.dtype == TW_I64 &&
           tw_operand(index->op, 0)->type.dtype == TW_I32) {
        index = tw_operand(index->op, 0);
    }
    return index;
}

tw_value *tw_index_reach(tw_rewriter *r, const tw_value *index, tw_value *array, int axis) {
    int64_t end = INT64_C(1) << (index->type.dtype == TW_I32 ? 31 : 60);
    return tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_MIN, tw_dim(r, array, axis), end),
                          0);
}

// The one axis with a step, which is known; or -1 for none, and -2 otherwise.
static int moving_axis(const tw_domain *domain, const tw_affine *a, int64_t *step) {
    int found = -1;
    for (int axis = 0; axis < domain->tile.rank; axis++) {
        if (!tw_is_zero(a->steps[axis])) {
            found =
                found == -1 && tw_is_integer(a->steps[axis], step) && *step > INT32_MIN ? axis : -2;
        }
    }
    return found;
}

static void constrain(solver *s, const tw_affine *margin) {
    tw_rewriter *r = s->domain->r;
    int64_t step = 0;
    int axis = moving_axis(s->domain, margin, &step);
    s->holds = tw_binary(r, TW_OP_AND, s->holds, margin->holds);
    if (axis == -1) {
        s->exists = tw_binary(r, TW_OP_AND, s->exists,
                              tw_binary(r, TW_OP_LE, tw_index(r, 0), margin->first));
    } else if (axis < 0) {
        TW_PUSH(r->context, &s->oblique, *margin);
    } else {
        tw_value **bound = step > 0 ? &s->low[axis] : &s->high[axis];
        tw_value *threshold = tw_threshold(r, margin->first, step);
        *bound =
            *bound ? tw_binary(r, step > 0 ? TW_OP_MAX : TW_OP_MIN, *bound, threshold) : threshold;
    }
}

static bool constrain_index(solver *s, const tw_value *index, tw_axis_map map, tw_value *array,
                            int axis, tw_affine *a) {
    const tw_domain *domain = s->domain;
    tw_rewriter *r = domain->r;
    int64_t step = 0;
    index = tw_unwidened(index);
    if (!tw_find_affine(domain, index, map, TW_MODULAR, a)) {
        return false;
    }
    int along = moving_axis(domain, a, &step);
    bool may_go_on = along == -1 || (along >= 0 && step > 0 && step <= GREATEST_STEP &&
                                     tw_dtype_in(index->type.dtype, TW_SIGNED) &&
                                     tw_bytes(index->type.dtype) >= 4);
    if (!may_go_on && !tw_find_affine(domain, index, map, TW_EXACT, a)) {
        return false;
    }
    if (may_go_on && tw_bytes(index->type.dtype) == 8) {
        // All that lies so far out is padding.
        a->first =
            tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_MIN, a->first, INT64_C(1) << 61),
                           -(INT64_C(1) << 61));
    }
    tw_affine room = *a;
    room.first =
        tw_binary(r, TW_OP_SUB,
                  tw_binary_with(r, TW_OP_SUB, tw_index_reach(r, index, array, axis), 1), a->first);
    for (int i = 0; i < domain->tile.rank; i++) {
        room.steps[i] = tw_unary(r, TW_OP_NEG, a->steps[i]);
    }
    constrain(s, a);
    constrain(s, &room);
    return true;
}

// An axis that the array's own extents do not bound ends with the tile.
static void close_box(solver *s) {
    const tw_domain *domain = s->domain;
    tw_rewriter *r = domain->r;
    for (int axis = 0; axis < domain->tile.rank; axis++) {
        bool is_open = !s->low[axis] || !s->high[axis];
        for (int i = 0; i < s->oblique.count; i++) {
            is_open |= !tw_is_zero(s->oblique.items[i].steps[axis]);
        }
        if (is_open) {
            s->low[axis] =
                s->low[axis] ? tw_binary_with(r, TW_OP_MAX, s->low[axis], 0) : tw_index(r, 0);
            s->high[axis] = s->high[axis]
                                ? tw_binary(r, TW_OP_MIN, s->high[axis], domain->extents[axis])
                                : domain->extents[axis];
        }
    }
    for (int i = 0; i < s->oblique.count; i++) {
        tw_value *least = tw_least_value(domain, &s->oblique.items[i], s->low, s->high);
        s->holds = tw_binary(r, TW_OP_AND, s->holds, tw_binary(r, TW_OP_LE, tw_index(r, 0), least));
    }
}

bool tw_find_box(const tw_domain *domain, const tw_op *access, tw_axis_map map, tw_box *box) {
    tw_rewriter *r = domain->r;
    tw_value *array = tw_remake(r, tw_operand(access, 0), &(tw_point){domain->loop});
    solver s = {domain, .exists = tw_truth(r, true), .holds = tw_truth(r, true)};
    tw_value *offset = tw_index(r, 0);
    tw_value *strides[TW_MAX_RANK] = {0};
    for (int i = 0; i < domain->tile.rank; i++) {
        strides[i] = offset;
    }
    for (int axis = 0; array && axis < array->type.rank; axis++) {
        tw_affine a;
        if (!constrain_index(&s, tw_operand(access, 1 + axis), map, array, axis, &a)) {
            return false;
        }
        offset = tw_advance(r, offset, a.first, array, axis);
        for (int i = 0; i < domain->tile.rank; i++) {
            strides[i] = tw_advance(r, strides[i], a.steps[i], array, axis);
        }
    }
    tw_conjuncts parts =
        tw_split_mask(domain, tw_operand(access, access->operands.count - 2), map, true);
    for (int i = 0; i < parts.count; i++) {
        if (!parts.items[i].is_solved) {
            return false;
        }
        constrain(&s, &parts.items[i].margin);
    }
    if (!array) {
        return false;
    }
    close_box(&s);
    tw_value *dims[TW_MAX_RANK];
    for (int i = 0; i < domain->tile.rank; i++) {
        offset = tw_binary(r, TW_OP_ADD, offset, tw_binary(r, TW_OP_MUL, s.low[i], strides[i]));
        dims[i] = tw_binary(r, TW_OP_SUB, s.high[i], s.low[i]);
        dims[i] = i == 0 ? tw_select(r, s.exists, dims[i], tw_index(r, 0)) : dims[i];
        box->origin[i] = tw_unary(r, TW_OP_NEG, s.low[i]);
    }
    box->view = tw_view_of(r, array, offset, domain->tile.rank, dims, strides);
    box->holds = s.holds;
    return !tw_is_zero(box->holds);
}
