/* web.h - the link that opens the console. */
#ifndef COX_WEB_H
#define COX_WEB_H

#include "cli/command.h"

/* The link to `url` with the token of this home's own server, in a new string. */
char *cox_web_owner_link(const struct cox_client *client, const char *url, struct cox_error *err);
/* Have the server listen at `address`, or with NULL on a free loopback port, and give the link,
 * which holds the token. The caller frees it. `port` may be NULL. After `cox login` it is that
 * server's link. */
char *cox_web_link(struct cox_client *client, const char *address, int *port,
                   struct cox_error *err);
/* Print the link to `page`, which is a route such as "/jobs/7" or NULL, and open it in a browser,
 * as --listen, --print and --json say. */
int cox_web_open(struct cox_client *client, const struct cox_args *args, const char *page,
                 struct cox_error *err);

#endif
