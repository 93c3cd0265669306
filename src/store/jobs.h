/* jobs.h - stored jobs, with their specs and sweep values. store.h says when reads are allowed. */
#ifndef COX_STORE_JOBS_H
#define COX_STORE_JOBS_H

#include "model/spec.h"
#include "model/state.h"
#include "store/store.h"

/* What changes as a job runs. Strings are owned, and NULL when there is nothing to say. */
struct cox_job_record {
    int64_t id;
    int64_t owner; /* the id of the user who submitted it */
    enum cox_state state;
    enum cox_state pending_state; /* of the tasks that no host has: held, queued or cancelled */
    char *stop_reason;            /* why those are held or cancelled */
    bool cancelled;               /* as a whole, by its user */
    int64_t submitted_us, started_us, ended_us;
    int64_t counts[COX_STATE_COUNT];
    /* The task that speaks for the job: the lowest that failed, or else the lowest cancelled. */
    struct {
        uint32_t task;
        enum cox_state state; /* COX_DONE if there is none */
        int exit_code;
        char *reason;
    } worst;
    /* Over the runs that have ended. */
    int64_t cpu_us, peak_bytes, busy_us, output_bytes, output_us, stdin_bytes;
    char *status;
    bool live;    /* some task's program has used libcox */
    bool spawned; /* some task has spawned another; see spawned.h */
    char *hosts;  /* names joined by commas */
};

void cox_job_record_free(struct cox_job_record *record);

/* `rows` is a sweep's values as in model/submission.h. `request_id` may be NULL. */
void cox_store_add_job(struct cox_store *store, const struct cox_job_record *record,
                       const struct cox_spec *spec, const struct cox_buf *rows,
                       const char *request_id);
/* With `hosts` NULL, those that are stored stay. */
void cox_store_update_job(struct cox_store *store, const struct cox_job_record *record);
void cox_store_update_spec(struct cox_store *store, int64_t job, const struct cox_spec *spec);
/* Remove jobs with their spawned tasks, runs and events, and whatever only they used. */
void cox_store_remove_jobs(struct cox_store *store, const int64_t *ids, size_t count);

/* The spec, without its environment and script, or NULL if there is no such job. */
struct cox_spec *cox_store_load_job(struct cox_store *store, int64_t id,
                                    struct cox_job_record *record);
/* Add those two to the spec. False if they have been lost. */
bool cox_store_load_launch_data(struct cox_store *store, int64_t id, struct cox_spec *spec);

/* Consecutive rows of a sweep, counted from 0. */
struct cox_sweep_page {
    int64_t first_row, row_count;
    struct cox_buf values;
};
bool cox_store_load_sweep_page(struct cox_store *store, int64_t job, int64_t row,
                               struct cox_sweep_page *page);

/* Each gives the newest match, or 0. */
int64_t cox_store_newest_job(struct cox_store *store, int64_t owner);
int64_t cox_store_job_named(struct cox_store *store, int64_t owner, const char *name);
int64_t cox_store_job_of_request(struct cox_store *store, const char *request_id);

int64_t cox_store_job_owner(struct cox_store *store, int64_t id); /* -1 if there is no such job */

struct cox_job_filter {
    unsigned states;       /* bit N for state N; 0 for any */
    const char *name_part; /* or NULL */
    int64_t before;
    int64_t owner;     /* or -1 for any */
    const char *among; /* ids as the text of a JSON array, or NULL for any */
    bool hidden_too;
};
/* Fill `ids` with the newest that match any of the filters, and return their count. */
size_t cox_store_list_jobs(struct cox_store *store, const struct cox_job_filter *filters,
                           size_t filter_count, int64_t *ids, size_t capacity);
/* The same for jobs that ended before a time. */
size_t cox_store_list_old_jobs(struct cox_store *store, int64_t ended_before_us, int64_t before,
                               int64_t *ids, size_t capacity);
/* When the earliest of the last `count` jobs to end did so, or 0 if fewer have. */
int64_t cox_store_nth_last_end(struct cox_store *store, int64_t count);

#endif
