/* sock.h - unix sockets. Descriptors are close-on-exec. */
#ifndef COX_SOCK_H
#define COX_SOCK_H

#include "base/error.h"

/* A non-blocking listener at `path`, in place of whatever is there. */
int cox_unix_listen(const char *path, struct cox_error *err);
/* A blocking connection. ENOENT and ECONNREFUSED mean that nobody listens. */
int cox_unix_connect(const char *path, struct cox_error *err);
/* A non-blocking one, which fails with EAGAIN if the listener's queue is full. */
int cox_unix_connect_now(const char *path, struct cox_error *err);

/* Two blocking sockets that are connected to each other. */
int cox_socket_pair(int pair[2], struct cox_error *err);

#endif
