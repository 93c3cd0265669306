#include "pool/batch/slurm.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { QUESTION_TIMEOUT_MS = 30000, MAX_COUNT = 1000000, MAX_MIB = 1 << 30 };

/* Not what a job sets for its steps, nor the SBATCH_* that would resize or rename a pilot. */
static bool keeps_variable(const char *entry)
{
    static const char *const kept[] = {
        "SLURM_CONF",         "SLURM_JWT=",          "SLURM_CLUSTERS=",
        "SBATCH_ACCOUNT=",    "SBATCH_QOS=",         "SBATCH_PARTITION=",
        "SBATCH_CONSTRAINT=", "SBATCH_RESERVATION=", "SBATCH_WCKEY="};
    for (size_t i = 0; i < COX_COUNT(kept); i++) {
        if (cox_starts_with(entry, kept[i]))
            return true;
    }
    return false;
}

static void add_option(struct cox_errand *errand, const char *name, const char *value)
{
    if (value)
        cox_strv_take(&errand->argv, cox_strdupf("--%s=%s", name, value));
}

static void add_cluster(const struct cox_engine_setup *setup, struct cox_errand *errand)
{
    add_option(errand, "clusters", cox_slurm_option(setup->options, "clusters"));
}

/* Cuts `line` into `count` fields, the last of which has the rest. False if it has fewer. */
static bool split(char *line, char **fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fields[i] = i + 1 < count ? strsep(&line, "|") : line;
        if (!fields[i])
            return false;
    }
    return true;
}

static void survey(const struct cox_engine_setup *setup, struct cox_errand *errand)
{
    cox_errand_add_words(errand, "sinfo", "--noheader", "--exact", "--format=%P|%D|%c|%m|%l|%G",
                         NULL);
    add_option(errand, "partition", cox_slurm_option(setup->options, "partition"));
    add_cluster(setup, errand);
    errand->timeout_ms = QUESTION_TIMEOUT_MS;
}

static int64_t leading_count(const char *text, int64_t highest)
{
    int64_t count = strtoll(text, NULL, 10);
    return COX_MIN(COX_MAX(count, 0), highest);
}

/* With no partition named, the default one counts; and all do, if there is none. */
static int read_survey(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                       json_t *facts, struct cox_batch_size *most, struct cox_error *err)
{
    if (answer->status)
        return cox_answer_complaint(answer, "sinfo", err);
    struct cox_batch_size sizes[2] = {{0}}; /* of all, and of the default partition */
    char *text = cox_strdup(answer->out);
    char *fields[6] = {0};
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!split(line, fields, COX_COUNT(fields)))
            continue;
        int64_t time_ms = 0;
        if (cox_duration_parse(fields[4], &time_ms, err) < 0 || !time_ms)
            time_ms = INT64_MAX;
        for (size_t i = 0; i <= (size_t)cox_ends_with(fields[0], "*"); i++) {
            struct cox_resources *each = &sizes[i].each;
            sizes[i].nodes += leading_count(fields[1], MAX_COUNT);
            sizes[i].time_ms = COX_MAX(sizes[i].time_ms, time_ms);
            each->cpus = COX_MAX(each->cpus, leading_count(fields[2], MAX_COUNT));
            each->mem_bytes = COX_MAX(each->mem_bytes, leading_count(fields[3], MAX_MIB) << 20);
            each->gpus = COX_MAX(each->gpus, cox_slurm_gres_gpus(fields[5]));
        }
    }
    free(text);
    const char *partition = cox_slurm_option(setup->options, "partition");
    *most = sizes[!partition && sizes[1].nodes];
    most->time_ms = most->time_ms == INT64_MAX ? 0 : most->time_ms;
    if (!sizes[0].each.gpus && sizes[0].nodes)
        most->each.gpus = -1;
    if (most->each.mem_bytes <= 1 << 20) /* as on a site that does not count memory */
        most->each.mem_bytes = 0;
    if (partition && !most->nodes) {
        char *warning = cox_strdupf("sinfo lists no node in the partition '%.100s'", partition);
        cox_json_set_str(facts, "warning", warning);
        free(warning);
    }
    return 0;
}

static void add_size(const struct cox_strv *options, const struct cox_batch_size *size,
                     struct cox_strv *argv)
{
    struct cox_batch_size fixed;
    cox_slurm_read_options(options, &fixed, &(struct cox_error){0});
    if (!cox_slurm_option(options, "nodes"))
        cox_strv_take(argv, cox_strdupf("--nodes=%lld",
                                        (long long)COX_MAX(size->nodes, COX_MAX(fixed.nodes, 1))));
    if (!cox_slurm_option(options, "ntasks") && !cox_slurm_option(options, "ntasks-per-node"))
        cox_strv_add(argv, "--ntasks-per-node=1");
    if (size->each.cpus)
        cox_strv_take(argv, cox_strdupf("--cpus-per-task=%lld", (long long)size->each.cpus));
    if (size->each.mem_bytes)
        cox_strv_take(argv, cox_strdupf("--mem=%lldM",
                                        (long long)((size->each.mem_bytes + (1 << 20) - 1) >> 20)));
    if (size->each.gpus)
        cox_strv_take(argv, cox_strdupf("--gpus-per-node=%lld", (long long)size->each.gpus));
    if (size->time_ms)
        cox_strv_take(argv,
                      cox_strdupf("--time=%lld", (long long)((size->time_ms + 59999) / 60000)));
}

/* Slurm expands a % in the log's whole path, unless that has a backslash, which it then drops. */
static void add_log(const char *dir, struct cox_errand *errand)
{
    struct cox_buf path = {0};
    char special = strchr(dir, '\\') ? '\\' : '%';
    for (; *dir; dir++) {
        cox_buf_add_char(&path, *dir);
        if (*dir == special)
            cox_buf_add_char(&path, special);
    }
    cox_buf_add_str(&path, "/log");
    add_option(errand, "output", path.data);
    cox_buf_free(&path);
}

static void submit(const struct cox_engine_setup *setup, const struct cox_pilot_request *request,
                   struct cox_errand *errand)
{
    struct cox_buf script = {0};
    cox_buf_add_str(&script, "#!/bin/sh\n");
    cox_pilot_script_line(request, &script);
    struct cox_errand_file *file = cox_errand_add_file(errand, request->dir, "job", script.data);
    file->executable = true;
    cox_buf_free(&script);
    cox_errand_add_words(errand, "sbatch", NULL);
    cox_strv_add_all(&errand->argv, setup->options->items);
    add_size(setup->options, &request->size, &errand->argv);
    cox_errand_add_words(errand, "--parsable", "--no-requeue", "--no-kill", NULL);
    add_log(request->dir, errand);
    add_option(errand, "job-name", request->name);
    add_option(errand, "chdir", request->dir);
    cox_strv_add(&errand->argv, file->path);
}

/* ID or ID;CLUSTER, on a line of its own among whatever a site's filter prints. */
static int read_submit(const struct cox_answer *answer, char **id, struct cox_error *err)
{
    if (answer->status)
        return cox_answer_complaint(answer, "sbatch", err);
    const char *found = NULL;
    for (const char *line = answer->out; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        size_t digits = strspn(line, "0123456789");
        found = digits && digits < 20 && strchr(";\n", line[digits]) ? line : found;
    }
    if (!found)
        return cox_fail(err, EPROTO, "sbatch printed no job id, but '%.200s'", answer->out);
    *id = cox_memdup(found, strspn(found, "0123456789"));
    return 0;
}

void cox_slurm_squeue(struct cox_errand *errand)
{
    cox_errand_add_words(errand, "/usr/bin/env", NULL);
    static const char *const filters[] = {"ACCOUNT", "LICENSES", "NAMES", "PARTITION",
                                          "QOS",     "STATES",   "USERS"};
    for (size_t i = 0; i < COX_COUNT(filters); i++)
        cox_strv_take(&errand->argv, cox_strdupf("-uSQUEUE_%s", filters[i]));
    cox_errand_add_words(errand, "SLURM_TIME_FORMAT=%s", "squeue", "--me", "--noheader", "--all",
                         "--states=all", NULL);
    errand->timeout_ms = QUESTION_TIMEOUT_MS;
}

int64_t cox_slurm_time_us(const char *seconds)
{
    int64_t value = 0;
    return cox_parse_int(seconds, 1, INT64_C(1) << 40, &value) ? value * 1000000 : 0;
}

static void query(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                  size_t count, struct cox_errand *errand)
{
    cox_slurm_squeue(errand);
    add_cluster(setup, errand);
    cox_errand_add_words(errand, "--format=%i|%j|%T|%S|%e|%r", NULL);
    struct cox_buf names = {0};
    for (size_t i = 0; i < count; i++)
        cox_buf_addf(&names, "%s%s", i ? "," : "", jobs[i].name);
    add_option(errand, "name", names.data);
    cox_buf_free(&names);
}

static const struct {
    const char *word, *how;
    enum cox_batch_state state;
    bool interrupted;
} states[] = {
    {"PENDING", NULL, COX_BATCH_WAITING, false},
    {"CONFIGURING", NULL, COX_BATCH_WAITING, false},
    {"REQUEUED", NULL, COX_BATCH_WAITING, false},
    {"REQUEUE_HOLD", NULL, COX_BATCH_HELD, false},
    {"COMPLETED", NULL, COX_BATCH_ENDED, false},
    {"FAILED", "failed", COX_BATCH_ENDED, false},
    {"BOOT_FAIL", "failed, since a node did not boot", COX_BATCH_ENDED, false},
    {"OUT_OF_MEMORY", "ran out of memory", COX_BATCH_ENDED, false},
    {"DEADLINE", "missed its deadline", COX_BATCH_ENDED, false},
    {"NODE_FAIL", "lost a node", COX_BATCH_ENDED, true},
    {"CANCELLED", "was cancelled", COX_BATCH_ENDED, true},
    {"TIMEOUT", "reached its time limit", COX_BATCH_ENDED, true},
    {"PREEMPTED", "was pre-empted", COX_BATCH_ENDED, true},
};

static bool is_hopeless(const char *reason)
{
    static const char *const reasons[] = {
        "PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit",      "BadConstraints",
        "InvalidAccount",  "InvalidQOS",         "DependencyNeverSatisfied"};
    for (size_t i = 0; i < COX_COUNT(reasons); i++) {
        if (cox_streq(reason, reasons[i]))
            return true;
    }
    return strstr(reason, "PerJob") != NULL;
}

enum { ID, NAME, STATE, START, END, REASON, FIELD_COUNT };

static void read_row(char *const fields[FIELD_COUNT], struct cox_batch_job *job)
{
    size_t i = 0;
    while (i < COX_COUNT(states) && !cox_streq(states[i].word, fields[STATE]))
        i++;
    const char *reason = cox_streq(fields[REASON], "None") ? NULL : fields[REASON];
    if (!job->id)
        job->id = cox_strdup(fields[ID]);
    job->state = i < COX_COUNT(states) ? states[i].state : COX_BATCH_RUNNING;
    job->start_us = cox_slurm_time_us(fields[START]);
    job->end_us = cox_slurm_time_us(fields[END]);
    if (job->state == COX_BATCH_ENDED) {
        job->interrupted = states[i].interrupted;
        if (states[i].how)
            job->reason = reason && !job->interrupted
                              ? cox_strdupf("%s (%s)", states[i].how, reason)
                              : cox_strdup(states[i].how);
    } else if (job->state != COX_BATCH_RUNNING) {
        job->state = reason && cox_starts_with(reason, "JobHeld") ? COX_BATCH_HELD : job->state;
        job->hopeless = job->state == COX_BATCH_WAITING && reason && is_hopeless(reason);
        job->reason = cox_strdup(reason);
    }
}

static int read_query(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                      struct cox_batch_job *jobs, size_t count, struct cox_error *err)
{
    (void)setup;
    if (answer->status || (!*answer->out && strstr(answer->err, "error")))
        return cox_answer_complaint(answer, "squeue", err);
    if (*answer->out && !cox_ends_with(answer->out, "\n"))
        return cox_fail(err, EPROTO, "squeue's answer was cut short");
    int result = 0;
    char *text = cox_strdup(answer->out);
    char *fields[FIELD_COUNT] = {0};
    for (char *rest = text, *line; !result && (line = strsep(&rest, "\n"));) {
        if (!*line || cox_starts_with(line, "CLUSTER: "))
            continue;
        if (!split(line, fields, FIELD_COUNT) || !*fields[ID] ||
            fields[ID][strspn(fields[ID], "0123456789")])
            result = cox_fail(err, EPROTO, "squeue printed '%.200s', which is not a job", line);
        for (struct cox_batch_job *job = jobs; !result && job < jobs + count; job++) {
            if (job->state == COX_BATCH_ABSENT && cox_streq(job->name, fields[NAME]) &&
                (!job->id || cox_streq(job->id, fields[ID])))
                read_row(fields, job);
        }
    }
    free(text);
    return result;
}

static void cancel(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                   size_t count, struct cox_errand *errand)
{
    cox_errand_add_words(errand, "scancel", NULL);
    add_cluster(setup, errand);
    for (size_t i = 0; i < count; i++)
        cox_strv_add(&errand->argv, jobs[i].id);
    errand->timeout_ms = QUESTION_TIMEOUT_MS;
}

const struct cox_engine cox_slurm_engine = {
    .name = "slurm",
    .title = "Slurm",
    .shares_files = true,
    .keeps_variable = keeps_variable,
    .read_options = cox_slurm_read_options,
    .survey = survey,
    .read_survey = read_survey,
    .submit = submit,
    .read_submit = read_submit,
    .query = query,
    .read_query = read_query,
    .cancel = cancel,
    .read_allocation = cox_slurm_read_allocation,
    .inquire = cox_slurm_inquire,
    .read_inquiry = cox_slurm_read_inquiry,
    .spread = cox_slurm_spread,
};
