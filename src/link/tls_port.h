/* tls_port.h - a TCP port that lets in only those who prove a key.
 *
 * Handshakes are few and brief. When there is no room for another, the address that has most of
 * them loses its oldest, so strangers can neither exhaust the process nor shut others out. */
#ifndef COX_TLS_PORT_H
#define COX_TLS_PORT_H

#include "base/address.h"
#include "link/tls.h"

struct cox_tls_port;

/* Neither may destroy the port. */
struct cox_tls_port_ops {
    cox_tls_find_key *find_key;
    void (*admitted)(void *arg, struct cox_tls *tls, const union cox_address *from); /* takes it */
};

/* A port of 0 in `address` is replaced by the one chosen. */
struct cox_tls_port *cox_tls_port_open(struct event_base *base, union cox_address *address,
                                       const struct cox_tls_port_ops *ops, void *arg,
                                       struct cox_error *err);
void cox_tls_port_close(struct cox_tls_port *port); /* those admitted stay; accepts NULL */

#endif
