/* A lock on server.lock settles it on one host, and across hosts where the file system shares its
 * locks. Where it does not, the file's age and the holder that it names do. */
#include "server/lease.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { EXPIRY_S = 4 * COX_LEASE_RENEWAL_MS / 1000, WAIT_MS = 240000, RECORD_BYTES = 512 };

struct cox_lease {
    int fd;
    char *path;
    json_t *self;
};

static json_t *describe_self(const struct cox_home *home)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host) - 1);
    char *boot_id = cox_file_first_line("/proc/sys/kernel/random/boot_id");
    json_t *self = json_pack("{s:i, s:i}", "version", 1, "pid", (int)getpid());
    cox_json_set_str(self, "host", host);
    cox_json_set_str(self, "boot", boot_id);
    cox_json_set_str(self, "runtime_dir", home->runtime_dir);
    free(boot_id);
    return self;
}

static json_t *read_holder(const struct cox_lease *lease)
{
    char text[RECORD_BYTES];
    struct cox_error ignored;
    ssize_t size = pread(lease->fd, text, sizeof(text), 0);
    return size > 0 ? cox_json_parse(text, (size_t)size, &ignored) : NULL;
}

/* Always the same size, so that a full disk cannot stop a later server from writing it. */
static int write_holder(const struct cox_lease *lease, const json_t *holder)
{
    struct cox_buf text = {0};
    cox_json_dump(holder, &text);
    while (text.size < RECORD_BYTES)
        cox_buf_add_char(&text, text.size == RECORD_BYTES - 1 ? '\n' : ' ');
    ssize_t written = pwrite(lease->fd, text.data, text.size, 0);
    cox_buf_free(&text);
    return written < 0 ? -1 : 0;
}

static bool differs(const struct cox_lease *lease, const json_t *holder, const char *key)
{
    const json_t *theirs = json_object_get(holder, key);
    return theirs && !json_equal(theirs, json_object_get(lease->self, key));
}

static int refuse_for_host(const struct cox_home *home, const json_t *holder, struct cox_error *err)
{
    const char *host = cox_json_word(holder, "host");
    cox_fail(err, EBUSY, "'%s' is in use by a server on the host %s", home->dir, host ? host : "?");
    return cox_error_hint(err, "work on that host, or run `cox server stop` there, or set COX_HOME "
                               "to another directory");
}

static bool is_serving(const struct cox_home *home)
{
    struct cox_error ignored;
    int fd = cox_unix_connect(home->api_socket, &ignored);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

/* 1 if we have it, 0 to try again, or -1. */
static int try_lock(const struct cox_lease *lease, const struct cox_home *home,
                    struct cox_error *err)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int result = fcntl(lease->fd, F_OFD_SETLK, &lock) == 0;
    if (!result && errno != EAGAIN && errno != EACCES)
        return cox_fail_errno(err, "cannot lock '%s'", lease->path);
    json_t *holder = read_holder(lease);
    struct stat status;
    bool recent = fstat(lease->fd, &status) == 0 && time(NULL) - status.st_mtime < EXPIRY_S;
    if (!result && is_serving(home)) {
        result = cox_fail(err, EALREADY, "a server is running");
    } else if (differs(lease, holder, "host") &&
               (!result || (recent && differs(lease, holder, "boot")))) {
        result = refuse_for_host(home, holder, err);
    } else if (!result && differs(lease, holder, "runtime_dir")) {
        cox_fail(err, EBUSY, "the server of '%s' has its sockets in '%s'", home->dir,
                 cox_json_word(holder, "runtime_dir"));
        result = cox_error_hint(err, "set COX_RUNTIME_DIR as it was when that server started");
    }
    json_decref(holder);
    return result;
}

static int acquire(struct cox_lease *lease, const struct cox_home *home, struct cox_error *err)
{
    lease->fd = open(lease->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lease->fd < 0)
        return cox_fail_errno(err, "cannot open '%s'", lease->path);
    int64_t deadline_ms = cox_monotonic_ms() + WAIT_MS;
    int result = 0;
    while ((result = try_lock(lease, home, err)) == 0) {
        if (cox_monotonic_ms() > deadline_ms)
            return cox_fail(err, ETIMEDOUT, "a server holds '%s' but does not answer", lease->path);
        poll(NULL, 0, 10);
    }
    if (result > 0 && write_holder(lease, lease->self) < 0)
        return cox_fail_errno(err, "cannot write '%s'", lease->path);
    return result;
}

static void destroy(struct cox_lease *lease)
{
    if (lease->fd >= 0)
        close(lease->fd);
    json_decref(lease->self);
    free(lease->path);
    free(lease);
}

struct cox_lease *cox_lease_take(const struct cox_home *home, struct cox_error *err)
{
    struct cox_lease *lease = cox_alloc(1, sizeof(*lease));
    lease->path = cox_path_join(home->dir, "server.lock");
    lease->self = describe_self(home);
    if (acquire(lease, home, err) > 0)
        return lease;
    destroy(lease);
    return NULL;
}

static bool is_still_ours(const struct cox_lease *lease)
{
    struct stat named;
    struct stat held;
    if (stat(lease->path, &named) < 0)
        return errno != ENOENT; /* a file server that hiccups has not taken it away */
    json_t *holder = read_holder(lease);
    bool taken = differs(lease, holder, "host") ||
                 (fstat(lease->fd, &held) == 0 && held.st_ino != named.st_ino);
    json_decref(holder);
    return !taken;
}

bool cox_lease_renew(struct cox_lease *lease)
{
    bool ours = is_still_ours(lease);
    if (ours)
        futimens(lease->fd, NULL);
    return ours;
}

void cox_lease_release(struct cox_lease *lease)
{
    if (!lease)
        return;
    json_t *nobody = json_pack("{s:i}", "version", 1);
    if (is_still_ours(lease))
        write_holder(lease, nobody);
    json_decref(nobody);
    destroy(lease);
}
