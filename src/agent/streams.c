/* Each stream that the server opens gets a child that runs a service. We pass frames between the
 * two, reading from the child only while the stream's window is open. A stream to or from a peer
 * needs no child: it is a pipe. */
#include "agent/streams.h"

#include "agent/peers.h"
#include "agent/service.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"
#include "link/peer.h"
#include "link/pipe.h"
#include "link/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_SERVICES = 256 };

struct pump {
    struct cox_agent *agent;
    struct cox_stream stream;
    struct cox_conn *service; /* either this, */
    struct cox_pipe *pipe;    /* or this */
};

static void destroy(struct pump *pump)
{
    pump->agent->service_count -= pump->service != NULL;
    cox_conn_destroy(pump->service);
    cox_pipe_destroy(pump->pipe);
    free(pump);
}

static void finish(void *arg)
{
    struct pump *pump = arg;
    cox_map_remove(&pump->agent->streams, pump->stream.id);
    destroy(pump);
}

static void on_service_frame(void *arg, const struct cox_frame *frame)
{
    struct pump *pump = arg;
    if (frame->type == COX_MSG_DATA) {
        cox_conn_pause(pump->service, !cox_stream_send(&pump->stream, frame->data, frame->size));
        return;
    }
    cox_uplink_send(pump->agent, frame->type, pump->stream.id, frame->data, frame->size);
    if (frame->type == COX_MSG_END)
        finish(pump);
}

static void on_service_drained(void *arg)
{
    struct pump *pump = arg;
    cox_stream_acknowledge(&pump->stream);
}

static void on_service_closed(void *arg)
{
    struct pump *pump = arg;
    struct cox_error err;
    cox_fail(&err, ECONNRESET, "the process that served this request on the host has died");
    cox_uplink_send_error(pump->agent, COX_MSG_END, pump->stream.id, &err);
    finish(pump);
}

static _Noreturn void become_service(int fd, const json_t *request)
{
    static const int ours[] = {SIGCHLD, SIGURG, SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COX_COUNT(ours); i++)
        signal(ours[i], SIG_DFL);
    if (dup3(fd, 3, O_CLOEXEC) < 0)
        _exit(1);
    cox_close_from(4);
    _exit(cox_service_main(3, request));
}

static int start_service(const json_t *request, struct cox_error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return cox_fail_errno(err, "the host cannot serve another request");
    pid_t pid = fork();
    if (pid == 0)
        become_service(pair[1], request);
    if (pid < 0) {
        cox_fail_errno(err, "the host cannot serve another request");
        close(pair[0]);
    }
    close(pair[1]);
    return pid < 0 ? -1 : pair[0];
}

static struct pump *add_pump(struct cox_agent *agent, int64_t id)
{
    struct pump *pump = cox_alloc(1, sizeof(*pump));
    *pump = (struct pump){.agent = agent, .stream = {.conn = agent->uplink, .id = id}};
    cox_map_put(&agent->streams, id, pump);
    return pump;
}

static void add_pipe(struct cox_agent *agent, int64_t id, int fd)
{
    struct pump *pump = add_pump(agent, id);
    pump->pipe = cox_pipe_create(agent->base, fd, agent->uplink, id, finish, pump);
}

static void add_service(struct cox_agent *agent, int64_t id, int fd)
{
    static const struct cox_conn_ops ops = {on_service_frame, on_service_drained,
                                            on_service_closed};
    struct pump *pump = add_pump(agent, id);
    pump->service = cox_conn_create(agent->base, fd, &ops, pump);
    cox_conn_trust(pump->service);
    agent->service_count++;
}

void cox_streams_dial(struct cox_agent *agent, json_t *request, int fd)
{
    if (!agent->welcomed) {
        json_decref(request);
        close(fd);
        return;
    }
    int64_t id = --agent->last_own_stream;
    cox_conn_send_json(agent->uplink, COX_MSG_DIAL, id, request);
    add_pipe(agent, id, fd);
}

static void open_stream(struct cox_agent *agent, const struct cox_frame *frame)
{
    struct cox_error err;
    json_t *request = cox_frame_json(frame);
    bool from_peer = cox_streq(cox_json_word(request, "op"), "peer");
    int fd = -1;
    json_object_set(request, "scratch_dir", json_object_get(agent->settings, "scratch_dir"));
    json_object_set(request, "own_dirs", json_object_get(agent->settings, "own_dirs"));
    json_object_set(request, "cache_dir", json_object_get(agent->settings, "cache_dir"));
    if (!request)
        cox_fail(&err, EINVAL, "the request is malformed");
    else if (from_peer)
        fd = cox_peers_answer(agent, request, &err);
    else if (agent->service_count >= MAX_SERVICES)
        cox_fail(&err, EAGAIN, "the host is at its limit of %d transfers at once", MAX_SERVICES);
    else
        fd = start_service(request, &err);
    json_decref(request);
    if (fd < 0)
        cox_uplink_send_error(agent, COX_MSG_END, frame->id, &err);
    else if (from_peer)
        add_pipe(agent, frame->id, fd);
    else
        add_service(agent, frame->id, fd);
}

void cox_streams_on_frame(struct cox_agent *agent, const struct cox_frame *frame)
{
    struct pump *pump = cox_map_get(&agent->streams, frame->id);
    if (!pump) {
        if (frame->type == COX_MSG_OPEN)
            open_stream(agent, frame);
    } else if (pump->pipe) {
        cox_pipe_on_frame(pump->pipe, frame);
    } else if (frame->type == COX_MSG_CREDIT) {
        cox_conn_pause(pump->service, !cox_stream_credit(&pump->stream, frame));
    } else if (frame->type == COX_MSG_END ||
               (frame->type == COX_MSG_DATA && cox_stream_receive(&pump->stream, frame))) {
        cox_conn_send(pump->service, frame->type, 0, frame->data, frame->size);
    } else {
        finish(pump);
    }
}

void cox_streams_close_all(struct cox_agent *agent)
{
    size_t cursor = 0;
    for (struct pump *pump; (pump = cox_map_next(&agent->streams, &cursor));)
        destroy(pump);
    cox_map_free(&agent->streams);
}
