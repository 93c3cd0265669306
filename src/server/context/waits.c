#include "server/context/waits.h"

#include "base/text.h"
#include "model/job_id.h"
#include "server/context/allocation.h"
#include "server/context/context.h"
#include "server/context/purse.h"
#include "server/context/tasks.h"
#include "server/parts.h"

enum { MOST_TASKS_NAMED = 4 };

struct cox_ask *cox_next_blocked_ask(const struct cox_run *lead, struct cox_ask_cursor *cursor)
{
    if (!cursor->part)
        cursor->part = lead;
    for (;;) {
        struct cox_ask *ask = cox_asks_next(cursor->part, &cursor->place);
        if (ask && ask->blocked)
            return ask;
        const struct cox_run *next = ask ? NULL : cox_run_next_part(lead, cursor->part);
        if (next)
            *cursor = (struct cox_ask_cursor){next, 0};
        else if (!ask)
            return NULL;
    }
}

/* The one task that it names, or -1. */
static int64_t peer_of(const struct cox_ask *ask)
{
    const json_t *request = ask->request;
    return cox_json_int(request, "from", cox_json_int(request, "task", -1));
}

bool cox_ask_hangs_on(const struct cox_ask *ask, const struct cox_job *child)
{
    if (cox_id_allocation(child->record.id))
        return cox_allocation_awaited(ask) == cox_id_allocation(child->record.id);
    int64_t number = cox_id_number(child->record.id);
    size_t count = 0;
    bool any = false;
    const uint32_t *tasks = cox_wait_awaited(ask, &count, &any);
    for (size_t i = 0; tasks && i < count; i++) {
        if (tasks[i] == number)
            return !any || count == 1;
    }
    return !tasks && peer_of(ask) == number;
}

static void name_tasks(const struct cox_ask *ask, long long context, struct cox_buf *reason)
{
    size_t count = 0;
    bool any = false;
    const uint32_t *tasks = cox_wait_awaited(ask, &count, &any);
    cox_buf_add_str(reason, any && count > 1 ? "any of " : "");
    for (size_t i = 0; i < count && i < MOST_TASKS_NAMED; i++)
        cox_buf_addf(reason, "%s%lld.%u", i ? ", " : "", context, tasks[i]);
    if (count > MOST_TASKS_NAMED)
        cox_buf_addf(reason, " and %zu more", count - MOST_TASKS_NAMED);
}

static void name_awaited(const struct cox_ask *ask, struct cox_buf *reason)
{
    const char *op = ask->op->name;
    long long context = cox_id_context(ask->run->record.job);
    long long peer = peer_of(ask);
    if (cox_streq(op, "wait"))
        name_tasks(ask, context, reason);
    else if (cox_streq(op, "allocate"))
        cox_buf_add_str(reason, "an allocation");
    else if (cox_starts_with(op, "attr_"))
        cox_buf_add_str(reason, "an attribute to be set");
    else if (cox_streq(op, "send"))
        cox_buf_add_str(reason, "room in a mailbox");
    else if (cox_streq(op, "recv") || cox_streq(op, "probe"))
        cox_buf_add_str(reason, peer < 0 ? "a message" : "a message from ");
    else if (peer < 0)
        cox_buf_add_str(reason, "another task");
    if (peer >= 0)
        cox_buf_addf(reason, "%lld.%lld", context, peer);
}

const struct cox_job *cox_lending_explain_run(const struct cox_run *run, struct cox_buf *reason)
{
    const struct cox_ask *ask =
        run->blocked_asks ? cox_next_blocked_ask(run, &(struct cox_ask_cursor){0}) : NULL;
    struct cox_stake *stake = ask ? cox_stake_of(run) : NULL;
    if (!stake)
        return NULL;
    long long context = stake->purse->context;
    long long cpus = 0;
    for (const struct cox_run *part = NULL; (part = cox_run_next_part(run, part));)
        cpus += part->parts ? cox_parts_share(part).cpus : part->grant->each.cpus;
    cox_buf_addf(reason, "%lld.%u waits for ", context, run->record.task);
    name_awaited(ask, reason);
    if (cpus)
        cox_buf_addf(reason, ", and lends its %lld CPU%s to the job's other tasks", cpus,
                     cox_plural((uint64_t)cpus));
    const struct cox_claimant *claimant = TAILQ_FIRST(&stake->purse->placed);
    claimant = claimant ? claimant : TAILQ_FIRST(&stake->purse->queued);
    return claimant && claimant->job->pending ? claimant->job : NULL;
}

bool cox_lending_explain_pending(const struct cox_job *job, struct cox_buf *reason)
{
    const struct cox_job *allocation = cox_allocation_under(job);
    if (allocation)
        cox_buf_addf(reason, "waiting for room in allocation %u, which has %lld CPUs",
                     job->spec->allocation, (long long)cox_task_quota(allocation->spec).cpus);
    return allocation;
}

void cox_lending_explain_loans(const struct cox_job *job, struct cox_buf *reason)
{
    const struct cox_purse *purse = cox_purse_find(job);
    const struct cox_job *root = cox_job_root(job);
    if (!purse || purse->blocked <= (root && root->spec->graph)) /* a driver has none to lend */
        return;
    long long cpus = 0;
    size_t cursor = 0;
    for (const struct cox_bench *bench; (bench = cox_map_next(&purse->benches, &cursor));) {
        struct cox_claim spare = cox_lending_spare(*bench, (struct cox_borrower){0});
        cpus += cox_claim_size(&spare).cpus;
    }
    if (!job->spec->depth && purse->blocked >= COX_MOST_BLOCKED_FOR_SWEEP)
        cox_buf_addf(reason, "; a sweep borrows no more once %d of its tasks are blocked",
                     COX_MOST_BLOCKED_FOR_SWEEP);
    else if (cpus)
        cox_buf_addf(reason, "; the %lld CPU%s that the job's waiting tasks lend will not do", cpus,
                     cox_plural((uint64_t)cpus));
    else
        cox_buf_add_str(reason, "; all that the job's waiting tasks lend has been borrowed");
}
