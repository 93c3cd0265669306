/* users.h - the users, the owner among them. All of them are in memory. */
#ifndef COX_PORTAL_USERS_H
#define COX_PORTAL_USERS_H

#include "server/core.h"
#include "server/portal/caller.h"
#include "server/portal/user_settings.h"

struct cox_credential;

/* quota.c keeps these. */
struct cox_user_use {
    int64_t amounts[COX_USER_LIMITS];
    int64_t booked_cpu_ms; /* by the runs that have ended this month */
    bool disk_stale;
};

struct cox_user {
    struct cox_user_record record;
    struct cox_user_use use;
    TAILQ_HEAD(, cox_credential) credentials; /* oldest first */
    TAILQ_ENTRY(cox_user) link;
};

struct cox_users {
    struct cox_user_settings settings;
    TAILQ_HEAD(, cox_user) all; /* oldest first, and so the owner */
    struct cox_map by_id, by_name;
    int64_t last_id;
    struct cox_keyring *keyring;
    struct cox_hasher *hasher; /* these two are made when they are first needed */
    struct cox_meter *meter;
};

void cox_users_start(struct cox_server *server); /* reads; before the jobs are loaded */
void cox_users_stop(struct cox_server *server);  /* once no run can end; it may not have started */

/* Whose login or API token this is. */
bool cox_users_identify(struct cox_server *server, const char *secret, struct cox_caller *caller);
/* Whether that credential still holds. Brings the role up to date. */
bool cox_users_confirm(struct cox_server *server, struct cox_caller *caller);

bool cox_users_exist(const struct cox_server *server); /* other than the owner */
/* Each is NULL if there is none. The case of a name does not count, and it may be NULL. */
struct cox_user *cox_user_get(const struct cox_server *server, int64_t id);
struct cox_user *cox_user_find(const struct cox_server *server, const char *name);
enum cox_role cox_users_role(const struct cox_server *server, int64_t id); /* or a stranger's */
const char *cox_users_name(const struct cox_server *server, int64_t id);   /* or "" */
const char *cox_role_name(enum cox_role role);
const char *cox_proof_name(enum cox_proof proof); /* NULL for none */

/* None of the rest ends open requests: call cox_access_review afterwards. */

/* Whether there could be a new user of this name, which may be NULL. */
int cox_user_check_name(const struct cox_server *server, const char *name, struct cox_error *err);
struct cox_user *cox_user_add(struct cox_server *server, const char *name,
                              enum cox_role role); /* reads */
void cox_user_save(struct cox_server *server, const struct cox_user *user);
/* Ends the user's logins and tokens. One who is no longer trusted loses the jobs that are not
 * confined, to the owner. */
void cox_user_set_role(struct cox_server *server, struct cox_user *user, enum cox_role role);
/* `hash` may be NULL, for none. If there was one before, every credential but the one with the id
 * `spared` ends; and an invitation does in any case. */
void cox_user_set_password(struct cox_server *server, struct cox_user *user, const char *hash,
                           int64_t spared);
/* Cancel the user's jobs, and leave them and their usage under the name NAME~ID, which nobody can
 * be given. The caller frees that, in `*remains`. Returns how many were unfinished. */
int64_t cox_user_remove(struct cox_server *server, struct cox_user *user, char **remains);

#endif
