/* watch.h - waking those who follow a job, so that nothing has to poll. */
#ifndef COX_WATCH_H
#define COX_WATCH_H

#include "server/core.h"

/* Lives in its owner. Its waiter runs, with the store readable, after each change of the job. */
struct cox_watch {
    int64_t job;               /* 0 for any change at all */
    struct cox_waiter *waiter; /* NULL while it is not watching */
    LIST_ENTRY(cox_watch) link;
};

void cox_watch_start(struct cox_server *server, struct cox_watch *watch, int64_t job,
                     struct cox_waiter *waiter);
void cox_watch_stop(struct cox_server *server, struct cox_watch *watch);

void cox_watches_wake(struct cox_server *server, int64_t job);
void cox_watches_wake_all(struct cox_server *server);

#endif
