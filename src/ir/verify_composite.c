// The rules of the ops that the expand pass rewrites: parts of tiles, scans, sorts and combiners.
#include "ir/verifier.h"

static int checked_axis(const tw_verifier *check) {
    require(check, !operand(check, 0)->is_array, "an operand cannot be an array");
    require(check, check->op->attrs[TW_ATTR_AXIS] < operand(check, 0)->rank, "no such axis");
    return (int)check->op->attrs[TW_ATTR_AXIS];
}

static bool is_part_of(const tw_type *part, const tw_type *whole) {
    return tw_is_tile(part) && tw_is_tile(whole) && part->dtype == whole->dtype &&
           part->rank == whole->rank;
}

static bool differ_only_along(tw_type a, const tw_type *b, int axis) {
    a.shape[axis] = b->shape[axis];
    return tw_same_shape(&a, b);
}

static void check_extract_or_insert(const tw_verifier *check) {
    const tw_type *whole = operand(check, 0);
    bool inserts = check->op->opcode == TW_OP_INSERT;
    require_count(check, 1 + whole->rank + inserts);
    require_i64(check, 1, whole->rank);
    require(check, is_part_of(inserts ? operand(check, 1 + whole->rank) : result(check), whole),
            "the part and the whole must be tiles of one element type and rank");
    require(check, !inserts || tw_same_type(result(check), whole), "wrong result type");
}

static void check_concat(const tw_verifier *check) {
    int axis = checked_axis(check);
    int64_t extent = 0;
    for (int i = 0; i < check->op->operands.count; i++) {
        const tw_type *part = operand(check, i);
        require(check,
                is_part_of(part, result(check)) && differ_only_along(*part, result(check), axis),
                "the parts must be tiles like the result but for that axis");
        extent += part->shape[axis];
    }
    require(check, extent == result(check)->shape[axis], "the parts must fill the result");
}

static void check_argsort(const tw_verifier *check) {
    int axis = checked_axis(check);
    const tw_type *from = operand(check, 0);
    const tw_type *to = result(check);
    require(check, !tw_dtype_in(from->dtype, TW_TINY_FLOATS), "not defined for this element type");
    require(check, to->dtype == TW_I32 || to->dtype == TW_I64, "the indices must be i32 or i64");
    require(check, differ_only_along(*from, to, axis),
            "the result must have the operand's shape but for that axis");
    require(check, to->is_tensor || to->shape[axis] <= from->shape[axis],
            "the result cannot be longer than the operand");
}

typedef struct {
    const tw_verifier *check;
    const tw_block *region;
    bool *varies; // with the region's arguments; by a value's id, less that of the first
    int first_id, id_count;
} combiner_check;

static bool *varies(const combiner_check *c, const tw_value *value) {
    int place = value->id - c->first_id;
    return place >= 0 && place < c->id_count ? &c->varies[place] : NULL;
}

// The expand pass applies the combiner to whole tiles, which only elementwise ops allow.
static void check_combiner_op(tw_op *op, void *state) {
    const combiner_check *c = state;
    bool op_varies = false;
    for (int i = 0; i < op->operands.count; i++) {
        op_varies |= varies(c, tw_operand(op, i)) && *varies(c, tw_operand(op, i));
    }
    bool is_inert = op->opcode == TW_OP_MARK || op->opcode == TW_OP_YIELD;
    require(c->check, is_inert || op->opcode == TW_OP_IF || tw_is_pure(op->opcode),
            "a combiner cannot loop, touch memory or have an effect");
    require(c->check,
            !op_varies || (op->block == c->region && (is_inert || tw_is_elementwise(op->opcode))),
            "only elementwise ops can depend on a combiner's arguments");
    if (op_varies && !is_inert) {
        require(c->check, varies(c, tw_result(op)), "an operand is not in scope");
        *varies(c, tw_result(op)) = true;
    }
}

static void check_combiner(const tw_verifier *check) {
    checked_axis(check);
    const tw_block *region = check->op->regions[0];
    int count = check->op->operands.count;
    require(check, region->arguments.count == 2 * count && region->last->operands.count == count,
            "the combiner must take two scalars for each operand, and yield one");
    for (int i = 0; i < count; i++) {
        const tw_type *x = operand(check, i);
        require(check, tw_is_tile(x) && tw_same_shape(x, operand(check, 0)),
                "the operands must be tiles of one shape");
        require(check,
                is_scalar_of(&region->arguments.items[i]->type, x->dtype) &&
                    is_scalar_of(&region->arguments.items[count + i]->type, x->dtype) &&
                    is_scalar_of(&tw_operand(region->last, i)->type, x->dtype),
                "the combiner's scalars must have the operands' element types");
    }
    int first_id = region->arguments.items[0]->id;
    int id_count = tw_result(check->op)->id - first_id;
    combiner_check c = {check, region, TW_NEW(check->context, bool, id_count), first_id, id_count};
    for (int i = 0; i < region->arguments.count; i++) {
        c.varies[region->arguments.items[i]->id - first_id] = true;
    }
    tw_walk(region, check_combiner_op, &c);
}

void tw_check_composite(const tw_verifier *check) {
    switch (check->op->opcode) {
    case TW_OP_EXTRACT:
    case TW_OP_INSERT:
        check_extract_or_insert(check);
        break;
    case TW_OP_CONCAT:
        check_concat(check);
        break;
    case TW_OP_SCAN:
        checked_axis(check);
        tw_check_combiner_attrs(check);
        require(check, tw_same_type(operand(check, 0), result(check)), "wrong result type");
        break;
    case TW_OP_ARGSORT:
        check_argsort(check);
        break;
    default:
        check_combiner(check);
    }
}
