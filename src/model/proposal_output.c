/* Where a proposal's output goes. */
#include "model/proposal.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/placeholder.h"
#include "model/task.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The pattern that PBS gives to the file of stream 'o' or 'e', after `dir`. */
static char *pbs_file(const struct cox_proposal *proposal, const char *dir, char stream)
{
    const char *index = proposal->directives.torque_array ? "-%a" : ".%a";
    return cox_strdupf("%s%s%%x.%c%%A%s", dir, !*dir || cox_ends_with(dir, "/") ? "" : "/", stream,
                       proposal->spec->kind == COX_PLAIN ? "" : index);
}

static void complete_pbs_file(const struct cox_proposal *proposal, char **pattern, char stream)
{
    if (*pattern && !cox_ends_with(*pattern, "/"))
        return;
    char *file = pbs_file(proposal, *pattern ? *pattern : "", stream);
    free(*pattern);
    *pattern = file;
}

static void name_pbs_files(struct cox_proposal *proposal)
{
    struct cox_spec *spec = proposal->spec;
    bool own_output = json_object_get(proposal->options, "output");
    bool own_error = json_object_get(proposal->options, "error");
    complete_pbs_file(proposal, &spec->output, 'o');
    complete_pbs_file(proposal, &spec->error, 'e');
    if (own_error)
        return;
    if (!own_output && proposal->directives.pbs_join == COX_JOIN_IN_ERROR)
        cox_str_replace(&spec->output, spec->error);
    if (own_output || proposal->directives.pbs_join != COX_JOIN_NONE)
        cox_str_replace(&spec->error, NULL);
}

static uint64_t hash_path(const struct cox_task *task, const char *pattern)
{
    char *path = cox_task_path(task, pattern);
    uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (const char *at = path; *at; at++)
        hash = (hash ^ (unsigned char)*at) * 0x100000001b3U;
    free(path);
    return hash;
}

static int compare_hashes(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static bool rows_share_a_file(const struct cox_proposal *proposal, const char *pattern)
{
    const struct cox_spec *spec = proposal->spec;
    struct cox_strv values = {.items = cox_alloc(spec->columns.count, sizeof(char *)),
                              .count = spec->columns.count};
    struct cox_task task = {.spec = spec, .values = &values};
    uint64_t *hashes = cox_alloc(spec->array.count, sizeof(*hashes));
    char *row = proposal->submission->rows.data;
    for (uint32_t i = 0; i < spec->array.count; i++) {
        row = cox_submission_row(row, &values);
        hashes[i] = hash_path(&task, pattern);
    }
    qsort(hashes, spec->array.count, sizeof(*hashes), compare_hashes);
    bool shared = false;
    for (uint32_t i = 1; i < spec->array.count; i++)
        shared |= hashes[i] == hashes[i - 1];
    free(hashes);
    free(values.items);
    return shared;
}

/* Whether two tasks would write to one file, and so erase each other's output. */
static bool tasks_share_a_file(const struct cox_proposal *proposal, const char *pattern)
{
    const struct cox_spec *spec = proposal->spec;
    if (!pattern || spec->array.count < 2 || cox_streq(pattern, "/dev/null"))
        return false;
    if (hash_path(&(struct cox_task){.spec = spec, .number = 1}, pattern) !=
        hash_path(&(struct cox_task){.spec = spec, .number = 2}, pattern))
        return false;
    if (!cox_has_placeholder(pattern, &spec->columns) &&
        !cox_has_placeholder(spec->workdir, &spec->columns))
        return true;
    return rows_share_a_file(proposal, pattern);
}

static void find_shared_files(struct cox_proposal *proposal)
{
    proposal->spec->output_shared = tasks_share_a_file(proposal, proposal->spec->output);
    proposal->spec->error_shared = tasks_share_a_file(proposal, proposal->spec->error);
}

void cox_proposal_settle_output(struct cox_proposal *proposal)
{
    struct cox_spec *spec = proposal->spec;
    if (proposal->directives.sbatch && !spec->output)
        spec->output = cox_strdup(spec->kind == COX_PLAIN ? "slurm-%j.out" : "slurm-%A_%a.out");
    else if (proposal->directives.pbs && !proposal->directives.sbatch)
        name_pbs_files(proposal);

    /* Under PBS the same name for both may be a directory, which then gets two files. */
    bool same = cox_streq(spec->error, spec->output) && !proposal->directives.pbs;
    if (spec->error)
        spec->merge = same || cox_streq(spec->error, "/dev/stdout");
    else
        spec->merge = spec->output || !proposal->separate_stderr;
    spec->merge |= spec->pty;
    /* These would be the keeper's own streams; the user means the usual ones. */
    if (cox_streq(spec->output, "/dev/stdout") || cox_streq(spec->output, "/dev/stderr"))
        cox_str_replace(&spec->output, NULL);
    if (spec->merge || cox_streq(spec->error, "/dev/stderr"))
        cox_str_replace(&spec->error, NULL);
    find_shared_files(proposal);
}

int cox_proposal_output_in_directory(struct cox_proposal *proposal, char **pattern,
                                     struct cox_error *err)
{
    bool output = pattern == &proposal->spec->output;
    if (!proposal->directives.pbs) {
        cox_fail(err, EINVAL, "--%s: '%s' is a directory", output ? "output" : "error", *pattern);
        return cox_error_hint(err, "name a file in it, such as %%j.%s", output ? "out" : "err");
    }
    char *file = pbs_file(proposal, *pattern, output ? 'o' : 'e');
    free(*pattern);
    *pattern = file;
    find_shared_files(proposal);
    return 0;
}
