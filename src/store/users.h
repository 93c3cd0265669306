/* users.h - stored users and their credentials. No secret is stored, only hashes. */
#ifndef COX_STORE_USERS_H
#define COX_STORE_USERS_H

#include "base/buf.h"
#include "base/secret.h"
#include "store/store.h"

enum cox_user_limit { COX_MAX_CPUS, COX_MAX_JOBS, COX_CPU_MS, COX_DISK_BYTES, COX_USER_LIMITS };
enum { COX_NO_LIMIT = 0, COX_DEFAULT_LIMIT = -1 };

/* Strings are owned. Times are 0 for never. */
struct cox_user_record {
    int64_t id;
    char *name;
    int64_t role;   /* an enum cox_role */
    char *password; /* its hash, or NULL */
    int64_t created_us, login_us;
    char *address; /* of the last login, or NULL */
    int64_t limits[COX_USER_LIMITS];
};

/* The numbers are stored. */
enum cox_credential_kind { COX_LOGIN, COX_API_TOKEN, COX_INVITATION, COX_CREDENTIAL_KINDS };

struct cox_credential_record {
    int64_t id, user;
    enum cox_credential_kind kind;
    char hash[COX_HASH_SIZE];
    char *name;            /* or NULL */
    char *address, *agent; /* from which it was made; the second may be NULL */
    char *maker;           /* who made it */
    int64_t created_us, used_us, expires_us;
    int64_t idle_us; /* it ends if it is not used for so long; or 0 */
};

void cox_user_record_free(struct cox_user_record *user);
void cox_credential_record_free(struct cox_credential_record *credential);

void cox_store_save_user(struct cox_store *store, const struct cox_user_record *user);
void cox_store_remove_user(struct cox_store *store, int64_t id);
void cox_store_save_credential(struct cox_store *store,
                               const struct cox_credential_record *credential);
void cox_store_remove_credential(struct cox_store *store, int64_t id);

/* Oldest first. `visit` takes what the record holds. */
void cox_store_scan_users(struct cox_store *store,
                          void (*visit)(void *arg, struct cox_user_record *user), void *arg);
void cox_store_scan_credentials(struct cox_store *store,
                                void (*visit)(void *arg, struct cox_credential_record *credential),
                                void *arg);

/* Reads. An id that nothing has had, even if a repair has lost some rows. `*last` is the one that
 * was given before, or 0, and is moved on. */
int64_t cox_store_next_user_id(struct cox_store *store, int64_t *last);
int64_t cox_store_next_credential_id(struct cox_store *store, int64_t *last);

/* Put another name on what the accounts have under `name`; and on a user's jobs. */
void cox_store_rename_usage(struct cox_store *store, const char *name, const char *new_name);
void cox_store_rename_jobs(struct cox_store *store, int64_t user, const char *new_name);
/* Give the owner those of a user's jobs that are not confined. */
void cox_store_take_unconfined_jobs(struct cox_store *store, int64_t user);
/* Reads. Append the ids of a user's jobs, as int64_t. */
void cox_store_list_jobs_of(struct cox_store *store, int64_t user, struct cox_buf *ids);
/* Reads. Visit each name in the accounts with the CPU time granted to it since then. */
void cox_store_sum_usage(struct cox_store *store, int64_t since_us,
                         void (*visit)(void *arg, const char *name, int64_t cpu_ms), void *arg);

#endif
