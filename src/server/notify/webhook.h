/* webhook.h - one JSON POST, over HTTP or verified HTTPS. */
#ifndef COX_NOTIFY_WEBHOOK_H
#define COX_NOTIFY_WEBHOOK_H

#include "base/buf.h"

#include <stdatomic.h>
#include <stdint.h>

struct cox_post {
    const char *url;
    const char *ca_file; /* or NULL for the authorities that this machine trusts */
    const struct cox_buf *body;
    int64_t timeout_ms; /* for all of it */
    const atomic_bool *stopping;
};

/* Blocks. Returns the status of the answer, which is not followed if it is a redirect; or -1. No
 * error holds any part of the URL. A certificate that is not trusted is EKEYREJECTED. */
int cox_webhook_post(const struct cox_post *post, struct cox_error *err);

/* The final status in the start of an answer: 0 if more is needed, and -1 if it is not HTTP. */
int cox_webhook_status(const char *data, size_t size);

#endif
