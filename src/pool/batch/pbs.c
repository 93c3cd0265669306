/* Asking PBS about our pilots. Every release prints `qstat -f` in one form, where JSON and XML came
 * late and differ. qstat fails for a job that has gone, so its status says nothing: an answer is
 * whole if each job is either listed or named in a complaint that it has gone. */
#include "pool/batch/pbs.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { QUESTION_TIMEOUT_MS = 30000, MAX_ID_BYTES = 255, SIGNAL_BASE = 256 };

#define JOB_TITLE "Job Id:"

/* Arguments are ids, and names of jobs whose qsub gave no answer. */
static const char search_and_list[] =
    "ids=; for job; do case $job in [0-9]*) ;; *) name=$job; job=$(qselect -N \"$name\") || exit; "
    "echo Sought \"$name\" $job;; esac; ids=\"$ids $job\"; done; "
    "set -f; set -- $ids; [ $# = 0 ] || exec qstat -f \"$@\"";

/* What a negative exit status means. */
static const struct {
    int pro, torque;
    const char *how;
    bool interrupted;
} endings[] = {
    {-29, -11, "reached its time limit", true},
    {-28, -12, "reached its limit of CPU time", true},
    {-27, -10, "ran out of memory", false},
    {-26, 0, "ran out of memory", false},
    {-25, 0, "used more CPUs than it was granted", false},
    {-24, 0, "used more CPUs than it was granted", false},
    {-20, 0, "lost a node", true},
    {-14, 0, "lost a node", true},
    {-11, 0, "was pre-empted or requeued", true},
    {-4, -4, "lost a node", true},
};

bool cox_pbs_is(const json_t *facts, const char *dialect)
{
    return cox_streq(cox_json_word(facts, "dialect"), dialect);
}

void cox_pbs_prepare(struct cox_errand *errand)
{
    cox_strv_add(&errand->env, "TZ=UTC0");
    errand->timeout_ms = QUESTION_TIMEOUT_MS;
}

static bool keeps_variable(const char *entry)
{
    static const char *const kept[] = {"PBS_CONF_FILE=", "PBS_DEFAULT=", "PBS_SERVER", "PBS_EXEC=",
                                       "PBS_HOME=",      "PBS_ACCOUNT=", "SLURM_CONF"};
    for (size_t i = 0; i < COX_COUNT(kept); i++) {
        if (cox_starts_with(entry, kept[i]))
            return true;
    }
    return false;
}

/* Of "12.server" or "12" at the start of `text`, if a blank or its end follows; otherwise 0. */
static size_t id_length(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    size_t length = digits;
    while (text[digits] == '.' && text[length] &&
           (isalnum((unsigned char)text[length]) || strchr(".-_@", text[length])))
        length++;
    return digits && length <= MAX_ID_BYTES && strchr(" \r\n", text[length]) ? length : 0;
}

/* The server's name comes long or short. */
static bool is_same_id(const char *a, const char *b)
{
    size_t digits = strspn(a, "0123456789");
    return digits && digits == strspn(b, "0123456789") && strncmp(a, b, digits) == 0;
}

static int read_submit(const struct cox_answer *answer, char **id, struct cox_error *err)
{
    if (answer->status)
        return cox_answer_complaint(answer, "qsub", err);
    const char *found = NULL;
    for (const char *line = answer->out; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        found = id_length(line) && line[id_length(line)] != ' ' ? line : found;
    }
    if (!found)
        return cox_fail(err, EPROTO, "qsub printed no job id, but '%.200s'", answer->out);
    *id = cox_memdup(found, id_length(found));
    return 0;
}

static void add_jobs(const struct cox_batch_job *jobs, size_t count, struct cox_errand *errand)
{
    for (size_t i = 0; i < count; i++)
        cox_strv_add(&errand->argv, jobs[i].id ? jobs[i].id : jobs[i].name);
}

/* A wrapper has no qselect, and so lists every job. */
static void query(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                  size_t count, struct cox_errand *errand)
{
    bool wrapper = cox_pbs_is(setup->facts, "wrapper");
    bool all_known = true;
    for (size_t i = 0; i < count; i++)
        all_known &= jobs[i].id != NULL;
    cox_pbs_prepare(errand);
    if (wrapper || all_known)
        cox_errand_add_words(errand, "qstat", "-f", NULL);
    else
        cox_errand_add_words(errand, "sh", "-c", search_and_list, "qstat", NULL);
    if (!wrapper)
        add_jobs(jobs, count, errand);
}

static void history(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                    size_t count, struct cox_errand *errand)
{
    if (!cox_pbs_is(setup->facts, "pro")) /* to Torque, -x means XML */
        return;
    cox_pbs_prepare(errand);
    cox_errand_add_words(errand, "qstat", "-x", "-f", NULL);
    add_jobs(jobs, count, errand);
}

static void read_ending(const struct cox_pbs_record *record, bool pro, struct cox_batch_job *job)
{
    int64_t status = 0;
    bool ran = cox_parse_int(cox_pbs_text(record, pro ? "Exit_status" : "exit_status"), INT32_MIN,
                             INT32_MAX, &status);
    job->state = COX_BATCH_ENDED;
    job->end_us =
        COX_MAX(cox_pbs_time_us(record, "obittime"), cox_pbs_time_us(record, "comp_time"));
    job->interrupted = !ran || status > SIGNAL_BASE;
    for (size_t i = 0; status < 0 && i < COX_COUNT(endings); i++) {
        if (status == (pro ? endings[i].pro : endings[i].torque)) {
            job->reason = cox_strdup(endings[i].how);
            job->interrupted = endings[i].interrupted;
            return;
        }
    }
    if (!ran)
        job->reason = cox_strdup("was deleted");
    else if (status > SIGNAL_BASE)
        job->reason = cox_strdupf("was ended by signal %d", (int)status - SIGNAL_BASE);
    else if (status)
        job->reason = cox_strdupf(status < 0 ? "could not be run (status %d)" : "exited with %d",
                                  (int)status);
}

static void read_job(const struct cox_pbs_record *record, bool pro, struct cox_batch_job *job)
{
    const char *state = cox_pbs_text(record, "job_state");
    const char *comment = cox_pbs_text(record, "comment");
    const char *holds = cox_pbs_text(record, "Hold_Types");
    job->start_us = cox_pbs_start_us(record);
    if (state[1] || !strchr("QWTMHFC", *state)) {
        job->state = COX_BATCH_RUNNING;
        job->end_us = cox_pbs_limit_us(record);
    } else if (*state == 'F' || *state == 'C') {
        read_ending(record, pro, job);
    } else {
        job->state = *state == 'H' ? COX_BATCH_HELD : COX_BATCH_WAITING;
        job->start_us = COX_MAX(cox_pbs_time_us(record, "estimated.start_time"),
                                cox_pbs_time_us(record, "Execution_Time"));
        job->hopeless =
            cox_starts_with(comment, "Can Never Run") || strstr(comment, "too many failed");
        if (*state == 'H' && !strcasestr(comment, "held"))
            job->reason = cox_strdupf("Hold_Types = %.8s", *holds ? holds : "?");
        else if (*comment)
            job->reason = cox_strdupf("%.300s", comment);
    }
}

/* Notes in `settled` the jobs that are listed, or whose id another job now has. */
static void read_listing(const char *text, bool pro, struct cox_batch_job *jobs, size_t count,
                         bool *settled)
{
    for (struct cox_pbs_record record = {0}; cox_pbs_next_record(&text, &record);) {
        const char *name = cox_pbs_text(&record, "Job_Name");
        if (!cox_starts_with(record.title, JOB_TITLE) || !*name ||
            !*cox_pbs_text(&record, "job_state"))
            continue;
        const char *id = record.title + strlen(JOB_TITLE);
        id += strspn(id, " \t");
        for (size_t i = 0; i < count && id_length(id); i++) {
            bool named = cox_streq(jobs[i].name, name);
            if (named && !jobs[i].id)
                jobs[i].id = cox_memdup(id, id_length(id));
            if (!jobs[i].id || !is_same_id(jobs[i].id, id))
                continue;
            settled[i] = true;
            if (named && jobs[i].state == COX_BATCH_ABSENT)
                read_job(&record, pro, &jobs[i]);
        }
    }
}

static bool is_said_to_be_gone(const char *complaints, const char *id)
{
    bool gone = false;
    char *copy = cox_strdup(complaints);
    for (char *rest = copy, *line; !gone && (line = strsep(&rest, "\n"));) {
        if (!strstr(line, "Unknown Job Id") && !strstr(line, "Job has finished"))
            continue;
        for (const char *word; (word = strsep(&line, " "));)
            gone |= is_same_id(id, word);
    }
    free(copy);
    return gone;
}

static bool is_absent(const struct cox_answer *answer, const struct cox_batch_job *job)
{
    if (job->id)
        return is_said_to_be_gone(answer->err, job->id);
    char *sought = cox_strdupf("Sought %s", job->name);
    const char *found = strstr(answer->out, sought);
    found = found ? found + strlen(sought) : "";
    free(sought);
    return *found == '\n' || (*found == ' ' && is_said_to_be_gone(answer->err, found + 1));
}

static int read_query(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                      struct cox_batch_job *jobs, size_t count, struct cox_error *err)
{
    bool *settled = cox_alloc(count, sizeof(*settled));
    read_listing(answer->out, cox_pbs_is(setup->facts, "pro"), jobs, count, settled);
    bool of_all = cox_pbs_is(setup->facts, "wrapper") && !answer->status && !*answer->err;
    size_t i = 0;
    while (i < count && (settled[i] || of_all || is_absent(answer, &jobs[i])))
        i++;
    free(settled);
    if (i == count)
        return 0;
    if (answer->status || *answer->err)
        return cox_answer_complaint(answer, "qstat", err);
    return cox_fail(err, EPROTO, "qstat said nothing about %s",
                    jobs[i].id ? jobs[i].id : jobs[i].name);
}

static void cancel(const struct cox_engine_setup *setup, const struct cox_batch_job *jobs,
                   size_t count, struct cox_errand *errand)
{
    (void)setup;
    cox_pbs_prepare(errand);
    cox_errand_add_words(errand, "qdel", NULL);
    add_jobs(jobs, count, errand);
}

const struct cox_engine cox_pbs_engine = {
    .name = "pbs",
    .title = "PBS",
    .shares_files = true,
    .keeps_variable = keeps_variable,
    .read_options = cox_pbs_read_options,
    .survey = cox_pbs_survey,
    .read_survey = cox_pbs_read_survey,
    .submit = cox_pbs_submit,
    .read_submit = read_submit,
    .query = query,
    .read_query = read_query,
    .history = history,
    .read_history = read_query,
    .cancel = cancel,
    .read_allocation = cox_pbs_read_allocation,
    .inquire = cox_pbs_inquire,
    .read_inquiry = cox_pbs_read_inquiry,
    .spread = cox_pbs_spread,
};
