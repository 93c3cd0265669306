#include "server/portal/credentials.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/api/access.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A timer does not count the time for which the machine sleeps, so it is never set for long. */
enum { LONGEST_SLEEP_MS = 60000, SAVE_USE_EVERY_US = 60000000 };

struct cox_keyring {
    struct cox_map by_id, by_hash;
    int64_t last_id;
    struct cox_timer *expiry;
};

static int64_t key_of(const char *hash)
{
    char start[16];
    snprintf(start, sizeof(start), "%.15s", hash);
    return strtoll(start, NULL, 16);
}

/* Settings that have been made shorter apply to the logins that there are, and longer ones do not.
 */
int64_t cox_credential_end_us(const struct cox_server *server,
                              const struct cox_credential *credential)
{
    const struct cox_credential_record *record = &credential->record;
    const struct cox_user_settings *settings = &server->users->settings;
    if (record->kind != COX_LOGIN)
        return record->expires_us;
    int64_t idle_us = record->used_us + COX_MIN(record->idle_us, settings->login_idle_ms * 1000);
    int64_t most_us = record->created_us + settings->login_max_ms * 1000;
    return COX_MIN(idle_us, COX_MIN(most_us, record->expires_us));
}

static bool has_expired(const struct cox_server *server, const struct cox_credential *credential)
{
    int64_t end_us = cox_credential_end_us(server, credential);
    return end_us && end_us <= cox_wall_us();
}

static void watch(struct cox_server *server, const struct cox_credential *credential)
{
    struct cox_timer *timer = server->users->keyring->expiry;
    int64_t end_us = cox_credential_end_us(server, credential);
    int64_t left_ms = COX_MIN(COX_MAX((end_us - cox_wall_us()) / 1000, 0) + 1, LONGEST_SLEEP_MS);
    if (end_us && (!cox_timer_is_set(timer) || left_ms < cox_timer_left_ms(timer)))
        cox_timer_set(timer, left_ms);
}

static void on_expiry(void *arg)
{
    struct cox_server *server = arg;
    bool any = false;
    const struct cox_user *user = NULL;
    TAILQ_FOREACH (user, &server->users->all, link) {
        struct cox_credential *next = TAILQ_FIRST(&user->credentials);
        for (struct cox_credential *credential; (credential = next);) {
            next = TAILQ_NEXT(credential, link);
            bool expired = has_expired(server, credential);
            if (expired)
                cox_credential_revoke(server, credential);
            else
                watch(server, credential);
            any |= expired;
        }
    }
    if (any)
        cox_access_review(server, NULL);
}

static struct cox_credential *enlist(struct cox_server *server, struct cox_user *user,
                                     const struct cox_credential_record *record)
{
    struct cox_keyring *keyring = server->users->keyring;
    struct cox_credential *credential = cox_alloc(1, sizeof(*credential));
    *credential =
        (struct cox_credential){.record = *record, .user = user, .saved_us = record->used_us};
    TAILQ_INSERT_TAIL(&user->credentials, credential, link);
    cox_map_put(&keyring->by_id, record->id, credential);
    cox_map_put(&keyring->by_hash, key_of(record->hash), credential);
    watch(server, credential);
    return credential;
}

static void load_credential(void *arg, struct cox_credential_record *record)
{
    struct cox_server *server = arg;
    struct cox_user *user = cox_user_get(server, record->user);
    if (user)
        enlist(server, user, record);
    else
        cox_credential_record_free(record); /* a repair has lost its user */
}

void cox_keyring_load(struct cox_server *server)
{
    struct cox_keyring *keyring = server->users->keyring = cox_alloc(1, sizeof(*keyring));
    keyring->expiry = cox_timer_create(server->base, on_expiry, server);
    cox_store_scan_credentials(server->store, load_credential, server);
}

static void destroy(struct cox_credential *credential)
{
    cox_credential_record_free(&credential->record);
    free(credential);
}

void cox_keyring_destroy(struct cox_keyring *keyring)
{
    size_t cursor = 0;
    for (struct cox_credential *credential; (credential = cox_map_next(&keyring->by_id, &cursor));)
        destroy(credential);
    cox_map_free(&keyring->by_id);
    cox_map_free(&keyring->by_hash);
    cox_timer_destroy(keyring->expiry);
    free(keyring);
}

void cox_credential_revoke(struct cox_server *server, struct cox_credential *credential)
{
    struct cox_keyring *keyring = server->users->keyring;
    cox_store_remove_credential(server->store, credential->record.id);
    TAILQ_REMOVE(&credential->user->credentials, credential, link);
    cox_map_remove(&keyring->by_id, credential->record.id);
    cox_map_remove(&keyring->by_hash, key_of(credential->record.hash));
    destroy(credential);
}

int64_t cox_credentials_revoke(struct cox_server *server, struct cox_user *user, unsigned kinds,
                               int64_t spared)
{
    int64_t count = 0;
    struct cox_credential *next = TAILQ_FIRST(&user->credentials);
    for (struct cox_credential *credential; (credential = next);) {
        next = TAILQ_NEXT(credential, link);
        if (kinds >> credential->record.kind & 1 && credential->record.id != spared) {
            cox_credential_revoke(server, credential);
            count++;
        }
    }
    return count;
}

static void make_room_for_login(struct cox_server *server, const struct cox_user *user)
{
    struct cox_credential *stalest = NULL;
    struct cox_credential *credential = NULL;
    int count = 0;
    TAILQ_FOREACH (credential, &user->credentials, link) {
        if (credential->record.kind != COX_LOGIN)
            continue;
        count++;
        if (!stalest || credential->record.used_us < stalest->record.used_us)
            stalest = credential;
    }
    if (count >= COX_MOST_CREDENTIALS)
        cox_credential_revoke(server, stalest);
}

struct cox_credential *cox_credential_create(struct cox_server *server, struct cox_user *user,
                                             const struct cox_credential_record *like,
                                             char secret[COX_KEY_SIZE])
{
    struct cox_credential_record record = {
        .id = cox_store_next_credential_id(server->store, &server->users->keyring->last_id),
        .user = user->record.id,
        .kind = like->kind,
        .name = cox_strdup(like->name),
        .address = cox_strdup(like->address),
        .agent = cox_strdup(like->agent),
        .maker = cox_strdup(like->maker),
        .created_us = cox_wall_us(),
        .expires_us = like->expires_us,
        .idle_us = like->idle_us};
    if (record.kind == COX_INVITATION)
        cox_credentials_revoke(server, user, 1U << COX_INVITATION, 0);
    if (record.kind == COX_LOGIN) {
        make_room_for_login(server, user);
        record.used_us = record.created_us;
    }
    cox_key_generate(secret);
    cox_hash(secret, strlen(secret), record.hash);
    cox_store_save_credential(server->store, &record);
    return enlist(server, user, &record);
}

struct cox_credential *cox_credential_get(struct cox_server *server, int64_t id)
{
    struct cox_credential *credential = cox_map_get(&server->users->keyring->by_id, id);
    return credential && !has_expired(server, credential) ? credential : NULL;
}

struct cox_credential *cox_credential_find(struct cox_server *server, const char *secret)
{
    char hash[COX_HASH_SIZE];
    if (!secret)
        return NULL;
    cox_hash(secret, strlen(secret), hash);
    struct cox_credential *credential = cox_map_get(&server->users->keyring->by_hash, key_of(hash));
    return credential && cox_key_equal(credential->record.hash, hash) &&
                   !has_expired(server, credential)
               ? credential
               : NULL;
}

static void note_use(struct cox_server *server, struct cox_credential *credential)
{
    struct cox_credential_record *record = &credential->record;
    int64_t every_us = record->idle_us ? record->idle_us / 10 : SAVE_USE_EVERY_US;
    record->used_us = cox_wall_us();
    if (record->used_us - credential->saved_us < COX_MIN(every_us, SAVE_USE_EVERY_US))
        return;
    credential->saved_us = record->used_us;
    cox_store_save_credential(server->store, record);
}

bool cox_users_identify(struct cox_server *server, const char *secret, struct cox_caller *caller)
{
    struct cox_credential *credential = cox_credential_find(server, secret);
    if (!credential || credential->record.kind == COX_INVITATION)
        return false;
    const struct cox_user_record *user = &credential->user->record;
    *caller = (struct cox_caller){.role = (enum cox_role)user->role,
                                  .user = user->id,
                                  .proof = credential->record.kind == COX_LOGIN ? COX_BY_LOGIN
                                                                                : COX_BY_API_TOKEN,
                                  .credential = credential->record.id};
    snprintf(caller->name, sizeof(caller->name), "%s", user->name);
    note_use(server, credential);
    return true;
}

bool cox_users_confirm(struct cox_server *server, struct cox_caller *caller)
{
    const struct cox_credential *credential = cox_credential_get(server, caller->credential);
    if (credential)
        caller->role = (enum cox_role)credential->user->record.role;
    return credential != NULL;
}
