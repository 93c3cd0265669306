/* sock.h - unix sockets. Descriptors are close-on-exec. */
#ifndef COX_SOCK_H
#define COX_SOCK_H

#include "base/error.h"

/* A non-blocking listener at `path`, in place of whatever is there. */
int cox_unix_listen(const char *path, struct cox_error *err);
/* A blocking connection. ENOENT and ECONNREFUSED mean that nobody listens. */
int cox_unix_connect(const char *path, struct cox_error *err);

#endif
