#include "libcox/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

/* A program that has closed its standard output must not print into our socket. */
static int above_standard(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

int cox_lib_dial(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    int fd = above_standard(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    while (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0) {
        int code = errno;
        if (code != EINTR) {
            close(fd);
            fd = -1;
            errno = code;
        }
    }
    return fd;
}

bool cox_lib_send_whole(int fd, struct msghdr *message)
{
    while (message->msg_iovlen) {
        ssize_t sent = sendmsg(fd, message, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        if (sent < 0)
            continue;
        message->msg_control = NULL;
        message->msg_controllen = 0;
        size_t left = (size_t)sent;
        for (; message->msg_iovlen && left >= message->msg_iov->iov_len; message->msg_iovlen--)
            left -= message->msg_iov++->iov_len;
        if (message->msg_iovlen) {
            message->msg_iov->iov_base = (char *)message->msg_iov->iov_base + left;
            message->msg_iov->iov_len -= left;
        }
    }
    return true;
}
