#include "server/api/exchange.h"

const struct cox_route cox_app_routes[] = {{0}};
