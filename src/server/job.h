/* job.h - a job in memory, and its way to and from the store. */
#ifndef COX_SERVER_JOB_H
#define COX_SERVER_JOB_H

#include "model/submission.h"
#include "model/task.h"
#include "sched/backlog.h"
#include "server/core.h"
#include "store/jobs.h"
#include "store/runs.h"

/* What job->tasks holds for a task that has not ended. */
enum { COX_TASK_PENDING = 0, COX_TASK_ASSIGNED = COX_STARTING };

struct cox_job {
    struct cox_server *server;
    struct cox_job_record record;
    struct cox_spec *spec;
    char *dir;
    struct cox_sweep_page page; /* the last one read, and a place in it */
    int64_t page_row;
    size_t page_offset;
    struct cox_context *context; /* its spawned tasks, or NULL; see context/context.h */

    /* The rest is for an active job, which is one in server->jobs. */
    bool active;
    char *request_id;
    struct cox_mail *mail;   /* a root's, once it is needed; see context/mail.h */
    struct cox_board *board; /* likewise */
    uint8_t *tasks;          /* by position: one of the two above, or the state that it ended in */
    uint32_t first_pending;  /* no position below it is pending */
    int64_t pending;
    int64_t ended[COX_STATE_COUNT];
    struct cox_map history; /* by position, where the last attempt was not a first that ended it */
    /* One run for each task that a host has, and the other parts of those that span hosts. */
    TAILQ_HEAD(cox_runs, cox_run) runs, members;
    LIST_HEAD(, cox_grant) grants;
    int64_t assigned, running, members_assigned, lanes; /* over all the grants */
    struct cox_map hosts_noted;                         /* the hashes of record.hosts */
    bool hosts_changed;                                 /* since it was last written */
    int64_t choice;                                     /* the scheduler's, or 0 after a change */
    int64_t typical_us;                                 /* how long its latest tasks took */
    bool has_launch_data;
    bool was_booked;    /* on a promised host; see via/booking.c */
    bool beyond_limits; /* those of its queue, which have been lowered since it was admitted */
    bool dependencies_met, dependencies_stale;
    bool awaited;     /* a blocked job may depend on it */
    uint8_t *endings; /* while it is blocked: how each of its dependencies ended, or 0 if unknown */
    int64_t namesake; /* the one that it waits for as a singleton, or 0 */

    struct cox_jobs *line; /* the queue, the blocked jobs, or NULL */
    TAILQ_ENTRY(cox_job) line_link;
    struct cox_jobs *kindred; /* for a hidden job, the active ones of its context */
    TAILQ_ENTRY(cox_job) kindred_link;
    struct cox_jobs *stage; /* the changed or the saving jobs, or NULL */
    TAILQ_ENTRY(cox_job) stage_link;
    uint64_t batch; /* while it is saving */

    struct cox_bid bid;
    struct cox_jobs *notice; /* the noted or the deferred jobs of mirror.h, or NULL */
    TAILQ_ENTRY(cox_job) notice_link;
};

struct cox_history {
    uint32_t attempts, tries;
    char avoided[COX_HOST_NAME_SIZE]; /* where the last one failed, or empty */
};

/* Takes the submission's spec. */
struct cox_job *cox_job_create(struct cox_server *server, struct cox_submission *submission,
                               const char *request_id);
/* For context/context.h. */
struct cox_job *cox_job_create_hidden(struct cox_server *server, struct cox_submission *submission,
                                      int64_t id);
/* The job that a submission would become, with no id, to be shown and put back. Takes the spec. */
struct cox_job *cox_job_imagine(struct cox_server *server, struct cox_submission *submission);
/* Reads. The job that was made for this request, stored yet or not, or 0. */
int64_t cox_job_of_request(struct cox_server *server, const char *request_id);
/* Take back a job whose first commit failed, as if it had never been. */
void cox_job_withdraw(struct cox_job *job);

/* Reads. The active job, a copy of a stored one, or NULL. Give it back before the callback ends. */
struct cox_job *cox_job_get(struct cox_server *server, int64_t id);
void cox_job_put(struct cox_job *job); /* accepts NULL */
/* Reads. Make a stored job active, with its runs. */
void cox_job_activate(struct cox_job *job);

/* Reads. With `hold`, tasks that wait are held, since the record of what has run is in doubt. */
void cox_jobs_load(struct cox_server *server, bool hold);
void cox_jobs_unload(struct cox_server *server);

/* Note a change, so that the job is scheduled and written with the next batch. */
void cox_job_touch(struct cox_job *job);
/* Bring the record's counts and state up to date, with an event if the state has changed. */
void cox_job_refresh(struct cox_job *job, int64_t time_us);
int cox_job_exit_code(const struct cox_job *job); /* of one that has ended */
void cox_job_save_spec(struct cox_job *job);
void cox_jobs_save(struct cox_server *server);
/* After a commit: wake the watchers of what was saved, and let go of what has ended. */
void cox_jobs_saved(struct cox_server *server);

void cox_job_event(struct cox_job *job, const char *kind, int64_t task, const char *text);

void cox_job_set_pending(struct cox_job *job, uint32_t position, struct cox_history history);
void cox_job_set_assigned(struct cox_job *job, uint32_t position);
void cox_job_set_ended(struct cox_job *job, uint32_t position, const struct cox_run_record *run);
void cox_job_consider_worst(struct cox_job *job, const struct cox_run_record *run);
/* Move `*position` on to the first pending task at or after it. False if there is none. */
bool cox_job_next_pending(struct cox_job *job, uint32_t *position);
/* The host that a pending task would rather not go back to, or NULL. */
const char *cox_job_avoided_host(const struct cox_job *job, uint32_t position);
/* Whether it must not: this is its last try, and the job has lanes elsewhere that will come free.
 * A broken host is always free, and would otherwise use up every retry of a sweep at once. */
bool cox_job_shuns_host(const struct cox_job *job, uint32_t position, const struct cox_host *host);
void cox_job_note_host(struct cox_job *job, const char *name); /* in record.hosts */
/* The task's history, which is then forgotten. */
struct cox_history cox_job_take_history(struct cox_job *job, uint32_t position);

/* Reads. These two are false if the store has lost what they need. */
bool cox_job_load_launch_data(struct cox_job *job);
bool cox_job_sweep_values(struct cox_job *job, uint32_t number, struct cox_strv *values);
/* Reads. The file that has what an attempt wrote, as a new string; NULL for a merged stream. */
char *cox_job_output_path(struct cox_job *job, const struct cox_run_record *run,
                          enum cox_output stream);
/* Reads. Describe one attempt for model/task.h; `values` receives what it points to. */
struct cox_task cox_job_task(struct cox_job *job, const struct cox_run_record *run,
                             struct cox_strv *values);

#endif
