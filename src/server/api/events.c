#include "server/api/handlers.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/api/view.h"
#include "server/portal/shares.h"
#include "server/portal/sight.h"
#include "store/events.h"

#include <stdlib.h>

enum { PAGE = 1000, BRIEF_PAGE = 50000, BRIEF_EVERY_MS = 250, KEEP_ALIVE_MS = 20000 };

struct reader {
    struct cox_exchange *exchange;
    struct cox_event_filter filter;
    int64_t subject; /* the job that has the filter's task, which may be a hidden one; or 0 */
    bool follow, brief;
    int64_t after;
    int64_t wrote_ms, briefed_ms;
    bool wrote; /* in this turn */

    struct cox_shared *shared; /* with the caller, as of that revision of access */
    size_t shared_count;
    int64_t revision;
    int64_t job;     /* of the last event, */
    unsigned rights; /* and the caller's rights on it */
};

enum sight { HIDDEN, BARE, WHOLE };

static void release(void *state)
{
    struct reader *reader = state;
    free(reader->shared);
}

static unsigned rights_on(struct reader *reader, int64_t job)
{
    if (reader->job != job)
        reader->rights =
            cox_sight_rights_by_id(reader->exchange->server, &reader->exchange->caller, job);
    reader->job = job;
    return reader->rights;
}

/* What is said of a host may quote ssh or name a job, so a member learns only that it changed. */
static enum sight sight_of(struct reader *reader, const struct cox_event *event)
{
    struct cox_server *server = reader->exchange->server;
    const struct cox_caller *caller = &reader->exchange->caller;
    if (cox_caller_is_trusted(caller))
        return WHOLE;
    if (!event->job)
        return caller->role == COX_MEMBER && cox_streq(event->kind, "host") ? BARE : HIDDEN;
    unsigned rights = rights_on(reader, event->job);
    if (rights && (cox_streq(event->kind, "share") || cox_streq(event->kind, "notice")))
        return cox_sight_is_submitter(caller, cox_store_job_owner(server->store, event->job))
                   ? WHOLE
                   : HIDDEN;
    if (rights & COX_RIGHT_VIEW)
        return WHOLE;
    return rights && cox_streq(event->kind, "job") ? BARE : HIDDEN;
}

static json_t *view_event(const struct cox_event *event)
{
    json_t *view = json_object();
    cox_json_set_int(view, "seq", event->seq);
    cox_view_set_seconds(view, "time", event->time_us);
    cox_json_set_str(view, "kind", event->kind);
    cox_view_set_count(view, "job", event->job);
    json_object_set_new_nocheck(view, "task",
                                event->task < 0 ? json_null() : json_integer(event->task));
    cox_json_set_str(view, "state",
                     event->state < 0 ? NULL : cox_state_name((enum cox_state)event->state));
    cox_json_set_str(view, "host", event->host);
    cox_json_set_str(view, "text", event->text);
    return view;
}

static void send_line(struct reader *reader, json_t *view)
{
    cox_reply_line(reader->exchange, view);
    reader->wrote_ms = cox_monotonic_ms();
    reader->wrote = true;
}

static void send_event(void *arg, const struct cox_event *event)
{
    struct reader *reader = arg;
    reader->after = COX_MAX(reader->after, event->seq);
    enum sight sight = sight_of(reader, event);
    if (sight == HIDDEN)
        return;
    json_t *view = view_event(event);
    if (sight == BARE)
        cox_json_set_str(view, "text", NULL);
    cox_sight_field(reader->exchange->server, &reader->exchange->caller, view, "text");
    send_line(reader, view);
}

struct brief {
    struct reader *reader;
    struct cox_map last_seq; /* by job, pointing into `seqs` */
    int64_t *seqs;
    size_t count;
};

static void note_seq(void *arg, const struct cox_event *event)
{
    struct brief *brief = arg;
    brief->reader->after = event->seq;
    if (sight_of(brief->reader, event) == HIDDEN)
        return;
    int64_t *earlier = cox_map_get(&brief->last_seq, event->job);
    if (earlier)
        *earlier = 0;
    brief->seqs[brief->count] = event->seq;
    cox_map_put(&brief->last_seq, event->job, &brief->seqs[brief->count++]);
}

static void send_usage_lines(struct reader *reader)
{
    struct cox_map told = {0};
    size_t cursor = 0;
    for (struct cox_run *run; (run = cox_map_next(&reader->exchange->server->runs, &cursor));) {
        int64_t job = cox_id_context(run->record.job);
        if (run->sampled_ms < reader->briefed_ms || cox_map_get(&told, job) ||
            (reader->filter.job && reader->filter.job != job) ||
            !(rights_on(reader, job) & COX_RIGHT_VIEW))
            continue;
        cox_map_put(&told, job, run);
        send_line(reader, json_pack("{s:s, s:I}", "kind", "usage", "job", (json_int_t)job));
    }
    cox_map_free(&told);
}

/* A line for each job of `these` that is not the same in `those`; or with `only_gone`, not there.
 */
static void send_differences(struct reader *reader, const struct cox_shared *these, size_t count,
                             const struct cox_shared *those, size_t other_count, bool only_gone)
{
    struct cox_map others = {0};
    for (size_t i = 0; i < other_count; i++)
        cox_map_put(&others, those[i].job, (void *)&those[i]);
    for (size_t i = 0; i < count; i++) {
        const struct cox_shared *other = cox_map_get(&others, these[i].job);
        if (!other || (!only_gone && other->rights != these[i].rights))
            send_line(reader,
                      json_pack("{s:s, s:I}", "kind", "access", "job", (json_int_t)these[i].job));
    }
    cox_map_free(&others);
}

static void send_access_lines(struct reader *reader)
{
    struct cox_server *server = reader->exchange->server;
    if (reader->revision == cox_access_revision(server->access) || reader->filter.job)
        return;
    struct cox_shared *now = NULL;
    size_t count = cox_shares_held(server, &reader->exchange->caller, &now);
    send_differences(reader, now, count, reader->shared, reader->shared_count, false);
    send_differences(reader, reader->shared, reader->shared_count, now, count, true);
    free(reader->shared);
    reader->shared = now;
    reader->shared_count = count;
    reader->revision = cox_access_revision(server->access);
}

/* Each job's latest event since the last brief, in order. Returns whether more are waiting. */
static bool send_brief(struct reader *reader)
{
    struct cox_store *store = reader->exchange->server->store;
    int64_t new_events = cox_store_last_stored_id(store, COX_NEXT_EVENT) - reader->after;
    size_t page = (size_t)COX_MAX(COX_MIN(new_events, BRIEF_PAGE), 0);
    struct brief brief = {.reader = reader, .seqs = cox_alloc(page, sizeof(int64_t))};
    size_t scanned =
        cox_store_scan_events(store, reader->filter, reader->after, page, note_seq, &brief);
    for (size_t i = 0; i < brief.count; i++) {
        if (brief.seqs[i])
            cox_store_scan_events(store, reader->filter, brief.seqs[i] - 1, 1, send_event, reader);
    }
    cox_map_free(&brief.last_seq);
    free(brief.seqs);
    send_usage_lines(reader);
    send_access_lines(reader);
    reader->briefed_ms = cox_monotonic_ms();
    return scanned == BRIEF_PAGE;
}

static bool has_ended(const struct reader *reader)
{
    if (!reader->filter.job)
        return false;
    struct cox_job *job = cox_job_get(reader->exchange->server,
                                      reader->subject ? reader->subject : reader->filter.job);
    bool ended = !job || cox_has_settled(job, reader->filter.task);
    cox_job_put(job);
    return ended;
}

static int64_t seq_before_last(const struct reader *reader, int64_t count)
{
    struct cox_server *server = reader->exchange->server;
    const struct cox_caller *caller = &reader->exchange->caller;
    if (reader->filter.job || cox_caller_is_trusted(caller))
        return cox_store_seq_before_last(server->store, reader->filter, count);
    if (!count)
        return cox_store_last_stored_id(server->store, COX_NEXT_EVENT);
    char *shared = cox_sight_shared_ids(server, caller);
    int64_t seq = cox_store_seq_before_last_of(server->store, caller->user, shared, count);
    free(shared);
    return seq;
}

static struct reader *begin(struct cox_exchange *exchange)
{
    struct reader *reader = cox_exchange_keep(exchange, sizeof(*reader), release);
    int64_t last = -1;
    struct cox_error err;
    *reader = (struct reader){.exchange = exchange,
                              .follow = cox_param_flag(exchange, "follow"),
                              .brief = cox_param_flag(exchange, "brief"),
                              .wrote_ms = cox_monotonic_ms(),
                              .briefed_ms = cox_monotonic_ms() - BRIEF_EVERY_MS};
    if (!cox_param_int(exchange, "after", 0, INT64_MAX, &reader->after) ||
        !cox_param_int(exchange, "last", 0, INT32_MAX, &last))
        return NULL;
    exchange->subject = cox_param(exchange, "job");
    if (exchange->subject && cox_exchange_find_job(exchange, &err) < 0) {
        cox_reply_error(exchange, &err);
        return NULL;
    }
    reader->filter = (struct cox_event_filter){exchange->job_id, exchange->task};
    reader->subject = exchange->job ? exchange->job->record.id : 0;
    reader->shared_count = cox_shares_held(exchange->server, &exchange->caller, &reader->shared);
    reader->revision = cox_access_revision(exchange->server->access);
    if (exchange->caller.role == COX_GUEST && reader->shared_count)
        reader->filter.job = reader->shared[0].job;
    if (last >= 0) {
        int64_t start = seq_before_last(reader, last);
        reader->after = COX_MAX(reader->after, start);
    }
    cox_reply_begin(exchange, 200, "application/x-ndjson", -1, NULL);
    if (reader->follow)
        cox_exchange_watch(exchange, 0);
    return reader;
}

void cox_get_events(struct cox_exchange *exchange)
{
    struct reader *reader = exchange->state;
    if (!reader) {
        /* Start from a log that has all that a client may already have been shown. */
        if (begin(exchange))
            cox_exchange_commit(exchange);
        return;
    }
    int64_t until_brief_ms = reader->briefed_ms + BRIEF_EVERY_MS - cox_monotonic_ms();
    if (cox_request_congested(exchange->request))
        return;
    if (reader->brief && reader->follow && until_brief_ms > 0) {
        cox_exchange_delay(exchange, until_brief_ms);
        return;
    }
    reader->wrote = false;
    reader->job = 0; /* rights may have changed */
    bool more = reader->brief
                    ? send_brief(reader)
                    : cox_store_scan_events(exchange->server->store, reader->filter, reader->after,
                                            PAGE, send_event, reader) == PAGE;
    if (more && !reader->wrote)
        cox_exchange_delay(exchange, 0);
    if (more)
        return; /* the handler runs again when this page has left */
    /* What the filter has passed over need not be read again at each change. */
    reader->after =
        COX_MAX(reader->after, cox_store_last_stored_id(exchange->server->store, COX_NEXT_EVENT));
    if (!reader->follow || (cox_param_flag(exchange, "until_end") && has_ended(reader))) {
        cox_request_finish(exchange->request);
        return;
    }
    if (cox_monotonic_ms() - reader->wrote_ms >= KEEP_ALIVE_MS) {
        cox_request_write(exchange->request, "\n", 1);
        reader->wrote_ms = cox_monotonic_ms();
    }
    cox_exchange_delay(exchange, reader->wrote_ms + KEEP_ALIVE_MS - cox_monotonic_ms());
}
