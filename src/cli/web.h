/* web.h - the link that opens the console. */
#ifndef COX_WEB_H
#define COX_WEB_H

#include "cli/client.h"

/* Have the server listen at `address`, or with NULL on a free loopback port, and give the link,
 * which holds the token. The caller frees it. `port` may be NULL. */
char *cox_web_link(struct cox_client *client, const char *address, int *port,
                   struct cox_error *err);

#endif
