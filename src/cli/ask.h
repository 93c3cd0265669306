/* ask.h - asking things of the context that this process is in; see docs/protocol/asks.md. */
#ifndef COX_CLI_ASK_H
#define COX_CLI_ASK_H

#include "link/ask.h"

/* A connection to the task's keeper, before its first byte. */
int cox_keeper_connect(struct cox_error *err);

/* Ask, and wait for as long as that takes. Takes `request`, which may be NULL and gains `op`.
 * Returns the answer, which the caller releases, or NULL. Its body is added to `answer_body`, if
 * that is not NULL. */
json_t *cox_ask(const char *op, json_t *request, const void *body, size_t size,
                struct cox_buf *answer_body, struct cox_error *err);

/* The same in steps. An answer is taken back, if its op allows, unless the next ask or
 * cox_ask_confirm follows before the connection is closed. */
int cox_ask_connect(struct cox_error *err);
json_t *cox_ask_on(int fd, const char *op, json_t *request, struct cox_ask_bytes body,
                   struct cox_buf *answer_body, struct cox_error *err);
void cox_ask_confirm(int fd);

#endif
