/* `cox trace import` and `export`. A file is replaced only once the new one is whole, unless it is
 * fed by a pipe, which may never end. */
#include "cli/trace/commands.h"

#include "base/draft.h"
#include "base/fs.h"
#include "base/text.h"
#include "cli/trace/feed.h"
#include "timeline/format/formats.h"
#include "timeline/store/store_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct target {
    const char *path;
    struct cox_draft draft;
    int fd, dir;
    bool named; /* the file has its name, or is no file of ours */
    struct cox_slice_sink sink;
    bool name_early;
};

static int open_target(struct target *target, const char *source, struct cox_error *err)
{
    struct stat old;
    struct stat input;
    bool exists = stat(target->path, &old) == 0;
    target->dir = target->draft.fd = target->fd = -1;
    if (exists && stat(source, &input) == 0 && input.st_dev == old.st_dev &&
        input.st_ino == old.st_ino)
        return cox_fail(err, EINVAL, "'%s' is the very file that is being read", target->path);
    if (exists && !S_ISREG(old.st_mode)) {
        target->named = true;
        target->fd = open(target->path, O_WRONLY | O_CLOEXEC);
        return target->fd < 0 ? cox_fail_errno(err, "cannot write '%s'", target->path) : 0;
    }
    char *dir = cox_path_dir(target->path);
    target->dir = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    free(dir);
    if (target->dir < 0)
        return cox_fail_errno(err, "cannot write '%s'", target->path);
    if (cox_draft_open(&target->draft, target->dir, cox_path_base(target->path), target->path, err))
        return -1;
    target->fd = fcntl(target->draft.fd, F_DUPFD_CLOEXEC, 0);
    return target->fd < 0 ? cox_fail_errno(err, "cannot write '%s'", target->path) : 0;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct target *target = arg;
    if (target->sink.take(target->sink.arg, slice, err) < 0)
        return -1;
    if (target->named || !(slice->last || target->name_early))
        return 0;
    mode_t mask = umask(0);
    umask(mask);
    target->named = true;
    return cox_draft_commit(&target->draft, 0666 & ~mask, NULL, slice->last, err);
}

static int fill_target(struct target *target, const struct cox_trace_request *request,
                       struct cox_error *err)
{
    target->name_early = cox_trace_is_stream(request);
    return cox_trace_feed(request, (struct cox_slice_sink){take, target}, err);
}

static void close_target(struct target *target)
{
    if (target->dir >= 0) {
        cox_draft_close(&target->draft);
        close(target->dir);
    }
    if (target->fd >= 0)
        close(target->fd);
}

int cox_command_trace_import(struct cox_client *client, const struct cox_args *args,
                             struct cox_error *err)
{
    (void)client;
    struct cox_trace_request request;
    struct target target = {.path = cox_args_value(args, "output")};
    if (!target.path || cox_streq(target.path, "-"))
        return cox_usage_error(args, "name the store's file with -o");
    int code = cox_trace_request_parse(args, &request);
    if (code)
        return code;
    code = open_target(&target, request.source, err);
    if (code == 0 && target.named)
        code =
            cox_fail(err, EINVAL, "a store must be a regular file, and '%s' is not", target.path);
    if (code == 0) {
        struct cox_store_writer *writer = cox_store_writer_create(target.fd, target.path);
        target.sink = cox_store_writer_sink(writer);
        code = fill_target(&target, &request, err);
        cox_store_writer_destroy(writer);
    }
    close_target(&target);
    cox_trace_request_free(&request);
    return code;
}

static const struct cox_export_format *choose_format(const char *name, const char *path)
{
    for (const struct cox_export_format *const *format = cox_export_formats; *format; format++) {
        if (name ? cox_streq(name, (*format)->name)
                 : path && cox_ends_with(path, (*format)->suffix))
            return *format;
    }
    return name ? NULL : cox_export_formats[0];
}

int cox_command_trace_export(struct cox_client *client, const struct cox_args *args,
                             struct cox_error *err)
{
    (void)client;
    struct cox_trace_request request;
    const char *path = cox_args_value(args, "output");
    const char *name = cox_args_value(args, "format");
    const struct cox_export_format *format = choose_format(name, path);
    if (!format)
        return cox_usage_error(args, "--format takes paje, chrome or csv, not '%s'", name);
    if (path && (cox_ends_with(path, ".gz") || cox_ends_with(path, ".zst")))
        return cox_usage_error(args, "an export is not compressed; leave out -o, and pipe it");
    int code = cox_trace_request_parse(args, &request);
    if (code)
        return code;
    struct target target = {.path = path, .dir = -1};
    if (!path || cox_streq(path, "-")) {
        target.path = "standard output";
        target.named = true;
        target.fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    } else {
        code = open_target(&target, request.source, err);
    }
    if (code == 0) {
        target.sink = (struct cox_slice_sink){format->take, format->create(target.fd, target.path)};
        code = fill_target(&target, &request, err);
        format->destroy(target.sink.arg);
    }
    close_target(&target);
    cox_trace_request_free(&request);
    return code;
}
