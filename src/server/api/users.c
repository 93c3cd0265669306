#include "server/api/exchange.h"

const struct cox_route cox_user_routes[] = {{0}};
