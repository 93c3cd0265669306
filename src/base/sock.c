#include "base/sock.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int open_socket(const char *path, int flags, struct sockaddr_un *address,
                       struct cox_error *err)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof(address->sun_path))
        return cox_fail(err, ENAMETOOLONG, "the socket path '%s' is over %zu bytes", path,
                        sizeof(address->sun_path) - 1);
    memcpy(address->sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    return fd < 0 ? cox_fail_errno(err, "cannot make a socket") : fd;
}

int cox_unix_listen(const char *path, struct cox_error *err)
{
    struct sockaddr_un address;
    int fd = open_socket(path, SOCK_NONBLOCK, &address, err);
    if (fd < 0)
        return -1;
    unlink(path);
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    cox_fail_errno(err, "cannot listen on '%s'", path);
    close(fd);
    return -1;
}

static int connect_to(const char *path, int flags, struct cox_error *err)
{
    struct sockaddr_un address;
    int fd = open_socket(path, flags, &address, err);
    if (fd < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) == 0)
        return fd;
    cox_fail_errno(err, "cannot connect to '%s'", path);
    close(fd);
    return -1;
}

int cox_unix_connect(const char *path, struct cox_error *err)
{
    return connect_to(path, 0, err);
}

int cox_unix_connect_now(const char *path, struct cox_error *err)
{
    return connect_to(path, SOCK_NONBLOCK, err);
}

int cox_socket_pair(int pair[2], struct cox_error *err)
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return cox_fail_errno(err, "cannot make a socket");
    return 0;
}
