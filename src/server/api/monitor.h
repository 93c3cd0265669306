/* monitor.h - what the routes about monitoring share. */
#ifndef COX_API_MONITOR_H
#define COX_API_MONITOR_H

#include "server/api/exchange.h"
#include "server/monitor/core.h"

void cox_get_top(struct cox_exchange *exchange);     /* top.c */
void cox_get_metrics(struct cox_exchange *exchange); /* metrics.c */

/* Whether a reading of this host still describes it. Accepts a NULL dial. */
bool cox_view_is_current(const struct cox_host *host, const struct cox_dial *dial, int64_t now_ms);

#endif
