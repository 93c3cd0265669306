#include "server/api/exchange.h"

#include "base/text.h"
#include "server/pools/batch/view.h"

#include <errno.h>

static void get_pilots(struct cox_exchange *exchange)
{
    const char *name = cox_param(exchange, "pool");
    if (name && !cox_pool_find(exchange->server, name)) {
        cox_reply_failure(exchange, ENOENT, "there is no pool '%.100s'", name);
        return;
    }
    bool all = cox_param_flag(exchange, "all");
    json_t *views = json_array();
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &exchange->server->pools, link) {
        for (const struct cox_pilot *pilot = NULL; (pilot = cox_pilot_next(pool, pilot));) {
            if ((!name || cox_streq(name, pool->name)) &&
                (all || pilot->record.state != COX_PILOT_ENDED))
                json_array_append_new(views, cox_view_pilot(pilot));
        }
    }
    cox_reply_json(exchange, views);
}

const struct cox_route cox_pilot_routes[] = {
    {"GET", "/pilots", get_pilots, COX_NO_BODY, COX_FOR_DEVELOPERS},
    {0},
};
