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
    COX_FOR_CONTROL,
    COX_FOR_VIEW_OR_STEER,
    /* As FILES and CONTROL, on a confined job. On any other, they would be ways to run commands. */
    COX_FOR_WRITING,
    COX_FOR_INPUT
};

const char *cox_audience_name(enum cox_audience audience);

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

/* Refuse a member or a guest one more transfer of files than is their share. */
int cox_access_check_load(const struct cox_exchange *exchange, struct cox_error *err);

/* Whether they are one user, by whatever credential, or hold one link. */
bool cox_access_is_same(const struct cox_caller *caller, const struct cox_caller *other);
/* For ration.c: the exchanges that have a chore, in the order in which they asked. */
TAILQ_HEAD(cox_chores, cox_exchange);
struct cox_chores *cox_access_chores(struct cox_access *access);
/* It grows at each review. */
int64_t cox_access_revision(const struct cox_access *access);

/* With none, the job must seem to this caller not to exist. */
unsigned cox_access_rights(struct cox_server *server, const struct cox_caller *caller, int64_t job,
                           int64_t job_owner);
/* After a credential, a role or a grant has been taken away: end the requests that relied on it,
 * other than `spared`, which may be NULL. */
void cox_access_review(struct cox_server *server, const struct cox_exchange *spared);

/* A key that opens one GET of `target` within a minute, as the exchange's caller. */
int cox_access_issue_ticket(struct cox_exchange *exchange, const char *target,
                            char key[COX_KEY_SIZE], struct cox_error *err);

#endif
