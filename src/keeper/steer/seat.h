/* seat.h - one process of this host that uses libcox: its socket and its shared memory. */
#ifndef COX_STEER_SEAT_H
#define COX_STEER_SEAT_H

#include "keeper/steer/shared.h"
#include "link/conn.h"

#include <sys/queue.h>
#include <sys/types.h>

struct cox_seat {
    struct cox_deck *deck;
    uint32_t number; /* among this deck's seats, and never used again */
    uint32_t rank, ranks;
    uint32_t launch; /* 0 until the lead has welcomed it */
    bool passive;    /* it has opted out, and reads nothing */
    pid_t pid;
    struct cox_shared *shared;
    struct cox_conn *conn;
    uint64_t posted, passed_bytes; /* messages to it, and what has gone from it to the lead */
    LIST_ENTRY(cox_seat) link;
};

/* Both descriptors are borrowed. `ops` are given the seat. */
struct cox_seat *cox_seat_create(struct event_base *base, int memory_fd, int socket_fd,
                                 const struct cox_conn_ops *ops, struct cox_error *err);
void cox_seat_destroy(struct cox_seat *seat);

/* The rank reads it in its next cox_step, which is then not an idle one. */
void cox_seat_post(struct cox_seat *seat, const struct cox_frame *frame);

#endif
