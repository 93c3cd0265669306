/* No job names the directory until it is whole, so the files need no drafts. Errors are for
 * members, and so name no path. */
#include "server/portal/apps_intake.h"

#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

void cox_intake_close(struct cox_intake *intake)
{
    if (intake->is_open)
        close(intake->fd);
    intake->is_open = false;
}

static int put(struct cox_intake *intake, const char *data, size_t size)
{
    intake->left_bytes -= (int64_t)size;
    return cox_write_all(intake->fd, data, size);
}

static int open_next(struct cox_intake *intake)
{
    const struct cox_app_input *input = &intake->order->inputs[intake->next];
    struct cox_error err;
    if (!intake->next && cox_dir_make(intake->dir, 0700, &err) < 0) {
        errno = err.code;
        return -1;
    }
    char *path = cox_path_join(intake->dir, input->file);
    intake->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    free(path);
    intake->is_open = intake->fd >= 0;
    intake->left_bytes = input->size_bytes;
    struct cox_buf text = {0};
    int result = intake->is_open ? 0 : -1;
    if (result == 0 && cox_json_to_buf(input->text, &text))
        result = put(intake, text.data, text.size);
    cox_buf_free(&text);
    return result;
}

/* The directory, the one above it, and the home in which that may be new. */
static void sync_names(const char *path)
{
    char *dir = cox_strdup(path);
    for (int level = 0; level < 3; level++) {
        int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0) {
            cox_dir_sync(fd);
            close(fd);
        }
        char *parent = cox_path_dir(dir);
        free(dir);
        dir = parent;
    }
    free(dir);
}

int cox_intake_write(struct cox_intake *intake, const char *data, size_t size, bool last,
                     struct cox_error *err)
{
    const struct cox_app_order *order = intake->order;
    for (; intake->next < order->input_count; intake->next++) {
        const char *field = order->inputs[intake->next].field;
        bool failed = !intake->is_open && open_next(intake) < 0;
        size_t share = (size_t)COX_MIN((int64_t)size, intake->left_bytes);
        if (failed || put(intake, data, share) < 0 ||
            (!intake->left_bytes && fsync(intake->fd) < 0))
            return cox_fail_errno(err, "the server cannot keep the input '%s'", field);
        data += share;
        size -= share;
        if (intake->left_bytes && last)
            return cox_fail(err, EINVAL, "the request ends %lld bytes short of the input '%s'",
                            (long long)intake->left_bytes, field);
        if (intake->left_bytes)
            return 0;
        cox_intake_close(intake);
    }
    if (size)
        return cox_fail(err, EINVAL, "the request has more bytes than its 'inputs' announce");
    if (last && order->input_count)
        sync_names(intake->dir);
    return 0;
}
