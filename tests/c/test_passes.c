// Runs the cases of a file in tests/ir: test_passes PASS FILE. docs/ir.md describes the files.
//
// Each case is lowered for every vector width, or for a GPU. After every pass the IR must give the
// same bits in the interpreter, survive printing and parsing, and know the source line of each op.
//
// With --compiled for PASS, each case is instead run as machine code, and must give those bits too.
#include "analysis/liveness.h"
#include "arguments.h"
#include "base/text.h"
#include "check.h"
#include "cpu/lower.h"
#include "cuda/lower.h"
#include "driver/program.h"
#include "interp/interp.h"

enum { WIDEST_LANES = 16, NARROWEST_LANES = 4 };

typedef struct {
    const char *text;
    int line;
} directive;

typedef struct {
    tw_context *context;
    int line;
    const char *function, *arguments;
    bool is_for_gpu;
    bool is_repeat;      // it differs from the case before only in its arguments
    const char *printed; // the last stage
    struct {
        directive *items;
        int count, capacity;
    } expectations;
    test_arguments results;     // of the function as written
    const tw_function *lowered; // by the pass under test, for the widest vectors
} test_case;

static const char *pass_under_test;
static const char *path;

// What follows the prefix, or NULL.
static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static const char *take_until(tw_context *context, const char **cursor, const char *ends) {
    size_t length = strcspn(*cursor, ends);
    const char *taken = tw_copy_string(context, *cursor, length);
    *cursor += length + ((*cursor)[length] != '\0');
    return taken;
}

typedef struct {
    tw_context *context;
    tw_liveness live;
    const char *printed; // from the line of the next op on
    int opcode;
    const char *words;
    int inside, outside; // the opcode of an op that must be round it, or must not; or -1
    int64_t count, work;
} census;

static bool has_words(tw_context *context, const char *line, const char *words) {
    while (line && *words) {
        line = strstr(line, take_until(context, &words, " "));
    }
    return line != NULL;
}

static bool is_inside(const tw_op *op, int opcode) {
    do {
        op = op->block->owner;
    } while (op && (int)op->opcode != opcode);
    return op != NULL;
}

// Takes "KEYWORD OP" off the end of the words, and gives the opcode or -1.
static int take_place(tw_context *context, const char **words, const char *keyword) {
    const char *found = strstr(*words, keyword);
    if (!found) {
        return -1;
    }
    int opcode = tw_opcode_named(found + strlen(keyword));
    if (opcode < 0) {
        tw_fail(context, TW_ERROR_ARGUMENT, TW_NOWHERE, "no such op: %s", found);
    }
    *words = tw_copy_string(context, *words, (size_t)(found - *words));
    return opcode;
}

static void count_op(tw_op *op, void *state) {
    census *c = state;
    const char *line = NULL;
    do {
        line = take_until(c->context, &c->printed, "\n");
    } while (line[strspn(line, " ")] == '}');
    c->count += c->live.ops[op->id] && (int)op->opcode == c->opcode &&
                has_words(c->context, line, c->words) &&
                (c->inside < 0 || is_inside(op, c->inside)) && !is_inside(op, c->outside);
    c->work += op->attrs[TW_ATTR_WORK];
}

static int64_t measure(const tw_function *function, const char *what) {
    tw_context *context = function->context;
    const char *name = take_until(context, &what, " ");
    census c = {context, tw_find_liveness(function), strstr(tw_print(function), "{\n") + 2,
                tw_opcode_named(name), .words = what};
    c.outside = take_place(context, &c.words, "outside ");
    c.inside = take_place(context, &c.words, "inside ");
    tw_walk(function->body, count_op, &c);
    if (c.opcode >= 0) {
        return c.count;
    }
    if (strcmp(name, "scratch") == 0) {
        return tw_scratch_bytes(function);
    }
    return strcmp(name, "work") == 0 ? c.work : -1;
}

static bool meets(const tw_function *function, directive expectation) {
    char *rest = NULL;
    int64_t low = strtoll(expectation.text, &rest, 10);
    int64_t high = after(rest, "..") ? strtoll(rest + 2, &rest, 10) : low;
    int64_t found = measure(function, rest + strspn(rest, " "));
    return check_at(path, expectation.line, low <= found && found <= high, "expected %s, found %ld",
                    expectation.text, (long)found);
}

static test_arguments interpret(const test_case *c, const char *stage,
                                const tw_function *function) {
    test_arguments arguments = make_arguments(function, c->arguments);
    tw_error error;
    if (tw_interpret(function, arguments.values, NULL, &error) != TW_OK) {
        tw_fail(c->context, error.status, TW_NOWHERE, "after %s: %s", stage, error.message);
    }
    return arguments;
}

static void give_location(tw_op *op, void *state) {
    op->location = (tw_location){"kernel.py", ++*(int *)state};
}

static void count_lost_locations(tw_op *op, void *state) {
    *(int *)state += !op->location.file;
}

// This takes most of the time, so no text is parsed twice running.
static void check_printing(test_case *c, const tw_function *function) {
    const char *printed = tw_print(function);
    if (!c->printed || strcmp(printed, c->printed) != 0) {
        check_text_at(path, c->line, tw_print(tw_parse(c->context, printed)), printed);
    }
    c->printed = printed;
}

static void check_stage(void *state, const char *pass, const tw_function *function) {
    test_case *c = state;
    if (!c->is_repeat) {
        check_printing(c, function);
    }
    int lost = 0;
    tw_walk(function->body, count_lost_locations, &lost);
    check_at(path, c->line, lost == 0, "%s made %d ops without a location", pass, lost);
    test_arguments results = interpret(c, pass, function);
    int changed = first_difference(&c->results, &results);
    if (changed >= 0) {
        printf("%s", tw_print(function));
        tw_fail(c->context, TW_ERROR_INTERNAL, TW_NOWHERE, "%s changed the results in %s", pass,
                function->parameters.items[changed].name);
    }
    if (!c->lowered && strcmp(pass, pass_under_test) == 0) {
        c->lowered = function;
    }
}

static void lower_case(void *argument) {
    test_case *c = argument;
    const tw_function *function = tw_parse(c->context, c->function);
    tw_walk(function->body, give_location, &(int){0});
    test_arguments before = make_arguments(function, c->arguments);
    c->results = interpret(c, "parsing", function);
    check_at(path, c->line, first_difference(&before, &c->results) >= 0, "the case writes nothing");
    if (strcmp(pass_under_test, "fuse_multiply_add") == 0) {
        function = tw_fuse_multiply_add(function);
        check_stage(c, pass_under_test, function);
    }
    const tw_observer observer = {check_stage, c};
    if (c->is_for_gpu) {
        const uint8_t *unaligned = TW_NEW(c->context, uint8_t, function->parameters.count);
        tw_gpu_target target = tw_usual_gpu_target(TW_AMPERE, unaligned);
        tw_lower_for_gpu(function, &target, &observer);
    }
    for (int lanes = WIDEST_LANES; !c->is_for_gpu && lanes >= NARROWEST_LANES; lanes /= 2) {
        tw_machine_model model = {lanes, .registers = lanes == 8 ? 16 : 32};
        model.byte_dot = lanes == 16 ? TW_MIXED_DOT : lanes == 8 ? TW_PAIR_DOT : TW_SAME_SIGN_DOT;
        tw_lower_for_cpu(function, &model, &observer);
    }
    if (!c->lowered || c->expectations.count == 0) {
        tw_fail(c->context, TW_ERROR_ARGUMENT, TW_NOWHERE, "no such pass, or nothing expected");
    }
    bool meets_all = true;
    for (int i = 0; i < c->expectations.count; i++) {
        meets_all &= meets(c->lowered, c->expectations.items[i]);
    }
    printf("%s", meets_all ? "" : tw_print(c->lowered));
}

static void compile_case(void *argument) {
    test_case *c = argument;
    const tw_function *function = tw_parse(c->context, c->function);
    test_arguments expected = interpret(c, "parsing", function);
    test_arguments found = make_arguments(function, c->arguments);
    tw_program *program = NULL;
    tw_error error;
    bool has_run = tw_compile(&function, 1, (tw_options){"cpu"}, &program, &error) == TW_OK &&
                   tw_launch(program, 0, found.values, NULL, &error) == TW_OK;
    tw_free_program(program);
    if (check_at(path, c->line, has_run, "%s", has_run ? "" : error.message)) {
        check_at(path, c->line, first_difference(&expected, &found) < 0,
                 "the compiled code gives other results");
    }
}

static void run_case(test_case c, test_case *previous) {
    c.is_repeat =
        c.is_for_gpu == previous->is_for_gpu && strcmp(c.function, previous->function) == 0;
    *previous = c;
    bool is_compiled = strcmp(pass_under_test, "--compiled") == 0;
    tw_context context = {0};
    tw_error error;
    c.context = &context;
    check_at(path, c.line,
             tw_try(&context, &error, is_compiled ? compile_case : lower_case, &c) == TW_OK, "%s",
             error.message);
    tw_context_release(&context);
}

static const char *replace_all(tw_context *context, const char *text, const char *old,
                               const char *replacement) {
    tw_text replaced = {.context = context};
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old)) {
        tw_write(&replaced, "%.*s%s", (int)(found - text), text, replacement);
    }
    tw_write(&replaced, "%s", text);
    return replaced.chars;
}

// `change` is OLD => NEW.
static const char *replace(tw_context *context, const char *function, directive change) {
    const char *arrow = strstr(change.text, " => ");
    const char *old =
        arrow ? tw_copy_string(context, change.text, (size_t)(arrow - change.text)) : "";
    if (!arrow || !*old || !strstr(function, old)) {
        check_at(path, change.line, false, "nothing to replace");
        return function;
    }
    return replace_all(context, function, old,
                       replace_all(context, arrow + strlen(" => "), "\\n", "\n"));
}

static const char *read_file(tw_context *context) {
    tw_text text = {.context = context};
    FILE *file = fopen(path, "r");
    if (!file) {
        tw_fail(context, TW_ERROR_ARGUMENT, TW_NOWHERE, "cannot read %s", path);
    }
    for (char line[256]; fgets(line, sizeof line, file);) {
        tw_write(&text, "%s", line);
    }
    (void)fclose(file);
    return text.chars ? text.chars : "";
}

// Blank lines stand for the rest of the file, so that the parser's line numbers are the file's.
static const char *take_function(tw_context *context, const char *start, int line) {
    tw_text text = {.context = context};
    tw_write(&text, "tilewright %d", TW_IR_VERSION);
    for (int i = 1; i < line; i++) {
        tw_write(&text, "\n");
    }
    const char *end = strstr(start, "\n}");
    tw_write(&text, "%.*s", end ? (int)(end - start) + 2 : 0, start);
    return text.chars;
}

static void run_file(void *context) {
    test_case original = {.function = "", .arguments = ""};
    test_case current = original;
    test_case previous = original;
    const char *cursor = read_file(context);
    for (int number = 1; *cursor; number++) {
        const char *start = cursor;
        const char *line = take_until(context, &cursor, "\n");
        const char *change = after(line, "replace ");
        if (after(line, "function ") || after(line, "variant ")) {
            if (current.line) {
                run_case(current, &previous);
            }
            if (after(line, "function ")) {
                original.function = take_function(context, start, number);
                original.line = number;
                original.is_for_gpu = false;
            }
            current = original;
            current.line = number;
        } else if (after(line, "arguments ")) {
            current.arguments = after(line, "arguments ");
            original.arguments =
                current.line == original.line ? current.arguments : original.arguments;
        } else if (strcmp(line, "target gpu") == 0) {
            current.is_for_gpu = true;
            original.is_for_gpu |= current.line == original.line;
        } else if (change) {
            current.function = replace(context, current.function, (directive){change, number});
        } else if (after(line, "expect ")) {
            TW_PUSH(context, &current.expectations, (directive){after(line, "expect "), number});
        } else {
            check_at(path, number, strchr(" }/", line[0]), "unknown directive");
        }
    }
    run_case(current, &previous);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        puts("usage: test_passes PASS|--compiled FILE");
        return EXIT_FAILURE;
    }
    pass_under_test = argv[1];
    path = argv[2];
    run_test(run_file);
    return check_status();
}
