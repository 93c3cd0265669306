/* usage.h - the stored accounts. They name jobs and hosts, but outlive them. */
#ifndef COX_STORE_USAGE_H
#define COX_STORE_USAGE_H

#include "model/usage.h"
#include "store/store.h"

void cox_store_put_usage(struct cox_store *store, const struct cox_usage *entry); /* by its id */
void cox_store_remove_usage(struct cox_store *store, int64_t id);
/* End, at that time, all that a server has left open. */
void cox_store_close_usage(struct cox_store *store, int64_t end_us);

struct cox_usage_census {
    int64_t count, last_id;
};

struct cox_usage_census cox_store_count_usage(struct cox_store *store);
/* When the first entry, which is about the oldest, starts; or 0. */
int64_t cox_store_first_usage_us(struct cox_store *store);

/* Look at up to `limit` entries after the id `*after`, which is moved on, and up to `last`. Append
 * those that are open or end after `since_us`. Returns how many it looked at. */
size_t cox_store_load_usage(struct cox_store *store, int64_t *after, int64_t last, size_t limit,
                            int64_t since_us, struct cox_usage_list *list);

#endif
