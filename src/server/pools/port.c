#include "server/pools/port.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/join.h"
#include "link/whereabouts.h"
#include "server/api/api.h"

#include <errno.h>
#include <stdlib.h>

enum { FIRST_PORT = 8751, PORTS_TO_TRY = 256, REOPEN_MS = 1000 };

struct cox_pool_port {
    struct cox_pool *pool;
    const struct cox_tls_port_ops *ops;
    void *arg;
    struct cox_tls_port *listener; /* NULL while it cannot be opened */
    char *trouble;                 /* why not */
    struct cox_timer *reopen;
};

static bool stored_address(const struct cox_pool *pool, union cox_address *address)
{
    const char *text = cox_json_word(pool->settings, "listen");
    struct cox_endpoint endpoint;
    struct cox_error ignored;
    return text && cox_endpoint_parse(text, &endpoint, &ignored) == 0 &&
           cox_address_parse(endpoint.host, endpoint.port, address);
}

json_t *cox_pool_whereabouts(const struct cox_pool *pool)
{
    union cox_address address;
    return stored_address(pool, &address)
               ? cox_whereabouts(&address, json_object_get(pool->settings, "advertise"))
               : json_pack("{s:[]}", "addresses");
}

static int open_at(struct cox_pool_port *port, const char *host, int number,
                   union cox_address *address, struct cox_error *err)
{
    port->listener =
        cox_listen_open(port->pool->server->base, host, number, address, port->ops, port->arg, err);
    if (port->listener)
        cox_str_replace(&port->trouble, NULL);
    return port->listener ? 0 : -1;
}

static void reopen(void *arg)
{
    struct cox_pool_port *port = arg;
    union cox_address address;
    struct cox_error err;
    if (port->listener || !stored_address(port->pool, &address))
        return;
    struct cox_endpoint stored = cox_address_endpoint(&address);
    if (open_at(port, stored.host, stored.port, &address, &err) == 0)
        return;
    if (!cox_streq(port->trouble, err.message))
        cox_log("the pool %s %s", port->pool->name, err.message);
    cox_str_replace(&port->trouble, err.message);
    cox_timer_set(port->reopen, REOPEN_MS);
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

int cox_pool_port_choose(struct cox_pool_port *port, const char *text, struct cox_error *err)
{
    struct cox_endpoint wanted = default_endpoint(port->pool->server);
    if (text && cox_listen_parse(text, &wanted, err) < 0)
        return -1;
    cox_tls_port_close(port->listener); /* it may stand in the new one's way */
    port->listener = NULL;
    union cox_address address;
    int number = wanted.port < 0 ? FIRST_PORT : wanted.port;
    int last_port = wanted.port < 0 ? FIRST_PORT + PORTS_TO_TRY - 1 : number;
    while (open_at(port, wanted.host, number, &address, err) < 0) {
        if (err->code == EADDRINUSE && number++ < last_port)
            continue;
        reopen(port);
        err->code = err->code == EADDRNOTAVAIL ? EINVAL : err->code;
        return cox_error_hint(err, "give --listen an address of this machine and a free port "
                                   "above 1023, or 0 for any");
    }
    struct cox_endpoint chosen = cox_address_endpoint(&address);
    char *stored = cox_endpoint_format(&chosen);
    cox_json_set_str(port->pool->settings, "listen", stored);
    free(stored);
    return 0;
}

int cox_pool_set_advertised(struct cox_pool *pool, const char *list, struct cox_error *err)
{
    struct cox_strv addresses = {0};
    int result =
        cox_streq(list, "auto") ? 0 : cox_join_addresses_parse(list, false, &addresses, err);
    json_object_set_new(pool->settings, "advertise", cox_json_strv(&addresses));
    cox_strv_free(&addresses);
    return result < 0 ? cox_error_prefix(err, "advertise") : 0;
}

bool cox_pool_is_on_loopback(const struct cox_pool *pool)
{
    union cox_address address;
    return stored_address(pool, &address) && cox_address_is_loopback(&address) &&
           !json_array_size(json_object_get(pool->settings, "advertise"));
}

struct cox_pool_port *cox_pool_port_create(struct cox_pool *pool,
                                           const struct cox_tls_port_ops *ops, void *arg)
{
    struct cox_pool_port *port = cox_alloc(1, sizeof(*port));
    *port = (struct cox_pool_port){.pool = pool, .ops = ops, .arg = arg};
    port->reopen = cox_timer_create(pool->server->base, reopen, port);
    return port;
}

void cox_pool_port_open(struct cox_pool_port *port)
{
    reopen(port);
}

const char *cox_pool_port_trouble(const struct cox_pool_port *port)
{
    return port->trouble;
}

void cox_pool_port_destroy(struct cox_pool_port *port)
{
    cox_tls_port_close(port->listener);
    cox_timer_destroy(port->reopen);
    free(port->trouble);
    free(port);
}
