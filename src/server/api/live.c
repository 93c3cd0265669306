#include "server/api/exchange.h"

const struct cox_route cox_live_routes[] = {{0}};
