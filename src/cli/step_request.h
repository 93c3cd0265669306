/* step_request.h - a step, gathered from the options of `cox run`, srun or mpirun. */
#ifndef COX_STEP_REQUEST_H
#define COX_STEP_REQUEST_H

#include "base/json.h"
#include "cli/step_hosts.h"

/* All that an option can mean for a step. */
enum cox_step_setting {
    /* Of the program that is being described. */
    COX_STEP_RANKS,
    COX_STEP_PROGRAM_ENV, /* NAME=VALUE */
    COX_STEP_PROGRAM_DIR,

    /* Of the whole step. */
    COX_STEP_RANKS_PER_HOST,
    COX_STEP_HOSTS,      /* a count, or a range of counts */
    COX_STEP_HOST_LIST,  /* srun's: names, ranges or a file, all of which it must use */
    COX_STEP_HOST_SLOTS, /* mpirun's: NAME[:RANKS],... */
    COX_STEP_HOST_FILE,  /* mpirun's */
    COX_STEP_EXCLUDED,
    COX_STEP_FIRST_HOST,
    COX_STEP_DISTRIBUTION,
    COX_STEP_CPUS_PER_RANK,
    COX_STEP_TIME,
    COX_STEP_ENV,    /* NAME=VALUE */
    COX_STEP_EXPORT, /* as srun's --export */
    COX_STEP_DIR,
    COX_STEP_INPUT,
    COX_STEP_OUTPUT,
    COX_STEP_ERROR,
    COX_STEP_OPEN_MODE,
    COX_STEP_BINDING, /* "none" leaves the ranks unbound */

    /* Flags, whose value is not looked at. */
    COX_STEP_OVERSUBSCRIBE,
    COX_STEP_OVERLAP,
    COX_STEP_CYCLIC,
    COX_STEP_LABEL,
    COX_STEP_UNBUFFERED,

    COX_STEP_NO_EFFECT, /* asks for what happens anyway, or for nothing that matters */
    COX_STEP_IGNORED,   /* might matter, so the user is told */
    COX_STEP_REFUSED,
    COX_STEP_LAST_SETTING = COX_STEP_REFUSED
};

struct cox_step_program {
    struct cox_strv argv;
    uint32_t ranks; /* 0 for as many as the job asked for */
    struct cox_strv env;
    char *dir;
};

/* A zeroed struct is an empty request. */
struct cox_step_request {
    struct cox_step_program *programs;
    size_t program_count;
    struct cox_step_program next; /* options gather here until cox_step_request_add_program */

    struct cox_step_hosts hosts;
    uint32_t ranks_per_host, cpus_per_rank;
    int64_t time_limit_ms;
    struct cox_strv env; /* on top of ours */
    bool export_none;    /* of ours, only the job's own variables go along */
    char *dir;
    char *input, *output, *error; /* patterns, or NULL for our own streams */
    bool append;
    bool oversubscribe, overlap, unbound, label, unbuffered;

    struct cox_strv ignored; /* options, as the user wrote them */
    const char *answer;      /* to --help or --version, in place of a step */
};

/* `option` is its name as typed, for messages. `value` is NULL if it has none. */
int cox_step_request_set(struct cox_step_request *request, enum cox_step_setting setting,
                         const char *option, const char *value, struct cox_error *err);
void cox_step_request_add_program(struct cox_step_request *request, char *const *argv,
                                  size_t count);
void cox_step_request_free(struct cox_step_request *request);

/* The STEP message of docs/protocol.md, without its key. */
json_t *cox_step_request_to_json(const struct cox_step_request *request, struct cox_error *err);

#endif
