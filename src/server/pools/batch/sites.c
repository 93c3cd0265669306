#include "server/pools/batch/site.h"

const struct cox_site_ops *const cox_sites[] = {&cox_site_here, NULL};
