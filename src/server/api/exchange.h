/* exchange.h - one API request, from its route to its reply.
 *
 * A route's handler is a step function. It runs with the store readable, the body parsed and the
 * job looked up. If it has not finished its reply it is run again whenever something that it may
 * be waiting for has happened: output has drained, or a change that it watches, a commit, a delay
 * or a worker's chore. What it must remember goes in its state. */
#ifndef COX_EXCHANGE_H
#define COX_EXCHANGE_H

#include "server/api/access.h"
#include "server/job.h"
#include "server/watch.h"

#include <stdatomic.h>

struct cox_exchange;

enum cox_body {
    COX_NO_BODY,
    COX_JSON_BODY,
    COX_LARGE_JSON_BODY,
    COX_SUBMISSION_BODY, /* may hold a whole sweep, so the handler parses it on a thread */
    COX_BYTES_BODY,
    COX_STREAMED_BODY /* the handler sets `on_body` and asks for it */
};

struct cox_route {
    const char *method;
    const char *path; /* below /api/v1; {job} is looked up */
    void (*handler)(struct cox_exchange *exchange);
    enum cox_body body;
    enum cox_audience need;
};

/* Each table ends with a NULL method, and the list of them with NULL. */
extern const struct cox_route cox_monitor_routes[], cox_timeline_routes[], cox_pilot_routes[],
    cox_queue_routes[], cox_accounting_routes[], cox_steering_routes[], cox_live_routes[],
    cox_user_routes[], cox_app_routes[], cox_share_routes[], cox_notice_routes[],
    cox_machine_routes[], cox_attribute_routes[];
extern const struct cox_route *const cox_route_tables[];

struct cox_exchange {
    struct cox_server *server;
    struct cox_request *request; /* NULL once the client has gone, while a chore is finishing */
    const struct cox_route *route;
    struct cox_caller caller;
    LIST_ENTRY(cox_exchange) reviewed; /* while its caller could lose a right */
    struct cox_url url;
    struct cox_buf body;
    json_t *json; /* the body, for a route that takes JSON; always an object */

    const char *subject; /* what stood for {job} or {pool} */
    int64_t job_id, job_owner;
    int64_t task;         /* its number, or -1 for the whole job */
    struct cox_job *job;  /* only while the handler runs; a spawned task's is its hidden job */
    bool reaches_spawned; /* an order for a whole job goes to its spawned tasks too */

    void *state;
    void (*free_state)(void *state);
    void (*on_body)(struct cox_exchange *exchange, const char *data, size_t size);
    void (*on_drained)(struct cox_exchange *exchange); /* in place of running the handler */
    void (*on_over)(struct cox_exchange *exchange);    /* even while a chore is under way */
    atomic_bool abandoned;                             /* from then on, for a chore to see */

    struct cox_waiter waiter;
    struct cox_watch watch;
    struct cox_timer *delay;
    void (*chore)(void *state);  /* set while one is under way */
    struct cox_workers *workers; /* that do it */
    bool rationed, awaits_turn;  /* see ration.h */
    TAILQ_ENTRY(cox_exchange) chore_link;
    json_t *answer; /* to be sent after a commit */
    int64_t started_ms;
    bool audited; /* the audit log has had its chance to record it */
};

void cox_exchange_start(struct cox_server *server, struct cox_request *request);

/* Zeroed memory that lasts as long as the exchange. `release`, which may be NULL, frees what it
 * points to. */
void *cox_exchange_keep(struct cox_exchange *exchange, size_t size, void (*release)(void *state));

/* Run the handler again: */
void cox_exchange_again(struct cox_exchange *exchange);                   /* at once */
void cox_exchange_watch(struct cox_exchange *exchange, int64_t job);      /* at every change */
void cox_exchange_delay(struct cox_exchange *exchange, int64_t delay_ms); /* at the latest then */
void cox_exchange_commit(struct cox_exchange *exchange); /* once what is written has been tried */
void cox_exchange_chore(struct cox_exchange *exchange, void (*work)(void *state)); /* on a thread */
void cox_exchange_chore_on(struct cox_exchange *exchange, struct cox_workers *workers,
                           void (*work)(void *state));

/* Parse a body, which is then freed, as a JSON object. The caller releases `*json` in any case. */
int cox_exchange_parse_body(struct cox_buf *body, json_t **json, struct cox_error *err);
/* Reads. Set `job_id`, `task` and `job` from `subject`, as is done for a route with {job}, if the
 * caller has the right that the route needs, or else may view it. */
int cox_exchange_find_job(struct cox_exchange *exchange, struct cox_error *err);
/* `job`, and then the active hidden jobs of a whole one: the first with `after` NULL. */
struct cox_job *cox_exchange_next_job(const struct cox_exchange *exchange,
                                      const struct cox_job *after);
/* Whether the subject is one task that does not stand for its whole job. */
bool cox_exchange_names_part(const struct cox_exchange *exchange);
/* Reads. The job that an id stands for, or "last" or a name among the caller's own. 0 if there is
 * none on which the caller has a right. */
int64_t cox_resolve_job(const struct cox_exchange *exchange, const char *reference);

/* A parameter. A bad number is answered with an error, and false is returned. */
const char *cox_param(const struct cox_exchange *exchange, const char *name);
bool cox_param_flag(const struct cox_exchange *exchange, const char *name);
bool cox_param_int(struct cox_exchange *exchange, const char *name, int64_t min, int64_t max,
                   int64_t *value); /* left as it is if absent */

/* reply.c. `headers` that begin with a Content-Security-Policy replace the console's. */
void cox_reply_begin(struct cox_exchange *exchange, int status, const char *type, int64_t size,
                     const char *headers);
void cox_reply_bytes(struct cox_exchange *exchange, int status, const char *type, const void *data,
                     size_t size, const char *headers);
void cox_reply_json(struct cox_exchange *exchange,
                    json_t *json); /* takes it, as do the next three */
void cox_reply_json_with(struct cox_exchange *exchange, int status, json_t *json,
                         const char *headers);
void cox_reply_line(struct cox_exchange *exchange, json_t *json); /* one line of a stream */
/* Once all that has been written is on disk; or the store's error if it cannot be. */
void cox_reply_when_stored(struct cox_exchange *exchange, json_t *json);
/* With the status that suits the code. A reply that has begun is aborted instead. */
void cox_reply_error(struct cox_exchange *exchange, const struct cox_error *err);
void cox_reply_stranger(struct cox_exchange *exchange); /* 401, or the same abort */
void cox_reply_failure(struct cox_exchange *exchange, int code, const char *fmt, ...)
    COX_PRINTF(3, 4);

#endif
