#include "base/fs.h"
#include "base/mem.h"
#include "base/root.h"
#include "base/text.h"
#include "base/walk.h"
#include "cli/print.h"
#include "cli/probe/transfer.h"
#include "cli/route.h"
#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct upload {
    struct cox_client *client;
    const char *route, *shown;
    int fd;
    off_t start;        /* -1 if it cannot be read twice */
    int64_t size_bytes; /* -1 if unknown */
};

static void add_mode(struct cox_buf *route, mode_t mode)
{
    char text[8];
    snprintf(text, sizeof(text), "%o", mode & 0777);
    cox_route_param(route, "mode", text);
}

/* The body is left unfinished after a failure, and so the job never sees any of it. */
static int send_body(const struct upload *upload, struct cox_error *err)
{
    struct cox_progress progress = cox_progress_start(upload->shown, 0, upload->size_bytes);
    progress.enabled &= !isatty(upload->fd);
    char *chunk = cox_realloc(NULL, COX_TRANSFER_CHUNK, 1);
    int64_t done = 0;
    int result = 0;
    for (ssize_t count = 1; count > 0 && result == 0; done += count) {
        count = cox_read_all(upload->fd, chunk, COX_TRANSFER_CHUNK);
        if (count < 0)
            result = cox_fail_errno(err, "cannot read '%s'", upload->shown);
        else if (count == 0 && done < upload->size_bytes)
            result = cox_fail(err, EBUSY, "'%s' shrank while it was being sent", upload->shown);
        else
            result = cox_client_send(upload->client, chunk, (size_t)count, err);
        cox_progress_update(&progress, done);
    }
    cox_progress_finish(&progress);
    free(chunk);
    return result;
}

static int send_once(const struct upload *upload, struct cox_error *err)
{
    if (cox_client_begin(upload->client, "PUT", upload->route, COX_BODY_CHUNKED, err) < 0 ||
        send_body(upload, err) < 0 || cox_client_await(upload->client, err) < 0)
        return -1;
    json_t *reply = cox_client_read_json(upload->client, err);
    int result = reply ? 0 : -1;
    json_decref(reply);
    return result;
}

/* Takes `fd`. With `own_mode` a new file gets the mode of the local one. */
static int put_file(int fd, const char *shown, bool own_mode,
                    const struct cox_job_path *destination, struct cox_error *err)
{
    struct stat status;
    struct cox_buf route = cox_job_path_route(destination, "file");
    struct upload upload = {destination->client, NULL, shown, fd, .start = -1, .size_bytes = -1};
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
        upload.start = lseek(fd, 0, SEEK_CUR);
        upload.size_bytes = status.st_size - upload.start;
        if (own_mode)
            add_mode(&route, status.st_mode);
    }
    upload.route = route.data;
    int result = 0;
    while ((result = send_once(&upload, err)) < 0 && upload.start >= 0 &&
           cox_client_should_repeat(upload.client, err))
        lseek(fd, upload.start, SEEK_SET);
    cox_buf_free(&route);
    close(fd);
    return result;
}

/* A link if there is a target, and otherwise a directory. */
static int put_bodiless(const struct cox_job_path *destination, mode_t mode, const char *target,
                        struct cox_error *err)
{
    struct cox_buf route = cox_job_path_route(destination, "file");
    cox_route_param(&route, target ? "target" : "directory", target ? target : "1");
    add_mode(&route, mode);
    json_t *reply = cox_client_insist(destination->client, "PUT", route.data, NULL, err);
    int result = reply ? 0 : -1;
    json_decref(reply);
    cox_buf_free(&route);
    return result;
}

static int put_entry(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    struct cox_job_path destination = cox_job_path_below(arg, entry->path);
    mode_t mode = entry->status.st_mode;
    int result = 0;
    if (S_ISDIR(mode)) {
        result = put_bodiless(&destination, mode, NULL, err);
    } else if (S_ISLNK(mode)) {
        char *target = cox_link_target(entry->dir, entry->name);
        result = target ? put_bodiless(&destination, mode, target, err)
                        : cox_fail_errno(err, "cannot read '%s'", entry->path);
        free(target);
    } else if (S_ISREG(mode)) {
        struct stat status;
        int fd = cox_open_regular(entry->dir, entry->name, entry->path, &status, err);
        result = fd < 0 ? -1 : put_file(fd, entry->path, true, &destination, err);
    } else {
        cox_print_note("'%s' is left out: it is not a file, a directory or a link", entry->path);
    }
    cox_job_path_free(&destination);
    return result;
}

/* Takes `fd`. */
static int put_directory(int fd, mode_t mode, struct cox_job_path *destination,
                         struct cox_error *err)
{
    json_t *made = NULL;
    if (put_bodiless(destination, mode, NULL, err) == 0)
        made = cox_job_path_stat(destination, true, err);
    char *path = cox_json_dup(made, "path");
    struct cox_walk walk = {.visit = put_entry, .arg = destination};
    cox_walk_avoid(&walk, cox_client_home(destination->client)->dir);
    if (path && cox_entry_is_local(made, path)) /* it may lie inside its own source */
        cox_walk_avoid(&walk, path);
    int result = made ? cox_walk_run(&walk, fd, ".", err) : -1;
    free(path);
    json_decref(made);
    close(fd);
    return result;
}

/* Takes `fd`. */
static int put_opened(int fd, const char *source, struct cox_job_path *destination,
                      struct cox_error *err)
{
    struct stat status = {0};
    fstat(fd, &status);
    json_t *existing = cox_job_path_stat(destination, true, err);
    bool is_same = cox_entry_is_local(existing, source);
    json_decref(existing);
    if (is_same) {
        close(fd);
        cox_print_note("'%s' is the job's own, so there is nothing to copy", source);
        return 0;
    }
    return S_ISDIR(status.st_mode) ? put_directory(fd, status.st_mode, destination, err)
                                   : put_file(fd, source, true, destination, err);
}

static bool means_directory(const struct cox_job_path *destination)
{
    if (!*destination->path || cox_ends_with(destination->path, "/"))
        return true;
    struct cox_error ignored; /* the put itself will meet any that matters */
    json_t *entry = cox_job_path_stat(destination, true, &ignored);
    bool is_dir = cox_entry_is_dir(entry);
    json_decref(entry);
    return is_dir;
}

int cox_upload(const char *source, const struct cox_job_path *destination, struct cox_error *err)
{
    bool is_stdin = cox_streq(source, "-");
    bool into = means_directory(destination);
    if (is_stdin && into) {
        cox_fail(err, EISDIR, "standard input needs a file name to arrive under");
        return cox_error_hint(err, "write it as in `cox put - %s:input.dat`", destination->job);
    }
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                      : open(source, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return cox_fail_errno(err, "cannot read '%s'", source);
    if (is_stdin)
        return put_file(fd, "standard input", false, destination, err);
    char *name = into ? cox_last_name(source) : NULL;
    struct cox_job_path target = cox_job_path_below(destination, name ? name : ".");
    if (!name)
        cox_str_replace(&target.path, destination->path);
    int result = put_opened(fd, source, &target, err);
    cox_job_path_free(&target);
    free(name);
    return result;
}
