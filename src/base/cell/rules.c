/* The Landlock ruleset. A rule on a directory holds for all below it and has no exceptions, so a
 * tree with something hidden in it is granted piece by piece, around that. */
#include "base/cell/inner.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's numbers, which the headers that we are built with may lack. */
enum {
    FIRST_RIGHTS = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
    REFER = 1 << 13,
    TRUNCATE = 1 << 14,
    DEVICE_IOCTL = 1 << 15,
    RESOLVE_UNIX = 1 << 16,
    SCOPE_ABSTRACT_SOCKETS = 1,
    SCOPE_SIGNALS = 2
};

enum {
    READ = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    WRITE = (FIRST_RIGHTS | REFER | TRUNCATE) &
            ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK),
    DEVICE = READ | LANDLOCK_ACCESS_FS_WRITE_FILE | TRUNCATE | DEVICE_IOCTL
};

static const char *const system_paths[] = {
    "/usr", "/bin", "/sbin", "/lib",  "/lib32",     "/lib64",     "/libx32",
    "/opt", "/etc", "/sys",  "/proc", "/nix/store", "/gnu/store", "/etc/resolv.conf"};
static const char *const plain_devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                            "/dev/random", "/dev/urandom", "/dev/tty"};
static const char *const gpu_devices[] = {"/dev/nvidia*", "/dev/kfd", "/dev/dri/renderD*"};
static const char *const network_devices[] = {"/dev/infiniband/uverbs*", "/dev/infiniband/rdma_cm",
                                              "/dev/hfi1*", "/dev/cxi*"};

struct ruleset {
    int fd;
    uint64_t handled;
    struct cox_strv hidden; /* with links resolved */
};

static uint64_t rights_of(int abi)
{
    return FIRST_RIGHTS | (abi >= COX_ABI_REFER ? REFER : 0) |
           (abi >= COX_ABI_TRUNCATE ? TRUNCATE : 0) |
           (abi >= COX_ABI_DEVICE_IOCTL ? DEVICE_IOCTL : 0) |
           (abi >= COX_ABI_UNIX_PATHS ? RESOLVE_UNIX : 0);
}

/* A link at the end of `path` is not followed, and grants nothing. */
static int allow(const struct ruleset *ruleset, const char *path, uint64_t rights)
{
    struct landlock_path_beneath_attr rule = {.allowed_access = rights & ruleset->handled,
                                              .parent_fd =
                                                  open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    if (rule.parent_fd < 0)
        return -1;
    struct stat status;
    int result = fstat(rule.parent_fd, &status);
    if (result == 0 && !S_ISDIR(status.st_mode))
        rule.allowed_access &= ~(uint64_t)LANDLOCK_ACCESS_FS_READ_DIR;
    if (result == 0 && !S_ISLNK(status.st_mode))
        result =
            (int)syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    close(rule.parent_fd);
    return result;
}

static void allow_around_hidden(const struct ruleset *ruleset, const char *path)
{
    bool holds_hidden = false;
    for (size_t i = 0; i < ruleset->hidden.count; i++) {
        if (cox_streq(ruleset->hidden.items[i], path))
            return;
        holds_hidden |= cox_path_within(ruleset->hidden.items[i], path);
    }
    if (!holds_hidden) {
        allow(ruleset, path, READ);
        return;
    }
    DIR *dir = opendir(path);
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        if (cox_streq(entry->d_name, ".") || cox_streq(entry->d_name, ".."))
            continue;
        char *below = cox_path_join(path, entry->d_name);
        allow_around_hidden(ruleset, below);
        free(below);
    }
    if (dir)
        closedir(dir);
}

static void allow_reading(const struct ruleset *ruleset, const char *path)
{
    char *real = realpath(path, NULL);
    if (real)
        allow_around_hidden(ruleset, real);
    free(real);
}

/* The last name of each may be a pattern. */
static void allow_devices(const struct ruleset *ruleset, const char *const patterns[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *parent = cox_path_dir(patterns[i]);
        DIR *dir = opendir(parent);
        for (struct dirent *entry; dir && (entry = readdir(dir));) {
            char *path = cox_path_join(parent, entry->d_name);
            if (fnmatch(patterns[i], path, 0) == 0)
                allow(ruleset, path, DEVICE);
            free(path);
        }
        if (dir)
            closedir(dir);
        free(parent);
    }
}

static int fill(struct ruleset *ruleset, const struct cox_cell_plan *plan, struct cox_error *err)
{
    for (size_t i = 0; i < plan->hidden.count; i++) {
        char *real = realpath(plan->hidden.items[i], NULL);
        if (real && !cox_streq(real, "/"))
            cox_strv_add(&ruleset->hidden, real);
        free(real);
    }
    for (size_t i = 0; i < COX_COUNT(system_paths); i++)
        allow_reading(ruleset, system_paths[i]);
    for (size_t i = 0; i < plan->readable.count; i++)
        allow_reading(ruleset, plan->readable.items[i]);
    for (size_t i = 0; i < COX_COUNT(plain_devices); i++)
        allow(ruleset, plain_devices[i], DEVICE);
    allow_devices(ruleset, gpu_devices, plan->gpus ? COX_COUNT(gpu_devices) : 0);
    allow_devices(ruleset, network_devices, plan->network ? COX_COUNT(network_devices) : 0);
    for (size_t i = 0; i < plan->writable.count; i++) {
        if (allow(ruleset, plan->writable.items[i], WRITE) < 0)
            return cox_fail_errno(err, "Landlock refuses '%s'", plan->writable.items[i]);
    }
    return 0;
}

int cox_cell_make_ruleset(const struct cox_cell_plan *plan, struct cox_error *err)
{
    /* An older kernel takes the longer struct as long as what it does not know is zero. */
    const struct {
        uint64_t files, ports, scopes;
    } handled = {.files = rights_of(plan->abi),
                 .scopes =
                     plan->abi >= COX_ABI_SCOPES ? SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS : 0};
    struct ruleset ruleset = {
        .fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0),
        .handled = handled.files};
    if (ruleset.fd < 0)
        return cox_fail_errno(err, "cannot make a Landlock ruleset");
    if (fill(&ruleset, plan, err) < 0) {
        close(ruleset.fd);
        ruleset.fd = -1;
    }
    cox_strv_free(&ruleset.hidden);
    return ruleset.fd;
}
