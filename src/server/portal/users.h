/* users.h - the users other than the owner, and the logins and API tokens of all. */
#ifndef COX_PORTAL_USERS_H
#define COX_PORTAL_USERS_H

#include "server/core.h"
#include "server/portal/caller.h"

/* Whose login or API token this is. */
bool cox_users_identify(struct cox_server *server, const char *secret, struct cox_caller *caller);
/* Whether that credential still holds. Brings the role up to date. */
bool cox_users_confirm(struct cox_server *server, struct cox_caller *caller);

#endif
