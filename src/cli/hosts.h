/* hosts.h - what the commands about hosts and pools share. */
#ifndef COX_CLI_HOSTS_H
#define COX_CLI_HOSTS_H

#include "cli/command.h"
#include "cli/table.h"

/* /pools/POOL and then `rest`, as a new string. */
char *cox_pool_path(const char *pool, const char *rest);
/* Wait until each of the pool's hosts is up or has failed, with a count on a terminal. */
int cox_pool_await(struct cox_client *client, const char *pool, struct cox_error *err);

/* A JSON array of names as a host list, in a new string. */
char *cox_names_fold(const json_t *names);
/* Set `body`[`key`] to the text of a file that describes hosts; "-" is standard input. */
int cox_attach_file(json_t *body, const char *key, const char *path, struct cox_error *err);

/* Remove a pool, or hosts by a `body`, and say what came of it. If tasks would end, a user at a
 * terminal is asked first. */
int cox_remove_hosts(struct cox_client *client, const struct cox_args *args, const char *pool,
                     json_t *body, struct cox_error *err);
extern const struct cox_option cox_removal_options[];
void cox_report_uncleared(const json_t *reply); /* the hosts in its `uncleared` */

#endif
