#include "server/api/exchange.h"

const struct cox_route cox_accounting_routes[] = {{0}};
