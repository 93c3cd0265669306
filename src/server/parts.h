/* parts.h - a task on several hosts, which has a run on each. link/gang.h is what they are told.
 *
 * Part 0 leads, and stands for the task: it is the one in job->runs, and it keeps its grant until
 * every part has ended. The others are members, whose ids follow the lead's. */
#ifndef COX_SERVER_PARTS_H
#define COX_SERVER_PARTS_H

#include "sched/spread.h"
#include "server/run.h"

/* Start a pending task on these hosts. */
void cox_parts_assign(struct cox_job *job, uint32_t position, const struct cox_share *shares,
                      size_t count);
/* Reads. The same for one that was under way, from its lead's record. */
void cox_parts_restore(struct cox_job *job, uint32_t position, const struct cox_run_record *lead);

/* The lead of the run's task; the run itself if it has no other parts. */
struct cox_run *cox_run_lead(const struct cox_run *run);
/* The next part after `part` (or the first, for NULL) that its host has not ended. A run on one
 * host is its own only part. */
struct cox_run *cox_run_next_part(const struct cox_run *lead, const struct cox_run *part);
/* The part that has this rank, or NULL if it has ended or there is no such rank. */
struct cox_run *cox_run_part_of_rank(const struct cox_run *lead, int64_t rank);
uint32_t cox_run_first_rank(const struct cox_run *part);
struct cox_resources cox_parts_share(const struct cox_run *part); /* of its host; it has `parts` */
/* Reads. Visit the record of each part of a run, ended or not, in order. */
void cox_run_visit_parts(struct cox_job *job, const struct cox_run_record *lead,
                         cox_run_visitor *visit, void *arg);
/* Why the parts of its task are being ended, or NULL if they are not. */
const char *cox_parts_ending(const struct cox_run *run);
/* Of the members that have ended, which the lead's last result includes. */
int64_t cox_parts_members_cpu_us(const struct cox_run *lead);

/* Whether `from` has a part of the task of which `run_on_to` is the part on `to`. */
bool cox_runs_are_mates(const struct cox_host *from, const struct cox_host *to, int64_t run_on_to);

/* For run.c, of a run that has `parts`. Each may end the task. */

void cox_parts_note_ready(struct cox_run *run); /* reads; all are sent once all are ready */
/* A `result` of COX_QUEUED says that the part never started. */
void cox_parts_note_end(struct cox_run *run, const struct cox_result *result);
void cox_parts_cancel(struct cox_run *lead, const char *reason);
void cox_parts_leave(struct cox_run *run); /* it is leaving its grant */

#endif
