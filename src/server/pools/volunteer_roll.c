#include "server/pools/volunteer_roll.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "link/peer.h"
#include "server/absence.h"
#include "server/pools/volunteer.h"
#include "server/watch.h"

#include <errno.h>
#include <stdlib.h>

enum { ROOM_FOR_A_NUMBER = 8 };

static int check_key(const struct cox_pool *pool, const char *fingerprint, struct cox_error *err)
{
    const json_t *key = cox_join_keys_find(pool, fingerprint);
    if (pool->removing)
        return cox_fail(err, ESHUTDOWN, "the pool %s is being removed", pool->name);
    if (key && !cox_join_key_has_expired(key))
        return 0;
    int64_t ago_ms = (cox_wall_us() - cox_json_int(key, "expires_us", 0)) / 1000;
    if (key)
        cox_fail(err, EKEYEXPIRED, "the join key expired %s ago", cox_duration_label(ago_ms).text);
    else
        cox_fail(err, EKEYREVOKED, "the join key has been revoked");
    return cox_error_hint(err, "ask for a new one, which `cox pool invite %s` makes", pool->name);
}

/* Half the world's machines are called ubuntu, so a name that was not chosen gets a number. */
static char *free_name(const struct cox_server *server, const char *wanted, bool chosen,
                       struct cox_error *err)
{
    if (chosen && cox_host_find(server, wanted)) {
        cox_fail(err, EEXIST, "the server has a host called %s already", wanted);
        cox_error_hint(err, "give another --name");
        return NULL;
    }
    char *name = cox_strdup(wanted);
    for (int number = 2; cox_host_find(server, name); number++) {
        free(name);
        name = cox_strdupf("%.*s-%d", COX_MAX_HOST_NAME_BYTES - ROOM_FOR_A_NUMBER, wanted, number);
    }
    return name;
}

static struct cox_host *add_host(struct cox_pool *pool, const struct cox_roll_caller *caller,
                                 const json_t *request, struct cox_error *err)
{
    const char *wanted = cox_json_word(request, "name");
    if (check_key(pool, caller->fingerprint, err) < 0)
        return NULL;
    if (cox_host_check_name(wanted ? wanted : "", err) < 0) {
        cox_error_hint(err, "give a --name of up to %d letters, digits and . _ -",
                       COX_MAX_HOST_NAME_BYTES);
        return NULL;
    }
    char *name = free_name(pool->server, wanted, cox_json_bool(request, "name_chosen"), err);
    struct cox_host *host = name ? cox_pool_add_host(pool, name, err) : NULL;
    free(name);
    if (!host)
        return NULL;
    cox_json_set_str(host->record.notes, "join_key", caller->fingerprint);
    cox_host_save(host);
    cox_watches_wake_all(pool->server);
    cox_host_event(host, "joined from %s with the key %.8s", caller->address, caller->fingerprint);
    return host;
}

static json_t *credentials(const struct cox_host *host)
{
    json_t *reply = cox_pool_whereabouts(host->pool);
    cox_json_set_str(reply, "pool", host->pool->name);
    cox_json_set_str(reply, "host", host->record.name);
    cox_json_set_str(reply, "key", host->key);
    return reply;
}

/* Its owner has ended its agent and its tasks already. */
static json_t *leave(struct cox_host *host, const json_t *request)
{
    bool for_now = cox_json_bool(request, "for_now");
    struct cox_error why;
    cox_fail(&why, ESHUTDOWN, for_now ? "its owner has stopped it" : "its owner has withdrawn it");
    cox_host_disconnect(host);
    char *reason = cox_strdupf("the owner of %s took it back", host->record.name);
    cox_runs_lose_all(host, reason);
    cox_host_set_absence(host, NULL, &why);
    free(reason);
    if (!for_now)
        cox_host_remove(host);
    cox_watches_wake_all(host->server);
    return json_object();
}

static json_t *carry_out(struct cox_pool *pool, struct cox_roll_caller *caller, uint32_t type,
                         const json_t *request, struct cox_error *err)
{
    bool is_newcomer = caller->purpose == COX_TO_JOIN;
    if (!request || (type != COX_MSG_JOIN && (type != COX_MSG_LEAVE || is_newcomer))) {
        cox_fail(err, EPROTO, "the server does not understand the request");
        return NULL;
    }
    if (is_newcomer) {
        caller->host = add_host(pool, caller, request, err);
        return caller->host ? credentials(caller->host) : NULL;
    }
    if (!caller->host || caller->host->removing) {
        cox_fail(err, ENOENT, "this host has been removed from the pool %s", pool->name);
        return NULL;
    }
    return type == COX_MSG_JOIN ? credentials(caller->host) : leave(caller->host, request);
}

json_t *cox_roll_answer(struct cox_pool *pool, struct cox_roll_caller *caller,
                        const struct cox_frame *frame)
{
    struct cox_error err;
    json_t *request = cox_frame_json(frame);
    json_t *reply = carry_out(pool, caller, frame->type, request, &err);
    json_decref(request);
    return reply ? reply : cox_json_from_error(&err);
}
