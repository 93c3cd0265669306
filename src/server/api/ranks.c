/* Routes that ask something of the keepers of a job's running tasks. */
#include "server/api/handlers.h"

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/choice.h"
#include "server/api/reach.h"
#include "server/api/view.h"
#include "server/context/context.h"
#include "server/control.h"
#include "server/parts.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

enum { ORDER_TIMEOUT_MS = 15000, USAGE_TIMEOUT_MS = 2000, STRAGGLER_WAIT_MS = 5000 };

/* A host that is only briefly away is waited for a little, so that all get the order at once. */
static bool reach_hosts(struct cox_exchange *exchange)
{
    const struct cox_host *away = NULL;
    bool any_up = false;
    for (const struct cox_run *run = NULL; (run = cox_reach_next_run(exchange, run));) {
        for (const struct cox_run *part = NULL; (part = cox_run_next_part(run, part));) {
            any_up |= part->host->conn != NULL;
            if (!part->host->conn && (!away || away->down))
                away = part->host;
        }
    }
    if (!any_up)
        return !away || cox_reach_host(exchange, away);
    int64_t left_ms = exchange->started_ms + STRAGGLER_WAIT_MS - cox_monotonic_ms();
    if (!away || away->down || left_ms <= 0)
        return true;
    cox_exchange_watch(exchange, exchange->job_id);
    cox_exchange_delay(exchange, left_ms);
    return false;
}

/* Send `request`, which is taken, to every part of every running task, or to `only`. Returns the
 * poll once it is over. */
static struct cox_poll *order(struct cox_exchange *exchange, const struct cox_run *only,
                              json_t *request)
{
    struct cox_poll *poll = exchange->state;
    if (!poll && (only ? cox_reach_host(exchange, only->host) : reach_hosts(exchange))) {
        poll = cox_exchange_keep(exchange, sizeof(*poll), cox_poll_free);
        cox_poll_start(poll, exchange, only, json_incref(request), ORDER_TIMEOUT_MS);
    }
    json_decref(request);
    return poll && cox_poll_over(poll) ? poll : NULL;
}

static void reply_missed(struct cox_exchange *exchange, const struct cox_poll *poll)
{
    struct cox_strv names = {0};
    struct cox_buf list = {0};
    for (size_t i = 0; i < poll->missed.count; i++)
        cox_buf_addf(&list, "%s%s", i ? "," : "", poll->missed.items[i]);
    cox_names_of(list.data, &names);
    cox_buf_truncate(&list, 0);
    cox_hostlist_fold(&names, &list);
    cox_reply_failure(exchange, EHOSTDOWN, "%.400s did not answer%s", cox_buf_str(&list),
                      json_array_size(poll->replies) ? "; it was done on the other hosts" : "");
    cox_buf_free(&list);
    cox_strv_free(&names);
}

/* Sends the error if a keeper refused, or if none was reached and one had to be. */
static bool succeeded(struct cox_exchange *exchange, const struct cox_poll *poll, bool needs_one)
{
    int code = poll->error.code;
    bool elsewhere = code == ENOENT && json_array_size(poll->replies); /* the rank, that is */
    if (poll->missed.count) {
        reply_missed(exchange, poll);
    } else if (code && code != ESRCH && code != EAGAIN && !elsewhere) {
        cox_reply_error(exchange, &poll->error);
    } else if (needs_one && !json_array_size(poll->replies)) {
        json_t *view = cox_view_job(exchange->job, exchange->task, &exchange->caller);
        cox_reply_failure(exchange, ESRCH, "%s %s is not running: it is %s",
                          exchange->task < 0 ? "job" : "task", exchange->subject,
                          cox_json_word(view, "state"));
        json_decref(view);
    }
    return !cox_request_done(exchange->request);
}

static void record_action(struct cox_exchange *exchange, char *text)
{
    cox_job_event(exchange->job, "action", exchange->task, text);
    free(text);
    cox_reply_when_stored(exchange, cox_view_job(exchange->job, exchange->task, &exchange->caller));
}

static int read_signal(const json_t *body, int *number, struct cox_error *err)
{
    const json_t *value = json_object_get(body, "signal");
    char *text = json_is_integer(value) ? cox_strdupf("%lld", (long long)json_integer_value(value))
                                        : cox_json_to_str(value);
    int result = text ? cox_signal_parse(text, number, err)
                      : cox_fail(err, EINVAL, "'signal' must be a name such as USR1, or a number");
    free(text);
    return result;
}

void cox_post_signal(struct cox_exchange *exchange)
{
    struct cox_error err;
    int number = 0;
    if (read_signal(exchange->json, &number, &err) < 0) {
        cox_reply_error(exchange, &err);
        return;
    }
    bool interrupt = cox_json_bool(exchange->json, "interrupt");
    if (interrupt)
        cox_job_interrupt(exchange->job);
    json_t *request = json_pack("{s:s, s:i}", "op", "signal", "signal", number);
    exchange->reaches_spawned = !json_is_integer(json_object_get(exchange->json, "rank"));
    if (!exchange->reaches_spawned)
        json_object_set(request, "rank", json_object_get(exchange->json, "rank"));
    const struct cox_poll *poll = order(exchange, NULL, request);
    if (!poll || !succeeded(exchange, poll, !interrupt))
        return;
    for (struct cox_run *run = NULL; (run = cox_reach_next_run(exchange, run));)
        run->paused = number == SIGSTOP || (run->paused && number != SIGCONT);
    record_action(exchange, cox_strdupf("signal %s", cox_signal_label(number).text));
}

void cox_post_renice(struct cox_exchange *exchange)
{
    struct cox_job *job = exchange->job;
    int64_t nice = cox_json_int(exchange->json, "nice", INT64_MAX);
    if (nice < -20 || nice > 19) {
        cox_reply_failure(exchange, EINVAL, "the nice value must be a whole number from -20 to 19");
        return;
    }
    if (nice < job->spec->inherited.nice && !cox_caller_is_trusted(&exchange->caller)) {
        cox_reply_failure(exchange, EACCES,
                          "only the owner and developers may lower a job's nice value, which is %d",
                          job->spec->inherited.nice);
        return;
    }
    bool for_later_tasks = job->active && !cox_state_ended(job->record.state) &&
                           (exchange->task < 0 || job->spec->kind == COX_PLAIN);
    exchange->reaches_spawned = true;
    const struct cox_poll *poll =
        order(exchange, NULL, json_pack("{s:s, s:i}", "op", "renice", "nice", (int)nice));
    if (!poll || !succeeded(exchange, poll, !for_later_tasks))
        return;
    for (struct cox_job *each = NULL;
         for_later_tasks && (each = cox_exchange_next_job(exchange, each));) {
        each->spec->inherited.nice = (int)nice;
        cox_job_save_spec(each);
    }
    record_action(exchange, cox_strdupf("renice %d", (int)nice));
}

void cox_post_resize(struct cox_exchange *exchange)
{
    int64_t rows = cox_json_int(exchange->json, "rows", -1);
    int64_t columns = cox_json_int(exchange->json, "columns", -1);
    if (rows < 0 || rows > UINT16_MAX || columns < 0 || columns > UINT16_MAX) {
        cox_reply_failure(exchange, EINVAL, "'rows' and 'columns' must be from 0 to 65535");
        return;
    }
    const struct cox_poll *poll = order(
        exchange, cox_reach_next_run(exchange, NULL),
        json_pack("{s:s, s:i, s:i}", "op", "resize", "rows", (int)rows, "columns", (int)columns));
    if (poll && succeeded(exchange, poll, true))
        cox_reply_json(exchange, json_object());
}

static void add_ranks(json_t *views, const json_t *ranks, const struct cox_run *run)
{
    static const char *const copied[] = {"rank", "step", "pid", "cpus", "mem_bytes"};
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        json_t *view = json_object();
        for (size_t j = 0; j < COX_COUNT(copied); j++)
            json_object_set(view, copied[j], json_object_get(rank, copied[j]));
        cox_json_set_int(view, "task", run->record.task);
        cox_json_set_str(view, "host", run->record.host);
        cox_json_set_real(view, "cpu_time", (double)cox_json_int(rank, "cpu_us", 0) / 1e6);
        json_array_append_new(views, view);
    }
}

/* The lead speaks for every host's. */
static void add_traced(json_t *views, const json_t *ranks, const struct cox_run *run)
{
    static const char *const counts[] = {"rank", "launch", "pending_messages"};
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        json_t *view = json_object();
        char *host = cox_json_dup(rank, "host");
        cox_json_set_int(view, "task", run->record.task);
        for (size_t j = 0; j < COX_COUNT(counts); j++)
            cox_json_set_int(view, counts[j], cox_json_int(rank, counts[j], 0));
        cox_json_set_str(view, "host", host ? host : run->record.host);
        cox_json_set_real(view, "utilisation", cox_json_real(rank, "utilisation", 0));
        json_array_append_new(views, view);
        free(host);
    }
}

static int by_place(const void *left, const void *right)
{
    static const char *const keys[] = {"task", "step", "launch", "rank"};
    for (size_t i = 0; i < COX_COUNT(keys); i++) {
        int64_t a = cox_json_int(*(json_t *const *)left, keys[i], 0);
        int64_t b = cox_json_int(*(json_t *const *)right, keys[i], 0);
        if (a != b)
            return a < b ? -1 : 1;
    }
    return 0;
}

/* Hosts answer in any order. Takes `ranks`. */
static json_t *in_order(json_t *ranks)
{
    json_t *sorted = cox_json_sorted(ranks, by_place);
    json_decref(ranks);
    return sorted;
}

void cox_get_usage(struct cox_exchange *exchange)
{
    static const char *const copied[] = {"cpu_time", "mem_bytes", "peak_mem_bytes", "host_load"};
    struct cox_poll *poll = exchange->state;
    if (!poll) {
        poll = cox_exchange_keep(exchange, sizeof(*poll), cox_poll_free);
        cox_poll_start(poll, exchange, NULL, json_pack("{s:s}", "op", "inspect"), USAGE_TIMEOUT_MS);
    }
    if (!cox_poll_over(poll))
        return;
    json_t *ranks = json_array();
    json_t *traced = json_array();
    for (size_t i = 0; i < json_array_size(poll->replies); i++) {
        const json_t *reading = json_array_get(poll->replies, i);
        struct cox_run *run = cox_run_live(exchange->server, cox_json_int(reading, "run", 0));
        if (!run)
            continue;
        cox_run_take_sample(run, reading);
        add_ranks(ranks, json_object_get(reading, "ranks"), run);
        add_traced(traced, json_object_get(reading, "traced"), run);
    }
    json_t *view = cox_view_job(exchange->job, exchange->task, &exchange->caller);
    json_t *answer = json_object();
    for (size_t i = 0; i < COX_COUNT(copied); i++)
        json_object_set(answer, copied[i], json_object_get(view, copied[i]));
    json_object_set_new(answer, "ranks", in_order(ranks));
    json_object_set_new(answer, "traced", in_order(traced));
    json_decref(view);
    cox_reply_json(exchange, answer);
}
