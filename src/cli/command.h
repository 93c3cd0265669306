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
    bool ends_with_dashes; /* a `--` with nothing after it */
};

struct cox_command {
    const char *name;        /* "jobs", or two words as in "pool set" */
    const char *group;       /* its heading in `cox help`, such as "Reaching into a job" */
    const char *summary;     /* one line, lower case, no full stop */
    const char *usage;       /* the operands alone, such as "JOB:PATH [DEST]"; may be NULL */
    const char *description; /* sentences, wrapped when shown; \n parts paragraphs; may be NULL */
    const struct cox_option *options; /* ends with a NULL name; may be NULL. --help is implied */
    const char *const *borrowed;      /* names of cox_job_options that it takes too, up to NULL */
    const char *example;              /* whole command lines, parted by \n */
    size_t min_words, max_words;      /* how many operands it takes */
    bool json;                        /* it takes --json */
    bool job_options;   /* it takes cox_job_options too, and parses `words` itself: all of them */
    bool options_first; /* its options end at the first operand */
    bool offline;       /* it needs no home, and `client` is NULL */
    bool asks;          /* the same if all its operands are tasks of the job that we are in */
    int failure_code;   /* the exit code of a failure and of wrong usage, if not 1 and 2 */

    /* Returns the exit code, or -1 to have `err` printed. Standard output is flushed and checked
     * afterwards. SIGPIPE is as we inherited it, and the client never raises it. */
    int (*run)(struct cox_client *client, const struct cox_args *args, struct cox_error *err);
};

/* Each table ends with a NULL name. */
extern const struct cox_command cox_run_commands[], cox_submit_commands[], cox_list_commands[],
    cox_show_commands[], cox_watch_commands[], cox_control_commands[], cox_probe_commands[],
    cox_fanout_commands[], cox_host_commands[], cox_pool_commands[], cox_server_commands[],
    cox_web_commands[], cox_doctor_commands[], cox_demo_commands[], cox_help_commands[],
    cox_pool_key_commands[], cox_join_commands[], cox_top_commands[], cox_monitor_commands[],
    cox_trace_commands[], cox_trace_view_commands[], cox_steer_commands[], cox_live_commands[],
    cox_balance_commands[], cox_ccs_commands[], cox_script_commands[], cox_pilot_commands[],
    cox_queue_commands[], cox_usage_commands[], cox_login_commands[], cox_user_commands[],
    cox_app_commands[], cox_share_commands[], cox_notify_commands[], cox_plan_commands[],
    cox_token_commands[], cox_audit_commands[], cox_message_commands[], cox_attr_commands[],
    cox_spawn_commands[], cox_processor_commands[];

/* Every command, in the order of `cox help`; NULL past the last. */
const struct cox_command *cox_command_at(size_t index);
/* The command that `words` begin with, or NULL. `*used` is how many of them name it. */
const struct cox_command *cox_command_find(char *const words[], size_t count, size_t *used);
/* For a name of two words whose first is `word`, the second; otherwise NULL. */
const char *cox_command_under(const struct cox_command *command, const char *word);
/* Every option of a command, the implied ones last; NULL past the end. */
const struct cox_option *cox_command_option(const struct cox_command *command, size_t index);
/* Print why `words` name no command, and what may have been meant. Returns COX_EXIT_USAGE. */
int cox_command_unknown(char *const words[], size_t count);

/* Fill `args`, which is to be freed even after a failure. The count of operands is not checked. */
int cox_args_parse(const struct cox_command *command, char *const words[], size_t count,
                   struct cox_args *args, struct cox_error *err);
void cox_args_free(struct cox_args *args);

/* The last value given for the option with this long name, or NULL. */
const char *cox_args_value(const struct cox_args *args, const char *name);
bool cox_args_flag(const struct cox_args *args, const char *name);
/* Read a whole number into `*value`, which stays as it is if the option was not given. Returns 0,
 * or the exit code for wrong usage having said what is wrong. */
int cox_args_int(const struct cox_args *args, const char *name, int64_t min, int64_t max,
                 int64_t *value);

/* The given options but --json, as a new object of the form that model/options.h describes. */
json_t *cox_args_to_json(const struct cox_args *args);

/* Print the message and where to find help. Returns the exit code for wrong usage. */
int cox_usage_error(const struct cox_args *args, const char *fmt, ...) COX_PRINTF(2, 3);
/* The same for an error that has been worded already. */
int cox_usage_failure(const struct cox_args *args, struct cox_error *err);

#endif
