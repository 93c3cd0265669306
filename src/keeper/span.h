/* span.h - what joins the pieces of a group of ranks that lies on several hosts.
 *
 * One keeper *heads* the group: the lead for the task's own ranks, and for a step the one that was
 * asked for it. The head judges the group and takes all its output. Each other keeper with a share
 * in it is a *guest*. A span outlasts the group of ranks that is bound to it, as output does. */
#ifndef COX_SPAN_H
#define COX_SPAN_H

#include "keeper/crew.h"
#include "keeper/outcome.h"
#include "keeper/output.h"

struct cox_share {
    uint32_t part;
    uint32_t first_rank; /* follows from the counts */
    uint32_t ranks;      /* 0 only where a script holds the slots */
};

/* The same on every host, but for `own`. */
struct cox_span_layout {
    int64_t id;
    const struct cox_gang *gang;
    size_t head; /* a part, which need not have a share */
    struct cox_share *shares;
    size_t count;
    size_t own; /* among the shares, or `count` if we have none */
    uint32_t ranks;
    char key[COX_KEY_SIZE]; /* the group's secret name, for MPI */
};

/* A group's id has the part that heads it above this bit, so that each can number its own. */
enum { COX_SPAN_HEAD_SHIFT = 32, COX_SPAN_OF_TASK = 1 };

struct cox_span;

/* Head a group whose output goes to `relay`, which is open. Each guest is to be sent the order. */
struct cox_span *cox_span_head(struct cox_crew *crew, int64_t id, const struct cox_share *shares,
                               size_t count, struct cox_output_relay *relay);
json_t *cox_span_order(const struct cox_span *span);
/* Be a guest, or return NULL if the order is malformed. */
struct cox_span *cox_span_join(struct cox_crew *crew, size_t head, const json_t *order);
/* Answer an order that will not be carried out. */
void cox_span_decline(struct cox_crew *crew, size_t head, const json_t *order,
                      const struct cox_outcome *why);
/* Open a guest's `relay`, so that it sends to the head. */
void cox_span_open_output(struct cox_span *span, struct cox_output_relay *relay,
                          const struct cox_output_ops *ops, void *arg);
/* For after the relay has drained and before it is closed. A guest tells its head that it has
 * finished. Accepts NULL. */
void cox_span_destroy(struct cox_span *span);

const struct cox_span_layout *cox_span_layout(const struct cox_span *span);
bool cox_span_is_guest(const struct cox_span *span); /* accepts NULL */
/* The part that has rank 0. */
size_t cox_span_first_part(const struct cox_span *span);

/* Messages of the owner's own, which the head sends to one guest or all, and a guest to the head.
 * `hear` is called for types that the span does not know, and must not destroy it. */
void cox_span_send(struct cox_span *span, size_t part, uint32_t type,
                   const struct cox_buf *payload);
void cox_span_tell(struct cox_span *span, uint32_t type, int64_t value);
void cox_span_hear(struct cox_span *span, void (*hear)(void *arg, const struct cox_frame *frame),
                   void *arg);

/* The rest is for the group. */

/* Only `guests_finished` may destroy the group or the span. */
struct cox_span_ops {
    /* At the head. A failure is `unprompted` if nobody had told those ranks to end. */
    void (*failed)(void *arg, const struct cox_outcome *outcome, bool unprompted);
    void (*guests_finished)(void *arg);
    /* At a guest. */
    void (*end)(void *arg, int64_t grace_ms);
    void (*signal)(void *arg, int number);
    /* At either. */
    void (*exited)(void *arg); /* no rank is left on any host */
    void (*mpi)(void *arg, size_t from_share, const void *data, size_t size);
};

void cox_span_bind(struct cox_span *span, const struct cox_span_ops *ops, void *arg); /* or NULL */

void cox_span_exited(struct cox_span *span); /* none of our ranks is left */
/* A guest's first failure goes to the head. The rest do nothing, and so does the head's. */
void cox_span_fail(struct cox_span *span, const struct cox_outcome *outcome, bool unprompted);
/* The head has its guests end their ranks. At a guest it does nothing. */
void cox_span_end(struct cox_span *span, int64_t grace_ms);
void cox_span_send_mpi(struct cox_span *span, size_t to_share, const void *data, size_t size);

/* What the head knows. At a guest both are false. */
bool cox_span_guests_run(const struct cox_span *span);
bool cox_span_awaits_guests(const struct cox_span *span);

#endif
