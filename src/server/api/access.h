/* access.h - who may ask. Every request passes through here, and nowhere else. */
#ifndef COX_ACCESS_H
#define COX_ACCESS_H

#include "base/secret.h"
#include "server/api/url.h"
#include "server/config.h"
#include "server/http.h"

struct cox_access;

struct cox_access *cox_access_create(const char *token_path, const struct cox_config *config,
                                     struct cox_error *err);
void cox_access_destroy(struct cox_access *access); /* accepts NULL */

/* Whether the request carries the token, or a ticket for just this `url`, which is below /api/v1.
 */
bool cox_access_is_owner(const struct cox_access *access, const struct cox_request *request,
                         const struct cox_url *url);
/* Refuse a request that a browser makes for another site, or under a name that is not ours. */
int cox_access_check_origin(const struct cox_access *access, const struct cox_request *request,
                            struct cox_error *err);

/* A key that opens a GET of `target` for a minute. */
int cox_access_issue_ticket(struct cox_access *access, const char *target, char key[COX_KEY_SIZE],
                            struct cox_error *err);

#endif
