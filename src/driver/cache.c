#include "driver/cache.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sha256.h"
#include "base/text.h"
#include "driver/cache_directory.h"
#include "driver/files.h"

static const char *read_intact(tw_context *context, const char *entry, size_t *size) {
    const char *data = tw_read_file(context, entry, size);
    if (!data || *size < TW_DIGEST_LENGTH) {
        return NULL;
    }
    *size -= TW_DIGEST_LENGTH;
    tw_digest digest = tw_sha256(data, *size);
    utimensat(AT_FDCWD, entry, NULL, 0); // trimming goes by this time
    return memcmp(digest.hex, data + *size, TW_DIGEST_LENGTH) == 0 ? data : NULL;
}

static const char *entry_name(tw_context *context, const char *key, const char *suffix) {
    return tw_format(context, "%s%s", tw_sha256(key, strlen(key)).hex, suffix);
}

const char *tw_read_cached(tw_context *context, const char *key, const char *suffix, size_t *size) {
    const char *directory = tw_open_cache(context);
    const char *name = entry_name(context, key, suffix);
    return directory ? read_intact(context, tw_format(context, "%s/%s", directory, name), size)
                     : NULL;
}

void tw_write_cached(tw_context *context, const char *key, const char *suffix, const char *data,
                     size_t size) {
    const char *directory = tw_open_cache(context);
    if (!directory) {
        return;
    }
    const char *entry = tw_format(context, "%s/%s", directory, entry_name(context, key, suffix));
    char *aside = (char *)tw_format(context, "%s/" TW_UNFINISHED "XXXXXX", directory);
    int file = mkstemp(aside);
    tw_digest digest = tw_sha256(data, size);
    if (file >= 0 &&
        (close(file) != 0 || !tw_append_to_file(aside, data, size) ||
         !tw_append_to_file(aside, digest.hex, TW_DIGEST_LENGTH) || rename(aside, entry) != 0)) {
        unlink(aside);
    }
    tw_trim_cache(context, directory);
}

typedef struct {
    tw_context *context;
    const tw_compiler *compiler;
    const char *source;
    const char *name;      // unique to the source, since dlopen goes by name
    const char *cache;     // NULL if there is none to use
    const char *temporary; // the directory for what the cache cannot do
    const char *workplace;
    const char *data; // the library's bytes
    size_t size;
    void *library;
} build;

static const char *path_in(const build *b, const char *directory) {
    return tw_format(b->context, "%s/%s", directory, b->name);
}

static _Noreturn void fail_to_write(const build *b, const char *path) {
    tw_fail(b->context, TW_ERROR_TOOLCHAIN, TW_NOWHERE, "cannot write %s: %s", path,
            strerror(errno));
}

static void load(build *b, const char *path) {
    b->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!b->library) {
        tw_fail(b->context, TW_ERROR_TOOLCHAIN, TW_NOWHERE, "cannot load a compiled kernel: %s",
                dlerror());
    }
}

// Does the work in a new directory under `parent`, which is then removed.
static tw_status work_under(build *b, const char *parent, void (*work)(void *), tw_error *error) {
    char *workplace = (char *)tw_format(b->context, "%s/" TW_UNFINISHED "XXXXXX", parent);
    b->workplace = workplace;
    if (!tw_make_directories(b->context, parent) || !mkdtemp(workplace)) {
        return tw_set_error(error, TW_ERROR_TOOLCHAIN, TW_NOWHERE,
                            "cannot make a directory in %s to compile in: %s", parent,
                            strerror(errno));
    }
    tw_status status = tw_try(b->context, error, work, b);
    tw_remove_directory(workplace);
    return status;
}

static void compile_to(build *b, const char *destination) {
    const char *built = tw_build_library(b->context, b->compiler, b->source, b->workplace);
    b->data = tw_read_file(b->context, built, &b->size);
    if (!b->data || !tw_append_to_file(built, tw_sha256(b->data, b->size).hex, TW_DIGEST_LENGTH) ||
        rename(built, destination) != 0) {
        fail_to_write(b, destination);
    }
}

static void compile_entry(void *argument) {
    build *b = argument;
    compile_to(b, path_in(b, b->cache));
}

static void compile_and_load(void *argument) {
    build *b = argument;
    compile_to(b, path_in(b, b->workplace));
    load(b, path_in(b, b->workplace));
}

static void copy_and_load(void *argument) {
    build *b = argument;
    const char *copy = path_in(b, b->workplace);
    if (!tw_append_to_file(copy, b->data, b->size)) {
        fail_to_write(b, copy);
    }
    load(b, copy);
}

// An entry that the system will not load where it lies, as on a noexec mount, is loaded from a
// copy.
static tw_status load_entry(build *b, tw_error *error) {
    b->library = dlopen(path_in(b, b->cache), RTLD_NOW | RTLD_LOCAL);
    return b->library ? TW_OK : work_under(b, b->temporary, copy_and_load, error);
}

static tw_status load_through_cache(build *b, tw_error *error) {
    b->data = read_intact(b->context, path_in(b, b->cache), &b->size);
    if (b->data && load_entry(b, error) == TW_OK) {
        return TW_OK;
    }
    if (b->data && tw_is_noexec(b->cache) && tw_is_noexec(b->temporary)) {
        return error->status; // compiling it again would not help
    }
    tw_status status = work_under(b, b->cache, compile_entry, error);
    status = status == TW_OK ? load_entry(b, error) : status;
    tw_trim_cache(b->context, b->cache);
    return status;
}

static _Noreturn void fail_for_noexec(const build *b) {
    const char *root = tw_cache_root(b->context);
    const char *cause = b->cache && tw_is_noexec(b->cache) ? "is mounted noexec" : "cannot be used";
    tw_fail(b->context, TW_ERROR_TOOLCHAIN, TW_NOWHERE,
            "cannot load a compiled kernel: %s, and the temporary directory %s is mounted noexec; "
            "set TILEWRIGHT_CACHE_DIR or TMPDIR to a directory of your own where programs may run",
            root ? tw_format(b->context, "the cache %s %s", root, cause) : "there is no cache",
            b->temporary);
}

void *tw_load_library(tw_context *context, const tw_compiler *compiler, const char *source) {
    const char *key = tw_format(context, "%s\n%s", compiler->identity, source);
    const char *temporary = tw_path_from(context, "TMPDIR", "");
    build b = {context,
               compiler,
               source,
               entry_name(context, key, ".so"),
               tw_open_cache(context),
               temporary ? temporary : P_tmpdir};
    (void)tw_cache_limit(context); // a bad setting fails now, while no library is open
    tw_error error = {TW_ERROR_TOOLCHAIN};
    tw_status status = b.cache ? load_through_cache(&b, &error) : TW_ERROR_TOOLCHAIN;
    // A cache that is read-only or full costs time, and no more.
    if (status == TW_ERROR_TOOLCHAIN) {
        bool is_cache_unfit = !b.cache || tw_is_noexec(b.cache) || access(b.cache, W_OK) != 0;
        if (is_cache_unfit && tw_make_directories(context, b.temporary) &&
            tw_is_noexec(b.temporary)) {
            fail_for_noexec(&b);
        }
        status = work_under(&b, b.temporary, compile_and_load, &error);
    }
    if (status != TW_OK) {
        tw_fail(context, status, TW_NOWHERE, "%s", error.message);
    }
    return b.library;
}
