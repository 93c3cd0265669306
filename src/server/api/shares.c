#include "server/api/exchange.h"

const struct cox_route cox_share_routes[] = {{0}};
