#include "cli/ccs/port.h"

#include "base/channel.h"
#include "base/listener.h"
#include "base/mem.h"
#include "base/tcp_owner.h"
#include "base/timer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

/* As long as the stock client waits. It bounds all but an open connection's wait for a handler. */
enum { PATIENCE_MS = 120000 };

enum stage { ASKING, WAITING, ANSWERED, REFUSED };

struct cox_ccs_caller {
    struct cox_ccs_port *port;
    TAILQ_ENTRY(cox_ccs_caller) link;
    int fd;
    struct cox_channel *channel;
    struct cox_timer *patience;
    enum stage stage;
    bool has_hung_up; /* or has only closed its own half */
    void *work;
};

struct cox_ccs_port {
    struct event_base *base;
    struct cox_listener *listener;
    uid_t owner;
    const struct cox_ccs_port_ops *ops;
    void *arg;
    TAILQ_HEAD(, cox_ccs_caller) callers; /* the oldest first */
    size_t count;
};

static void dismiss(void *arg)
{
    struct cox_ccs_caller *caller = arg;
    if (caller->stage == WAITING)
        caller->port->ops->forget(caller->work);
    TAILQ_REMOVE(&caller->port->callers, caller, link);
    caller->port->count--;
    cox_timer_destroy(caller->patience);
    cox_channel_destroy(caller->channel);
    free(caller);
}

void cox_ccs_answer(struct cox_ccs_caller *caller, const void *data, size_t size)
{
    struct cox_buf reply = {0};
    cox_ccs_put_int(&reply, (uint32_t)size);
    cox_buf_add(&reply, data, size);
    cox_channel_write(caller->channel, reply.data, reply.size);
    cox_buf_free(&reply);
    caller->stage = ANSWERED;
    cox_timer_set(caller->patience, PATIENCE_MS);
}

static void take_request(struct cox_ccs_caller *caller, const struct cox_buf *input)
{
    const struct cox_ccs_port *port = caller->port;
    struct cox_ccs_request request;
    struct cox_error err;
    int whole = cox_ccs_decode(input->data, input->size, &request, &err);
    if (whole > 0) {
        cox_timer_stop(caller->patience);
        caller->work = port->ops->asked(port->arg, caller, &request);
        caller->stage = WAITING;
    } else if (whole < 0) {
        cox_error_prefix(&err, "a request is refused");
        port->ops->refused(port->arg, &err);
        cox_ccs_answer(caller, "", 0);
        caller->stage = REFUSED;
    }
}

static void on_readable(void *arg)
{
    struct cox_ccs_caller *caller = arg;
    struct cox_buf *input = cox_channel_input(caller->channel);
    if (caller->stage == ASKING)
        take_request(caller, input);
    if (caller->stage != ASKING)
        cox_buf_truncate(input, 0);
}

/* One that was refused may still be sending, and a close would reset its connection. */
static void on_drained(void *arg)
{
    struct cox_ccs_caller *caller = arg;
    if (caller->stage == REFUSED && !caller->has_hung_up)
        shutdown(caller->fd, SHUT_WR);
    else if (caller->stage >= ANSWERED)
        dismiss(caller);
}

static void on_closed(void *arg, int code)
{
    struct cox_ccs_caller *caller = arg;
    caller->has_hung_up = true;
    if (caller->stage == WAITING || (!code && cox_channel_unsent(caller->channel)))
        cox_timer_ensure(caller->patience, PATIENCE_MS);
    else
        dismiss(caller);
}

/* Those that are silent, slow or gone give way. */
static bool make_room(struct cox_ccs_port *port)
{
    struct cox_ccs_caller *caller = NULL;
    TAILQ_FOREACH (caller, &port->callers, link) {
        if (caller->stage != WAITING || caller->has_hung_up) {
            dismiss(caller);
            return true;
        }
    }
    return false;
}

static int admit(struct cox_ccs_port *port, int fd, struct cox_error *err)
{
    uid_t user = 0;
    if (cox_tcp_peer_owner(fd, &user, err) < 0)
        return -1;
    if (user != port->owner)
        return cox_fail(err, EACCES, "it is user %u's, and only user %u is served", (unsigned)user,
                        (unsigned)port->owner);
    if (port->count == COX_CCS_MAX_CALLERS && !make_room(port))
        return cox_fail(err, EBUSY, "%d others wait for their replies", COX_CCS_MAX_CALLERS);
    return 0;
}

static void on_accepted(void *arg, int fd)
{
    static const struct cox_channel_ops ops = {on_readable, on_drained, on_closed};
    struct cox_ccs_port *port = arg;
    struct cox_error err;
    if (admit(port, fd, &err) < 0) {
        cox_error_prefix(&err, "a connection is refused");
        port->ops->refused(port->arg, &err);
        close(fd);
        return;
    }
    struct cox_ccs_caller *caller = cox_alloc(1, sizeof(*caller));
    *caller = (struct cox_ccs_caller){.port = port,
                                      .fd = fd,
                                      .channel = cox_channel_create(port->base, fd, &ops, caller),
                                      .patience = cox_timer_create(port->base, dismiss, caller)};
    cox_timer_set(caller->patience, PATIENCE_MS);
    TAILQ_INSERT_TAIL(&port->callers, caller, link);
    port->count++;
}

struct cox_ccs_port *cox_ccs_port_create(struct event_base *base, int fd, uid_t owner,
                                         const struct cox_ccs_port_ops *ops, void *arg)
{
    struct cox_ccs_port *port = cox_alloc(1, sizeof(*port));
    *port = (struct cox_ccs_port){.base = base, .owner = owner, .ops = ops, .arg = arg};
    TAILQ_INIT(&port->callers);
    port->listener = cox_listener_create(base, fd, on_accepted, port);
    return port;
}

void cox_ccs_port_destroy(struct cox_ccs_port *port)
{
    for (struct cox_ccs_caller *caller = TAILQ_FIRST(&port->callers), *next; caller;
         caller = next) {
        next = TAILQ_NEXT(caller, link);
        dismiss(caller);
    }
    cox_listener_destroy(port->listener);
    free(port);
}

bool cox_ccs_port_owes_replies(const struct cox_ccs_port *port)
{
    const struct cox_ccs_caller *caller = NULL;
    TAILQ_FOREACH (caller, &port->callers, link) {
        if (caller->stage == WAITING || caller->stage == ANSWERED)
            return true;
    }
    return false;
}
