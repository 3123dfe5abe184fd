// Finds tiles that a chip's buffers could not hold.
#include <inttypes.h>

#include "base/text.h"
#include "interp/check/watch.h"

// In doubles, since an author's tile sizes can be anything.
static void require_room(tw_machine *machine, const tw_op *op, tw_chip_buffer buffer,
                         const char *what, double bytes) {
    static const char *const names[] = {"UB", "L1", "L0A", "L0B", "L0C"};
    tw_checker *checker = machine->watcher->checker;
    int64_t capacity = checker->options.capacities[buffer];
    if (bytes <= (double)capacity || checker->is_overfull[buffer]) {
        return;
    }
    checker->is_overfull[buffer] = true;
    tw_finding *finding = tw_add_finding(checker, "chip", NULL, NULL);
    finding->message =
        tw_format(checker->context, "%.0f bytes of %s are needed for %s, and a core has %" PRId64,
                  bytes, names[buffer], what, capacity);
    finding->sides[0] = (tw_side){"needed", op->location, machine->watcher->block};
}

static void check_product(tw_machine *machine, const tw_op *op) {
    const tw_type *a = tw_present_type(machine, tw_operand(op, 0));
    const tw_type *c = tw_present_type(machine, tw_result(op));
    const tw_sizes *tiling = tw_tiling_of(op);
    const int32_t extents[] = {c->shape[c->rank - 2], a->shape[c->rank - 1], c->shape[c->rank - 1]};
    double size[TW_PRODUCT_SIZES];
    for (int i = 0; i < TW_PRODUCT_SIZES; i++) {
        size[i] = (double)tw_min(extents[i / 2], tiling ? tiling->items[i] : INT32_MAX);
    }
    double bytes = tw_bytes(a->dtype);
    require_room(machine, op, TW_L0A, "the left factor's tile",
                 size[TW_INNER_M] * size[TW_INNER_K] * bytes);
    require_room(machine, op, TW_L0B, "the right factor's tile",
                 size[TW_INNER_K] * size[TW_INNER_N] * bytes);
    require_room(machine, op, TW_L0C, "the product's tile",
                 size[TW_INNER_M] * size[TW_INNER_N] * tw_bytes(c->dtype));
    require_room(machine, op, TW_L1, "the tiles of both factors",
                 (size[TW_OUTER_M] + size[TW_OUTER_N]) * size[TW_OUTER_K] * bytes);
}

// A tiling's sizes go with the last axes.
static double tile_bytes(tw_machine *machine, const tw_op *op, const tw_value *value) {
    if (tw_defined_by(value, TW_OP_CONST) || tw_defined_by(value, TW_OP_BROADCAST) ||
        tw_defined_by(value, TW_OP_EXPAND)) {
        return 0;
    }
    const tw_type *type = tw_present_type(machine, value);
    const tw_sizes *tiling = tw_tiling_of(op);
    double bytes = tw_bytes(type->dtype);
    for (int axis = 0; axis < type->rank; axis++) {
        int entry = tiling ? axis + tiling->count - type->rank : 0;
        int64_t most = !tiling ? INT32_MAX : entry < 0 ? 1 : tiling->items[entry];
        bytes *= (double)tw_min(type->shape[axis], most);
    }
    return bytes;
}

void tw_check_capacity(tw_machine *machine, const tw_op *op) {
    // The tiles of a tensor are the compiler's affair, unless the author has chosen them.
    if (!machine->watcher->checker->options.capacities[TW_UB] ||
        (tw_involves_tensors(op) && !tw_tiling_of(op))) {
        return;
    }
    if (op->opcode == TW_OP_MMA) {
        check_product(machine, op);
    } else if (tw_is_elementwise(op->opcode) || op->opcode == TW_OP_REDUCE) {
        double bytes = op->opcode == TW_OP_REDUCE ? 0 : tile_bytes(machine, op, tw_result(op));
        for (int i = 0; i < op->operands.count; i++) {
            bool is_repeat = i > 0 && tw_operand(op, i) == tw_operand(op, i - 1);
            bytes += is_repeat ? 0 : tile_bytes(machine, op, tw_operand(op, i));
        }
        require_room(machine, op, TW_UB, "the tiles of one operation", bytes);
    }
}
