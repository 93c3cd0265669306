/* pbs.h - what the files of the engine for PBS Pro, OpenPBS and Torque share. */
#ifndef COX_BATCH_PBS_H
#define COX_BATCH_PBS_H

#include "pool/batch/engine.h"

enum { COX_PBS_MAX_COUNT = 1000000 };

#define COX_PBS_MAX_BYTES (INT64_C(1) << 42) /* of a node, so that those of all can be added */

extern const struct cox_engine cox_pbs_engine;

/* pbs.c */
/* Whether the survey has found this: "pro" (OpenPBS too), "torque", or "wrapper" for commands that
 * only look like Torque's, as Slurm's do. */
bool cox_pbs_is(const json_t *facts, const char *dialect);
/* Have the errand's qstat write times that cox_pbs_time_us can read. */
void cox_pbs_prepare(struct cox_errand *errand);

/* pbs_listing.c: what `qstat -f` and `pbsnodes -a` print. Each record is a title in the first
 * column and then indented lines of `key = value`, which a newline and a tab may break anywhere. */
struct cox_pbs_record {
    char *title;
    struct cox_strv fields; /* key=value */
};

/* Read the record at `*text` in place of the last, and move on. The record starts zeroed, and is
 * freed when this returns false, at the end. */
bool cox_pbs_next_record(const char **text, struct cox_pbs_record *record);
/* Each gives "" or 0 for a field that is missing, or is something else. */
const char *cox_pbs_text(const struct cox_pbs_record *record, const char *key);
int64_t cox_pbs_count(const struct cox_pbs_record *record, const char *key);
int64_t cox_pbs_bytes(const struct cox_pbs_record *record, const char *key);
int64_t cox_pbs_duration_ms(const struct cox_pbs_record *record, const char *key);
int64_t cox_pbs_time_us(const struct cox_pbs_record *record, const char *key);
/* Of a job: when it started, and when its walltime is up. */
int64_t cox_pbs_start_us(const struct cox_pbs_record *job);
int64_t cox_pbs_limit_us(const struct cox_pbs_record *job);

/* pbs_submit.c */
int cox_pbs_read_options(const struct cox_strv *options, struct cox_batch_size *fixed,
                         struct cox_error *err);
const char *cox_pbs_queue(const struct cox_strv *options); /* -q, or NULL */
void cox_pbs_submit(const struct cox_engine_setup *setup, const struct cox_pilot_request *request,
                    struct cox_errand *errand);
/* Add what a chunk such as "2:ncpus=4:mem=8gb" or "n1:ppn=4" asks of one node to `each`. */
int cox_pbs_read_chunk(const char *chunk, struct cox_resources *each, struct cox_error *err);

/* pbs_survey.c */
void cox_pbs_survey(const struct cox_engine_setup *setup, struct cox_errand *errand);
int cox_pbs_read_survey(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                        json_t *facts, struct cox_batch_size *most, struct cox_error *err);

/* pbs_job.c */
int cox_pbs_read_allocation(const struct cox_job_view *view, struct cox_allocation *allocation,
                            struct cox_error *err);
void cox_pbs_inquire(const struct cox_allocation *allocation, struct cox_errand *errand);
int cox_pbs_read_inquiry(const struct cox_answer *answer, struct cox_allocation *allocation,
                         struct cox_error *err);
bool cox_pbs_spread(const struct cox_job_view *view, const struct cox_allocation *allocation,
                    const json_t *facts, const struct cox_strv *argv, size_t index,
                    struct cox_strv *command);

#endif
