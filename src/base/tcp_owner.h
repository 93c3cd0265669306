/* tcp_owner.h - whose is the far end of a TCP connection within this machine. */
#ifndef COX_TCP_OWNER_H
#define COX_TCP_OWNER_H

#include "base/error.h"

#include <sys/types.h>

/* `fd` is an IPv4 socket. Fails with ENOTCONN if the far end has been closed, since the kernel then
 * forgets its owner, and with EPERM if our user namespace cannot tell that owner from others. */
int cox_tcp_peer_owner(int fd, uid_t *owner, struct cox_error *err);

/* The same from /proc alone, as that does where the kernel has no tcp_diag. */
int cox_tcp_peer_owner_in_proc(int fd, uid_t *owner, struct cox_error *err);

#endif
