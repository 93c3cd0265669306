/* spec.h - everything that a job is to do, checked and with defaults applied.
 *
 * The server makes one from a submission, stores it, and sends it through agents to keepers. */
#ifndef COX_SPEC_H
#define COX_SPEC_H

#include "base/json.h"
#include "model/array.h"
#include "model/dependency.h"

#include <sys/resource.h>

enum { COX_SPEC_VERSION = 1, COX_MAX_RANKS = 1000000, COX_MAX_PRIORITY = 1000000 };
enum { COX_MAX_WORD_BYTES = (128 << 10) - 1 }; /* of one argument or variable, as in Linux */

struct cox_program {
    struct cox_strv argv; /* may hold {column} */
    uint32_t ranks;
};

struct cox_limit {
    bool set;
    uint64_t soft, hard; /* RLIM_INFINITY for none */
};

/* What the submitting process would have passed on to a child. */
struct cox_inherited {
    uint32_t umask;
    int nice;
    uint64_t ignored_signals, blocked_signals; /* bit N - 1 stands for signal N */
    struct cox_limit limits[RLIM_NLIMITS];
};

enum cox_kind { COX_PLAIN, COX_ARRAY, COX_SWEEP };

struct cox_spec {
    char *name;
    char *user;        /* for %u */
    char *queue;       /* -p, or NULL */
    char *pools;       /* that it was admitted to, joined by commas; NULL for local */
    char *admitted_to; /* its queues, or NULL if their names are those of `pools` */
    int priority;      /* in its queue; the higher goes first */
    char *hosts, *excluded, *constraint; /* -w, -x and -C, or NULL */
    char *unfit; /* hosts that have been found unable to run it, or NULL; not stored */

    struct cox_program *programs; /* several for `a : b`, their ranks numbered in this order */
    size_t program_count;
    /* The text of programs[0].argv[0] as it was at submission, with line ends repaired and a #!
     * line first. Empty if the program is to be found and run in place. */
    struct cox_buf script;
    bool graph;      /* the script starts a graph's driver, which takes no slot; see graph_job.h */
    bool once;       /* one process holds all the slots, as under sbatch */
    bool slurm, pbs; /* whose variables the task is given */

    /* For each task. */
    uint32_t ranks;            /* the sum over programs */
    uint32_t nodes, max_nodes; /* -N MIN-MAX; each 0 if not given */
    uint32_t ranks_per_node;   /* at most, or 0 */
    /* The FILE:LINE of the #SBATCH or #PBS line that gave `nodes`, which is then only a wish. */
    char *nodes_line;
    uint32_t cpus_per_rank;
    uint32_t gpus;
    int64_t mem_bytes; /* 0 for no limit */
    /* The amount is for the whole task, and goes to its hosts by their ranks. Otherwise each host
     * gives all of it. */
    bool gpus_divided, mem_divided;
    bool oversubscribe, exclusive;
    int64_t time_limit_ms; /* 0 for none */
    int warn_signal;       /* 0 for none */
    int64_t warn_before_ms;
    bool warn_script_only; /* Slurm's B: */
    int64_t grace_ms;      /* from SIGTERM to SIGKILL */

    enum cox_kind kind;
    struct cox_array array;  /* "0" for a plain job; 1-N for a sweep of N rows */
    struct cox_strv columns; /* a sweep's names; --each-line has the one column "line" */
    uint32_t retries;
    int64_t lost_after_ms; /* 0 for the default */
    uint32_t max_failures; /* 0 for no limit */
    struct cox_dependencies dependencies;
    bool hold;

    char *submit_dir; /* absolute */
    char *workdir;    /* absolute; differs by -D, and may hold {column} */
    struct cox_strv env;
    struct cox_strv exported; /* the names that --export gave */
    struct cox_inherited inherited;

    bool stdin_attached; /* a client feeds rank 0 */
    char *input;         /* or this file does; with neither, /dev/null */
    bool pty;
    uint16_t pty_rows, pty_columns;
    bool unbuffered;
    char *output, *error; /* -o and -e as patterns, or NULL */
    bool merge;           /* standard error goes where standard output does */
    bool append;          /* keep what -o and -e already hold */
    /* The file is a device or a pipe, or several tasks would get the same name for it. */
    bool output_shared, error_shared;

    struct cox_strv in_files, out_globs; /* may hold {column} */
    bool scratch, archive;
    bool trace;
    int64_t trace_limit_bytes; /* 0 for the default */

    bool paused;     /* libcox holds the program at its first step */
    char *replay_of; /* the task that --replay names, or NULL */
    char *replay;    /* the changes to make, as the text of a journal; NULL without --replay */

    /* No client can set these. */
    char *app;                /* the catalogue's entry that it was made from, or NULL */
    bool confined;            /* as a member's job is; see docs/security.md */
    struct cox_strv readable; /* what it may then read, besides the system's directories */
    bool network;             /* and whether it may use the network */

    /* For a spawned task, whose number is the one in `array`. Any other has a depth of 0. */
    uint32_t depth, parent, parent_attempt;
    uint32_t allocation; /* that it was spawned on, or 0 */
    int64_t holder;      /* of an allocation: the run that it ends with */
    bool provisional;    /* its holder has not been told of it yet */
    bool captured;       /* its standard output is for its parent, and no part of the job's */
    char *fence; /* the only pool that it may use, since an untrusted host there asked for it */
};

/* Without the environment and the script, which are stored apart so that jobs can share them. */
json_t *cox_spec_to_json(const struct cox_spec *spec);
struct cox_spec *cox_spec_from_json(const json_t *json, struct cox_error *err);
void cox_spec_destroy(struct cox_spec *spec); /* accepts NULL */

const char *cox_spec_queue_name(const struct cox_spec *spec); /* once it has been admitted */
void cox_spec_set_queue(struct cox_spec *spec, const char *names, const char *pools);

/* What a host that has `ranks` of a task's ranks gives it. */
int64_t cox_spec_mem_for(const struct cox_spec *spec, uint32_t ranks);
uint32_t cox_spec_gpus_for(const struct cox_spec *spec, uint32_t ranks);
/* Give up the count of hosts, and keep the memory and GPUs of them all. */
void cox_spec_fold_hosts(struct cox_spec *spec);
/* How long a host may be silent before its tasks are lost. */
int64_t cox_spec_lost_after_ms(const struct cox_spec *spec);
/* How large the store of one attempt may grow. */
int64_t cox_spec_trace_limit(const struct cox_spec *spec);

json_t *cox_inherited_to_json(const struct cox_inherited *inherited);
/* Missing fields, or NULL, give umask 022 and nothing else. */
int cox_inherited_from_json(const json_t *json, struct cox_inherited *inherited,
                            struct cox_error *err);

/* Append the command as a shell would read it, with " : " between programs. */
void cox_spec_command(const struct cox_spec *spec, struct cox_buf *out);

#endif
