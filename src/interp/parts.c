// extract, insert and concat.
#include <string.h>

#include "interp/machine.h"

// Copies the elements of a part that lie inside the whole, in either direction.
static void copy_part(tw_machine *machine, uint64_t *whole, const tw_type *whole_type,
                      uint64_t *part, const tw_type *part_type, const int64_t *origin,
                      bool is_to_whole) {
    int64_t index[TW_MAX_RANK] = {0};
    int64_t extents[TW_MAX_RANK];
    for (int axis = 0; axis < part_type->rank; axis++) {
        extents[axis] = part_type->shape[axis];
    }
    do {
        bool is_inside = true;
        uint64_t position = 0;
        for (int axis = 0; axis < part_type->rank; axis++) {
            uint64_t place = (uint64_t)origin[axis] + (uint64_t)index[axis];
            is_inside &= place < (uint64_t)whole_type->shape[axis];
            position = position * (uint64_t)whole_type->shape[axis] + place;
        }
        if (!is_to_whole) {
            *part = is_inside ? whole[position] : 0;
        } else if (is_inside) {
            whole[position] = *part;
        }
        part++;
        tw_spend(machine, 1);
    } while (tw_next_index(index, extents, part_type->rank));
}

void tw_move_parts(tw_machine *machine, const tw_op *op,
                   uint64_t *(*words_of)(tw_machine *, const tw_value *)) {
    const tw_type *type = &tw_result(op)->type;
    uint64_t *result = words_of(machine, tw_result(op));
    int64_t origin[TW_MAX_RANK] = {0};
    if (op->opcode == TW_OP_CONCAT) {
        for (int i = 0; i < op->operands.count; i++) {
            const tw_value *part = tw_operand(op, i);
            copy_part(machine, result, type, words_of(machine, part), &part->type, origin, true);
            origin[op->attrs[TW_ATTR_AXIS]] += part->type.shape[op->attrs[TW_ATTR_AXIS]];
        }
        return;
    }
    for (int axis = 0; axis < type->rank; axis++) {
        origin[axis] = tw_integer_of(machine, tw_operand(op, 1 + axis));
    }
    const tw_value *whole = tw_operand(op, 0);
    if (op->opcode == TW_OP_EXTRACT) {
        copy_part(machine, words_of(machine, whole), &whole->type, result, type, origin, false);
    } else {
        const tw_value *part = tw_last_operand(op);
        memcpy(result, words_of(machine, whole), (size_t)tw_elements(type) * sizeof *result);
        copy_part(machine, result, type, words_of(machine, part), &part->type, origin, true);
    }
}
