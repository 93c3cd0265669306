#include "server/api/exchange.h"

const struct cox_route cox_queue_routes[] = {{0}};
