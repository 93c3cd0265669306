/* wire.h - a channel (base/channel.h, whose rules hold here) that may turn out to carry TLS.
 *
 * The client's first byte decides. Handshakes are worked out on a thread, so that a burst of them
 * delays nobody who is connected already. */
#ifndef COX_SERVING_WIRE_H
#define COX_SERVING_WIRE_H

#include "base/channel.h"
#include "base/worker.h"
#include "link/secure.h"

#include <stdint.h>

struct cox_wire;

/* Takes `fd`. */
struct cox_wire *cox_wire_create(struct event_base *base, int fd, const struct cox_channel_ops *ops,
                                 void *arg);
/* For a new wire. Takes `secure`. */
void cox_wire_offer_tls(struct cox_wire *wire, struct cox_secure *secure,
                        struct cox_workers *workers);
void cox_wire_destroy(struct cox_wire *wire);

bool cox_wire_is_tls(const struct cox_wire *wire);
struct cox_buf *cox_wire_input(struct cox_wire *wire);
/* Resuming need not announce what was left in the buffer. */
void cox_wire_pause(struct cox_wire *wire, bool paused);
void cox_wire_write(struct cox_wire *wire, const void *data, size_t size);
void cox_wire_end_output(struct cox_wire *wire); /* once nothing is unsent; input may go on */
size_t cox_wire_unsent(const struct cox_wire *wire);
/* A count that grows whenever the far side takes something. */
int64_t cox_wire_delivered(const struct cox_wire *wire);

#endif
