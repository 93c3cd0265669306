/* Hosts that dial in. Each pool has a port of its own, which it keeps for good, since volunteers
 * have no other way to find it. */
#include "server/pools/volunteer.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/peer.h"
#include "link/whereabouts.h"
#include "server/api/api.h"

#include <errno.h>
#include <stdlib.h>

enum { FIRST_PORT = 8751, PORTS_TO_TRY = 256, REOPEN_MS = 1000 };

static bool stored_address(const struct cox_pool *pool, union cox_address *address)
{
    const char *text = cox_json_word(pool->settings, "listen");
    struct cox_endpoint endpoint;
    struct cox_error ignored;
    return text && cox_endpoint_parse(text, &endpoint, &ignored) == 0 &&
           cox_address_parse(endpoint.host, endpoint.port, address);
}

json_t *cox_volunteers_whereabouts(const struct cox_pool *pool)
{
    union cox_address address;
    return stored_address(pool, &address)
               ? cox_whereabouts(&address, json_object_get(pool->settings, "advertise"))
               : json_pack("{s:[]}", "addresses");
}

static int open_at(struct cox_volunteers *state, const char *host, int port,
                   union cox_address *address, struct cox_error *err)
{
    state->port = cox_listen_open(state->pool->server->base, host, port, address,
                                  &cox_desk_port_ops, state->desk, err);
    if (state->port)
        cox_str_replace(&state->trouble, NULL);
    return state->port ? 0 : -1;
}

static void reopen(void *arg)
{
    struct cox_volunteers *state = arg;
    union cox_address address;
    struct cox_error err;
    if (state->port || !stored_address(state->pool, &address))
        return;
    struct cox_endpoint stored = cox_address_endpoint(&address);
    if (open_at(state, stored.host, stored.port, &address, &err) == 0)
        return;
    if (!cox_streq(state->trouble, err.message))
        cox_log("the pool %s %s", state->pool->name, err.message);
    cox_str_replace(&state->trouble, err.message);
    cox_timer_set(state->reopen, REOPEN_MS);
}

static struct cox_volunteers *state_of(struct cox_pool *pool)
{
    if (pool->state)
        return pool->state;
    struct cox_volunteers *state = pool->state = cox_alloc(1, sizeof(*state));
    state->pool = pool;
    state->desk = cox_desk_create(pool);
    state->reopen = cox_timer_create(pool->server->base, reopen, state);
    return state;
}

/* A server that has been told to stay on one address stays there. */
static struct cox_endpoint default_endpoint(const struct cox_server *server)
{
    const char *chosen = cox_api_chosen_address(server->api);
    struct cox_endpoint endpoint = {0};
    if (chosen)
        cox_endpoint_parse(chosen, &endpoint, &(struct cox_error){0});
    endpoint.port = -1;
    return endpoint;
}

static int listen_anew(struct cox_volunteers *state, const char *text, struct cox_error *err)
{
    struct cox_endpoint wanted = default_endpoint(state->pool->server);
    if (text && cox_listen_parse(text, &wanted, err) < 0)
        return -1;
    cox_tls_port_close(state->port); /* it may stand in the new one's way */
    state->port = NULL;
    union cox_address address;
    int port = wanted.port < 0 ? FIRST_PORT : wanted.port;
    int last_port = wanted.port < 0 ? FIRST_PORT + PORTS_TO_TRY - 1 : port;
    while (open_at(state, wanted.host, port, &address, err) < 0) {
        if (err->code == EADDRINUSE && port++ < last_port)
            continue;
        reopen(state);
        err->code = err->code == EADDRNOTAVAIL ? EINVAL : err->code;
        return cox_error_hint(err, "give --listen an address of this machine and a free port "
                                   "above 1023, or 0 for any");
    }
    struct cox_endpoint chosen = cox_address_endpoint(&address);
    char *stored = cox_endpoint_format(&chosen);
    cox_json_set_str(state->pool->settings, "listen", stored);
    free(stored);
    return 0;
}

static int set_advertised(struct cox_pool *pool, const char *list, struct cox_error *err)
{
    struct cox_strv addresses = {0};
    int result =
        cox_streq(list, "auto") ? 0 : cox_join_addresses_parse(list, false, &addresses, err);
    json_object_set_new(pool->settings, "advertise", cox_json_strv(&addresses));
    cox_strv_free(&addresses);
    return result < 0 ? cox_error_prefix(err, "advertise") : 0;
}

static const char *const fields[] = {"listen", "advertise", "expires", "revoke", "invite", NULL};

static int check_types(const json_t *request, struct cox_error *err)
{
    for (const char *const *field = fields; *field; field++) {
        const json_t *value = json_object_get(request, *field);
        bool flag = cox_streq(*field, "invite");
        if (value && !json_is_null(value) &&
            !(flag ? json_is_boolean(value) : json_is_string(value)))
            return cox_fail(err, EINVAL, "%s must be %s", *field, flag ? "true or false" : "text");
    }
    return 0;
}

static void warn_of_loopback(struct cox_pool *pool)
{
    union cox_address address;
    if (!stored_address(pool, &address) || !cox_address_is_loopback(&address) ||
        json_array_size(json_object_get(pool->settings, "advertise")))
        return;
    char *text =
        cox_strdupf("this pool listens on loopback, so other machines need `cox join --via "
                    "THIS-HOST`; `cox pool set %s --listen %d` opens it to the network",
                    pool->name, cox_address_endpoint(&address).port);
    cox_strv_take(&pool->warnings, text);
}

static int configure(struct cox_pool *pool, const json_t *request, struct cox_error *err)
{
    struct cox_volunteers *state = state_of(pool);
    const char *listen = cox_json_word(request, "listen");
    const char *advertise = cox_json_word(request, "advertise");
    const char *expires = cox_json_word(request, "expires");
    const char *revoke = cox_json_word(request, "revoke");
    bool is_new = !json_object_get(pool->settings, "id");
    bool inviting = is_new || expires || cox_json_bool(request, "invite");
    if (json_object_get(pool->settings, "scratch")) {
        cox_fail(err, EINVAL, "a volunteer's owner chooses its scratch directory");
        return cox_error_hint(err, "give --scratch to `cox join`");
    }
    if (is_new) {
        char id[COX_KEY_SIZE];
        cox_key_generate(id);
        json_object_set_new(pool->settings, "id", json_stringn(id, COX_POOL_ID_SIZE - 1));
    }
    /* The port comes last, since it is the one thing that putting the settings back cannot undo. */
    if (check_types(request, err) < 0 || (advertise && set_advertised(pool, advertise, err) < 0) ||
        (revoke && cox_join_keys_revoke(pool, revoke, err) < 0) ||
        (inviting && cox_join_keys_add(pool, expires, err) < 0) ||
        ((is_new || listen) && listen_anew(state, listen, err) < 0))
        return -1;
    state->has_invited = inviting;
    if (is_new)
        warn_of_loopback(pool);
    return 0;
}

static void tell_whereabouts(struct cox_host *host, json_t *whereabouts)
{
    if (host->conn)
        cox_conn_send_json(host->conn, COX_MSG_ADDRESSES, 0, json_incref(whereabouts));
}

static void start(struct cox_pool *pool)
{
    struct cox_volunteers *state = state_of(pool);
    state->has_invited = false;
    json_t *whereabouts = cox_volunteers_whereabouts(pool);
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        cox_desk_enrol(state->desk, host);
        tell_whereabouts(host, whereabouts);
    }
    json_decref(whereabouts);
    reopen(state);
}

static void host_up(struct cox_host *host)
{
    json_t *whereabouts = cox_volunteers_whereabouts(host->pool);
    tell_whereabouts(host, whereabouts);
    json_decref(whereabouts);
}

static void host_removed(struct cox_host *host)
{
    cox_desk_strike_off(state_of(host->pool)->desk, host);
}

static void set_join_line(const struct cox_pool *pool, const json_t *whereabouts, json_t *view)
{
    const json_t *addresses = json_object_get(whereabouts, "addresses");
    const char *network = cox_json_word(whereabouts, "network");
    struct cox_buf list = {0};
    for (size_t i = 0; i < json_array_size(addresses); i++)
        cox_buf_addf(&list, "%s%s", i ? "," : "", json_string_value(json_array_get(addresses, i)));
    struct cox_buf line = {0};
    char *key = cox_join_keys_newest(pool);
    cox_buf_add_str(&line, "cox join ");
    cox_text_shell_quote(&line, cox_buf_str(&list));
    cox_buf_addf(&line, " %s%s%s", key, network ? "-" : "", network ? network : "");
    cox_json_set_str(view, "join", line.data);
    free(key);
    cox_buf_free(&line);
    cox_buf_free(&list);
}

static void describe(const struct cox_pool *pool, json_t *view)
{
    struct cox_volunteers *state = pool->state;
    json_t *whereabouts = cox_volunteers_whereabouts(pool);
    cox_json_set_str(view, "listen", cox_json_word(pool->settings, "listen"));
    cox_json_set_str(view, "trouble", state ? state->trouble : NULL);
    json_object_set(view, "addresses", json_object_get(whereabouts, "addresses"));
    json_object_set_new(view, "keys", cox_join_keys_view(pool));
    if (state && state->has_invited) { /* a secret is shown once, to whoever asked for it */
        set_join_line(pool, whereabouts, view);
        state->has_invited = false;
    }
    json_decref(whereabouts);
}

static void stop(struct cox_pool *pool)
{
    struct cox_volunteers *state = pool->state;
    if (!state)
        return;
    cox_tls_port_close(state->port);
    cox_desk_destroy(state->desk);
    cox_timer_destroy(state->reopen);
    free(state->trouble);
    free(state);
    pool->state = NULL;
}

const struct cox_pool_kind cox_volunteer_kind = {.name = "volunteer",
                                                 .fields = fields,
                                                 .configure = configure,
                                                 .start = start,
                                                 .host_up = host_up,
                                                 .host_removed = host_removed,
                                                 .describe = describe,
                                                 .stop = stop};
