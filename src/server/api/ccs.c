#include "server/api/exchange.h"

const struct cox_route cox_ccs_routes[] = {{0}};
