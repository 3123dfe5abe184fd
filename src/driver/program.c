#include "driver/program.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/alias.h"
#include "cpu/emit.h"
#include "cpu/isa.h"
#include "cpu/lower.h"
#include "driver/cache.h"
#include "interp/interp.h"
#include "runtime/openmp.h"
#include "runtime/overlap.h"
#include "runtime/pool.h"

typedef struct {
    const tw_function *function;
    tw_machine_code code;
    tw_profile *profile;
    bool *written; // by parameter; NULL if the program is interpreted
} kernel;

struct tw_program {
    void *library; // NULL if interpreted
    int count;
    kernel kernels[];
};

typedef struct {
    tw_context context; // of everything that the program does not keep
    tw_program *program;
    const tw_isa *isa;
    int threads;
    tw_options options;
} compilation;

static void find_written(void *argument) {
    compilation *c = argument;
    for (int i = 0; i < c->program->count; i++) {
        kernel *k = &c->program->kernels[i];
        size_t count = (size_t)k->function->parameters.count;
        const bool *written = tw_written_parameters(tw_borrow(&c->context, k->function));
        k->written = calloc(count + 1, sizeof *written);
        if (!k->written) {
            tw_fail(&c->context, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory");
        }
        memcpy(k->written, written, count * sizeof *written);
    }
}

// A piece costs a process and a parse of the prelude, which are little beside so much code.
static int piece_count(const compilation *c, const tw_text *source) {
    enum { LEAST_PIECE_BYTES = 32 << 10 };
    int64_t code_bytes = source->length - (int64_t)strlen(c->isa->prelude);
    return (int)tw_min(code_bytes / LEAST_PIECE_BYTES, tw_min(c->threads, TW_MAX_PIECES));
}

static void compile_for_cpu(void *argument) {
    compilation *c = argument;
    tw_program *program = c->program;
    tw_compiler compiler = tw_find_compiler(&c->context, c->isa->flags);
    compiler.interrupt = c->options.interrupt;
    if (c->options.timeout_seconds > 0) {
        compiler.timeout_seconds = c->options.timeout_seconds;
    }
    find_written(c);
    tw_text source = {.context = &c->context};
    tw_write(&source, "%s", c->isa->prelude);
    for (int i = 0; i < program->count; i++) {
        const tw_function *borrowed = tw_borrow(&c->context, program->kernels[i].function);
        tw_machine_model model = c->isa->model(true);
        model.counts_work = c->options.profiles;
        const tw_function *lowered = tw_lower_for_cpu(borrowed, &model, NULL);
        tw_emit_c(&source, lowered, i);
        program->kernels[i].code =
            (tw_machine_code){NULL, &c->isa->support, tw_scratch_bytes(lowered), c->threads};
    }
    compiler.pieces = piece_count(c, &source);
    program->library = tw_load_library(&c->context, &compiler, source.chars);
    for (int i = 0; i < program->count; i++) {
        void *entry = dlsym(program->library, tw_entry_name(&c->context, i));
        if (!entry) {
            tw_fail(&c->context, TW_ERROR_TOOLCHAIN, TW_NOWHERE, "%s", dlerror());
        }
        memcpy((void *)&program->kernels[i].code.entry, (void *)&entry, sizeof entry);
        if (c->options.profiles) {
            tw_profile *profile = program->kernels[i].profile = malloc(sizeof *profile);
            if (!profile) {
                tw_fail(&c->context, TW_ERROR_MEMORY, TW_NOWHERE, "out of memory");
            }
            *profile = (tw_profile){PTHREAD_MUTEX_INITIALIZER};
        }
    }
    tw_look_for_openmp();
}

static tw_status prepare(tw_program *program, tw_options options, tw_error *error) {
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    const char *target = options.target ? options.target : getenv("TILEWRIGHT_TARGET");
    if (target && strcmp(target, "interp") == 0) {
        return TW_OK;
    }
    if (target && *target && strcmp(target, "cpu") != 0) {
        return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                            "TILEWRIGHT_TARGET must be cpu or interp, not '%s'", target);
    }
    compilation c = {.program = program, .options = options};
    if (tw_find_isa(options.isa, &c.isa, error) != TW_OK ||
        tw_thread_count(&c.threads, error) != TW_OK) {
        return error->status;
    }
    tw_status status = tw_try(&c.context, error, compile_for_cpu, &c);
    tw_context_release(&c.context);
    if (status != TW_ERROR_NO_COMPILER) {
        return status;
    }
    if (!atomic_flag_test_and_set(&has_warned)) {
        (void)fprintf(stderr, "tilewright: %s, so kernels run in the slow interpreter\n",
                      error->message);
    }
    return TW_OK;
}

tw_status tw_compile(const tw_function *const *functions, int count, tw_options options,
                     tw_program **program, tw_error *error) {
    *program = calloc(1, sizeof **program + (size_t)count * sizeof(kernel));
    if (!*program) {
        return tw_out_of_memory(error);
    }
    (*program)->count = count;
    for (int i = 0; i < count; i++) {
        (*program)->kernels[i].function = functions[i];
    }
    tw_status status = prepare(*program, options, error);
    if (status != TW_OK) {
        tw_free_program(*program);
        *program = NULL;
    }
    return status;
}

tw_status tw_adopt_library(const tw_function *function, void *library, const tw_machine_code *code,
                           tw_program **program, tw_error *error) {
    *program = malloc(sizeof **program + sizeof(kernel));
    if (!*program) {
        dlclose(library);
        return tw_out_of_memory(error);
    }
    **program = (tw_program){library, 1};
    (*program)->kernels[0] = (kernel){function, *code};
    compilation c = {.program = *program};
    tw_status status = tw_try(&c.context, error, find_written, &c);
    tw_context_release(&c.context);
    if (status != TW_OK) {
        tw_free_program(*program);
        *program = NULL;
    }
    tw_look_for_openmp();
    return status;
}

void tw_free_program(tw_program *program) {
    if (program && program->library) {
        dlclose(program->library);
    }
    for (int i = 0; program && i < program->count; i++) {
        free(program->kernels[i].written);
        if (program->kernels[i].profile) {
            free(program->kernels[i].profile->events);
            free(program->kernels[i].profile);
        }
    }
    free(program);
}

// The passes reorder and share out accesses to different elements of an array, which is wrong if
// those share memory.
static tw_status interpret_instead(const kernel *k, int overlapping, const tw_argument *arguments,
                                   const tw_interrupt *interrupt, tw_error *error) {
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_warned)) {
        (void)fprintf(stderr,
                      "tilewright: %s writes to %s, whose elements overlap each other, so it runs "
                      "in the slow interpreter\n",
                      k->function->name, k->function->parameters.items[overlapping].name);
    }
    int64_t started = tw_nanoseconds();
    tw_status status = tw_interpret(k->function, arguments, interrupt, error);
    if (k->profile) {
        pthread_mutex_lock(&k->profile->lock);
        k->profile->launches++;
        k->profile->nanoseconds += tw_nanoseconds() - started;
        pthread_mutex_unlock(&k->profile->lock);
    }
    return status;
}

static tw_status launch_kernel(const void *state, const tw_argument *arguments,
                               const tw_interrupt *interrupt, tw_error *error) {
    const kernel *k = state;
    if (!k->code.entry) {
        return tw_interpret(k->function, arguments, interrupt, error);
    }
    int overlapping = tw_find_self_overlap(k->function, k->written, arguments);
    if (overlapping >= 0) {
        return interpret_instead(k, overlapping, arguments, interrupt, error);
    }
    if (k->profile) {
        return tw_run_profiled(k->profile, k->function, k->code, arguments, interrupt, error);
    }
    return tw_run_machine_code(&k->code, arguments, interrupt, error);
}

tw_status tw_launch(const tw_program *program, int function, const tw_argument *arguments,
                    const tw_interrupt *interrupt, tw_error *error) {
    return launch_kernel(&program->kernels[function], arguments, interrupt, error);
}

tw_status tw_record_launch(tw_graph *graph, const tw_program *program, int function,
                           const tw_argument *arguments, tw_error *error) {
    const kernel *k = &program->kernels[function];
    bool is_plain = k->code.entry && !k->profile &&
                    tw_find_self_overlap(k->function, k->written, arguments) < 0;
    tw_graph_step step =
        is_plain ? (tw_graph_step){&k->code} : (tw_graph_step){NULL, launch_kernel, k};
    return tw_add_step(graph, step, k->function, arguments, error);
}

tw_profile *tw_profile_of(const tw_program *program, int function) {
    return program->kernels[function].profile;
}
