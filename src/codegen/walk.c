#include "codegen/walk.h"

void tw_emit_run(const tw_walker *w, const tw_op *first, const tw_op *last) {
    for (const tw_op *op = first; op; op = op == last ? NULL : op->next) {
        if (w->live->ops[op->id] && op->opcode != TW_OP_CONST) {
            op = w->syntax->emit_op(w, op);
        }
    }
}

void tw_emit_block(const tw_walker *w, const tw_block *block) {
    tw_emit_run(w, block->first, block->last);
}

// A loop's results hold the carried values between iterations, so `a, b = b, a` needs no more care.
static void emit_region(const tw_walker *w, const tw_op *op, int region) {
    const tw_syntax *syntax = w->syntax;
    tw_open_brace(w->text);
    for (int i = 0; tw_is_loop(op) && i < op->results.count; i++) {
        if (tw_result_is_live(w->live, op, i)) {
            syntax->declare(w, tw_carried(op, i), op->results.items[i]);
        }
    }
    if (tw_is_loop(op) && syntax->begin_iteration) {
        syntax->begin_iteration(w, op);
    }
    tw_emit_block(w, op->regions[region]);
    for (int i = 0; i < op->results.count; i++) {
        if (tw_result_is_live(w->live, op, i)) {
            syntax->assign(w, op->results.items[i], tw_yielded(op, region, i));
        }
    }
    if (op->opcode == TW_OP_WHILE) {
        tw_line(w->text, "if (!%s) break;", syntax->scalar(w, tw_operand(op->regions[0]->last, 0)));
    }
    if (tw_is_loop(op) && syntax->end_iteration) {
        syntax->end_iteration(w, op);
    }
    tw_close_brace(w->text);
}

void tw_emit_control(const tw_walker *w, const tw_op *op) {
    for (int i = 0; i < op->results.count; i++) {
        if (tw_result_is_live(w->live, op, i)) {
            w->syntax->declare(w, op->results.items[i], tw_is_loop(op) ? tw_initial(op, i) : NULL);
        }
    }
    if (op->opcode == TW_OP_IF) {
        tw_line(w->text, "if (%s)", w->syntax->scalar(w, tw_operand(op, 0)));
    } else if (op->opcode == TW_OP_FOR) {
        w->syntax->begin_for(w, op);
    } else {
        tw_line(w->text, "for (;;)");
    }
    emit_region(w, op, 0);
    if (op->opcode == TW_OP_IF &&
        (op->results.count > 0 || op->regions[1]->first != op->regions[1]->last)) {
        tw_write(w->text, " else");
        emit_region(w, op, 1);
    }
}
