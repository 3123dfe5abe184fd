#include "driver/cache_directory.h"

#include <dirent.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "driver/files.h"

enum { USUAL_MEGABYTES = 256, MOST_MEGABYTES = 1 << 30, ABANDONED_SECONDS = 3600 };

const char *tw_path_from(tw_context *context, const char *variable, const char *suffix) {
    const char *value = getenv(variable);
    return value && *value ? tw_format(context, "%s%s%s", *value == '/' ? "" : "./", value, suffix)
                           : NULL;
}

const char *tw_cache_root(tw_context *context) {
    const char *path = tw_path_from(context, "TILEWRIGHT_CACHE_DIR", "");
    path = path ? path : tw_path_from(context, "XDG_CACHE_HOME", "/tilewright");
    return path ? path : tw_path_from(context, "HOME", "/.cache/tilewright");
}

const char *tw_open_cache(tw_context *context) {
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    const char *root = tw_cache_root(context);
    const char *directory = root ? tw_format(context, "%s/kernels-v1", root) : NULL;
    struct stat status;
    if (!directory || !tw_make_directories(context, directory) || stat(directory, &status) != 0) {
        return NULL;
    }
    if (status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH))) {
        return directory;
    }
    if (!atomic_flag_test_and_set(&has_warned)) {
        (void)fprintf(stderr, "tilewright: other users can write to %s, so it is not used\n",
                      directory);
    }
    return NULL;
}

int64_t tw_cache_limit(tw_context *context) {
    const char *setting = getenv("TILEWRIGHT_CACHE_MEGABYTES");
    char *end = NULL;
    double megabytes = setting && *setting ? strtod(setting, &end) : (double)USUAL_MEGABYTES;
    if ((end && *end) || !(megabytes >= 0 && megabytes <= (double)MOST_MEGABYTES)) {
        tw_fail(context, TW_ERROR_ARGUMENT, TW_NOWHERE,
                "TILEWRIGHT_CACHE_MEGABYTES must be a number from 0 to %d, not '%s'",
                MOST_MEGABYTES, setting);
    }
    return (int64_t)(megabytes * 0x1p20);
}

typedef struct {
    const char *path;
    int64_t bytes;
    struct timespec used;
} entry;

typedef struct {
    tw_context *context;
    const char *directory;
    DIR *listing;
    entry *items;
    int count, capacity;
} survey;

static void list_entries(void *argument) {
    survey *s = argument;
    for (const struct dirent *found = NULL; (found = readdir(s->listing));) {
        const char *path = tw_format(s->context, "%s/%s", s->directory, found->d_name);
        struct stat status;
        if (lstat(path, &status) != 0) {
            continue;
        }
        if (strncmp(found->d_name, TW_UNFINISHED, strlen(TW_UNFINISHED)) == 0) {
            if (status.st_mtime < time(NULL) - ABANDONED_SECONDS && unlink(path) != 0) {
                tw_remove_directory(path);
            }
        } else if (S_ISREG(status.st_mode)) {
            TW_PUSH(s->context, s, (entry){path, status.st_size, status.st_mtim});
        }
    }
}

static int latest_first(const void *left, const void *right) {
    struct timespec a = ((const entry *)left)->used;
    struct timespec b = ((const entry *)right)->used;
    return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec) - (a.tv_sec > b.tv_sec)
                                : (int)(b.tv_nsec - a.tv_nsec);
}

void tw_trim_cache(tw_context *context, const char *directory) {
    int64_t room = tw_cache_limit(context);
    survey s = {context, directory, opendir(directory)};
    if (!s.listing) {
        return;
    }
    tw_error error;
    tw_status status = tw_try(context, &error, list_entries, &s);
    closedir(s.listing);
    if (status != TW_OK || s.count == 0) {
        return;
    }
    qsort(s.items, (size_t)s.count, sizeof *s.items, latest_first);
    for (int i = 0; i < s.count; i++) {
        room -= s.items[i].bytes;
        if (room < 0) {
            unlink(s.items[i].path);
        }
    }
}
