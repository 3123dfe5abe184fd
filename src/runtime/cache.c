#include "runtime/cache.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sha256.h"
#include "base/text.h"
#include "runtime/files.h"

// The value of the variable with a suffix, as a path that no program can take for an option.
static const char *path_from(tw_context *context, const char *variable, const char *suffix) {
    const char *value = getenv(variable);
    return value && *value ? tw_format(context, "%s%s%s", *value == '/' ? "" : "./", value, suffix)
                           : NULL;
}

static const char *cache_directory(tw_context *context) {
    const char *path = path_from(context, "TILEWRIGHT_CACHE_DIR", "");
    path = path ? path : path_from(context, "XDG_CACHE_HOME", "/tilewright");
    return path ? path : path_from(context, "HOME", "/.cache/tilewright");
}

static const char *read_intact(tw_context *context, const char *entry, size_t *size) {
    const char *data = tw_read_file(context, entry, size);
    if (!data || *size < TW_DIGEST_LENGTH) {
        return NULL;
    }
    *size -= TW_DIGEST_LENGTH;
    tw_digest digest = tw_sha256(data, *size);
    return memcmp(digest.hex, data + *size, TW_DIGEST_LENGTH) == 0 ? data : NULL;
}

static const char *entry_path(tw_context *context, const char *key, const char *suffix) {
    const char *directory = cache_directory(context);
    tw_digest digest = tw_sha256(key, strlen(key));
    return directory ? tw_format(context, "%s/%s%s", directory, digest.hex, suffix) : NULL;
}

const char *tw_read_cached(tw_context *context, const char *key, const char *suffix, size_t *size) {
    const char *entry = entry_path(context, key, suffix);
    return entry ? read_intact(context, entry, size) : NULL;
}

void tw_write_cached(tw_context *context, const char *key, const char *suffix, const char *data,
                     size_t size) {
    const char *entry = entry_path(context, key, suffix);
    if (!entry || !tw_make_directories(context, cache_directory(context))) {
        return;
    }
    char *aside = (char *)tw_format(context, "%s-XXXXXX", entry);
    int file = mkstemp(aside);
    tw_digest digest = tw_sha256(data, size);
    if (file >= 0 &&
        (close(file) != 0 || !tw_append_to_file(aside, data, size) ||
         !tw_append_to_file(aside, digest.hex, TW_DIGEST_LENGTH) || rename(aside, entry) != 0)) {
        unlink(aside);
    }
}

typedef struct {
    tw_context *context;
    const tw_compiler *compiler;
    const char *source;
    const char *workplace;
    const char *destination; // its name is unique to the source, since dlopen goes by name
    void *library;
} build;

static void build_and_load(void *argument) {
    build *b = argument;
    const char *built = tw_build_library(b->context, b->compiler, b->source, b->workplace);
    size_t size = 0;
    const char *data = tw_read_file(b->context, built, &size);
    tw_digest digest = tw_sha256(data ? data : "", size);
    if (!data || !tw_append_to_file(built, digest.hex, TW_DIGEST_LENGTH) ||
        rename(built, b->destination) != 0) {
        tw_fail(b->context, TW_ERROR_TOOLCHAIN, TW_NOWHERE, "cannot write %s: %s", b->destination,
                strerror(errno));
    }
    b->library = dlopen(b->destination, RTLD_NOW | RTLD_LOCAL);
    if (!b->library) {
        tw_fail(b->context, TW_ERROR_TOOLCHAIN, TW_NOWHERE, "cannot load a compiled kernel: %s",
                dlerror());
    }
}

static tw_status build_under(build *b, const char *parent, const char *name, bool keep,
                             tw_error *error) {
    char *workplace = (char *)tw_format(b->context, "%s/tilewright-build-XXXXXX", parent);
    b->workplace = workplace;
    if (!tw_make_directories(b->context, parent) || !mkdtemp(workplace)) {
        return tw_set_error(error, TW_ERROR_TOOLCHAIN, TW_NOWHERE,
                            "cannot make a directory in %s to compile in: %s", parent,
                            strerror(errno));
    }
    b->destination = tw_format(b->context, "%s/%s", keep ? parent : workplace, name);
    tw_status status = tw_try(b->context, error, build_and_load, b);
    tw_remove_directory(workplace);
    return status;
}

void *tw_load_library(tw_context *context, const tw_compiler *compiler, const char *source) {
    const char *key = tw_format(context, "%s\n%s", compiler->identity, source);
    tw_digest digest = tw_sha256(key, strlen(key));
    const char *name = tw_format(context, "%s.so", digest.hex);
    const char *directory = cache_directory(context);
    build b = {context, compiler, source};
    tw_error error = {TW_ERROR_TOOLCHAIN};
    if (directory) {
        const char *entry = tw_format(context, "%s/%s", directory, name);
        b.library =
            read_intact(context, entry, &(size_t){0}) ? dlopen(entry, RTLD_NOW | RTLD_LOCAL) : NULL;
        error.status = b.library ? TW_OK : build_under(&b, directory, name, true, &error);
    }
    // A cache that is read-only, full or mounted noexec costs time, and no more.
    if (error.status == TW_ERROR_TOOLCHAIN) {
        const char *temporary = path_from(context, "TMPDIR", "");
        error.status = build_under(&b, temporary ? temporary : P_tmpdir, name, false, &error);
    }
    if (error.status != TW_OK) {
        tw_fail(context, error.status, TW_NOWHERE, "%s", error.message);
    }
    return b.library;
}
