/* Expiry is by the wall clock, which every check reads. One timer then clears away what has
 * expired, and ends the streams that relied on it. */
#include "server/portal/shares.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/access.h"
#include "server/portal/users.h"
#include "store/events.h"
#include "store/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAP_MS = 30000 }; /* since timers stand still while the machine sleeps */

static const char last_id_setting[] = "last_share";

struct share {
    struct cox_share_record record; /* first, so that either pointer leads to the other */
    TAILQ_ENTRY(share) of_all, of_job, of_user;
};

TAILQ_HEAD(shares, share);

struct cox_shares {
    struct shares all;
    struct cox_map by_job, by_user; /* lists, none of them empty */
    struct cox_map by_id, by_hash;
    int64_t last_id;
    struct cox_timer *expiry;
    int64_t next_expiry_us; /* no share expires before then; INT64_MAX if none does */
};

static int64_t key_of(const char *hash)
{
    return (int64_t)cox_text_hash(hash);
}

static struct shares *list_in(struct cox_map *lists, int64_t key)
{
    struct shares *list = cox_map_get(lists, key);
    if (!list) {
        list = cox_alloc(1, sizeof(*list));
        TAILQ_INIT(list);
        cox_map_put(lists, key, list);
    }
    return list;
}

static struct share *first_in(const struct cox_map *lists, int64_t key)
{
    const struct shares *list = cox_map_get(lists, key);
    return list ? TAILQ_FIRST(list) : NULL;
}

static void free_if_empty(struct cox_map *lists, int64_t key)
{
    if (!first_in(lists, key))
        free(cox_map_remove(lists, key));
}

static void await_expiry(struct cox_shares *shares, int64_t expires_us)
{
    if (!expires_us || expires_us >= shares->next_expiry_us)
        return;
    shares->next_expiry_us = expires_us;
    int64_t left_ms = (expires_us - cox_wall_us()) / 1000 + 1;
    cox_timer_set(shares->expiry, COX_MIN(COX_MAX(left_ms, 1), LONGEST_NAP_MS));
}

static void remember(void *arg, const struct cox_share_record *record)
{
    struct cox_shares *shares = arg;
    struct share *share = cox_alloc(1, sizeof(*share));
    struct shares *of_job = list_in(&shares->by_job, record->job);
    share->record = *record;
    TAILQ_INSERT_TAIL(&shares->all, share, of_all);
    TAILQ_INSERT_TAIL(of_job, share, of_job);
    cox_map_put(&shares->by_id, record->id, share);
    if (record->user == COX_NOBODY) {
        cox_map_put(&shares->by_hash, key_of(record->hash), share);
    } else {
        struct shares *of_user = list_in(&shares->by_user, record->user);
        TAILQ_INSERT_TAIL(of_user, share, of_user);
    }
    shares->last_id = COX_MAX(shares->last_id, record->id);
    await_expiry(shares, record->expires_us);
}

static void forget(struct cox_shares *shares, struct share *share)
{
    const struct cox_share_record *record = &share->record;
    struct shares *of_job = list_in(&shares->by_job, record->job);
    TAILQ_REMOVE(&shares->all, share, of_all);
    TAILQ_REMOVE(of_job, share, of_job);
    free_if_empty(&shares->by_job, record->job);
    cox_map_remove(&shares->by_id, record->id);
    if (record->user == COX_NOBODY) {
        cox_map_remove(&shares->by_hash, key_of(record->hash));
    } else {
        struct shares *of_user = list_in(&shares->by_user, record->user);
        TAILQ_REMOVE(of_user, share, of_user);
        free_if_empty(&shares->by_user, record->user);
    }
    free(share);
}

void cox_shares_revoke(struct cox_server *server, const struct cox_share_record *share)
{
    cox_store_remove_share(server->store, share->id);
    forget(server->shares, cox_map_get(&server->shares->by_id, share->id));
}

static void let_lapse(struct cox_server *server, const struct share *share, const char *why)
{
    char *text = cox_strdupf("share %" PRId64 " %s", share->record.id, why);
    cox_store_add_event(
        server->store,
        &(struct cox_event){
            .kind = "share", .job = share->record.job, .task = -1, .state = -1, .text = text});
    free(text);
    cox_shares_revoke(server, &share->record);
}

static bool holds(const struct share *share)
{
    return share && (!share->record.expires_us || cox_wall_us() < share->record.expires_us);
}

static void on_expiry(void *arg)
{
    struct cox_server *server = arg;
    struct cox_shares *shares = server->shares;
    size_t count = shares->by_id.count;
    shares->next_expiry_us = INT64_MAX;
    for (struct share *share = TAILQ_FIRST(&shares->all), *next; share; share = next) {
        next = TAILQ_NEXT(share, of_all);
        if (holds(share))
            await_expiry(shares, share->record.expires_us);
        else
            let_lapse(server, share, "has expired");
    }
    if (shares->by_id.count < count)
        cox_access_review(server, NULL);
}

void cox_shares_end_made_by(struct cox_server *server, int64_t user)
{
    for (struct share *share = TAILQ_FIRST(&server->shares->all), *next; share; share = next) {
        next = TAILQ_NEXT(share, of_all);
        if (share->record.created_by == user)
            let_lapse(server, share, "has ended, since whoever made it is no longer a developer");
    }
}

void cox_shares_review(struct cox_server *server)
{
    for (struct share *share = TAILQ_FIRST(&server->shares->all), *next; share; share = next) {
        const struct cox_share_record *record = &share->record;
        next = TAILQ_NEXT(share, of_all);
        enum cox_role needed = record->created_by == record->job_owner ? COX_MEMBER : COX_DEVELOPER;
        if (cox_users_role(server, record->created_by) < needed)
            let_lapse(server, share,
                      "has ended, since whoever made it may no longer share the job");
        else if (record->user != COX_NOBODY && cox_users_role(server, record->user) < COX_MEMBER)
            let_lapse(server, share, "has ended, since its user has been removed");
    }
}

void cox_shares_start(struct cox_server *server)
{
    struct cox_shares *shares = server->shares = cox_alloc(1, sizeof(*shares));
    TAILQ_INIT(&shares->all);
    shares->expiry = cox_timer_create(server->base, on_expiry, server);
    shares->next_expiry_us = INT64_MAX;
    char *last_id = cox_store_get(server->store, last_id_setting);
    if (last_id)
        cox_parse_int(last_id, 0, INT64_MAX, &shares->last_id);
    free(last_id);
    cox_store_scan_shares(server->store, remember, shares);
    cox_shares_review(server); /* a repair may have lost users */
}

void cox_shares_stop(struct cox_server *server)
{
    struct cox_shares *shares = server->shares;
    if (!shares)
        return;
    for (struct share *share = TAILQ_FIRST(&shares->all), *next; share; share = next) {
        next = TAILQ_NEXT(share, of_all);
        forget(shares, share);
    }
    cox_map_free(&shares->by_job);
    cox_map_free(&shares->by_user);
    cox_map_free(&shares->by_id);
    cox_map_free(&shares->by_hash);
    cox_timer_destroy(shares->expiry);
    free(shares);
    server->shares = NULL;
}

bool cox_shares_identify(struct cox_server *server, const char *secret, struct cox_caller *caller)
{
    char hash[COX_HASH_SIZE];
    cox_hash(secret, strlen(secret), hash);
    const struct share *share = cox_map_get(&server->shares->by_hash, key_of(hash));
    if (!holds(share) || !cox_key_equal(share->record.hash, hash))
        return false;
    *caller = (struct cox_caller){.role = COX_GUEST,
                                  .user = COX_NOBODY,
                                  .proof = COX_BY_LINK,
                                  .credential = share->record.id};
    snprintf(caller->name, sizeof(caller->name), "link %" PRId64, share->record.id);
    return true;
}

static const struct share *link_of(const struct cox_server *server, const struct cox_caller *caller)
{
    const struct share *share = caller->proof == COX_BY_LINK
                                    ? cox_map_get(&server->shares->by_id, caller->credential)
                                    : NULL;
    return holds(share) ? share : NULL;
}

bool cox_shares_confirm(struct cox_server *server, const struct cox_caller *caller)
{
    return link_of(server, caller) != NULL;
}

int64_t cox_shares_job(struct cox_server *server, const struct cox_caller *guest)
{
    const struct share *share = link_of(server, guest);
    return share ? share->record.job : 0;
}

static const struct share *grant_to(const struct cox_shares *shares, int64_t user, int64_t job)
{
    const struct share *share = user == COX_NOBODY ? NULL : first_in(&shares->by_job, job);
    while (share && share->record.user != user)
        share = TAILQ_NEXT(share, of_job);
    return share;
}

unsigned cox_shares_rights(struct cox_server *server, const struct cox_caller *caller, int64_t job)
{
    const struct share *share = caller->proof == COX_BY_LINK
                                    ? link_of(server, caller)
                                    : grant_to(server->shares, caller->user, job);
    return holds(share) && share->record.job == job ? share->record.rights : 0;
}

static void add_held(struct cox_buf *held, const struct share *share)
{
    if (holds(share))
        cox_buf_add(held, &(struct cox_shared){share->record.job, share->record.rights},
                    sizeof(struct cox_shared));
}

size_t cox_shares_held(struct cox_server *server, const struct cox_caller *caller,
                       struct cox_shared **held)
{
    struct cox_buf found = {0};
    add_held(&found, link_of(server, caller));
    for (const struct share *share = first_in(&server->shares->by_user, caller->user); share;
         share = TAILQ_NEXT(share, of_user))
        add_held(&found, share);
    size_t count = found.size / sizeof(**held);
    *held = (void *)cox_buf_take(&found);
    return count;
}

const struct cox_share_record *cox_shares_next(struct cox_server *server, int64_t job,
                                               const struct cox_share_record *share)
{
    const struct share *next = share ? TAILQ_NEXT((const struct share *)share, of_job)
                                     : first_in(&server->shares->by_job, job);
    return next ? &next->record : NULL;
}

static int check_room(const struct cox_shares *shares, const struct cox_share_record *record,
                      const struct share *replaced, struct cox_error *err)
{
    size_t of_job = 0;
    size_t by_user = 0;
    const struct share *share = NULL;
    TAILQ_FOREACH (share, &shares->all, of_all) {
        of_job += share != replaced && share->record.job == record->job;
        by_user += share != replaced && share->record.created_by == record->created_by;
    }
    if (of_job >= COX_MOST_SHARES_OF_JOB)
        cox_fail(err, E2BIG, "job %" PRId64 " has %d shares, which is the limit", record->job,
                 COX_MOST_SHARES_OF_JOB);
    else if (by_user >= COX_MOST_SHARES_BY_USER)
        cox_fail(err, E2BIG, "you have made %d shares, which is the limit",
                 COX_MOST_SHARES_BY_USER);
    else
        return 0;
    return cox_error_hint(err, "revoke some; one link serves any number of people");
}

int cox_shares_grant(struct cox_server *server, struct cox_share_record *share,
                     char secret[COX_KEY_SIZE], struct cox_error *err)
{
    struct cox_shares *shares = server->shares;
    const struct share *replaced = grant_to(shares, share->user, share->job);
    if (check_room(shares, share, replaced, err) < 0)
        return -1;
    if (replaced)
        cox_shares_revoke(server, &replaced->record);
    if (share->user == COX_NOBODY) {
        cox_key_generate(secret);
        cox_hash(secret, strlen(secret), share->hash);
    }
    share->id = shares->last_id + 1;
    remember(shares, share);
    cox_store_add_share(server->store, share);
    char *last_id = cox_strdupf("%" PRId64, share->id);
    cox_store_set(server->store, last_id_setting, last_id);
    free(last_id);
    return 0;
}

void cox_shares_forget_jobs(struct cox_server *server, const int64_t *jobs, size_t count)
{
    size_t before = server->shares->by_id.count;
    for (size_t i = 0; i < count; i++) {
        for (struct share *share = first_in(&server->shares->by_job, jobs[i]), *next; share;
             share = next) {
            next = TAILQ_NEXT(share, of_job);
            cox_shares_revoke(server, &share->record);
        }
    }
    if (server->shares->by_id.count < before)
        cox_access_review(server, NULL);
}
