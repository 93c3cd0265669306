/* splice.h - two streams joined end to end, so that services on two hosts talk to each other. */
#ifndef COX_SPLICE_H
#define COX_SPLICE_H

#include "server/remote.h"

struct cox_splice;

struct cox_splice_end {
    struct cox_host *host; /* connected */
    json_t *request;       /* taken */
};

/* What one side sends as DATA the other receives, and the END of one ends the other's input.
 * `done` is called from the loop once both have ended, or at the first failure, which abandons the
 * other side. `heads` are their HEADs, each NULL if none came, and `failed` is the side that `err`
 * is about, or -1. The splice goes when `done` returns, and is not to be abandoned there. */
typedef void cox_splice_done(void *arg, json_t *const heads[2], int failed,
                             const struct cox_error *err);

struct cox_splice *cox_splice_start(struct cox_splice_end first, struct cox_splice_end second,
                                    cox_splice_done *done, void *arg);
void cox_splice_abandon(struct cox_splice *splice); /* `done` is not called; accepts NULL */

#endif
