#include "base/fs.h"

#include "base/mem.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool worth_retrying(int fd, short events)
{
    if (errno == EAGAIN)
        return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0 || errno == EINTR;
    return errno == EINTR;
}

int cox_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)data + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (!worth_retrying(fd, POLLOUT))
            return -1;
    }
    return 0;
}

ssize_t cox_read_all(int fd, void *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = read(fd, (char *)data + done, size - done);
        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (!worth_retrying(fd, POLLIN))
            return -1;
    }
    return (ssize_t)done;
}

int cox_file_read(const char *path, size_t limit_bytes, struct cox_buf *out, struct cox_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return cox_fail_errno(err, "cannot read '%s'", path);
    int result = 0;
    for (size_t total = 0, step = 4096; result == 0; step = COX_MIN(step * 4, (size_t)1 << 20)) {
        ssize_t count = cox_read_all(fd, cox_buf_reserve(out, step), step);
        if (count < 0) {
            result = cox_fail_errno(err, "cannot read '%s'", path);
            break;
        }
        cox_buf_commit(out, (size_t)count);
        total += (size_t)count;
        if (total > limit_bytes)
            result = cox_fail(err, EFBIG, "'%s' is over the limit of %zu bytes", path, limit_bytes);
        if ((size_t)count < step)
            break;
    }
    close(fd);
    return result;
}

int cox_file_read_piece(const char *path, off_t offset, size_t size, struct cox_buf *out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    ssize_t count = fd < 0 ? -1 : pread(fd, cox_buf_reserve(out, size), size, offset);
    int error = count < 0 ? errno : 0;
    if (count > 0)
        cox_buf_commit(out, (size_t)count);
    if (fd >= 0)
        close(fd);
    return error;
}

char *cox_file_first_line(const char *path)
{
    struct cox_buf text = {0};
    struct cox_error err;
    if (cox_file_read(path, 65536, &text, &err) < 0) {
        cox_buf_free(&text);
        errno = err.code;
        return NULL;
    }
    cox_buf_truncate(&text, strcspn(cox_buf_str(&text), "\r\n"));
    return cox_buf_take(&text);
}

static void sync_parent(const char *path)
{
    char *dir = cox_path_dir(path);
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd); /* some file systems cannot sync a directory */
        close(fd);
    }
    free(dir);
}

int cox_file_replace(const char *path, const void *data, size_t size, mode_t mode, bool durable,
                     struct cox_error *err)
{
    char *temporary = cox_strdupf("%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    int result = 0;
    if (fd < 0 || fchmod(fd, mode) < 0 || cox_write_all(fd, data, size) < 0 ||
        (durable && fsync(fd) < 0))
        result = cox_fail_errno(err, "cannot write '%s'", path);
    if (fd >= 0 && close(fd) < 0 && result == 0)
        result = cox_fail_errno(err, "cannot write '%s'", path);
    if (result == 0 && rename(temporary, path) < 0)
        result = cox_fail_errno(err, "cannot replace '%s'", path);
    if (result < 0 && fd >= 0)
        unlink(temporary);
    if (result == 0 && durable)
        sync_parent(path);
    free(temporary);
    return result;
}

int cox_dir_make(const char *path, mode_t mode, struct cox_error *err)
{
    if (mkdir(path, mode) == 0)
        return 0;
    if (errno == ENOENT && strchr(path, '/')) {
        char *parent = cox_path_dir(path);
        int result = cox_dir_make(parent, mode, err);
        free(parent);
        if (result < 0 || mkdir(path, mode) == 0)
            return result;
    }
    int code = errno;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return 0;
    errno = code;
    return cox_fail_errno(err, "cannot create the directory '%s'", path);
}

int cox_dir_make_private(const char *path, struct cox_error *err)
{
    struct stat status;
    if (lstat(path, &status) < 0) {
        if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
            return cox_fail_errno(err, "cannot create the directory '%s'", path);
    }
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return cox_fail(err, EACCES, "'%s' is not a directory of your own", path);
    if ((status.st_mode & 0777) != 0700 && chmod(path, 0700) < 0)
        return cox_fail_errno(err, "cannot make '%s' private", path);
    return 0;
}

/* A job may leave directories that cannot be read or changed, and may yet swap one for a link. */
static DIR *open_to_empty(int parent, const char *name)
{
    int flags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(parent, name, O_RDONLY | flags);
    if (fd < 0 && errno == EACCES) {
        int place = openat(parent, name, O_PATH | flags);
        char path[32];
        snprintf(path, sizeof(path), "/proc/self/fd/%d", place);
        if (place >= 0 && chmod(path, 0700) == 0)
            fd = openat(place, ".", O_RDONLY | flags);
        if (place >= 0)
            close(place);
    }
    if (fd < 0)
        return NULL;
    fchmod(fd, 0700);
    DIR *dir = fdopendir(fd);
    if (!dir)
        close(fd);
    return dir;
}

/* What lies deeper than this is moved up into the top directory, for a later pass. */
enum { MOST_REMOVAL_DEPTH = 64 };

struct removal {
    int top;
    unsigned long lifted;
};

static int lift(struct removal *removal, int parent, const char *name)
{
    for (;;) {
        char other[32];
        snprintf(other, sizeof(other), ".deep-%lu", ++removal->lifted);
        if (renameat(parent, name, removal->top, other) == 0)
            return 0;
        if (errno != EEXIST && errno != ENOTEMPTY && errno != ENOTDIR)
            return -1;
    }
}

static int remove_at(struct removal *removal, int parent, const char *name, int depth);

/* Returns an errno value. */
static int remove_entries(struct removal *removal, DIR *dir, int depth)
{
    int code = 0;
    for (struct dirent *entry; (entry = readdir(dir));) {
        if (!cox_streq(entry->d_name, ".") && !cox_streq(entry->d_name, "..") &&
            remove_at(removal, dirfd(dir), entry->d_name, depth + 1) < 0)
            code = errno;
    }
    return code;
}

static int remove_at(struct removal *removal, int parent, const char *name, int depth)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    DIR *dir = errno == EISDIR ? open_to_empty(parent, name) : NULL;
    if (!dir)
        return -1;
    if (depth == MOST_REMOVAL_DEPTH) {
        closedir(dir);
        return lift(removal, parent, name);
    }
    if (depth == 0)
        removal->top = dirfd(dir);
    unsigned long lifted = removal->lifted;
    int code = remove_entries(removal, dir, depth);
    while (depth == 0 && !code && lifted != removal->lifted) {
        lifted = removal->lifted;
        rewinddir(dir);
        code = remove_entries(removal, dir, depth);
    }
    closedir(dir);
    errno = code;
    return code ? -1 : unlinkat(parent, name, AT_REMOVEDIR);
}

int cox_tree_remove(const char *path, struct cox_error *err)
{
    if (remove_at(&(struct removal){0}, AT_FDCWD, path, 0) < 0)
        return cox_fail_errno(err, "cannot remove '%s'", path);
    return 0;
}

bool cox_path_within(const char *path, const char *dir)
{
    size_t length = cox_streq(dir, "/") ? 0 : strlen(dir);
    return strncmp(path, dir, length) == 0 && (path[length] == '/' || !path[length]);
}

char *cox_path_join(const char *dir, const char *path)
{
    if (*path == '/')
        return cox_strdup(path);
    return cox_strdupf("%s%s%s", dir, cox_ends_with(dir, "/") ? "" : "/", path);
}

const char *cox_path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *cox_path_dir(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return cox_strdup(".");
    return cox_memdup(path, slash == path ? 1 : (size_t)(slash - path));
}
