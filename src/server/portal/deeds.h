/* deeds.h - the routes that the audit log records by itself, and what it says of each. */
#ifndef COX_PORTAL_DEEDS_H
#define COX_PORTAL_DEEDS_H

#include "server/api/exchange.h"

/* The kind of the request's deed, with its particulars appended to `detail`; or NULL. */
const char *cox_deed_describe(const struct cox_exchange *exchange, struct cox_buf *detail);

#endif
