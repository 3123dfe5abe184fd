#include "runtime/cache.h"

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
#include "runtime/cache_directory.h"
#include "runtime/files.h"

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
    char *workplace = (char *)tw_format(b->context, "%s/" TW_UNFINISHED "XXXXXX", parent);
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
    const char *name =
        entry_name(context, tw_format(context, "%s\n%s", compiler->identity, source), ".so");
    const char *directory = tw_open_cache(context);
    (void)tw_cache_limit(context); // a bad setting fails now, while no library is open
    build b = {context, compiler, source};
    tw_error error = {TW_ERROR_TOOLCHAIN};
    if (directory) {
        const char *entry = tw_format(context, "%s/%s", directory, name);
        b.library =
            read_intact(context, entry, &(size_t){0}) ? dlopen(entry, RTLD_NOW | RTLD_LOCAL) : NULL;
        if (b.library) {
            return b.library;
        }
        error.status = build_under(&b, directory, name, true, &error);
        tw_trim_cache(context, directory);
    }
    // A cache that is read-only, full or mounted noexec costs time, and no more.
    if (error.status == TW_ERROR_TOOLCHAIN) {
        const char *temporary = tw_path_from(context, "TMPDIR", "");
        error.status = build_under(&b, temporary ? temporary : P_tmpdir, name, false, &error);
    }
    if (error.status != TW_OK) {
        tw_fail(context, error.status, TW_NOWHERE, "%s", error.message);
    }
    return b.library;
}
