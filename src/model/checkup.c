#include "model/checkup.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { CLOCK_TOLERANCE_MS = 2000, LOW_BYTES = 512 << 20, LOW_INODES = 10000 };
static const double longest_ms = 1e15;

struct checkup {
    const struct cox_examined_host *hosts;
    size_t count;
    json_t *findings;
};

static void COX_PRINTF(6, 7) find(struct checkup *checkup, size_t host, const char *name,
                                  enum cox_verdict verdict, const char *hint, const char *fmt, ...)
{
    char detail[1024];
    va_list values;
    va_start(values, fmt);
    vsnprintf(detail, sizeof(detail), fmt, values);
    va_end(values);
    cox_findings_add(checkup->findings, checkup->hosts[host].name,
                     &(struct cox_finding){name, verdict, detail, hint});
}

static void check_reach(struct checkup *checkup)
{
    for (size_t i = 0; i < checkup->count; i++) {
        const struct cox_examined_host *host = &checkup->hosts[i];
        if (!host->survey)
            find(checkup, i, "reach", COX_VERDICT_FAILURE, host->hint, "%s", host->reason);
        else if (host->reason)
            find(checkup, i, "reach", COX_VERDICT_NOTE, host->hint, "%s", host->reason);
        else
            find(checkup, i, "reach", COX_VERDICT_OK, NULL, "the agent answers");
    }
}

/* The least by which its clock must be ahead, however the round trip's time was spent. */
static double clock_lead_ms(const struct cox_examined_host *host)
{
    double at_most = cox_json_real(host->survey, "asked_us", 0) - (double)host->sent_us;
    double at_least = cox_json_real(host->survey, "answered_us", 0) - (double)host->answer_us;
    return (at_least > 0 ? at_least : COX_MIN(at_most, 0)) / 1000;
}

static void check_clocks(struct checkup *checkup)
{
    for (size_t i = 0; i < checkup->count; i++) {
        if (!checkup->hosts[i].survey)
            continue;
        double lead_ms = clock_lead_ms(&checkup->hosts[i]);
        int64_t off_ms = (int64_t)COX_MIN(fabs(lead_ms), longest_ms);
        if (off_ms < CLOCK_TOLERANCE_MS)
            find(checkup, i, "clock", COX_VERDICT_OK, NULL, "within %s of this machine's",
                 cox_duration_label(CLOCK_TOLERANCE_MS).text);
        else
            find(checkup, i, "clock", COX_VERDICT_WARNING,
                 "the times of its tasks and files will mislead; have NTP run on both machines",
                 "%s %s this machine's", cox_duration_label((off_ms + 500) / 1000 * 1000).text,
                 lead_ms > 0 ? "ahead of" : "behind");
    }
}

static bool report_bad_scratch(struct checkup *checkup, size_t host, const json_t *scratch)
{
    static const char move[] =
        "make room, or choose another place with `cox pool set POOL --scratch DIR`";
    const char *trouble = cox_json_word(scratch, "trouble");
    const char *path = cox_json_word(scratch, "path");
    int64_t bytes = cox_json_int(scratch, "free_bytes", INT64_MAX);
    int64_t inodes = cox_json_int(scratch, "free_inodes", INT64_MAX);
    if (trouble || !path)
        find(checkup, host, "scratch", COX_VERDICT_FAILURE, move, "%s",
             trouble ? trouble : "it has no scratch directory");
    else if (bytes < LOW_BYTES)
        find(checkup, host, "scratch", COX_VERDICT_WARNING, move, "only %s free in '%s'",
             cox_size_label(COX_MAX(bytes, 0)).text, path);
    else if (inodes < LOW_INODES)
        find(checkup, host, "scratch", COX_VERDICT_WARNING, move,
             "room for only %lld files in '%s'", (long long)inodes, path);
    else if (cox_json_bool(scratch, "noexec"))
        find(checkup, host, "scratch", COX_VERDICT_WARNING,
             "choose another place with `cox pool set POOL --scratch DIR`",
             "programs cannot run from '%s' (noexec)", path);
    else
        return false;
    return true;
}

static void check_scratch(struct checkup *checkup)
{
    bool *good = cox_alloc(checkup->count, sizeof(*good));
    int64_t least_bytes = INT64_MAX;
    for (size_t i = 0; i < checkup->count; i++) {
        const json_t *scratch = json_object_get(checkup->hosts[i].survey, "scratch");
        good[i] = checkup->hosts[i].survey && !report_bad_scratch(checkup, i, scratch);
        if (good[i])
            least_bytes = COX_MIN(least_bytes, cox_json_int(scratch, "free_bytes", INT64_MAX));
    }
    for (size_t i = 0; i < checkup->count; i++) {
        if (good[i] && least_bytes == INT64_MAX)
            find(checkup, i, "scratch", COX_VERDICT_OK, NULL, "can be written");
        else if (good[i])
            find(checkup, i, "scratch", COX_VERDICT_OK, NULL, "at least %s free",
                 cox_size_label(least_bytes).text);
    }
    free(good);
}

static void check_architecture(struct checkup *checkup, const char *ours)
{
    for (size_t i = 0; i < checkup->count; i++) {
        const char *arch = cox_json_word(checkup->hosts[i].survey, "arch");
        if (arch && !cox_streq(arch, ours))
            find(checkup, i, "architecture", COX_VERDICT_WARNING,
                 "programs built here will not run there; keep jobs off it with -x or a label",
                 "%.40s, and this machine is %s", arch, ours);
    }
}

/* The version of a library that most hosts have, or NULL if none has any. */
static const char *usual_version(const struct checkup *checkup, const char *key)
{
    json_t *counts = json_object();
    const char *usual = NULL;
    for (size_t i = 0; i < checkup->count; i++) {
        const char *version = cox_json_word(checkup->hosts[i].survey, key);
        if (!version)
            continue;
        int64_t count = cox_json_int(counts, version, 0) + 1;
        if (!usual || count > cox_json_int(counts, usual, 0))
            usual = version;
        cox_json_set_int(counts, version, count);
    }
    json_decref(counts);
    return usual;
}

static void check_library(struct checkup *checkup, const char *name, const char *key,
                          const char *install)
{
    const char *usual = usual_version(checkup, key);
    for (size_t i = 0; i < checkup->count; i++) {
        if (!checkup->hosts[i].survey)
            continue;
        const char *version = cox_json_word(checkup->hosts[i].survey, key);
        if (cox_streq(version, usual))
            find(checkup, i, name, COX_VERDICT_OK, NULL, "%.200s", version);
        else if (version)
            find(checkup, i, name, COX_VERDICT_WARNING,
                 "a job over hosts with different versions may fail or hang",
                 "%.200s, where others have %.200s", version, usual);
        else if (usual)
            find(checkup, i, name, COX_VERDICT_WARNING, install,
                 "not found, though others have it");
        else
            find(checkup, i, name, COX_VERDICT_NOTE, install,
                 "not found among the system's libraries");
    }
}

json_t *cox_checkup_judge(const struct cox_examined_host *hosts, size_t count, const char *arch)
{
    struct checkup checkup = {hosts, count, json_object()};
    check_reach(&checkup);
    check_architecture(&checkup, arch);
    check_clocks(&checkup);
    check_scratch(&checkup);
    check_library(&checkup, "MPICH", "mpich",
                  "programs built with it need mpich there, or its module loaded");
    check_library(&checkup, "Open MPI", "openmpi",
                  "programs built with it need openmpi-bin there, or its module loaded");
    check_library(&checkup, "libpmix", "pmix",
                  "Open MPI programs need libpmix2 there, or COX_LIBPMIX");
    return cox_findings_finish(checkup.findings);
}
