/* tcp_owner.h - whose is the far end of a TCP connection within this machine. */
#ifndef COX_TCP_OWNER_H
#define COX_TCP_OWNER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* `fd` is an IPv4 socket. Fails with ENOTCONN if the far end has been closed, since the kernel then
 * forgets its owner, and with EPERM if our user namespace cannot tell that owner from others. */
int cox_tcp_peer_owner(int fd, uid_t *owner, struct cox_error *err);

/* The same from /proc alone, as that does where the kernel has no tcp_diag. */
int cox_tcp_peer_owner_in_proc(int fd, uid_t *owner, struct cox_error *err);

struct cox_tcp_listener {
    uid_t owner;
    uint64_t inode;
};

/* The socket that a connection to this IPv4 or IPv6 address of ours would reach. False if there is
 * none, or the kernel has no tcp_diag. */
bool cox_tcp_find_listener(const struct sockaddr *address, struct cox_tcp_listener *listener);

#endif
