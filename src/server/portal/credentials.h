/* credentials.h - logins, API tokens and invitations: random secrets, known here by their hashes.
 */
#ifndef COX_PORTAL_CREDENTIALS_H
#define COX_PORTAL_CREDENTIALS_H

#include "server/portal/users.h"

enum { COX_MOST_CREDENTIALS = 32 }; /* of one user and kind */

struct cox_credential {
    struct cox_credential_record record;
    struct cox_user *user;
    int64_t saved_us; /* its `used_us` as it is stored */
    TAILQ_ENTRY(cox_credential) link;
};

void cox_keyring_load(struct cox_server *server); /* reads; after the users */
void cox_keyring_destroy(struct cox_keyring *keyring);

/* Reads. Make one with the kind, strings, `expires_us` and `idle_us` of `like`, which is only
 * borrowed. It replaces the user's invitation, or past the limit the login least lately used. */
struct cox_credential *cox_credential_create(struct cox_server *server, struct cox_user *user,
                                             const struct cox_credential_record *like,
                                             char secret[COX_KEY_SIZE]);
/* Each is NULL unless there is one, and it has not expired. `secret` may be NULL. */
struct cox_credential *cox_credential_find(struct cox_server *server, const char *secret);
struct cox_credential *cox_credential_get(struct cox_server *server, int64_t id);
/* When it expires unless it is used again, or 0 for never. */
int64_t cox_credential_end_us(const struct cox_server *server,
                              const struct cox_credential *credential);

void cox_credential_revoke(struct cox_server *server, struct cox_credential *credential);
/* All of a user's that are of `kinds`, with bit N for kind N, but the one with the id `spared`.
 * Returns how many that was. */
int64_t cox_credentials_revoke(struct cox_server *server, struct cox_user *user, unsigned kinds,
                               int64_t spared);

#endif
