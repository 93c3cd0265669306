/* The probe's routes are all served by the agent. Here we add what it must know of the job, and
 * pipe the stream between it and the client, each side at the pace of the other. */
#include "server/api/handlers.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/placeholder.h"
#include "server/api/reach.h"
#include "server/api/record.h"
#include "server/api/view.h"
#include "server/cargo.h"
#include "server/confinement.h"
#include "server/local.h"
#include "server/pool.h"
#include "server/portal/quota.h"
#include "server/portal/sight.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { INSPECT_TIMEOUT_MS = 10000, COPYING_WAIT_MS = 15000, COPYING_LOOK_MS = 50 };

struct pipe {
    struct cox_exchange *exchange;
    const char *op;
    struct cox_poll search, inspection;
    struct cox_record record;
    struct cox_remote remote;
    bool opened;
    int64_t received_bytes;
    /* An archive of a scratch directory on another host: ours comes first, and then that host's. */
    char *next_host;
    json_t *next_request;
    json_t *whole_reply; /* held until the service has ended well */
};

static void release(void *state)
{
    struct pipe *pipe = state;
    cox_remote_close(&pipe->remote);
    cox_poll_free(&pipe->search);
    cox_poll_free(&pipe->inspection);
    cox_record_free(&pipe->record);
    json_decref(pipe->whole_reply);
    json_decref(pipe->next_request);
    free(pipe->next_host);
}

static const char *operation_of(const struct cox_route *route)
{
    const char *name = cox_path_base(route->path);
    if (cox_streq(name, "files"))
        return "list";
    if (!cox_streq(name, "file"))
        return name;
    if (cox_streq(route->method, "GET"))
        return "get";
    return cox_streq(route->method, "PUT") ? "put" : "remove";
}

/* A host's words go into our headers only if they are plain, and only under our own names. */
static bool is_plain(const char *text)
{
    for (const char *c = text; c && *c; c++) {
        if (*c < ' ' || *c > '~')
            return false;
    }
    return text != NULL;
}

static void begin_reply(struct pipe *pipe, json_t *head)
{
    static const char *const types[] = {"application/x-ndjson", "application/x-tar",
                                        "application/zstd"};
    const char *type = "application/octet-stream";
    for (size_t i = 0; i < COX_COUNT(types); i++) {
        if (cox_streq(types[i], cox_json_word(head, "type")))
            type = types[i];
    }
    struct cox_buf headers = {0};
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(head, "headers"), name, value) {
        if ((cox_starts_with(name, "Cox-") || cox_streq(name, "Content-Disposition")) &&
            is_plain(name) && is_plain(json_string_value(value)))
            cox_buf_addf(&headers, "%s: %s\r\n", name, json_string_value(value));
    }
    cox_reply_begin(pipe->exchange, 200, type, cox_json_int(head, "size", -1), headers.data);
    cox_buf_free(&headers);
}

static void continue_on_next_host(struct pipe *pipe)
{
    struct cox_host *host = cox_host_find(pipe->exchange->server, pipe->next_host);
    if (!host || !host->conn) {
        cox_reply_failure(pipe->exchange, EHOSTDOWN, "the link to %s was lost", pipe->next_host);
        return;
    }
    cox_remote_open(&pipe->remote, host, pipe->next_request);
    pipe->next_request = NULL;
}

static void on_end(struct pipe *pipe, const json_t *end)
{
    struct cox_error err;
    if (cox_json_to_error(end, &err) < 0)
        cox_reply_error(pipe->exchange, &err);
    else if (pipe->whole_reply || pipe->next_request)
        cox_exchange_again(pipe->exchange);
    else if (cox_request_begun(pipe->exchange->request))
        cox_request_finish(pipe->exchange->request);
    else
        cox_reply_failure(pipe->exchange, EPROTO, "the host gave no answer");
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct pipe *pipe = arg;
    struct cox_request *request = pipe->exchange->request;
    if (frame->type == COX_MSG_DATA) {
        if (cox_request_begun(request))
            cox_request_write(request, frame->data, frame->size);
        return;
    }
    if (frame->type == COX_MSG_CREDIT) {
        bool open = cox_stream_credit(&pipe->remote.stream, frame);
        cox_request_want_body(request, open && pipe->exchange->on_body);
        return;
    }
    json_t *json = cox_frame_json(frame);
    if (frame->type == COX_MSG_END)
        on_end(pipe, json);
    else if (!cox_request_begun(request) && !json_object_get(json, "json"))
        begin_reply(pipe, json);
    else if (!cox_request_begun(request) && !pipe->whole_reply)
        pipe->whole_reply = json_incref(json_object_get(json, "json"));
    json_decref(json);
}

static bool fits_quota(struct pipe *pipe, int64_t bytes)
{
    struct cox_exchange *exchange = pipe->exchange;
    struct cox_error err;
    if (!cox_streq(pipe->op, "put") ||
        cox_quota_check_disk(exchange->server, exchange->job_owner, bytes, &err) == 0)
        return true;
    cox_reply_error(exchange, &err);
    return false;
}

static void on_body(struct cox_exchange *exchange, const char *data, size_t size)
{
    struct pipe *pipe = exchange->state;
    pipe->received_bytes += (int64_t)size;
    if (!pipe->remote.host || (size && !fits_quota(pipe, pipe->received_bytes)))
        return;
    if (size)
        cox_request_want_body(exchange->request, cox_stream_send(&pipe->remote.stream, data, size));
    else
        cox_host_send(pipe->remote.host, COX_MSG_END, pipe->remote.stream.id, NULL, 0);
}

static void on_drained(struct cox_exchange *exchange)
{
    struct pipe *pipe = exchange->state;
    if (pipe->remote.host)
        cox_stream_acknowledge(&pipe->remote.stream);
}

/* What holds the directories of all of a sweep's tasks: the submit directory if it can. */
static char *common_directory(const struct cox_spec *spec)
{
    char *fixed = cox_strdup(spec->workdir);
    while (cox_has_placeholder(fixed, &spec->columns)) {
        char *parent = cox_path_dir(fixed);
        free(fixed);
        fixed = parent;
    }
    size_t length = strlen(spec->submit_dir);
    if (strncmp(fixed, spec->submit_dir, length) == 0 && fixed[length] == '/' &&
        !strstr(fixed, "/.."))
        fixed[length] = '\0';
    return fixed;
}

static bool is_trusted(const struct cox_host *host)
{
    return host && host->pool->kind->trusted;
}

static bool only_reads(const struct cox_exchange *exchange)
{
    return cox_streq(exchange->route->method, "GET");
}

/* The directory and the --out patterns of the task in question, or of the whole sweep. */
static void describe_place(struct cox_exchange *exchange, const struct cox_run *live,
                           json_t *request)
{
    struct cox_job *job = exchange->job;
    const struct cox_spec *spec = job->spec;
    bool whole_sweep = !live && exchange->task < 0 && spec->kind != COX_PLAIN;
    int64_t number = exchange->task < 0 ? cox_array_number(&spec->array, 0) : exchange->task;
    struct cox_run_record run = live ? live->record : cox_task_current(job, (uint32_t)number);
    struct cox_strv values = {0};
    struct cox_task task = cox_job_task(job, &run, &values);
    char *root = live && live->run_dir ? cox_strdup(live->run_dir) : cox_task_workdir(&task);
    if (whole_sweep && cox_has_placeholder(spec->workdir, &spec->columns)) {
        free(root);
        root = common_directory(spec);
    }
    json_t *globs = json_array();
    for (size_t i = 0; i < spec->out_globs.count; i++) {
        /* For a whole sweep the service takes each {column} and %a for a wildcard. */
        const char *pattern = spec->out_globs.items[i];
        char *glob = whole_sweep ? cox_path_join(spec->workdir, pattern)
                                 : cox_task_expand_file(&task, pattern);
        json_array_append_new(globs, cox_json_str(glob));
        free(glob);
    }
    if (!live && !whole_sweep && run.host[0] && only_reads(exchange) &&
        !cox_streq(cox_json_word(request, "op"), "archive") &&
        !is_trusted(cox_host_find(exchange->server, run.host))) {
        char *aside = cox_task_aside(&task);
        cox_json_set_str(request, "aside", aside);
        free(aside);
    }
    cox_json_set_str(request, "root", root);
    json_object_set_new(request, "out_globs", globs);
    free(root);
    cox_strv_free(&values);
}

static json_t *make_request(struct pipe *pipe, const struct cox_run *live)
{
    struct cox_exchange *exchange = pipe->exchange;
    struct cox_job *job = exchange->job;
    json_t *request = json_pack("{s:s}", "op", pipe->op);
    json_t *query = json_object();
    for (size_t i = 0; i < exchange->url.params.count; i += 2) {
        if (is_plain(exchange->url.params.items[i]))
            cox_json_set_str(query, exchange->url.params.items[i],
                             exchange->url.params.items[i + 1]);
    }
    json_object_set_new(request, "query", query);
    describe_place(exchange, live, request);
    cox_json_set_int(request, "job", exchange->job_id);
    if (!live || is_trusted(live->host)) {
        cox_json_set_str(request, "job_dir", job->dir);
        cox_json_set_str(request, "home_dir", exchange->server->home.dir);
        cox_json_set_str(request, "config_path", exchange->server->home.config_path);
    }
    cox_json_set_bool(request, "guarded", !cox_caller_is_trusted(&exchange->caller));
    cox_json_set_bool(request, "confined", job->spec->confined);
    cox_json_set_int(request, "umask", job->spec->inherited.umask);
    cox_json_set_int(request, "started_us", job->record.started_us);
    cox_json_set_int(request, "body_bytes", cox_request_body_bytes(exchange->request));
    json_object_set_new(request, "outputs", cox_json_strv(&pipe->record.outputs));
    if (live && pipe->inspection.replies) {
        json_object_set(request, "inspect", json_array_get(pipe->inspection.replies, 0));
        cox_job_load_launch_data(job);
        struct cox_strv env = {0};
        cox_cargo_env(live->grant, &env);
        json_object_set_new(request, "env", cox_json_strv(&env));
        cox_strv_free(&env);
    }
    return request;
}

/* These two return true when they have all that the service needs. */

static bool inspect_ranks(struct pipe *pipe, const struct cox_run *live)
{
    if (!pipe->inspection.replies)
        cox_poll_start(&pipe->inspection, pipe->exchange, live, json_pack("{s:s}", "op", "inspect"),
                       INSPECT_TIMEOUT_MS);
    return cox_poll_over(&pipe->inspection);
}

static void write_record(void *pipe)
{
    cox_record_write(&((struct pipe *)pipe)->record);
}

static bool record_job(struct pipe *pipe)
{
    if (pipe->record.result < 0) {
        cox_reply_error(pipe->exchange, &pipe->record.err);
        return false;
    }
    if (pipe->record.complete)
        return true;
    cox_record_fill(&pipe->record, pipe->exchange->job);
    cox_exchange_chore(pipe->exchange, write_record);
    return false;
}

static void finish_with_json(struct pipe *pipe)
{
    struct cox_exchange *exchange = pipe->exchange;
    if (!only_reads(exchange)) {
        const char *path = cox_param(exchange, "path");
        char *text = cox_strdupf("%s %s", pipe->op, path ? path : "");
        cox_job_event(exchange->job, "action", exchange->task, text);
        free(text);
        cox_quota_note_files(exchange->server, exchange->job_owner);
    }
    cox_sight_field(exchange->server, &exchange->caller, pipe->whole_reply, "root");
    cox_sight_field(exchange->server, &exchange->caller, pipe->whole_reply, "path");
    cox_reply_json(exchange, json_incref(pipe->whole_reply));
}

static bool names_own_output(struct cox_exchange *exchange, const struct cox_run *live)
{
    const char *path = cox_param(exchange, "path");
    while (path && cox_starts_with(path, "./"))
        path += 2;
    struct cox_strv values = {0};
    struct cox_task task = cox_job_task(exchange->job, &live->record, &values);
    char *workdir = cox_task_workdir(&task);
    char *full = cox_path_join(workdir, path ? path : "");
    bool found = false;
    for (enum cox_output stream = COX_STDOUT; stream <= COX_STDERR; stream++) {
        struct cox_output_plan plan = cox_task_output(&task, stream);
        found |= cox_streq(full, plan.path) || cox_streq(full, plan.shared);
        cox_output_plan_free(&plan);
    }
    free(full);
    free(workdir);
    cox_strv_free(&values);
    return found;
}

/* Whether what is asked of a task on another host is to be found on ours. */
static bool is_ours_to_answer(const struct pipe *pipe, const struct cox_run *live)
{
    enum cox_manner manner = cox_cargo_manner(live);
    if (cox_streq(pipe->op, "archive"))
        return manner == COX_SPOOLED || (manner == COX_DIRECT && !live->run_dir);
    return manner > COX_DIRECT && names_own_output(pipe->exchange, live);
}

/* A scratch directory cannot be read before it is filled, nor changed once it is being fetched. */
static bool await_files(struct cox_exchange *exchange, const struct cox_run *live)
{
    if (cox_cargo_manner(live) != COX_STAGED ||
        (live->run_dir && (!live->collecting || only_reads(exchange))))
        return true;
    if (cox_monotonic_ms() - exchange->started_ms < COPYING_WAIT_MS)
        cox_exchange_delay(exchange, COPYING_LOOK_MS);
    else
        cox_reply_failure(exchange, EAGAIN, "the task's files are being copied %s %s; try later",
                          live->collecting ? "back from" : "into place on", live->record.host);
    return false;
}

static void open_stream(struct pipe *pipe, struct cox_host *host, const struct cox_run *live)
{
    struct cox_host *local = cox_local_host(pipe->exchange->server->local);
    json_t *request = make_request(pipe, live);
    if (host != local && cox_streq(pipe->op, "archive")) {
        json_object_del(request, "job_dir");
        json_object_del(request, "outputs");
        pipe->next_request = request;
        pipe->next_host = cox_strdup(host->record.name);
        host = local;
        request = make_request(pipe, NULL);
        json_object_del(request, "root");
        cox_json_set_bool(request, "continued", true);
    }
    pipe->opened = true;
    cox_remote_open(&pipe->remote, host, request);
}

/* The job's own processes would follow a link, as would whatever writes and reads its output. An
 * older agent fences in less, and would start a shell outside the job's confinement. */
static bool is_safe(struct cox_exchange *exchange, const char *op, const struct cox_host *host)
{
    bool guarded = !cox_caller_is_trusted(&exchange->caller);
    bool needs_cell = cox_streq(op, "shell") && exchange->job->spec->confined;
    if (guarded && cox_streq(op, "put") && cox_param(exchange, "target"))
        cox_reply_failure(exchange, EACCES, "only a developer may make a symbolic link");
    else if ((guarded || needs_cell) && cox_host_is_outdated(host) && !cox_host_is_waived(host))
        cox_reply_failure(
            exchange, ENOTSUP,
            "the agent of %s is of an older version of cox, which cannot do this safely",
            host->record.name);
    else
        return true;
    return false;
}

void cox_probe(struct cox_exchange *exchange)
{
    struct pipe *pipe = exchange->state;
    if (!pipe) {
        pipe = cox_exchange_keep(exchange, sizeof(*pipe), release);
        pipe->exchange = exchange;
        pipe->op = operation_of(exchange->route);
        pipe->remote = (struct cox_remote){.frame = on_frame, .arg = pipe};
    }
    if (pipe->opened) {
        if (pipe->whole_reply && !pipe->remote.host)
            finish_with_json(pipe);
        else if (pipe->next_request && !pipe->remote.host)
            continue_on_next_host(pipe);
        return;
    }
    if (!fits_quota(pipe, cox_request_body_bytes(exchange->request)))
        return;
    bool about_ranks = cox_streq(pipe->op, "shell");
    bool one_task = exchange->task >= 0 || exchange->job->spec->kind == COX_PLAIN;
    const struct cox_run *live =
        one_task || about_ranks ? cox_reach_next_run(exchange, NULL) : NULL;
    if (live && !(live = cox_reach_part(exchange, &pipe->search, live)))
        return;
    if (live && !about_ranks && (live->over || is_ours_to_answer(pipe, live)))
        live = NULL;
    bool is_archive = cox_streq(pipe->op, "archive");
    struct cox_host *local = cox_local_host(exchange->server->local);
    struct cox_host *host = live ? live->host : local;
    if (!cox_reach_host(exchange, host) || !is_safe(exchange, pipe->op, host) ||
        (live && !await_files(exchange, live)) || (about_ranks && !inspect_ranks(pipe, live)) ||
        (is_archive && (!record_job(pipe) || !cox_reach_host(exchange, local))))
        return;
    open_stream(pipe, host, live);
    exchange->on_drained = on_drained;
    if (exchange->route->body == COX_STREAMED_BODY) {
        exchange->on_body = on_body;
        cox_request_want_body(exchange->request, true);
    }
}
