#include "server/pool.h"

const struct cox_pool_kind *const cox_pool_kinds[] = {
    &cox_local_kind,
    &cox_ssh_kind,
    &cox_volunteer_kind,
    /* One row for each kind that `cox pool add` takes. */
    NULL,
};
