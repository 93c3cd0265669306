/* access.h - who may ask. Every request passes through here, and nowhere else. */
#ifndef COX_ACCESS_H
#define COX_ACCESS_H

#include "base/secret.h"
#include "server/api/url.h"
#include "server/core.h"
#include "server/http.h"
#include "server/portal/caller.h"

struct cox_exchange;

/* Whom a route is for. One that does not say is the owner's alone. */
enum cox_audience {
    COX_FOR_OWNER,
    COX_FOR_DEVELOPERS,
    COX_FOR_MEMBERS, /* from here on, the handler shows each caller only what is theirs to see */
    COX_FOR_GUESTS,
    COX_FOR_ANYONE,
    /* On its {job}: */
    COX_FOR_SUBMITTER,
    COX_FOR_ANY_RIGHT,
    COX_FOR_VIEW,
    COX_FOR_FILES,
    COX_FOR_STEER,
    COX_FOR_CONTROL
};

struct cox_access *cox_access_create(struct cox_server *server, struct cox_error *err);
void cox_access_destroy(struct cox_access *access); /* accepts NULL */

/* Set the exchange's caller, from its bearer secret or from a ticket for just its URL. */
void cox_access_enter(struct cox_exchange *exchange);
void cox_access_leave(struct cox_exchange *exchange);
/* Whether the caller's role is enough for the route. */
int cox_access_check_role(const struct cox_exchange *exchange, struct cox_error *err);
/* Whether the caller has the right that the route needs on `job_id`, or else may view it. */
int cox_access_check_job(const struct cox_exchange *exchange, struct cox_error *err);
/* Refuse a request that a browser makes for another site, or under a name that is not ours. */
int cox_access_check_origin(const struct cox_access *access, const struct cox_request *request,
                            struct cox_error *err);

/* With none, the job must seem to this caller not to exist. */
unsigned cox_access_rights(struct cox_server *server, const struct cox_caller *caller, int64_t job,
                           int64_t job_owner);
/* After a credential, a role or a grant has been taken away: end the requests that relied on it,
 * other than `spared`, which may be NULL. */
void cox_access_review(struct cox_server *server, const struct cox_exchange *spared);

/* A key that opens a GET of `target` for a minute, as the exchange's caller. */
int cox_access_issue_ticket(struct cox_exchange *exchange, const char *target,
                            char key[COX_KEY_SIZE], struct cox_error *err);

#endif
