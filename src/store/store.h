/* store.h - durable state that never blocks the event loop on a sync.
 *
 * Writes are queued in numbered batches. A thread commits one batch at a time, with one sync, while
 * the next fills; a batch that fails, as on a full disk, is kept and tried again. Reads happen on
 * the loop between commits, so they see only what is stored. They are allowed inside a waiter or a
 * hook, and before the loop starts. */
#ifndef COX_STORE_H
#define COX_STORE_H

#include "base/error.h"
#include "base/strv.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct event_base;
struct cox_store;

struct cox_store_hooks {
    void (*settle)(void *arg);    /* the last chance to add to a batch */
    void (*committed)(void *arg); /* a commit has ended, well or not */
    void (*damaged)(void *arg);   /* the file cannot be read: exit; the next open repairs it */
};

/* If anything was found damaged or missing, `losses` gains sentences that say what. */
struct cox_store *cox_store_open(struct event_base *base, const char *dir,
                                 const struct cox_store_hooks *hooks, void *arg,
                                 struct cox_strv *losses, struct cox_error *err);
/* Commit what is queued and close. No hook or waiter is called. Accepts NULL. */
void cox_store_close(struct cox_store *store);

/* Settle and commit as soon as possible, or within a tenth of a second. Any write does the latter.
 */
void cox_store_commit_now(struct cox_store *store);
void cox_store_commit_soon(struct cox_store *store);
struct cox_linger *cox_store_linger(const struct cox_store *store); /* see linger.h */

uint64_t cox_store_open_batch(const struct cox_store *store); /* the one that writes now join */
bool cox_store_is_stored(const struct cox_store *store, uint64_t batch);
/* Why the last commit failed, or NULL if it did not. */
const struct cox_error *cox_store_trouble(const struct cox_store *store);

/* Ids rise and are never used again, even after their rows are removed or the database is lost. */
enum cox_counter { COX_NEXT_JOB, COX_NEXT_RUN, COX_NEXT_EVENT, COX_COUNTER_COUNT };
int64_t cox_store_next_id(struct cox_store *store, enum cox_counter counter);
int64_t cox_store_last_stored_id(const struct cox_store *store, enum cox_counter counter);

/* Lives in its owner, zeroed apart from `run` and `arg`. It is called once for each wait. */
struct cox_waiter {
    void (*run)(void *arg);
    void *arg;
    uint64_t batch;
    struct cox_waiters *list;
    TAILQ_ENTRY(cox_waiter) link;
};

TAILQ_HEAD(cox_waiters, cox_waiter);

/* Call it as soon as the store can be read. Does nothing if it is waiting already. */
void cox_store_when_readable(struct cox_store *store, struct cox_waiter *waiter);
/* Commit now, and call it when the open batch is stored or the attempt has failed. */
void cox_store_when_committed(struct cox_store *store, struct cox_waiter *waiter);
void cox_waiter_cancel(struct cox_waiter *waiter);

#endif
