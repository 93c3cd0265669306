/* accounts.h - who has used what, kept apart from jobs so that it outlives them.
 *
 * A run is booked in the commit that stores its result, so it counts once whatever crashes. */
#ifndef COX_SERVER_ACCOUNTS_H
#define COX_SERVER_ACCOUNTS_H

#include "model/usage.h"
#include "server/core.h"

struct cox_result;

void cox_accounts_start(struct cox_server *server); /* reads; before any host is loaded */
void cox_accounts_save(struct cox_server *server);  /* as each batch is settled */
void cox_accounts_stop(struct cox_server *server);  /* after the last run has ended */

/* Book a run, or one part of it, that is about to end with `result`. */
void cox_accounts_add_run(const struct cox_run *run, const struct cox_result *result);
/* Book one node of a pilot that has ended. `host` is NULL if it has no name. */
void cox_accounts_add_pilot(struct cox_server *server, const char *pool, const char *host,
                            int64_t cpus, int64_t started_us, int64_t ended_us);
/* Put another name on all that has been booked under a user's. */
void cox_accounts_rename(struct cox_server *server, const char *user, const char *new_name);
/* It may have come up, gone down or changed its size; or it is `gone`. */
void cox_accounts_note_host(const struct cox_host *host, bool gone);

/* The accounts as they are at one moment, with what still runs, read a little at a time. */
struct cox_statement;

/* Call cox_statement_next only once the open batch has been committed. */
struct cox_statement *cox_statement_open(struct cox_server *server, int64_t since_us);
/* Reads. Fill the empty `list` with some entries, or none. False if they are the last. */
bool cox_statement_next(struct cox_statement *statement, struct cox_usage_list *list);
void cox_statement_close(struct cox_statement *statement); /* accepts NULL */

#endif
