/* pilot.h - a pilot in memory: a batch job whose nodes each run an agent, and so become hosts.
 *
 *   ASKING -> WAITING -> RUNNING -> LEAVING -> ENDED      any step may be passed over
 *
 * Only the engine's word ends one: an answer that shows it as ended, or a whole answer without it.
 */
#ifndef COX_BATCH_PILOT_H
#define COX_BATCH_PILOT_H

#include "server/pool.h"
#include "store/pilots.h"

struct cox_pilot {
    struct cox_pool *pool;
    struct cox_pilot_record record;
    int64_t estimate_us;  /* the engine's, of its start, or 0 */
    void *site_state;     /* for its site to use */
    struct cox_map hosts; /* by their index, plus one */

    bool unsent;         /* stored, or about to be, and not yet submitted */
    bool held, hopeless; /* as the engine last said */
    bool cancel_due, cancelled;
    int64_t seen_ms;    /* when the engine was last asked, and showed it under its id; or 0 */
    int64_t running_us; /* when it last showed it running, or 0 */
    int64_t joined_ms, needed_ms, busy_ms, leaving_ms;
    int64_t remains_at_ms; /* when its files are next read, once it has ended */
    int unreadable;        /* how often that has failed */
    TAILQ_ENTRY(cox_pilot) link;
};

/* A pool's pilots, oldest first: the one after `pilot`, or for NULL the first. Those that have
 * ended are among them for a while. */
struct cox_pilot *cox_pilot_next(const struct cox_pool *pool, const struct cox_pilot *pilot);
struct cox_pilot *cox_pilot_of_host(const struct cox_host *host); /* NULL for any other host */
void cox_pilot_save(struct cox_pilot *pilot);                     /* after a change to its record */

/* One of its agents has run, at the latest now; `started_us` may be 0. */
void cox_pilot_seen_started(struct cox_pilot *pilot, int64_t started_us);

/* Make the host of node `index` before the pilot has started, so that it can be given work. It has
 * what was asked for and a name of our own, and the first agent of that node becomes it. Returns
 * the host that the node has already, if it has one. */
struct cox_host *cox_pilot_reserve_host(struct cox_pilot *pilot, int64_t index,
                                        struct cox_error *err);

/* Each node of each pilot that has started and not ended. `host` is NULL if it has not joined. */
void cox_pilots_visit_running(const struct cox_server *server,
                              void (*visit)(void *arg, const char *pool, const char *host,
                                            int64_t cpus, int64_t started_us),
                              void *arg);

#endif
