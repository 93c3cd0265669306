/* A memory directory is in use while a helper holds its lock. */
#include "pmix/dirs.h"

#include "base/fs.h"
#include "model/launch_env.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { YOUNG_S = 600 }; /* far longer than from making a directory to locking it */

static int open_locked(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    close(fd);
    return -1;
}

int cox_pmix_dirs_make(const struct cox_pmix_message *order, struct cox_error *err)
{
    for (size_t i = COX_PMIX_SESSION_DIR; i <= COX_PMIX_MEMORY_DIR; i++) {
        if (mkdir(order->words.items[i], 0700) < 0)
            return cox_fail_errno(err, "the directory '%s' cannot be made", order->words.items[i]);
    }
    const char *path = order->words.items[COX_PMIX_MEMORY_DIR];
    int fd = open_locked(path);
    return fd < 0 ? cox_fail_errno(err, "the directory '%s' cannot be locked", path) : fd;
}

void cox_pmix_dirs_remove(const struct cox_pmix_message *order, int mark_fd)
{
    struct cox_error ignored;
    for (size_t i = COX_PMIX_SESSION_DIR; i <= COX_PMIX_MEMORY_DIR; i++)
        cox_tree_remove(order->words.items[i], &ignored);
    if (mark_fd >= 0)
        close(mark_fd);
}

static void remove_if_abandoned(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0 || status.st_uid != getuid() ||
        time(NULL) - status.st_mtime < YOUNG_S)
        return;
    int fd = open_locked(path);
    if (fd >= 0) {
        struct cox_error ignored;
        cox_tree_remove(path, &ignored);
        close(fd);
    }
}

void cox_pmix_dirs_sweep(void)
{
    glob_t found = {0};
    if (glob(COX_PMIX_MEMORY_PARENT "/" COX_MPI_MEMORY_PREFIX "*", GLOB_NOSORT, NULL, &found) ==
        0) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            remove_if_abandoned(found.gl_pathv[i]);
    }
    globfree(&found);
}
