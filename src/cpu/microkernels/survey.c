// Follows a loop's results back to memory, and gives each value on the way its role.
#include "cpu/microkernels/microkernel.h"
#include "passes/recompute.h"

// The first bounds the size of the code, and the others how far it is unrolled.
enum { MAX_VISITS = 300, MAX_PRODUCTS = 4, MAX_TERMS = 16, MAX_FIXED_IOTA = 16 };
// Of a tile, so that its panel is within the limit for one.
enum { MAX_ELEMENTS = TW_MAX_TILE_ELEMENTS / 8 };
// With more, a quantised A is better produced for a gemm.
enum { MAX_COLUMNS_OF_B = 16 };

typedef struct {
    tw_microkernel *m;
    int result; // the one being followed
    int visits;
    int terms; // of the sums of products that the present value is a term of
    bool has_failed;
    // In a factor: its product, and its largest source so far.
    tw_contraction_plan *product;
    tw_source *largest;
} surveyor;

uint32_t tw_digits_from(const tw_microkernel *m, const tw_position *p, tw_origin origin) {
    uint32_t found = 0;
    for (int i = 0; i < p->count; i++) {
        found |= (uint32_t)(tw_origin_of(m, &p->digits[i]) == origin) << i;
    }
    return found;
}

tw_position tw_result_position(const tw_microkernel *m, const tw_position *row,
                               const tw_position *column) {
    return tw_splice(*column, m->row_axis > m->column_axis ? 0 : column->count, 0, row);
}

tw_position tw_factor_position(const tw_contraction_plan *c, int side, tw_position result,
                               const tw_position *depth) {
    if (c->op->opcode == TW_OP_REDUCE) {
        int at = tw_first_digit(&tw_operand(c->op, 0)->type, (int)c->op->attrs[TW_ATTR_AXIS]);
        return tw_splice(result, at, 0, depth);
    }
    const tw_type *type = &tw_result(c->op)->type;
    int axis = type->rank - 1 - (side ^ c->is_swapped);
    return tw_splice(result, tw_first_digit(type, axis), tw_digits_in(type->shape[axis]), depth);
}

bool tw_next_operand(const tw_op *op, const tw_position *p, int index, const tw_value **operand,
                     tw_position *position) {
    int count = tw_is_elementwise(op->opcode) ? op->operands.count : op->operands.count > 0;
    int chosen = tw_is_elementwise(op->opcode) ? index : 0;
    if (op->opcode == TW_OP_MMA) {
        chosen = 2;
        *position = *p;
    } else if (op->opcode == TW_OP_REDUCE) {
        const tw_type *from = &tw_operand(op, 0)->type;
        count = from->shape[op->attrs[TW_ATTR_AXIS]];
        tw_position term = tw_counted(NULL, count);
        tw_fix_digits(&term, (uint32_t)count - 1, index);
        *position = tw_splice(*p, tw_first_digit(from, (int)op->attrs[TW_ATTR_AXIS]), 0, &term);
    } else if (count > 0) {
        *position = tw_operand_position(op, *p);
    }
    if (op->opcode == TW_OP_CONCAT) {
        tw_digit selector = tw_selector(op, p);
        count = selector.kind == TW_FIXED ? 1 : 2;
        chosen = selector.kind == TW_FIXED ? selector.number : index;
    }
    *operand = index < count ? tw_operand(op, chosen) : NULL;
    return index < count;
}

static bool is_inside(const tw_microkernel *m, const tw_value *value) {
    return m->loop ? tw_defined_inside(value, m->loop) : value->block == m->root->block;
}

static bool is_carried(const tw_microkernel *m, const tw_value *value) {
    return m->loop && m->is_carried[value->id];
}

// Whether the value may be made from an mma of this iteration.
static bool has_product(const tw_microkernel *m, const tw_value *value, int *visits) {
    const tw_op *op = is_inside(m, value) ? value->op : NULL;
    bool found = op && (op->opcode == TW_OP_MMA || ++*visits > MAX_VISITS);
    bool passes =
        op && (tw_is_elementwise(op->opcode) || tw_moves_digits(op) || op->opcode == TW_OP_REDUCE);
    for (int i = 0; passes && !found && i < op->operands.count; i++) {
        found = has_product(m, tw_operand(op, i), visits);
    }
    return found;
}

static tw_role role_of_reduction(const tw_microkernel *m, const tw_op *op) {
    tw_dtype dtype = tw_result(op)->type.dtype;
    if (op->opcode == TW_OP_MMA) {
        int32_t depth = tw_operand(op, 0)->type.shape[tw_result(op)->type.rank - 1];
        return dtype != TW_F64 && depth % 4 == 0 ? TW_CONTRACTED : TW_READ;
    }
    int32_t extent = tw_operand(op, 0)->type.shape[op->attrs[TW_ATTR_AXIS]];
    if (op->attrs[TW_ATTR_COMBINER] != TW_OP_ADD ||
        (tw_bytes(dtype) != 4 && !tw_dtype_in(dtype, TW_NARROW_FLOATS))) {
        return TW_READ;
    }
    if (has_product(m, tw_operand(op, 0), &(int){0})) {
        return extent <= MAX_TERMS && extent == 1 << tw_log2(extent) ? TW_COMPUTED : TW_READ;
    }
    return extent % m->model->lanes == 0 ? TW_CONTRACTED : TW_READ;
}

static tw_role choose_role(const surveyor *s, const tw_value *value, const tw_position *p) {
    tw_microkernel *m = s->m;
    const tw_op *op = value->op;
    tw_point start = {m->loop, .avoids_tiles = true};
    if (m->loop) {
        tw_bind(&start, tw_loop_index(m->loop), tw_mapped_operand(m->r, m->loop, TW_FOR_START));
    }
    if (tw_is_scalar(&value->type) && tw_remake(m->r, value, &start)) {
        return TW_SCALAR;
    }
    if (!op) {
        return m->loop && value->block == m->loop->regions[0] ? TW_CARRIED : TW_READ;
    }
    if (op->opcode == TW_OP_CONST || op->opcode == TW_OP_IOTA || tw_moves_digits(op)) {
        return TW_COMPUTED;
    }
    if (tw_is_elementwise(op->opcode)) {
        // What is costly is done once for the tile, and not for each group of columns.
        bool decodes_scale = tw_dtype_in(tw_operand(op, 0)->type.dtype, TW_TINY_FLOATS) &&
                             s->product &&
                             __builtin_popcount(tw_digits_from(m, p, TW_BY_DEPTH)) <
                                 tw_digits_in(s->product->depth) - 1;
        bool is_cheap = !decodes_scale && tw_ops[op->opcode].cost <= 1 &&
                        (is_inside(m, value) || !tw_dtype_in(value->type.dtype, TW_FLOATS));
        bool must =
            is_carried(m, value) || value->type.dtype == TW_I1 || tw_bytes(value->type.dtype) == 8;
        return is_cheap || must ? TW_COMPUTED : TW_READ;
    }
    bool may_contract = tw_has_trait(op->opcode, TW_REDUCES) && !s->product &&
                        is_inside(m, value) && tw_digits_from(m, p, TW_BY_COLUMN) &&
                        (m->loop || op == m->root);
    return may_contract ? role_of_reduction(m, op) : TW_READ;
}

static int64_t bytes_of(const tw_source *s) {
    return s ? tw_elements(&s->value->type) * tw_bytes(s->value->type.dtype) : 0;
}

static void visit(surveyor *s, const tw_value *value, tw_position p);

static bool is_quantised(const tw_microkernel *m, const tw_source *s) {
    return s && tw_dtype_in(s->value->type.dtype, TW_INTEGERS | TW_TINY_FLOATS) &&
           tw_digits_from(m, &s->position, TW_BY_DEPTH);
}

static void swap_factors(tw_contraction_plan *c) {
    const tw_contraction_plan before = *c;
    for (int side = 0; side < 2; side++) {
        c->factors[side] = before.factors[!side];
        c->positions[side] = before.positions[!side];
    }
    c->is_swapped = true;
}

static bool is_by_columns_alone(const tw_microkernel *m, const tw_position *p) {
    return __builtin_popcount(tw_digits_from(m, p, TW_BY_COLUMN)) == tw_digits_in(m->columns) &&
           !tw_digits_from(m, p, TW_BY_ROW);
}

static tw_contraction_plan *new_product(surveyor *s, const tw_op *op, const tw_position *p) {
    tw_microkernel *m = s->m;
    tw_contraction_plan *c = TW_NEW(m->r->context, tw_contraction_plan, 1);
    const tw_value *first = tw_operand(op, 0);
    bool is_mma = op->opcode == TW_OP_MMA;
    const tw_op *term = is_mma ? op : tw_defined_by(first, TW_OP_MUL);
    bool has_factors = is_mma || (term && first->type.dtype == TW_F32 && is_inside(m, first) &&
                                  !term->attrs[TW_ATTR_FLUSH] && !term->attrs[TW_ATTR_ROUNDING]);
    *c = (tw_contraction_plan){
        op, {has_factors ? tw_operand(term, 0) : NULL, has_factors ? tw_operand(term, 1) : first}};
    c->depth = first->type.shape[is_mma ? first->type.rank - 1 : op->attrs[TW_ATTR_AXIS]];
    tw_position depth = tw_counted(&m->origins[TW_BY_DEPTH], c->depth);
    tw_source *largest[2] = {0};
    s->product = c;
    for (int side = 0; side < 2; side++) {
        s->largest = NULL;
        c->positions[side] = tw_factor_position(c, side, *p, &depth);
        if (c->factors[side]) {
            visit(s, c->factors[side], c->positions[side]);
        }
        largest[side] = s->largest;
    }
    s->product = NULL;
    if (bytes_of(largest[0]) > bytes_of(largest[1])) {
        swap_factors(c);
        s->has_failed |= is_mma && m->rows > MAX_COLUMNS_OF_B;
    }
    c->packed = largest[!c->is_swapped];
    s->has_failed |= !is_quantised(m, c->packed) || m->products.count == MAX_PRODUCTS;
    m->fits_panels &= is_mma && !tw_digits_from(m, &c->positions[TW_INPUT], TW_BY_COLUMN) &&
                      is_by_columns_alone(m, &c->positions[TW_WEIGHTS]);
    TW_PUSH(m->r->context, &m->products, c);
    return c;
}

static void visit_source(surveyor *s, tw_node *node, const tw_value *value) {
    tw_microkernel *m = s->m;
    if (!node->source) {
        node->source = TW_NEW(m->r->context, tw_source, 1);
        *node->source = (tw_source){value, node->position};
        tw_locate_source(m, node->source);
        TW_PUSH(m->r->context, &m->sources, node->source);
    }
    s->has_failed |=
        is_carried(m, value) || value->type.dtype == TW_I1 || tw_bytes(value->type.dtype) == 8;
    if (tw_digits_from(m, &node->position, TW_BY_COLUMN) &&
        bytes_of(node->source) > bytes_of(s->largest)) {
        s->largest = node->source;
    }
}

static void prefer_fixed(const surveyor *s, const tw_digit *digit) {
    if (s->product && digit->extent == 2 && tw_origin_of(s->m, digit) == TW_BY_DEPTH) {
        s->product->selectors |= (uint32_t)digit->number;
    }
}

static void visit_operands(surveyor *s, const tw_op *op, const tw_position *p) {
    tw_microkernel *m = s->m;
    if (op->opcode == TW_OP_CONCAT) {
        tw_digit selector = tw_selector(op, p);
        prefer_fixed(s, &selector);
    }
    for (int i = 0; op->opcode == TW_OP_IOTA &&
                    tw_elements(&tw_result(op)->type) <= MAX_FIXED_IOTA && i < p->count;
         i++) {
        prefer_fixed(s, &p->digits[i]);
    }
    const tw_value *operand = NULL;
    tw_position position;
    // The terms of a sum are all alike.
    for (int i = 0;
         (i == 0 || op->opcode != TW_OP_REDUCE) && tw_next_operand(op, p, i, &operand, &position);
         i++) {
        bool is_new = tw_node_of(m, operand)->role == TW_UNSEEN;
        visit(s, operand, position);
        if (is_new && op->opcode == TW_OP_BROADCAST && !s->product &&
            !has_product(m, operand, &(int){0}) && !is_carried(m, operand) &&
            is_by_columns_alone(m, &position)) {
            TW_PUSH(m->r->context, &m->column_values, (tw_value *)operand);
        }
    }
}

static void visit_terms(surveyor *s, const tw_op *sum, const tw_position *p) {
    int extent = tw_operand(sum, 0)->type.shape[sum->attrs[TW_ATTR_AXIS]];
    s->terms *= extent;
    s->has_failed |= s->product || s->terms > MAX_TERMS;
    visit_operands(s, sum, p);
    s->terms /= extent;
}

static tw_position surveyed_result(tw_microkernel *m) {
    tw_position row = tw_counted(&m->origins[TW_BY_ROW], m->rows);
    tw_position column = tw_counted(&m->origins[TW_BY_COLUMN], m->columns);
    return tw_result_position(m, &row, &column);
}

static void visit(surveyor *s, const tw_value *value, tw_position p) {
    tw_microkernel *m = s->m;
    s->has_failed |= s->visits++ == MAX_VISITS || tw_elements(&value->type) > MAX_ELEMENTS;
    if (s->has_failed) {
        return;
    }
    tw_position kind = p;
    for (int i = 0; i < p.count; i++) {
        kind.digits[i].number = p.digits[i].kind == TW_FIXED ? 0 : p.digits[i].number;
    }
    tw_node *node = tw_node_of(m, value);
    if (node->role == TW_UNSEEN) {
        node->role = choose_role(s, value, &p);
        node->position = kind;
    }
    node->is_irregular |= !tw_same_position(&node->position, &kind);
    switch (node->role) {
    case TW_CARRIED: {
        tw_position own = surveyed_result(m);
        m->mixes_results |= value != m->carried.items[s->result];
        s->has_failed |=
            !tw_same_position(&p, &own) || s->product || !tw_same_shape(&value->type, &m->tile);
        break;
    }
    case TW_READ:
        visit_source(s, node, value);
        break;
    case TW_CONTRACTED:
        s->has_failed |= s->product || node->is_irregular;
        node->product =
            node->product || s->has_failed ? node->product : new_product(s, value->op, &p);
        if (value->op->opcode == TW_OP_MMA) {
            visit_operands(s, value->op, &p);
        }
        break;
    case TW_COMPUTED:
        (value->op->opcode == TW_OP_REDUCE ? visit_terms : visit_operands)(s, value->op, &p);
        break;
    default:
        break;
    }
}

bool tw_survey(tw_microkernel *m) {
    surveyor s = {m, .terms = 1};
    m->fits_panels = true;
    for (; s.result < m->results.count; s.result++) {
        visit(&s, m->results.items[s.result], surveyed_result(m));
    }
    return !s.has_failed && m->products.count > 0;
}
