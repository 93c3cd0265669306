/* An HTCondor job from the inside, where two files of `Key = value` lines describe it and its slot.
 */
#include "pool/batch/htcondor.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_COUNT = 1000000, MAX_MIB = 1 << 30 };

#define MAX_SECONDS (INT64_C(1) << 40)

/* What follows `key = `, up to the end of the ad; or "". */
static const char *value_of(const struct cox_buf *ad, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = cox_buf_str(ad); line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncasecmp(line, key, length) == 0 && cox_starts_with(line + length, " = "))
            return line + length + strlen(" = ");
    }
    return "";
}

/* 0 for an expression. */
static int64_t number_of(const struct cox_buf *ad, const char *key, int64_t highest)
{
    const char *text = value_of(ad, key);
    char *end = NULL;
    double number = strtod(text, &end);
    return (!*end || *end == '\n') && number > 0 && number <= (double)highest ? (int64_t)number : 0;
}

static int64_t end_seconds(const struct cox_buf *slot, const struct cox_buf *job)
{
    static const char *const limits[] = {"AllowedExecuteDuration", "AllowedJobDuration",
                                         "MaxRuntime", "RequestRuntime"};
    int64_t end = number_of(slot, "GLIDEIN_ToDie", MAX_SECONDS); /* the slot is a pilot itself */
    int64_t start = number_of(job, "JobCurrentStartDate", MAX_SECONDS);
    for (size_t i = 0; start && i < COX_COUNT(limits); i++) {
        int64_t limit = number_of(job, limits[i], MAX_SECONDS);
        if (limit && (!end || start + limit < end))
            end = start + limit;
    }
    return end;
}

int cox_htcondor_read_allocation(const struct cox_job_view *view, struct cox_allocation *allocation,
                                 struct cox_error *err)
{
    const char *slot_path = cox_env_get(view->env, "_CONDOR_MACHINE_AD");
    const char *job_path = cox_env_get(view->env, "_CONDOR_JOB_AD");
    if (!slot_path || !job_path)
        return cox_fail(err, ENOENT, "this is not an HTCondor job");
    struct cox_buf slot = {0};
    struct cox_buf job = {0};
    bool readable = view->read_file(slot_path, &slot) && view->read_file(job_path, &job);
    allocation->id = cox_strdupf("%lld.%lld", (long long)number_of(&job, "ClusterId", INT32_MAX),
                                 (long long)number_of(&job, "ProcId", INT32_MAX));
    allocation->share = (struct cox_resources){number_of(&slot, "Cpus", MAX_COUNT),
                                               number_of(&slot, "Memory", MAX_MIB) << 20,
                                               number_of(&slot, "GPUs", MAX_COUNT)};
    allocation->end_us = end_seconds(&slot, &job) * 1000000;
    allocation->scratch_dir = cox_strdup(cox_env_get(view->env, "_CONDOR_SCRATCH_DIR"));
    const char *machine = value_of(&slot, "Machine");
    if (*machine == '"' && strcspn(machine + 1, "\".\n"))
        allocation->node = cox_memdup(machine + 1, strcspn(machine + 1, "\".\n"));
    cox_buf_free(&slot);
    cox_buf_free(&job);
    if (!readable || !allocation->share.cpus)
        return cox_fail(err, EINVAL, "cannot read this HTCondor slot's share from '%s' and '%s'",
                        slot_path, job_path);
    return 0;
}
