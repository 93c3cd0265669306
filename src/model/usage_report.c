/* A host's or a pilot's time belongs to no user, job or queue. So it is left out of rows that are
 * by one of those, and out of a report that asks for only one of them. */
#include "model/usage_report.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SHORTEST_GAP_US INT64_C(1000000)

const char *const cox_usage_by_names[COX_BY_COUNT] = {"period", "user", "job",
                                                      "queue",  "pool", "host"};

struct span {
    int64_t start_us, end_us;
};

struct spans {
    struct span *items;
    size_t count, capacity;
};

struct row {
    size_t period;
    int64_t job;
    char *name;
    char *names[COX_BY_COUNT]; /* those that it is by, but for the period and the job */
    struct span active;        /* of its tasks */
    double granted, used, tasks, waited, longest_wait;
    double available, piloted, granted_in_pilots;
    struct spans known; /* when its host was on record */
};

struct cox_usage_report {
    const struct cox_usage_query *query;
    bool of_machines, rows_of_machines;
    struct cox_map hosts; /* of the query, by hash */
    struct cox_map rows;
    struct row total;
};

void cox_usage_query_free(struct cox_usage_query *query)
{
    free(query->edges_us);
    cox_strv_free(&query->labels);
    free(query->user);
    free(query->queue);
    free(query->pool);
    cox_strv_free(&query->hosts);
}

static struct row *row_for(struct cox_usage_report *report, const struct cox_usage *entry,
                           size_t period)
{
    const bool *by = report->query->by;
    struct cox_usage like = {.job = by[COX_BY_JOB] ? entry->job : 0,
                             .start_us = (int64_t)period,
                             .user = by[COX_BY_USER] ? entry->user : "",
                             .queue = by[COX_BY_QUEUE] ? entry->queue : "",
                             .pool = by[COX_BY_POOL] ? entry->pool : "",
                             .host = by[COX_BY_HOST] ? entry->host : ""};
    int64_t key = cox_usage_key(&like, 1);
    struct row *row = cox_map_get(&report->rows, key);
    if (row || report->rows.count == COX_MAX_USAGE_ROWS)
        return row;
    row = cox_alloc(1, sizeof(*row));
    *row = (struct row){.period = period,
                        .job = like.job,
                        .name = like.job ? cox_strdup(entry->name) : NULL,
                        .names = {[COX_BY_USER] = cox_strdup(like.user),
                                  [COX_BY_QUEUE] = cox_strdup(like.queue),
                                  [COX_BY_POOL] = cox_strdup(like.pool),
                                  [COX_BY_HOST] = cox_strdup(like.host)}};
    cox_map_put(&report->rows, key, row);
    return row;
}

static bool is_by_period_alone(const struct cox_usage_query *query)
{
    for (int by = 0; by < COX_BY_COUNT; by++) {
        if (query->by[by] != (by == COX_BY_PERIOD))
            return false;
    }
    return true;
}

struct cox_usage_report *cox_usage_report_create(const struct cox_usage_query *query)
{
    struct cox_usage_report *report = cox_alloc(1, sizeof(*report));
    report->query = query;
    report->of_machines = !query->job && !query->user && !query->queue;
    report->rows_of_machines = report->of_machines && !query->by[COX_BY_USER] &&
                               !query->by[COX_BY_JOB] && !query->by[COX_BY_QUEUE];
    for (size_t i = 0; i < query->hosts.count; i++)
        cox_map_put(&report->hosts, (int64_t)cox_text_hash(query->hosts.items[i]), report);
    for (size_t i = 0; is_by_period_alone(query) && i < query->period_count; i++)
        row_for(report, &(struct cox_usage){0}, i); /* an empty period is worth seeing */
    return report;
}

void cox_usage_report_destroy(struct cox_usage_report *report)
{
    if (!report)
        return;
    size_t cursor = 0;
    for (struct row *row; (row = cox_map_next(&report->rows, &cursor));) {
        for (int by = 0; by < COX_BY_COUNT; by++)
            free(row->names[by]);
        free(row->name);
        free(row->known.items);
        free(row);
    }
    cox_map_free(&report->rows);
    cox_map_free(&report->hosts);
    free(report->total.known.items);
    free(report);
}

static void add_span(struct spans *spans, struct span span)
{
    if (spans->count == spans->capacity) {
        spans->capacity = COX_MAX(2 * spans->capacity, 2);
        spans->items = cox_realloc(spans->items, spans->capacity, sizeof(*spans->items));
    }
    spans->items[spans->count++] = span;
}

static struct span overlap(struct span a, struct span b)
{
    return (struct span){COX_MAX(a.start_us, b.start_us), COX_MIN(a.end_us, b.end_us)};
}

static double share_within(struct span part, struct span whole)
{
    part = overlap(part, whole);
    return (double)COX_MAX(part.end_us - part.start_us, 0) /
           (double)(whole.end_us - whole.start_us);
}

static void add_to_row(struct row *row, const struct cox_usage *entry, struct span part)
{
    double share = share_within(part, (struct span){entry->start_us, entry->end_us});
    double granted = entry->granted * share;
    if (!cox_usage_is_tasks(entry)) {
        row->available += granted;
        row->piloted += entry->kind == COX_USAGE_PILOT ? granted : 0;
        return;
    }
    row->granted += granted;
    row->used += entry->used * share;
    row->granted_in_pilots += entry->kind == COX_USAGE_PILOT_TASKS ? granted : 0;
    row->active.start_us =
        row->active.end_us ? COX_MIN(row->active.start_us, part.start_us) : part.start_us;
    row->active.end_us = COX_MAX(row->active.end_us, part.end_us);

    struct span starts = {entry->start_us, COX_MAX(entry->last_start_us, entry->start_us) + 1};
    share = share_within(part, starts);
    row->tasks += (double)entry->tasks * share;
    row->waited += entry->waited * share;
    if (share > 0)
        row->longest_wait = COX_MAX(row->longest_wait, entry->longest_wait);
}

static bool is_wanted(const struct cox_usage_report *report, const struct cox_usage *entry)
{
    const struct cox_usage_query *query = report->query;
    if ((query->pool && !cox_streq(query->pool, entry->pool)) ||
        (query->hosts.count && !cox_map_get(&report->hosts, (int64_t)cox_text_hash(entry->host))))
        return false;
    return !cox_usage_is_tasks(entry) || ((!query->job || query->job == entry->job) &&
                                          (!query->user || cox_streq(query->user, entry->user)) &&
                                          (!query->queue || cox_streq(query->queue, entry->queue)));
}

static size_t period_at(const struct cox_usage_query *query, int64_t time_us)
{
    size_t low = 0;
    for (size_t high = query->period_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(query->edges_us[middle] <= time_us ? &low : &high) = middle;
    }
    return low;
}

static struct span period_span(const struct cox_usage_query *query, size_t period)
{
    return (struct span){query->edges_us[period], query->edges_us[period + 1]};
}

static struct span whole_span(const struct cox_usage_query *query)
{
    return (struct span){query->edges_us[0], query->edges_us[query->period_count]};
}

int cox_usage_report_add(struct cox_usage_report *report, const struct cox_usage *entry,
                         struct cox_error *err)
{
    const struct cox_usage_query *query = report->query;
    struct span span = overlap((struct span){entry->start_us, entry->end_us}, whole_span(query));
    if (span.start_us >= span.end_us)
        return 0;
    if (entry->kind == COX_USAGE_SERVER && !query->hosts.count)
        add_span(&report->total.known, span);
    if (entry->kind == COX_USAGE_SERVER || !is_wanted(report, entry))
        return 0;
    bool of_tasks = cox_usage_is_tasks(entry);
    if (!of_tasks && query->hosts.count)
        add_span(&report->total.known, span);
    add_to_row(&report->total, entry, span);
    if (!of_tasks && !report->rows_of_machines)
        return 0;
    for (size_t period = period_at(query, span.start_us);
         period < query->period_count && query->edges_us[period] < span.end_us; period++) {
        struct span part = overlap(span, period_span(query, period));
        struct row *row = row_for(report, entry, period);
        if (!row) {
            cox_fail(err, E2BIG, "this report would have over %d rows", COX_MAX_USAGE_ROWS);
            return cox_error_hint(err, "ask for a shorter time, or put fewer things in --by");
        }
        add_to_row(row, entry, part);
        if (!of_tasks && query->by[COX_BY_HOST])
            add_span(&row->known, part);
    }
    return 0;
}

static int compare_spans(const void *a, const void *b)
{
    int64_t first = ((const struct span *)a)->start_us;
    int64_t second = ((const struct span *)b)->start_us;
    return (first > second) - (first < second);
}

/* What `known`, which is sorted by this, leaves of `whole`. */
static struct spans gaps_in(struct spans *known, struct span whole)
{
    struct spans gaps = {0};
    if (known->count)
        qsort(known->items, known->count, sizeof(*known->items), compare_spans);
    int64_t at_us = whole.start_us;
    for (size_t i = 0; i <= known->count; i++) {
        struct span next = i < known->count ? known->items[i] : (struct span){whole.end_us, 0};
        if (next.start_us - at_us >= SHORTEST_GAP_US)
            add_span(&gaps, (struct span){at_us, next.start_us});
        at_us = COX_MAX(at_us, next.end_us);
    }
    return gaps;
}

static double seconds_within(const struct spans *spans, struct span whole)
{
    double seconds = 0;
    for (size_t i = 0; i < spans->count && spans->items[i].start_us < whole.end_us; i++) {
        struct span part = overlap(spans->items[i], whole);
        seconds += (double)COX_MAX(part.end_us - part.start_us, 0) / 1e6;
    }
    return seconds;
}

static void set_rounded(json_t *view, const char *key, double value)
{
    cox_json_set_real(view, key, round(value * 1e9) / 1e9);
}

/* By way of whole microseconds, so that the order of a sum cannot tip its last digit. */
static double hours_of(double seconds)
{
    return round(seconds * 1e6) / 3.6e9;
}

static void set_time(json_t *view, const char *key, int64_t time_us)
{
    cox_json_set_real(view, key, time_us ? (double)time_us / 1e6 : NAN);
}

static void view_figures(const struct row *row, bool of_machines, json_t *view)
{
    set_time(view, "start", row->active.start_us);
    set_time(view, "end", row->active.end_us);
    cox_json_set_int(view, "tasks", llround(row->tasks));
    set_rounded(view, "granted_core_hours", hours_of(row->granted));
    set_rounded(view, "used_core_hours", hours_of(row->used));
    set_rounded(view, "waited_hours", hours_of(row->waited));
    set_rounded(view, "mean_wait_seconds", row->tasks > 0 ? row->waited / row->tasks : NAN);
    set_rounded(view, "longest_wait_seconds", row->tasks > 0 ? row->longest_wait : NAN);
    if (!of_machines)
        return;
    set_rounded(view, "available_core_hours", hours_of(row->available));
    set_rounded(view, "pilot_core_hours", hours_of(row->piloted));
    set_rounded(view, "idle_pilot_core_hours",
                hours_of(COX_MAX(row->piloted - row->granted_in_pilots, 0)));
}

static json_t *view_row(const struct cox_usage_report *report, struct row *row,
                        const struct spans *all_gaps)
{
    const struct cox_usage_query *query = report->query;
    struct span period = period_span(query, row->period);
    json_t *view = json_object();
    for (int by = 0; by < COX_BY_COUNT; by++) {
        if (query->by[by] && by == COX_BY_PERIOD) {
            cox_json_set_str(view, "period", query->labels.items[row->period]);
        } else if (query->by[by] && by == COX_BY_JOB) {
            json_object_set_new(view, "job", row->job ? json_integer(row->job) : json_null());
            cox_json_set_str(view, "name", row->name);
        } else if (query->by[by]) {
            cox_json_set_str(view, cox_usage_by_names[by], *row->names[by] ? row->names[by] : NULL);
        }
    }
    view_figures(row, report->rows_of_machines, view);
    if (report->rows_of_machines && query->by[COX_BY_HOST]) {
        struct spans gaps = gaps_in(&row->known, period);
        set_rounded(view, "no_record_hours", seconds_within(&gaps, period) / 3600);
        free(gaps.items);
    } else if (is_by_period_alone(query)) {
        set_rounded(view, "no_record_hours", seconds_within(all_gaps, period) / 3600);
    }
    return view;
}

/* By period, then jobs in their order, and otherwise the largest first. */
static int compare_rows(const void *a, const void *b)
{
    const struct row *first = *(struct row *const *)a;
    const struct row *second = *(struct row *const *)b;
    if (first->period != second->period)
        return first->period < second->period ? -1 : 1;
    if (first->job != second->job)
        return first->job < second->job ? -1 : 1;
    int order = (first->granted < second->granted) - (first->granted > second->granted);
    for (int by = 0; !order && by < COX_BY_COUNT; by++)
        order = first->names[by] ? strverscmp(first->names[by], second->names[by]) : 0;
    return order;
}

static json_t *view_rows(const struct cox_usage_report *report, const struct spans *gaps)
{
    struct row **rows = cox_alloc(report->rows.count, sizeof(struct row *));
    size_t cursor = 0;
    for (size_t i = 0; i < report->rows.count; i++)
        rows[i] = cox_map_next(&report->rows, &cursor);
    qsort(rows, report->rows.count, sizeof(struct row *), compare_rows);
    json_t *views = json_array();
    for (size_t i = 0; i < report->rows.count; i++)
        json_array_append_new(views, view_row(report, rows[i], gaps));
    free(rows);
    return views;
}

static json_t *view_gaps(const struct spans *gaps)
{
    json_t *views = json_array();
    for (size_t i = gaps->count - COX_MIN(gaps->count, COX_MAX_USAGE_GAPS); i < gaps->count; i++)
        json_array_append_new(views,
                              json_pack("{s:f,s:f}", "start", (double)gaps->items[i].start_us / 1e6,
                                        "end", (double)gaps->items[i].end_us / 1e6));
    return views;
}

json_t *cox_usage_report_finish(struct cox_usage_report *report)
{
    struct span whole = whole_span(report->query);
    struct spans gaps = gaps_in(&report->total.known, whole);
    json_t *total = json_object();
    view_figures(&report->total, report->of_machines, total);
    set_rounded(total, "no_record_hours", seconds_within(&gaps, whole) / 3600);
    json_t *by_names = json_array();
    for (int by = 0; by < COX_BY_COUNT; by++) {
        if (report->query->by[by])
            json_array_append_new(by_names, json_string(cox_usage_by_names[by]));
    }
    json_t *view = json_pack("{s:f,s:f,s:o,s:o,s:o,s:o}", "since", (double)whole.start_us / 1e6,
                             "until", (double)whole.end_us / 1e6, "by", by_names, "rows",
                             view_rows(report, &gaps), "total", total, "gaps", view_gaps(&gaps));
    free(gaps.items);
    return view;
}
