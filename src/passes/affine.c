#include "passes/affine.h"

#include "passes/build.h"

// Within these, no sum of a first element and multiples of steps overflows.
#define GREATEST_FIRST (INT64_C(1) << 60)
#define GREATEST_STEP (INT64_C(1) << 32)
enum { GREATEST_EXTENT = 1 << 28, MAX_VISITS = 64 };

tw_domain tw_tile_domain(tw_rewriter *r, const tw_indices *indices, tw_type tile) {
    tw_domain domain = {r, indices, tile, .loop_axis = -1};
    for (int axis = 0; axis < tile.rank; axis++) {
        domain.extents[axis] = tw_index(r, tile.shape[axis]);
    }
    return domain;
}

void tw_extend_domain(tw_domain *domain, const tw_op *loop, int axis, tw_value *iterations) {
    domain->loop = loop;
    domain->loop_axis = axis;
    domain->iterations = iterations;
    domain->extents[axis] = tw_binary(domain->r, TW_OP_MUL, domain->extents[axis], iterations);
}

tw_axis_map tw_same_axes(const tw_domain *domain) {
    tw_axis_map map = {0};
    for (int axis = 0; axis < domain->tile.rank; axis++) {
        map.axes[axis] = domain->tile.shape[axis] > 1 ? axis : -1;
    }
    return map;
}

bool tw_map_to_operand(const tw_domain *domain, const tw_op *op, tw_axis_map *map) {
    for (int axis = 0; axis < domain->tile.rank; axis++) {
        map->axes[axis] = tw_operand_axis(op, map->axes[axis]);
    }
    return op->opcode != TW_OP_RESHAPE ||
           tw_same_layout(&tw_operand(op, 0)->type, &tw_result(op)->type);
}

static tw_value *both(tw_rewriter *r, tw_value *a, tw_value *b) {
    return tw_binary(r, TW_OP_AND, a, b);
}

static tw_value *is_within(tw_rewriter *r, tw_value *x, int64_t low, int64_t high) {
    return both(r, tw_binary(r, TW_OP_LE, tw_index(r, low), x),
                tw_binary_with(r, TW_OP_LE, x, high));
}

// An element in the first iteration or the second: see tw_remake_element.
static tw_value *element_in(const tw_domain *domain, const tw_value *value, int iteration,
                            int axis) {
    tw_rewriter *r = domain->r;
    tw_point point = {domain->loop};
    if (domain->loop) {
        tw_value *index = tw_mapped_operand(r, domain->loop, TW_FOR_START);
        tw_value *step = tw_mapped_operand(r, domain->loop, TW_FOR_STEP);
        tw_bind(&point, tw_loop_index(domain->loop),
                iteration ? tw_binary(r, TW_OP_ADD, index, step) : index);
    }
    return tw_remake_element(r, value, &point, axis);
}

// The amount of a step that leads to that element, or NULL.
static tw_value *amount_of(const tw_domain *domain, const tw_value *value, tw_step step,
                           const tw_affine *a, int iteration, int axis) {
    tw_rewriter *r = domain->r;
    int level =
        domain->loop ? tw_level_of(domain->indices, tw_loop_index(domain->loop)) : TW_AXIS_LEVEL;
    if (step.kind == TW_STEP_KNOWN) {
        tw_value *amount = tw_index(r, step.amount);
        return iteration && domain->loop
                   ? tw_binary(r, TW_OP_MUL, amount,
                               tw_cast(r, tw_mapped_operand(r, domain->loop, TW_FOR_STEP), TW_I64))
                   : amount;
    }
    tw_value *next = step.kind == TW_STEP_SYMBOLIC && step.level < level
                         ? element_in(domain, value, iteration, axis)
                         : NULL;
    return next ? tw_binary(r, TW_OP_SUB, tw_cast(r, next, TW_I64), a->first) : NULL;
}

tw_value *tw_least_value(const tw_domain *domain, const tw_affine *a, tw_value *const *low,
                         tw_value *const *high) {
    tw_rewriter *r = domain->r;
    tw_value *least = a->first;
    for (int axis = 0; axis < domain->tile.rank; axis++) {
        tw_value *place = tw_select(r, tw_binary_with(r, TW_OP_LT, a->steps[axis], 0),
                                    tw_binary_with(r, TW_OP_SUB, high[axis], 1),
                                    low ? low[axis] : tw_index(r, 0));
        least = tw_binary(r, TW_OP_ADD, least, tw_binary(r, TW_OP_MUL, place, a->steps[axis]));
    }
    return least;
}

// These two give a * factor + b, where b may be NULL.
static tw_value *scaled_sum(tw_rewriter *r, tw_value *a, int64_t factor, tw_value *b) {
    a = tw_binary_with(r, TW_OP_MUL, a, factor);
    return b ? tw_binary(r, TW_OP_ADD, a, b) : a;
}

static tw_affine combination(const tw_domain *domain, tw_affine a, int64_t factor,
                             const tw_affine *b) {
    tw_rewriter *r = domain->r;
    a.first = scaled_sum(r, a.first, factor, b ? b->first : NULL);
    a.advance = scaled_sum(r, a.advance, factor, b ? b->advance : NULL);
    for (int axis = 0; axis < domain->tile.rank; axis++) {
        a.steps[axis] = scaled_sum(r, a.steps[axis], factor, b ? b->steps[axis] : NULL);
    }
    a.holds = b ? both(r, a.holds, b->holds) : a.holds;
    return a;
}

// The least value in any iteration's tile.
static tw_value *least_in_tiles(const tw_domain *domain, const tw_affine *a) {
    tw_rewriter *r = domain->r;
    tw_domain tile = tw_tile_domain(r, domain->indices, domain->tile);
    tw_value *least = tw_least_value(&tile, a, NULL, tile.extents);
    if (!domain->loop) {
        return least;
    }
    tw_value *last =
        tw_binary_with(r, TW_OP_MAX, tw_binary_with(r, TW_OP_SUB, domain->iterations, 1), 0);
    return tw_binary(r, TW_OP_ADD, least,
                     tw_binary(r, TW_OP_MUL, tw_binary_with(r, TW_OP_MIN, a->advance, 0), last));
}

// Whether the form's values are all of the type, and so are the tile's own.
static tw_value *fits(const tw_domain *domain, const tw_affine *a, tw_dtype dtype) {
    tw_rewriter *r = domain->r;
    bool is_signed = tw_dtype_in(dtype, TW_SIGNED);
    int bits = 8 * tw_bytes(dtype);
    tw_value *holds =
        bits == 64 ? is_within(r, a->first, -GREATEST_FIRST, GREATEST_FIRST) : tw_truth(r, true);
    for (int axis = 0; axis < domain->tile.rank; axis++) {
        holds = both(r, holds, is_within(r, a->steps[axis], -GREATEST_STEP, GREATEST_STEP));
    }
    if (!tw_is_zero(a->advance)) {
        holds = both(r, holds, is_within(r, a->advance, -GREATEST_STEP, GREATEST_STEP));
        holds = both(r, holds, is_within(r, domain->iterations, 0, GREATEST_EXTENT));
    }
    int64_t end = bits == 64 ? GREATEST_FIRST : INT64_C(1) << (bits - is_signed);
    tw_affine negated = combination(domain, *a, -1, NULL);
    holds =
        both(r, holds, tw_binary(r, TW_OP_LT, tw_index(r, -end), least_in_tiles(domain, &negated)));
    return both(
        r, holds,
        tw_binary(r, TW_OP_LE, tw_index(r, is_signed ? -end : 0), least_in_tiles(domain, a)));
}

// The flags of the value's steps in the domain, together.
static tw_step doubts_of(const tw_domain *domain, const tw_value *value, tw_axis_map map) {
    tw_step all = domain->loop ? tw_step_with(domain->indices, value, tw_loop_index(domain->loop))
                               : (tw_step){0};
    for (int axis = 0; axis < domain->tile.rank; axis++) {
        tw_step step = map.axes[axis] < 0 ? (tw_step){0}
                                          : tw_step_along(domain->indices, value, map.axes[axis]);
        all.may_overflow |= step.may_overflow;
        all.is_conditional |= step.is_conditional;
        all.kind = tw_stays(step) ? all.kind : TW_STEP_SYMBOLIC;
    }
    return all;
}

static bool find_form(const tw_domain *domain, const tw_value *value, tw_axis_map map,
                      tw_exactness exactness, tw_affine *found);

// Whether the remainder moves as its dividend does, all over the domain; or NULL.
static tw_value *never_wraps(const tw_domain *domain, const tw_op *mod, tw_axis_map map) {
    tw_rewriter *r = domain->r;
    tw_affine a;
    tw_value *first = element_in(domain, tw_result(mod), 0, -1);
    if (!first || !find_form(domain, tw_operand(mod, 0), map, TW_EXACT, &a)) {
        return NULL;
    }
    a.first = tw_cast(r, first, TW_I64);
    tw_value *size = tw_cast(r, element_in(domain, tw_operand(mod, 1), 0, -1), TW_I64);
    tw_affine room = combination(domain, a, -1, NULL);
    room.first = tw_binary(r, TW_OP_SUB, size, a.first);
    tw_value *holds = both(r, a.holds, is_within(r, size, 1, GREATEST_FIRST));
    holds = both(r, holds, tw_binary(r, TW_OP_LE, tw_index(r, 0), least_in_tiles(domain, &a)));
    return both(r, holds, tw_binary(r, TW_OP_LT, tw_index(r, 0), least_in_tiles(domain, &room)));
}

// Adds to `holds` that nothing wrapped on the way to the value.
static bool test_wrapping(const tw_domain *domain, const tw_value *value, tw_axis_map map,
                          tw_value **holds, int *visits) {
    const tw_op *op = value->op;
    if (!doubts_of(domain, value, map).is_conditional) {
        return true;
    }
    if ((*visits)++ > MAX_VISITS ||
        (tw_only_rearranges(op) && !tw_map_to_operand(domain, op, &map))) {
        return false;
    }
    if (op->opcode == TW_OP_MOD) {
        tw_value *is_linear = never_wraps(domain, op, map);
        *holds = is_linear ? both(domain->r, *holds, is_linear) : *holds;
        return is_linear != NULL;
    }
    const tw_value *x = tw_operand(op, 0);
    if (op->opcode == TW_OP_CAST && tw_bytes(x->type.dtype) < tw_bytes(value->type.dtype)) {
        tw_affine narrow;
        bool is_affine = find_form(domain, x, map, TW_EXACT, &narrow);
        *holds = is_affine ? both(domain->r, *holds, narrow.holds) : *holds;
        return is_affine;
    }
    bool is_tested = true;
    for (int i = 0; is_tested && i < op->operands.count; i++) {
        is_tested = test_wrapping(domain, tw_operand(op, i), map, holds, visits);
    }
    return is_tested;
}

// Makes the advance part of a step: each iteration must start where the tile before it ended.
static bool continue_along_loop(const tw_domain *domain, tw_affine *a) {
    tw_rewriter *r = domain->r;
    if (domain->loop) {
        int64_t period = domain->tile.shape[domain->loop_axis];
        tw_value **along = &a->steps[domain->loop_axis];
        *along = period == 1 ? a->advance : *along;
        a->holds =
            both(r, a->holds,
                 tw_binary(r, TW_OP_EQ, a->advance, tw_binary_with(r, TW_OP_MUL, *along, period)));
        a->advance = tw_index(r, 0);
    }
    return !tw_is_zero(a->holds);
}

static bool find_form(const tw_domain *domain, const tw_value *value, tw_axis_map map,
                      tw_exactness exactness, tw_affine *found) {
    tw_rewriter *r = domain->r;
    tw_dtype dtype = value->type.dtype;
    tw_value *first = tw_dtype_in(dtype, TW_INTEGERS) ? element_in(domain, value, 0, -1) : NULL;
    if (!first) {
        return false;
    }
    *found = (tw_affine){tw_cast(r, first, TW_I64), .holds = tw_truth(r, true)};
    for (int axis = 0; axis < domain->tile.rank; axis++) {
        int own = map.axes[axis];
        found->steps[axis] =
            own < 0 ? tw_index(r, 0)
                    : amount_of(domain, value, tw_step_along(domain->indices, value, own), found, 0,
                                own);
        if (!found->steps[axis]) {
            return false;
        }
    }
    found->advance =
        !domain->loop ? tw_index(r, 0)
                      : amount_of(domain, value,
                                  tw_step_with(domain->indices, value, tw_loop_index(domain->loop)),
                                  found, 1, -1);
    if (!found->advance || !test_wrapping(domain, value, map, &found->holds, &(int){0})) {
        return false;
    }
    const tw_index_facts *facts = tw_facts_of(domain->indices, value);
    bool is_large = facts->low < -GREATEST_FIRST || facts->high > GREATEST_FIRST;
    if (exactness == TW_EXACT && (is_large || doubts_of(domain, value, map).may_overflow)) {
        found->holds = both(r, found->holds, fits(domain, found, dtype));
    }
    return !tw_is_zero(found->holds);
}

bool tw_find_affine(const tw_domain *domain, const tw_value *value, tw_axis_map map,
                    tw_exactness exactness, tw_affine *found) {
    return find_form(domain, value, map, exactness, found) && continue_along_loop(domain, found);
}

typedef struct {
    const tw_domain *domain;
    tw_conjuncts parts;
    int visits;
} splitting;

static void add_part(splitting *s, const tw_value *leaf, bool truth, const tw_affine *margin) {
    TW_PUSH(s->domain->r->context, &s->parts,
            (tw_conjunct){leaf, truth, margin != NULL, margin ? *margin : (tw_affine){0}});
}

// The signed x of tw_in_range's test, which is `cast x < limit` in an unsigned type; or NULL.
static const tw_value *tested_for_range(const tw_domain *domain, const tw_op *test) {
    const tw_op *cast = tw_defined_by(tw_operand(test, 0), TW_OP_CAST);
    const tw_index_facts *limit = tw_facts_of(domain->indices, tw_operand(test, 1));
    if (test->opcode != TW_OP_LT || !cast ||
        !tw_dtype_in(tw_result(cast)->type.dtype, TW_UNSIGNED)) {
        return NULL;
    }
    const tw_value *x = tw_operand(cast, 0);
    int bytes = tw_bytes(x->type.dtype);
    bool is_same_size =
        tw_dtype_in(x->type.dtype, TW_SIGNED) && bytes == tw_bytes(tw_result(cast)->type.dtype);
    return is_same_size && limit->low >= 0 &&
                   (uint64_t)limit->high <= UINT64_C(1) << (8 * bytes - 1)
               ? x
               : NULL;
}

static bool add_comparison(splitting *s, const tw_op *op, tw_axis_map map, bool truth) {
    const tw_domain *domain = s->domain;
    const tw_value *in_range = truth ? tested_for_range(domain, op) : NULL;
    tw_affine lesser;
    tw_affine greater;
    if (!find_form(domain, in_range ? in_range : tw_operand(op, !truth), map, TW_EXACT, &lesser) ||
        !find_form(domain, tw_operand(op, truth), map, TW_EXACT, &greater)) {
        return false;
    }
    tw_affine margin = combination(domain, lesser, -1, &greater);
    margin.first =
        tw_binary_with(domain->r, TW_OP_SUB, margin.first, (op->opcode == TW_OP_LT) == truth);
    // Only the difference has to go on along the loop, as that of `place < size - done` does.
    if (!continue_along_loop(domain, &margin) ||
        (in_range && !continue_along_loop(domain, &lesser))) {
        return false;
    }
    add_part(s, tw_result(op), truth, &margin);
    if (in_range) {
        add_part(s, tw_result(op), truth, &lesser);
    }
    return true;
}

static bool add_invariant(splitting *s, const tw_value *leaf, tw_axis_map map, bool truth) {
    tw_rewriter *r = s->domain->r;
    tw_value *is_true =
        tw_stays(doubts_of(s->domain, leaf, map)) ? element_in(s->domain, leaf, 0, -1) : NULL;
    if (!is_true) {
        return false;
    }
    tw_affine margin = {tw_select(r, is_true, tw_index(r, truth - 1), tw_index(r, -truth)),
                        .holds = tw_truth(r, true), .advance = tw_index(r, 0)};
    for (int axis = 0; axis < s->domain->tile.rank; axis++) {
        margin.steps[axis] = tw_index(r, 0);
    }
    add_part(s, leaf, truth, &margin);
    s->parts.items[s->parts.count - 1].everywhere =
        truth ? is_true : tw_unary(r, TW_OP_NOT, is_true);
    return true;
}

static void split(splitting *s, const tw_value *mask, tw_axis_map map, bool truth) {
    const tw_op *op = s->visits++ < MAX_VISITS ? mask->op : NULL;
    tw_opcode opcode = op ? op->opcode : TW_OP_YIELD;
    if (add_invariant(s, mask, map, truth)) {
        return;
    }
    if (opcode == (truth ? TW_OP_AND : TW_OP_OR)) {
        split(s, tw_operand(op, 0), map, truth);
        split(s, tw_operand(op, 1), map, truth);
    } else if (opcode == TW_OP_NOT ||
               (op && tw_only_rearranges(op) && tw_map_to_operand(s->domain, op, &map))) {
        split(s, tw_operand(op, 0), map, truth != (opcode == TW_OP_NOT));
    } else if ((opcode != TW_OP_LT && opcode != TW_OP_LE) || !add_comparison(s, op, map, truth)) {
        add_part(s, mask, truth, NULL);
    }
}

tw_conjuncts tw_split_mask(const tw_domain *domain, const tw_value *mask, tw_axis_map map,
                           bool truth) {
    splitting s = {domain};
    split(&s, mask, map, truth);
    return s.parts;
}

// Legalized code has no floordiv.
static tw_value *floor_quotient(tw_rewriter *r, tw_value *x, int64_t divisor) {
    if ((divisor & (divisor - 1)) == 0) {
        return tw_binary_with(r, TW_OP_SHR, x, __builtin_ctzll((uint64_t)divisor));
    }
    tw_value *lowered = tw_select(r, tw_binary_with(r, TW_OP_LT, x, 0),
                                  tw_binary_with(r, TW_OP_SUB, x, divisor - 1), x);
    return tw_binary_with(r, TW_OP_DIV, lowered, divisor);
}

tw_value *tw_threshold(tw_rewriter *r, tw_value *first, int64_t step) {
    return step > 0 ? tw_unary(r, TW_OP_NEG, floor_quotient(r, first, step))
                    : tw_binary_with(r, TW_OP_ADD, floor_quotient(r, first, -step), 1);
}
