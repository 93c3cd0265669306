#include "server/api/exchange.h"

const struct cox_route cox_pilot_routes[] = {{0}};
