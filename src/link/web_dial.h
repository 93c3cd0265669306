/* web_dial.h - a blocking connection to a web server. Names are looked up by the host's `getent`.
 */
#ifndef COX_WEB_DIAL_H
#define COX_WEB_DIAL_H

#include "base/address.h"
#include "link/secure.h"

#include <stdint.h>

/* A blocking socket. Each of the host's addresses is given `patience_ms`. */
int cox_web_dial(const struct cox_endpoint *endpoint, int64_t patience_ms, struct cox_error *err);

/* Shake hands on it, after which the server's certificate is still to be judged. `received` is left
 * with what came beyond the handshake. */
struct cox_secure *cox_web_shake(int fd, const char *host, int64_t patience_ms,
                                 struct cox_buf *received, struct cox_error *err);

#endif
