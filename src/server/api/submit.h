/* submit.h - from a prepared submission to its reply, for each route that starts a job. */
#ifndef COX_API_SUBMIT_H
#define COX_API_SUBMIT_H

#include "server/api/exchange.h"
#include "server/api/rehearsal.h"
#include "server/reload.h"

/* The exchange's state, or the first member of it. */
struct cox_submit {
    struct cox_buf body;
    json_t *request;
    char *id;             /* see cox_submit_id; taken from `request` unless it is set */
    struct cox_look look; /* at cox.ini, which may just have been saved */
    struct cox_submission submission;
    int result; /* of preparing it */
    struct cox_error err;
    char *journal_path; /* of --replay */
    struct cox_rehearsal *rehearsal;
    int64_t job; /* once it is written */
    uint64_t batch;
};

void cox_submit_release(void *state);
/* Check it, and write or rehearse it. Call it at each run of the handler from then on. */
void cox_submit_step(struct cox_exchange *exchange);

int cox_submit_check_id(const json_t *request, struct cox_error *err);
/* What a repetition of the request is known by, which differs between users. A new string, or NULL.
 */
char *cox_submit_id(const json_t *request, int64_t user);

#endif
