/* A pilot's qsub. The user's options are passed on, except that every -l is joined with ours into
 * one, and a select= or nodes= of one kind of node gains what it leaves unsaid. */
#include "pool/batch/pbs.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/pbs_units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define FLAGS "EfGhInVxXz" /* the letters that take no value */

static const struct {
    const char *letters, *why;
} refused[] = {
    {"N", "a pilot is found by the name that cox gives it"},
    {"oejk", "cox reads a pilot's log where it has put it"},
    {"Jtr", "each pilot is one job, which runs once"},
    {"IxF", "a pilot runs cox's agent"},
    {"z", "cox needs the job's id"},
};

/* The letter of the option at `*at`, or 0 for a word that is none. Moves on past its value. */
static char next_option(const struct cox_strv *words, size_t *at, const char **value)
{
    const char *word = words->items[(*at)++];
    *value = "";
    if (word[0] != '-' || !word[1] || word[1] == '-')
        return 0;
    if (word[2] || strchr(FLAGS, word[1]))
        *value = word + 2;
    else if (*at < words->count)
        *value = words->items[(*at)++];
    return word[1];
}

const char *cox_pbs_queue(const struct cox_strv *options)
{
    const char *queue = NULL;
    const char *value = NULL;
    for (size_t at = 0; at < options->count;)
        queue = next_option(options, &at, &value) == 'q' ? value : queue;
    return queue;
}

static void list_resources(const struct cox_strv *options, struct cox_strv *resources)
{
    const char *value = NULL;
    for (size_t at = 0; at < options->count;) {
        char *list = next_option(options, &at, &value) == 'l' ? cox_strdup(value) : NULL;
        for (char *rest = list, *item; (item = strsep(&rest, ","));)
            cox_strv_add(resources, item);
        free(list);
    }
}

static int add_count(const char *text, int64_t *sum, struct cox_error *err)
{
    int64_t count = 0;
    if (!cox_parse_int(text, 0, COX_PBS_MAX_COUNT, &count))
        return cox_fail(err, EINVAL, "'%.80s' is not a count", text);
    *sum += count;
    return 0;
}

int cox_pbs_read_chunk(const char *chunk, struct cox_resources *each, struct cox_error *err)
{
    int result = 0;
    char *copy = cox_strdup(chunk);
    for (char *rest = copy, *value; result == 0 && (value = strsep(&rest, ":"));) {
        const char *name = strsep(&value, "=");
        int64_t bytes = 0;
        if (value &&
            (cox_streq(name, "ncpus") || cox_streq(name, "ppn") || cox_streq(name, "procs")))
            result = add_count(value, &each->cpus, err);
        else if (value && (cox_streq(name, "ngpus") || cox_streq(name, "gpus")))
            result = add_count(value, &each->gpus, err);
        else if (value && cox_streq(name, "mem") &&
                 (result = cox_pbs_size_parse(value, &bytes, err)) == 0)
            each->mem_bytes += COX_MIN(bytes, COX_PBS_MAX_BYTES - each->mem_bytes);
    }
    free(copy);
    return result;
}

/* A chunk with no count leaves that to us, but one of nodes= then names a host. */
static int read_shape(const char *shape, bool select, struct cox_batch_size *fixed,
                      struct cox_error *err)
{
    bool mixed = strchr(shape, '+') != NULL;
    for (const char *chunk = shape; chunk; chunk = strchr(chunk, '+')) {
        chunk += *chunk == '+';
        char *end = NULL;
        int64_t count = *chunk == '+' ? 0 : strtoll(chunk, &end, 10);
        bool counted = count > 0 && count <= COX_PBS_MAX_COUNT && strchr(":+", *end);
        fixed->nodes += counted ? count : mixed || !select;
    }
    if (!mixed)
        return cox_pbs_read_chunk(shape, &fixed->each, err);
    fixed->each = (struct cox_resources){-1, -1, -1};
    return 0;
}

/* Without a shape, what is asked for the whole job makes it one of a single node. */
static int read_resources(const struct cox_strv *resources, struct cox_batch_size *fixed,
                          struct cox_error *err)
{
    const char *select = cox_env_get(resources, "select");
    const char *shape = select ? select : cox_env_get(resources, "nodes");
    const char *walltime = cox_env_get(resources, "walltime");
    if ((walltime && cox_pbs_time_parse(walltime, &fixed->time_ms, err) < 0) ||
        (shape && read_shape(shape, select != NULL, fixed, err) < 0))
        return -1;
    struct cox_resources whole = {0};
    for (size_t i = 0; i < resources->count; i++) {
        if (!strchr(resources->items[i], ':') &&
            cox_pbs_read_chunk(resources->items[i], &whole, err) < 0)
            return -1;
    }
    if (!shape && (whole.cpus || whole.mem_bytes || whole.gpus))
        *fixed = (struct cox_batch_size){1, whole, fixed->time_ms};
    else if (whole.mem_bytes)
        fixed->each.mem_bytes = whole.mem_bytes / COX_MAX(fixed->nodes, 1);
    else if (cox_env_get(resources, "pmem"))
        fixed->each.mem_bytes = -1;
    return 0;
}

static int check_option(char letter, const char *word, const char *value, struct cox_error *err)
{
    if (!letter || (!*value && !strchr(FLAGS, letter))) {
        cox_fail(err, EINVAL,
                 letter ? "qsub's %s needs a value" : "'%.100s' is not an option of qsub", word);
        return cox_error_hint(err, "what follows `--` is passed on, as in "
                                   "`-- -q long -l walltime=8:00:00`");
    }
    if (letter == 'W' && strstr(value, "block="))
        return cox_fail(err, EINVAL,
                        "a pool cannot have qsub's -W block: qsub must return at once");
    for (size_t i = 0; i < COX_COUNT(refused); i++) {
        if (strchr(refused[i].letters, letter)) {
            cox_fail(err, EINVAL, "a pool cannot have qsub's -%c", letter);
            return cox_error_hint(err, "leave it out: %s", refused[i].why);
        }
    }
    return 0;
}

int cox_pbs_read_options(const struct cox_strv *options, struct cox_batch_size *fixed,
                         struct cox_error *err)
{
    *fixed = (struct cox_batch_size){0};
    for (size_t at = 0; at < options->count;) {
        const char *word = options->items[at];
        const char *value = NULL;
        char letter = next_option(options, &at, &value);
        if (check_option(letter, word, value, err) < 0)
            return -1;
    }
    struct cox_strv resources = {0};
    list_resources(options, &resources);
    int result = read_resources(&resources, fixed, err);
    cox_strv_free(&resources);
    return result < 0 ? cox_error_prefix(err, "qsub's -l") : 0;
}

static void add_part(struct cox_buf *list, const char *before, int64_t count, const char *unit)
{
    if (count > 0)
        cox_buf_addf(list, "%s%lld%s", before, (long long)count, unit);
}

static int64_t mib_of(int64_t bytes)
{
    return (bytes + (1 << 20) - 1) >> 20;
}

/* `size` has only what `fixed` lacks. */
static void add_shape(const struct cox_strv *resources, bool pro,
                      const struct cox_batch_size *fixed, const struct cox_batch_size *size,
                      struct cox_buf *list)
{
    const char *select = cox_env_get(resources, "select");
    const char *named = cox_env_get(resources, "nodes");
    int64_t nodes = COX_MAX(fixed->nodes ? fixed->nodes : size->nodes, 1);
    int64_t mib = mib_of(size->each.mem_bytes);
    if (!select && !named && fixed->nodes && (pro || fixed->each.cpus)) {
        add_part(list, ",ncpus=", size->each.cpus, "");
        add_part(list, ",mem=", mib, "mb");
        add_part(list, pro ? ",ngpus=" : ",gpus=", size->each.gpus, "");
    } else if (select || (pro && !named)) {
        cox_buf_add_str(list, ",select=");
        add_part(list, "", select && fixed->nodes ? 0 : nodes, select ? ":" : "");
        cox_buf_add_str(list, select ? select : "");
        add_part(list, ":ncpus=", size->each.cpus, "");
        add_part(list, ":mem=", mib, "mb");
        add_part(list, ":ngpus=", size->each.gpus, "");
        if (nodes > 1 && !cox_env_get(resources, "place"))
            cox_buf_add_str(list, ",place=scatter");
    } else {
        cox_buf_addf(list, ",nodes=%s", named ? named : "");
        add_part(list, "", named ? 0 : nodes, "");
        add_part(list, ":ppn=", size->each.cpus, "");
        add_part(list, ":gpus=", size->each.gpus, "");
        add_part(list, ",mem=", mib * nodes, "mb");
    }
}

static void add_resources(const struct cox_engine_setup *setup, const struct cox_batch_size *size,
                          struct cox_errand *errand)
{
    struct cox_strv resources = {0};
    struct cox_batch_size fixed = {0};
    struct cox_buf list = {0};
    list_resources(setup->options, &resources);
    read_resources(&resources, &fixed, &(struct cox_error){0});
    for (size_t i = 0; i < resources.count; i++) {
        const char *item = resources.items[i];
        if (!cox_starts_with(item, "select=") && !cox_starts_with(item, "nodes="))
            cox_buf_addf(&list, ",%s", item);
    }
    add_shape(&resources, cox_pbs_is(setup->facts, "pro"), &fixed, size, &list);
    long long seconds = (size->time_ms + 999) / 1000;
    if (seconds)
        cox_buf_addf(&list, ",walltime=%02lld:%02lld:%02lld", seconds / 3600, seconds / 60 % 60,
                     seconds % 60);
    if (list.size)
        cox_errand_add_words(errand, "-l", list.data + 1, NULL);
    cox_buf_free(&list);
    cox_strv_free(&resources);
}

/* PBS brings a job's output only after its end, so the script writes the log itself. */
static void add_script(const struct cox_pilot_request *request, struct cox_errand *errand)
{
    struct cox_buf script = {0};
    cox_buf_add_str(&script, "#!/bin/sh\ncd ");
    cox_text_shell_quote(&script, request->dir);
    cox_buf_add_str(&script, " || exit\nexec >>log 2>&1\n");
    cox_pilot_script_line(request, &script);
    cox_errand_add_file(errand, request->dir, "job", script.data)->executable = true;
    cox_buf_free(&script);
}

void cox_pbs_submit(const struct cox_engine_setup *setup, const struct cox_pilot_request *request,
                    struct cox_errand *errand)
{
    add_script(request, errand);
    cox_errand_add_words(errand, "qsub", NULL);
    if (cox_pbs_is(setup->facts, "pro"))
        cox_errand_add_words(errand, "-f", NULL); /* or it leaves a process behind */
    if (!cox_pbs_is(setup->facts, "wrapper"))
        cox_errand_add_words(errand, "-S", "/bin/sh", "-r", "n", "-m", "n", NULL);
    for (size_t at = 0; at < setup->options->count;) {
        size_t first = at;
        const char *value = NULL;
        bool passed_on = next_option(setup->options, &at, &value) != 'l';
        for (; passed_on && first < at; first++)
            cox_strv_add(&errand->argv, setup->options->items[first]);
    }
    add_resources(setup, &request->size, errand);
    cox_errand_add_words(errand, "-N", request->name, "-j", "oe", "-o", "/dev/null", "job", NULL);
}
