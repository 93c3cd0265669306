#include "server/remote.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>

enum { SHARED_FOR_MS = 1000 };

void cox_remote_accept(struct cox_remote *remote, struct cox_host *host, int64_t id)
{
    remote->host = host;
    remote->run = remote->call = 0;
    remote->question = 0;
    remote->stream = (struct cox_stream){.conn = host->conn, .id = id};
    cox_map_put(&host->remotes, id, remote);
}

static void attach(struct cox_remote *remote, struct cox_host *host, int64_t run)
{
    cox_remote_accept(remote, host, ++host->server->last_remote_id);
    remote->run = run;
}

static void detach(struct cox_remote *remote)
{
    cox_map_remove(&remote->host->remotes, remote->stream.id);
    remote->host = NULL;
}

static uint64_t hash_question(const json_t *request)
{
    const char *op = cox_json_word(request, "op");
    if (!cox_streq(op, "offer") && !cox_streq(op, "inspect") && !cox_streq(op, "panel"))
        return 0;
    struct cox_buf text = {0};
    cox_json_dump(request, &text);
    uint64_t hash = cox_text_hash(text.data);
    cox_buf_free(&text);
    return hash;
}

/* Replies come in order, so one that is still awaited is no older than any that a client has had.
 */
static const struct cox_remote *find_same_call(const struct cox_host *host, int64_t run,
                                               uint64_t question)
{
    int64_t since_ms = cox_monotonic_ms() - SHARED_FOR_MS;
    size_t cursor = 0;
    for (const struct cox_remote *other;
         question && (other = cox_map_next(&host->remotes, &cursor));) {
        if (other->question == question && other->run == run && other->called_ms > since_ms)
            return other;
    }
    return NULL;
}

void cox_remote_call(struct cox_remote *remote, struct cox_host *host, const struct cox_call *call)
{
    uint64_t question = hash_question(call->request);
    const struct cox_remote *same = find_same_call(host, call->run, question);
    attach(remote, host, call->run);
    remote->question = question;
    remote->call = same ? same->call : remote->stream.id;
    remote->called_ms = same ? same->called_ms : cox_monotonic_ms();
    if (same)
        return;
    struct cox_buf payload = {0};
    cox_call_encode(call, &payload);
    cox_host_send(host, COX_MSG_CALL, remote->stream.id, payload.data, payload.size);
    cox_buf_free(&payload);
}

void cox_remote_open(struct cox_remote *remote, struct cox_host *host, json_t *request)
{
    attach(remote, host, 0);
    cox_conn_send_json(host->conn, COX_MSG_OPEN, remote->stream.id, request);
}

void cox_remote_close(struct cox_remote *remote)
{
    if (!remote->host)
        return;
    if (!remote->run)
        cox_host_send(remote->host, COX_MSG_RESET, remote->stream.id, NULL, 0);
    detach(remote);
}

static void fail(struct cox_remote *remote, const struct cox_error *err)
{
    struct cox_buf text = {0};
    json_t *json = cox_json_from_error(err);
    cox_json_dump(json, &text);
    json_decref(json);
    cox_remote_close(remote);
    remote->frame(remote->arg,
                  &(struct cox_frame){.type = remote->run ? COX_MSG_REPLY : COX_MSG_END,
                                      .data = text.data,
                                      .size = text.size});
    cox_buf_free(&text);
}

/* The ids of the remotes of a run and of a call, where 0 matches all, and then a 0. Each is to be
 * looked up afresh, since a callback may close others. */
static int64_t *list_matching(const struct cox_host *host, int64_t run, int64_t call)
{
    int64_t *ids = cox_alloc(host->remotes.count + 1, sizeof(*ids));
    size_t count = 0;
    size_t cursor = 0;
    for (const struct cox_remote *remote; (remote = cox_map_next(&host->remotes, &cursor));) {
        if ((!run || remote->run == run) && (!call || remote->call == call))
            ids[count++] = remote->stream.id;
    }
    return ids;
}

static void on_reply(struct cox_host *host, const struct cox_frame *frame)
{
    int64_t *ids = list_matching(host, 0, frame->id);
    for (const int64_t *id = ids; *id && frame->id; id++) {
        struct cox_remote *remote = cox_map_get(&host->remotes, *id);
        if (!remote)
            continue;
        detach(remote);
        remote->frame(remote->arg, frame);
    }
    free(ids);
}

void cox_remote_on_frame(struct cox_host *host, const struct cox_frame *frame)
{
    if (frame->type == COX_MSG_REPLY) {
        on_reply(host, frame);
        return;
    }
    struct cox_remote *remote = cox_map_get(&host->remotes, frame->id);
    if (!remote || remote->run)
        return;
    if (frame->type == COX_MSG_DATA && !cox_stream_receive(&remote->stream, frame)) {
        struct cox_error err;
        cox_fail(&err, EPROTO, "%s sent more than it was asked for", host->record.name);
        fail(remote, &err);
        return;
    }
    if (frame->type == COX_MSG_END)
        detach(remote);
    remote->frame(remote->arg, frame);
}

static void fail_matching(struct cox_host *host, int64_t run, const struct cox_error *err)
{
    int64_t *ids = list_matching(host, run, 0);
    for (const int64_t *id = ids; *id; id++) {
        struct cox_remote *remote = cox_map_get(&host->remotes, *id);
        if (remote)
            fail(remote, err);
    }
    free(ids);
}

void cox_remote_run_gone(struct cox_host *host, int64_t run)
{
    if (!host->remotes.count)
        return;
    struct cox_error err;
    cox_fail(&err, ESRCH, "the task has ended");
    fail_matching(host, run, &err);
}

void cox_remote_host_gone(struct cox_host *host)
{
    struct cox_error err;
    cox_fail(&err, EHOSTDOWN, "the link to %s was lost", host->record.name);
    fail_matching(host, 0, &err);
}
