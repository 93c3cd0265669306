/* The kernel resolves the common path in one call, with openat2. Old kernels lack that, and it
 * refuses an absolute link even to the inside, so all else is resolved here a name at a time. The
 * kernel then follows no link and sees no "..": going up is closing the newest descriptor. */
#include "base/root.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MAX_DEPTH = 256, DIRECTORY_FLAGS = O_PATH | O_DIRECTORY | O_CLOEXEC };

struct descent {
    const struct cox_root *root;
    int flags;
    int dirs[MAX_DEPTH]; /* the first is the root's own */
    int depth, links;
    char *text;       /* the path, with the links met so far spliced in */
    const char *rest; /* what is left of it */
};

int cox_root_open(struct cox_root *root, const char *path, struct cox_error *err)
{
    *root = (struct cox_root){.path = cox_strdup(path), .real_path = realpath(path, NULL)};
    root->fd = root->real_path ? open(path, DIRECTORY_FLAGS) : -1;
    return root->fd < 0 ? cox_fail_errno(err, "cannot open the directory '%s'", path) : 0;
}

void cox_root_close(struct cox_root *root)
{
    if (root->fd >= 0)
        close(root->fd);
    free(root->path);
    free(root->real_path);
    *root = (struct cox_root){.fd = -1};
}

static const char *below(const char *dir, const char *path)
{
    size_t length = strlen(dir);
    while (length && dir[length - 1] == '/')
        length--;
    if (*dir != '/' || strncmp(dir, path, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + strspn(path + length, "/");
}

const char *cox_root_relative(const struct cox_root *root, const char *path)
{
    const char *rest = below(root->path, path);
    return rest ? rest : below(root->real_path, path);
}

char *cox_link_target(int dir, const char *name)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(dir, name, target, sizeof(target));
    return size < 0 ? NULL : cox_memdup(target, (size_t)size);
}

bool cox_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

struct cox_file_id cox_file_id(int dir, const char *name, int flags)
{
    struct cox_file_id id = {{0}};
    struct statx status = {0};
    if (statx(dir, name, flags, STATX_INO | STATX_BTIME, &status) < 0)
        return id;
    if (!(status.stx_mask & STATX_BTIME))
        status.stx_btime = (struct statx_timestamp){.tv_sec = status.stx_dev_major,
                                                    .tv_nsec = status.stx_dev_minor};
    snprintf(id.text, sizeof(id.text), "%llx-%llx-%x", status.stx_ino, status.stx_btime.tv_sec,
             status.stx_btime.tv_nsec);
    return id;
}

static bool locate_quickly(const struct cox_root *root, const char *path, struct cox_place *place)
{
    const char *name = cox_path_base(path);
    if (!*name || cox_streq(name, "..") || strlen(name) > NAME_MAX)
        return false;
    struct open_how how = {.flags = DIRECTORY_FLAGS,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
    char *parent = cox_path_dir(path);
    place->dir = (int)syscall(SYS_openat2, root->fd, parent, &how, sizeof(how));
    free(parent);
    if (place->dir < 0)
        return false;
    place->exists = fstatat(place->dir, name, &place->status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!place->exists || S_ISLNK(place->status.st_mode)) {
        close(place->dir);
        return false;
    }
    snprintf(place->name, sizeof(place->name), "%s", name);
    return true;
}

/* The steps of a descent return 0 or an errno value, which is EXDEV for leaving the root. */

static int go_up(struct descent *descent)
{
    if (descent->depth == 0)
        return EXDEV;
    close(descent->dirs[descent->depth--]);
    return 0;
}

static int go_down(struct descent *descent, const struct cox_place *place)
{
    if (descent->depth + 1 == MAX_DEPTH)
        return ENAMETOOLONG;
    if (!place->exists && descent->flags & COX_MAKE_PARENTS &&
        mkdirat(place->dir, place->name, 0777) < 0 && errno != EEXIST)
        return errno;
    int fd = openat(place->dir, place->name, DIRECTORY_FLAGS | O_NOFOLLOW);
    if (fd < 0)
        return errno;
    descent->dirs[++descent->depth] = fd;
    return 0;
}

static int splice_in(struct descent *descent, const char *path)
{
    if (*path == '/') {
        path = cox_root_relative(descent->root, path);
        if (!path)
            return EXDEV;
        while (descent->depth)
            go_up(descent);
    }
    char *text = cox_strdupf("%s/%s", path, descent->rest);
    free(descent->text);
    descent->rest = descent->text = text;
    return 0;
}

static int follow_link(struct descent *descent, const struct cox_place *place)
{
    if (++descent->links > MAX_LINKS)
        return ELOOP;
    char *target = cox_link_target(place->dir, place->name);
    int code = target ? splice_in(descent, target) : errno;
    free(target);
    return code;
}

static int take_name(struct descent *descent, char name[NAME_MAX + 1])
{
    const char *start = descent->rest + strspn(descent->rest, "/");
    size_t length = strcspn(start, "/");
    if (length > NAME_MAX)
        return ENAMETOOLONG;
    snprintf(name, NAME_MAX + 1, "%.*s", length ? (int)length : 1, length ? start : ".");
    descent->rest = start + length + strspn(start + length, "/");
    return 0;
}

static int descend(struct descent *descent, struct cox_place *place)
{
    int code = 0;
    while (!code && !(code = take_name(descent, place->name))) {
        if (cox_streq(place->name, "..")) {
            code = go_up(descent);
            continue;
        }
        bool last = !*descent->rest;
        place->dir = descent->dirs[descent->depth];
        place->exists = fstatat(place->dir, place->name, &place->status, AT_SYMLINK_NOFOLLOW) == 0;
        if (!place->exists && (errno != ENOENT || (last && descent->flags & COX_EXISTING)))
            return errno;
        bool is_link = place->exists && S_ISLNK(place->status.st_mode);
        if (is_link && (!last || descent->flags & COX_FOLLOW)) {
            code = follow_link(descent, place);
        } else if (last) {
            place->dir = fcntl(place->dir, F_DUPFD_CLOEXEC, 0);
            return place->dir < 0 ? errno : 0;
        } else if (!cox_streq(place->name, ".")) {
            code = go_down(descent, place);
        }
    }
    return code;
}

int cox_root_locate(const struct cox_root *root, const char *path, int flags,
                    struct cox_place *place, struct cox_error *err)
{
    if (locate_quickly(root, path, place))
        return 0;
    struct descent descent = {.root = root, .flags = flags, .dirs = {root->fd}, .rest = ""};
    int code = splice_in(&descent, path);
    if (!code)
        code = descend(&descent, place);
    while (descent.depth)
        go_up(&descent);
    free(descent.text);
    if (!code)
        return 0;
    place->dir = -1;
    if (code == EXDEV)
        return cox_fail(err, EACCES, "'%.300s' leads outside the directory '%s'%s", path,
                        root->path, descent.links ? " through a symbolic link" : "");
    return cox_fail(err, code, "cannot reach '%.300s' in '%.300s': %s", path, root->path,
                    strerror(code));
}

int cox_place_make_dir(const struct cox_place *place, mode_t mode, const char *shown,
                       struct cox_error *err)
{
    if (place->exists && S_ISDIR(place->status.st_mode))
        return 0;
    if (mkdirat(place->dir, place->name, (mode & 0777) | S_IRWXU) == 0 ||
        (errno == EEXIST && !place->exists)) /* another process was quicker */
        return 0;
    return cox_fail_errno(err, "cannot create the directory '%s'", shown);
}

static int check_regular(const struct stat *status, const char *shown, struct cox_error *err)
{
    if (S_ISDIR(status->st_mode))
        return cox_fail(err, EISDIR, "'%s' is a directory", shown);
    return S_ISREG(status->st_mode) ? 0
                                    : cox_fail(err, EINVAL, "'%s' is not a regular file", shown);
}

int cox_open_regular(int dir, const char *name, const char *shown, struct stat *status,
                     struct cox_error *err)
{
    /* Look first: merely opening a FIFO or a device has effects. */
    if (fstatat(dir, name, status, AT_SYMLINK_NOFOLLOW) == 0 &&
        check_regular(status, shown, err) < 0)
        return -1;
    int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return cox_fail_errno(err, "cannot read '%s'", shown);
    int result = fstat(fd, status) < 0 ? cox_fail_errno(err, "cannot read '%s'", shown)
                                       : check_regular(status, shown, err);
    if (result < 0)
        close(fd);
    return result < 0 ? -1 : fd;
}
