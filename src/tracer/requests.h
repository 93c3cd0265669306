/* requests.h - the receives that are under way, and the requests that stand for messages.
 *
 * Messages of one channel are matched in the order in which their receives were posted, however
 * those complete. So a RECEIVE is held back while an earlier receive may have had a message of its
 * channel, and the keeper only has to pair them first in, first out. */
#ifndef COX_TRACER_REQUESTS_H
#define COX_TRACER_REQUESTS_H

#include "tracer/comms.h"

struct cox_envelope {
    struct cox_comm *comm; /* NULL if there is nothing to follow */
    int rank, tag;         /* those of a receive may be wildcards */
    uint64_t size_bytes;   /* of a send */
};

struct cox_request {
    struct cox_table_entry entry;
    struct cox_posting *posting; /* while it receives */
    struct cox_envelope plan;    /* of a persistent one */
    bool sends, is_message;
};

/* NULL if there is nothing to follow. */
struct cox_posting *cox_posting_begin(struct cox_envelope envelope);
/* It has its message, which `status` describes unless that is NULL. Both accept NULL. */
void cox_posting_finish(struct cox_posting *posting, const int *status, int64_t time_ns);
void cox_posting_abandon(struct cox_posting *posting);

/* Keep a copy of `request`, and take what it holds. A matched probe's message has a handle of its
 * own kind. */
void cox_request_add(struct cox_request request, uintptr_t handle);
struct cox_request *cox_request_find(uintptr_t handle, bool is_message);
/* Set each of `found` to its request if that is receiving, or to NULL. False if none is. */
bool cox_requests_find_receiving(const void *handles, int count, struct cox_request **found);
/* Returns its posting, or NULL. Accepts NULL. */
struct cox_posting *cox_request_remove(struct cox_request *request);

#endif
