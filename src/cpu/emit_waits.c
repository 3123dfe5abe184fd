#include "cpu/emit_waits.h"

#include "analysis/alias.h"
#include "codegen/names.h"

void tw_emit_wait_variables(tw_text *text) {
    tw_line(text, "u64 seen_hash = 0, count_hash = 0;");
    tw_line(text, "int has_advanced = 0;");
}

// An inner wait, such as for a lock, adds only its last iteration to the hash of an outer one.
void tw_emit_wait_start(tw_text *text, const tw_waits *waits, const tw_op *loop) {
    int id = loop->id;
    bool is_inner = waits->ops[id].is_in_wait;
    tw_line(text, "u64 outer_seen%d = %s, seen%d = 0;", id, is_inner ? "seen_hash" : "0", id);
    tw_line(text, "u64 outer_count%d = %s, counted%d = outer_count%d;", id,
            is_inner ? "count_hash" : "0", id, id);
    if (!is_inner) {
        tw_line(text, "has_advanced = 1;");
    }
}

void tw_emit_iteration_start(tw_text *text, const tw_op *loop) {
    tw_line(text, "seen_hash = outer_seen%d, count_hash = outer_count%d;", loop->id, loop->id);
}

static bool is_scratch(const tw_value *array) {
    return tw_defined_by(tw_root_array(array), TW_OP_ALLOC);
}

// What goes straight from memory to memory cannot be hashed. That is harmless when it only brings
// an argument's elements to scratch, where they are hashed as they are read.
static bool hides_state(const tw_op *op) {
    if (op->opcode == TW_OP_COPY) {
        return !is_scratch(tw_operand(op, 0)) || is_scratch(tw_operand(op, 1));
    }
    return op->opcode == TW_OP_GEMM || (op->opcode == TW_OP_ATOMIC && tw_result(op)->type.rank > 0);
}

bool tw_is_hashed_access(const tw_op *op) {
    return hides_state(op) || op->opcode == TW_OP_PARALLEL || op->opcode == TW_OP_READ ||
           op->opcode == TW_OP_ATOMIC;
}

void tw_emit_steering_access(tw_text *text, const tw_waits *waits, const tw_op *op) {
    if (hides_state(op) || op->opcode == TW_OP_PARALLEL) {
        tw_line(text, "has_advanced = 1;");
    } else if (tw_is_hashed_access(op)) {
        const char *hash = waits->ops[op->id].is_tally ? "count_hash" : "seen_hash";
        tw_line(text, "TW_HASH(%s, %s);", hash, tw_c_operand(text, op, 1));
        tw_line(text, "TW_HASH(%s, v%d);", hash, tw_result(op)->id);
    }
}

void tw_emit_iteration_end(tw_text *text, const tw_waits *waits, const tw_liveness *live,
                           const tw_op *loop) {
    int id = loop->id;
    if (loop->opcode == TW_OP_FOR) {
        tw_line(text, "TW_HASH(count_hash, v%d);", loop->regions[0]->arguments.items[0]->id);
    }
    for (int i = 0; i < loop->results.count; i++) {
        tw_steering steering = waits->values[tw_carried(loop, i)->id];
        if (steering && tw_result_is_live(live, loop, i)) {
            tw_line(text, "TW_HASH(%s, v%d);",
                    steering == TW_STEERING_COUNTER ? "count_hash" : "seen_hash",
                    loop->results.items[i]->id);
        }
    }
    if (waits->ops[id].does_work) {
        tw_line(text, "TW_HASH(seen_hash, count_hash);");
        tw_line(text, "has_advanced |= seen%d && seen%d != seen_hash;", id, id);
    }
    tw_line(text,
            "tw_iteration iteration%d = {has_advanced, seen%d && seen%d != seen_hash, counted%d != "
            "count_hash, seen_hash, count_hash};",
            id, id, id, id);
    tw_line(text, "if (worker->wait(worker, &iteration%d, %s, %d)) return 1;", id,
            tw_c_string(text->context, loop->location.file ? loop->location.file : ""),
            loop->location.line);
    tw_line(text, "has_advanced = 0, seen%d = seen_hash, counted%d = count_hash;", id, id);
}
