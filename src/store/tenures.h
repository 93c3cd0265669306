/* tenures.h - what is kept with a run that has lent, borrowed or waited. */
#ifndef COX_STORE_TENURES_H
#define COX_STORE_TENURES_H

#include "sched/slots.h"
#include "store/store.h"

enum { COX_MOST_WAITS = 256 };

struct cox_wait {
    int64_t from_us, until_us;
};

/* In order of time. Starts zeroed, and the owner frees `items`. */
struct cox_waits {
    struct cox_wait *items;
    size_t count;
};

/* One under a millisecond is left out, and past COX_MOST_WAITS so is the shortest. */
void cox_waits_add(struct cox_waits *waits, int64_t from_us, int64_t until_us);

struct cox_tenure {
    struct cox_claim slots;
    bool on_credit;
    struct cox_waits waits;
    json_t *loan; /* of its terms, or NULL */
};

void cox_store_put_tenure(struct cox_store *store, int64_t run, const struct cox_tenure *tenure);
/* False if it has none. Otherwise `waits` and `loan` are the caller's. */
bool cox_store_load_tenure(struct cox_store *store, int64_t run, struct cox_tenure *tenure);

/* The lowest id above `after` among the hidden jobs of a context, or 0; and the highest. */
int64_t cox_store_next_hidden(struct cox_store *store, int64_t context, int64_t after);
int64_t cox_store_last_hidden(struct cox_store *store, int64_t context);

#endif
