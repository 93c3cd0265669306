#include "server/api/exchange.h"

const struct cox_route cox_monitor_routes[] = {{0}};
