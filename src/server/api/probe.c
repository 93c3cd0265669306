/* The probe's routes are all served by the agent. Here we add what it must know of the job, and
 * pipe the stream between it and the client, each side at the pace of the other. */
#include "server/api/handlers.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/placeholder.h"
#include "server/api/reach.h"
#include "server/api/record.h"
#include "server/api/view.h"
#include "server/local.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { INSPECT_TIMEOUT_MS = 10000 };

struct pipe {
    struct cox_exchange *exchange;
    const char *op;
    struct cox_poll inspection;
    struct cox_record record;
    struct cox_remote remote;
    bool opened;
    json_t *whole_reply; /* held until the service has ended well */
};

static void release(void *state)
{
    struct pipe *pipe = state;
    cox_remote_close(&pipe->remote);
    cox_poll_free(&pipe->inspection);
    cox_record_free(&pipe->record);
    json_decref(pipe->whole_reply);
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

static void on_end(struct pipe *pipe, const json_t *end)
{
    struct cox_error err;
    if (cox_json_to_error(end, &err) < 0)
        cox_reply_error(pipe->exchange, &err);
    else if (pipe->whole_reply)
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
    else if (!json_object_get(json, "json"))
        begin_reply(pipe, json);
    else if (!pipe->whole_reply)
        pipe->whole_reply = json_incref(json_object_get(json, "json"));
    json_decref(json);
}

static void on_body(struct cox_exchange *exchange, const char *data, size_t size)
{
    struct pipe *pipe = exchange->state;
    if (!pipe->remote.host)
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
    cox_json_set_int(request, "job", job->record.id);
    cox_json_set_str(request, "job_dir", job->dir);
    cox_json_set_str(request, "home_dir", exchange->server->home.dir);
    cox_json_set_int(request, "umask", job->spec->inherited.umask);
    cox_json_set_int(request, "started_us", job->record.started_us);
    cox_json_set_int(request, "body_bytes", cox_request_body_bytes(exchange->request));
    json_object_set_new(request, "outputs", cox_json_strv(&pipe->record.outputs));
    if (pipe->inspection.replies) {
        json_object_set(request, "inspect", json_array_get(pipe->inspection.replies, 0));
        cox_job_load_launch_data(job);
        json_object_set_new(request, "env", cox_json_strv(&job->spec->env));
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
    if (!cox_streq(exchange->route->method, "GET")) {
        const char *path = cox_param(exchange, "path");
        char *text = cox_strdupf("%s %s", pipe->op, path ? path : "");
        cox_job_event(exchange->job, "action", exchange->task, text);
        free(text);
    }
    cox_reply_json(exchange, json_incref(pipe->whole_reply));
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
        return;
    }
    bool about_ranks = cox_streq(pipe->op, "stack") || cox_streq(pipe->op, "shell");
    bool one_task = exchange->task >= 0 || exchange->job->spec->kind == COX_PLAIN;
    const struct cox_run *live =
        one_task || about_ranks ? cox_reach_next_run(exchange, NULL) : NULL;
    struct cox_host *host = live ? live->host : cox_local_host(exchange->server->local);
    if (!cox_reach_host(exchange, host) || (about_ranks && !inspect_ranks(pipe, live)) ||
        (cox_streq(pipe->op, "archive") && !record_job(pipe)))
        return;
    pipe->opened = true;
    cox_remote_open(&pipe->remote, host, make_request(pipe, live));
    exchange->on_drained = on_drained;
    if (exchange->route->body == COX_STREAMED_BODY) {
        exchange->on_body = on_body;
        cox_request_want_body(exchange->request, true);
    }
}
