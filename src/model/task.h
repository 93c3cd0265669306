/* task.h - what a spec means for one run of one task: its words, files and variables. */
#ifndef COX_TASK_H
#define COX_TASK_H

#include "model/spec.h"

#define COX_PLAIN_PATH "/usr/local/bin:/usr/bin:/bin" /* for a job that brings no PATH */

/* How a task's files get to its host and back. The numbers are sent and stored. */
enum cox_manner {
    COX_MANNER_UNKNOWN, /* or the host is the local one */
    COX_DIRECT,         /* the host does it all itself */
    COX_SPOOLED,        /* it shares the working directory, and output is fetched from it */
    COX_STAGED          /* it runs the task in a scratch directory, and everything travels */
};

struct cox_task {
    const struct cox_spec *spec;
    int64_t job;
    uint32_t number;
    uint32_t attempt;              /* from 1 */
    const struct cox_strv *values; /* one for each of spec->columns; may be NULL without any */
    const char *host;
    const char *job_dir; /* $COX_HOME/jobs/ID, which is made only when something goes into it */
    int64_t run;
    bool spans_hosts;
    uint32_t part; /* 0 for the lead */

    /* On its host only. */
    const char *scratch_dir; /* the host's */
    enum cox_manner manner;
    const json_t *cargo; /* of the run's terms, or NULL */
};

enum cox_output { COX_STDOUT, COX_STDERR };

/* Each returns a new string. */

/* Replace {column} by the task's value, which is never looked into again. Other braces stay. */
char *cox_task_expand(const struct cox_task *task, const char *text);
/* The same with Slurm's %j, %a and so on as well, for a file name or pattern. */
char *cox_task_expand_file(const struct cox_task *task, const char *pattern);
/* Append the pattern that stands for just this text. */
void cox_pattern_add_literally(struct cox_strv *patterns, const char *text);
/* The value of SLURM_JOB_ID, a number that no other task has. */
char *cox_task_slurm_id(const struct cox_task *task);
/* The directory that the task runs in, or that its scratch files come back to. */
char *cox_task_workdir(const struct cox_task *task);
/* Where the results of a volunteer's task go that --out does not select. */
char *cox_task_aside(const struct cox_task *task);
/* The store of this attempt's trace and series; on a host that spools, the one in its spool. */
char *cox_task_trace(const struct cox_task *task);
/* Likewise, the journal of its steering. */
char *cox_task_journal(const struct cox_task *task);
/* Likewise, what its program had published when it ended. */
char *cox_task_keepsake(const struct cox_task *task);
/* On its host: the directory that it starts in, the file that -i gives it, and what to run for one
 * of its programs. */
char *cox_task_run_dir(const struct cox_task *task);
char *cox_task_input(const struct cox_task *task);
char *cox_task_program(const struct cox_task *task, size_t index);
/* Places in a host's scratch directory: a run's own, one of its files in the spool ("out", "err",
 * "tar.zst" and so on), and a file of the cache. A NULL `name` gives the cache itself. */
char *cox_task_scratch(const struct cox_task *task);
char *cox_task_spool(const char *scratch_dir, int64_t run, const char *extension);
char *cox_task_cached(const char *scratch_dir, const char *name);
/* The absolute path that a pattern such as -o's or -i's names for this task. */
char *cox_task_path(const struct cox_task *task, const char *pattern);

bool cox_task_programs_vary(const struct cox_spec *spec); /* a program's name has a {column} */

/* Where one of a run's two streams goes. */
struct cox_output_plan {
    char
        *path; /* absolute; what `cox logs` reads, or the spool. NULL for a merged standard error */
    bool lazy; /* under job_dir: made, with its directory, at the first byte */
    bool truncate; /* false for a retry or with --open-mode=append: earlier output stays */
    char *shared;  /* a user's file that every task of a sweep also appends to, or NULL */
};

struct cox_output_plan cox_task_output(const struct cox_task *task, enum cox_output stream);
void cox_output_plan_free(struct cox_output_plan *plan);

/* A rank's environment comes in three parts that share no name, so that a keeper can build the
 * first once for a whole sweep and join them without searching. */

/* The submitter's variables, less those of any enclosing job or MPI launch and those that the
 * other parts set, plus all that is equal for every task. `bin_dir` goes first on PATH. Of `task`,
 * the number, attempt and values are not used. */
void cox_env_of_job(const struct cox_task *task, const char *bin_dir, struct cox_strv *env);
/* COX_TASK, COX_ATTEMPT, PWD, the array index, the sweep's values and the GPUs. `run_dir` is where
 * the task starts; `gpus` is its devices joined by commas, or NULL on a host that has none. */
void cox_env_of_task(const struct cox_task *task, const char *run_dir, const char *gpus,
                     struct cox_strv *env);
/* COX_RANK, COX_RANKS and their Slurm equivalents, for one process among `ranks`. */
void cox_env_of_rank(const struct cox_spec *spec, uint32_t rank, uint32_t ranks,
                     struct cox_strv *env);

/* Whether NAME=VALUE is one that each task is given anew. PATH is only added to. */
bool cox_env_is_of_task(const char *entry);

/* The variable that holds a column's value, as a new string: COX_VALUE_time_step for "time step".
 */
char *cox_value_variable(const char *column);

#endif
