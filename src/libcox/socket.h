/* socket.h - a connection to the keeper, which neither raises a signal nor gives way to one. */
#ifndef COX_LIBCOX_SOCKET_H
#define COX_LIBCOX_SOCKET_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

struct cox_lib_header {
    uint32_t size, type;
    int64_t id;
};

/* Both set errno when they fail. The first returns a descriptor or -1. */
int cox_lib_dial(const char *path);
bool cox_lib_send_whole(int fd, struct msghdr *message); /* uses up its pieces */

#endif
