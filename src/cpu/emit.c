// Functions and control flow. A parallel loop becomes a task for the runtime's threads.
#include "cpu/emit.h"

#include <inttypes.h>

#include "codegen/outline.h"
#include "codegen/walk.h"
#include "cpu/emit_waits.h"
#include "cpu/emitter.h"
#include "cpu/polling.h"

typedef struct {
    tw_text *file; // where each function goes once it is complete
    const tw_function *function;
    const char *entry;
    tw_liveness live;
    tw_waits waits;
    tw_polling polling;
    const tw_idiom *idioms;
    tw_outlining outlining;
    tw_capturer *capturer;
    bool *is_defined; // by the number of a routine
    int *next_function;
    int *next_message; // in the table of a routine that has one; or NULL
} emitter;

static const char *type_of(const tw_walker *w, const tw_value *value) {
    return tw_c_type(w->text->context, &value->type);
}

static const char *name_of(const tw_walker *w, const tw_value *value) {
    return tw_c_value(w->text->context, value);
}

static void declare(const tw_walker *w, const tw_value *variable, const tw_value *initial) {
    tw_line(w->text, "%s v%d%s%s;", type_of(w, variable), variable->id, initial ? " = " : "",
            initial ? name_of(w, initial) : "");
}

static void assign(const tw_walker *w, const tw_value *variable, const tw_value *value) {
    if (tw_defined_by(value, TW_OP_DOT)) {
        tw_line(w->text, "TW_KEEP_REGISTER(%s);", name_of(w, value));
    }
    tw_line(w->text, "v%d = %s;", variable->id, name_of(w, value));
}

static void emit_poll(const tw_walker *w, int cost) {
    if (cost > 0) {
        tw_line(w->text, "TW_POLL(%d, %d);", cost, TW_POLL_INTERVAL);
    }
}

static void begin_iteration(const tw_walker *w, const tw_op *loop) {
    const emitter *e = w->state;
    if (e->waits.ops[loop->id].may_wait) {
        tw_emit_iteration_start(w->text, loop);
    }
    emit_poll(w, e->polling.each_iteration[loop->id]);
}

static void end_iteration(const tw_walker *w, const tw_op *loop) {
    const emitter *e = w->state;
    if (e->waits.ops[loop->id].may_wait) {
        tw_emit_iteration_end(w->text, &e->waits, w->live, loop);
    }
}

static void begin_for(const tw_walker *w, const tw_op *op) {
    const emitter *e = w->state;
    const tw_value *index = op->regions[0]->arguments.items[0];
    const char *start = tw_c_operand(w->text, op, TW_FOR_START);
    const char *end = tw_c_operand(w->text, op, TW_FOR_END);
    const char *step = tw_c_operand(w->text, op, TW_FOR_STEP);
    int id = index->id;
    if (e->idioms[op->id] == TW_INDEX_CANNOT_WRAP) {
        tw_line(w->text, "for (%s v%d = %s; v%d < %s; v%d += %s)", type_of(w, index), id, start, id,
                end, id, step);
    } else {
        tw_line(w->text, "u64 trips%d = TW_TRIPS(%s, %s, %s);", id, start, end, step);
        tw_line(w->text, "for (%s v%d = %s; trips%d--; v%d += %s)", type_of(w, index), id, start,
                id, id, step);
    }
}

// A walker for another function of the same file.
static tw_walker begin_function(const tw_walker *w) {
    tw_walker inner = *w;
    inner.text = TW_NEW(w->text->context, tw_text, 1);
    inner.text->context = w->text->context;
    return inner;
}

// Follows the function's head.
static void open_body(const tw_walker *w, const char *spent) {
    const emitter *e = w->state;
    tw_text *text = w->text;
    tw_write(text, "\n#if TW_DEFINES(%d)\n", (*e->next_function)++);
    tw_open_brace(text);
    tw_line(text, "char *scratch = worker->scratch;");
    tw_line(text, "unsigned spent = %s;", spent);
}

static void end_function(const tw_walker *w) {
    const emitter *e = w->state;
    tw_line(w->text, "return 0;");
    tw_close_brace(w->text);
    tw_write(e->file, "%s\n#else\n;\n#endif\n", w->text->chars);
}

// The indices count like the digits of a number, so that a block costs no division.
static void emit_block_loop(const tw_walker *w, const tw_op *op) {
    const emitter *e = w->state;
    tw_text *text = w->text;
    tw_value **indices = op->regions[0]->arguments.items;
    tw_line(text, "i64 rest = begin;");
    for (int axis = op->operands.count - 1; axis >= 0; axis--) {
        const char *extent = tw_c_operand(text, op, axis);
        tw_line(text, "i64 v%d = rest %% %s;", indices[axis]->id, extent);
        tw_line(text, "rest /= %s;", extent);
    }
    tw_line(text, "for (i64 block = begin; %s; block++)",
            e->waits.ops[op->id].may_wait ? "(worker->block = block) < worker->end"
                                          : "block < end");
    tw_open_brace(text);
    tw_emit_block(w, op->regions[0]);
    for (int axis = op->operands.count - 1; axis > 0; axis--) {
        tw_line(text, "if (++v%d < %s) continue;", indices[axis]->id, tw_c_operand(text, op, axis));
        tw_line(text, "v%d = 0;", indices[axis]->id);
    }
    tw_line(text, "v%d++;", indices[0]->id);
    tw_close_brace(text);
}

typedef struct {
    const tw_waits *waits;
    bool has_parallel, has_wait;
} contents;

static void note_contents(tw_op *op, void *state) {
    contents *c = state;
    c->has_parallel |= op->opcode == TW_OP_PARALLEL;
    c->has_wait |= c->waits->ops[op->id].may_wait;
}

static void define_task(const tw_walker *outer, const tw_op *op, const char *name,
                        tw_values captured, bool has_wait) {
    const emitter *e = outer->state;
    tw_walker w = begin_function(outer);
    tw_line(w.text, "struct %s", name);
    tw_open_brace(w.text);
    for (int i = 0; i < captured.count; i++) {
        declare(&w, captured.items[i], NULL);
    }
    tw_close_brace(w.text);
    tw_write(w.text, ";\n");
    tw_line(w.text,
            "%sTW_LOCAL int %s(tw_worker *worker, const void *captured, i64 begin, i64 end)",
            e->outlining.is_long[op->id] ? "TW_UNOPTIMIZED " : "", name);
    open_body(&w, "0");
    tw_line(w.text, "const struct %s *outer = captured;", name);
    for (int i = 0; i < captured.count; i++) {
        const tw_value *x = captured.items[i];
        tw_line(w.text, "%s v%d = outer->v%d;", type_of(&w, x), x->id, x->id);
    }
    if (has_wait || e->waits.ops[op->id].is_in_wait) {
        tw_emit_wait_variables(w.text);
    }
    emit_block_loop(&w, op);
    end_function(&w);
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

static void emit_parallel(const tw_walker *w, const tw_op *op) {
    const emitter *e = w->state;
    tw_text *text = w->text;
    tw_values captured = tw_find_captures(e->capturer, op, op).inputs;
    contents inner = {&e->waits};
    tw_walk(op->regions[0], note_contents, &inner);
    const char *name = tw_format(text->context, "%s_task%d", e->entry, op->id);
    define_task(w, op, name, captured, inner.has_wait);
    tw_line(text,
            "static const tw_parallel_loop loop%d = {%s, %" PRId64 ", %d, %d, %s, %d, %d, %d};",
            op->id, name, op->attrs[TW_ATTR_WORK], inner.has_parallel,
            (int)op->attrs[TW_ATTR_PRODUCT_FIRST], tw_c_string(text->context, loop_label(op)),
            (int)tw_max(TW_POLL_INTERVAL / e->polling.each_iteration[op->id], 1),
            e->waits.ops[op->id].may_wait, e->function->op_count);
    tw_line(text, "if (worker->parallel(worker, &loop%d, &(struct %s){", op->id, name);
    for (int i = 0; i < captured.count; i++) {
        tw_write(text, "%sv%d", i ? ", " : "", captured.items[i]->id);
    }
    tw_write(text, "}, ");
    for (int axis = 0; axis < op->operands.count; axis++) {
        tw_write(text, "%sTW_TRIPS(0, %s, 1)", axis ? " * " : "", tw_c_operand(text, op, axis));
    }
    tw_write(text, ")) return 1;");
}

// An op's text, and for an assertion its file and line too.
static const char *literal_message(tw_context *context, const tw_op *op) {
    const char *text = tw_c_string(context, tw_text_of(op));
    if (op->opcode != TW_OP_ASSERT) {
        return text;
    }
    return tw_format(context, "%s, %s, %d", text,
                     tw_c_string(context, op->location.file ? op->location.file : ""),
                     op->location.line);
}

static const char *message_of(const tw_walker *w, const tw_op *op) {
    const emitter *e = w->state;
    tw_context *context = w->text->context;
    if (!e->next_message) {
        return literal_message(context, op);
    }
    const char *site = tw_format(context, "messages[%d]", (*e->next_message)++);
    return op->opcode == TW_OP_ASSERT
               ? tw_format(context, "%s.text, %s.file, %s.line", site, site, site)
               : tw_format(context, "%s.text", site);
}

static void emit_effect(const tw_walker *w, const tw_op *op) {
    tw_text *text = w->text;
    if (op->opcode == TW_OP_FENCE) {
        tw_line(text, "__atomic_thread_fence(__ATOMIC_ACQ_REL);");
    } else if (op->opcode == TW_OP_PREFETCH) {
        const char *guard = op->attrs[TW_ATTR_STREAM] ? tw_format(text->context, "if (!(%s)) ",
                                                                  tw_c_is_streamed(text, op))
                                                      : "";
        tw_line(text, "%s__builtin_prefetch(%s.data + %s, 0, %d);", guard,
                tw_c_operand(text, op, 0), tw_c_operand(text, op, 1),
                op->attrs[TW_ATTR_NEAR] ? 3 : 2);
    } else if (op->opcode == TW_OP_TALLY) {
        tw_line(text, "worker->tallies[%d] += %s;", (int)op->attrs[TW_ATTR_NUMBER],
                tw_c_operand(text, op, 0));
    } else if (op->opcode == TW_OP_ASSERT) {
        tw_line(text, "if (__builtin_expect(!%s, 0)) return worker->fail(worker, %s);",
                tw_c_operand(text, op, 0), message_of(w, op));
    } else if (op->opcode == TW_OP_PRINT) {
        const char *value = op->operands.count == 0
                                ? "0"
                                : tw_format(text->context, "(u64 *)&(%s){%s}",
                                            tw_dtypes[tw_operand(op, 0)->type.dtype].name,
                                            tw_c_operand(text, op, 0));
        tw_line(text, "if (worker->print(worker, %s, %s, %d)) return 1;", message_of(w, op), value,
                (int)op->attrs[TW_ATTR_FINISH]);
    }
}

// `view` is an expression for the address of a tw_view.
static void define_array(const tw_walker *w, const tw_value *array, const char *view) {
    const char *type = type_of(w, array);
    tw_line(w->text, "%s v%d = %s_of(%s);", type, array->id, type, view);
    tw_line(w->text, "v%d.streaming = tw_streaming_of(worker, %s, %d, %d);", array->id, view,
            array->type.rank, tw_bytes(array->type.dtype));
}

static void emit_list_op(const tw_walker *w, const tw_op *op) {
    const char *list = tw_c_operand(w->text, op, 0);
    if (op->opcode == TW_OP_LENGTH) {
        tw_line(w->text, "i64 v%d = %s.count;", tw_result(op)->id, list);
    } else {
        define_array(
            w, tw_result(op),
            tw_format(w->text->context, "tw_item(%s, %s)", list, tw_c_operand(w->text, op, 1)));
    }
}

static void emit_in_place(const tw_walker *w, const tw_op *op) {
    const emitter *e = w->state;
    tw_op cached;
    if (e->idioms[op->id] == TW_NEVER_STREAMS) {
        cached = *op;
        cached.attrs[TW_ATTR_STREAM] = 0;
        op = &cached;
    }
    emit_poll(w, e->polling.before[op->id]);
    if (op->opcode == TW_OP_PARALLEL) {
        emit_parallel(w, op);
    } else if (op->region_count > 0) {
        if (e->waits.ops[op->id].may_wait) {
            tw_emit_wait_start(w->text, &e->waits, op);
        }
        tw_emit_control(w, op);
    } else if (tw_ops[op->opcode].op_class == TW_EFFECT) {
        emit_effect(w, op);
    } else if (op->opcode == TW_OP_LENGTH || op->opcode == TW_OP_ITEM) {
        emit_list_op(w, op);
    } else if (op->opcode == TW_OP_ALLOC ||
               (op->operands.count > 0 && tw_operand(op, 0)->type.is_array)) {
        tw_emit_array_op(w->text, op);
    } else {
        tw_emit_arithmetic(w->text, op, e->idioms[op->id]);
    }
    if (e->waits.ops[op->id].steers) {
        tw_emit_steering_access(w->text, &e->waits, op);
    }
}

static void write_parameters(const tw_walker *w, tw_values values, const char *declarator) {
    for (int i = 0; i < values.count; i++) {
        tw_write(w->text, ", %s %s%d", type_of(w, values.items[i]), declarator,
                 values.items[i]->id);
    }
}

static const tw_op *emit_or_call(const tw_walker *w, const tw_op *op, const tw_call *call);

// Inputs come by address, which costs the unoptimised caller least.
static void define_routine(const tw_walker *caller, const tw_routine *routine, const char *name) {
    tw_walker w = begin_function(caller);
    emitter e = *(const emitter *)caller->state;
    e.next_message = routine->literals.messages.count > 0 ? &(int){0} : NULL;
    w.state = &e;
    tw_values inputs = routine->captures.inputs;
    tw_values outputs = routine->captures.outputs;
    tw_line(w.text, "%sTW_LOCAL int %s(tw_worker *worker, unsigned *all_spent",
            routine->only_calls ? "TW_UNOPTIMIZED " : "", name);
    write_parameters(&w, inputs, "const *in");
    write_parameters(&w, outputs, "*out");
    write_parameters(&w, routine->literals.constants, "v");
    tw_write(w.text, "%s)", e.next_message ? ", const tw_message_site *messages" : "");
    open_body(&w, "*all_spent");
    for (int i = 0; i < inputs.count; i++) {
        const tw_value *x = inputs.items[i];
        tw_line(w.text, "%s v%d = *in%d;", type_of(&w, x), x->id, x->id);
    }
    const tw_op *done = emit_or_call(&w, routine->first, routine->call_at_top);
    if (done != routine->last) {
        tw_emit_run(&w, done->next, routine->last);
    }
    for (int i = 0; i < outputs.count; i++) {
        tw_line(w.text, "*out%d = v%d;", outputs.items[i]->id, outputs.items[i]->id);
    }
    tw_line(w.text, "*all_spent = spent;");
    end_function(&w);
}

// Gives the argument that passes their table, if there are any.
static const char *emit_messages(const tw_walker *w, tw_op_list messages) {
    if (messages.count == 0) {
        return "";
    }
    tw_line(w->text, "static const tw_message_site messages%d[] = {", messages.items[0]->id);
    for (int i = 0; i < messages.count; i++) {
        tw_write(w->text, "{%s}, ", literal_message(w->text->context, messages.items[i]));
    }
    tw_write(w->text, "};");
    return tw_format(w->text->context, ", messages%d", messages.items[0]->id);
}

static void write_arguments(const tw_walker *w, tw_values values, const char *prefix) {
    for (int i = 0; i < values.count; i++) {
        tw_write(w->text, ", %s%s", prefix, name_of(w, values.items[i]));
    }
}

static const tw_op *emit_or_call(const tw_walker *w, const tw_op *op, const tw_call *call) {
    const emitter *e = w->state;
    if (!call) {
        emit_in_place(w, op);
        return op;
    }
    int number = call->routine->number;
    const char *name = tw_format(w->text->context, "%s_routine%d", e->entry, number);
    if (!e->is_defined[number]) {
        e->is_defined[number] = true;
        define_routine(w, call->routine, name);
    }
    for (int i = 0; i < call->captures.outputs.count; i++) {
        declare(w, call->captures.outputs.items[i], NULL);
    }
    const char *table = emit_messages(w, call->literals.messages);
    tw_line(w->text, "if (%s(worker, &spent", name);
    write_arguments(w, call->captures.inputs, "&");
    write_arguments(w, call->captures.outputs, "&");
    write_arguments(w, call->literals.constants, "");
    tw_write(w->text, "%s)) return 1;", table);
    return call->last;
}

static const tw_op *emit_op(const tw_walker *w, const tw_op *op) {
    const emitter *e = w->state;
    return op->opcode == TW_OP_YIELD ? op : emit_or_call(w, op, e->outlining.calls[op->id]);
}

static const tw_syntax syntax = {name_of,         declare,       assign, begin_for,
                                 begin_iteration, end_iteration, emit_op};

static void emit_parameter(const tw_walker *w, const tw_value *parameter) {
    const char *type = type_of(w, parameter);
    int index = parameter->index;
    if (parameter->type.is_list) {
        tw_line(w->text, "%s v%d = arguments[%d].list;", type, parameter->id, index);
    } else if (parameter->type.is_array) {
        define_array(w, parameter, tw_format(w->text->context, "&arguments[%d].array", index));
    } else {
        tw_line(w->text, "%s v%d = TW_UNALIGNED(%s, &arguments[%d].bits);", type, parameter->id,
                type, index);
    }
}

// A wait's hashes are variables of its task.
static bool is_pinned(const void *state, const tw_op *op) {
    const emitter *e = state;
    const tw_wait_role *role = &e->waits.ops[op->id];
    return (role->may_wait && op->opcode != TW_OP_PARALLEL) ||
           (role->steers && tw_is_hashed_access(op));
}

static int64_t variant_of(const void *state, const tw_op *op) {
    const emitter *e = state;
    return (int64_t)e->polling.before[op->id] << 36 |
           (int64_t)e->polling.each_iteration[op->id] << 4 | e->idioms[op->id];
}

const char *tw_entry_name(tw_context *context, int number) {
    return tw_format(context, "tw_kernel%d", number);
}

void tw_emit_c(tw_text *source, const tw_function *function, int number) {
    tw_context *context = source->context;
    emitter e = {source, function, tw_entry_name(context, number), tw_find_liveness(function),
                 tw_find_waits(function)};
    e.polling = tw_plan_polling(function, &e.live);
    e.idioms = tw_find_idioms(function, tw_needs_outlining(function, &e.live));
    e.outlining =
        tw_plan_outlining(function, &e.live, (tw_outline_rules){is_pinned, variant_of, &e});
    e.is_defined = TW_NEW(context, bool, e.outlining.routine_count);
    tw_capturer capturer = tw_new_capturer(function, &e.live);
    e.capturer = &capturer;
    e.next_function = &(int){number};

    tw_walker w = {&syntax, &(tw_text){.context = context}, &e.live, &e};
    tw_line(w.text, "%sint %s(tw_worker *worker, const tw_argument *arguments)",
            e.outlining.is_entry_long ? "TW_UNOPTIMIZED " : "", e.entry);
    open_body(&w, "0");
    for (int i = 0; i < function->body->arguments.count; i++) {
        emit_parameter(&w, function->body->arguments.items[i]);
    }
    tw_emit_block(&w, function->body);
    end_function(&w);
}
