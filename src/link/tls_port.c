#include "link/tls_port.h"

#include "base/listener.h"
#include "base/mem.h"
#include "base/timer.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

enum { MAX_HANDSHAKES = 256, HANDSHAKE_MS = 10000 };

struct caller {
    struct cox_tls_port *port;
    union cox_address address;
    size_t crowd; /* how many callers have its address */
    struct cox_tls *tls;
    struct cox_timer *deadline;
    TAILQ_ENTRY(caller) link;
};

struct cox_tls_port {
    struct event_base *base;
    const struct cox_tls_port_ops *ops;
    void *arg;
    struct cox_listener *listener;
    TAILQ_HEAD(, caller) callers; /* oldest first */
    size_t count;
};

static void recount(struct caller *caller, bool arriving)
{
    size_t crowd = arriving ? 1 : caller->crowd - 1;
    struct caller *other = NULL;
    TAILQ_FOREACH (other, &caller->port->callers, link) {
        if (cox_address_same_host(&other->address, &caller->address))
            crowd = other->crowd = arriving ? other->crowd + 1 : crowd;
    }
    caller->crowd = crowd;
}

static void dismiss(void *arg)
{
    struct caller *caller = arg;
    TAILQ_REMOVE(&caller->port->callers, caller, link);
    caller->port->count--;
    recount(caller, false);
    cox_tls_destroy(caller->tls);
    cox_timer_destroy(caller->deadline);
    free(caller);
}

static void make_room(struct cox_tls_port *port)
{
    struct caller *chosen = TAILQ_FIRST(&port->callers);
    struct caller *caller = NULL;
    TAILQ_FOREACH (caller, &port->callers, link) {
        if (caller->crowd > chosen->crowd)
            chosen = caller;
    }
    dismiss(chosen);
}

static bool find_key(void *arg, const char *identity, char key[COX_HASH_SIZE])
{
    const struct caller *caller = arg;
    return caller->port->ops->find_key(caller->port->arg, identity, key);
}

static void on_ready(void *arg)
{
    struct caller *caller = arg;
    struct cox_tls_port *port = caller->port;
    struct cox_tls *tls = caller->tls;
    union cox_address address = caller->address;
    caller->tls = NULL;
    dismiss(caller);
    port->ops->admitted(port->arg, tls, &address);
}

static void on_refused(void *arg, const struct cox_error *why)
{
    (void)why;
    dismiss(arg);
}

static void on_accepted(void *arg, int fd)
{
    static const struct cox_tls_ops ops = {on_ready, on_refused};
    struct cox_tls_port *port = arg;
    union cox_address address = {0};
    if (getpeername(fd, &address.any, &(socklen_t){sizeof(address)}) < 0) {
        close(fd);
        return;
    }
    if (port->count == MAX_HANDSHAKES)
        make_room(port);
    struct caller *caller = cox_alloc(1, sizeof(*caller));
    *caller = (struct caller){.port = port, .address = address};
    caller->tls = cox_tls_accept(port->base, fd, find_key, &ops, caller);
    caller->deadline = cox_timer_create(port->base, dismiss, caller);
    cox_timer_set(caller->deadline, HANDSHAKE_MS);
    recount(caller, true);
    TAILQ_INSERT_TAIL(&port->callers, caller, link);
    port->count++;
}

struct cox_tls_port *cox_tls_port_open(struct event_base *base, union cox_address *address,
                                       const struct cox_tls_port_ops *ops, void *arg,
                                       struct cox_error *err)
{
    int fd = cox_tcp_listen(address, err);
    if (fd < 0)
        return NULL;
    struct cox_tls_port *port = cox_alloc(1, sizeof(*port));
    *port = (struct cox_tls_port){.base = base, .ops = ops, .arg = arg};
    TAILQ_INIT(&port->callers);
    port->listener = cox_listener_create(base, fd, on_accepted, port);
    return port;
}

void cox_tls_port_close(struct cox_tls_port *port)
{
    if (!port)
        return;
    cox_listener_destroy(port->listener);
    struct caller *next = TAILQ_FIRST(&port->callers);
    for (struct caller *caller; (caller = next);) {
        next = TAILQ_NEXT(caller, link);
        dismiss(caller);
    }
    free(port);
}
