#include "server/drivers.h"

#include "server/local.h"
#include "server/run.h"
#include "server/waiting.h"

static int64_t room_on(const struct cox_host *host)
{
    int64_t room = COX_MAX_DRIVERS;
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link)
        room -= grant->job->spec->graph;
    return room;
}

/* A host that is drained to keep work off it, as a login node is, may still run these. */
void cox_drivers_start(struct cox_server *server, struct cox_jobs *waiting)
{
    struct cox_host *host = cox_local_host(server->local);
    if (TAILQ_EMPTY(waiting) || !cox_host_is_present(host))
        return;
    int64_t room = room_on(host);
    struct cox_job *next = TAILQ_FIRST(waiting);
    for (struct cox_job *job; room > 0 && (job = next);) {
        next = TAILQ_NEXT(job, notice_link);
        room -= cox_grant_widen(job, host, 1);
    }
}

void cox_drivers_explain(const struct cox_job *job, const struct cox_caller *reader,
                         struct cox_buf *reason, struct cox_buf *hint)
{
    const struct cox_host *host = cox_local_host(job->server->local);
    if (!cox_explain_hindrance(host, reader, reason, hint) && room_on(host) <= 0)
        cox_buf_addf(reason, "waiting its turn: at most %d graphs run at once", COX_MAX_DRIVERS);
}
