/* The ssh kind of pool. ssh_dialer.c reaches its hosts. */
#include "server/pool.h"

#include "server/pools/ssh_dialer.h"
#include "server/pools/ssh_settings.h"

static int configure(struct cox_pool *pool, const json_t *request, struct cox_error *err)
{
    if (cox_ssh_configure(pool->settings, request, err) < 0)
        return -1;
    return cox_pool_add_listed_hosts(pool, request, err);
}

static void describe(const struct cox_pool *pool, json_t *view)
{
    cox_ssh_describe(pool->settings, view);
    json_t *relays = json_object();
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        if (cox_ssh_dialer_relay_of(host))
            cox_json_set_str(relays, host->record.name, cox_ssh_dialer_relay_of(host));
    }
    json_object_set_new(view, "relays", relays);
}

static const char *const fields[] = {"hosts",           "ssh_config", "user",
                                     "connect_timeout", "linger",     NULL};

const struct cox_pool_kind cox_ssh_kind = {.name = "ssh",
                                           .trusted = true,
                                           .fields = fields,
                                           .configure = configure,
                                           .start = cox_ssh_dialer_start,
                                           .host_up = cox_ssh_dialer_host_up,
                                           .host_away = cox_ssh_dialer_host_away,
                                           .host_removed = cox_ssh_dialer_host_removed,
                                           .describe = describe,
                                           .stop = cox_ssh_dialer_stop};
