// reduce_with and scan_with. Both work in place on a copy of their operands, in rounds that join
// elements 1, 2, 4 and so on apart. A frame's trip counts the elements of all the rounds.
#include <string.h>

#include "interp/machine.h"

typedef struct {
    int64_t first, second, target;
} pair;

static int64_t count_of(const tw_op *op) {
    return tw_elements(&tw_operand(op, 0)->type);
}

static size_t bytes_of(const tw_machine *machine, const tw_op *op) {
    return (size_t)(count_of(op) * tw_words_per_element(machine)) * sizeof(uint64_t);
}

static uint64_t *copy_of(tw_machine *machine, const tw_op *op, int operand) {
    return tw_table_at(machine->context, &machine->workspaces, op->results.items[operand]->id,
                       bytes_of(machine, op));
}

// False if the trip's element rests in its round.
static bool find_pair(const tw_op *op, uint64_t trip, pair *p) {
    const tw_type *type = &tw_operand(op, 0)->type;
    int axis = (int)op->attrs[TW_ATTR_AXIS];
    int64_t count = count_of(op);
    int64_t distance = INT64_C(1) << (int64_t)trip / count;
    int64_t inner = tw_elements_after(type, axis);
    bool looks_ahead = op->opcode == TW_OP_REDUCE_WITH || op->attrs[TW_ATTR_REVERSE];
    // An element is read before it is overwritten.
    int64_t own = looks_ahead ? (int64_t)trip % count : count - 1 - (int64_t)trip % count;
    int64_t place = own / inner % type->shape[axis];
    int64_t other = own + (looks_ahead ? distance : -distance) * inner;
    bool exists = looks_ahead ? place + distance < type->shape[axis] : place >= distance;
    if (op->opcode == TW_OP_REDUCE_WITH) {
        *p = (pair){own, other, own};
        return exists && place % (2 * distance) == 0;
    }
    *p = (pair){other, own, own};
    return exists;
}

// Copies an element, with its doubt, between tiles of these sizes.
static void move(const tw_machine *machine, uint64_t *to, int64_t to_count, const uint64_t *from,
                 int64_t from_count) {
    for (int64_t word = 0; word < tw_words_per_element(machine); word++) {
        to[word * to_count] = from[word * from_count];
    }
}

static void set_results(tw_machine *machine, const tw_op *op) {
    const tw_type *from = &tw_operand(op, 0)->type;
    int axis = (int)op->attrs[TW_ATTR_AXIS];
    int64_t count = tw_elements(&tw_result(op)->type);
    for (int i = 0; i < op->results.count; i++) {
        uint64_t *result = tw_tile_of(machine, op->results.items[i]);
        const uint64_t *copy = copy_of(machine, op, i);
        for (int64_t e = 0; e < count; e++) {
            int64_t source = op->opcode == TW_OP_REDUCE_WITH ? tw_line_start(from, axis, e) : e;
            move(machine, result + e, count, copy + source, count_of(op));
            tw_spend(machine, 1);
        }
    }
}

static bool begin_next_pair(tw_machine *machine, const tw_op *op, tw_frame *frame) {
    pair p = {0};
    for (; frame->trip < frame->trips && !find_pair(op, frame->trip, &p); frame->trip++) {
        tw_spend(machine, 1);
    }
    if (frame->trip == frame->trips) {
        set_results(machine, op);
        return false;
    }
    tw_value *const *arguments = op->regions[0]->arguments.items;
    for (int i = 0, n = op->operands.count; i < n; i++) {
        const uint64_t *copy = copy_of(machine, op, i);
        move(machine, tw_tile_of(machine, arguments[i]), 1, copy + p.first, count_of(op));
        move(machine, tw_tile_of(machine, arguments[n + i]), 1, copy + p.second, count_of(op));
    }
    frame->next = op->regions[0]->first;
    return true;
}

bool tw_begin_combining(tw_machine *machine, const tw_op *op, tw_frame *frame) {
    for (int i = 0; i < op->operands.count; i++) {
        memcpy(copy_of(machine, op, i), tw_tile_of(machine, tw_operand(op, i)),
               bytes_of(machine, op));
    }
    *frame = (tw_frame){0};
    int64_t extent = tw_operand(op, 0)->type.shape[op->attrs[TW_ATTR_AXIS]];
    for (int64_t distance = 1; distance < extent; distance *= 2) {
        frame->trips += (uint64_t)count_of(op);
    }
    return begin_next_pair(machine, op, frame);
}

bool tw_continue_combining(tw_machine *machine, const tw_op *op, tw_frame *frame) {
    pair p;
    find_pair(op, frame->trip++, &p);
    for (int i = 0; i < op->operands.count; i++) {
        move(machine, copy_of(machine, op, i) + p.target, count_of(op),
             tw_tile_of(machine, tw_yielded(op, 0, i)), 1);
    }
    return begin_next_pair(machine, op, frame);
}
