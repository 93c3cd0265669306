/* A Slurm job from the inside. */
#include "pool/batch/slurm.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COUNT = 1000000, MAX_MIB = 1 << 30 };

static int64_t number(const struct cox_job_view *view, const char *name, int64_t highest)
{
    const char *text = cox_env_get(view->env, name);
    int64_t value = 0;
    return text && cox_parse_int(text, 0, highest, &value) ? value : 0;
}

/* From a list such as "2(x2),1". 0 if it is too short. */
static int64_t cpus_of_node(const char *list, int64_t index)
{
    while (list && *list) {
        char *end = NULL;
        int64_t cpus = strtoll(list, &end, 10);
        int64_t times = cox_starts_with(end, "(x") ? strtoll(end + 2, NULL, 10) : 1;
        if (index < times)
            return COX_MIN(COX_MAX(cpus, 0), MAX_COUNT);
        index -= COX_MAX(times, 0);
        list = strchr(end, ',');
        list = list ? list + 1 : NULL;
    }
    return 0;
}

static void read_share(const struct cox_job_view *view, struct cox_allocation *allocation)
{
    struct cox_resources *share = &allocation->share;
    share->cpus = number(view, "SLURM_CPUS_ON_NODE", MAX_COUNT);
    if (!share->cpus)
        share->cpus =
            cpus_of_node(cox_env_get(view->env, "SLURM_JOB_CPUS_PER_NODE"), allocation->node_index);
    share->gpus = number(view, "SLURM_GPUS_ON_NODE", MAX_COUNT);
    int64_t mib = number(view, "SLURM_MEM_PER_NODE", MAX_MIB);
    if (!mib)
        mib = number(view, "SLURM_MEM_PER_CPU", MAX_MIB) * share->cpus;
    if (!mib)
        mib = number(view, "SLURM_MEM_PER_GPU", MAX_MIB) * share->gpus;
    share->mem_bytes = COX_MIN(mib, MAX_MIB) << 20;
    /* Older releases only name the devices. */
    if (!share->gpus &&
        (cox_env_get(view->env, "SLURM_JOB_GPUS") || cox_env_get(view->env, "SLURM_STEP_GPUS")))
        share->gpus = -1;
}

int cox_slurm_read_allocation(const struct cox_job_view *view, struct cox_allocation *allocation,
                              struct cox_error *err)
{
    const char *id = cox_env_get(view->env, "SLURM_JOB_ID");
    const char *nodes = cox_env_get(view->env, "SLURM_JOB_NODELIST");
    if (!number(view, "SLURM_JOB_ID", UINT32_MAX) || !nodes)
        return cox_fail(err, ENOENT, "this is not a Slurm job");
    allocation->id = cox_strdup(id);
    if (cox_hostlist_expand(nodes, &allocation->nodes, err) < 0) {
        err->code = EINVAL;
        return cox_error_prefix(err, "SLURM_JOB_NODELIST");
    }
    allocation->node = cox_strdup(cox_env_get(view->env, "SLURMD_NODENAME"));
    for (size_t i = 0; i < allocation->nodes.count; i++) {
        if (cox_streq(allocation->nodes.items[i], allocation->node))
            allocation->node_index = (int64_t)i;
    }
    read_share(view, allocation);
    allocation->end_us = cox_slurm_time_us(cox_env_get(view->env, "SLURM_JOB_END_TIME"));
    return 0;
}

void cox_slurm_inquire(const struct cox_allocation *allocation, struct cox_errand *errand)
{
    if (allocation->end_us)
        return;
    cox_slurm_squeue(errand);
    cox_errand_add_words(errand, "--format=%l|%e", "--jobs", allocation->id, NULL);
}

int cox_slurm_read_inquiry(const struct cox_answer *answer, struct cox_allocation *allocation,
                           struct cox_error *err)
{
    const char *bar = strchr(answer->out, '|');
    if (answer->status || !bar)
        return cox_answer_complaint(answer, "squeue", err);
    char *end = cox_memdup(bar + 1, strcspn(bar + 1, "\n"));
    if (!cox_starts_with(answer->out, "UNLIMITED")) /* which is given an end a year away */
        allocation->end_us = cox_slurm_time_us(end);
    free(end);
    return 0;
}

/* Each agent has all of its node's share, beside any step of the user's, and outlives the others.
 * What is unset would size the step for the job's own tasks, or withhold the job's variables. */
bool cox_slurm_spread(const struct cox_job_view *view, const struct cox_allocation *allocation,
                      const json_t *facts, const struct cox_strv *argv, size_t index,
                      struct cox_strv *command)
{
    (void)view;
    (void)facts;
    if (index)
        return false;
    cox_strv_add_all(command,
                     (char *[]){"/usr/bin/env", "-uSLURM_CPUS_PER_TASK", "-uSRUN_CPUS_PER_TASK",
                                "-uSLURM_TRES_PER_TASK", "-uSLURM_NTASKS_PER_GPU",
                                "-uSLURM_GPUS_PER_TASK", "-uSLURM_CPU_BIND", "srun", NULL});
    cox_strv_take(command, cox_strdupf("--nodes=%zu", allocation->nodes.count));
    cox_strv_take(command, cox_strdupf("--ntasks=%zu", allocation->nodes.count));
    cox_strv_add_all(command,
                     (char *[]){"--ntasks-per-node=1", "--whole", "--overlap", "--mpi=none",
                                "--export=ALL", "--no-kill", "--kill-on-bad-exit=0", "--wait=0",
                                "--input=none", "--job-name=cox", "--chdir=/", NULL});
    cox_strv_add_all(command, argv->items);
    return true;
}
