// argsort, as a merge sort that compares the elements' values.
#include <math.h>

#include "interp/machine.h"
#include "ir/element.h"

typedef struct {
    tw_machine *machine;
    tw_dtype dtype;
    bool is_descending;
    const uint64_t *elements;
    int64_t stride;
} line;

static bool is_less(tw_dtype dtype, uint64_t a, uint64_t b) {
    if (tw_dtype_in(dtype, TW_FLOATS)) {
        double x = tw_decode(dtype, a);
        double y = tw_decode(dtype, b);
        return !isnan(x) && (isnan(y) || x < y);
    }
    return tw_dtype_in(dtype, TW_SIGNED) ? tw_extend(dtype, a) < tw_extend(dtype, b) : a < b;
}

static bool precedes(const line *l, int64_t i, int64_t j) {
    uint64_t a = l->elements[i * l->stride];
    uint64_t b = l->elements[j * l->stride];
    return l->is_descending ? is_less(l->dtype, b, a) : is_less(l->dtype, a, b);
}

static void sort(const line *l, int64_t *order, int64_t *spare, int64_t count) {
    if (count < 2) {
        return;
    }
    int64_t half = count / 2;
    sort(l, order, spare, half);
    sort(l, order + half, spare, count - half);
    for (int64_t k = 0, i = 0, j = half; k < count; k++) {
        bool takes_second = i == half || (j < count && precedes(l, order[j], order[i]));
        spare[k] = order[takes_second ? j++ : i++];
        tw_spend(l->machine, 1);
    }
    for (int64_t k = 0; k < count; k++) {
        order[k] = spare[k];
    }
}

void tw_run_argsort(tw_machine *machine, const tw_op *op) {
    const tw_type *from = &tw_operand(op, 0)->type;
    const tw_type *to = &tw_result(op)->type;
    int axis = (int)op->attrs[TW_ATTR_AXIS];
    int64_t length = from->shape[axis];
    int64_t *order = tw_table_at(machine->context, &machine->workspaces, tw_result(op)->id,
                                 2 * (size_t)length * sizeof *order);
    line l = {machine, from->dtype, op->attrs[TW_ATTR_DESCENDING],
              .stride = tw_elements_after(from, axis)};
    for (int64_t n = 0, lines = tw_elements(from) / length; n < lines; n++) {
        l.elements = tw_tile_of(machine, tw_operand(op, 0)) + tw_line_start(from, axis, n);
        for (int64_t i = 0; i < length; i++) {
            tw_spend(machine, 1);
            order[i] = i;
        }
        sort(&l, order, order + length, length);
        uint64_t *result = tw_tile_of(machine, tw_result(op)) + tw_line_start(to, axis, n);
        for (int64_t i = 0; i < to->shape[axis]; i++) {
            result[i * l.stride] = (uint64_t)order[i];
        }
    }
}
