/* query.h - a request to the server whose reply is awaited on the event loop. It is made again if
 * the server dies under it, so it must be safe to repeat. */
#ifndef COX_CCS_QUERY_H
#define COX_CCS_QUERY_H

#include "base/json.h"

struct event_base;
struct cox_query;

/* `reply` is borrowed, and NULL after a failure. The callback may destroy the query. */
typedef void cox_query_fn(void *arg, const json_t *reply, struct cox_error *err);

/* With a `body`, which it takes, it is a POST. `done` is called once, from the loop. */
struct cox_query *cox_query_create(struct event_base *base, const char *path, json_t *body,
                                   cox_query_fn *done, void *arg);
void cox_query_destroy(struct cox_query *query); /* accepts NULL */

#endif
