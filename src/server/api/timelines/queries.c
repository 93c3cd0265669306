/* The list of sources, and the routes that only read: the catalog, a window and statistics. */
#include "server/api/timelines/inquiry.h"

#include "base/mem.h"
#include "server/api/api.h"
#include "server/api/tasks.h"
#include "server/parts.h"
#include "timeline/stats.h"
#include "timeline/view/cache.h"
#include "timeline/view/departures.h"
#include "timeline/view/outline.h"
#include "timeline/view/window.h"

#include <errno.h>
#include <string.h>

enum { USUAL_PIXELS = 1000, USUAL_DEPTHS = 16, USUAL_LINKS = 2000 };

const struct cox_route cox_timeline_routes[] = {
    {"GET", "/timelines", cox_get_timelines, COX_NO_BODY, COX_FOR_MEMBERS},
    {"GET", "/timelines/catalog", cox_get_catalog, COX_NO_BODY, COX_FOR_GUESTS},
    {"GET", "/timelines/window", cox_get_window, COX_NO_BODY, COX_FOR_GUESTS},
    {"GET", "/timelines/entities", cox_get_entities, COX_NO_BODY, COX_FOR_GUESTS},
    {"GET", "/timelines/stats", cox_get_timeline_stats, COX_NO_BODY, COX_FOR_GUESTS},
    {"GET", "/timelines/follow", cox_follow_timeline, COX_NO_BODY, COX_FOR_GUESTS},
    {"GET", "/timelines/export", cox_get_export, COX_NO_BODY, COX_FOR_GUESTS},
    {"POST", "/timelines/actions", cox_post_action, COX_JSON_BODY, COX_FOR_DEVELOPERS},
    {"PUT", "/timelines/files", cox_put_trace, COX_STREAMED_BODY, COX_FOR_DEVELOPERS},
    {0},
};

static json_t *view_source(const char *source, enum cox_source_kind kind, const char *name)
{
    return json_pack("{s:o,s:s,s:o}", "source", cox_json_str(source), "kind",
                     cox_source_kind_name(kind), "name", cox_json_str(name));
}

void cox_get_timelines(struct cox_exchange *exchange)
{
    const struct cox_strv *recent = &cox_api_bureau(exchange->server->api)->recent;
    json_t *sources = json_pack("[o]", view_source("hosts", COX_SOURCE_HOSTS, "hosts"));
    for (size_t i = cox_caller_is_trusted(&exchange->caller) ? recent->count : 0; i-- > 0;)
        json_array_append_new(sources, view_source(recent->items[i], COX_SOURCE_FILE,
                                                   cox_view_cache_title(exchange->server->home.dir,
                                                                        recent->items[i])));
    cox_reply_json(exchange, json_pack("{s:o}", "sources", sources));
}

/* The reply lacks its last member, which only the loop can know. */
static int describe(struct cox_inquiry *inquiry, struct cox_volume *volume, struct cox_error *err)
{
    struct cox_timeline *timeline = cox_volume_timeline(volume);
    struct cox_query query = cox_outline_query(timeline->catalog);
    struct cox_outline outline = {0};
    int result = cox_timeline_read(timeline, &query, cox_outline_sink(&outline), err);
    if (result == 0) {
        const struct cox_catalog *catalog = timeline->catalog;
        json_t *head = view_source(inquiry->source, inquiry->kind, inquiry->name);
        cox_json_set_int(head, "revision", cox_volume_revision(volume));
        cox_json_set_real(head, "start", catalog->start);
        cox_json_set_real(head, "end", catalog->end);
        cox_json_set_real(head, "origin", catalog->origin);
        cox_json_set_bool(head, "finished", cox_inquiry_is_finished(inquiry, timeline));
        cox_strv_add_all(&inquiry->import.warnings, cox_volume_warnings(volume)->items);
        json_object_set_new(head, "warnings", cox_json_strv(&inquiry->import.warnings));
        cox_dump_exactly(head, &inquiry->reply);
        inquiry->reply.data[inquiry->reply.size - 1] = ',';
        cox_outline_write(&outline, catalog, &inquiry->reply);
    }
    cox_outline_free(&outline);
    return result;
}

static bool add_host(void *hosts, const struct cox_run_record *part)
{
    if (*part->host)
        json_array_append_new(hosts, cox_json_str(part->host));
    return true;
}

static json_t *view_job(const struct cox_inquiry *inquiry)
{
    const struct cox_exchange *exchange = inquiry->exchange;
    if (inquiry->kind != COX_SOURCE_JOB)
        return json_null();
    json_t *hosts = json_array();
    if (exchange->task >= 0) {
        struct cox_run_record run = cox_task_current(exchange->job, (uint32_t)exchange->task);
        cox_run_visit_parts(exchange->job, &run, add_host, hosts);
    }
    for (const char *at = exchange->job->record.hosts; exchange->task < 0 && at && *at;) {
        size_t size = strcspn(at, ",");
        json_array_append_new(hosts, cox_json_bytes(at, size));
        at += size + (at[size] == ',');
    }
    return json_pack("{s:I,s:o,s:o,s:b}", "id", (json_int_t)exchange->job_id, "task",
                     exchange->task < 0 ? json_null() : json_integer(exchange->task), "hosts",
                     hosts, "traced", inquiry->traced);
}

void cox_get_catalog(struct cox_exchange *exchange)
{
    struct cox_inquiry *inquiry = exchange->state;
    if (!inquiry && !(inquiry = cox_inquiry_begin(exchange, sizeof(*inquiry), describe)))
        return;
    inquiry->wants_latest = true;
    if (!cox_inquiry_is_answered(inquiry))
        return;
    json_t *job = view_job(inquiry);
    cox_buf_add_str(&inquiry->reply, ",\"job\":");
    cox_json_dump(job, &inquiry->reply);
    cox_buf_add_str(&inquiry->reply, "}\n");
    json_decref(job);
    if (inquiry->kind == COX_SOURCE_FILE)
        cox_bureau_note_file(inquiry->bureau, inquiry->source);
    cox_inquiry_send(inquiry, "application/json");
}

struct drawing {
    struct cox_inquiry inquiry;
    int64_t pixels, depths, links;
};

static int frame(const struct drawing *drawing, const struct cox_catalog *catalog,
                 struct cox_window_terms *terms, struct cox_error *err)
{
    double end = catalog->end > catalog->start ? catalog->end : catalog->start + 1;
    *terms = (struct cox_window_terms){catalog->start, end, (uint32_t)drawing->pixels,
                                       (uint32_t)drawing->depths, (uint32_t)drawing->links};
    if (cox_inquiry_time(&drawing->inquiry, "from", catalog, &terms->from, err) < 0 ||
        cox_inquiry_time(&drawing->inquiry, "to", catalog, &terms->to, err) < 0)
        return -1;
    double span = terms->to - terms->from;
    if (span > 0 && isfinite(span) && isfinite(terms->pixels / span))
        return 0;
    return cox_fail(err, EINVAL, "a window must end after it begins, and %g to %g does not",
                    terms->from, terms->to);
}

static int draw(struct cox_inquiry *inquiry, struct cox_volume *volume, struct cox_error *err)
{
    struct cox_timeline *timeline = cox_volume_timeline(volume);
    struct cox_window_terms terms;
    struct cox_lines lines = {0};
    int result = -1;
    if (frame((struct drawing *)inquiry, timeline->catalog, &terms, err) == 0 &&
        cox_inquiry_lines(inquiry, timeline->catalog, &lines, err) == 0)
        result = cox_window_draw(timeline, &lines, terms, &inquiry->reply, err);
    if (result == 0) {
        struct cox_window_head *head = (void *)inquiry->reply.data;
        head->revision = cox_volume_revision(volume);
        head->flags = cox_inquiry_is_finished(inquiry, timeline) ? COX_WINDOW_FINISHED : 0;
    }
    cox_lines_free(&lines);
    return result;
}

static struct drawing *begin_drawing(struct cox_exchange *exchange)
{
    struct drawing *drawing = cox_inquiry_begin(exchange, sizeof(*drawing), draw);
    if (!drawing)
        return NULL;
    drawing->pixels = USUAL_PIXELS;
    drawing->depths = USUAL_DEPTHS;
    drawing->links = USUAL_LINKS;
    bool valid = cox_param_int(exchange, "pixels", 1, COX_MOST_PIXELS, &drawing->pixels) &&
                 cox_param_int(exchange, "depths", 1, COX_MOST_WINDOW_DEPTHS, &drawing->depths) &&
                 cox_param_int(exchange, "links", 0, COX_MOST_WINDOW_LINKS, &drawing->links);
    return valid ? drawing : NULL;
}

void cox_get_window(struct cox_exchange *exchange)
{
    struct drawing *drawing = exchange->state ? exchange->state : begin_drawing(exchange);
    if (drawing && cox_inquiry_is_answered(&drawing->inquiry))
        cox_inquiry_send(&drawing->inquiry, "application/vnd.coxswain.window");
}

static int count(struct cox_inquiry *inquiry, struct cox_volume *volume, struct cox_error *err)
{
    struct cox_timeline *timeline = cox_volume_timeline(volume);
    struct cox_lines lines = {0};
    struct cox_query query = COX_WHOLE_QUERY;
    query.wants = cox_lines_want;
    query.wants_arg = &lines;
    json_t *stats = NULL;
    if (cox_inquiry_time(inquiry, "from", timeline->catalog, &query.from, err) == 0 &&
        cox_inquiry_time(inquiry, "to", timeline->catalog, &query.to, err) == 0 &&
        cox_inquiry_lines(inquiry, timeline->catalog, &lines, err) == 0) {
        struct cox_timeline *selected = cox_departures_over(timeline, &lines);
        stats = cox_stats_read(selected, &query, cox_param(inquiry->exchange, "by"), err);
        cox_timeline_destroy(selected);
    }
    cox_lines_free(&lines);
    if (!stats)
        return -1;
    cox_json_dump(stats, &inquiry->reply);
    cox_buf_add_char(&inquiry->reply, '\n');
    json_decref(stats);
    return 0;
}

void cox_get_timeline_stats(struct cox_exchange *exchange)
{
    struct cox_inquiry *inquiry = exchange->state;
    if (!inquiry)
        inquiry = cox_inquiry_begin(exchange, sizeof(*inquiry), count);
    if (inquiry && cox_inquiry_is_answered(inquiry))
        cox_inquiry_send(inquiry, "application/json");
}
