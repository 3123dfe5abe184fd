// Functions and control flow. A parallel loop becomes a task for the runtime's threads.
#include "cpu/emit.h"

#include <inttypes.h>

#include "analysis/liveness.h"
#include "cpu/emit_waits.h"
#include "cpu/emitter.h"
#include "cpu/polling.h"
#include "passes/build.h"

typedef struct {
    tw_text *text;
    tw_text *file; // where each task goes once it is complete
    const tw_function *function;
    const tw_liveness *live;
    const tw_waits *waits;
    const tw_polling *polling;
    const char *entry;
} emitter;

static void emit_ops(const emitter *e, const tw_block *block);

static const char *type_of(const emitter *e, const tw_value *value) {
    return tw_c_type(e->text->context, &value->type);
}

static void declare(const emitter *e, const tw_value *variable, const tw_value *value) {
    tw_line(e->text, "%s v%d", type_of(e, variable), variable->id);
    tw_write(e->text, "%s%s;", value ? " = " : "",
             value ? tw_c_value(e->text->context, value) : "");
}

static void emit_poll(const emitter *e, int cost) {
    if (cost > 0) {
        tw_line(e->text, "TW_POLL(%d, %d);", cost, TW_POLL_INTERVAL);
    }
}

// A loop's results hold the carried values between trips, so `a, b = b, a` needs no more care.
static void emit_region(const emitter *e, const tw_op *op, int region) {
    for (int i = 0; tw_is_loop(op) && i < op->results.count; i++) {
        if (tw_result_is_live(e->live, op, i)) {
            declare(e, tw_carried(op, i), op->results.items[i]);
        }
    }
    if (e->waits->ops[op->id].may_wait) {
        tw_emit_iteration_start(e->text, op);
    }
    emit_poll(e, e->polling->each_iteration[op->id]);
    emit_ops(e, op->regions[region]);
    for (int i = 0; i < op->results.count; i++) {
        if (tw_result_is_live(e->live, op, i)) {
            tw_line(e->text, "v%d = %s;", op->results.items[i]->id,
                    tw_c_value(e->text->context, tw_yielded(op, region, i)));
        }
    }
}

static void emit_braced_region(const emitter *e, const tw_op *op, int region) {
    tw_open_brace(e->text);
    emit_region(e, op, region);
    if (op->opcode == TW_OP_WHILE) {
        tw_line(e->text, "if (!%s) break;", tw_c_operand(e->text, op->regions[0]->last, 0));
    }
    if (e->waits->ops[op->id].may_wait) {
        tw_emit_iteration_end(e->text, e->waits, e->live, op);
    }
    tw_close_brace(e->text);
}

static void emit_for(const emitter *e, const tw_op *op) {
    const tw_value *index = op->regions[0]->arguments.items[0];
    const char *start = tw_c_operand(e->text, op, TW_FOR_START);
    const char *end = tw_c_operand(e->text, op, TW_FOR_END);
    const char *step = tw_c_operand(e->text, op, TW_FOR_STEP);
    int64_t known_step = 0;
    int64_t known_end = TW_MAX_TILE_ELEMENTS;
    bool is_bounded =
        tw_most_iterations(op) >= 0 || tw_is_integer(tw_operand(op, TW_FOR_END), &known_end);
    bool cannot_wrap = tw_is_integer(tw_operand(op, TW_FOR_STEP), &known_step) && known_step > 0 &&
                       (known_step == 1 || (index->type.dtype == TW_I64 && is_bounded &&
                                            known_end <= INT64_MAX - known_step));
    int id = index->id;
    if (cannot_wrap) {
        tw_line(e->text, "for (%s v%d = %s; v%d < %s; v%d += %s)", type_of(e, index), id, start, id,
                end, id, step);
    } else {
        tw_line(e->text, "u64 trips%d = TW_TRIPS(%s, %s, %s);", id, start, end, step);
        tw_line(e->text, "for (%s v%d = %s; trips%d--; v%d += %s)", type_of(e, index), id, start,
                id, id, step);
    }
    emit_braced_region(e, op, 0);
}

typedef struct {
    const emitter *emitter;
    const tw_op *parallel;
    bool *seen;
    tw_values values;
    bool has_inner, has_wait;
} captures;

static void capture_operands(tw_op *op, void *state) {
    captures *c = state;
    c->has_inner |= op->opcode == TW_OP_PARALLEL && op != c->parallel;
    c->has_wait |= c->emitter->waits->ops[op->id].may_wait;
    for (int i = 0; c->emitter->live->ops[op->id] && i < op->operands.count; i++) {
        tw_value *x = tw_operand(op, i);
        if (!c->seen[x->id] && tw_operand_is_live(c->emitter->live, op, i) &&
            !tw_defined_by(x, TW_OP_CONST) && !tw_defined_inside(x, c->parallel)) {
            c->seen[x->id] = true;
            TW_PUSH(c->emitter->text->context, &c->values, x);
        }
    }
}

// The indices count like the digits of a number, so that a block costs no division.
static void emit_block_loop(const emitter *task, const tw_op *op) {
    tw_text *text = task->text;
    tw_value **indices = op->regions[0]->arguments.items;
    tw_line(text, "i64 rest = begin;");
    for (int axis = op->operands.count - 1; axis >= 0; axis--) {
        const char *extent = tw_c_operand(text, op, axis);
        tw_line(text, "i64 v%d = rest %% %s;", indices[axis]->id, extent);
        tw_line(text, "rest /= %s;", extent);
    }
    tw_line(text, "for (i64 block = begin; %s; block++)",
            task->waits->ops[op->id].may_wait ? "(worker->block = block) < worker->end"
                                              : "block < end");
    tw_open_brace(text);
    emit_ops(task, op->regions[0]);
    for (int axis = op->operands.count - 1; axis > 0; axis--) {
        tw_line(text, "if (++v%d < %s) continue;", indices[axis]->id, tw_c_operand(text, op, axis));
        tw_line(text, "v%d = 0;", indices[axis]->id);
    }
    tw_line(text, "v%d++;", indices[0]->id);
    tw_close_brace(text);
}

static void open_function(tw_text *text) {
    tw_open_brace(text);
    tw_line(text, "char *scratch = worker->scratch;");
    tw_line(text, "unsigned spent = 0;");
}

static void close_function(tw_text *text) {
    tw_line(text, "return 0;");
    tw_close_brace(text);
    tw_write(text, "\n");
}

static void define_task(const emitter *e, const tw_op *op, const char *name, const captures *c) {
    tw_values captured = c->values;
    emitter task = *e;
    tw_text *text = task.text = &(tw_text){.context = e->text->context};
    tw_line(text, "struct %s", name);
    tw_open_brace(text);
    for (int i = 0; i < captured.count; i++) {
        declare(&task, captured.items[i], NULL);
    }
    tw_close_brace(text);
    tw_write(text, ";\n");
    tw_line(text, "static int %s(tw_worker *worker, const void *captured, i64 begin, i64 end)",
            name);
    open_function(text);
    tw_line(text, "const struct %s *outer = captured;", name);
    for (int i = 0; i < captured.count; i++) {
        const tw_value *x = captured.items[i];
        tw_line(text, "%s v%d = outer->v%d;", type_of(e, x), x->id, x->id);
    }
    if (c->has_wait || e->waits->ops[op->id].is_in_wait) {
        tw_emit_wait_variables(text);
    }
    emit_block_loop(&task, op);
    close_function(text);
    tw_write(e->file, "%s", text->chars);
}

// For a profile: the author's name for the loop or one around it.
static const char *loop_label(const tw_op *loop) {
    for (const tw_op *op = loop; op; op = op->block->owner) {
        if (*tw_text_of(op)) {
            return tw_text_of(op);
        }
    }
    return "";
}

static void emit_parallel(const emitter *e, tw_op *op) {
    tw_text *text = e->text;
    captures c = {e, op, TW_NEW(text->context, bool, e->function->value_count)};
    capture_operands(op, &c);
    tw_walk(op->regions[0], capture_operands, &c);
    const char *name = tw_format(text->context, "%s_task%d", e->entry, op->id);
    define_task(e, op, name, &c);
    tw_line(text,
            "static const tw_parallel_loop loop%d = {%s, %" PRId64 ", %d, %d, %s, %d, %d, %d};",
            op->id, name, op->attrs[TW_ATTR_WORK], c.has_inner,
            (int)op->attrs[TW_ATTR_PRODUCT_FIRST], tw_c_string(text->context, loop_label(op)),
            (int)tw_max(TW_POLL_INTERVAL / e->polling->each_iteration[op->id], 1),
            e->waits->ops[op->id].may_wait, e->function->op_count);
    tw_line(text, "if (worker->parallel(worker, &loop%d, &(struct %s){", op->id, name);
    for (int i = 0; i < c.values.count; i++) {
        tw_write(text, "%sv%d", i ? ", " : "", c.values.items[i]->id);
    }
    tw_write(text, "}, ");
    for (int axis = 0; axis < op->operands.count; axis++) {
        tw_write(text, "%sTW_TRIPS(0, %s, 1)", axis ? " * " : "", tw_c_operand(text, op, axis));
    }
    tw_write(text, ")) return 1;");
}

static void emit_control(const emitter *e, tw_op *op) {
    for (int i = 0; i < op->results.count; i++) {
        if (tw_result_is_live(e->live, op, i)) {
            declare(e, op->results.items[i], tw_is_loop(op) ? tw_initial(op, i) : NULL);
        }
    }
    if (e->waits->ops[op->id].may_wait && op->opcode != TW_OP_PARALLEL) {
        tw_emit_wait_start(e->text, e->waits, op);
    }
    if (op->opcode == TW_OP_IF) {
        tw_line(e->text, "if (%s)", tw_c_operand(e->text, op, 0));
        emit_braced_region(e, op, 0);
        tw_write(e->text, " else");
        emit_braced_region(e, op, 1);
    } else if (op->opcode == TW_OP_FOR) {
        emit_for(e, op);
    } else if (op->opcode == TW_OP_WHILE) {
        tw_line(e->text, "for (;;)");
        emit_braced_region(e, op, 0);
    } else {
        emit_parallel(e, op);
    }
}

static void emit_effect(tw_text *text, const tw_op *op) {
    const char *message = tw_c_string(text->context, tw_text_of(op));
    if (op->opcode == TW_OP_FENCE) {
        tw_line(text, "__atomic_thread_fence(__ATOMIC_ACQ_REL);");
    } else if (op->opcode == TW_OP_PREFETCH) {
        const char *guard = op->attrs[TW_ATTR_STREAM] ? tw_format(text->context, "if (!(%s)) ",
                                                                  tw_c_is_streamed(text, op))
                                                      : "";
        tw_line(text, "%s__builtin_prefetch(%s.data + %s, 0, 2);", guard, tw_c_operand(text, op, 0),
                tw_c_operand(text, op, 1));
    } else if (op->opcode == TW_OP_TALLY) {
        tw_line(text, "worker->tallies[%d] += %s;", (int)op->attrs[TW_ATTR_NUMBER],
                tw_c_operand(text, op, 0));
    } else if (op->opcode == TW_OP_ASSERT) {
        tw_line(text, "if (!%s) return worker->fail(worker, %s, %s, %d);",
                tw_c_operand(text, op, 0), message,
                tw_c_string(text->context, op->location.file ? op->location.file : ""),
                op->location.line);
    } else if (op->opcode == TW_OP_PRINT) {
        const char *value = op->operands.count == 0
                                ? "0"
                                : tw_format(text->context, "(u64 *)&(%s){%s}",
                                            tw_dtypes[tw_operand(op, 0)->type.dtype].name,
                                            tw_c_operand(text, op, 0));
        tw_line(text, "if (worker->print(worker, %s, %s, %d)) return 1;", message, value,
                (int)op->attrs[TW_ATTR_FINISH]);
    }
}

static void emit_ops(const emitter *e, const tw_block *block) {
    TW_FOR_EACH_OP (op, block) {
        if (!e->live->ops[op->id] || op->opcode == TW_OP_CONST || op->opcode == TW_OP_YIELD) {
            continue;
        }
        emit_poll(e, e->polling->before[op->id]);
        if (op->region_count > 0) {
            emit_control(e, op);
        } else if (tw_ops[op->opcode].op_class == TW_EFFECT) {
            emit_effect(e->text, op);
        } else if (op->opcode == TW_OP_ALLOC ||
                   (op->operands.count > 0 && tw_operand(op, 0)->type.is_array)) {
            tw_emit_array_op(e->text, op);
        } else {
            tw_emit_arithmetic(e->text, op);
        }
        if (e->waits->ops[op->id].steers) {
            tw_emit_steering_access(e->text, e->waits, op);
        }
    }
}

static void emit_parameter(const emitter *e, const tw_value *parameter) {
    const char *type = type_of(e, parameter);
    int index = parameter->index;
    tw_line(e->text, "%s v%d = ", type, parameter->id);
    if (parameter->type.is_array) {
        tw_write(e->text, "%s_of(&arguments[%d].array);", type, index);
        tw_line(e->text, "v%d.streaming = tw_streaming_of(worker, &arguments[%d].array, %d, %d);",
                parameter->id, index, parameter->type.rank, tw_bytes(parameter->type.dtype));
    } else {
        tw_write(e->text, "TW_UNALIGNED(%s, &arguments[%d].bits);", type, index);
    }
}

const char *tw_entry_name(tw_context *context, int number) {
    return tw_format(context, "tw_kernel%d", number);
}

void tw_emit_c(tw_text *source, const tw_function *function, int number) {
    tw_text entry = {.context = source->context};
    tw_liveness live = tw_find_liveness(function);
    tw_waits waits = tw_find_waits(function);
    tw_polling polling = tw_plan_polling(function, &live);
    emitter e = {
        &entry, source, function, &live, &waits, &polling, tw_entry_name(source->context, number)};
    tw_line(&entry, "int %s(tw_worker *worker, const tw_argument *arguments)", e.entry);
    open_function(&entry);
    for (int i = 0; i < function->body->arguments.count; i++) {
        emit_parameter(&e, function->body->arguments.items[i]);
    }
    emit_ops(&e, function->body);
    close_function(&entry);
    tw_write(source, "%s", entry.chars);
}
