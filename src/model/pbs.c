/* The words of a #PBS line, in the spellings of both PBS Pro and Torque. Their units are not
 * Slurm's: a bare time is seconds, and a bare size is bytes. */
#include "model/directives.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/pbs_units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* What a select= or nodes= list adds up to. Reals cannot overflow. */
struct totals {
    double hosts, ranks, cpus, gpus, mem_bytes;
};

struct chunk {
    uint32_t count, ranks, cpus, gpus;
    int64_t mem_bytes;
};

/* One NAME=VALUE of a chunk. */
static int read_chunk_part(struct cox_directives *directives, const char *part, struct chunk *chunk,
                           struct cox_error *err)
{
    const char *value = part + strcspn(part, "=");
    value += *value == '=';
    if (cox_starts_with(part, "ncpus="))
        return cox_count_parse(value, 0, COX_MAX_CPUS, &chunk->cpus, err);
    if (cox_starts_with(part, "mpiprocs=") || cox_starts_with(part, "ppn="))
        return cox_count_parse(value, 0, COX_MAX_RANKS, &chunk->ranks, err);
    if (cox_starts_with(part, "ngpus=") || cox_starts_with(part, "gpus="))
        return cox_count_parse(value, 0, COX_MAX_GPUS, &chunk->gpus, err);
    if (cox_starts_with(part, "mem="))
        return cox_pbs_size_parse(value, &chunk->mem_bytes, err);
    if (cox_starts_with(part, "ompthreads=")) {
        uint32_t threads = 0;
        if (cox_count_parse(value, 1, COX_MAX_CPUS, &threads, err) < 0)
            return -1;
        cox_env_set(&directives->settings->spec->env, "OMP_NUM_THREADS", value);
        return 0;
    }
    cox_directive_ignore(directives, "-l", part, COX_OTHER_MACHINE);
    return 0;
}

/* [COUNT:]NAME=VALUE:NAME=VALUE... */
static int add_chunk(struct cox_directives *directives, char *rest, struct totals *totals,
                     struct cox_error *err)
{
    struct chunk chunk = {.count = 1, .ranks = 1, .cpus = 1};
    if (!isalpha((unsigned char)*rest) &&
        cox_count_parse(strsep(&rest, ":"), 1, COX_MAX_HOSTS, &chunk.count, err) < 0)
        return -1;
    while (rest) {
        if (read_chunk_part(directives, strsep(&rest, ":"), &chunk, err) < 0)
            return -1;
    }
    double count = chunk.count;
    totals->hosts += count;
    totals->ranks += count * chunk.ranks;
    totals->cpus += count * COX_MAX(chunk.cpus, chunk.ranks);
    totals->gpus += count * chunk.gpus;
    totals->mem_bytes += count * (double)chunk.mem_bytes;
    return 0;
}

static int apply_chunks(struct cox_directives *directives, char *rest, struct cox_error *err)
{
    struct totals totals = {0};
    while (rest) {
        if (add_chunk(directives, strsep(&rest, "+"), &totals, err) < 0)
            return -1;
    }
    if (totals.hosts > COX_MAX_HOSTS || totals.cpus > COX_MAX_CPUS || totals.gpus > COX_MAX_GPUS ||
        totals.mem_bytes > 0x1p60)
        return cox_fail(err, E2BIG, "it is over the limits of one task");
    struct cox_settings *settings = directives->settings;
    uint32_t ranks = COX_MAX((uint32_t)totals.ranks, 1);
    directives->pbs_shape = true;
    /* As a count for each host where they are alike, so that --ntasks-per-node can replace it. */
    settings->nodes = (uint32_t)totals.hosts;
    bool alike = ranks % settings->nodes == 0;
    settings->ntasks = alike ? 0 : ranks;
    settings->ntasks_per_node = alike ? ranks / settings->nodes : 0;
    settings->spec->max_nodes = 0;
    settings->per_node_foreign = true;
    settings->spec->cpus_per_rank = COX_MAX(((uint32_t)totals.cpus + ranks - 1) / ranks, 1);
    if (totals.gpus > 0) {
        settings->spec->gpus = (uint32_t)totals.gpus;
        settings->gpus_per = COX_PER_TASK;
    }
    if (totals.mem_bytes > 0) {
        settings->spec->mem_bytes = (int64_t)totals.mem_bytes;
        settings->mem_per = COX_PER_TASK;
    }
    cox_directive_wish_hosts(directives);
    return 0;
}

static int apply_resource(struct cox_directives *directives, char *item, struct cox_error *err)
{
    static const char *const counts[][2] = {
        {"ncpus=", "cpus_per_task"}, {"procs=", "ntasks"}, {"ngpus=", "gpus"}, {"gpus=", "gpus"}};
    struct cox_settings *settings = directives->settings;
    char *value = item + strcspn(item, "=");
    value += *value == '=';
    directives->pbs_shape |= cox_starts_with(item, "ncpus=") || cox_starts_with(item, "procs=");
    if (cox_starts_with(item, "select=") || cox_starts_with(item, "nodes="))
        return apply_chunks(directives, value, err);
    if (cox_starts_with(item, "walltime="))
        return cox_pbs_time_parse(value, &settings->spec->time_limit_ms, err);
    if (cox_starts_with(item, "mem=") || cox_starts_with(item, "pmem=")) {
        settings->mem_per = *item == 'p' ? COX_PER_CPU : COX_PER_TASK;
        return cox_pbs_size_parse(value, &settings->spec->mem_bytes, err);
    }
    for (size_t i = 0; i < COX_COUNT(counts); i++) {
        if (cox_starts_with(item, counts[i][0]))
            return cox_settings_set(settings, counts[i][1], value, err);
    }
    cox_directive_ignore(directives, "-l", item, COX_NO_MEANING);
    return 0;
}

static int apply_resources(struct cox_directives *directives, const char *list,
                           struct cox_error *err)
{
    char *copy = cox_strdup(list);
    int result = 0;
    for (char *rest = copy; rest && result == 0;) {
        char *item = strsep(&rest, ",");
        result = *item ? apply_resource(directives, item, err) : 0;
    }
    free(copy);
    return result;
}

/* [HOST:]PATH, in which a few variables are understood. */
static int apply_path(struct cox_settings *settings, const char *key, const char *value,
                      struct cox_error *err)
{
    static const char *const variables[][2] = {{"^array_index^", "%a"},   {"$PBS_ARRAYID", "%a"},
                                               {"${PBS_ARRAYID}", "%a"},  {"$PBS_JOBID", "%j"},
                                               {"${PBS_JOBID}", "%j"},    {"$PBS_JOBNAME", "%x"},
                                               {"${PBS_JOBNAME}", "%x"},  {"$PBS_O_WORKDIR", "."},
                                               {"${PBS_O_WORKDIR}", "."}, {"%", "%%"}};
    size_t host = strcspn(value, ":/");
    struct cox_buf pattern = {0};
    for (const char *at = value[host] == ':' ? value + host + 1 : value; *at;) {
        size_t i = 0;
        while (i < COX_COUNT(variables) && !cox_starts_with(at, variables[i][0]))
            i++;
        bool known = i < COX_COUNT(variables);
        cox_buf_add(&pattern, known ? variables[i][1] : at, known ? strlen(variables[i][1]) : 1);
        at += known ? strlen(variables[i][0]) : 1;
    }
    int result = cox_settings_set(settings, key, cox_buf_str(&pattern), err);
    cox_buf_free(&pattern);
    return result;
}

static int apply_join(struct cox_directives *directives, const char *value, struct cox_error *err)
{
    if (cox_streq(value, "oe"))
        directives->pbs_join = COX_JOIN_IN_OUTPUT;
    else if (cox_streq(value, "eo"))
        directives->pbs_join = COX_JOIN_IN_ERROR;
    else if (cox_streq(value, "n"))
        directives->pbs_join = COX_JOIN_NONE;
    else
        return cox_fail(err, EINVAL, "'%.80s' is none of oe, eo and n", value);
    return 0;
}

/* The job has the whole environment anyway, so -v only adds to it. */
static int apply_variables(struct cox_settings *settings, const char *value, struct cox_error *err)
{
    char *list = cox_strdupf("%s,%s", settings->export ? settings->export : "ALL", value);
    int result = cox_settings_set(settings, "export", list, err);
    free(list);
    return result;
}

static int apply_attribute(struct cox_directives *directives, const char *value,
                           struct cox_error *err)
{
    const char *equals = strchr(value, '=');
    if (equals && cox_starts_with(value, "depend="))
        return cox_settings_set(directives->settings, "dependency", equals + 1, err);
    if (equals && cox_starts_with(value, "max_run_subjobs="))
        return cox_settings_set(directives->settings, "max_running", equals + 1, err);
    cox_directive_ignore(directives, "-W", value, COX_NO_MEANING);
    return 0;
}

/* With -M alone, mail is sent on a failure, as under PBS. */
static void apply_mail(struct cox_directives *directives, const char *spelling, const char *value)
{
    struct cox_notice_wishes *wishes = &directives->settings->notices;
    struct cox_error flaw;
    bool is_when = spelling[1] == 'm';
    directives->pbs_mail |= is_when;
    if ((is_when ? cox_occasions_parse_pbs(value, &wishes->mail_occasions, &flaw)
                 : cox_notice_wishes_mail(wishes, value, &flaw)) < 0)
        cox_directive_ignore(directives, spelling, value, flaw.message);
    else if (!directives->pbs_mail)
        wishes->mail_occasions = COX_ON_FAIL;
}

static const char *why_ignored(char letter)
{
    switch (letter) {
    case 'q':
        return COX_OTHER_MACHINE;
    case 'a':
        return COX_NO_START_TIME;
    case 'S':
        return "the #! line chooses the shell";
    default:
        return COX_NO_MEANING;
    }
}

static int apply_option(struct cox_directives *directives, const char *spelling, const char *value,
                        struct cox_error *err)
{
    struct cox_settings *settings = directives->settings;
    switch (spelling[1]) {
    case 'l':
        return apply_resources(directives, value, err);
    case 'N':
        return cox_settings_set(settings, "job_name", value, err);
    case 'o':
        return apply_path(settings, "output", value, err);
    case 'e':
        return apply_path(settings, "error", value, err);
    case 'j':
        return apply_join(directives, value, err);
    case 'J':
    case 't':
        directives->torque_array = spelling[1] == 't';
        return cox_settings_set(settings, "array", value, err);
    case 'd':
    case 'w':
        return cox_settings_set(settings, "chdir", value, err);
    case 'p':
        return cox_settings_set(settings, "priority", value + (*value == '+'), err);
    case 'v':
        return apply_variables(settings, value, err);
    case 'm':
    case 'M':
        apply_mail(directives, spelling, value);
        return 0;
    case 'W':
        return apply_attribute(directives, value, err);
    default:
        cox_directive_ignore(directives, spelling, value, why_ignored(spelling[1]));
        return 0;
    }
}

int cox_pbs_apply(struct cox_directives *directives, const struct cox_strv *words,
                  struct cox_error *err)
{
    static const char flags[] = "fGhInVxXz";
    static const char valued[] = "aAbcCdDeFjJkKlLmMNopPqrRStTuvwW";
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (word[0] != '-' || !word[1])
            return cox_directive_stray(word, err);
        const char spelling[] = {'-', word[1], '\0'};
        if (cox_streq(word, "-h")) {
            directives->settings->spec->hold = true;
        } else if (strchr(flags, word[1]) && !word[2]) {
            if (word[1] != 'V') /* which asks for what every job gets */
                cox_directive_ignore(directives, word, NULL, COX_NO_MEANING);
        } else if (!strchr(valued, word[1])) {
            return cox_fail(err, EINVAL, "qsub has no option '%.80s'", word);
        } else if (!word[2] && i + 1 == words->count) {
            return cox_fail(err, EINVAL, "%s needs a value", word);
        } else if (apply_option(directives, spelling, word[2] ? word + 2 : words->items[++i],
                                err)) {
            return cox_error_prefix(err, "%s", spelling);
        }
    }
    return 0;
}
