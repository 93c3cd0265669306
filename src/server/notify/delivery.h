/* delivery.h - one attempt to hand a notice to its target. All of it blocks. */
#ifndef COX_NOTIFY_DELIVERY_H
#define COX_NOTIFY_DELIVERY_H

#include "base/json.h"

#include <stdatomic.h>

/* It owns all but `stopping`. */
struct cox_delivery {
    json_t *notice;
    char *target;
    char *ca_file, *mailer; /* either may be NULL */
    const atomic_bool *stopping;

    bool delivered, may_retry;
    char verdict[400];     /* fit for anybody who may view the job */
    struct cox_buf output; /* of a command, which may hold a secret */
};

void cox_delivery_attempt(struct cox_delivery *delivery);
void cox_delivery_free(struct cox_delivery *delivery);

/* Respell a command so that the server finds the program that its user would have, from `dir` and
 * with `search_path`. Either may be NULL. */
int cox_delivery_locate(char **command, const char *dir, const char *search_path,
                        struct cox_error *err);

#endif
