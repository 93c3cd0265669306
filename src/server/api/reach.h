/* reach.h - getting through to a job's hosts and keepers from a handler. */
#ifndef COX_REACH_H
#define COX_REACH_H

#include "server/api/exchange.h"
#include "server/remote.h"
#include "server/run.h"

/* The next run after `run` (or the first, for NULL) that the exchange is about and that has slots.
 */
struct cox_run *cox_reach_next_run(const struct cox_exchange *exchange, const struct cox_run *run);

/* Whether `host` can be spoken to. If not, the handler runs again once its agent is back, or an
 * error has been sent. */
bool cox_reach_host(struct cox_exchange *exchange, const struct cox_host *host);
/* For one that cannot: false if it is not worth waiting for, and then no error is sent. */
bool cox_reach_await_host(struct cox_exchange *exchange, const struct cox_host *host);

/* One call to each of several keepers. It lives in a handler's state. */
struct cox_poll {
    struct cox_exchange *exchange;
    struct cox_question *questions;
    size_t count, unanswered;
    json_t *replies; /* those that are not errors, each with its "run"; NULL until it has started */
    struct cox_error error; /* the most telling one; code 0 if there was none */
    struct cox_strv missed; /* hosts that were away, or did not answer */
    int64_t deadline_ms;
};

/* Ask the keepers of every part of the exchange's runs, or of the one part `only`. Takes `request`.
 */
void cox_poll_start(struct cox_poll *poll, struct cox_exchange *exchange,
                    const struct cox_run *only, json_t *request, int64_t timeout_ms);
/* The same for every part of one task. */
void cox_poll_task(struct cox_poll *poll, struct cox_exchange *exchange, const struct cox_run *lead,
                   json_t *request, int64_t timeout_ms);
/* Whether all have answered or the time is up. If not, the handler will run again. */
bool cox_poll_over(struct cox_poll *poll);
void cox_poll_free(void *arg); /* of a struct cox_poll, in the form that cox_exchange_keep takes */

/* The part of a lead's task that has the exchange's `rank`; without that parameter, the lead. A
 * script's steps are found by asking, with `search`. NULL if the handler will run again, or if an
 * error has been sent. */
struct cox_run *cox_reach_part(struct cox_exchange *exchange, struct cox_poll *search,
                               const struct cox_run *lead);

#endif
