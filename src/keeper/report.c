#include "keeper/report.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/timer.h"

#include <stdlib.h>
#include <string.h>

enum { OUTPUT_GAP_MS = 10, PROGRESS_GAP_MS = 250, BACKLOG_BYTES = 4096 };

/* In the order in which they are sent. */
enum kind { STARTED, OUTPUT, PROGRESS, ENDED, KIND_COUNT };

struct item {
    struct cox_buf payload; /* empty if there is none */
    bool due;
    int64_t not_before_ms;
};

struct cox_report {
    struct cox_conn *conn;
    uint64_t connection;
    int64_t run;
    bool released;
    struct item items[KIND_COUNT];
    struct cox_extent extents[2];
    int64_t output_us;
    json_t *progress;
    char *troubles[COX_TROUBLE_COUNT];
    struct cox_timer *later;
};

static void send_item(struct cox_report *report, enum kind kind)
{
    static const uint32_t types[] = {COX_MSG_STARTED, COX_MSG_OUTPUT, COX_MSG_PROGRESS,
                                     COX_MSG_ENDED};
    struct item *item = &report->items[kind];
    cox_conn_send(report->conn, types[kind], report->run, item->payload.data, item->payload.size);
    item->due = false;
}

void cox_report_flush(struct cox_report *report)
{
    static const int64_t gaps_ms[KIND_COUNT] = {
        [OUTPUT] = OUTPUT_GAP_MS, [PROGRESS] = PROGRESS_GAP_MS};
    if (!report->conn || cox_conn_unsent(report->conn) > BACKLOG_BYTES)
        return;
    int64_t now_ms = cox_monotonic_ms();
    int64_t wait_ms = INT64_MAX;
    for (enum kind kind = report->released ? STARTED : ENDED; kind < KIND_COUNT; kind++) {
        struct item *item = &report->items[kind];
        if (item->due && now_ms < item->not_before_ms && !report->items[ENDED].due) {
            wait_ms = COX_MIN(wait_ms, item->not_before_ms - now_ms);
        } else if (item->due) {
            send_item(report, kind);
            item->not_before_ms = now_ms + gaps_ms[kind];
        }
    }
    if (wait_ms != INT64_MAX)
        cox_timer_set(report->later, wait_ms);
}

static void on_later(void *arg)
{
    cox_report_flush(arg);
}

struct cox_report *cox_report_create(struct event_base *base)
{
    struct cox_report *report = cox_alloc(1, sizeof(*report));
    report->progress = json_object();
    report->later = cox_timer_create(base, on_later, report);
    return report;
}

static void forget_troubles(struct cox_report *report)
{
    for (size_t kind = 0; kind < COX_TROUBLE_COUNT; kind++)
        cox_str_replace(&report->troubles[kind], NULL);
}

void cox_report_destroy(struct cox_report *report)
{
    if (!report)
        return;
    for (enum kind kind = STARTED; kind < KIND_COUNT; kind++)
        cox_buf_free(&report->items[kind].payload);
    json_decref(report->progress);
    forget_troubles(report);
    cox_timer_destroy(report->later);
    free(report);
}

void cox_report_attach(struct cox_report *report, struct cox_conn *conn)
{
    report->conn = conn;
    report->connection++;
    for (enum kind kind = STARTED; kind < KIND_COUNT; kind++) {
        report->items[kind].due = report->items[kind].payload.size > 0;
        report->items[kind].not_before_ms = 0;
    }
    cox_report_flush(report);
}

void cox_report_begin(struct cox_report *report, int64_t run)
{
    report->run = run;
    report->released = false;
    report->output_us = 0;
    memset(report->extents, 0, sizeof(report->extents));
    json_object_clear(report->progress);
    forget_troubles(report);
    for (enum kind kind = STARTED; kind < KIND_COUNT; kind++) {
        struct item *item = &report->items[kind];
        cox_buf_truncate(&item->payload, 0);
        *item = (struct item){.payload = item->payload};
    }
}

void cox_report_release(struct cox_report *report)
{
    report->released = true;
    cox_report_flush(report);
}

int64_t cox_report_run(const struct cox_report *report)
{
    return report->run;
}

static struct cox_buf *rewrite(struct cox_report *report, enum kind kind)
{
    report->items[kind].due = true;
    cox_buf_truncate(&report->items[kind].payload, 0);
    return &report->items[kind].payload;
}

void cox_report_started(struct cox_report *report, int64_t started_us)
{
    cox_put_i64(rewrite(report, STARTED), started_us);
    cox_report_flush(report);
}

void cox_report_output(struct cox_report *report, const struct cox_extent extents[2])
{
    if (memcmp(report->extents, extents, sizeof(report->extents)) == 0)
        return;
    memcpy(report->extents, extents, sizeof(report->extents));
    report->output_us = cox_wall_us();
    cox_extents_encode(extents, rewrite(report, OUTPUT));
    cox_report_flush(report);
}

static void rewrite_progress(struct cox_report *report)
{
    if (report->output_us)
        cox_json_set_int(report->progress, "output_us", report->output_us);
    cox_json_dump(report->progress, rewrite(report, PROGRESS));
}

void cox_report_usage(struct cox_report *report, int64_t cpu_us, int64_t mem_bytes,
                      int64_t peak_bytes)
{
    json_t *before = json_copy(report->progress);
    cox_json_set_int(report->progress, "cpu_us", cpu_us);
    cox_json_set_int(report->progress, "mem_bytes", mem_bytes);
    cox_json_set_int(report->progress, "peak_bytes", peak_bytes);
    if (!json_equal(before, report->progress) ||
        cox_json_int(before, "output_us", 0) != report->output_us) {
        rewrite_progress(report);
        cox_report_flush(report);
    }
    json_decref(before);
}

void cox_report_text(struct cox_report *report, const char *field, const char *text)
{
    cox_report_json(report, field, cox_json_str(text));
}

void cox_report_trouble(struct cox_report *report, enum cox_trouble kind, const char *text)
{
    cox_str_replace(&report->troubles[kind], text);
    size_t first = 0;
    while (first < COX_TROUBLE_COUNT - 1 && !report->troubles[first])
        first++;
    cox_report_text(report, "trouble", report->troubles[first]);
}

void cox_report_json(struct cox_report *report, const char *field, json_t *value)
{
    json_object_set_new(report->progress, field, value);
    rewrite_progress(report);
    report->items[PROGRESS].not_before_ms = 0;
    cox_report_flush(report);
}

void cox_report_count(struct cox_report *report, const char *field, int64_t count)
{
    cox_json_set_int(report->progress, field, count);
    rewrite_progress(report);
    cox_report_flush(report);
}

void cox_report_live(struct cox_report *report)
{
    cox_report_json(report, "live", json_true());
}

void cox_report_ended(struct cox_report *report, const struct cox_result *result)
{
    if (report->released && report->output_us)
        rewrite_progress(report);
    struct cox_result whole = *result;
    whole.live = cox_json_bool(report->progress, "live");
    cox_result_encode(&whole, rewrite(report, ENDED));
    cox_report_flush(report);
}

struct cox_ticket cox_report_ticket(const struct cox_report *report, int64_t call)
{
    return (struct cox_ticket){.call = call, .connection = report->connection};
}

void cox_report_reply(struct cox_report *report, struct cox_ticket ticket, json_t *reply)
{
    if (report->conn && ticket.connection == report->connection)
        cox_conn_send_json(report->conn, COX_MSG_REPLY, ticket.call, reply);
    else
        json_decref(reply);
}
