/* gate.h - a TCP port that lets in only those who prove a key.
 *
 * Handshakes are few and brief. When there is no room for another, the address that has most of
 * them loses its oldest, so strangers can neither exhaust the process nor shut others out. */
#ifndef COX_GATE_H
#define COX_GATE_H

#include "base/address.h"
#include "link/tls.h"

struct cox_gate;

/* Neither may destroy the gate. */
struct cox_gate_ops {
    cox_tls_find_key *find_key;
    void (*admitted)(void *arg, struct cox_tls *tls, const union cox_address *from); /* takes it */
};

/* A port of 0 in `address` is replaced by the one chosen. */
struct cox_gate *cox_gate_open(struct event_base *base, union cox_address *address,
                               const struct cox_gate_ops *ops, void *arg, struct cox_error *err);
void cox_gate_close(struct cox_gate *gate); /* those admitted stay; accepts NULL */

#endif
