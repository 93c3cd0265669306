/* lending.h - tasks that wait lend their CPUs to their own context; docs/allocating.md has the
 * rules.
 *
 * This is what the rest of the server tells it and asks of it. sched/lending.h decides. */
#ifndef COX_SERVER_LENDING_H
#define COX_SERVER_LENDING_H

#include "server/run.h"
#include "store/tenures.h"

void cox_lending_start(struct cox_server *server); /* before there is a job */
void cox_lending_stop(struct cox_server *server);  /* after the last has gone */

/* purse.c */

void cox_lending_add_run(struct cox_run *run);
void cox_lending_restore_run(struct cox_run *run); /* reads; after it has been added */
void cox_lending_end_run(struct cox_run *run);     /* its result is about to be stored */
void cox_lending_drop_run(struct cox_run *run);    /* it is leaving its grant */
void cox_lending_take_slots(struct cox_run *run, const json_t *slots); /* as its agent names them */
void cox_lending_note_job(struct cox_job *job);                        /* the mirror has read it */
void cox_lending_forget_job(struct cox_job *job);
/* Before a pass: bring up to date what hosts and users are charged. */
void cox_lending_review(struct cox_server *server);

/* The job of the allocation that this one was spawned on, unless that has been released. */
struct cox_job *cox_allocation_under(const struct cox_job *job);
void cox_lending_add_terms(const struct cox_run *run, json_t **terms);
/* Whether its tasks block, so that none may wait at an agent, where no loan could reach it. */
bool cox_lending_is_practised(const struct cox_job *job);
/* Whether a task there is blocked, or an allocation is held there. */
bool cox_lending_has_waiters(const struct cox_host *host);
/* What others pay for, of the host's resources that the run has. */
struct cox_resources cox_lending_shared(const struct cox_run *run);
/* The CPU time that it is granted from its start to its end, or -1 if it shares no CPU. */
int64_t cox_lending_granted_us(const struct cox_run *run, int64_t start_us, int64_t end_us);
/* Reads. The slots and the waits of any run; one that lasts is until INT64_MAX. Free the waits. */
struct cox_tenure cox_lending_tenure(const struct cox_server *server, int64_t run);

/* borrow.c */

/* After a pass: start on lent slots, or within lent limits, what it has left waiting. */
void cox_lending_pass(struct cox_server *server);
/* Whether lent limits would let one more of the job's tasks start, were there a host for it. */
bool cox_lending_has_credit(const struct cox_job *job);

/* waits.c */

/* Append what a blocked task waits for and lends; nothing for any other. Returns the job of its
 * context that is next to want hosts, or NULL. */
const struct cox_job *cox_lending_explain_run(const struct cox_run *run, struct cox_buf *reason);
/* For a job that waits: the whole reason if it is on an allocation, and otherwise false; and what
 * to add to any other reason. */
bool cox_lending_explain_pending(const struct cox_job *job, struct cox_buf *reason);
void cox_lending_explain_loans(const struct cox_job *job, struct cox_buf *reason);

#endif
