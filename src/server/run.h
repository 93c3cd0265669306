/* run.h - attempts that a host has, or is about to have. */
#ifndef COX_SERVER_RUN_H
#define COX_SERVER_RUN_H

#include "server/grant.h"

struct cox_run {
    struct cox_run_record record; /* its result holds the latest samples until it ends */
    struct cox_job *job;
    uint32_t position;
    struct cox_host *host;
    struct cox_grant *grant; /* NULL once it has ended and waits only for its commit */
    bool sent;               /* the host may have it */
    bool restored;           /* from the store, so its first reports are old news */
    bool paused;             /* by a SIGSTOP that this server has passed on */
    bool collecting;         /* it has ended on its host, and its files are on their way */
    bool over;               /* a lead that has ended on its host, and waits for its members */
    struct cox_parts *parts; /* of its task, if that may span hosts; see parts.h */
    char
        blamed[COX_HOST_NAME_SIZE]; /* once it has ended: the member's host that ended it, if any */
    char avoided[COX_HOST_NAME_SIZE]; /* from its task's history, in case it is returned */
    struct cox_cargo *cargo;          /* NULL while nothing has to travel for it */
    int64_t mem_bytes, output_us, sampled_ms, sent_us, last_remark;
    char *trouble, *run_dir;
    struct cox_booth *booth; /* NULL until it asks anything; see context/booth.h */
    int64_t blocked_asks;    /* of a lead, over all the parts */
    TAILQ_ENTRY(cox_run) job_link, grant_link;
    bool in_outbox;
    uint64_t batch;
    TAILQ_ENTRY(cox_run) outbox_link;
};

/* Give `host` up to `lanes` more lanes of the job, and tasks to fill them. Returns how many. */
int64_t cox_grant_widen(struct cox_job *job, struct cox_host *host, int64_t lanes);
/* Add pending tasks until `assigned` are there. */
void cox_grant_fill(struct cox_grant *grant, int64_t assigned);
/* Take back the runs that have not started. Grants may go. */
void cox_grant_recall(struct cox_grant *grant);
void cox_job_recall(struct cox_job *job);

void cox_run_restore(struct cox_job *job, uint32_t position, const struct cox_run_record *record);
void cox_runs_discard(struct cox_job *job); /* from memory only */

/* What a task remembers of a run that has failed on `host`. */
struct cox_history cox_history_after(const struct cox_run_record *run, const char *host);

/* These three may free the run. Only a lead, or a run on one host, can be cancelled. */
void cox_run_cancel(struct cox_run *run, const char *reason);
void cox_run_lose(struct cox_run *run, const char *reason);
void cox_run_return(struct cox_run *run); /* it never started */
/* The answers of cargo.h. A run that is refused cannot start on its host, and fails. */
void cox_run_prepared(struct cox_run *run);
void cox_run_refuse(struct cox_run *run, int exit_code, const char *reason);
void cox_run_collected(struct cox_run *run, const struct cox_result *collected);
/* End a pending task without running it. */
void cox_task_cancel_pending(struct cox_job *job, uint32_t position, const char *reason);

/* Starting or queued, for one that has not started. */
enum cox_state cox_run_state(const struct cox_run *run);

/* Take the usage from a PROGRESS, or from the answer to `inspect`. */
void cox_run_take_sample(struct cox_run *run, const json_t *sample);
/* STARTED, OUTPUT, PROGRESS, ENDED or RETURNED. */
void cox_runs_on_report(struct cox_host *host, const struct cox_frame *frame);
/* Reads. After a commit, tell hosts what is now stored. */
void cox_runs_flush(struct cox_server *server);

#endif
