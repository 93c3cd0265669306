/* reply.h - an HTTP response, parsed as its bytes arrive. */
#ifndef COX_REPLY_H
#define COX_REPLY_H

#include "base/buf.h"
#include "base/strv.h"

#include <llhttp.h>
#include <stdbool.h>

struct cox_reply {
    int status;              /* 0 until the head is whole */
    bool complete, reusable; /* the body is whole; the connection may carry another request */
    struct cox_strv headers; /* name, value, name, value... */
    struct cox_buf body;     /* what has arrived, of which `taken` bytes have been read */
    size_t taken;
    struct cox_buf field;
    llhttp_t parser;
};

/* Get ready for a response. `reply` is zeroed or has been used before, and then stays in place. */
void cox_reply_reset(struct cox_reply *reply);
void cox_reply_free(struct cox_reply *reply);

/* Parse more bytes; none means that the connection has closed. Too early, that is ECONNRESET. */
int cox_reply_feed(struct cox_reply *reply, const char *data, size_t size, struct cox_error *err);

const char *cox_reply_header(const struct cox_reply *reply, const char *name); /* or NULL */
size_t cox_reply_unread(const struct cox_reply *reply);
size_t cox_reply_take(struct cox_reply *reply, void *data, size_t size);

#endif
