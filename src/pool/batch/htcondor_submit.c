/* A pilot's submit description. The user's options are lines of it, as condor_submit takes them on
 * its own command line, and come before ours. */
#include "pool/batch/htcondor.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COUNT = 1000000, MIB_FOR_A_CPU = 1024 };

#define BLANKS " \t"

static const char runs_agent[] = "a pilot runs cox's agent";
static const char carries_files[] = "cox carries a job's files itself; see --in and --out";
static const char logs_it[] = "cox reads a pilot's log where it has put it";
static const char runs_once[] = "each pilot is one job on one slot, which runs once";

static const struct {
    const char *key, *why;
} refused[] = {
    {"executable", runs_agent},
    {"arguments", runs_agent},
    {"shell", runs_agent},
    {"transfer_executable", runs_agent},
    {"transfer_input_files", carries_files},
    {"transfer_output_files", carries_files},
    {"should_transfer_files", carries_files},
    {"when_to_transfer_output", carries_files},
    {"initialdir", logs_it},
    {"output", logs_it},
    {"error", logs_it},
    {"universe", runs_once},
    {"machine_count", runs_once},
    {"queue", runs_once},
    {"max_retries", runs_once},
    {"on_exit_remove", runs_once},
    {"+" COX_HTCONDOR_MARK, "a pilot is found by it"},
    {"MY." COX_HTCONDOR_MARK, "a pilot is found by it"},
};

/* In seconds. The last two are conventions of large sites. */
static const char *const time_keys[] = {"allowed_execute_duration", "allowed_job_duration",
                                        "+MaxRuntime", "+RequestRuntime"};

static bool is_flag(const char *word)
{
    return cox_streq(word, "-name") || cox_streq(word, "-pool");
}

static bool is_append(const char *word)
{
    return cox_streq(word, "-a") || cox_streq(word, "-append");
}

/* The next line of the description from `*at` on, or NULL. */
static const char *next_line(const struct cox_strv *options, size_t *at)
{
    while (*at < options->count) {
        const char *word = options->items[(*at)++];
        if (is_flag(word))
            ++*at;
        else if (!is_append(word))
            return word + strspn(word, BLANKS);
    }
    return NULL;
}

/* Keys are of any case, and their underscores are optional. */
static const char *value_in(const char *line, const char *key)
{
    for (; *key; key++) {
        if (tolower((unsigned char)*line) == tolower((unsigned char)*key))
            line++;
        else if (*key != '_')
            return NULL;
    }
    line += strspn(line, BLANKS);
    return *line == '=' ? line + 1 + strspn(line + 1, BLANKS) : NULL;
}

static const char *value_of(const struct cox_strv *options, const char *key)
{
    const char *last = NULL;
    size_t at = 0;
    for (const char *line; (line = next_line(options, &at));)
        last = value_in(line, key) ? value_in(line, key) : last;
    return last;
}

void cox_htcondor_pass_flag(const struct cox_strv *options, const char *flag,
                            struct cox_errand *errand)
{
    for (size_t i = 0; i + 1 < options->count; i++) {
        if (cox_streq(options->items[i], flag))
            cox_errand_add_words(errand, flag, options->items[i + 1], NULL);
    }
}

static int check_line(const char *line, struct cox_error *err)
{
    const char *name = line + (*line == '+');
    const char *after = name;
    while (isalnum((unsigned char)*after) || *after == '_' || *after == '.')
        after++;
    if (after == name || after[strspn(after, BLANKS)] != '=' || strpbrk(line, "\r\n") ||
        cox_ends_with(line, "\\")) {
        cox_fail(err, EINVAL, "'%.100s' is not one line of a submit description", line);
        return cox_error_hint(err, "after `--` come -name SCHEDD, -pool HOST and lines such as "
                                   "request_disk=2G or '+ProjectName=\"wing\"'");
    }
    for (size_t i = 0; i < COX_COUNT(refused); i++) {
        if (value_in(line, refused[i].key)) {
            cox_fail(err, EINVAL, "a pool cannot set HTCondor's %s", refused[i].key);
            return cox_error_hint(err, "leave it out: %s", refused[i].why);
        }
    }
    return 0;
}

/* 0 if it is not given, and -1 for an expression. */
static int64_t count_of(const struct cox_strv *options, const char *key, int64_t highest)
{
    const char *text = value_of(options, key);
    int64_t count = 0;
    return !text || cox_parse_int(text, 1, highest, &count) ? count : -1;
}

int cox_htcondor_read_options(const struct cox_strv *options, struct cox_batch_size *fixed,
                              struct cox_error *err)
{
    const char *last = options->count ? options->items[options->count - 1] : "";
    if (is_flag(last) || is_append(last))
        return cox_fail(err, EINVAL, "condor_submit's %s needs a value", last);
    size_t at = 0;
    for (const char *line; (line = next_line(options, &at));) {
        if (check_line(line, err) < 0)
            return -1;
    }
    *fixed =
        (struct cox_batch_size){.each = {.cpus = count_of(options, "request_cpus", MAX_COUNT),
                                         .gpus = count_of(options, "request_gpus", MAX_COUNT)}};
    const char *memory = value_of(options, "request_memory");
    if (memory && cox_size_parse(memory, &fixed->each.mem_bytes, err) < 0)
        fixed->each.mem_bytes = -1;
    for (size_t i = 0; i < COX_COUNT(time_keys); i++) {
        int64_t time_ms = 1000 * count_of(options, time_keys[i], INT32_MAX);
        if (time_ms > 0 && (!fixed->time_ms || time_ms < fixed->time_ms))
            fixed->time_ms = time_ms;
    }
    return 0;
}

static void add_size(const struct cox_engine_setup *setup, const struct cox_batch_size *size,
                     struct cox_buf *text)
{
    int64_t cpus = size->each.cpus;
    int64_t mib = (size->each.mem_bytes + (1 << 20) - 1) >> 20;
    if (cpus)
        cox_buf_addf(text, "request_cpus = %lld\n", (long long)cpus);
    else
        cpus = COX_MAX(count_of(setup->options, "request_cpus", MAX_COUNT), 1);
    /* Left to itself, HTCondor would give as much as the executable is large. */
    if (!mib && !value_of(setup->options, "request_memory"))
        mib = COX_MIN(cpus * MIB_FOR_A_CPU, cox_json_int(setup->facts, "slot_mib", INT64_MAX));
    if (mib)
        cox_buf_addf(text, "request_memory = %lld\n", (long long)mib);
    if (size->each.gpus)
        cox_buf_addf(text, "request_gpus = %lld\n", (long long)size->each.gpus);
}

static void add_joined(struct cox_buf *text, const struct cox_strv *options, const char *key,
                       const char *joint, const char *ours)
{
    const char *theirs = value_of(options, key);
    if (theirs && *theirs)
        cox_buf_addf(text, "%s = (%s) %s (%s)\n", key, theirs, joint, ours);
    else
        cox_buf_addf(text, "%s = %s\n", key, ours);
}

void cox_htcondor_submit(const struct cox_engine_setup *setup,
                         const struct cox_pilot_request *request, struct cox_errand *errand)
{
    struct cox_buf text = {0};
    cox_buf_add_str(&text, "batch_name = cox\n");
    size_t at = 0;
    for (const char *line; (line = next_line(setup->options, &at));) {
        if (!value_in(line, "requirements") && !value_in(line, "periodic_remove"))
            cox_buf_addf(&text, "%s\n", line);
    }
    add_size(setup, &request->size, &text);
    cox_buf_add_str(&text, "universe = vanilla\nexecutable = ");
    for (const char *letter = request->executable; *letter; letter++) {
        if (*letter == '$')
            cox_buf_add_str(&text, "$(DOLLAR)");
        else
            cox_buf_add_char(&text, *letter);
    }
    cox_buf_addf(&text,
                 "\narguments = pilot ticket\n"
                 "should_transfer_files = YES\n"
                 "when_to_transfer_output = ON_EXIT\n"
                 "transfer_input_files = ticket\n"
                 "transfer_output_files = \"\"\n"
                 "output = log\n"
                 "error = log\n"
                 "+" COX_HTCONDOR_MARK " = \"%s\"\n",
                 request->name);
    /* An evicted job would start again. A held one stays an hour, since its removal erases why; 13
     * is the hold of one whose files have gone with its pool. */
    add_joined(&text, setup->options, "requirements", "&&", "NumJobStarts == 0");
    add_joined(
        &text, setup->options, "periodic_remove", "||",
        "(NumJobStarts > 0 && JobStatus == 1) || (JobStatus == 5 && "
        "(NumJobStarts > 0 || HoldReasonCode =?= 13) && time() - EnteredCurrentStatus > 3600)");
    cox_buf_add_str(&text, "queue\n");
    cox_errand_add_file(errand, request->dir, "job", text.data);
    cox_buf_free(&text);
    cox_errand_add_words(errand, "condor_submit", "-terse", NULL);
    cox_htcondor_pass_flag(setup->options, "-name", errand);
    cox_htcondor_pass_flag(setup->options, "-pool", errand);
    cox_errand_add_words(errand, "job", NULL);
}
