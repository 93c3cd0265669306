/* The process of a copy on one host: it unpacks its input, or packs files onto its output. It
 * starts in the home directory, and gives the reason for a failure on standard error. */
#include "agent/fanout/core.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/parcel.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 256 << 10 };

static struct cox_unpacker *open_destination(const char *path, const json_t *into,
                                             struct cox_error *err)
{
    struct stat status;
    bool is_directory = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    if (cox_ends_with(path, "/") || (json_is_boolean(into) ? json_is_true(into) : is_directory)) {
        if (is_directory || mkdir(path, 0777) == 0 || errno == EEXIST)
            return cox_unpacker_create(path, NULL, err);
        cox_fail_errno(err, "cannot create the directory '%s'", path);
        return NULL;
    }
    char *dir = cox_path_dir(path);
    struct cox_unpacker *unpacker = cox_unpacker_create(dir, cox_path_base(path), err);
    free(dir);
    return unpacker;
}

static int receive(const char *destination, const json_t *into, struct cox_error *err)
{
    struct cox_unpacker *unpacker = open_destination(destination, into, err);
    struct cox_buf input = {0};
    int result = unpacker ? 1 : -1;
    while (result > 0) {
        ssize_t count = read(STDIN_FILENO, cox_buf_reserve(&input, READ_BYTES), READ_BYTES);
        if (count > 0)
            cox_buf_commit(&input, (size_t)count);
        result = count > 0 ? cox_unpacker_take(unpacker, &input, err)
                           : cox_fail(err, EBADMSG, "the copy was cut short");
    }
    cox_buf_free(&input);
    cox_unpacker_destroy(unpacker);
    return result;
}

/* Wildcards count in the last name, unless a file has that very name. */
static void expand(const char *source, struct cox_strv *paths)
{
    const char *pattern = cox_path_base(source);
    char *parent = cox_path_dir(source);
    size_t before = paths->count;
    DIR *dir = strpbrk(pattern, "*?[") && access(source, F_OK) < 0 ? opendir(parent) : NULL;
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (!cox_streq(entry->d_name, ".") && !cox_streq(entry->d_name, "..") &&
            fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0)
            cox_strv_take(paths, cox_path_join(parent, entry->d_name));
    }
    if (dir)
        closedir(dir);
    if (paths->count == before)
        cox_strv_add(paths, source);
    free(parent);
}

static int send_files(const struct cox_strv *sources, struct cox_error *err)
{
    struct cox_strv paths = {0}, left_out = {0};
    for (size_t i = 0; i < sources->count; i++)
        expand(sources->items[i], &paths);
    struct cox_packer *packer = cox_packer_create(&paths, &left_out, err);
    for (size_t i = 0; i < left_out.count; i++)
        dprintf(STDERR_FILENO, "'%s' is left out: it is not a file, a directory or a link\n",
                left_out.items[i]);
    struct cox_buf output = {0};
    int result = packer ? 1 : -1;
    while (result > 0) {
        result = cox_packer_next(packer, &output, err);
        if (cox_write_all(STDOUT_FILENO, output.data, output.size) < 0)
            result = cox_fail_errno(err, "cannot send");
        cox_buf_truncate(&output, 0);
    }
    cox_buf_free(&output);
    cox_packer_destroy(packer);
    cox_strv_free(&paths);
    cox_strv_free(&left_out);
    return result;
}

int cox_copy_main(const json_t *order)
{
    struct cox_error err;
    struct cox_strv sources = {0};
    char *destination = cox_json_dup(order, "destination");
    int result = 0;
    if (destination)
        result = receive(destination, json_object_get(order, "into"), &err);
    else if (cox_json_to_strv(json_object_get(order, "sources"), &sources))
        result = send_files(&sources, &err);
    else
        result = cox_fail(&err, ENOTSUP, "this host's agent does not know the operation");
    if (result < 0)
        dprintf(STDERR_FILENO, "%s%s%s\n", err.message, *err.hint ? "; " : "", err.hint);
    cox_strv_free(&sources);
    free(destination);
    return result < 0;
}
