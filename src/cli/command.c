#include "cli/command.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/print.h"
#include "model/suggest.h"

#include <errno.h>
#include <string.h>

const struct cox_command *cox_command_at(size_t index)
{
    static const struct cox_command *const tables[] = {
        cox_run_commands,     cox_submit_commands,     cox_plan_commands,      cox_list_commands,
        cox_show_commands,    cox_watch_commands,      cox_control_commands,   cox_share_commands,
        cox_notify_commands,  cox_probe_commands,      cox_steer_commands,     cox_live_commands,
        cox_balance_commands, cox_ccs_commands,        cox_script_commands,    cox_message_commands,
        cox_attr_commands,    cox_spawn_commands,      cox_processor_commands, cox_fanout_commands,
        cox_trace_commands,   cox_trace_view_commands, cox_host_commands,      cox_top_commands,
        cox_monitor_commands, cox_pool_commands,       cox_pool_key_commands,  cox_pilot_commands,
        cox_queue_commands,   cox_usage_commands,      cox_app_commands,       cox_user_commands,
        cox_token_commands,   cox_audit_commands,      cox_login_commands,     cox_server_commands,
        cox_web_commands,     cox_doctor_commands,     cox_demo_commands,      cox_help_commands,
        cox_join_commands,
    };
    for (size_t i = 0; i < COX_COUNT(tables); i++) {
        for (const struct cox_command *command = tables[i]; command->name; command++) {
            if (index-- == 0)
                return command;
        }
    }
    return NULL;
}

const char *cox_command_under(const struct cox_command *command, const char *word)
{
    size_t length = strlen(word);
    bool matches = cox_starts_with(command->name, word) && command->name[length] == ' ';
    return matches ? command->name + length + 1 : NULL;
}

const struct cox_command *cox_command_find(char *const words[], size_t count, size_t *used)
{
    const struct cox_command *command = NULL;
    for (size_t i = 0; count && (command = cox_command_at(i)); i++) {
        *used = count > 1 && cox_streq(cox_command_under(command, words[0]), words[1]) ? 2 : 1;
        if (*used == 2 || cox_streq(command->name, words[0]))
            break;
    }
    return command;
}

static bool takes_job_option(const struct cox_command *command, const struct cox_option *option)
{
    for (const char *const *name = command->borrowed; name && *name; name++) {
        if (cox_streq(*name, option->name))
            return true;
    }
    return command->job_options;
}

const struct cox_option *cox_command_option(const struct cox_command *command, size_t index)
{
    static const struct cox_option json[] = {{.name = "json", .help = "print the result as JSON"},
                                             {0}};
    static const struct cox_option lettered[] = {
        {.name = "help", .letter = 'h', .help = "show this help"}, {0}};
    static const struct cox_option letterless[] = {{.name = "help", .help = "show this help"}, {0}};
    const struct cox_option *help = lettered;
    for (const struct cox_option *own = command->options; own && own->name; own++)
        help = own->letter == 'h' ? letterless : help;
    for (const struct cox_option *option = cox_job_options; option->name; option++) {
        if (takes_job_option(command, option) && index-- == 0)
            return option;
    }
    const struct cox_option *const lists[] = {command->options, command->json ? json : NULL, help};
    for (size_t i = 0; i < COX_COUNT(lists); i++) {
        for (const struct cox_option *option = lists[i]; option && option->name; option++) {
            if (index-- == 0)
                return option;
        }
    }
    return NULL;
}

/* What other tools call our commands. */
static const char *translate(const char *typed)
{
    static const char *const pairs[][2] = {
        {"kill", "cancel"},   {"stop", "cancel"}, {"scancel", "cancel"}, {"qdel", "cancel"},
        {"list", "jobs"},     {"ps", "jobs"},     {"squeue", "jobs"},    {"qstat", "jobs"},
        {"sbatch", "submit"}, {"qsub", "submit"}, {"sinfo", "hosts"},    {"tail", "logs"},
        {"attach", "logs"}};
    for (size_t i = 0; i < COX_COUNT(pairs); i++) {
        if (cox_streq(typed, pairs[i][0]))
            return pairs[i][1];
    }
    return typed;
}

static void suggest(const char *typed, struct cox_error *err)
{
    struct cox_suggestion suggestion = {.typed = translate(typed)};
    struct cox_strv words = {0};
    const struct cox_command *command = NULL;
    for (size_t i = 0; (command = cox_command_at(i)); i++) {
        cox_strv_take(&words, cox_memdup(command->name, strcspn(command->name, " ")));
        cox_suggestion_offer(&suggestion, words.items[i]);
    }
    if (suggestion.nearest)
        cox_error_hint(err, "did you mean `cox %s`?", suggestion.nearest);
    else
        cox_error_hint(err, "`cox help` lists the commands");
    cox_strv_free(&words);
}

int cox_command_unknown(char *const words[], size_t count)
{
    struct cox_buf choices = {0};
    const struct cox_command *command = NULL;
    for (size_t i = 0; (command = cox_command_at(i)); i++) {
        if (cox_command_under(command, words[0]))
            cox_buf_addf(&choices, "%s`cox %s`", choices.size ? ", " : "", command->name);
    }
    struct cox_error err;
    if (!choices.size) {
        cox_fail(&err, EINVAL, "unknown command '%s'", words[0]);
        suggest(words[0], &err);
    } else {
        if (count > 1)
            cox_fail(&err, EINVAL, "unknown command '%s %s'", words[0], words[1]);
        else
            cox_fail(&err, EINVAL, "'%s' needs a second word", words[0]);
        cox_error_hint(&err, "use one of %s", choices.data);
    }
    cox_print_error(&err);
    cox_buf_free(&choices);
    return COX_EXIT_USAGE;
}
