#include "server/pools/batch/site.h"

#include "server/via/via.h"

const struct cox_site_ops *const cox_sites[] = {&cox_site_via, &cox_site_here, NULL};
