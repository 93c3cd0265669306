/* roll.h - what `cox exec` and `cox copy` share: the roll of hosts, and what became of each. */
#ifndef COX_CLI_FANOUT_ROLL_H
#define COX_CLI_FANOUT_ROLL_H

#include "cli/command.h"

struct cox_host_outcome {
    char *name, *via;
    char *state, *reason; /* as the API gives them; NULL until it has ended */
    int exit_code;        /* -1 if there is none */
    /* For the command's use, and freed with the roll. */
    struct cox_buf output[2];
    void *arg;
};

struct cox_roll {
    struct cox_client *client;
    struct cox_host_outcome *hosts; /* of all its rounds, in the server's order */
    size_t count;
    json_t *indexes; /* by name */

    /* Of the latest round. */
    bool begun; /* the server has named its hosts */
    int64_t sent_bytes, taken_bytes;
    bool input_read; /* by some host's process */
    bool input_ended;
};

/* Any may be NULL. Returning -1 ends the round. */
struct cox_roll_ops {
    int (*output)(void *arg, struct cox_host_outcome *host, int stream, const char *data,
                  size_t size, struct cox_error *err);
    int (*ended)(void *arg, struct cox_host_outcome *host, struct cox_error *err);
    int (*idle)(void *arg, struct cox_error *err); /* before each wait */

    /* Without `input` there is none. It appends up to COX_ROLL_INPUT_BYTES, and returns 0 after
     * the last and otherwise 1. It is called when `input_ready` says so, or at once if that is
     * NULL; `input_ready` gives a descriptor to wait for, or -1 for "not now". */
    int (*input)(void *arg, struct cox_buf *out, struct cox_error *err);
    int (*input_ready)(void *arg);
};
enum { COX_ROLL_INPUT_BYTES = 512 << 10 };

/* From here on SIGINT and SIGTERM end a round with the error EINTR, the first time. */
void cox_roll_init(struct cox_roll *roll, struct cox_client *client);
void cox_roll_free(struct cox_roll *roll);

/* Append the parameters for the command's options that choose hosts. Returns 0 or an exit code. */
int cox_roll_route_hosts(struct cox_buf *route, const struct cox_args *args);
/* The same for --tree and --timeout. */
int cox_roll_route_options(struct cox_buf *route, const struct cox_args *args);

/* One round: POST to `route`, and follow it to its end. Its hosts start afresh. */
int cox_roll_run(struct cox_roll *roll, const char *route, const struct cox_roll_ops *ops,
                 void *arg, struct cox_error *err);

void cox_host_outcome_fail(struct cox_host_outcome *host, const char *reason);
void cox_host_outcome_reset(struct cox_host_outcome *host);
json_t *cox_host_outcome_to_json(const struct cox_host_outcome *host); /* without its name */

/* The hosts in sets that `compare` finds alike. Sets and their hosts are in the roll's order. */
struct cox_host_set {
    const struct cox_host_outcome *first;
    size_t count;
    char *names; /* folded */
};
typedef int cox_host_outcome_compare(const struct cox_host_outcome *a,
                                     const struct cox_host_outcome *b);
struct cox_host_set *
cox_roll_fold(const struct cox_roll *roll,
              cox_host_outcome_compare *compare); /* ends with a NULL `first` */
void cox_host_sets_free(struct cox_host_set *sets);
cox_host_outcome_compare cox_compare_endings;

/* Say which hosts have failed, and why. `result` is the last round's. Returns as a command does. */
int cox_roll_conclude(const struct cox_roll *roll, int result, struct cox_error *err);

#endif
