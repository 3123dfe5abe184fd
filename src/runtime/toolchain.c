#include "runtime/toolchain.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "runtime/files.h"

// Results must not depend on the optimiser: no contraction, integers wrap, and memory is untyped.
// Vectors are explicit already, so looking for more would only take time.
static const char common_flags[] = "-std=gnu11 -O2 -ffp-contract=off -fwrapv -fno-strict-aliasing "
                                   "-fno-math-errno -fno-tree-vectorize -fPIC -shared -pipe -w "
                                   "-Wno-psabi";

static const char *find_program(tw_context *context, const char *name) {
    if (strchr(name, '/')) {
        return access(name, X_OK) == 0 ? name : NULL;
    }
    const char *search = getenv("PATH");
    for (search = search ? search : "/usr/bin:/bin"; *search; search += *search == ':') {
        int length = (int)strcspn(search, ":");
        const char *path = tw_format(context, "%.*s/%s", length, search, name);
        if (length > 0 && access(path, X_OK) == 0) {
            return path;
        }
        search += length;
    }
    return NULL;
}

static const char *choose_compiler(tw_context *context) {
    static const char *const usual[] = {"cc", "gcc", "clang"};
    const char *named = getenv("TILEWRIGHT_CC");
    const char *path = named && *named ? find_program(context, named) : NULL;
    if (named && *named && !path) {
        tw_fail(context, TW_ERROR_TOOLCHAIN, TW_NOWHERE,
                "TILEWRIGHT_CC is '%s', but there is no such program", named);
    }
    for (int i = 0; !path && i < TW_COUNT(usual); i++) {
        path = find_program(context, usual[i]);
    }
    if (!path) {
        tw_fail(context, TW_ERROR_NO_COMPILER, TW_NOWHERE,
                "none of cc, gcc and clang is on the PATH");
    }
    return path;
}

tw_compiler tw_find_compiler(tw_context *context, const char *isa_flags) {
    tw_compiler compiler = {choose_compiler(context),
                            tw_format(context, "%s %s", common_flags, isa_flags)};
    // Asking for its version would start a process even when the kernel is in the cache.
    struct stat status = {0};
    stat(compiler.path, &status);
    compiler.identity =
        tw_format(context, "%s %lld %lld %s", compiler.path, (long long)status.st_size,
                  (long long)status.st_mtime, compiler.flags);
    return compiler;
}

// Gives 0, or the errno of a failure to start it.
static int run(char *const *command, const char *log, int *status) {
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT,
                                     S_IRUSR | S_IWUSR);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    int failure = posix_spawn(&child, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!failure && waitpid(child, status, 0) < 0 && errno == EINTR) {
    }
    return failure;
}

const char *tw_build_library(tw_context *context, const tw_compiler *compiler, const char *source,
                             const char *directory) {
    const char *input = tw_format(context, "%s/kernel.c", directory);
    const char *output = tw_format(context, "%s/kernel.so", directory);
    const char *log = tw_format(context, "%s/log", directory);
    if (!tw_append_to_file(input, source, strlen(source))) {
        tw_fail(context, TW_ERROR_TOOLCHAIN, TW_NOWHERE, "cannot write %s: %s", input,
                strerror(errno));
    }
    struct {
        const char **items;
        int count, capacity;
    } command = {0};
    TW_PUSH(context, &command, compiler->path);
    char *flags = tw_copy_string(context, compiler->flags, strlen(compiler->flags));
    for (char *rest = NULL, *flag = strtok_r(flags, " ", &rest); flag;
         flag = strtok_r(NULL, " ", &rest)) {
        TW_PUSH(context, &command, flag);
    }
    const char *last[] = {input, "-o", output, "-lm", NULL};
    for (int i = 0; i < TW_COUNT(last); i++) {
        TW_PUSH(context, &command, last[i]);
    }
    int status = 0;
    int failure = run((char *const *)command.items, log, &status);
    if (failure) {
        tw_fail(context, TW_ERROR_TOOLCHAIN, TW_NOWHERE, "cannot run the C compiler %s: %s",
                compiler->path, strerror(failure));
    }
    if (status != 0 || access(output, R_OK) != 0) {
        size_t size = 0;
        const char *said = tw_read_file(context, log, &size);
        tw_fail(context, TW_ERROR_TOOLCHAIN, TW_NOWHERE, "the C compiler %s %s %d:\n%s",
                compiler->path, WIFSIGNALED(status) ? "was killed by signal" : "failed with status",
                WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status), said ? said : "");
    }
    return output;
}
