#include "server/api/exchange.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/handlers.h"
#include "server/api/limits.h"
#include "server/api/ration.h"
#include "server/context/context.h"
#include "server/portal/audit.h"
#include "server/portal/sight.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void destroy(struct cox_exchange *exchange)
{
    if (exchange->free_state)
        exchange->free_state(exchange->state);
    free(exchange->state);
    cox_url_free(&exchange->url);
    cox_buf_free(&exchange->body);
    json_decref(exchange->json);
    json_decref(exchange->answer);
    free(exchange);
}

static void do_chore(void *arg)
{
    struct cox_exchange *exchange = arg;
    exchange->chore(exchange->state);
}

static void end_chore(void *arg);

static void start_chore(struct cox_exchange *exchange) /* accepts NULL */
{
    if (exchange)
        cox_workers_submit(exchange->workers, do_chore, end_chore, exchange);
}

static void end_chore(void *arg)
{
    struct cox_exchange *exchange = arg;
    exchange->chore = NULL;
    start_chore(cox_ration_end_chore(exchange));
    if (exchange->request)
        cox_exchange_again(exchange);
    else
        destroy(exchange);
}

static void on_over(void *arg)
{
    struct cox_exchange *exchange = arg;
    cox_audit_request(exchange, 0);
    cox_access_leave(exchange);
    exchange->request = NULL;
    exchange->abandoned = true;
    if (exchange->on_over)
        exchange->on_over(exchange);
    cox_waiter_cancel(&exchange->waiter);
    cox_watch_stop(exchange->server, &exchange->watch);
    cox_timer_destroy(exchange->delay);
    if (exchange->awaits_turn)
        exchange->chore = NULL;
    start_chore(cox_ration_end_chore(exchange));
    if (!exchange->chore)
        destroy(exchange);
}

static bool split_task(const char *reference, char **job_part, int64_t *task)
{
    const char *dot = strrchr(reference, '.');
    if (!dot || dot[1] == '+' || !cox_parse_int(dot + 1, 0, UINT32_MAX, task))
        return false;
    *job_part = cox_memdup(reference, (size_t)(dot - reference));
    return true;
}

int64_t cox_resolve_job(const struct cox_exchange *exchange, const char *reference)
{
    struct cox_server *server = exchange->server;
    const struct cox_caller *caller = &exchange->caller;
    int64_t id = 0;
    if (cox_streq(reference, "last"))
        return cox_store_newest_job(server->store, caller->user);
    if (!cox_parse_int(reference, 1, INT64_MAX, &id))
        return cox_store_job_named(server->store, caller->user, reference);
    bool is_stored = id <= cox_store_last_stored_id(server->store, COX_NEXT_JOB);
    return is_stored && cox_sight_rights_by_id(server, caller, id) ? id : 0;
}

/* A name may itself hold a dot, as in python3.11, and then it is the name that counts. */
static void resolve_subject(struct cox_exchange *exchange)
{
    char *job_part = NULL;
    int64_t task = -1;
    int64_t id = 0;
    bool dotted = split_task(exchange->subject, &job_part, &task);
    if (!dotted || !cox_parse_int(job_part, 1, INT64_MAX, &id))
        exchange->job_id = cox_resolve_job(exchange, exchange->subject);
    if (dotted && !exchange->job_id) {
        exchange->job_id = cox_resolve_job(exchange, job_part);
        exchange->task = task;
    }
    free(job_part);
}

/* A spawned task's hidden job takes the place of the root. */
static bool find_task(struct cox_exchange *exchange)
{
    struct cox_job *root = exchange->job;
    if (cox_array_position(&root->spec->array, (uint32_t)exchange->task, &(uint32_t){0}))
        return true;
    exchange->job = cox_context_get_job(root, exchange->task);
    cox_job_put(root);
    return exchange->job;
}

struct cox_job *cox_exchange_next_job(const struct cox_exchange *exchange,
                                      const struct cox_job *after)
{
    return after && exchange->task >= 0 ? NULL : cox_context_next_job(exchange->job, after);
}

bool cox_exchange_names_part(const struct cox_exchange *exchange)
{
    const struct cox_spec *spec = exchange->job->spec;
    return exchange->task >= 0 && (spec->kind != COX_PLAIN || spec->depth);
}

int cox_exchange_find_job(struct cox_exchange *exchange, struct cox_error *err)
{
    if (!exchange->job_id)
        resolve_subject(exchange);
    exchange->job = cox_job_get(exchange->server, exchange->job_id);
    exchange->job_owner = exchange->job ? exchange->job->record.owner : COX_NOBODY;
    if (exchange->job && !cox_access_rights(exchange->server, &exchange->caller, exchange->job_id,
                                            exchange->job_owner)) {
        cox_job_put(exchange->job);
        exchange->job = NULL;
    }
    if (!exchange->job && cox_streq(exchange->subject, "last"))
        return cox_fail(err, ENOENT, "there is no job yet");
    if (!exchange->job) {
        cox_fail(err, ENOENT, "there is no job '%s'", exchange->subject);
        return cox_error_hint(err, "`cox jobs --all` lists them");
    }
    if (cox_access_check_job(exchange, err) < 0)
        return -1;
    if (exchange->task >= 0 && !find_task(exchange))
        return cox_fail(err, ENOENT, "job %lld has no task %lld", (long long)exchange->job_id,
                        (long long)exchange->task);
    if (exchange->job->spec->depth && cox_access_check_job(exchange, err) < 0)
        return -1; /* it has a directory of its own */
    cox_job_refresh(exchange->job, 0);
    return 0;
}

static void send_answer(struct cox_exchange *exchange)
{
    const struct cox_error *trouble = cox_store_trouble(exchange->server->store);
    if (!trouble) {
        cox_reply_json(exchange, json_incref(exchange->answer));
        return;
    }
    struct cox_error err = *trouble;
    cox_error_prefix(&err, "this was carried out, but is not stored yet");
    cox_reply_error(exchange, &err);
}

static void step(void *arg)
{
    struct cox_exchange *exchange = arg;
    if (cox_request_done(exchange->request) || exchange->chore)
        return;
    struct cox_error err;
    if (exchange->answer)
        send_answer(exchange);
    else if (strstr(exchange->route->path, "{job}") && cox_exchange_find_job(exchange, &err) < 0)
        cox_reply_error(exchange, &err);
    else
        exchange->route->handler(exchange);
    cox_job_put(exchange->job);
    exchange->job = NULL;
}

void cox_exchange_again(struct cox_exchange *exchange)
{
    cox_store_when_readable(exchange->server->store, &exchange->waiter);
}

void cox_exchange_watch(struct cox_exchange *exchange, int64_t job)
{
    cox_watch_start(exchange->server, &exchange->watch, job, &exchange->waiter);
}

static void on_delay(void *exchange)
{
    cox_exchange_again(exchange);
}

void cox_exchange_delay(struct cox_exchange *exchange, int64_t delay_ms)
{
    if (!exchange->delay)
        exchange->delay = cox_timer_create(exchange->server->base, on_delay, exchange);
    cox_timer_set(exchange->delay, COX_MAX(delay_ms, 1));
}

void cox_exchange_commit(struct cox_exchange *exchange)
{
    cox_store_when_committed(exchange->server->store, &exchange->waiter);
}

void cox_exchange_chore_on(struct cox_exchange *exchange, struct cox_workers *workers,
                           void (*work)(void *state))
{
    exchange->chore = work;
    exchange->workers = workers;
    if (cox_ration_begin_chore(exchange))
        start_chore(exchange);
}

void cox_exchange_chore(struct cox_exchange *exchange, void (*work)(void *state))
{
    cox_exchange_chore_on(exchange, exchange->server->workers, work);
}

void *cox_exchange_keep(struct cox_exchange *exchange, size_t size, void (*release)(void *state))
{
    exchange->state = cox_alloc(1, size);
    exchange->free_state = release;
    return exchange->state;
}

const char *cox_param(const struct cox_exchange *exchange, const char *name)
{
    const char *value = cox_url_param(&exchange->url, name);
    return value && *value ? value : NULL;
}

bool cox_param_flag(const struct cox_exchange *exchange, const char *name)
{
    const char *value = cox_param(exchange, name);
    return value && !cox_streq(value, "0") && !cox_streq(value, "false");
}

bool cox_param_int(struct cox_exchange *exchange, const char *name, int64_t min, int64_t max,
                   int64_t *value)
{
    const char *text = cox_param(exchange, name);
    if (!text || cox_parse_int(text, min, max, value))
        return true;
    cox_reply_failure(exchange, EINVAL, "'%s' must be a whole number from %lld to %lld, not '%s'",
                      name, (long long)min, (long long)max, text);
    return false;
}

int cox_exchange_parse_body(struct cox_buf *body, json_t **json, struct cox_error *err)
{
    *json = body->size ? cox_json_parse(body->data, body->size, err) : json_object();
    cox_buf_free(body);
    if (*json && !json_is_object(*json))
        return cox_fail(err, EINVAL, "the request's body must be a JSON object");
    return *json ? 0 : -1;
}

static void on_body(void *arg, const char *data, size_t size)
{
    struct cox_exchange *exchange = arg;
    struct cox_error err;
    if (exchange->on_body) {
        exchange->on_body(exchange, data, size);
    } else if (size) {
        if (cox_exchange_admit_body(exchange, (int64_t)(exchange->body.size + size)))
            cox_buf_add(&exchange->body, data, size);
    } else if ((exchange->route->body == COX_JSON_BODY ||
                exchange->route->body == COX_LARGE_JSON_BODY) &&
               cox_exchange_parse_body(&exchange->body, &exchange->json, &err) < 0) {
        cox_reply_error(exchange, &err);
    } else {
        cox_exchange_again(exchange);
    }
}

static void on_drained(void *arg)
{
    struct cox_exchange *exchange = arg;
    if (exchange->on_drained)
        exchange->on_drained(exchange);
    else if (cox_request_begun(exchange->request))
        cox_exchange_again(exchange);
}

/* Whether the URL has the shape of `path`, and if so what stands for its placeholder. */
static bool matches(const char *path, const struct cox_strv *segments, const char **subject)
{
    size_t i = 0;
    for (; *path && i < segments->count; i++) {
        size_t length = strcspn(++path, "/");
        if (*path == '{')
            *subject = segments->items[i];
        else if (strlen(segments->items[i]) != length ||
                 strncmp(path, segments->items[i], length) != 0)
            return false;
        path += length;
    }
    return !*path && i == segments->count;
}

static const struct cox_route *find_route(struct cox_exchange *exchange, bool *path_exists)
{
    for (const struct cox_route *const *table = cox_route_tables; *table; table++) {
        for (const struct cox_route *route = *table; route->method; route++) {
            if (!matches(route->path, &exchange->url.segments, &exchange->subject))
                continue;
            *path_exists = true;
            if (cox_streq(route->method, cox_request_method(exchange->request)))
                return route;
        }
    }
    return NULL;
}

/* Drop all up to "api/v1", so that a proxy need not strip its prefix. False if that is not there.
 */
static bool strip_to_api(struct cox_strv *segments)
{
    if (segments->count == 1 && cox_streq(segments->items[0], "metrics"))
        return true; /* where Prometheus looks unless it is told otherwise */
    for (size_t i = 0; i + 1 < segments->count && i < 32; i++) {
        if (cox_streq(segments->items[i], "api") && cox_streq(segments->items[i + 1], "v1")) {
            for (i += 2; i; i--)
                cox_strv_remove(segments, 0);
            return true;
        }
    }
    return false;
}

static void route(struct cox_exchange *exchange)
{
    struct cox_request *request = exchange->request;
    struct cox_error err;
    bool valid = cox_url_parse(cox_request_target(request), &exchange->url);
    bool path_exists = false;
    const char *console_file = NULL;
    if (strip_to_api(&exchange->url.segments))
        exchange->route = find_route(exchange, &path_exists);
    else if (valid)
        console_file = cox_console_file(exchange);

    cox_access_enter(exchange);
    if (!cox_exchange_admit(exchange))
        return;
    bool open = console_file || (exchange->route && exchange->route->need == COX_FOR_ANYONE);
    if (!open && exchange->caller.role == COX_STRANGER) {
        cox_reply_stranger(exchange);
    } else if (cox_access_check_origin(exchange->server->access, request, &err) < 0 ||
               (exchange->route && cox_access_check_role(exchange, &err) < 0) ||
               cox_access_check_load(exchange, &err) < 0) {
        cox_reply_error(exchange, &err);
    } else if (!valid) {
        cox_reply_failure(exchange, EINVAL, "the URL has a bad escape");
    } else if (console_file) {
        cox_reply_embedded(exchange, console_file);
    } else if (!exchange->route) {
        cox_reply_failure(exchange, path_exists ? ENOTSUP : ENOENT, "there is no route %s %s",
                          cox_request_method(request), cox_request_target(request));
    } else if (exchange->route->body == COX_NO_BODY || exchange->route->body == COX_STREAMED_BODY) {
        cox_exchange_again(exchange);
    } else if (cox_exchange_admit_body(exchange, cox_request_body_bytes(request))) {
        cox_request_want_body(request, true);
    }
}

void cox_exchange_start(struct cox_server *server, struct cox_request *request)
{
    static const struct cox_request_ops ops = {on_body, on_drained, on_over};
    struct cox_exchange *exchange = cox_alloc(1, sizeof(*exchange));
    *exchange = (struct cox_exchange){.server = server,
                                      .request = request,
                                      .task = -1,
                                      .waiter = {.run = step, .arg = exchange},
                                      .started_ms = cox_monotonic_ms()};
    cox_request_attach(request, &ops, exchange);
    route(exchange);
}
