/* whereabouts.h - where to listen for agents that dial in, and what to tell them to dial. */
#ifndef COX_LINK_WHEREABOUTS_H
#define COX_LINK_WHEREABOUTS_H

#include "base/json.h"
#include "link/tls_port.h"

/* ADDRESS:PORT, where either may be left out: a `host` of "" is every address, and a `port` of -1
 * the caller's choice. */
int cox_listen_parse(const char *text, struct cox_endpoint *endpoint, struct cox_error *err);

/* cox_tls_port_open for such a `host`. `address` is set to what it listens on. */
struct cox_tls_port *cox_listen_open(struct event_base *base, const char *host, int port,
                                     union cox_address *address, const struct cox_tls_port_ops *ops,
                                     void *arg, struct cox_error *err);

/* A new object: `addresses`, each HOST:PORT, and our `network` mark if loopback does as well.
 * `advertised` is an array of what to say in place of our own addresses, or NULL. */
json_t *cox_whereabouts(const union cox_address *listening, const json_t *advertised);

#endif
