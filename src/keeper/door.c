/* Whoever connects is a visitor. It sends one byte, perhaps with descriptors, and its first frame
 * then shows by a key what it is: the agent, or a process of the run. The byte alone marks another
 * keeper of the task, which is the crew's to question. */
#include "keeper/door.h"

#include "base/mem.h"
#include "base/sock.h"
#include "base/timer.h"
#include "keeper/trace/record.h"
#include "link/peer.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { GREETING_MS = 60000, ACCEPT_PAUSE_MS = 100, MOST_UNSENT_BYTES = 1 << 20 };

struct visitor {
    LIST_ENTRY(visitor) link;
    struct cox_door *door;
    int fd;
    struct event *knock;        /* until the first byte */
    struct cox_timer *deadline; /* until it has shown a key */
    struct cox_conn *conn;
    int fds[3];
    size_t fd_count;
    struct cox_step *step;
    struct cox_inquirer *inquirer;
};

struct cox_door {
    struct cox_site *site;
    const struct cox_door_ops *ops;
    void *arg;
    int fd;
    ino_t inode;
    struct event *listener;
    struct cox_timer *pause;
    LIST_HEAD(, visitor) visitors;
    struct visitor *agent;
};

static void dismiss(struct visitor *visitor)
{
    if (visitor->step)
        cox_step_abandon(visitor->step);
    cox_inquirer_destroy(visitor->inquirer);
    if (visitor->knock)
        event_free(visitor->knock);
    cox_timer_destroy(visitor->deadline);
    if (visitor->conn)
        cox_conn_destroy(visitor->conn);
    else if (visitor->fd >= 0)
        close(visitor->fd);
    for (size_t i = 0; i < visitor->fd_count; i++)
        close(visitor->fds[i]);
    LIST_REMOVE(visitor, link);
    free(visitor);
}

static void on_closed(void *arg)
{
    struct visitor *visitor = arg;
    struct cox_door *door = visitor->door;
    if (visitor == door->agent) {
        door->agent = NULL;
        door->ops->agent_lost(door->arg);
    }
    dismiss(visitor);
}

static void on_drained(void *arg)
{
    struct visitor *visitor = arg;
    if (visitor == visitor->door->agent)
        cox_report_flush(visitor->door->site->report);
}

/* The old connection goes before the new one hears anything, with whatever is unread on it. */
static void on_hello(struct visitor *visitor, const json_t *hello)
{
    struct cox_door *door = visitor->door;
    if (!door->ops->hello(door->arg, hello, visitor->conn, visitor == door->agent)) {
        on_closed(visitor);
        return;
    }
    if (door->agent && door->agent != visitor)
        dismiss(door->agent);
    door->agent = visitor;
    cox_timer_stop(visitor->deadline);
    cox_conn_trust(visitor->conn);
}

static void send_to_step_client(void *arg, uint32_t type, json_t *json)
{
    struct visitor *visitor = arg;
    if (type == COX_MSG_STEP_ENDED)
        visitor->step = NULL;
    cox_conn_send_json(visitor->conn, type, 0, json);
}

static int submit_step(struct visitor *visitor, struct cox_keeper_run *run, const json_t *request,
                       struct cox_error *err)
{
    struct cox_step_client client = {.send = send_to_step_client, .arg = visitor};
    if (visitor->fd_count != COX_COUNT(client.fds))
        return cox_fail(err, EBADF,
                        "the step's standard input and output did not reach the keeper");
    struct cox_steps *steps = cox_keeper_run_steps(run);
    if (!steps)
        return cox_fail(err, ESRCH, "the job is not running");
    struct ucred peer = {0};
    getsockopt(visitor->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    /* A confined client's connection is made by our own porter. */
    client.pid = peer.pid == getpid() ? (pid_t)cox_json_int(request, "pid", 0) : peer.pid;
    memcpy(client.fds, visitor->fds, sizeof(client.fds));
    visitor->step = cox_step_submit(steps, request, &client, err);
    if (!visitor->step)
        return -1;
    visitor->fd_count = 0;
    cox_timer_stop(visitor->deadline);
    return 0;
}

static int set_status(struct visitor *visitor, struct cox_keeper_run *run, int64_t id,
                      const json_t *request, struct cox_error *err)
{
    char *text = cox_json_dup(request, "text");
    if (!text)
        return cox_fail(err, EINVAL, "a status must be text");
    cox_keeper_run_set_status(run, text);
    free(text);
    cox_timer_stop(visitor->deadline);
    cox_conn_send_json(visitor->conn, COX_MSG_REPLY, id, json_object());
    return 0;
}

static void on_task_request(struct visitor *visitor, const struct cox_frame *frame,
                            const json_t *request)
{
    struct cox_keeper_run *run = visitor->door->ops->current_run(visitor->door->arg);
    bool is_step = frame->type == COX_MSG_STEP;
    struct cox_error err;
    int result = 0;
    if (!run || !cox_key_equal(cox_json_word(request, "key"), run->launch.key)) {
        cox_fail(&err, EACCES, "the task that COX_KEY stands for is not running");
        result = cox_error_hint(&err, "unset COX_KEY and COX_KEEPER to work outside a job");
    } else if (is_step) {
        result = submit_step(visitor, run, request, &err);
    } else {
        result = set_status(visitor, run, frame->id, request, &err);
    }
    if (result < 0)
        cox_conn_send_json(visitor->conn, is_step ? COX_MSG_STEP_ENDED : COX_MSG_REPLY, frame->id,
                           cox_json_from_error(&err));
}

/* The tracer or libcox has sent its shared memory. Whoever takes that keeps a copy of the socket.
 */
static void on_library(struct visitor *visitor, uint32_t type, const json_t *request)
{
    struct cox_keeper_run *run = visitor->door->ops->current_run(visitor->door->arg);
    bool is_ours = run && visitor->fd_count == 1 &&
                   cox_key_equal(cox_json_word(request, "key"), run->launch.key);
    if (is_ours && type == COX_TRACE_REQUEST && run->trace)
        cox_keeper_trace_admit(run->trace, visitor->fds[0], visitor->fd);
    if (is_ours && type == COX_STEER_GREETING && cox_keeper_run_deck(run))
        cox_deck_admit(run->deck, request, visitor->fds[0], visitor->fd);
    dismiss(visitor);
}

static void on_ask_frame(struct visitor *visitor, const struct cox_frame *frame)
{
    struct cox_door *door = visitor->door;
    struct cox_keeper_run *run = door->ops->current_run(door->arg);
    if (frame->type != COX_MSG_ASKER) {
        cox_inquirer_on_frame(visitor->inquirer, visitor->conn, frame);
    } else if (run && !visitor->inquirer) {
        visitor->inquirer =
            cox_inquirer_create(door->site->asks, visitor->conn, frame, run->launch.key);
        if (!visitor->inquirer)
            return;
        cox_timer_stop(visitor->deadline);
        cox_keeper_run_announce(run);
    }
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct visitor *visitor = arg;
    struct cox_door *door = visitor->door;
    if (visitor == door->agent && frame->type != COX_MSG_HELLO) {
        door->ops->order(door->arg, frame);
        return;
    }
    bool is_ask = cox_is_ask_message(frame->type);
    json_t *request = is_ask ? NULL : cox_frame_json(frame);
    int64_t number = cox_json_int(request, "signal", 0);
    if (cox_conn_unsent(visitor->conn) > MOST_UNSENT_BYTES)
        on_closed(visitor);
    else if (is_ask)
        on_ask_frame(visitor, frame);
    else if (frame->type == COX_MSG_HELLO)
        on_hello(visitor, request);
    else if (frame->type == COX_MSG_STATUS || frame->type == COX_MSG_STEP)
        on_task_request(visitor, frame, request);
    else if (frame->type == COX_TRACE_REQUEST || frame->type == COX_STEER_GREETING)
        on_library(visitor, frame->type, request);
    else if (frame->type == COX_MSG_STEP_SIGNAL && visitor->step && number > 0 && number < NSIG)
        cox_step_signal(visitor->step, (int)number);
    json_decref(request);
}

static void admit(struct visitor *visitor)
{
    static const struct cox_conn_ops ops = {on_frame, on_drained, on_closed};
    visitor->conn = cox_conn_create(visitor->door->site->base, visitor->fd, &ops, visitor);
}

static void keep_descriptors(struct visitor *visitor, struct msghdr *message)
{
    struct cmsghdr *part = CMSG_FIRSTHDR(message);
    if (!part || part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
        return;
    visitor->fd_count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(visitor->fds, CMSG_DATA(part), visitor->fd_count * sizeof(int));
}

static void refer_to_crew(struct visitor *visitor)
{
    const struct cox_keeper_run *run = visitor->door->ops->current_run(visitor->door->arg);
    if (run && run->part) {
        event_del(visitor->knock);
        cox_crew_admit(cox_part_crew(run->part), visitor->fd);
        visitor->fd = -1;
    }
    dismiss(visitor);
}

static void on_knock(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct visitor *visitor = arg;
    char byte = 0;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(visitor->fds))];
    /* Without the padding, so that the kernel hands over no fourth descriptor. */
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = &byte, .iov_len = 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(sizeof(visitor->fds))};
    if (recvmsg(fd, &message, MSG_CMSG_CLOEXEC) != 1) {
        dismiss(visitor);
        return;
    }
    keep_descriptors(visitor, &message);
    if (byte == COX_PEER_KNOCK)
        refer_to_crew(visitor);
    else
        admit(visitor);
}

static void on_deadline(void *arg)
{
    dismiss(arg);
}

static struct visitor *add_visitor(struct cox_door *door, int fd)
{
    struct visitor *visitor = cox_alloc(1, sizeof(*visitor));
    *visitor = (struct visitor){.door = door, .fd = fd};
    visitor->deadline = cox_timer_create(door->site->base, on_deadline, visitor);
    LIST_INSERT_HEAD(&door->visitors, visitor, link);
    return visitor;
}

static void on_connection(evutil_socket_t listener_fd, short what, void *arg)
{
    (void)what;
    struct cox_door *door = arg;
    int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        event_del(door->listener); /* out of descriptors, most likely */
        cox_timer_set(door->pause, ACCEPT_PAUSE_MS);
        return;
    }
    struct visitor *visitor = add_visitor(door, fd);
    visitor->knock = event_new(door->site->base, fd, EV_READ, on_knock, visitor);
    event_add(visitor->knock, NULL);
    cox_timer_set(visitor->deadline, GREETING_MS);
}

static void on_pause_over(void *arg)
{
    struct cox_door *door = arg;
    event_add(door->listener, NULL);
}

static ino_t inode_of(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_ino : 0;
}

struct cox_door *cox_door_create(struct cox_site *site, int agent_fd,
                                 const struct cox_door_ops *ops, void *arg, struct cox_error *err)
{
    int fd = cox_unix_listen(site->socket_path, err);
    if (fd < 0) {
        close(agent_fd);
        return NULL;
    }
    struct cox_door *door = cox_alloc(1, sizeof(*door));
    *door = (struct cox_door){
        .site = site, .ops = ops, .arg = arg, .fd = fd, .inode = inode_of(site->socket_path)};
    door->listener = event_new(site->base, fd, EV_READ | EV_PERSIST, on_connection, door);
    door->pause = cox_timer_create(site->base, on_pause_over, door);
    event_add(door->listener, NULL);
    door->agent = add_visitor(door, agent_fd);
    admit(door->agent);
    return door;
}

void cox_door_destroy(struct cox_door *door)
{
    if (!door)
        return;
    if (cox_door_reachable(door))
        unlink(door->site->socket_path);
    for (struct visitor *visitor = LIST_FIRST(&door->visitors), *next; visitor; visitor = next) {
        next = LIST_NEXT(visitor, link);
        dismiss(visitor);
    }
    event_free(door->listener);
    cox_timer_destroy(door->pause);
    close(door->fd);
    free(door);
}

bool cox_door_reachable(const struct cox_door *door)
{
    return inode_of(door->site->socket_path) == door->inode;
}
