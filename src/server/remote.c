#include "server/remote.h"

#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>

void cox_remote_accept(struct cox_remote *remote, struct cox_host *host, int64_t id)
{
    remote->host = host;
    remote->run = 0;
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

void cox_remote_call(struct cox_remote *remote, struct cox_host *host, const struct cox_call *call)
{
    attach(remote, host, call->run);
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

void cox_remote_on_frame(struct cox_host *host, const struct cox_frame *frame)
{
    bool is_reply = frame->type == COX_MSG_REPLY;
    struct cox_remote *remote = cox_map_get(&host->remotes, frame->id);
    if (!remote || is_reply != (remote->run != 0))
        return;
    if (frame->type == COX_MSG_DATA && !cox_stream_receive(&remote->stream, frame)) {
        struct cox_error err;
        cox_fail(&err, EPROTO, "%s sent more than it was asked for", host->record.name);
        fail(remote, &err);
        return;
    }
    if (is_reply || frame->type == COX_MSG_END)
        detach(remote);
    remote->frame(remote->arg, frame);
}

/* `run` of 0 matches all. Each is looked up afresh, since a callback may close others. */
static void fail_matching(struct cox_host *host, int64_t run, const struct cox_error *err)
{
    int64_t *ids = cox_alloc(host->remotes.count, sizeof(*ids));
    size_t count = 0;
    size_t cursor = 0;
    for (const struct cox_remote *remote; (remote = cox_map_next(&host->remotes, &cursor));) {
        if (!run || remote->run == run)
            ids[count++] = remote->stream.id;
    }
    for (size_t i = 0; i < count; i++) {
        struct cox_remote *remote = cox_map_get(&host->remotes, ids[i]);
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
