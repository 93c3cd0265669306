/* shares.h - rights on a job that have been granted to a user, or to whoever holds a link.
 *
 * All of them are in memory, so none of this reads the store. */
#ifndef COX_PORTAL_SHARES_H
#define COX_PORTAL_SHARES_H

#include "server/core.h"
#include "server/portal/caller.h"
#include "store/shares.h"

enum { COX_MOST_SHARES_OF_JOB = 500, COX_MOST_SHARES_BY_USER = 5000 };

void cox_shares_start(struct cox_server *server); /* reads, once the users are known */
void cox_shares_stop(struct cox_server *server);

/* Which link this is the secret of. */
bool cox_shares_identify(struct cox_server *server, const char *secret, struct cox_caller *caller);
/* Whether that link still holds. */
bool cox_shares_confirm(struct cox_server *server, const struct cox_caller *caller);
/* What has been granted to a user or a guest. */
unsigned cox_shares_rights(struct cox_server *server, const struct cox_caller *caller, int64_t job);
int64_t cox_shares_job(struct cox_server *server, const struct cox_caller *guest); /* or 0 */

struct cox_shared {
    int64_t job;
    unsigned rights;
};

/* Every job that has been granted to this user, or a guest's one job. The caller frees `*held`. */
size_t cox_shares_held(struct cox_server *server, const struct cox_caller *caller,
                       struct cox_shared **held);

/* The job's share after `share`, or with NULL its oldest. */
const struct cox_share_record *cox_shares_next(struct cox_server *server, int64_t job,
                                               const struct cox_share_record *share);

/* After either of these two, call cox_access_review. The first gives `share` its id, and a link its
 * hash and `secret`; it replaces what the same user had on the job. */
int cox_shares_grant(struct cox_server *server, struct cox_share_record *share,
                     char secret[COX_KEY_SIZE], struct cox_error *err);
void cox_shares_revoke(struct cox_server *server, const struct cox_share_record *share);

/* After a user has been removed or has lost a role, and before cox_access_review: revoke what they
 * held, and what they granted and could not grant now. */
void cox_shares_review(struct cox_server *server);
/* End all that a developer has made, on becoming a member: even their own jobs change hands. */
void cox_shares_end_made_by(struct cox_server *server, int64_t user);
/* The jobs are being removed, and their shares with them. */
void cox_shares_forget_jobs(struct cox_server *server, const int64_t *jobs, size_t count);

#endif
