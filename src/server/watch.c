#include "server/watch.h"

#include "base/mem.h"
#include "model/job_id.h"

#include <stdlib.h>

LIST_HEAD(watches, cox_watch);

void cox_watch_start(struct cox_server *server, struct cox_watch *watch, int64_t job,
                     struct cox_waiter *waiter)
{
    if (watch->waiter)
        return;
    job = cox_id_context(job);
    struct watches *list = cox_map_get(&server->watches, job);
    if (!list) {
        list = cox_alloc(1, sizeof(*list));
        cox_map_put(&server->watches, job, list);
    }
    watch->job = job;
    watch->waiter = waiter;
    LIST_INSERT_HEAD(list, watch, link);
}

void cox_watch_stop(struct cox_server *server, struct cox_watch *watch)
{
    if (!watch->waiter)
        return;
    watch->waiter = NULL;
    LIST_REMOVE(watch, link);
    struct watches *list = cox_map_get(&server->watches, watch->job);
    if (LIST_EMPTY(list))
        free(cox_map_remove(&server->watches, watch->job));
}

static void wake(struct cox_server *server, const struct watches *list)
{
    for (struct cox_watch *watch = LIST_FIRST(list); watch; watch = LIST_NEXT(watch, link))
        cox_store_when_readable(server->store, watch->waiter);
}

void cox_watches_wake(struct cox_server *server, int64_t job)
{
    const struct watches *list = cox_map_get(&server->watches, cox_id_context(job));
    if (list)
        wake(server, list);
}

void cox_watches_wake_all(struct cox_server *server)
{
    size_t cursor = 0;
    for (const struct watches *list; (list = cox_map_next(&server->watches, &cursor));)
        wake(server, list);
}
