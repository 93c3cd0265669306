/* audit.h - who did what.
 *
 * Each user has a *book*, and there is one for the links to each user's jobs, one for strangers
 * and one for removed users. A book keeps its latest lines of each kind, so nobody's deeds push
 * out another's, nor their own of another kind. */
#ifndef COX_PORTAL_AUDIT_H
#define COX_PORTAL_AUDIT_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct cox_caller;
struct cox_exchange;
struct cox_server;

/* Record a deed of the exchange's caller, in the open batch. `kind` is one word, such as "grant",
 * and `job` may be 0. The text must hold no secret. */
void cox_audit(struct cox_exchange *exchange, const char *kind, int64_t job, const char *fmt, ...)
    COX_PRINTF(4, 5);
/* The same for the check of a password, after which `caller` may not be the exchange's. */
void cox_audit_as(struct cox_exchange *exchange, const struct cox_caller *caller, const char *kind,
                  bool passed, const char *text);
/* Record the request if its route is one of those in deeds.c, and it has not been already.
 * `status` is that of its reply, or 0 if it has ended with none. */
void cox_audit_request(struct cox_exchange *exchange, int status);

/* The user is gone, and is from now on known by `name`. */
void cox_audit_close_book(struct cox_server *server, int64_t user, const char *name);
void cox_audit_stop(struct cox_server *server);

#endif
