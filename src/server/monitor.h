/* monitor.h - what hosts measure, and the `hosts` timeline; docs/monitoring.md explains both. */
#ifndef COX_SERVER_MONITOR_H
#define COX_SERVER_MONITOR_H

#include "link/conn.h"
#include "server/core.h"

/* The store of the `hosts` timeline, as a path that the caller frees. Any thread or process may
 * read it. It is missing until the first write. Thinning puts a new file, with other ids, in its
 * place: a reader that follows it opens it again when the path has another inode. */
char *cox_monitor_timeline_path(const struct cox_server *server);

/* Have all that the server knows now written to that store, which is otherwise some seconds behind.
 * The waiter is run, with the database readable, when that is done, has failed or has taken 5 s.
 * Cancel it as any other. */
void cox_monitor_when_written(struct cox_server *server, struct cox_waiter *waiter);

/* Reads. Take occupancy from the event log now, as is needed before jobs are removed from it. */
void cox_monitor_read_log(struct cox_server *server);

/* For the server's core. */

void cox_monitor_start(struct cox_server *server); /* reads; before any host is loaded */
void cox_monitor_stop(struct cox_server *server);  /* after the workers, and before the hosts */
void cox_monitor_host_up(struct cox_host *host);
void cox_monitor_host_changed(struct cox_host *host); /* in its state, its link or its labels */
void cox_monitor_host_removed(struct cox_host *host);
void cox_monitor_on_frame(struct cox_host *host, const struct cox_frame *frame);

#endif
