/* api.h - the HTTP API and the console's files; docs/api.md describes the routes. */
#ifndef COX_API_H
#define COX_API_H

#include "server/core.h"

/* Reads the store, and the owner's token, which is made if there is none. */
struct cox_api *cox_api_create(struct cox_server *server, struct cox_error *err);
void cox_api_destroy(struct cox_api *api); /* accepts NULL */

/* Listen on the unix socket, and on TCP if that was asked for before. */
int cox_api_open(struct cox_api *api, struct cox_error *err);
bool cox_api_reachable(const struct cox_api *api); /* whether its socket is still there */

/* Blocks. Listen at ADDRESS:PORT, or with NULL wherever it already does or else on a free loopback
 * port. */
int cox_api_listen(struct cox_api *api, const char *address, struct cox_error *err);
/* Where others reach the console, ending in a slash. NULL unless it listens on TCP. */
const char *cox_api_url(const struct cox_api *api);
/* The ADDRESS:PORT that the user has told this server to listen at, or NULL. */
const char *cox_api_chosen_address(const struct cox_api *api);
/* Whether its certificate, its machine or its public URL has this name. */
bool cox_api_has_name(const struct cox_api *api, const char *name);
struct cox_serving *cox_api_serving(const struct cox_api *api);
struct cox_bureau *cox_api_bureau(const struct cox_api *api);

#endif
