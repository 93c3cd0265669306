/* A directory's small files come in one tar stream. Its large ones are only named there, and are
 * then fetched one by one, so that each can be resumed. */
#include "base/fs.h"
#include "base/mem.h"
#include "base/tar.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/probe/transfer.h"
#include "cli/route.h"
#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGE_FILE_BYTES = 8 << 20 };

struct tree {
    const struct cox_job_path *source;
    struct cox_root root;
    struct cox_strv large;
    struct cox_progress progress;
    int64_t done_bytes;
};

static ssize_t read_stream(void *arg, void *data, size_t size, struct cox_error *err)
{
    struct tree *tree = arg;
    ssize_t count = cox_client_read(tree->source->client, data, size, err);
    if (count > 0)
        cox_progress_update(&tree->progress, tree->done_bytes += count);
    return count;
}

static int unpack(struct tree *tree, struct cox_error *err)
{
    struct cox_buf route = cox_job_path_route(tree->source, "tar");
    cox_route_param_int(&route, "omit_over", LARGE_FILE_BYTES);
    cox_route_param(&route, "exclude", tree->root.real_path);
    cox_strv_free(&tree->large);
    if (cox_job_path_request(tree->source, &route, err) < 0)
        return -1;
    tree->done_bytes = 0;
    tree->progress = cox_progress_start(*tree->source->path ? tree->source->path : ".", 0, -1);
    struct cox_tar_reader *reader = cox_tar_reader_create(read_stream, tree);
    struct cox_tar_entry entry;
    mode_t mask = cox_own_umask();
    int result = 0;
    while (result >= 0 && (result = cox_tar_next(reader, &entry, err)) > 0) {
        const char *slash = strchr(entry.path, '/'); /* the directory's own name comes first */
        if (!slash)
            continue;
        entry.path = slash + 1;
        entry.mode &= ~mask;
        if (entry.type == COX_TAR_OMITTED)
            cox_strv_add(&tree->large, entry.path);
        else
            result = cox_tar_extract(reader, &entry, &tree->root, err);
    }
    cox_tar_reader_destroy(reader);
    cox_progress_finish(&tree->progress);
    return result;
}

static bool is_current(const struct cox_job_path *source, const struct cox_place *place)
{
    struct cox_error ignored;
    struct stat status;
    int fd = cox_open_regular(place->dir, place->name, place->name, &status, &ignored);
    if (fd < 0)
        return false;
    bool current = cox_download_is_current(source, fd, status.st_size);
    close(fd);
    return current;
}

static int fetch_large(const struct tree *tree, const char *path, struct cox_error *err)
{
    struct cox_place place;
    if (cox_root_locate(&tree->root, path, COX_MAKE_PARENTS, &place, err) < 0)
        return -1;
    struct cox_job_path source = cox_job_path_below(tree->source, path);
    char *shown = cox_path_join(tree->root.path, path);
    int result = 0;
    if (!is_current(&source, &place))
        result = cox_download_file(&source, place.dir, place.name, shown, err);
    free(shown);
    cox_job_path_free(&source);
    close(place.dir);
    return result < 0 && err->code != ENOENT ? -1 : 0; /* the job may remove files meanwhile */
}

static int fill_directory(const struct cox_job_path *source, const char *path,
                          struct cox_error *err)
{
    struct tree tree = {.source = source};
    int result = cox_root_open(&tree.root, path, err);
    if (result == 0) {
        while ((result = unpack(&tree, err)) < 0 && cox_client_should_repeat(source->client, err))
            continue;
    }
    for (size_t i = 0; i < tree.large.count && result == 0; i++)
        result = fetch_large(&tree, tree.large.items[i], err);
    cox_strv_free(&tree.large);
    cox_root_close(&tree.root);
    return result;
}

/* A new directory gets its name last, so the same command means the same after an interruption. */
static int get_directory(const struct cox_job_path *source, const json_t *entry, const char *path,
                         struct cox_error *err)
{
    if (access(path, F_OK) == 0)
        return fill_directory(source, path, err);
    char *parent = cox_path_dir(path);
    char *name = cox_partial_name(cox_path_base(path));
    char *partial = cox_path_join(parent, name);
    mode_t mode = (mode_t)cox_json_int(entry, "mode", 0777) & 0777;
    int result = 0;
    if (mkdir(partial, mode | S_IRWXU) < 0 && errno != EEXIST)
        result = cox_fail_errno(err, "cannot create the directory '%s'", path);
    else if (fill_directory(source, partial, err) < 0)
        result = -1;
    else if (rename(partial, path) < 0)
        result = cox_fail_errno(err, "cannot rename '%s' to '%s'", partial, path);
    if (result < 0)
        rmdir(partial); /* unless something has arrived */
    free(partial);
    free(name);
    free(parent);
    return result;
}

static int get_file(const struct cox_job_path *source, const char *path, struct cox_error *err)
{
    char *real = realpath(path, NULL); /* a link to the file stays a link */
    char *parent = cox_path_dir(real ? real : path);
    struct cox_root dir;
    int result = cox_root_open(&dir, parent, err);
    if (result == 0)
        result = cox_download_file(source, dir.fd, cox_path_base(real ? real : path), path, err);
    cox_root_close(&dir);
    free(parent);
    free(real);
    return result;
}

static char *choose_path(const struct cox_job_path *source, bool is_dir, const char *destination)
{
    char *name = cox_last_name(source->path);
    struct stat status;
    char *path = NULL;
    if (!destination) {
        path = name ? cox_strdup(name) : cox_strdupf("job-%s", source->job);
    } else if (stat(destination, &status) == 0 ? S_ISDIR(status.st_mode)
                                               : !is_dir && cox_ends_with(destination, "/")) {
        path = cox_path_join(destination, name ? name : ".");
    } else {
        path = cox_strdup(destination);
        for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
            path[end - 1] = '\0';
    }
    free(name);
    return path;
}

static int get_to_path(const struct cox_job_path *source, const json_t *entry,
                       const char *destination, struct cox_error *err)
{
    bool is_dir = cox_entry_is_dir(entry);
    char *path = choose_path(source, is_dir, destination);
    int result = 0;
    /* A copy in its place would cut the job off from a file that it has open. */
    if (cox_entry_is_local(entry, path))
        cox_print_note("'%s' is the job's own %s, so there is nothing to copy", path,
                       is_dir ? "directory" : "file");
    else
        result = is_dir ? get_directory(source, entry, path, err) : get_file(source, path, err);
    free(path);
    return result;
}

int cox_download(const struct cox_job_path *source, const char *destination, struct cox_error *err)
{
    json_t *entry = cox_job_path_stat(source, true, err);
    if (!entry)
        return -1;
    int result = 0;
    int fd = destination ? cox_open_stream(destination) : -1;
    if (fd < 0) {
        result = get_to_path(source, entry, destination, err);
    } else if (cox_entry_is_dir(entry)) {
        struct cox_buf route = cox_job_path_route(source, "tar");
        result = cox_download_archive(source, &route, destination, err);
    } else {
        result = cox_download_stream(source, fd, err);
    }
    if (fd >= 0)
        close(fd);
    json_decref(entry);
    return result;
}
