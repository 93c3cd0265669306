/* A program's own panel. It is sent as JSON, so that no browser runs it in the console's origin. */
#include "server/api/handlers.h"

#include "server/api/reach.h"

#include <errno.h>

enum { PANEL_TIMEOUT_MS = 15000 };

void cox_get_panel(struct cox_exchange *exchange)
{
    struct cox_poll *poll = exchange->state;
    if (!poll) {
        const struct cox_run *lead = cox_reach_next_run(exchange, NULL);
        if (!lead) {
            cox_reply_failure(exchange, ESRCH, "the job is not running, so it has no panel");
            return;
        }
        if (!cox_reach_host(exchange, lead->host))
            return;
        poll = cox_exchange_keep(exchange, sizeof(*poll), cox_poll_free);
        cox_poll_start(poll, exchange, lead, json_pack("{s:s}", "op", "panel"), PANEL_TIMEOUT_MS);
    }
    if (!cox_poll_over(poll))
        return;
    json_t *reply = json_array_get(poll->replies, 0);
    if (reply) {
        json_object_del(reply, "run");
        cox_reply_json(exchange, json_incref(reply));
    } else {
        cox_reply_error(exchange, &poll->error);
    }
}
