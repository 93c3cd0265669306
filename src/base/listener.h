/* listener.h - accepts connections on the event loop. */
#ifndef COX_LISTENER_H
#define COX_LISTENER_H

struct event_base;
struct cox_listener;

/* Takes `fd`, a non-blocking listening socket. `accepted` takes each new descriptor. */
struct cox_listener *cox_listener_create(struct event_base *base, int fd,
                                         void (*accepted)(void *arg, int fd), void *arg);
void cox_listener_destroy(struct cox_listener *listener); /* accepts NULL */

#endif
