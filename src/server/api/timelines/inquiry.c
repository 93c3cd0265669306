#include "server/api/timelines/inquiry.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/api/api.h"
#include "server/api/tasks.h"
#include "server/job_timeline.h"
#include "server/monitor.h"
#include "timeline/view/cache.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    PIECE_BYTES = 128 << 10,
    IMPORT_LOOK_MS = 20,
    MEMBERS_QUERY_MS = 30000,
    ROSTER_LIFE_MS = 500,    /* while its job runs, */
    ROSTER_LIFE_IN_COSTS = 8 /* or this many times what it took to make */
};

const char *cox_source_kind_name(enum cox_source_kind kind)
{
    return kind == COX_SOURCE_HOSTS ? "hosts" : kind == COX_SOURCE_JOB ? "job" : "file";
}

static void free_inquiry(void *state)
{
    struct cox_inquiry *inquiry = state;
    if (inquiry->release)
        inquiry->release(inquiry);
    free(inquiry->source);
    free(inquiry->name);
    free(inquiry->path);
    free(inquiry->import.store_path);
    cox_strv_free(&inquiry->import.warnings);
    cox_strv_free(&inquiry->specs);
    cox_buf_free(&inquiry->reply);
    cox_roster_free(&inquiry->roster);
    cox_bureau_release(inquiry->bureau);
}

static int name_source(struct cox_inquiry *inquiry, const char *source, struct cox_error *err)
{
    struct cox_exchange *exchange = inquiry->exchange;
    if (!source)
        return cox_fail(err, EINVAL, "'source' must be hosts, a job, or a file's absolute path");
    if (*source == '/' && !cox_caller_is_trusted(&exchange->caller))
        return cox_fail(err, EACCES, "only the owner and developers may name a file");
    if (cox_streq(source, "hosts") && exchange->caller.role < COX_MEMBER)
        return cox_fail(err, EACCES, "a link does not allow this");
    if (*source == '/' || cox_streq(source, "hosts")) {
        inquiry->order.veiled = !cox_caller_is_trusted(&exchange->caller);
        inquiry->kind = *source == '/' ? COX_SOURCE_FILE : COX_SOURCE_HOSTS;
        inquiry->source = cox_strdup(source);
        inquiry->name = cox_strdup(cox_view_cache_title(exchange->server->home.dir, source));
        return 0;
    }
    exchange->subject = source;
    if (cox_exchange_find_job(exchange, err) < 0)
        return exchange->job
                   ? -1
                   : cox_error_hint(err, "`cox jobs --all` lists them; a file is named by "
                                         "its absolute path");
    long long id = cox_id_context(exchange->job_id);
    inquiry->kind = COX_SOURCE_JOB;
    inquiry->name = cox_strdup(exchange->job->spec->name);
    inquiry->source = exchange->task < 0 ? cox_strdupf("%lld", id)
                                         : cox_strdupf("%lld.%lld", id, (long long)exchange->task);
    return 0;
}

void *cox_inquiry_begin(struct cox_exchange *exchange, size_t size,
                        int (*work)(struct cox_inquiry *, struct cox_volume *, struct cox_error *))
{
    struct cox_inquiry *inquiry = cox_exchange_keep(exchange, size, free_inquiry);
    inquiry->exchange = exchange;
    inquiry->work = work;
    inquiry->bureau = cox_api_bureau(exchange->server->api);
    cox_bureau_hold(inquiry->bureau);
    bool trusted = cox_caller_is_trusted(&exchange->caller);
    inquiry->workers = trusted ? inquiry->bureau->queries : inquiry->bureau->members_queries;
    inquiry->limit_ms = trusted ? 0 : MEMBERS_QUERY_MS;
    const struct cox_strv *params = &exchange->url.params;
    for (size_t i = 0; i + 1 < params->count; i += 2) {
        if (cox_streq(params->items[i], "filter") && *params->items[i + 1])
            cox_strv_add(&inquiry->specs, params->items[i + 1]);
    }
    inquiry->order = (struct cox_volume_order){
        .specs = &inquiry->specs, .abandoned = &exchange->abandoned, .no_programs = !trusted};
    inquiry->import = (struct cox_import_order){.path = cox_param(exchange, "source"),
                                                .format = cox_param(exchange, "format"),
                                                .asked_ms = cox_monotonic_ms()};
    if (name_source(inquiry, inquiry->import.path, &inquiry->err) == 0)
        return inquiry;
    cox_reply_error(exchange, &inquiry->err);
    return NULL;
}

static int write_roster(struct cox_inquiry *inquiry, struct cox_error *err)
{
    const char *dir = inquiry->bureau->roster_dir;
    int result = cox_roster_write(&inquiry->roster, dir, cox_path_base(inquiry->path), err);
    cox_view_cache_prune(dir, INT64_MAX, COX_MOST_ROSTERS);
    cox_roster_free(&inquiry->roster);
    inquiry->roster_note.cost_ms = cox_monotonic_ms() - inquiry->roster_note.made_ms;
    return result;
}

/* On the thread. PENDING means that the store is missing, and the loop is to think again. */
static enum cox_inquiry_outcome consult(struct cox_inquiry *inquiry, struct cox_error *err)
{
    struct stat status;
    inquiry->order.path = inquiry->path;
    inquiry->order.deadline_ms = inquiry->limit_ms ? cox_monotonic_ms() + inquiry->limit_ms : 0;
    if (inquiry->kind == COX_SOURCE_FILE) {
        int ready = cox_imports_ask(inquiry->bureau->imports, &inquiry->import, err);
        if (ready <= 0)
            return ready < 0 ? COX_INQUIRY_FAILED : COX_INQUIRY_IMPORTING;
        inquiry->order.path = inquiry->import.store_path;
    } else if (inquiry->roster_note.job) {
        if (write_roster(inquiry, err) < 0)
            return COX_INQUIRY_FAILED;
    } else if (!inquiry->missing && stat(inquiry->path, &status) < 0 && errno == ENOENT) {
        return COX_INQUIRY_PENDING;
    }
    struct cox_volume *volume = cox_shelf_take(inquiry->bureau->shelf, &inquiry->order, err);
    if (!volume)
        return COX_INQUIRY_FAILED;
    cox_buf_truncate(&inquiry->reply, 0);
    int result = inquiry->work(inquiry, volume, err);
    cox_shelf_put(inquiry->bureau->shelf, volume);
    return result < 0 ? COX_INQUIRY_FAILED : COX_INQUIRY_ANSWERED;
}

static void on_thread(void *state)
{
    struct cox_inquiry *inquiry = state;
    if (!inquiry->exchange->abandoned)
        inquiry->outcome = consult(inquiry, &inquiry->err);
}

static uint64_t stamp_of(const struct cox_job_record *record)
{
    uint64_t stamp = (uint64_t)record->ended_us;
    for (size_t state = 0; state < COX_STATE_COUNT; state++)
        stamp = stamp * 0x9e3779b97f4a7c15U + (uint64_t)record->counts[state];
    return stamp;
}

/* The note of the inquiry's roster, or else the oldest. */
static struct cox_roster_note *find_note(const struct cox_inquiry *inquiry)
{
    struct cox_roster_note *notes = inquiry->bureau->rosters;
    struct cox_roster_note *oldest = notes;
    for (struct cox_roster_note *note = notes; note < notes + COX_MOST_ROSTERS; note++) {
        if (note->job == inquiry->exchange->job_id && note->task == inquiry->exchange->task)
            return note;
        oldest = note->made_ms < oldest->made_ms ? note : oldest;
    }
    return oldest;
}

static bool roster_will_do(const struct cox_inquiry *inquiry, const struct cox_roster_note *wanted)
{
    const struct cox_roster_note *note = find_note(inquiry);
    if (inquiry->missing || note->job != wanted->job || note->task != wanted->task)
        return false;
    bool same = note->stamp == wanted->stamp;
    if (inquiry->job_is_over)
        return same;
    int64_t life_ms = COX_MAX(same ? ROSTER_LIFE_MS : 0, note->cost_ms * ROSTER_LIFE_IN_COSTS);
    return wanted->made_ms - note->made_ms < life_ms;
}

static char *trace_path(const struct cox_exchange *exchange)
{
    struct cox_job *job = exchange->job;
    bool has_several = job->spec->array.count != 1 || job->record.spawned;
    if (cox_param_flag(exchange, "runs") || (exchange->task < 0 && has_several))
        return NULL;
    uint32_t task =
        exchange->task < 0 ? cox_array_number(&job->spec->array, 0) : (uint32_t)exchange->task;
    uint32_t attempt = cox_task_current(job, task).attempt;
    return attempt ? cox_job_timeline_path(job, task, attempt) : NULL;
}

/* False while its roster is being filled. */
static bool locate_job(struct cox_inquiry *inquiry)
{
    struct cox_exchange *exchange = inquiry->exchange;
    if (!inquiry->roster_note.job) {
        struct cox_roster_note wanted = {exchange->job_id, exchange->task,
                                         stamp_of(&exchange->job->record), cox_monotonic_ms(), 0};
        inquiry->job_is_over = cox_has_settled(exchange->job, exchange->task);
        inquiry->path = inquiry->missing ? NULL : trace_path(exchange);
        bool lacks_trace = inquiry->missing && inquiry->traced;
        inquiry->traced = inquiry->path != NULL;
        if (inquiry->traced)
            return true;
        inquiry->missing &= !lacks_trace;
        inquiry->path = cox_strdupf("%s/job-%s.cox", inquiry->bureau->roster_dir, inquiry->source);
        if (roster_will_do(inquiry, &wanted))
            return true;
        inquiry->roster_note = wanted;
    }
    return cox_roster_fill(&inquiry->roster, exchange->job, exchange->task);
}

/* False if the handler must run again first. */
static bool locate(struct cox_inquiry *inquiry)
{
    struct cox_exchange *exchange = inquiry->exchange;
    if (!inquiry->roster_note.job)
        cox_str_replace(&inquiry->path, NULL);
    if (inquiry->kind == COX_SOURCE_JOB && !locate_job(inquiry)) {
        cox_exchange_delay(exchange, 0);
        return false;
    }
    if (inquiry->kind != COX_SOURCE_HOSTS)
        return true;
    if ((inquiry->missing || inquiry->wants_latest) && !inquiry->waited) {
        inquiry->waited = true;
        cox_monitor_when_written(exchange->server, &exchange->waiter);
        return false;
    }
    inquiry->path = cox_monitor_timeline_path(exchange->server);
    return true;
}

enum cox_inquiry_outcome cox_inquiry_advance(struct cox_inquiry *inquiry)
{
    struct cox_exchange *exchange = inquiry->exchange;
    if (inquiry->kind == COX_SOURCE_JOB && !exchange->job &&
        cox_exchange_find_job(exchange, &inquiry->err) < 0)
        return COX_INQUIRY_FAILED;
    if (inquiry->away) {
        inquiry->away = inquiry->waited = false;
        inquiry->missing = inquiry->outcome == COX_INQUIRY_PENDING;
        if (inquiry->roster_note.job && inquiry->outcome == COX_INQUIRY_ANSWERED)
            *find_note(inquiry) = inquiry->roster_note;
        inquiry->roster_note.job = 0;
        if (!inquiry->missing)
            return inquiry->outcome;
    }
    if (locate(inquiry)) {
        inquiry->away = true;
        cox_exchange_chore_on(exchange, inquiry->workers, on_thread);
    }
    return COX_INQUIRY_PENDING;
}

bool cox_inquiry_is_answered(struct cox_inquiry *inquiry)
{
    enum cox_inquiry_outcome outcome = cox_inquiry_advance(inquiry);
    if (outcome == COX_INQUIRY_IMPORTING)
        cox_exchange_delay(inquiry->exchange, IMPORT_LOOK_MS);
    if (outcome != COX_INQUIRY_FAILED)
        return outcome == COX_INQUIRY_ANSWERED;
    if (!inquiry->order.failed_spec) {
        cox_reply_error(inquiry->exchange, &inquiry->err);
        return false;
    }
    json_t *failure = cox_json_from_error(&inquiry->err);
    cox_json_set_int(json_object_get(failure, "error"), "filter",
                     (int64_t)inquiry->order.failed_spec - 1);
    cox_reply_json_with(inquiry->exchange, 400, failure, NULL);
    return false;
}

static void send_piece(struct cox_exchange *exchange)
{
    struct cox_inquiry *inquiry = exchange->state;
    size_t size = COX_MIN(inquiry->reply.size - inquiry->sent, (size_t)PIECE_BYTES);
    cox_request_write(exchange->request, inquiry->reply.data + inquiry->sent, size);
    inquiry->sent += size;
    if (inquiry->sent == inquiry->reply.size)
        cox_request_finish(exchange->request);
}

void cox_inquiry_send(struct cox_inquiry *inquiry, const char *type)
{
    cox_reply_begin(inquiry->exchange, 200, type, (int64_t)inquiry->reply.size, NULL);
    inquiry->exchange->on_drained = send_piece;
    send_piece(inquiry->exchange);
}

bool cox_inquiry_is_finished(const struct cox_inquiry *inquiry, const struct cox_timeline *timeline)
{
    if (inquiry->kind == COX_SOURCE_FILE)
        return timeline->finished;
    return inquiry->job_is_over;
}

int cox_inquiry_time(const struct cox_inquiry *inquiry, const char *name,
                     const struct cox_catalog *catalog, double *time, struct cox_error *err)
{
    const char *text = cox_param(inquiry->exchange, name);
    struct cox_when when;
    if (text && (cox_when_parse(text, (double)cox_wall_us() / 1e6, &when, err) < 0 ||
                 cox_when_resolve(when, catalog->origin, time, err) < 0))
        return cox_error_prefix(err, "'%s'", name);
    return 0;
}

int cox_inquiry_lines(const struct cox_inquiry *inquiry, const struct cox_catalog *catalog,
                      struct cox_lines *lines, struct cox_error *err)
{
    const struct cox_url *url = &inquiry->exchange->url;
    struct cox_line_choice choice = {cox_url_param(url, "rows"), cox_url_param(url, "folds"),
                                     cox_url_param(url, "types")};
    return cox_lines_make(lines, catalog, choice, err);
}

static int add_text(const char *text, size_t size, void *out)
{
    cox_buf_add(out, text, size);
    return 0;
}

void cox_dump_exactly(json_t *json, struct cox_buf *out)
{
    json_dump_callback(json, add_text, out, JSON_COMPACT | JSON_REAL_PRECISION(17));
    json_decref(json);
}
