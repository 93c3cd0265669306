#include "server/portal/users.h"

bool cox_users_identify(struct cox_server *server, const char *secret, struct cox_caller *caller)
{
    (void)server, (void)secret, (void)caller;
    return false;
}

bool cox_users_confirm(struct cox_server *server, struct cox_caller *caller)
{
    (void)server, (void)caller;
    return false;
}
