/* port.h - takes CCS requests from one user's connections, and sends their replies. */
#ifndef COX_CCS_PORT_H
#define COX_CCS_PORT_H

#include "link/ccs.h"

#include <sys/types.h>

enum { COX_CCS_MAX_CALLERS = 256 };

struct event_base;
struct cox_ccs_port;
struct cox_ccs_caller;

struct cox_ccs_port_ops {
    /* `request` is borrowed. Returns what `forget` is to be given, and must not answer yet. */
    void *(*asked)(void *arg, struct cox_ccs_caller *caller, const struct cox_ccs_request *request);
    /* The caller is gone, and must not be answered. */
    void (*forget)(void *work);
    void (*refused)(void *arg, const struct cox_error *why);
};

/* Takes `fd`, which listens on loopback. */
struct cox_ccs_port *cox_ccs_port_create(struct event_base *base, int fd, uid_t owner,
                                         const struct cox_ccs_port_ops *ops, void *arg);
void cox_ccs_port_destroy(struct cox_ccs_port *port);
bool cox_ccs_port_owes_replies(const struct cox_ccs_port *port);

/* Once, after which `forget` is not called. */
void cox_ccs_answer(struct cox_ccs_caller *caller, const void *data, size_t size);

#endif
