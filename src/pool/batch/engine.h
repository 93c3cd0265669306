/* engine.h - what differs between batch systems, as a table of functions that do no I/O.
 *
 * Each question to an engine is a pair: one function fills in a zeroed errand, and another reads
 * its answer. A reader is called only if the command ran to its end, with any status. Each engine
 * is listed in engines.c, and so becomes a kind of pool. */
#ifndef COX_BATCH_ENGINE_H
#define COX_BATCH_ENGINE_H

#include "pool/batch/errand.h"
#include "sched/pilots.h"

/* What a pool knows of its engine. */
struct cox_engine_setup {
    const struct cox_strv *options; /* the user's, from after `--`, to be passed on as they are */
    const json_t *facts;            /* an object from `read_survey`, or NULL before the first */
};

/* One pilot to submit. Its job is to run `EXECUTABLE pilot DIR/ticket` once, on its first node,
 * with output and errors in DIR/log, and must never be started a second time. An engine without
 * `shares_files` carries the executable and the ticket along, and runs `pilot ticket`. */
struct cox_pilot_request {
    const char *name; /* its job's: unique, no secret, a letter and 14 of [a-z0-9-] */
    const char *dir;  /* private; the ticket is there, and the command runs there */
    const char *executable;
    struct cox_batch_size size; /* 0 wherever the user's options say it, or nothing is needed */
};

enum cox_batch_state {
    COX_BATCH_ABSENT, /* the engine does not know it: it has ended, or never arrived */
    COX_BATCH_WAITING,
    COX_BATCH_HELD,    /* until somebody acts; one that has run is taken to have ended */
    COX_BATCH_RUNNING, /* it holds nodes, or is in a state that we do not know */
    COX_BATCH_ENDED
};

/* One pilot in a query. The reader finds it by its name, since the id may be unknown, and must not
 * take a job of another name for it. Strings that it sets are the caller's to free. */
struct cox_batch_job {
    const char *name;
    char *id; /* the engine's, or NULL; set by the reader if it is NULL */
    enum cox_batch_state state;
    /* Why it waits or is held, in the engine's own words: "Resources". Once it has ended, words
     * that follow "its pilot, Slurm job 12, ": "was pre-empted", "reached its time limit". NULL if
     * the engine gives none, or it ended by itself with status 0. */
    char *reason;
    bool hopeless;    /* it waits for what can never be given */
    bool interrupted; /* it ended by eviction, pre-emption, a time limit or a cancel: no fault */
    /* Since 1970, or 0. While it waits, `start_us` is the engine's estimate. While it runs,
     * `end_us` is when it must end. */
    int64_t start_us, end_us;
};

/* What a job has been granted, as a process inside it sees that. Freed by cox_allocation_free. */
struct cox_allocation {
    char *id;              /* the engine's */
    struct cox_strv nodes; /* each once; may be empty if there is one only */
    /* Of the node that the process is on. */
    char *node;                 /* its name, or NULL for the host's own */
    int64_t node_index;         /* in `nodes`; `cox pilot --node=INDEX` overrides it */
    struct cox_resources share; /* 0 CPUs or bytes for all that is found; GPUs -1 for the same */
    int64_t end_us, time_ms;    /* when it ends, or else how long it lasts in all; or 0 */
    char *scratch_dir;          /* that the engine provides and clears, or NULL */
};

/* How an engine looks at the inside of a job. */
struct cox_job_view {
    const struct cox_strv *env;
    const char *host_name;
    bool (*read_file)(const char *path, struct cox_buf *text); /* appends; false if it cannot */
};

struct cox_engine {
    const char *name;  /* the kind of pool: "slurm" */
    const char *title; /* "Slurm" */
    bool shares_files; /* its nodes see the directory that a job is submitted from */

    /* Whether the pool keeps `entry`, a NAME=VALUE of `pool add`, for the engine's commands. PATH,
     * HOME, USER, LOGNAME, LD_LIBRARY_PATH, TZ and KRB5CCNAME are kept anyway, and LC_ALL is C. */
    bool (*keeps_variable)(const char *entry);
    /* Refuse options that would break a pilot, and note in `fixed` what they lay down of its size.
     * A count that they settle without naming it, such as a whole node's CPUs, is -1. */
    int (*read_options)(const struct cox_strv *options, struct cox_batch_size *fixed,
                        struct cox_error *err);

    /* When a pool is added or changed: does the engine answer, and what is it like? The reader puts
     * whatever it wants to remember, such as a dialect or a `warning`, in `facts`; and in `most`,
     * the nodes there are, the largest of them and the longest time, as far as it can tell. It
     * returns 1 to have both called again with the new facts, up to four times. */
    void (*survey)(const struct cox_engine_setup *setup, struct cox_errand *errand);
    int (*read_survey)(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                       json_t *facts, struct cox_batch_size *most, struct cox_error *err);

    /* Whatever `read_submit` refuses, a query looks for the name before another is submitted. */
    void (*submit)(const struct cox_engine_setup *setup, const struct cox_pilot_request *request,
                   struct cox_errand *errand);
    int (*read_submit)(const struct cox_answer *answer, char **id, struct cox_error *err);

    /* One command for all of `jobs`, whose state is ABSENT until the reader finds them. It must
     * fail unless the answer is whole, since ABSENT is taken for an end. */
    void (*query)(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                  size_t count, struct cox_errand *errand);
    int (*read_query)(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                      struct cox_batch_job *jobs, size_t count, struct cox_error *err);
    /* The same, once, for jobs with an id that a query has found ABSENT: how did they end? A
     * failure is passed over. Both may be NULL. */
    void (*history)(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                    size_t count, struct cox_errand *errand);
    int (*read_history)(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                        struct cox_batch_job *jobs, size_t count, struct cox_error *err);

    /* Each has an id, and the latest query saw it under its name. The next query shows the result.
     */
    void (*cancel)(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                   size_t count, struct cox_errand *errand);

    /* Inside a job. */

    /* Fill in a zeroed `allocation`. ENOENT if this is not a job of this engine's. */
    int (*read_allocation)(const struct cox_job_view *view, struct cox_allocation *allocation,
                           struct cox_error *err);
    /* Run on the first node before anything starts, for what the job's variables do not tell, such
     * as its end. Its `share` then holds for nodes that cannot tell theirs. The first may leave the
     * errand empty, and a failure is only logged. Both may be NULL. */
    void (*inquire)(const struct cox_allocation *allocation, struct cox_errand *errand);
    int (*read_inquiry)(const struct cox_answer *answer, struct cox_allocation *allocation,
                        struct cox_error *err);
    /* The command number `index`, from 0, of those that together run `argv` once on every node and
     * last as long as it does; false if there are no more. They get the job's environment. One may
     * append `--node=INDEX`, `--name=NODE` and `--cpus=N` to `argv`, which has full paths. NULL for
     * an engine whose jobs have one node. `facts` may be NULL. */
    bool (*spread)(const struct cox_job_view *view, const struct cox_allocation *allocation,
                   const json_t *facts, const struct cox_strv *argv, size_t index,
                   struct cox_strv *command);
};

extern const struct cox_engine *const cox_engines[];        /* ends with NULL */
const struct cox_engine *cox_engine_find(const char *name); /* or NULL */

void cox_allocation_free(struct cox_allocation *allocation);

/* For the engines: append the line of a shell script that becomes the pilot. */
void cox_pilot_script_line(const struct cox_pilot_request *request, struct cox_buf *script);

#endif
