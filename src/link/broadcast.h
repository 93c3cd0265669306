/* broadcast.h - an operation's input on its way through the server or a relay.
 *
 * Bytes are kept once, however many children there are, and until every process below has them. So
 * the server can always begin again at its oldest byte for a host that has lost its parent. */
#ifndef COX_BROADCAST_H
#define COX_BROADCAST_H

#include "link/fanout.h"

enum { COX_BROADCAST_BYTES = 4 << 20 };

/* A zeroed struct is empty, at offset 0. */
struct cox_broadcast {
    int64_t start, end; /* the offsets of what is kept */
    bool ended;
    char *ring;
    int64_t origin; /* an offset that lies at the ring's first byte */
};

void cox_broadcast_restart(struct cox_broadcast *broadcast, int64_t offset);
void cox_broadcast_free(struct cox_broadcast *broadcast);
/* Returns how many of the bytes there was room for. */
size_t cox_broadcast_add(struct cox_broadcast *broadcast, const void *data, size_t size);
/* Some of the bytes from `offset` on, which must not have been dropped. 0 if there are none yet. */
size_t cox_broadcast_peek(const struct cox_broadcast *broadcast, int64_t offset, const char **data);
void cox_broadcast_drop(struct cox_broadcast *broadcast, int64_t before);

/* How far one child is. */
struct cox_outlet {
    int64_t sent, received;
    int64_t needed; /* the oldest byte that it or a host below it lacks, or COX_INPUT_UNWANTED */
    bool told_end;
};

struct cox_outlet cox_outlet_open(const struct cox_broadcast *broadcast);
void cox_outlet_on_pulse(struct cox_outlet *outlet, const struct cox_pulse *pulse);
/* Send INPUT, as far as this child's share of the memory for all `children` allows. */
void cox_outlet_send(struct cox_outlet *outlet, const struct cox_broadcast *broadcast,
                     size_t children, struct cox_conn *conn, int64_t operation);

/* One of `count` equal shares of the memory that an operation's traffic may take in one process. */
uint32_t cox_fanout_share_bytes(size_t count);

#endif
