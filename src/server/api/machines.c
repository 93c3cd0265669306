#include "server/api/exchange.h"

const struct cox_route cox_machine_routes[] = {{0}};
