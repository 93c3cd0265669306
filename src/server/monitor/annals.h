/* annals.h - the store of the `hosts` timeline, and how notes go into it. All of it blocks. */
#ifndef COX_MONITOR_ANNALS_H
#define COX_MONITOR_ANNALS_H

#include "base/error.h"
#include "server/monitor/note.h"

struct cox_annals;

/* Go on with the store, or make it. Hosts' states are unknown from its end until they are noted. */
struct cox_annals *cox_annals_open(const char *path, struct cox_error *err);
void cox_annals_close(struct cox_annals *annals); /* accepts NULL */

/* What the store holds: the last event of the log that it has taken in, and as notes at the time of
 * its end, a PLACE for each host and a HOLD for each job that is on one. */
int64_t cox_annals_last_event(const struct cox_annals *annals);
void cox_annals_recall(const struct cox_annals *annals, struct cox_notes *notes);
int64_t cox_annals_size(const struct cox_annals *annals); /* in bytes */

struct cox_annals_terms {
    int64_t now_ms, last_event, budget_bytes;
    bool hurried; /* so thinning must wait */
};

/* Sort the notes and write them, together with `last_event`; then thin the store if that is due.
 * After a failure it can only be closed, and the store is as some earlier moment left it. */
int cox_annals_write(struct cox_annals *annals, struct cox_notes *notes,
                     const struct cox_annals_terms *terms, struct cox_error *err);

#endif
