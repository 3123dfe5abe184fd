// Compares each iteration of a loop that may wait with the one before it, by a hash of what steers
// it. See analysis/waits.h.
#include "interp/machine.h"

static void mix(uint64_t *hash, uint64_t word) {
    *hash = (*hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    *hash = (*hash ^ *hash >> 32) + 1;
}

void tw_note_steering_read(tw_machine *machine, const tw_op *op, const char *address,
                           uint64_t bits) {
    tw_hashes *hashes = &machine->hashes;
    uint64_t *hash = machine->run->waits.ops[op->id].is_tally ? &hashes->counted : &hashes->seen;
    mix(hash, (uintptr_t)address);
    mix(hash, bits);
}

static void mix_value(tw_machine *machine, uint64_t *hash, const tw_value *value) {
    if (value->type.is_array) {
        const tw_array *array = tw_array_of(machine, value);
        mix(hash,
            array->items ? (uintptr_t)array->items : (uintptr_t)array->buffer + array->offset);
        for (int axis = 0; axis < value->type.rank; axis++) {
            mix(hash, (uint64_t)array->dim[axis]);
            mix(hash, (uint64_t)array->stride[axis]);
        }
        return;
    }
    const uint64_t *elements =
        value->type.is_tensor ? tw_tensor_of(machine, value)->elements : tw_tile_of(machine, value);
    for (int64_t e = 0, count = tw_elements(tw_present_type(machine, value)); e < count; e++) {
        mix(hash, elements[e]);
    }
}

// An inner wait, such as for a lock, adds only its last iteration to the hash of an outer one.
void tw_begin_wait(tw_machine *machine, const tw_op *loop) {
    machine->frames[machine->depth].outer = machine->hashes;
    machine->has_advanced |= !machine->run->waits.ops[loop->id].is_in_wait;
}

void tw_judge_iteration(tw_machine *machine, const tw_op *loop) {
    const tw_waits *waits = &machine->run->waits;
    tw_frame *frame = &machine->frames[machine->depth];
    tw_hashes now = machine->hashes;
    if (loop->opcode == TW_OP_FOR) {
        mix(&now.counted, frame->trip);
    }
    for (int i = 0; i < loop->results.count; i++) {
        tw_steering steering = waits->values[tw_carried(loop, i)->id];
        if (steering) {
            mix_value(machine, steering == TW_STEERING_COUNTER ? &now.counted : &now.seen,
                      loop->results.items[i]);
        }
    }
    if (waits->ops[loop->id].does_work) {
        mix(&now.seen, now.counted);
    }
    bool is_first = frame->trip == 1;
    if (machine->has_advanced || (!is_first && now.seen != frame->last.seen)) {
        machine->progress = TW_ADVANCED;
    } else {
        bool has_counted = now.counted != (is_first ? frame->outer : frame->last).counted;
        machine->progress = has_counted ? TW_COUNTED : TW_REPEATED;
    }
    machine->is_at_wait = true;
    machine->has_advanced = false;
    machine->hashes = frame->outer;
    frame->last = now;
}
