/* Landlock does not govern a file's mode, owner or times, so the porter changes those, for the
 * cell's own files. And since the C library and MPICH know no other place for shared memory than
 * /dev/shm, which all share, the names there are led into a directory of the cell's. */
#include "base/cell/inner.h"

#include "base/root.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_lchown
#define SYS_lchown (-1)
#endif

/* A call's arguments, in the one form of the *at calls. */
struct target {
    int dir;
    uint64_t path; /* its address, or 0 for `dir` itself */
    const uint64_t *rest;
};

static struct target target_of(const struct cox_petition *petition)
{
    const uint64_t *args = petition->args;
    switch (petition->call) {
    case SYS_fchmod:
    case SYS_fchown:
        return (struct target){(int)args[0], 0, args + 1};
    case SYS_openat:
    case SYS_unlinkat:
    case SYS_linkat:
    case SYS_fchmodat:
    case SYS_fchownat:
    case SYS_utimensat:
        return (struct target){(int)args[0], args[1], args + 2};
    default:
        return (struct target){AT_FDCWD, args[0], args + 1};
    }
}

/* The name in /dev/shm that `path` is, or NULL. */
static const char *memory_name(const char *path)
{
    static const char dir[] = "/dev/shm/";
    if (!cox_starts_with(path, dir))
        return NULL;
    const char *name = path + strlen(dir) + strspn(path + strlen(dir), "/");
    return name[strspn(name, ".")] && !strchr(name, '/') ? name : NULL;
}

/* The cell can put a link or a FIFO there. */
static int open_memory(const struct cox_cell *cell, const char *name, int flags)
{
    flags &= O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC;
    int fd = openat(cell->memory_dir, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd >= 0)
        fcntl(fd, F_SETFL, 0);
    return cox_or_errno(fd);
}

int cox_judge_open(const struct cox_petition *petition)
{
    struct target target = target_of(petition);
    int flags = (int)target.rest[0];
    char path[PATH_MAX];
    if (cox_petition_read_path(petition, target.path, path) < 0)
        return COX_LET_PASS;
    int fd;
    if ((flags & O_TMPFILE) == O_TMPFILE && cox_streq(path, "/tmp")) /* tmpfile ignores TMPDIR */
        fd = cox_or_errno(
            openat(petition->cell->temp_dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
    else if (memory_name(path))
        fd = open_memory(petition->cell, memory_name(path), flags);
    else
        return COX_LET_PASS;
    return cox_petition_give(petition, fd, flags & O_CLOEXEC);
}

int cox_judge_unlink(const struct cox_petition *petition)
{
    char path[PATH_MAX];
    if (cox_petition_read_path(petition, target_of(petition).path, path) < 0 || !memory_name(path))
        return COX_LET_PASS;
    return cox_or_errno(unlinkat(petition->cell->memory_dir, memory_name(path), 0));
}

int cox_judge_link(const struct cox_petition *petition)
{
    struct target target = target_of(petition);
    char from[PATH_MAX];
    char to[PATH_MAX];
    if (cox_petition_read_path(petition, target.path, from) < 0 || !memory_name(from) ||
        cox_petition_read_path(petition, target.rest[petition->call == SYS_linkat], to) < 0 ||
        !memory_name(to))
        return COX_LET_PASS;
    int dir = petition->cell->memory_dir;
    return cox_or_errno(linkat(dir, memory_name(from), dir, memory_name(to), 0));
}

/* The memory directory's own mode is all that keeps the host's other users out of it. */
static bool may_change(const struct cox_cell *cell, int fd)
{
    struct stat file;
    struct stat memory;
    return cox_cell_owns_file(cell, fd) && fstat(fd, &file) == 0 &&
           fstat(cell->memory_dir, &memory) == 0 && !cox_same_file(&file, &memory);
}

/* The file that the call is about, if it is the cell's. `flags` are those of the *at calls. */
static int open_own(const struct cox_petition *petition, uint64_t flags)
{
    struct target target = target_of(petition);
    char path[PATH_MAX] = "";
    int fd = target.path ? cox_petition_read_path(petition, target.path, path) : 0;
    if (fd < 0)
        return fd;
    if (!*path && !(flags & AT_EMPTY_PATH) && (target.path || target.dir == AT_FDCWD))
        return -ENOENT;
    fd = cox_petition_locate(petition, target.dir, path, !(flags & AT_SYMLINK_NOFOLLOW));
    if (fd < 0 || may_change(petition->cell, fd))
        return fd;
    close(fd);
    return -EPERM;
}

static int close_after(int fd, int result)
{
    result = cox_or_errno(result);
    close(fd);
    return result;
}

int cox_judge_chmod(const struct cox_petition *petition)
{
    mode_t mode = (mode_t)target_of(petition).rest[0] & (0777 | S_ISVTX);
    int fd = open_own(petition, 0);
    return fd < 0 ? fd : close_after(fd, chmod(cox_fd_path(fd).text, mode));
}

int cox_judge_chown(const struct cox_petition *petition)
{
    const uint64_t *rest = target_of(petition).rest;
    uid_t owner = (uid_t)rest[0];
    if (owner != (uid_t)-1 && owner != geteuid())
        return -EPERM;
    int fd = open_own(petition, petition->call == SYS_fchownat ? rest[2]
                                : petition->call == SYS_lchown ? AT_SYMLINK_NOFOLLOW
                                                               : 0);
    return fd < 0 ? fd : close_after(fd, fchownat(fd, "", owner, (gid_t)rest[1], AT_EMPTY_PATH));
}

int cox_judge_times(const struct cox_petition *petition)
{
    const uint64_t *rest = target_of(petition).rest;
    struct timespec times[2] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}};
    if (rest[0] && cox_petition_read(petition, rest[0], times, sizeof(times)) < 0)
        return -EFAULT;
    int fd = open_own(petition, rest[1]);
    return fd < 0 ? fd : close_after(fd, utimensat(AT_FDCWD, cox_fd_path(fd).text, times, 0));
}

int cox_judge_truncate(const struct cox_petition *petition)
{
    off_t size = (off_t)target_of(petition).rest[0];
    int fd = open_own(petition, 0);
    return fd < 0 ? fd : close_after(fd, truncate(cox_fd_path(fd).text, size));
}
