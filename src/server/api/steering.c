#include "server/api/exchange.h"

const struct cox_route cox_steering_routes[] = {{0}};
