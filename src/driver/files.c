#include "driver/files.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

char *tw_read_file(tw_context *context, const char *path, size_t *size) {
    struct stat status;
    if (stat(path, &status) != 0) {
        return NULL;
    }
    char *data = TW_NEW(context, char, status.st_size + 1);
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return NULL;
    }
    *size = fread(data, 1, (size_t)status.st_size, file);
    (void)fclose(file);
    return data;
}

bool tw_append_to_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "abe");
    if (!file) {
        return false;
    }
    bool is_written = fwrite(data, 1, size, file) == size;
    return fclose(file) == 0 && is_written;
}

bool tw_make_directories(tw_context *context, const char *path) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        mkdir(tw_copy_string(context, path, (size_t)(slash - path)), S_IRWXU);
    }
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
}

bool tw_is_noexec(const char *path) {
    struct statvfs status;
    return statvfs(path, &status) == 0 && status.f_flag & ST_NOEXEC;
}

void tw_remove_directory(const char *path) {
    DIR *directory = opendir(path);
    if (!directory) {
        return;
    }
    int descriptor = dirfd(directory);
    for (const struct dirent *entry = NULL; (entry = readdir(directory));) {
        if (descriptor >= 0) {
            unlinkat(descriptor, entry->d_name, 0);
        }
    }
    closedir(directory);
    rmdir(path);
}
