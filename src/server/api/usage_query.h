/* usage_query.h - the parameters of GET /usage. */
#ifndef COX_API_USAGE_QUERY_H
#define COX_API_USAGE_QUERY_H

#include "model/usage_report.h"
#include "server/api/exchange.h"

/* Reads. `query` is zeroed, and is to be freed even after a failure. */
int cox_usage_query_parse(const struct cox_exchange *exchange, struct cox_usage_query *query,
                          struct cox_error *err);

#endif
