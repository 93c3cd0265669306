/* shares.h - rights on a job that have been granted to a user, or to whoever holds a link. */
#ifndef COX_PORTAL_SHARES_H
#define COX_PORTAL_SHARES_H

#include "server/core.h"
#include "server/portal/caller.h"

/* Which link this is the secret of. */
bool cox_shares_identify(struct cox_server *server, const char *secret, struct cox_caller *caller);
/* Whether that link still holds. */
bool cox_shares_confirm(struct cox_server *server, const struct cox_caller *caller);
/* What has been granted to a user or a guest. */
unsigned cox_shares_rights(struct cox_server *server, const struct cox_caller *caller, int64_t job);

#endif
