/* Hosts that dial in. Each pool has a port of its own, which it keeps for good, since volunteers
 * have no other way to find it. */
#include "server/pools/volunteer.h"

#include "base/mem.h"
#include "base/text.h"
#include "link/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct cox_volunteers *state_of(struct cox_pool *pool)
{
    if (pool->state)
        return pool->state;
    struct cox_volunteers *state = pool->state = cox_alloc(1, sizeof(*state));
    state->pool = pool;
    state->desk = cox_desk_create(pool);
    state->port = cox_pool_port_create(pool, &cox_desk_port_ops, state->desk);
    return state;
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
    if (!cox_pool_is_on_loopback(pool))
        return;
    char *text =
        cox_strdupf("this pool listens on loopback, so other machines need `cox join --via "
                    "THIS-HOST`; `cox pool set %s --listen %s` opens it to the network",
                    pool->name, strrchr(cox_json_word(pool->settings, "listen"), ':') + 1);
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
    if (check_types(request, err) < 0 ||
        (advertise && cox_pool_set_advertised(pool, advertise, err) < 0) ||
        (revoke && cox_join_keys_revoke(pool, revoke, err) < 0) ||
        (inviting && cox_join_keys_add(pool, expires, err) < 0) ||
        ((is_new || listen) && cox_pool_port_choose(state->port, listen, err) < 0))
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
    json_t *whereabouts = cox_pool_whereabouts(pool);
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        cox_desk_enrol(state->desk, host);
        tell_whereabouts(host, whereabouts);
    }
    json_decref(whereabouts);
    cox_pool_port_open(state->port);
}

static void host_up(struct cox_host *host)
{
    json_t *whereabouts = cox_pool_whereabouts(host->pool);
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
    json_t *whereabouts = cox_pool_whereabouts(pool);
    cox_json_set_str(view, "listen", cox_json_word(pool->settings, "listen"));
    cox_json_set_str(view, "trouble", state ? cox_pool_port_trouble(state->port) : NULL);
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
    cox_pool_port_destroy(state->port);
    cox_desk_destroy(state->desk);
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
