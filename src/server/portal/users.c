#include "server/portal/users.h"

#include "base/account.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/accounts.h"
#include "server/control.h"
#include "server/portal/audit.h"
#include "server/portal/credentials.h"
#include "server/portal/hasher.h"
#include "server/portal/quota.h"
#include "server/portal/shares.h"
#include "server/queues.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_USERS = 2000, MOST_NAME_BYTES = 48 };

bool cox_users_exist(const struct cox_server *server)
{
    return server->users && server->users->by_id.count > 1;
}

struct cox_user *cox_user_get(const struct cox_server *server, int64_t id)
{
    return cox_map_get(&server->users->by_id, id);
}

static int64_t key_of(const char *name)
{
    char lower[COX_USER_NAME_SIZE] = "";
    for (size_t i = 0; name[i] && i + 1 < sizeof(lower); i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    return (int64_t)cox_text_hash(lower);
}

struct cox_user *cox_user_find(const struct cox_server *server, const char *name)
{
    struct cox_user *user =
        name && server->users ? cox_map_get(&server->users->by_name, key_of(name)) : NULL;
    return user && strcasecmp(user->record.name, name) == 0 ? user : NULL;
}

enum cox_role cox_users_role(const struct cox_server *server, int64_t id)
{
    const struct cox_user *user = cox_user_get(server, id);
    return user ? (enum cox_role)user->record.role : COX_STRANGER;
}

const char *cox_users_name(const struct cox_server *server, int64_t id)
{
    const struct cox_user *user = cox_user_get(server, id);
    return user ? user->record.name : "";
}

const char *cox_role_name(enum cox_role role)
{
    static const char *const names[] = {"stranger", "guest", "member", "developer", "owner"};
    return names[role];
}

const char *cox_proof_name(enum cox_proof proof)
{
    static const char *const names[] = {NULL, "home token", "login", "token", "link"};
    return proof < COX_COUNT(names) ? names[proof] : NULL;
}

static struct cox_user_record new_record(int64_t id, const char *name, enum cox_role role)
{
    struct cox_user_record record = {.id = id, .name = cox_strdup(name), .role = role};
    for (int i = 0; i < COX_USER_LIMITS; i++)
        record.limits[i] = COX_DEFAULT_LIMIT;
    return record;
}

static struct cox_user *enlist(struct cox_users *users, struct cox_user_record record)
{
    struct cox_user *user = cox_alloc(1, sizeof(*user));
    user->record = record;
    TAILQ_INIT(&user->credentials);
    TAILQ_INSERT_TAIL(&users->all, user, link);
    cox_map_put(&users->by_id, record.id, user);
    cox_map_put(&users->by_name, key_of(record.name), user);
    return user;
}

static void delist(struct cox_users *users, struct cox_user *user)
{
    TAILQ_REMOVE(&users->all, user, link);
    cox_map_remove(&users->by_id, user->record.id);
    cox_map_remove(&users->by_name, key_of(user->record.name));
    cox_user_record_free(&user->record);
    free(user);
}

/* The owner has a row only once there is a password, and is named anew at each start. */
static void load_user(void *arg, struct cox_user_record *record)
{
    struct cox_users *users = arg;
    if (record->id == COX_OWNER_ID) {
        struct cox_user *owner = TAILQ_FIRST(&users->all);
        cox_str_replace(&record->name, owner->record.name);
        record->role = COX_OWNER;
        cox_user_record_free(&owner->record);
        owner->record = *record;
    } else {
        record->role = record->role == COX_DEVELOPER ? COX_DEVELOPER : COX_MEMBER;
        enlist(users, *record);
    }
}

void cox_users_start(struct cox_server *server)
{
    struct cox_users *users = server->users = cox_alloc(1, sizeof(*users));
    TAILQ_INIT(&users->all);
    cox_user_settings_read(&users->settings, &server->config, &server->problems);
    enlist(users, new_record(COX_OWNER_ID, cox_account_name(), COX_OWNER));
    cox_store_scan_users(server->store, load_user, users);
    cox_keyring_load(server);
    if (cox_users_exist(server))
        cox_quota_start(server);
}

void cox_users_stop(struct cox_server *server)
{
    struct cox_users *users = server->users;
    if (!users)
        return;
    cox_hasher_destroy(users->hasher);
    cox_quota_stop(server);
    cox_keyring_destroy(users->keyring);
    size_t cursor = 0;
    for (struct cox_user *user; (user = cox_map_next(&users->by_id, &cursor));) {
        cox_user_record_free(&user->record);
        free(user);
    }
    cox_map_free(&users->by_id);
    cox_map_free(&users->by_name);
    free(users);
    server->users = NULL;
}

static bool is_name(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("._-@", name[length])))
        length++;
    return length && length <= MOST_NAME_BYTES && !name[length];
}

int cox_user_check_name(const struct cox_server *server, const char *name, struct cox_error *err)
{
    if (!name || !is_name(name))
        return cox_fail(err, EINVAL,
                        "'%.100s' cannot be a user's name, which has up to %d letters, digits and "
                        ". _ - @, and starts with a letter or digit",
                        name ? name : "", MOST_NAME_BYTES);
    const struct cox_user *other = cox_user_find(server, name);
    if (other && other->record.id == COX_OWNER_ID)
        return cox_fail(err, EEXIST, "'%s' is the owner's name", name);
    if (other) {
        cox_fail(err, EEXIST, "there is a user '%s' already", other->record.name);
        return cox_error_hint(err, "`cox user passwd %s` makes a new invitation",
                              other->record.name);
    }
    if (server->users->by_id.count > MOST_USERS)
        return cox_fail(err, E2BIG, "there can be up to %d users", MOST_USERS);
    return 0;
}

/* Whatever goes by `name` is put under the name of the user `id`'s remains, which is returned. */
static char *vacate_name(struct cox_server *server, const char *name, int64_t id)
{
    char *remains = cox_strdupf("%s~%lld", name, (long long)id);
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        if (cox_streq(job->spec->user, name)) {
            cox_str_replace(&job->spec->user, remains);
            cox_job_save_spec(job);
        }
    }
    cox_accounts_rename(server, name, remains);
    cox_queues_forget_user(server, name);
    return remains;
}

struct cox_user *cox_user_add(struct cox_server *server, const char *name, enum cox_role role)
{
    struct cox_users *users = server->users;
    struct cox_user *user = enlist(
        users, new_record(cox_store_next_user_id(server->store, &users->last_id), name, role));
    user->record.created_us = cox_wall_us();
    cox_user_save(server, user);
    free(vacate_name(server, name, COX_OWNER_ID)); /* which may have been the owner's $USER */
    return user;
}

void cox_user_save(struct cox_server *server, const struct cox_user *user)
{
    cox_store_save_user(server->store, &user->record);
}

void cox_user_set_role(struct cox_server *server, struct cox_user *user, enum cox_role role)
{
    if (user->record.role == role)
        return;
    user->record.role = role;
    cox_user_save(server, user);
    cox_credentials_revoke(server, user, 1U << COX_LOGIN | 1U << COX_API_TOKEN, 0);
    if (role != COX_MEMBER)
        return;
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        if (job->record.owner == user->record.id && !job->spec->confined)
            job->record.owner = COX_OWNER_ID;
    }
    cox_shares_end_made_by(server, user->record.id);
    cox_store_take_unconfined_jobs(server->store, user->record.id);
    cox_quota_note_files(server, user->record.id);
}

void cox_user_set_password(struct cox_server *server, struct cox_user *user, const char *hash,
                           int64_t spared)
{
    cox_credentials_revoke(server, user, user->record.password ? ~0U : 1U << COX_INVITATION,
                           spared);
    cox_str_replace(&user->record.password, hash);
    cox_user_save(server, user);
}

int64_t cox_user_remove(struct cox_server *server, struct cox_user *user, char **remains)
{
    int64_t id = user->record.id;
    char *name = cox_strdup(user->record.name);
    cox_credentials_revoke(server, user, ~0U, 0);
    cox_store_remove_user(server->store, id);
    delist(server->users, user);
    *remains = vacate_name(server, name, id);
    cox_store_rename_jobs(server->store, id, *remains);
    cox_audit_close_book(server, id, *remains);
    int64_t cancelled = 0;
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        if (job->record.owner == id && !cox_state_ended(job->record.state)) {
            cox_job_cancel(job, -1, "cancelled, since its user was removed");
            cancelled += !job->spec->depth;
        }
    }
    free(name);
    return cancelled;
}
