/* queues.h - the queues in force: one for each pool, and those of cox.ini.
 *
 * A job names one queue, or several joined by commas. It has the pools of them all, and is under
 * the rules of the one that has a section in cox.ini. */
#ifndef COX_SERVER_QUEUES_H
#define COX_SERVER_QUEUES_H

#include "sched/backlog.h"
#include "server/core.h"

/* The section that rules a job of these queues, or NULL. */
const struct cox_queue_setup *cox_queues_setup(const struct cox_server *server, const char *names);
const struct cox_rules *cox_queues_rules(const struct cox_server *server, const char *names);
const struct cox_queue_setup *cox_queues_default(const struct cox_server *server); /* or NULL */
/* Their pools, joined by commas, of which some may not exist. The caller frees it. */
char *cox_queues_pools(const struct cox_server *server, const char *names, struct cox_error *err);
/* The quota of the user of that name over all queues, or 0. */
int64_t cox_queues_max_cpus(const struct cox_server *server, const char *user);
/* The account that a job with this spec has, or would have. */
struct cox_account *cox_queues_account(struct cox_server *server, const struct cox_spec *spec);

/* Put these in force, for the jobs that wait as well. Takes what `setups` holds. */
void cox_queues_replace(struct cox_server *server, struct cox_queue_setups *setups);
/* Give each job the pools that its queue has now. The file may change while no server runs. */
void cox_queues_follow(struct cox_server *server);
/* The users or their quotas have changed. Once there are any, a queue's usual policy is fair share.
 */
void cox_queues_reconsider(struct cox_server *server);
/* Forget what has been had under that name. */
void cox_queues_forget_user(struct cox_server *server, const char *user);
/* Add a sentence, with its line, for each pool that cox.ini gives a queue and that is not there. */
void cox_queues_check_pools(const struct cox_server *server, struct cox_strv *warnings);

/* What users have had under fair share outlives the server. Loading reads, and comes after the
 * jobs'. Saving does nothing if it was done a moment ago, unless `now`. */
void cox_queues_load_usage(struct cox_server *server);
void cox_queues_save_usage(struct cox_server *server, bool now);

#endif
