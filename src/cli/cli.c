#include "cli/cli.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/allocation.h"
#include "cli/command.h"
#include "cli/help.h"
#include "cli/portal.h"
#include "cli/print.h"
#include "cli/spawn.h"
#include "cli/step.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

/* A closed standard descriptor would be the next socket's, and receive our messages. */
static void open_standard_descriptors(void)
{
    struct pollfd standard[] = {{.fd = STDIN_FILENO}, {.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};
    poll(standard, COX_COUNT(standard), 0);
    for (size_t i = 0; i < COX_COUNT(standard); i++) {
        if (standard[i].revents & POLLNVAL)
            open("/dev/null", O_RDWR); /* NOLINT(android-cloexec-open): children need it too */
    }
}

static int check_word_count(const struct cox_args *args)
{
    const struct cox_command *command = args->command;
    if (command->job_options)
        return 0;
    if (args->word_count < command->min_words)
        return cox_usage_error(args, "usage: cox %s %s", command->name, command->usage);
    if (args->word_count > command->max_words)
        return cox_usage_error(args, "unexpected argument '%s'", args->words[command->max_words]);
    return 0;
}

/* These rest on the files and the environment of the machine that they run on. */
static int check_whereabouts(const struct cox_command *command, struct cox_error *err)
{
    static const char *const local[] = {"doctor", "demo", "pool add", "pool set"};
    char name[32];
    for (size_t i = 0; i < COX_COUNT(local); i++) {
        if (cox_streq(command->name, local[i])) {
            snprintf(name, sizeof(name), "`cox %s`", local[i]);
            return cox_portal_forbid(name, err);
        }
    }
    return 0;
}

static int execute(const struct cox_args *args, struct cox_error *err)
{
    if (cox_args_flag(args, "help")) {
        cox_help_print(args->command);
        return 0;
    }
    int code = check_word_count(args);
    if (code)
        return code;
    if (check_whereabouts(args->command, err) < 0)
        return -1;
    struct cox_client *client = NULL;
    bool offline = args->command->offline || (args->command->asks && cox_names_own_tasks(args));
    if (!offline && !(client = cox_client_create(err)))
        return -1;
    bool uses_hosts = client && !cox_starts_with(args->command->name, "server ");
    code = uses_hosts && cox_allocation_ready(client, err) < 0
               ? -1
               : args->command->run(client, args, err);
    cox_client_destroy(client);
    return code;
}

static int run_command(const struct cox_command *command, char *const words[], size_t count)
{
    struct cox_error err = {0};
    struct cox_args args;
    int code = cox_args_parse(command, words, count, &args, &err) < 0
                   ? cox_usage_failure(&args, &err)
                   : execute(&args, &err);
    cox_args_free(&args);
    if (code == 0)
        code = cox_print_flush(&err);
    if (code >= 0)
        return code;
    cox_print_error(&err);
    return command->failure_code ? command->failure_code : COX_EXIT_FAILURE;
}

static bool asks_for_help(const char *word)
{
    return cox_streq(word, "--help") || cox_streq(word, "-h");
}

int cox_cli_main(int argc, char **argv)
{
    open_standard_descriptors();
    int code = 0;
    if (argc > 0 && cox_step_as_launcher(argc, argv, &code))
        return code;

    cox_allocation_enter();
    char **words = argv + 1;
    size_t count = argc > 1 ? (size_t)argc - 1 : 0;
    char *spelled_out[] = {"help", NULL};
    if (!count || asks_for_help(words[0])) {
        words = spelled_out;
        count = 1;
    } else if (cox_streq(words[0], "--version") || cox_streq(words[0], "-V")) {
        words[0] = "version";
    }

    size_t used = 0;
    const struct cox_command *command = cox_command_find(words, count, &used);
    if (!command && count == 2 && asks_for_help(words[1])) { /* as in `cox server --help` */
        spelled_out[1] = words[0];
        words = spelled_out;
        command = cox_command_find(words, count, &used);
    }
    if (!command)
        return cox_command_unknown(words, count);
    return run_command(command, words + used, count - used);
}
