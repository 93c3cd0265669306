/* An archive is made as it is sent, so a broken transfer of one starts again. */
#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/root.h"
#include "base/text.h"
#include "cli/probe/transfer.h"
#include "cli/route.h"
#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int cox_open_stream(const char *destination)
{
    struct stat status;
    if (cox_streq(destination, "-") || cox_streq(destination, "/dev/stdout"))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (stat(destination, &status) < 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
        return -1;
    return open(destination, O_WRONLY | O_NOCTTY | O_CLOEXEC);
}

static int copy_answer(const struct cox_job_path *source, const char *route, int fd,
                       const char *shown, struct cox_error *err)
{
    struct cox_buf copy = {0};
    cox_buf_add_str(&copy, route);
    if (cox_job_path_request(source, &copy, err) < 0)
        return -1;
    struct cox_progress progress = cox_progress_start(shown, 0, -1);
    char *chunk = cox_realloc(NULL, COX_TRANSFER_CHUNK, 1);
    ssize_t count = 0;
    int64_t done = 0;
    while ((count = cox_client_read(source->client, chunk, COX_TRANSFER_CHUNK, err)) > 0) {
        if (cox_write_all(fd, chunk, (size_t)count) < 0) {
            count = cox_fail_errno(err, "cannot write '%s'", shown);
            break;
        }
        cox_progress_update(&progress, done += count);
    }
    cox_progress_finish(&progress);
    free(chunk);
    return (int)count;
}

static int save_in(const struct cox_job_path *source, const char *route, int dir, const char *path,
                   struct cox_error *err)
{
    int result = 0;
    do {
        struct cox_draft draft;
        result = cox_draft_open(&draft, dir, cox_path_base(path), path, err);
        if (result == 0)
            result = copy_answer(source, route, draft.fd, path, err);
        if (result == 0)
            result = cox_draft_commit(&draft, 0666 & ~cox_own_umask(), NULL, true, err);
        cox_draft_close(&draft);
    } while (result < 0 && cox_client_should_repeat(source->client, err));
    return result;
}

static int save(const struct cox_job_path *source, const char *route, const char *path,
                struct cox_error *err)
{
    struct cox_root dir;
    char *dir_path = cox_path_dir(path);
    int result = cox_root_open(&dir, dir_path, err);
    if (result == 0)
        result = save_in(source, route, dir.fd, path, err);
    cox_root_close(&dir);
    free(dir_path);
    return result;
}

int cox_download_archive(const struct cox_job_path *source, struct cox_buf *route,
                         const char *destination, struct cox_error *err)
{
    int fd = cox_open_stream(destination);
    /* The destination may lie in the very directory that is being packed. */
    char *real = realpath(cox_streq(destination, "-") ? "/proc/self/fd/1" : destination, NULL);
    cox_route_param(route, "exclude", real);
    int result = 0;
    if (fd < 0) {
        result = save(source, route->data, real ? real : destination, err);
    } else if (isatty(fd)) {
        cox_fail(err, EINVAL, "an archive is not written to a terminal");
        result = cox_error_hint(err, "give a file name, or pipe it into tar");
    } else {
        result = copy_answer(source, route->data, fd, "the archive", err);
    }
    if (fd >= 0)
        close(fd);
    free(real);
    cox_buf_free(route);
    return result;
}
