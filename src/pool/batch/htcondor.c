/* Asking HTCondor about its slots and our pilots. A pilot is a cluster of one job. */
#include "pool/batch/htcondor.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    QUESTION_TIMEOUT_MS = 30000,
    MAX_COUNT = 1000000,
    MAX_MIB = 1 << 30,
    MAX_REASON_BYTES = 300
};
enum { IDLE = 1, REMOVED = 3, COMPLETED = 4, HELD = 5 };
enum { HELD_BY_USER = 1, HELD_AT_SUBMIT = 15 };

#define DIGITS "0123456789"

static const char attributes[] = COX_HTCONDOR_MARK
    ",ClusterId,ProcId,JobStatus,EnteredCurrentStatus,NumJobStarts,JobCurrentStartDate,"
    "LastRejMatchReason,HoldReason,HoldReasonCode,RemoveReason,VacateReason,"
    "ExitCode,ExitBySignal,ExitSignal";

static bool keeps_variable(const char *entry)
{
    static const char *const of_a_job[] = {"_CONDOR_ANCESTOR_", "_CONDOR_JOB_",
                                           "_CONDOR_MACHINE_AD", "_CONDOR_SCRATCH_DIR",
                                           "_CONDOR_CHIRP_"};
    for (size_t i = 0; i < COX_COUNT(of_a_job); i++) {
        if (cox_starts_with(entry, of_a_job[i]))
            return false;
    }
    return cox_starts_with(entry, "CONDOR_CONFIG=") || cox_starts_with(entry, "_CONDOR_") ||
           cox_starts_with(entry, "_condor_") || cox_starts_with(entry, "X509_USER_PROXY=") ||
           cox_starts_with(entry, "BEARER_TOKEN_FILE=");
}

static void begin_command(const struct cox_engine_setup *setup, const char *program,
                          struct cox_errand *errand)
{
    cox_errand_add_words(errand, program, NULL);
    cox_htcondor_pass_flag(setup->options, "-name", errand);
    cox_htcondor_pass_flag(setup->options, "-pool", errand);
    cox_strv_add(&errand->env, "_CONDOR_CONDOR_Q_ONLY_MY_JOBS=true");
    errand->timeout_ms = QUESTION_TIMEOUT_MS;
}

/* First whether the queue answers, and then the sizes of the slots. */
static void survey(const struct cox_engine_setup *setup, struct cox_errand *errand)
{
    if (!cox_json_bool(setup->facts, "counting")) {
        begin_command(setup, "condor_q", errand);
        cox_errand_add_words(errand, "-limit", "1", "-af", "ClusterId", NULL);
        return;
    }
    cox_errand_add_words(errand, "condor_status", NULL);
    cox_htcondor_pass_flag(setup->options, "-pool", errand);
    cox_errand_add_words(errand, "-constraint", "DynamicSlot =!= true", "-af", "TotalSlotCpus",
                         "TotalSlotMemory", "TotalSlotGPUs", NULL);
    errand->timeout_ms = QUESTION_TIMEOUT_MS;
}

static int64_t next_count(char **line, int64_t highest)
{
    const char *word = strsep(line, " ");
    int64_t count = word ? strtoll(word, NULL, 10) : 0;
    return COX_MIN(COX_MAX(count, 0), highest);
}

/* Slots may also come from other pools, or when there is work, so seeing none is no failure. */
static int read_survey(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                       json_t *facts, struct cox_batch_size *most, struct cox_error *err)
{
    bool counting = cox_json_bool(setup->facts, "counting");
    if (!counting && answer->status)
        return cox_answer_complaint(answer, "condor_q", err);
    cox_json_set_bool(facts, "counting", !counting);
    if (!counting)
        return 1;
    *most = (struct cox_batch_size){0};
    char *text = cox_strdup(answer->status ? "" : answer->out);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        struct cox_resources slot = {next_count(&line, MAX_COUNT), 0, 0};
        slot.mem_bytes = next_count(&line, MAX_MIB) << 20;
        slot.gpus = next_count(&line, MAX_COUNT);
        most->nodes += slot.cpus; /* each CPU may become a slot */
        most->each.cpus = COX_MAX(most->each.cpus, slot.cpus);
        most->each.mem_bytes = COX_MAX(most->each.mem_bytes, slot.mem_bytes);
        most->each.gpus = COX_MAX(most->each.gpus, slot.gpus);
    }
    free(text);
    if (most->each.mem_bytes)
        cox_json_set_int(facts, "slot_mib", most->each.mem_bytes >> 20);
    if (!most->nodes)
        cox_json_set_str(facts, "warning", "condor_status lists no slot");
    return 0;
}

/* "12.0 - 12.0", on a line of its own among any warnings. */
static int read_submit(const struct cox_answer *answer, char **id, struct cox_error *err)
{
    if (answer->status)
        return cox_answer_complaint(answer, "condor_submit", err);
    for (const char *line = answer->out; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        size_t digits = strspn(line, DIGITS);
        if (digits && digits < 19 && cox_starts_with(line + digits, ".0 - ")) {
            *id = cox_memdup(line, digits + strlen(".0"));
            return 0;
        }
    }
    return cox_fail(err, EPROTO, "condor_submit printed no job id, but '%.200s'", answer->out);
}

static void add_constraint(const struct cox_batch_job *jobs, size_t count,
                           struct cox_errand *errand)
{
    struct cox_buf names = {0};
    for (size_t i = 0; i < count; i++)
        cox_buf_addf(&names, "%s%s", i ? "," : "", jobs[i].name);
    cox_errand_add_words(errand, "-constraint", NULL);
    cox_strv_take(&errand->argv, cox_strdupf("stringListMember(" COX_HTCONDOR_MARK ", \"%s\")",
                                             cox_buf_str(&names)));
    cox_buf_free(&names);
}

static void query(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                  size_t count, struct cox_errand *errand)
{
    begin_command(setup, "condor_q", errand);
    add_constraint(jobs, count, errand);
    cox_errand_add_words(errand, "-json", "-attributes", attributes, NULL);
}

static void history(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                    size_t count, struct cox_errand *errand)
{
    begin_command(setup, "condor_history", errand);
    add_constraint(jobs, count, errand);
    cox_errand_add_words(errand, "-scanlimit", "20000", "-json", "-attributes", attributes,
                         "-limit", NULL);
    cox_strv_take(&errand->argv, cox_strdupf("%zu", count));
}

/* `before` and the ad's text; or if it has none, `otherwise`. */
static char *quote(const json_t *ad, const char *key, const char *before, const char *otherwise)
{
    char *text = cox_json_dup(ad, key);
    size_t length = text ? strnlen(text, MAX_REASON_BYTES) : 0;
    while (length && text[length - 1] == ' ')
        length--;
    char *words = length ? cox_strdupf("%s%.*s", before, (int)length, text) : cox_strdup(otherwise);
    free(text);
    return words;
}

static int64_t time_us(const json_t *ad, const char *key)
{
    int64_t seconds = cox_json_int(ad, key, 0);
    return seconds > 0 && seconds < INT64_C(1) << 40 ? seconds * 1000000 : 0;
}

static char *describe_exit(const json_t *ad)
{
    long long code = cox_json_int(ad, "ExitCode", 0);
    if (cox_json_bool(ad, "ExitBySignal"))
        return cox_strdupf("was killed by signal %lld",
                           (long long)cox_json_int(ad, "ExitSignal", 0));
    return code ? cox_strdupf("exited with %lld", code) : NULL;
}

static void read_ending(const json_t *ad, int64_t status, struct cox_batch_job *job)
{
    const char *removal = cox_json_word(ad, "RemoveReason");
    job->state = COX_BATCH_ENDED;
    job->interrupted = status != COMPLETED;
    job->end_us = time_us(ad, "EnteredCurrentStatus");
    if (status == COMPLETED)
        job->reason = describe_exit(ad);
    else if (status == IDLE || (job->start_us && removal && strstr(removal, "NumJobStarts > 0")))
        job->reason = quote(ad, "VacateReason", "was evicted: ", "was evicted");
    else
        job->reason = quote(ad, "RemoveReason", "was removed: ", "was removed");
}

static void read_ad(const json_t *ad, struct cox_batch_job *job)
{
    int64_t status = cox_json_int(ad, "JobStatus", 0);
    bool has_run = cox_json_int(ad, "NumJobStarts", 0) > 0;
    bool at_rest = status == IDLE || status == HELD || status == REMOVED;
    job->start_us = has_run || !at_rest ? time_us(ad, "JobCurrentStartDate") : 0;
    if (status == REMOVED || status == COMPLETED || (status == IDLE && has_run)) {
        read_ending(ad, status, job);
    } else if (status == IDLE) {
        job->state = COX_BATCH_WAITING;
        job->reason = quote(ad, "LastRejMatchReason", "", NULL);
    } else if (status == HELD) {
        int64_t code = cox_json_int(ad, "HoldReasonCode", 0);
        job->state = COX_BATCH_HELD;
        job->reason = quote(ad, "HoldReason", "", NULL);
        job->interrupted = has_run;
        job->hopeless = has_run || (code != HELD_BY_USER && code != HELD_AT_SUBMIT);
        job->end_us = has_run ? time_us(ad, "EnteredCurrentStatus") : 0;
    } else {
        job->state = COX_BATCH_RUNNING;
    }
}

static int match_ad(const json_t *ad, struct cox_batch_job *jobs, size_t count)
{
    const char *name = cox_json_word(ad, COX_HTCONDOR_MARK);
    long long cluster = cox_json_int(ad, "ClusterId", -1);
    if (!name || cluster < 0)
        return -1;
    char *id = cox_strdupf("%lld.%lld", cluster, (long long)cox_json_int(ad, "ProcId", 0));
    for (struct cox_batch_job *job = jobs; job < jobs + count; job++) {
        if (job->state != COX_BATCH_ABSENT || !cox_streq(job->name, name) ||
            (job->id && !cox_streq(job->id, id)))
            continue;
        cox_str_replace(&job->id, id);
        read_ad(ad, job);
    }
    free(id);
    return 0;
}

/* An array of ads, or for none of them nothing at all. */
static int read_ads(const struct cox_answer *answer, const char *program,
                    struct cox_batch_job *jobs, size_t count, struct cox_error *err)
{
    bool empty = !answer->out[strspn(answer->out, " \t\r\n")];
    if (answer->status ||
        (empty && (strcasestr(answer->err, "error") || strcasestr(answer->err, "failed"))))
        return cox_answer_complaint(answer, program, err);
    if (empty)
        return 0;
    /* A reason may quote a file's name, which need not be UTF-8. */
    json_t *recoded = cox_json_str(answer->out);
    json_t *ads = cox_json_parse(json_string_value(recoded), json_string_length(recoded), err);
    int result = json_is_array(ads) ? 0 : -1;
    for (size_t i = 0; result == 0 && i < json_array_size(ads); i++)
        result = match_ad(json_array_get(ads, i), jobs, count);
    json_decref(ads);
    json_decref(recoded);
    if (result < 0)
        cox_fail(err, EPROTO, "%s printed '%.200s', which is not a list of jobs", program,
                 answer->out);
    return result;
}

static int read_query(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                      struct cox_batch_job *jobs, size_t count, struct cox_error *err)
{
    (void)setup;
    return read_ads(answer, "condor_q", jobs, count, err);
}

static int read_history(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                        struct cox_batch_job *jobs, size_t count, struct cox_error *err)
{
    (void)setup;
    return read_ads(answer, "condor_history", jobs, count, err);
}

static void cancel(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                   size_t count, struct cox_errand *errand)
{
    begin_command(setup, "condor_rm", errand);
    for (size_t i = 0; i < count; i++)
        cox_strv_add(&errand->argv, jobs[i].id);
}

const struct cox_engine cox_htcondor_engine = {
    .name = "htcondor",
    .title = "HTCondor",
    .keeps_variable = keeps_variable,
    .read_options = cox_htcondor_read_options,
    .survey = survey,
    .read_survey = read_survey,
    .submit = cox_htcondor_submit,
    .read_submit = read_submit,
    .query = query,
    .read_query = read_query,
    .history = history,
    .read_history = read_history,
    .cancel = cancel,
    .read_allocation = cox_htcondor_read_allocation,
};
