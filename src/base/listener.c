#include "base/listener.h"

#include "base/mem.h"
#include "base/timer.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { OUT_OF_DESCRIPTORS_PAUSE_MS = 100 };

struct cox_listener {
    struct event *event;
    struct cox_timer *pause;
    void (*accepted)(void *arg, int fd);
    void *arg;
};

static void on_connection(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_listener *listener = arg;
    int peer = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (peer >= 0) {
        listener->accepted(listener->arg, peer);
    } else if (errno == EMFILE || errno == ENFILE) {
        event_del(listener->event); /* or the loop would spin until one is free */
        cox_timer_set(listener->pause, OUT_OF_DESCRIPTORS_PAUSE_MS);
    }
}

static void resume(void *arg)
{
    struct cox_listener *listener = arg;
    event_add(listener->event, NULL);
}

struct cox_listener *cox_listener_create(struct event_base *base, int fd,
                                         void (*accepted)(void *arg, int fd), void *arg)
{
    struct cox_listener *listener = cox_alloc(1, sizeof(*listener));
    listener->event = event_new(base, fd, EV_READ | EV_PERSIST, on_connection, listener);
    listener->pause = cox_timer_create(base, resume, listener);
    listener->accepted = accepted;
    listener->arg = arg;
    resume(listener);
    return listener;
}

void cox_listener_destroy(struct cox_listener *listener)
{
    if (!listener)
        return;
    int fd = event_get_fd(listener->event);
    event_free(listener->event);
    close(fd);
    cox_timer_destroy(listener->pause);
    free(listener);
}
