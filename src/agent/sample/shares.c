/* A keeper reaps all that its tasks start, so the CPU time of its tree only grows, and takes in the
 * tasks that came and went between two looks. What it has gained goes to the keeper's latest job.
 */
#include "agent/sample/core.h"

#include "base/descendants.h"
#include "base/mem.h"
#include "model/job_id.h"

#include <stdlib.h>
#include <unistd.h>

struct account {
    pid_t pid;
    uint64_t born_ticks;
    int64_t cpu_us;
};

struct share {
    int64_t job, cpu_us, mem_bytes;
};

void cox_shares_forget(struct cox_sampling *sampling)
{
    size_t cursor = 0;
    for (struct account *account; (account = cox_map_next(&sampling->accounts, &cursor));)
        free(account);
    cox_map_free(&sampling->accounts);
}

/* Returns its new account, or NULL if it is gone. */
static struct account *charge(const struct cox_sampling *sampling, pid_t pid, struct share *share)
{
    struct cox_proc keeper;
    if (!cox_proc_read(pid, &keeper))
        return NULL;
    struct account *account = cox_alloc(1, sizeof(*account));
    *account = (struct account){pid, keeper.born_ticks, keeper.cpu_us};
    struct cox_proc_list below = cox_descendants_of(pid);
    for (size_t i = 0; i < below.count; i++) {
        account->cpu_us += below.items[i].cpu_us;
        share->mem_bytes += below.items[i].resident_bytes;
    }
    free(below.items);

    const struct account *old = cox_map_get(&sampling->accounts, pid);
    int64_t born_ms = (int64_t)(keeper.born_ticks + 1) * 1000 / sysconf(_SC_CLK_TCK);
    if (old && old->born_ticks == keeper.born_ticks) {
        /* A process that is reaped during the walk is missed, until the next one. */
        account->cpu_us = COX_MAX(account->cpu_us, old->cpu_us);
        share->cpu_us += account->cpu_us - old->cpu_us;
    } else if (sampling->looked_ms && born_ms >= sampling->looked_ms) {
        share->cpu_us += account->cpu_us;
    }
    return account;
}

static void add(struct cox_sampling *sampling, enum cox_metric metric, int64_t job, double value)
{
    if (sampling->wanted >> metric & 1)
        cox_sampling_add(sampling, &(struct cox_reading){metric, job, value, NULL, NULL});
}

double cox_shares_look(struct cox_sampling *sampling, int64_t span_ms)
{
    struct cox_map keepers = {0};
    struct cox_map shares = {0};
    struct cox_map accounts = {0};
    cox_keepers_list(sampling->agent, &keepers);
    size_t cursor = 0;
    for (const struct cox_agent_keeper *keeper; (keeper = cox_map_next(&keepers, &cursor));) {
        int64_t job = cox_id_context(cox_keeper_latest_job(keeper));
        struct share *share = cox_map_get(&shares, job);
        if (!share) {
            cox_map_put(&shares, job, share = cox_alloc(1, sizeof(*share)));
            share->job = job;
        }
        struct account *account = charge(sampling, cox_keeper_pid(keeper), share);
        if (account)
            cox_map_put(&accounts, account->pid, account);
    }
    cox_shares_forget(sampling);
    sampling->accounts = accounts;

    double total = 0;
    cursor = 0;
    for (struct share *share; (share = cox_map_next(&shares, &cursor)); free(share)) {
        double cpus = (double)share->cpu_us / 1000 / (double)span_ms;
        total += cpus;
        if (share->job && (share->cpu_us || share->mem_bytes)) {
            add(sampling, COX_JOB_CPU, share->job, cox_hundredths(cpus));
            add(sampling, COX_JOB_MEMORY, share->job, (double)share->mem_bytes);
        }
    }
    cox_map_free(&shares);
    cox_map_free(&keepers);
    return total;
}
