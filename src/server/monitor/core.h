/* core.h - the monitor's state, for this directory's files and the routes.
 *
 * monitor.c takes news of hosts, rounds.c asks the tree for sums, and scribe.c has both written. */
#ifndef COX_MONITOR_CORE_H
#define COX_MONITOR_CORE_H

#include "server/host.h"
#include "server/monitor/dials.h"
#include "server/monitor/settings.h"

#define COX_NO_SWITCH "no switch"

/* The latest result of a filter in one switch or pool, or the grid. */
struct cox_total {
    const struct cox_aggregate *aggregate;
    char *pool, *group; /* NULL above their level */
    const char *summed; /* the variable that it is the plain sum of, or NULL */
    uint32_t hosts;
    struct cox_dial dial;
};

struct cox_monitor {
    struct cox_server *server;
    struct cox_collection collection;
    struct cox_notes notes; /* for the next write */
    int64_t messages, values;

    struct cox_scribe *scribe;
    int64_t timeline_bytes;
    char *trouble; /* why the timeline is not written, or NULL */

    struct cox_rounds *rounds; /* NULL without filters */
    struct cox_total *totals;
    size_t total_count;
};

/* monitor.c */
/* Take the body of a PATCH, queue it for the database, and tell the hosts. */
int cox_monitor_change(struct cox_monitor *monitor, const json_t *changes, struct cox_error *err);
/* Note each host whose place has changed, or with `all` each one; a new one exists from `since_ms`.
 */
void cox_monitor_note_hosts(struct cox_monitor *monitor, bool all, int64_t since_ms);
/* Where readings go, or NULL while too many are waiting to be written. */
struct cox_notes *cox_monitor_room(struct cox_monitor *monitor);
const char *cox_monitor_switch_of(const struct cox_host *host);

/* scribe.c */
void cox_scribe_start(struct cox_monitor *monitor);
void cox_scribe_hasten(struct cox_monitor *monitor);
void cox_scribe_stop(struct cox_monitor *monitor);

/* rounds.c */
void cox_rounds_start(struct cox_monitor *monitor); /* if there are filters */
void cox_rounds_stop(struct cox_monitor *monitor);  /* before they change */
/* With a NULL frame, the host has gone and will not answer. */
void cox_rounds_take(struct cox_monitor *monitor, struct cox_host *host,
                     const struct cox_frame *frame);

#endif
