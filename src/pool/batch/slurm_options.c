/* Only the options that bear on a pilot are understood. The rest are sbatch's to judge. */
#include "pool/batch/slurm.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COUNT = 1000000 };

struct option {
    const char *name;
    char letter;
    bool flag;
    const char *refusal; /* why it cannot be given, or NULL */
};

static const char names_it[] = "a pilot is found by the name that cox gives it";
static const char logs_it[] = "cox reads a pilot's log where it has put it";
static const char runs_once[] = "each pilot is one job, which runs once";

static const struct option known[] = {
    {"job-name", 'J', false, names_it},
    {"output", 'o', false, logs_it},
    {"error", 'e', false, logs_it},
    {"array", 'a', false, runs_once},
    {"requeue", 0, true, runs_once},
    {"wrap", 0, false, "a pilot runs cox's agent"},
    {"wait", 'W', true, "sbatch must return at once"},
    {"test-only", 0, true, "`cox pool add --dry-run` shows what would be submitted"},
    {"signal", 0, false, "give --signal to `cox submit`, and the task gets it in time"},
    {"time-min", 0, false, "a pilot must last as long as the work that it was asked for"},
    {"clusters", 'M', false, NULL},
    {"partition", 'p', false, NULL},
    {"account", 'A', false, NULL},
    {"qos", 'q', false, NULL},
    {"constraint", 'C', false, NULL},
    {"reservation", 0, false, NULL},
    {"time", 't', false, NULL},
    {"nodes", 'N', false, NULL},
    {"ntasks", 'n', false, NULL},
    {"ntasks-per-node", 0, false, NULL},
    {"cpus-per-task", 'c', false, NULL},
    {"cpus-per-gpu", 0, false, NULL},
    {"exclusive", 0, true, NULL},
    {"mem", 0, false, NULL},
    {"mem-per-cpu", 0, false, NULL},
    {"mem-per-gpu", 0, false, NULL},
    {"gres", 0, false, NULL},
    {"gpus", 'G', false, NULL},
    {"gpus-per-node", 0, false, NULL},
    {"gpus-per-task", 0, false, NULL},
};

/* sbatch takes the start of a long name for the whole, and an exact name before any other. */
static const struct option *find_long(const char *name, size_t length)
{
    const struct option *found = NULL;
    for (const struct option *option = known; option < known + COX_COUNT(known); option++) {
        if (strncmp(option->name, name, length) != 0)
            continue;
        if (!option->name[length])
            return option;
        found = found ? found : option;
    }
    return length > 2 ? found : NULL;
}

/* The option at `*at`, or NULL for one that we do not know. Moves on past its value. */
static const struct option *next_option(const struct cox_strv *words, size_t *at,
                                        const char **value)
{
    const char *word = words->items[(*at)++];
    const struct option *option = NULL;
    *value = NULL;
    if (cox_starts_with(word, "--")) {
        size_t length = strcspn(word + 2, "=");
        option = find_long(word + 2, length);
        *value = word[2 + length] ? word + 3 + length : NULL;
    } else if (word[0] == '-' && word[1]) {
        for (size_t i = 0; i < COX_COUNT(known); i++)
            option = known[i].letter == word[1] ? &known[i] : option;
        *value = word[2] ? word + 2 : NULL;
    }
    if (option && !*value)
        *value = option->flag || *at == words->count ? "" : words->items[(*at)++];
    return option;
}

const char *cox_slurm_option(const struct cox_strv *options, const char *name)
{
    const char *last = NULL;
    for (size_t at = 0; at < options->count;) {
        const char *value = NULL;
        const struct option *option = next_option(options, &at, &value);
        if (option && cox_streq(option->name, name))
            last = value;
    }
    return last;
}

/* "4" or "a100:4"; one with no count is 1. */
static int64_t typed_count(const char *text)
{
    const char *colon = strrchr(text, ':');
    int64_t count = 1;
    cox_parse_int(colon ? colon + 1 : text, 0, MAX_COUNT, &count);
    return count;
}

int64_t cox_slurm_gres_gpus(const char *gres)
{
    int64_t count = 0;
    char *copy = cox_strdup(gres);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        item[strcspn(item, "(")] = '\0';
        if (cox_streq(item, "gpu") || cox_starts_with(item, "gpu:"))
            count += typed_count(item);
    }
    free(copy);
    return count;
}

/* Of MIN-MAX, the first. It stays 0 if the option is not given. */
static int read_count(const struct cox_strv *options, const char *name, int64_t *count,
                      struct cox_error *err)
{
    char *text = cox_strdup(cox_slurm_option(options, name));
    if (!text)
        return 0;
    text[strcspn(text, "-")] = '\0';
    bool good = cox_parse_int(text, 1, MAX_COUNT, count);
    free(text);
    return good ? 0
                : cox_fail(err, EINVAL, "sbatch's --%s takes a count, not '%.100s'", name,
                           cox_slurm_option(options, name));
}

static int read_cpus(const struct cox_strv *options, struct cox_batch_size *fixed,
                     struct cox_error *err)
{
    int64_t tasks = 0;
    int64_t on_node = 0;
    int64_t each = 0;
    if (read_count(options, "nodes", &fixed->nodes, err) < 0 ||
        read_count(options, "ntasks", &tasks, err) < 0 ||
        read_count(options, "ntasks-per-node", &on_node, err) < 0 ||
        read_count(options, "cpus-per-task", &each, err) < 0)
        return -1;
    if (tasks && !fixed->nodes) /* left alone, Slurm could scatter them over any number */
        fixed->nodes = on_node ? (tasks + on_node - 1) / on_node : 1;
    if (tasks && !on_node)
        on_node = COX_MAX(tasks / fixed->nodes, 1);
    if (on_node || each)
        fixed->each.cpus = COX_MAX(on_node, 1) * COX_MAX(each, 1);
    if (cox_streq(cox_slurm_option(options, "exclusive"), "") ||
        cox_slurm_option(options, "cpus-per-gpu"))
        fixed->each.cpus = -1;
    return 0;
}

static int read_memory(const struct cox_strv *options, struct cox_resources *each,
                       struct cox_error *err)
{
    const char *whole = cox_slurm_option(options, "mem");
    const char *per_cpu = cox_slurm_option(options, "mem-per-cpu");
    int64_t bytes = 0;
    if (!whole && !per_cpu && !cox_slurm_option(options, "mem-per-gpu"))
        return 0;
    const char *text = whole ? whole : per_cpu;
    if (text && !cox_streq(text, "0") && cox_size_parse(text, &bytes, err) < 0)
        return cox_error_prefix(err, "sbatch's --mem");
    if (!whole && __builtin_mul_overflow(bytes, each->cpus, &bytes))
        bytes = 0;
    each->mem_bytes = bytes > 0 ? bytes : -1;
    return 0;
}

static int64_t read_gpus(const struct cox_strv *options, int64_t nodes)
{
    const char *gres = cox_slurm_option(options, "gres");
    const char *on_node = cox_slurm_option(options, "gpus-per-node");
    const char *in_all = cox_slurm_option(options, "gpus");
    if (on_node)
        return typed_count(on_node);
    if (in_all)
        return COX_MAX(typed_count(in_all) / COX_MAX(nodes, 1), 1);
    if (cox_slurm_option(options, "gpus-per-task"))
        return -1;
    return gres ? cox_slurm_gres_gpus(gres) : 0;
}

static int check_words(const struct cox_strv *options, struct cox_error *err)
{
    bool may_be_value = false;
    for (size_t at = 0; at < options->count;) {
        const char *word = options->items[at];
        const char *value = NULL;
        const struct option *option = next_option(options, &at, &value);
        if (option && option->refusal) {
            cox_fail(err, EINVAL, "a pool cannot have sbatch's --%s", option->name);
            return cox_error_hint(err, "leave it out: %s", option->refusal);
        }
        /* sbatch would take the first of our options for it. */
        if (option && !option->flag && !*value && word == options->items[options->count - 1] &&
            !strchr(word, '='))
            return cox_fail(err, EINVAL, "sbatch's --%s needs a value", option->name);
        /* sbatch would take it for the script, and not run ours. */
        if (cox_streq(word, "--") || cox_streq(word, ":") || (word[0] != '-' && !may_be_value)) {
            cox_fail(err, EINVAL, "'%.100s' is not an option of sbatch", word);
            return cox_error_hint(err,
                                  "what follows `--` is passed on, as in `-- -p long -t 8:00:00`");
        }
        may_be_value = word[0] == '-' && !option && !value;
    }
    return 0;
}

int cox_slurm_read_options(const struct cox_strv *options, struct cox_batch_size *fixed,
                           struct cox_error *err)
{
    enum { MINUTE_MS = 60000 };
    *fixed = (struct cox_batch_size){0};
    if (check_words(options, err) < 0 || read_cpus(options, fixed, err) < 0 ||
        read_memory(options, &fixed->each, err) < 0)
        return -1;
    fixed->each.gpus = read_gpus(options, fixed->nodes);
    const char *time = cox_slurm_option(options, "time");
    int64_t time_ms = 0;
    if (time && cox_duration_parse(time, &time_ms, err) < 0)
        return cox_error_prefix(err, "sbatch's --time");
    if (time)
        fixed->time_ms = time_ms ? (time_ms + MINUTE_MS - 1) / MINUTE_MS * MINUTE_MS : -1;
    return 0;
}
