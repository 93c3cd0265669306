/* command.h - one row of the table from which commands are run, explained and completed. */
#ifndef COX_COMMAND_H
#define COX_COMMAND_H

#include "cli/client.h"
#include "model/options.h"

enum { COX_EXIT_FAILURE = 1, COX_EXIT_USAGE = 2, COX_ANY_COUNT = 1 << 30 };

struct cox_given_option {
    const struct cox_option *option;
    const char *value; /* "" for a flag */
};

/* A parsed command line. Options may stand anywhere before `--`, and a negative number is not one.
 * Strings point into argv. */
struct cox_args {
    const struct cox_command *command;
    char **words; /* the operands, followed by NULL */
    size_t word_count;
    struct cox_given_option *options; /* in the order given */
    size_t option_count;
};

struct cox_command {
    const char *name;        /* "jobs", or two words as in "pool set" */
    const char *group;       /* its heading in `cox help`, such as "Reaching into a job" */
    const char *summary;     /* one line, lower case, no full stop */
    const char *usage;       /* the operands alone, such as "JOB:PATH [DEST]"; may be NULL */
    const char *description; /* sentences, wrapped when shown; \n parts paragraphs; may be NULL */
    const struct cox_option *options; /* ends with a NULL name; may be NULL. --help is implied */
    const char *example;              /* whole command lines, parted by \n */
    size_t min_words, max_words;      /* how many operands it takes */
    bool json;                        /* it takes --json */
    bool job_options; /* it takes cox_job_options too, and parses `words` itself: all of them */
    bool offline;     /* it needs no home, and `client` is NULL */
    int failure_code; /* the exit code of a failure, if not 1 */

    /* Returns the exit code, or -1 to have `err` printed. Standard output is flushed and checked
     * afterwards. SIGPIPE is as we inherited it, and the client never raises it. */
    int (*run)(struct cox_client *client, const struct cox_args *args, struct cox_error *err);
};

/* Each table ends with a NULL name. */
extern const struct cox_command cox_probe_commands[];

/* Fill `args`, which is to be freed even after a failure. The count of operands is not checked. */
int cox_args_parse(const struct cox_command *command, char *const words[], size_t count,
                   struct cox_args *args, struct cox_error *err);
void cox_args_free(struct cox_args *args);

/* The last value given for the option with this long name, or NULL. */
const char *cox_args_value(const struct cox_args *args, const char *name);
bool cox_args_flag(const struct cox_args *args, const char *name);
/* Read a whole number into `*value`, which stays as it is if the option was not given. Returns 0,
 * or COX_EXIT_USAGE having said what is wrong. */
int cox_args_int(const struct cox_args *args, const char *name, int64_t min, int64_t max,
                 int64_t *value);

/* Print the message and where to find help. Returns COX_EXIT_USAGE. */
int cox_usage_error(const struct cox_args *args, const char *fmt, ...) COX_PRINTF(2, 3);

extern const struct cox_option cox_json_option, cox_help_option;

#endif
