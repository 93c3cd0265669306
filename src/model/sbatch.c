/* The words of an #SBATCH line. Every option of sbatch is known here, so that one without a use is
 * reported as ignored, and a mistyped one is an error, as it is to sbatch. */
#include "model/directives.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/suggest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum takes { NOTHING, VALUE, JOINED_VALUE /* optional, and only after '=' */ };

struct sbatch_option {
    const char *name;
    char letter;
    enum takes takes;
    const char *key; /* of our option, or NULL if it is ignored */
    const char *why; /* it is ignored; NULL for the general reason */
};

static const struct sbatch_option known[] = {
    {"array", 'a', VALUE, "array", NULL},
    {"chdir", 'D', VALUE, "chdir", NULL},
    {"workdir", 0, VALUE, "chdir", NULL},
    {"cpus-per-task", 'c', VALUE, "cpus_per_task", NULL},
    {"dependency", 'd', VALUE, "dependency", NULL},
    {"error", 'e', VALUE, "error", NULL},
    {"priority", 0, VALUE, "priority", NULL},
    {"exclusive", 0, JOINED_VALUE, "exclusive", NULL},
    {"export", 0, VALUE, "export", NULL},
    {"gpus", 'G', VALUE, "gpus", NULL},
    {"gpus-per-node", 0, VALUE, "gpus_per_node", NULL},
    {"gpus-per-task", 0, VALUE, "gpus", NULL},
    {"gres", 0, VALUE, "gres", NULL},
    {"hold", 'H', NOTHING, "hold", NULL},
    {"input", 'i', VALUE, "input", NULL},
    {"job-name", 'J', VALUE, "job_name", NULL},
    {"mail-type", 0, VALUE, "mail_type", NULL},
    {"mail-user", 0, VALUE, "mail_user", NULL},
    {"mem", 0, VALUE, "mem", NULL},
    {"mem-per-cpu", 0, VALUE, "mem_per_cpu", NULL},
    {"nodes", 'N', VALUE, "nodes", NULL},
    {"ntasks", 'n', VALUE, "ntasks", NULL},
    {"ntasks-per-node", 0, VALUE, "ntasks_per_node", NULL},
    {"tasks-per-node", 0, VALUE, "ntasks_per_node", NULL},
    {"open-mode", 0, VALUE, "open_mode", NULL},
    {"output", 'o', VALUE, "output", NULL},
    {"overcommit", 'O', NOTHING, "oversubscribe", NULL},
    {"signal", 0, VALUE, "signal", NULL},
    {"time", 't', VALUE, "time", NULL},

    {"begin", 'b', VALUE, NULL, COX_NO_START_TIME},
    {"clusters", 'M', VALUE, NULL, COX_OTHER_MACHINE},
    {"constraint", 'C', VALUE, NULL, COX_OTHER_MACHINE},
    {"exclude", 'x', VALUE, NULL, COX_OTHER_MACHINE},
    {"nodefile", 'F', VALUE, NULL, COX_OTHER_MACHINE},
    {"nodelist", 'w', VALUE, NULL, COX_OTHER_MACHINE},
    {"partition", 'p', VALUE, NULL, COX_OTHER_MACHINE},
    {"requeue", 0, NOTHING, NULL, "a task runs again only with --retries"},
    {"wait", 'W', NOTHING, NULL, "use `cox run` or `cox wait`"},
    {"nice", 0, JOINED_VALUE, NULL, "a job's place in the queue is set by --priority"},
    {"oversubscribe", 's', NOTHING, NULL, "jobs never share a CPU here"},
    {"account", 'A', VALUE, NULL, NULL},
    {"core-spec", 'S', VALUE, NULL, NULL},
    {"distribution", 'm', VALUE, NULL, NULL},
    {"extra-node-info", 'B', VALUE, NULL, NULL},
    {"licenses", 'L', VALUE, NULL, NULL},
    {"no-kill", 'k', JOINED_VALUE, NULL, NULL},
    {"qos", 'q', VALUE, NULL, NULL},
    {"quiet", 'Q', NOTHING, NULL, NULL},
    {"verbose", 'v', NOTHING, NULL, NULL},
};

/* The rest have no letter and no use here. */
static const char *const unused_values[] = {"acctg-freq",
                                            "batch",
                                            "bb",
                                            "bbf",
                                            "cluster",
                                            "cluster-constraint",
                                            "comment",
                                            "container",
                                            "container-id",
                                            "cores-per-socket",
                                            "cpu-freq",
                                            "cpus-per-gpu",
                                            "deadline",
                                            "delay-boot",
                                            "export-file",
                                            "extra",
                                            "gid",
                                            "gpu-bind",
                                            "gpu-freq",
                                            "gpus-per-socket",
                                            "gres-flags",
                                            "hint",
                                            "kill-on-invalid-dep",
                                            "mcs-label",
                                            "mem-bind",
                                            "mem-per-gpu",
                                            "mincpus",
                                            "network",
                                            "ntasks-per-core",
                                            "ntasks-per-gpu",
                                            "ntasks-per-socket",
                                            "power",
                                            "prefer",
                                            "profile",
                                            "reservation",
                                            "segment",
                                            "sockets-per-node",
                                            "switches",
                                            "thread-spec",
                                            "threads-per-core",
                                            "time-min",
                                            "tmp",
                                            "tres-bind",
                                            "tres-per-task",
                                            "uid",
                                            "wait-all-nodes",
                                            "wckey",
                                            "wrap"};
static const char *const unused_flags[] = {
    "contiguous", "get-user-env", "ignore-pbs",   "no-requeue", "oom-kill-step",
    "parsable",   "propagate",    "reboot",       "resv-ports", "spread-job",
    "stepmgr",    "test-only",    "use-min-nodes"};

enum { OPTION_COUNT = COX_COUNT(known) + COX_COUNT(unused_values) + COX_COUNT(unused_flags) };

static struct sbatch_option option_at(size_t index)
{
    if (index < COX_COUNT(known))
        return known[index];
    index -= COX_COUNT(known);
    if (index < COX_COUNT(unused_values))
        return (struct sbatch_option){.name = unused_values[index], .takes = VALUE};
    index -= COX_COUNT(unused_values);
    return (struct sbatch_option){.name = unused_flags[index], .takes = JOINED_VALUE};
}

/* A name may be cut short, as long as it stays the only one. */
static int find_long(const char *name, struct sbatch_option *found, struct cox_error *err)
{
    struct cox_suggestion suggestion = {.typed = name};
    const char *rival = NULL;
    *found = (struct sbatch_option){0};
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        struct sbatch_option option = option_at(i);
        if (!cox_starts_with(option.name, name))
            continue;
        bool exact = cox_streq(option.name, name);
        if (found->name && !exact)
            rival = option.name;
        else
            *found = option;
        if (exact)
            return 0;
    }
    if (rival)
        return cox_fail(err, EINVAL, "'--%s' could be --%s or --%s", name, found->name, rival);
    if (found->name)
        return 0;
    for (size_t i = 0; i < OPTION_COUNT; i++)
        cox_suggestion_offer(&suggestion, option_at(i).name);
    cox_fail(err, EINVAL, "sbatch has no option '--%.80s'", name);
    if (suggestion.nearest)
        return cox_error_hint(err, "did you mean --%s?", suggestion.nearest);
    return cox_error_hint(err, "options of cox's own go on a #COX line; ##SBATCH turns a line off");
}

/* Of a list such as gpu:2,lscratch:10, only the GPUs exist here. */
static int apply_gres(struct cox_directives *directives, const char *list, struct cox_error *err)
{
    char *copy = cox_strdup(list);
    int result = 0;
    for (char *rest = copy; rest && result == 0;) {
        const char *item = strsep(&rest, ",");
        if (cox_streq(item, "gpu") || cox_starts_with(item, "gpu:") || cox_streq(item, "none"))
            result = cox_settings_set(directives->settings, "gres", item, err);
        else
            cox_directive_ignore(directives, "--gres", item, COX_OTHER_MACHINE);
    }
    free(copy);
    return result;
}

/* A script for both engines says the same twice, in terms that must not be multiplied together. */
static void drop_pbs_shape(struct cox_directives *directives, const char *key)
{
    struct cox_settings *settings = directives->settings;
    if (!directives->pbs_shape || (!cox_starts_with(key, "ntasks") && !cox_streq(key, "nodes") &&
                                   !cox_streq(key, "cpus_per_task")))
        return;
    directives->pbs_shape = false;
    settings->ntasks = settings->ntasks_per_node = settings->nodes = 0;
    settings->spec->cpus_per_rank = 1;
}

static int apply_option(struct cox_directives *directives, const struct sbatch_option *option,
                        const char *spelling, const char *value, struct cox_error *err)
{
    struct cox_settings *settings = directives->settings;
    if (option->takes == NOTHING && value)
        return cox_fail(err, EINVAL, "%s takes no value", spelling);
    if (option->takes == VALUE && !value)
        return cox_fail(err, EINVAL, "%s needs a value", spelling);
    if (!option->key) {
        cox_directive_ignore(directives, spelling, value,
                             option->why ? option->why : COX_NO_MEANING);
        return 0;
    }
    drop_pbs_shape(directives, option->key);
    int result = cox_streq(option->key, "gres")
                     ? apply_gres(directives, value ? value : "", err)
                     : cox_settings_set(settings, option->key, value ? value : "", err);
    /* Scripts are copied with a blank left for the address, and must still run. */
    if (result < 0 && cox_starts_with(option->name, "mail-"))
        cox_directive_ignore(directives, spelling, value, err->message);
    else if (result < 0)
        return cox_error_prefix(err, "%s", spelling);
    if (cox_streq(option->name, "gpus-per-task"))
        settings->gpus_per = COX_PER_RANK;
    else if (cox_streq(option->name, "nodes"))
        cox_directive_wish_hosts(directives);
    return 0;
}

/* `*rest` is the words that follow, of which the option may take one. */
static int apply_long(struct cox_directives *directives, const char *word, char *const **rest,
                      struct cox_error *err)
{
    size_t length = strcspn(word, "=");
    char *spelling = cox_memdup(word, length);
    struct sbatch_option option;
    int result = find_long(spelling + 2, &option, err);
    const char *value = word[length] ? word + length + 1 : NULL;
    if (!value && option.takes == VALUE && **rest)
        value = *(*rest)++;
    if (result == 0 && cox_streq(value, "="))
        result = cox_directive_stray(value, err);
    if (result == 0)
        result = apply_option(directives, &option, spelling, value, err);
    free(spelling);
    return result;
}

static int apply_short(struct cox_directives *directives, const char *word, char *const **rest,
                       struct cox_error *err)
{
    for (const char *at = word + 1; *at; at++) {
        const struct sbatch_option *option = known;
        while (option < known + COX_COUNT(known) && option->letter != *at)
            option++;
        if (option == known + COX_COUNT(known))
            return cox_fail(err, EINVAL, "sbatch has no option '%.80s'", word);
        const char spelling[] = {'-', *at, '\0'};
        if (option->takes == VALUE) {
            const char *value = at[1] ? at + 1 : **rest;
            *rest += !at[1] && value;
            return apply_option(directives, option, spelling, value, err);
        }
        if (apply_option(directives, option, spelling, NULL, err) < 0)
            return -1;
    }
    return 0;
}

int cox_sbatch_apply(struct cox_directives *directives, const struct cox_strv *words,
                     struct cox_error *err)
{
    for (char *const *rest = words->items; rest && *rest;) {
        const char *word = *rest++;
        if (cox_streq(word, "hetjob") || cox_streq(word, "packjob")) {
            cox_fail(err, EINVAL, "heterogeneous jobs are not supported");
            return cox_error_hint(err, "ask for all the ranks, and use srun -n 1 a : -n 3 b");
        }
        if (word[0] != '-' || !word[strspn(word, "-")])
            return cox_directive_stray(word, err);
        if ((word[1] == '-' ? apply_long : apply_short)(directives, word, &rest, err) < 0)
            return -1;
    }
    return 0;
}

int cox_sbatch_apply_env(struct cox_settings *settings, const struct cox_strv *env,
                         struct cox_error *err)
{
    static const char *const variables[][2] = {{"SBATCH_ARRAY_INX", "array"},
                                               {"SBATCH_ERROR", "error"},
                                               {"SBATCH_EXCLUSIVE", "exclusive"},
                                               {"SBATCH_EXPORT", "export"},
                                               {"SBATCH_GPUS", "gpus"},
                                               {"SBATCH_GRES", "gres"},
                                               {"SBATCH_INPUT", "input"},
                                               {"SBATCH_JOB_NAME", "job_name"},
                                               {"SBATCH_MEM_PER_CPU", "mem_per_cpu"},
                                               {"SBATCH_MEM_PER_NODE", "mem"},
                                               {"SBATCH_OPEN_MODE", "open_mode"},
                                               {"SBATCH_OUTPUT", "output"},
                                               {"SBATCH_SIGNAL", "signal"},
                                               {"SBATCH_TIMELIMIT", "time"}};
    for (size_t i = 0; i < COX_COUNT(variables); i++) {
        const char *value = cox_env_get(env, variables[i][0]);
        if (value && *value && cox_settings_set(settings, variables[i][1], value, err) < 0)
            return cox_error_prefix(err, "the variable %s", variables[i][0]);
    }
    return 0;
}
