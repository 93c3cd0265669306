#include "server/dispatch.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "server/dependency.h"
#include "server/host.h"
#include "server/run.h"
#include "server/watch.h"

#include <errno.h>
#include <stdlib.h>

bool cox_dispatch_allows(const struct cox_spec *spec, const struct cox_host *host)
{
    if (spec->queue && !cox_streq(spec->queue, host->record.pool))
        return false;
    struct cox_strv names = {0};
    struct cox_error ignored;
    bool named = !spec->hosts;
    if (spec->hosts)
        cox_hostlist_expand(spec->hosts, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        named |= cox_streq(names.items[i], host->record.name) ||
                 (cox_streq(names.items[i], "localhost") && !host->abandoned);
    cox_strv_free(&names);
    return named;
}

static int refuse_size(const struct cox_spec *spec, const struct cox_host *host,
                       struct cox_error *err)
{
    struct cox_resources needs = cox_task_needs(spec, host->total);
    const char *name = host->record.name;
    switch (cox_shortage_of(needs, host->total)) {
    case COX_SHORT_OF_GPUS:
        cox_fail(err, EINVAL, "the job needs %lld GPU%s, and %s has %lld", (long long)needs.gpus,
                 cox_plural((uint64_t)needs.gpus), name, (long long)host->total.gpus);
        return cox_error_hint(err, "if it has more than were found, say so with "
                                   "`cox pool set local --gpus N`");
    case COX_SHORT_OF_MEMORY:
        cox_fail(err, EINVAL, "the job needs %s of memory, and %s has %s",
                 cox_size_label(needs.mem_bytes).text, name,
                 cox_size_label(host->total.mem_bytes).text);
        return cox_error_hint(err, "ask for less with --mem; a bare number there is MiB");
    default:
        cox_fail(err, EINVAL, "the job needs %lld CPUs, and %s has %lld", (long long)needs.cpus,
                 name, (long long)host->total.cpus);
        return cox_error_hint(err,
                              "ask for fewer with -n or -c, or share them with --oversubscribe");
    }
}

int cox_dispatch_admit(struct cox_server *server, const struct cox_spec *spec,
                       struct cox_error *err)
{
    const struct cox_host *host = NULL;
    const struct cox_host *largest = NULL;
    bool queue_exists = !spec->queue;
    TAILQ_FOREACH (host, &server->hosts, link) {
        queue_exists |= cox_streq(spec->queue, host->record.pool);
        if (host->abandoned || !cox_dispatch_allows(spec, host))
            continue;
        bool measured = host->record.detected.cpus > 0;
        if (spec->nodes <= 1 && (!measured || cox_shortage_of(cox_task_needs(spec, host->total),
                                                              host->total) == COX_ENOUGH))
            return 0;
        if (!largest || host->total.cpus > largest->total.cpus)
            largest = host;
    }
    if (!queue_exists) {
        cox_fail(err, EINVAL, "there is no queue '%s'", spec->queue);
        return cox_error_hint(err, "`cox pool list` shows the ones that exist");
    }
    if (!largest) {
        cox_fail(err, EINVAL, "there is no host among '%s'", spec->hosts);
        return cox_error_hint(err, "`cox hosts` shows the ones that exist");
    }
    if (spec->nodes > 1) {
        cox_fail(err, EINVAL, "the job needs %u hosts, and there is only %s", spec->nodes,
                 largest->record.name);
        return cox_error_hint(err, "leave out -N");
    }
    return refuse_size(spec, largest, err);
}

struct pass {
    struct cox_host **hosts;
    struct cox_offer *offers;
    size_t count;
};

static struct pass begin_pass(struct cox_server *server)
{
    struct pass pass = {0};
    struct cox_host *host = NULL;
    size_t capacity = 0;
    TAILQ_FOREACH (host, &server->hosts, link)
        capacity++;
    pass.hosts = cox_alloc(capacity, sizeof(struct cox_host *));
    pass.offers = cox_alloc(capacity, sizeof(*pass.offers));
    TAILQ_FOREACH (host, &server->hosts, link) {
        if (!host->conn)
            continue;
        struct cox_offer *offer = &pass.offers[pass.count];
        pass.hosts[pass.count++] = host;
        offer->total = offer->free = host->total;
        cox_resources_add(&offer->free, host->used, -1);
    }
    return pass;
}

static bool has_free_cpu(const struct pass *pass)
{
    for (size_t i = 0; i < pass->count; i++) {
        if (pass->offers[i].free.cpus > 0)
            return true;
    }
    return false;
}

/* Returns whether the job is left waiting for slots. */
static bool serve(struct pass *pass, struct cox_job *job)
{
    int64_t wanted = job->pending + cox_job_prefetched(job);
    if (job->spec->array.throttle)
        wanted = COX_MIN(wanted, job->spec->array.throttle - cox_job_width(job));
    if (wanted <= 0)
        return false;
    for (size_t i = 0; i < pass->count; i++)
        pass->offers[i].allowed = cox_dispatch_allows(job->spec, pass->hosts[i]);
    int64_t left = cox_place(job->spec, wanted, pass->offers, pass->count);
    for (size_t i = 0; i < pass->count; i++) {
        if (pass->offers[i].granted)
            cox_grant_widen(job, pass->hosts[i], pass->offers[i].granted);
    }
    return left > 0;
}

/* A lane that is kept fed never comes free, so only jobs that nobody is ahead of are fed, and only
 * while the host's lanes fit what it has. */
static void prefetch(struct cox_host *host, int64_t first_unserved)
{
    bool fits = host->used.cpus <= host->total.cpus && host->used.gpus <= host->total.gpus &&
                host->used.mem_bytes <= host->total.mem_bytes;
    struct cox_grant *next = LIST_FIRST(&host->grants);
    for (struct cox_grant *grant; (grant = next);) {
        next = LIST_NEXT(grant, host_link);
        struct cox_job *job = grant->job;
        if (job->line != &host->server->queue || grant->recalled)
            continue;
        if (fits && job->record.id <= first_unserved)
            cox_grant_fill(grant, grant->width + cox_prefetch_depth(grant->width, job->typical_us));
        else if (grant->assigned > grant->width)
            cox_job_recall(job);
    }
}

static void schedule(struct cox_server *server)
{
    struct pass pass = begin_pass(server);
    int64_t first_unserved = INT64_MAX;
    struct cox_job *next = pass.count ? TAILQ_FIRST(&server->queue) : NULL;
    for (struct cox_job *job; (job = next);) {
        next = TAILQ_NEXT(job, line_link);
        if (!serve(&pass, job))
            continue;
        first_unserved = COX_MIN(first_unserved, job->record.id);
        if (!has_free_cpu(&pass))
            break;
    }
    for (size_t i = 0; i < pass.count; i++)
        prefetch(pass.hosts[i], first_unserved);
    free(pass.hosts);
    free(pass.offers);
}

void cox_dispatch_settle(struct cox_server *server)
{
    cox_dependencies_settle(server);
    schedule(server);
    cox_jobs_save(server);
}

void cox_dispatch_committed(struct cox_server *server)
{
    cox_runs_flush(server);
    struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link) {
        struct cox_grant *grant = NULL;
        LIST_FOREACH (grant, &host->grants, host_link) {
            if (host->conn && grant->assigned > grant->running && !cox_store_trouble(server->store))
                cox_grant_tell(grant);
        }
        cox_host_end_strays(host);
    }
    cox_jobs_saved(server);
    cox_watches_wake(server, 0);
    if (server->dependencies_changed && !cox_store_trouble(server->store))
        cox_store_commit_now(server->store);
    cox_server_continue_stopping(server);
}
