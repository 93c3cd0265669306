/* Receipts have fixed places in JOB_DIR/.received-N, by the run's id. Output is appended, as a
 * keeper would, so a write cannot simply be repeated. If a process dies between a write and the
 * note of it, the next one compares the file with what it would write, and skips what is there. */
#include "stage/receipt.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "stage/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { VERSION = 1, RECORD_BYTES = 256, RECORDS_IN_FILE = 256, PIECE_BYTES = 1 << 20 };
_Static_assert(sizeof(struct cox_receipt_record) <= RECORD_BYTES, "a record fits its place");

int cox_receipt_open(struct cox_receipt *receipt, const struct cox_task *task,
                     struct cox_error *err)
{
    *receipt = (struct cox_receipt){
        .task = task,
        .path = cox_strdupf("%s/.received-%" PRId64, task->job_dir, task->run / RECORDS_IN_FILE),
        .fd = -1,
        .offset = task->run % RECORDS_IN_FILE * RECORD_BYTES,
        .own_fds = {-1, -1}};
    receipt->fd = open(receipt->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (receipt->fd < 0 && errno == ENOENT) {
        if (cox_dir_make(task->job_dir, 0700, err) < 0)
            return -1;
        receipt->fd = open(receipt->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    }
    if (receipt->fd < 0)
        return cox_fail_errno(err, "cannot write '%s'", receipt->path);
    cox_stage_lock(receipt->fd, receipt->offset, F_WRLCK);
    if (pread(receipt->fd, &receipt->record, sizeof(receipt->record), receipt->offset) < 0)
        return cox_fail_errno(err, "cannot read '%s'", receipt->path);
    if (receipt->record.version > VERSION)
        return cox_fail(err, EPROTO, "'%s' was written by a newer version of cox", receipt->path);
    return 0;
}

int cox_receipt_save(struct cox_receipt *receipt, struct cox_error *err)
{
    struct cox_receipt_record record = receipt->record;
    record.version = VERSION;
    errno = ENOSPC; /* for a short write */
    if (pwrite(receipt->fd, &record, sizeof(record), receipt->offset) != sizeof(record))
        return cox_fail_errno(err, "cannot write '%s'", receipt->path);
    return 0;
}

void cox_receipt_close(struct cox_receipt *receipt)
{
    int fds[] = {receipt->fd, receipt->own_fds[0], receipt->own_fds[1]};
    for (size_t i = 0; i < COX_COUNT(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    free(receipt->path);
}

static int fail_to_write(const char *path, struct cox_error *err)
{
    return cox_fail_errno(err, "cannot write output to '%s'", path);
}

static int open_to_append(const char *path, mode_t mask, bool truncate, struct cox_error *err)
{
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    flags |= truncate ? O_TRUNC : 0;
    mode_t own_mask = umask(mask);
    int fd = open(path, flags, 0666);
    if (fd < 0 && errno == ENOENT) {
        char *dir = cox_path_dir(path);
        int made = cox_dir_make(dir, 0777, err);
        free(dir);
        errno = made < 0 ? err->code : 0;
        fd = made < 0 ? -1 : open(path, flags, 0666);
    }
    umask(own_mask);
    return fd < 0 ? fail_to_write(path, err) : fd;
}

static int open_own(struct cox_receipt *receipt, enum cox_output stream,
                    const struct cox_output_plan *plan, struct cox_error *err)
{
    struct cox_receipt_record *record = &receipt->record;
    if (receipt->own_fds[stream] >= 0)
        return 0;
    mode_t mask = plan->lazy ? 077 : receipt->task->spec->inherited.umask;
    int fd = open_to_append(plan->path, mask, plan->truncate && !record->opened[stream], err);
    if (fd < 0)
        return -1;
    receipt->own_fds[stream] = fd;
    if (!record->opened[stream]) {
        int64_t size = COX_MAX(lseek(fd, 0, SEEK_END), 0);
        record->extents[stream] = (struct cox_extent){size, size};
    }
    record->opened[stream] = true;
    return 0;
}

static bool is_fifo(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

int cox_receipt_begin_output(struct cox_receipt *receipt, struct cox_error *err)
{
    int result = 0;
    for (enum cox_output stream = COX_STDOUT; stream <= COX_STDERR && result == 0; stream++) {
        struct cox_output_plan plan = cox_task_output(receipt->task, stream);
        if (plan.path && !plan.lazy && !receipt->record.opened[stream])
            result = open_own(receipt, stream, &plan, err);
        if (plan.shared && !receipt->record.opened[stream] && !is_fifo(plan.shared)) {
            int fd = open_to_append(plan.shared, receipt->task->spec->inherited.umask, false, err);
            result = fd < 0 ? -1 : close(fd);
        }
        cox_output_plan_free(&plan);
    }
    return result;
}

/* How much of `data` a write that was not seen through has put in the file. */
static size_t already_written(struct cox_receipt_file *file, const char *path, const char *data,
                              size_t size)
{
    size_t wanted = (size_t)COX_MIN(file->unsure_bytes, (int64_t)size);
    int fd = wanted ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    char *found = cox_realloc(NULL, wanted + 1, 1);
    ssize_t count = fd < 0 ? 0 : pread(fd, found, wanted, file->unsure_at);
    size_t written = count > 0 && memcmp(found, data, (size_t)count) == 0 ? (size_t)count : 0;
    free(found);
    if (fd >= 0)
        close(fd);
    file->taken_bytes += (int64_t)written;
    file->unsure_at += (int64_t)written;
    file->unsure_bytes = written == wanted ? file->unsure_bytes - (int64_t)written : 0;
    return written;
}

static int append_once(struct cox_receipt *receipt, struct cox_receipt_file *file, int fd,
                       const char *path, const char *data, size_t size, struct cox_error *err)
{
    size_t skipped = file->unsure_bytes ? already_written(file, path, data, size) : 0;
    if (skipped == size)
        return 0;
    file->unsure_at = lseek(fd, 0, SEEK_END);
    file->unsure_bytes = file->unsure_at < 0 ? 0 : (int64_t)(size - skipped);
    if (cox_receipt_save(receipt, err) < 0)
        return -1;
    if (cox_write_all(fd, data + skipped, size - skipped) < 0)
        return fail_to_write(path, err);
    *file = (struct cox_receipt_file){.taken_bytes = file->taken_bytes + (int64_t)(size - skipped)};
    return 0;
}

int cox_receipt_add_output(struct cox_receipt *receipt, enum cox_output stream, const char *data,
                           size_t size, struct cox_error *err)
{
    struct cox_output_plan plan = cox_task_output(receipt->task, stream);
    struct cox_extent *extent = &receipt->record.extents[stream];
    int result = plan.path
                     ? open_own(receipt, stream, &plan, err)
                     : cox_fail(err, EPROTO, "the host sent output that the task cannot have");
    int fd = receipt->own_fds[stream];
    if (plan.path && result == 0)
        result = append_once(receipt, &receipt->record.own[stream], fd, plan.path, data, size, err);
    if (result == 0) { /* others may append to the file, or empty it */
        extent->end = COX_MAX(lseek(fd, 0, SEEK_END), 0);
        extent->start = extent->end < extent->start ? 0 : extent->start;
    }
    cox_output_plan_free(&plan);
    return result;
}

static int copy_lines(struct cox_receipt *receipt, enum cox_output stream, int from, int to,
                      const char *path, bool last, struct cox_error *err)
{
    struct cox_receipt_record *record = &receipt->record;
    struct cox_receipt_file *file = &record->shared[stream];
    char *piece = cox_realloc(NULL, PIECE_BYTES, 1);
    int result = 0;
    while (result == 0) {
        int64_t left = record->own[stream].taken_bytes - file->taken_bytes;
        ssize_t count = pread(from, piece, (size_t)COX_MIN(left, PIECE_BYTES),
                              record->extents[stream].start + file->taken_bytes);
        const char *line_end = count > 0 ? memrchr(piece, '\n', (size_t)count) : NULL;
        if (count <= 0 || (!line_end && !last && count < PIECE_BYTES))
            break;
        size_t size =
            line_end && !(last && count == left) ? (size_t)(line_end + 1 - piece) : (size_t)count;
        result = append_once(receipt, file, to, path, piece, size, err);
    }
    free(piece);
    return result;
}

static int share(struct cox_receipt *receipt, enum cox_output stream,
                 const struct cox_output_plan *plan, bool last, struct cox_error *err)
{
    const struct cox_receipt_record *record = &receipt->record;
    if (record->shared[stream].taken_bytes == record->own[stream].taken_bytes ||
        (!last && is_fifo(plan->shared)))
        return 0;
    int to = open_to_append(plan->shared, receipt->task->spec->inherited.umask, false, err);
    if (to < 0)
        return err->code == ENXIO
                   ? cox_fail(err, ENXIO, "output waits for a reader of '%s'", plan->shared)
                   : -1;
    flock(to, LOCK_EX); /* so that the end of the file stays where it is noted to be */
    int from = open(plan->path, O_RDONLY | O_CLOEXEC);
    int result = from < 0 ? cox_fail_errno(err, "cannot read '%s'", plan->path)
                          : copy_lines(receipt, stream, from, to, plan->shared, last, err);
    if (from >= 0)
        close(from);
    if (close(to) < 0 && result == 0)
        result = fail_to_write(plan->shared, err);
    return result;
}

int cox_receipt_end_output(struct cox_receipt *receipt, bool last, struct cox_error *err)
{
    int result = 0;
    for (enum cox_output stream = COX_STDOUT; stream <= COX_STDERR && result == 0; stream++) {
        struct cox_output_plan plan = cox_task_output(receipt->task, stream);
        int fd = receipt->own_fds[stream];
        receipt->own_fds[stream] = -1;
        if (fd >= 0 && close(fd) < 0) { /* NFS tells of lost bytes only now, so waiting is no use */
            result = fail_to_write(plan.path, err);
            err->code = EIO;
        } else if (plan.shared) {
            result = share(receipt, stream, &plan, last, err);
        }
        cox_output_plan_free(&plan);
    }
    return result < 0 ? -1 : cox_receipt_save(receipt, err);
}
