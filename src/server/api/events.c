#include "server/api/handlers.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/api/view.h"
#include "store/events.h"

#include <stdlib.h>

enum { PAGE = 1000, BRIEF_PAGE = 50000, BRIEF_EVERY_MS = 250, KEEP_ALIVE_MS = 20000 };

struct reader {
    struct cox_exchange *exchange;
    struct cox_event_filter filter;
    bool follow, brief;
    int64_t after;
    int64_t wrote_ms, briefed_ms;
};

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
}

static void send_event(void *arg, const struct cox_event *event)
{
    struct reader *reader = arg;
    reader->after = event->seq;
    send_line(reader, view_event(event));
}

struct brief {
    struct cox_map last_seq; /* by job, pointing into `seqs` */
    int64_t *seqs;
    size_t count;
};

static void note_seq(void *arg, const struct cox_event *event)
{
    struct brief *brief = arg;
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
        int64_t job = run->record.job;
        if (run->sampled_ms < reader->briefed_ms || cox_map_get(&told, job) ||
            (reader->filter.job && reader->filter.job != job))
            continue;
        cox_map_put(&told, job, run);
        send_line(reader, json_pack("{s:s, s:I}", "kind", "usage", "job", (json_int_t)job));
    }
    cox_map_free(&told);
}

/* Each job's latest event since the last brief, in order. Returns whether more are waiting. */
static bool send_brief(struct reader *reader)
{
    struct cox_store *store = reader->exchange->server->store;
    int64_t new_events = cox_store_last_stored_id(store, COX_NEXT_EVENT) - reader->after;
    size_t page = (size_t)COX_MAX(COX_MIN(new_events, BRIEF_PAGE), 0);
    struct brief brief = {.seqs = cox_alloc(page, sizeof(int64_t))};
    cox_store_scan_events(store, reader->filter, reader->after, page, note_seq, &brief);
    for (size_t i = 0; i < brief.count; i++) {
        if (brief.seqs[i])
            cox_store_scan_events(store, reader->filter, brief.seqs[i] - 1, 1, send_event, reader);
    }
    cox_map_free(&brief.last_seq);
    free(brief.seqs);
    send_usage_lines(reader);
    reader->briefed_ms = cox_monotonic_ms();
    return brief.count == BRIEF_PAGE;
}

static bool has_ended(const struct reader *reader)
{
    if (!reader->filter.job)
        return false;
    struct cox_job *job = cox_job_get(reader->exchange->server, reader->filter.job);
    bool ended = !job || cox_has_settled(job, reader->filter.task);
    cox_job_put(job);
    return ended;
}

static struct reader *begin(struct cox_exchange *exchange)
{
    struct reader *reader = cox_exchange_keep(exchange, sizeof(*reader), NULL);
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
    if (last >= 0) {
        int64_t start = cox_store_seq_before_last(exchange->server->store, reader->filter, last);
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
    bool more = reader->brief
                    ? send_brief(reader)
                    : cox_store_scan_events(exchange->server->store, reader->filter, reader->after,
                                            PAGE, send_event, reader) == PAGE;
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
