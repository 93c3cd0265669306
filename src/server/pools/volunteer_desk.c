/* A host's link is tunnelled to the server's own end of it. Anyone else is a guest, who gets one
 * answer to one frame. Keys are looked up afresh at each step, since any may have been revoked. */
#include "server/pools/volunteer.h"

#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "server/pools/volunteer_roll.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_GUESTS = 256, MAX_TUNNELS_OF_HOST = 8, GUEST_MS = 30000, MAX_REMEMBERED_KEYS = 256 };

struct visits {
    TAILQ_HEAD(, visit) list; /* oldest first */
    size_t count;
};

struct visit {
    struct cox_desk *desk;
    struct visits *among;
    struct cox_tls *tls;
    TAILQ_ENTRY(visit) link;

    /* A guest's. */
    struct cox_conn *conn;
    struct cox_timer *deadline;
    struct cox_endpoint from;
    json_t *answer;
    struct cox_waiter stored;
};

struct cox_desk {
    struct cox_pool *pool;
    struct cox_map hosts; /* by fingerprint; the `state` of each is its tunnels */
    struct visits guests;
};

static int64_t index_of(const char *fingerprint)
{
    return (int64_t)strtoull(fingerprint, NULL, 16);
}

static int64_t index_of_key(const char *key)
{
    char fingerprint[COX_FINGERPRINT_SIZE];
    cox_fingerprint(key, fingerprint);
    return index_of(fingerprint);
}

static void end_visit(void *arg)
{
    struct visit *visit = arg;
    TAILQ_REMOVE(&visit->among->list, visit, link);
    visit->among->count--;
    cox_waiter_cancel(&visit->stored);
    cox_conn_destroy(visit->conn);
    cox_tls_destroy(visit->tls);
    cox_timer_destroy(visit->deadline);
    json_decref(visit->answer);
    free(visit);
}

static void end_visits(struct visits *visits)
{
    struct visit *next = TAILQ_FIRST(&visits->list);
    for (struct visit *visit; (visit = next);) {
        next = TAILQ_NEXT(visit, link);
        end_visit(visit);
    }
}

static void on_tunnel_closed(void *arg, const struct cox_error *why)
{
    (void)why;
    end_visit(arg);
}

static void give_answer(void *arg)
{
    struct visit *guest = arg;
    const struct cox_error *trouble = cox_store_trouble(guest->desk->pool->server->store);
    struct cox_error err; /* not the store's own, which names our paths */
    cox_fail(&err, EAGAIN, "the server cannot store anything at present");
    cox_conn_send_json(guest->conn, COX_MSG_REPLY, 0,
                       trouble ? cox_json_from_error(&err) : json_incref(guest->answer));
}

static void on_guest_frame(void *arg, const struct cox_frame *frame)
{
    struct visit *guest = arg;
    struct cox_desk *desk = guest->desk;
    struct cox_roll_caller caller = {.address = guest->from.host};
    cox_join_identity_parse(cox_tls_identity(guest->tls), &caller.purpose, &caller.fingerprint);
    cox_conn_pause(guest->conn, true);
    if (caller.purpose == COX_TO_LINK) {
        cox_conn_send_json(guest->conn, COX_MSG_QUIT, 0,
                           json_pack("{s:b, s:b}", "clear", true, "removed", true));
        return;
    }
    if (caller.purpose == COX_TO_SPEAK)
        caller.host = cox_map_get(&desk->hosts, index_of(caller.fingerprint));
    guest->answer = cox_roll_answer(desk->pool, &caller, frame);
    if (caller.host)
        cox_desk_enrol(desk, caller.host);
    guest->stored = (struct cox_waiter){.run = give_answer, .arg = guest};
    cox_store_when_committed(desk->pool->server->store, &guest->stored);
}

static void receive_guest(struct visit *guest, int fd, const union cox_address *from)
{
    static const struct cox_conn_ops ops = {.frame = on_guest_frame, .closed = end_visit};
    struct event_base *base = guest->desk->pool->server->base;
    guest->from = cox_address_endpoint(from);
    guest->conn = cox_conn_create(base, fd, &ops, guest);
    guest->deadline = cox_timer_create(base, end_visit, guest);
    cox_timer_set(guest->deadline, GUEST_MS);
}

static void on_admitted(void *arg, struct cox_tls *tls, const union cox_address *from)
{
    struct cox_desk *desk = arg;
    enum cox_join_purpose purpose = COX_TO_JOIN;
    const char *fingerprint = NULL;
    int pair[2];
    if (!cox_join_identity_parse(cox_tls_identity(tls), &purpose, &fingerprint) ||
        cox_socket_pair(pair, &(struct cox_error){0}) < 0) {
        cox_tls_destroy(tls);
        return;
    }
    const struct cox_host *host =
        purpose == COX_TO_LINK ? cox_map_get(&desk->hosts, index_of(fingerprint)) : NULL;
    struct visits *among = host ? host->state : &desk->guests;
    if (among->count == (host ? MAX_TUNNELS_OF_HOST : MAX_GUESTS))
        end_visit(TAILQ_FIRST(&among->list));
    struct visit *visit = cox_alloc(1, sizeof(*visit));
    *visit = (struct visit){.desk = desk, .among = among, .tls = tls};
    TAILQ_INSERT_TAIL(&among->list, visit, link);
    among->count++;
    cox_tls_carry(tls, pair[0], on_tunnel_closed, visit);
    if (host)
        cox_link_accept(desk->pool->server, pair[1]);
    else
        receive_guest(visit, pair[1], from);
}

static const char *key_of_host(const struct cox_desk *desk, const char *fingerprint)
{
    const struct cox_host *host = cox_map_get(&desk->hosts, index_of(fingerprint));
    if (host)
        return host->key;
    return cox_json_word(json_object_get(desk->pool->settings, "removed"), fingerprint);
}

static bool find_key(void *arg, const char *identity, char key[COX_HASH_SIZE])
{
    const struct cox_desk *desk = arg;
    enum cox_join_purpose purpose = COX_TO_JOIN;
    const char *fingerprint = NULL;
    if (!cox_join_identity_parse(identity, &purpose, &fingerprint))
        return false;
    const char *found = purpose == COX_TO_JOIN
                            ? cox_json_word(cox_join_keys_find(desk->pool, fingerprint), "secret")
                            : key_of_host(desk, fingerprint);
    if (found)
        snprintf(key, COX_HASH_SIZE, "%s", found);
    return found != NULL;
}

const struct cox_tls_port_ops cox_desk_port_ops = {find_key, on_admitted};

void cox_desk_enrol(struct cox_desk *desk, struct cox_host *host)
{
    if (host->state)
        return;
    struct visits *tunnels = host->state = cox_alloc(1, sizeof(*tunnels));
    TAILQ_INIT(&tunnels->list);
    cox_map_put(&desk->hosts, index_of_key(host->key), host);
}

static void close_tunnels(struct cox_host *host)
{
    if (host->state)
        end_visits(host->state);
    free(host->state);
    host->state = NULL;
}

/* One that was away would dial for ever, and it believes no refusal that is not made with its key.
 */
static void remember_key(struct cox_pool *pool, const char *key)
{
    if (!json_object_get(pool->settings, "removed"))
        json_object_set_new(pool->settings, "removed", json_object());
    json_t *removed = json_object_get(pool->settings, "removed");
    if (json_object_size(removed) >= MAX_REMEMBERED_KEYS)
        json_object_del(removed, json_object_iter_key(json_object_iter(removed)));
    char fingerprint[COX_FINGERPRINT_SIZE];
    cox_fingerprint(key, fingerprint);
    cox_json_set_str(removed, fingerprint, key);
    cox_pool_save(pool);
}

void cox_desk_strike_off(struct cox_desk *desk, struct cox_host *host)
{
    close_tunnels(host);
    cox_map_remove(&desk->hosts, index_of_key(host->key));
    if (!desk->pool->removing)
        remember_key(desk->pool, host->key);
}

struct cox_desk *cox_desk_create(struct cox_pool *pool)
{
    struct cox_desk *desk = cox_alloc(1, sizeof(*desk));
    desk->pool = pool;
    TAILQ_INIT(&desk->guests.list);
    return desk;
}

void cox_desk_destroy(struct cox_desk *desk)
{
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &desk->pool->hosts, pool_link)
        close_tunnels(host);
    end_visits(&desk->guests);
    cox_map_free(&desk->hosts);
    free(desk);
}
