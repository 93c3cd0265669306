/* apps.h - what the catalogue's routes share. */
#ifndef COX_API_APPS_H
#define COX_API_APPS_H

#include "server/api/exchange.h"
#include "server/portal/apps.h"

/* The entry that {app} names. If there is none, that is the reply, and NULL is returned. */
const struct cox_entry *cox_exchange_entry(struct cox_exchange *exchange);

void cox_post_app_job(struct cox_exchange *exchange);

#endif
