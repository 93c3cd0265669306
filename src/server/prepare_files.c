#include "server/prepare_files.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/placeholder.h"
#include "model/task.h"
#include "model/warning.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each look may be a round trip to a file server. Later tasks find out when they start. */
enum { MAX_FILES_CHECKED = 1000 };

static int check_regular(const struct stat *status)
{
    if (S_ISREG(status->st_mode))
        return 0;
    errno = S_ISDIR(status->st_mode) ? EISDIR : ESPIPE;
    return -1;
}

int cox_prepare_read(const char *path, size_t most_bytes, struct cox_buf *out, int64_t *size_bytes)
{
    /* Looked at first, since even opening a device can have an effect. */
    struct stat status;
    if (stat(path, &status) < 0 || check_regular(&status) < 0)
        return -1;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return -1;
    ssize_t count = -1;
    if (fstat(fd, &status) == 0 && check_regular(&status) == 0) {
        size_t size = COX_MIN((size_t)status.st_size, most_bytes);
        count = cox_read_all(fd, cox_buf_reserve(out, size), size);
    }
    int code = errno;
    close(fd);
    errno = code;
    if (count < 0)
        return -1;
    cox_buf_commit(out, (size_t)count);
    *size_bytes = status.st_size;
    return 0;
}

int cox_prepare_missing(struct cox_proposal *proposal, const struct cox_error *err)
{
    const struct cox_spec *spec = proposal->spec;
    if (!spec->hold && !spec->dependencies.count && !spec->dependencies.singleton)
        return -1;
    cox_warn(&proposal->submission->warnings, "%s; it must be there when the job starts",
             err->message);
    return 0;
}

enum need { DIRECTORY, FILE_TO_READ, ANYTHING };

/* Takes `path`. */
static int check_path(const char *role, char *path, enum need need, struct cox_error *err)
{
    struct stat status;
    int code = stat(path, &status) < 0 ? errno : 0;
    if (!code && need != ANYTHING && S_ISDIR(status.st_mode) != (need == DIRECTORY))
        code = need == DIRECTORY ? ENOTDIR : EISDIR;
    if (!code && access(path, need == DIRECTORY ? X_OK : R_OK) < 0)
        code = errno;
    if (code)
        cox_fail(err, EINVAL, "cannot use %s '%s': %s", role, path, strerror(code));
    free(path);
    return code ? -1 : 0;
}

/* Before the job has an id and a host, a name that holds either is not known. */
static bool is_known(const struct cox_task *task, const char *pattern)
{
    struct cox_task other = *task;
    other.job++;
    other.host = "other";
    char *one = cox_task_expand_file(task, pattern);
    char *another = cox_task_expand_file(&other, pattern);
    bool same = cox_streq(one, another);
    free(one);
    free(another);
    return same;
}

/* Missing directories are made, so the nearest thing that exists decides. */
static int check_writable(const struct cox_task *task, const char *pattern, struct cox_error *err)
{
    char *dir_pattern = pattern ? cox_path_dir(pattern) : NULL;
    bool known = pattern && is_known(task, dir_pattern);
    free(dir_pattern);
    if (!known)
        return 0;
    char *path = cox_task_path(task, pattern);
    char *nearest = cox_strdup(path);
    int code = 0;
    while ((code = access(nearest, W_OK) < 0 ? errno : 0) == ENOENT) {
        char *parent = cox_path_dir(nearest);
        free(nearest);
        nearest = parent;
    }
    if (code) {
        cox_fail(err, EINVAL, "cannot write the output file '%s': %s at '%s'", pattern,
                 strerror(code), nearest);
        cox_error_hint(err, "name another with %s", pattern == task->spec->error ? "-e" : "-o");
    }
    free(nearest);
    free(path);
    return code ? -1 : 0;
}

static int check_task(const struct cox_task *task, struct cox_error *err)
{
    const struct cox_spec *spec = task->spec;
    if (check_path("the working directory", cox_task_workdir(task), DIRECTORY, err) < 0)
        return -1;
    if (spec->input && is_known(task, spec->input) &&
        check_path("the input", cox_task_path(task, spec->input), FILE_TO_READ, err) < 0)
        return -1;
    for (size_t i = 0; i < spec->in_files.count; i++) {
        const char *file = spec->in_files.items[i];
        if (is_known(task, file) &&
            check_path("the --in file", cox_task_path(task, file), ANYTHING, err) < 0)
            return -1;
    }
    return check_writable(task, spec->output, err) < 0 ? -1
                                                       : check_writable(task, spec->error, err);
}

static bool varies(const char *pattern)
{
    return pattern && strpbrk(pattern, "{%");
}

static int check_tasks(struct cox_proposal *proposal, struct cox_error *err)
{
    const struct cox_spec *spec = proposal->spec;
    bool differ = varies(spec->workdir) || varies(spec->input);
    for (size_t i = 0; i < spec->in_files.count; i++)
        differ |= varies(spec->in_files.items[i]);
    size_t most = differ ? COX_MAX(MAX_FILES_CHECKED / (spec->in_files.count + 1), 1) : 1;

    struct cox_strv values = {.items = cox_alloc(spec->columns.count, sizeof(char *)),
                              .count = spec->columns.count};
    struct cox_task task = {.spec = spec, .values = &values};
    char *row = proposal->submission->rows.data;
    int result = 0;
    for (uint32_t i = 0; result == 0 && i < COX_MIN(spec->array.count, most); i++) {
        row = cox_submission_row(row, &values);
        task.number = cox_array_number(&spec->array, i);
        result = check_task(&task, err);
    }
    free(values.items);
    if (result < 0 && differ && spec->kind != COX_PLAIN)
        cox_error_prefix(err, "task %u", task.number);
    return result < 0 ? cox_prepare_missing(proposal, err) : 0;
}

static int check_output(struct cox_proposal *proposal, char **pattern, bool *shared,
                        struct cox_error *err)
{
    if (!*pattern || cox_streq(*pattern, "/dev/null"))
        return 0;
    char *path = cox_task_path(&(struct cox_task){.spec = proposal->spec}, *pattern);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    free(path);
    if (cox_ends_with(*pattern, "/") || (exists && S_ISDIR(status.st_mode)))
        return cox_proposal_output_in_directory(proposal, pattern, err);
    *shared |= exists && !S_ISREG(status.st_mode); /* `cox logs` could not read it back */
    return 0;
}

/* So that the job's PWD holds no "..". */
static void tidy_workdir(struct cox_spec *spec)
{
    if (cox_streq(spec->workdir, spec->submit_dir) ||
        cox_has_placeholder(spec->workdir, &spec->columns))
        return;
    bool untidy = strstr(spec->workdir, "/.") || cox_ends_with(spec->workdir, "/");
    char *real = untidy ? realpath(spec->workdir, NULL) : NULL;
    if (real) {
        free(spec->workdir);
        spec->workdir = real;
    }
}

int cox_prepare_check_files(struct cox_proposal *proposal, struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    tidy_workdir(spec);
    if (check_tasks(proposal, err) < 0 ||
        check_output(proposal, &spec->output, &spec->output_shared, err) < 0 ||
        check_output(proposal, &spec->error, &spec->error_shared, err) < 0)
        return -1;
    if (cox_streq(spec->output, spec->error)) { /* a file, as we now know */
        cox_str_replace(&spec->error, NULL);
        spec->merge = true;
    }
    return 0;
}
