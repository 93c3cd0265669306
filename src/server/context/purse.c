/* Hosts and users are charged for every run in full, as for any job. What is shared or lent is then
 * given back to them as a rebate, which is worked out afresh after each change. */
#include "server/context/purse.h"

#include "base/clock.h"
#include "base/mem.h"
#include "link/loan.h"
#include "server/context/allocation.h"
#include "server/context/ask.h"
#include "server/context/context.h"
#include "server/dispatch.h"
#include "server/host.h"
#include "server/parts.h"

#include <stdlib.h>
#include <string.h>

enum { WAIT_WORTH_A_WRITE_US = 1000000 };

static void free_purse(struct cox_purse *purse)
{
    cox_map_free(&purse->benches);
    cox_map_free(&purse->allocations);
    cox_map_free(&purse->awaited);
    free(purse);
}

void cox_lending_stop(struct cox_server *server)
{
    struct cox_lending *lending = server->lending;
    if (!lending)
        return;
    cox_asks_on_blocked(server, NULL);
    cox_knots_destroy(lending->knots);
    size_t cursor = 0;
    for (struct cox_purse *purse; (purse = cox_map_next(&lending->purses, &cursor));)
        free_purse(purse);
    cox_map_free(&lending->purses);
    cox_map_free(&lending->stakes);
    cox_map_free(&lending->claimants);
    free(lending);
    server->lending = NULL;
}

struct cox_purse *cox_purse_find(const struct cox_job *job)
{
    return cox_map_get(&job->server->lending->purses, cox_id_context(job->record.id));
}

struct cox_job *cox_purse_root(const struct cox_purse *purse)
{
    return cox_map_get(&purse->lending->server->jobs, purse->context);
}

struct cox_stake *cox_stake_of(const struct cox_run *run)
{
    return cox_map_get(&run->job->server->lending->stakes, run->record.id);
}

struct cox_bench cox_purse_bench(const struct cox_purse *purse, const struct cox_host *host)
{
    const struct cox_bench *bench = cox_map_get(&purse->benches, (intptr_t)host);
    return bench ? *bench : (struct cox_bench){0};
}

bool cox_purse_is_stalled(const struct cox_purse *purse)
{
    return purse->blocked && !purse->awake;
}

static void note_change(struct cox_purse *purse)
{
    purse->stale = true;
    purse->changes++;
}

static void sit_down(struct cox_stake *stake)
{
    struct cox_map *benches = &stake->purse->benches;
    struct cox_bench *bench = cox_map_get(benches, (intptr_t)stake->run->host);
    if (!bench)
        cox_map_put(benches, (intptr_t)stake->run->host, bench = cox_alloc(1, sizeof(*bench)));
    bench->sitters = cox_realloc(bench->sitters, bench->count + 1, sizeof(struct cox_sitter *));
    size_t at = bench->count++;
    for (;
         at && ((struct cox_stake *)bench->sitters[at - 1])->run->record.id > stake->run->record.id;
         at--)
        bench->sitters[at] = bench->sitters[at - 1];
    bench->sitters[at] = &stake->sitter;
}

static void stand_up(struct cox_stake *stake)
{
    struct cox_bench *bench = cox_map_get(&stake->purse->benches, (intptr_t)stake->run->host);
    size_t kept = 0;
    for (size_t i = 0; i < bench->count; i++) {
        if (bench->sitters[i] != &stake->sitter)
            bench->sitters[kept++] = bench->sitters[i];
    }
    bench->count = kept;
    if (kept)
        return;
    cox_map_remove(&stake->purse->benches, (intptr_t)stake->run->host);
    free(bench->sitters);
    free(bench);
}

static void add_stake(struct cox_purse *purse, struct cox_run *run)
{
    if (!run->grant || cox_stake_of(run))
        return;
    int64_t own_number = cox_id_allocation(run->record.job);
    int64_t allocation = own_number ? own_number : run->job->spec->allocation;
    struct cox_stake *stake = cox_alloc(1, sizeof(*stake));
    *stake = (struct cox_stake){.sitter = {.is_allocation = own_number, .allocation = allocation},
                                .member = {.is_allocation = own_number, .allocation = allocation},
                                .run = run,
                                .purse = purse};
    struct cox_stake *older = TAILQ_LAST(&purse->stakes, cox_stakes);
    while (older && older->run->record.id > run->record.id)
        older = TAILQ_PREV(older, cox_stakes, link);
    if (older)
        TAILQ_INSERT_AFTER(&purse->stakes, older, stake, link);
    else
        TAILQ_INSERT_HEAD(&purse->stakes, stake, link);
    cox_map_put(&purse->lending->stakes, run->record.id, stake);
    sit_down(stake);
    note_change(purse);
}

struct cox_purse *cox_purse_for(const struct cox_job *job)
{
    struct cox_purse *purse = cox_purse_find(job);
    if (purse)
        return purse;
    purse = cox_alloc(1, sizeof(*purse));
    purse->lending = job->server->lending;
    purse->context = cox_id_context(job->record.id);
    TAILQ_INIT(&purse->stakes);
    TAILQ_INIT(&purse->queued);
    TAILQ_INIT(&purse->placed);
    cox_map_put(&purse->lending->purses, purse->context, purse);
    const struct cox_job *root = cox_purse_root(purse);
    struct cox_run *run = NULL;
    if (root) {
        TAILQ_FOREACH (run, &root->runs, job_link)
            add_stake(purse, run);
        TAILQ_FOREACH (run, &root->members, job_link)
            add_stake(purse, run);
    }
    return purse;
}

void cox_lending_add_run(struct cox_run *run)
{
    if (cox_id_is_hidden(run->record.job) || cox_purse_find(run->job))
        add_stake(cox_purse_for(run->job), run);
}

void cox_lending_restore_run(struct cox_run *run)
{
    struct cox_tenure tenure;
    if (!cox_store_load_tenure(run->job->server->store, run->record.id, &tenure))
        return;
    cox_purse_for(run->job);
    struct cox_stake *stake = cox_stake_of(run);
    stake->sitter.slots = tenure.slots;
    stake->member.on_credit = tenure.on_credit;
    stake->waits = tenure.waits;
    stake->loan = tenure.loan;
    stake->stored = true;
}

void cox_stake_store(struct cox_stake *stake)
{
    struct cox_tenure tenure = {stake->sitter.slots, stake->member.on_credit, stake->waits,
                                stake->loan};
    cox_store_put_tenure(stake->run->job->server->store, stake->run->record.id, &tenure);
    stake->stored = true;
}

/* Returns how long it has lasted. */
static int64_t end_wait(struct cox_stake *stake)
{
    int64_t since_us = stake->blocked_us;
    int64_t now_us = since_us ? cox_wall_us() : 0;
    cox_waits_add(&stake->waits, since_us, now_us);
    stake->blocked_us = 0;
    return now_us - since_us;
}

void cox_lending_end_run(struct cox_run *run)
{
    struct cox_stake *stake = cox_stake_of(run);
    if (!stake)
        return;
    end_wait(stake);
    stake->member.blocked = false;
    if (stake->waits.count)
        cox_stake_store(stake);
}

static void grant_rebates(struct cox_stake *stake, struct cox_resources rebate,
                          struct cox_quota relief)
{
    struct cox_resources more_rebate = rebate;
    struct cox_quota more_relief = relief;
    if (!memcmp(&rebate, &stake->rebate, sizeof(rebate)) &&
        !memcmp(&relief, &stake->relief, sizeof(relief)))
        return;
    cox_resources_add(&more_rebate, stake->rebate, -1);
    cox_quota_add(&more_relief, stake->relief, -1);
    cox_dispatch_rebate(stake->run->job, stake->run->host, more_rebate, more_relief);
    stake->rebate = rebate;
    stake->relief = relief;
}

void cox_lending_drop_run(struct cox_run *run)
{
    struct cox_stake *stake = cox_map_remove(&run->job->server->lending->stakes, run->record.id);
    if (!stake)
        return;
    grant_rebates(stake, (struct cox_resources){0}, (struct cox_quota){0});
    stand_up(stake);
    TAILQ_REMOVE(&stake->purse->stakes, stake, link);
    note_change(stake->purse);
    json_decref(stake->loan);
    free(stake->waits.items);
    free(stake);
}

static struct cox_resources needs_of(const struct cox_run *run)
{
    return run->parts ? cox_parts_share(run) : run->grant->each;
}

static bool has_claimants(const struct cox_purse *purse)
{
    const struct cox_job *root = cox_purse_root(purse);
    return purse->jobs || (root && (root->pending || cox_job_prefetched(root)));
}

void cox_lending_take_slots(struct cox_run *run, const json_t *slots)
{
    if (!slots)
        return;
    struct cox_purse *purse = cox_purse_for(run->job);
    struct cox_stake *stake = cox_stake_of(run);
    struct cox_claim told = cox_claim_from_json(slots);
    struct cox_resources most = needs_of(run);
    most.mem_bytes = 0;
    struct cox_claim known = cox_claim_take(&told, most);
    if (!stake || !memcmp(&known, &stake->sitter.slots, sizeof(known)))
        return;
    stake->sitter.slots = known;
    purse->stale = true;
    if (stake->stored)
        cox_stake_store(stake);
    if (purse->blocked || stake->sitter.is_allocation)
        cox_store_commit_now(run->job->server->store);
}

void cox_stake_learn_slots(const struct cox_stake *lead)
{
    const struct cox_run *run = lead->run;
    for (const struct cox_run *part = NULL; run->parts && (part = cox_run_next_part(run, part));) {
        const struct cox_stake *stake = cox_stake_of(part);
        if (stake && cox_claim_size(&stake->sitter.slots).cpus < needs_of(part).cpus)
            cox_host_send(part->host, COX_MSG_NAME_SLOTS, part->record.id, NULL, 0);
    }
}

static void note_blocked(struct cox_run *run)
{
    bool blocked = run->blocked_asks > 0;
    if (blocked)
        cox_purse_for(run->job);
    struct cox_stake *stake = cox_stake_of(run);
    if (!stake)
        return;
    struct cox_purse *purse = stake->purse;
    note_change(purse);
    if (blocked)
        cox_knots_look_soon(purse->lending->knots);
    if (blocked == stake->member.blocked)
        return;
    stake->member.blocked = blocked;
    if (blocked) {
        stake->blocked_us = cox_wall_us();
        cox_stake_learn_slots(stake);
    } else if (end_wait(stake) >= WAIT_WORTH_A_WRITE_US) {
        cox_stake_store(stake);
    }
    const struct cox_job *root = cox_purse_root(purse);
    if (!purse->practised && root) {
        const struct cox_grant *grant = NULL;
        LIST_FOREACH (grant, &root->grants, job_link)
            cox_dispatch_note_host(grant->host);
    }
    purse->practised = true;
    if (blocked && has_claimants(purse))
        cox_store_commit_now(run->job->server->store);
    else if (purse->borrowers)
        cox_store_commit_soon(run->job->server->store);
}

void cox_lending_start(struct cox_server *server)
{
    struct cox_lending *lending = server->lending = cox_alloc(1, sizeof(*lending));
    lending->server = server;
    lending->knots = cox_knots_create(lending);
    cox_asks_on_blocked(server, note_blocked);
}

static void leave_line(struct cox_purse *purse, struct cox_job *job)
{
    struct cox_claimant *claimant = cox_map_remove(&purse->lending->claimants, job->record.id);
    if (!claimant)
        return;
    TAILQ_REMOVE(claimant->line, claimant, link);
    purse->jobs--;
    free(claimant);
}

/* From both ends, since a new one is either the deepest or the youngest of its depth. */
static void enter_line(struct cox_purse *purse, struct cox_job *job, struct cox_claimants *line)
{
    struct cox_claimant *claimant = cox_map_get(&purse->lending->claimants, job->record.id);
    if (claimant && claimant->line == line)
        return;
    leave_line(purse, job);
    claimant = cox_alloc(1, sizeof(*claimant));
    *claimant = (struct cox_claimant){.job = job, .line = line};
    struct cox_claimant *front = TAILQ_FIRST(line);
    struct cox_claimant *back = TAILQ_LAST(line, cox_claimants);
    while (front && front->job->bid.id < job->bid.id && back->job->bid.id > job->bid.id) {
        front = TAILQ_NEXT(front, link);
        back = TAILQ_PREV(back, cox_claimants, link);
    }
    if (!front)
        TAILQ_INSERT_HEAD(line, claimant, link);
    else if (front->job->bid.id > job->bid.id)
        TAILQ_INSERT_BEFORE(front, claimant, link);
    else
        TAILQ_INSERT_AFTER(line, back, claimant, link);
    cox_map_put(&purse->lending->claimants, job->record.id, claimant);
    purse->jobs++;
    purse->changes++;
}

struct cox_job *cox_allocation_under(const struct cox_job *job)
{
    return job->spec->allocation ? cox_allocation_find(job, job->spec->allocation) : NULL;
}

/* What was spawned on an allocation that has gone is left to the queue. */
static void reconsider_placed(const struct cox_purse *purse)
{
    const struct cox_claimant *claimant = NULL;
    TAILQ_FOREACH (claimant, &purse->placed, link) {
        if (!cox_allocation_under(claimant->job))
            cox_dispatch_note_job(claimant->job);
    }
}

void cox_lending_note_job(struct cox_job *job)
{
    if (!cox_id_is_hidden(job->record.id))
        return;
    struct cox_purse *purse = cox_purse_for(job);
    int64_t number = cox_id_allocation(job->record.id);
    if (number) {
        cox_map_put(&purse->allocations, number, job);
        if (job->record.cancelled)
            reconsider_placed(purse);
    }
    if (job->bid.domain && job->pending)
        enter_line(purse, job, cox_allocation_under(job) ? &purse->placed : &purse->queued);
    else
        leave_line(purse, job);
}

void cox_lending_forget_job(struct cox_job *job)
{
    struct cox_purse *purse = cox_purse_find(job);
    if (!purse)
        return;
    leave_line(purse, job);
    if (cox_map_remove(&purse->allocations, cox_id_allocation(job->record.id)))
        reconsider_placed(purse);
}

static void read_stake(struct cox_stake *stake)
{
    const struct cox_run *run = stake->run;
    const struct cox_run *lead = cox_run_lead(run);
    struct cox_stake *of_lead = lead ? cox_stake_of(lead) : NULL;
    stake->sitter.needs = needs_of(run);
    stake->sitter.blocked = of_lead && of_lead->member.blocked;
    if (run->over)
        stake->sitter.slots = (struct cox_claim){0};
    if (of_lead == stake)
        stake->member.needs = (struct cox_quota){.tasks = 1};
    if (of_lead) /* it is the older, and has been read */
        cox_quota_add(&of_lead->member.needs,
                      (struct cox_quota){0, stake->sitter.needs.cpus, stake->sitter.needs.gpus}, 1);
}

void cox_purse_review(struct cox_purse *purse)
{
    if (!purse->stale)
        return;
    purse->stale = false;
    purse->awake = purse->blocked = purse->borrowers = 0;
    struct cox_member **members =
        cox_alloc(purse->lending->stakes.count + 1, sizeof(struct cox_member *));
    size_t count = 0;
    struct cox_stake *stake = NULL;
    TAILQ_FOREACH (stake, &purse->stakes, link) {
        read_stake(stake);
        if (stake->run->record.part)
            continue;
        members[count++] = &stake->member;
        purse->blocked += stake->member.blocked;
        purse->awake += !stake->member.blocked && !stake->member.is_allocation;
        purse->borrowers += stake->member.on_credit;
    }
    cox_lending_relieve(members, count);
    free(members);
    size_t cursor = 0;
    for (const struct cox_bench *bench; (bench = cox_map_next(&purse->benches, &cursor));)
        cox_lending_share(*bench);
    TAILQ_FOREACH (stake, &purse->stakes, link)
        grant_rebates(stake, stake->sitter.shared, stake->member.relief);
    if (purse->blocked)
        cox_knots_look_soon(purse->lending->knots);
}

static bool is_spent(const struct cox_purse *purse)
{
    return TAILQ_EMPTY(&purse->stakes) && !purse->jobs && !purse->allocations.count &&
           !cox_purse_root(purse);
}

void cox_lending_review(struct cox_server *server)
{
    struct cox_map *purses = &server->lending->purses;
    size_t cursor = 0;
    for (struct cox_purse *purse; (purse = cox_map_next(purses, &cursor));) {
        if (is_spent(purse)) {
            free_purse(cox_map_remove(purses, purse->context));
            cursor = 0;
            continue;
        }
        cox_allocations_settle(purse);
        cox_purse_review(purse);
    }
}

void cox_lending_add_terms(const struct cox_run *run, json_t **terms)
{
    const struct cox_stake *stake = cox_stake_of(run);
    if (!stake || (!stake->loan && !stake->sitter.is_allocation))
        return;
    *terms = *terms ? *terms : json_object();
    /* Even an empty one has the agent say which slots it has chosen. */
    json_object_set_new(*terms, "loan", stake->loan ? json_incref(stake->loan) : json_object());
}

bool cox_lending_is_practised(const struct cox_job *job)
{
    const struct cox_purse *purse = cox_purse_find(job);
    return purse && purse->practised;
}

bool cox_lending_has_waiters(const struct cox_host *host)
{
    size_t cursor = 0;
    for (const struct cox_purse *purse;
         (purse = cox_map_next(&host->server->lending->purses, &cursor));) {
        struct cox_bench bench = cox_purse_bench(purse, host);
        for (size_t i = 0; i < bench.count; i++) {
            if (bench.sitters[i]->blocked || bench.sitters[i]->is_allocation)
                return true;
        }
    }
    return false;
}

struct cox_resources cox_lending_shared(const struct cox_run *run)
{
    const struct cox_stake *stake = cox_stake_of(run);
    return stake ? stake->rebate : (struct cox_resources){0};
}

int64_t cox_lending_granted_us(const struct cox_run *run, int64_t start_us, int64_t end_us)
{
    struct cox_stake *stake = cox_stake_of(run);
    if (!stake || !stake->stored)
        return -1;
    struct cox_bench bench = cox_purse_bench(stake->purse, run->host);
    for (size_t i = 0; i < bench.count; i++)
        bench.sitters[i]->started_us =
            ((struct cox_stake *)bench.sitters[i])->run->record.result.started_us;
    stake->sitter.started_us = start_us;
    if (!run->over)
        stake->sitter.needs = needs_of(run);
    return cox_sitter_granted_us(bench, &stake->sitter, end_us);
}

struct cox_tenure cox_lending_tenure(const struct cox_server *server, int64_t run)
{
    struct cox_tenure tenure = {0};
    const struct cox_stake *stake = cox_map_get(&server->lending->stakes, run);
    if (!stake) {
        cox_store_load_tenure(server->store, run, &tenure);
        json_decref(tenure.loan);
        tenure.loan = NULL;
        return tenure;
    }
    tenure.slots = stake->sitter.slots;
    for (size_t i = 0; i < stake->waits.count; i++)
        cox_waits_add(&tenure.waits, stake->waits.items[i].from_us, stake->waits.items[i].until_us);
    cox_waits_add(&tenure.waits, stake->blocked_us, INT64_MAX);
    return tenure;
}
