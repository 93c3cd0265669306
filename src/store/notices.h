/* notices.h - who is to be told of jobs, and the notices that have yet to reach them. */
#ifndef COX_STORE_NOTICES_H
#define COX_STORE_NOTICES_H

#include "base/json.h"
#include "store/store.h"

/* Strings are borrowed. */
struct cox_subscription_record {
    int64_t id;
    int64_t job; /* 0 for a standing one */
    int64_t user;
    unsigned occasions;
    bool everyone; /* a standing one is for all users' jobs */
    const char *target;
    const char *ca_file; /* or NULL */
};

void cox_store_add_subscription(struct cox_store *store,
                                const struct cox_subscription_record *record);
void cox_store_remove_subscription(struct cox_store *store, int64_t id);
/* Those of one job, or with 0 the standing ones, oldest first. */
void cox_store_scan_subscriptions(struct cox_store *store, int64_t job,
                                  void (*visit)(void *arg, const struct cox_subscription_record *),
                                  void *arg);
int64_t cox_store_last_subscription(struct cox_store *store); /* its id, or 0 */

void cox_store_save_notice(struct cox_store *store, int64_t id, const json_t *notice);
void cox_store_remove_notice(struct cox_store *store, int64_t id);
/* Oldest first. `visit` takes the object. */
void cox_store_scan_notices(struct cox_store *store,
                            void (*visit)(void *arg, int64_t id, json_t *notice), void *arg);

#endif
