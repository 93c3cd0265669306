#include "server/portal/shares.h"

bool cox_shares_identify(struct cox_server *server, const char *secret, struct cox_caller *caller)
{
    (void)server, (void)secret, (void)caller;
    return false;
}

bool cox_shares_confirm(struct cox_server *server, const struct cox_caller *caller)
{
    (void)server, (void)caller;
    return false;
}

unsigned cox_shares_rights(struct cox_server *server, const struct cox_caller *caller, int64_t job)
{
    (void)server, (void)caller, (void)job;
    return 0;
}
